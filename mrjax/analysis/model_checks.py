"""The checks around MVMR-BMA that need no further search."""

import math
import warnings
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.core.checks import InputError
from mrjax.core.multi import MultiData
from mrjax.core.multi_contract import OverlapWarning
from mrjax.diagnostics.conditional import conditional_f, mv_influence
from mrjax.estimators.multivariable.averaging.bma import prior_scales

Thresholds = Literal["model", "exposures"]
Members = list[int]

_MAX_SCALE_RATIO = 10  # in the same units, that would take samples 100 times apart in size


def genetic_correlation(data: MultiData) -> NDArray[np.float64]:
    """The correlation of the exposures' effects; uncentred, so allele coding does not matter."""
    bx = np.asarray(data.beta_exposure, float)[np.asarray(data.included)]
    length = np.linalg.norm(bx, axis=0)
    unit = bx / np.where(length > 0, length, 1)
    return np.asarray(unit.T @ unit)


def near_duplicates(data: MultiData, limit: float) -> pd.DataFrame:
    """The exposures to drop, each with the one that is kept for it and their correlation.

    Pairs above `limit` are settled from the most correlated down. The one with the higher mean F
    stays, or without standard errors the one with the larger effects.
    """
    correlation = genetic_correlation(data)
    z = np.asarray(data.beta_exposure) / (
        1 if data.se_exposure is None else np.asarray(data.se_exposure)
    )
    strength = (z[np.asarray(data.included)] ** 2).sum(axis=0)
    pairs = np.argwhere(np.triu(np.abs(correlation).clip(max=1) > limit, 1)).tolist()
    kept_for: dict[int, int] = {}
    for pair in sorted(pairs, key=lambda pair: -abs(correlation[*pair])):
        if not kept_for.keys() & pair:
            kept, dropped = sorted(pair, key=lambda place: -strength[place])
            kept_for = {old: kept if own == dropped else own for old, own in kept_for.items()}
            kept_for[dropped] = kept
    rows = [(data.labels[a], data.labels[b], correlation[a, b]) for a, b in kept_for.items()]
    return pd.DataFrame(rows, columns=["dropped", "kept", "correlation"])


def settle_units(data: MultiData, standardise: bool | None) -> tuple[bool, list[str]]:
    """Whether to standardise, with notes: by default, if SEs or else effects are far apart."""
    values = data.beta_exposure if data.se_exposure is None else data.se_exposure
    scale = np.linalg.norm(np.asarray(values, float)[np.asarray(data.included)], axis=0)
    small, large = np.where(scale > 0, scale, np.inf).argmin(), scale.argmax()
    if standardise or (ratio := scale[large] / scale[small]) <= _MAX_SCALE_RATIO:
        return bool(standardise), []
    result = "they were standardised" if standardise is None else "the ranking depends on that"
    return standardise is None, [
        f"The exposures seem to be in different units: the scale of {data.labels[large]} is "
        f"{ratio:,.0f} times that of {data.labels[small]}. They share one prior, so {result}."
    ]


def is_instrument(data: MultiData, p_threshold: float) -> NDArray[np.bool_]:
    """Whether each row is associated with each exposure."""
    z = np.abs(np.asarray(data.beta_exposure)) / np.asarray(data.se_exposure)
    return np.asarray(data.included[:, None] & (z > -NormalDist().inv_cdf(p_threshold / 2)))


def snp_checks(
    data: MultiData, models: list[Members], prior_sd: float, standardise: bool, rule: Thresholds
) -> pd.DataFrame:
    """Each row's largest Q and Cook's distance over `models`, and whether it passes a threshold.

    Q's is the upper 0.05/m point of χ²(1), and that of Cook's distance the median of F(k, m − k).
    The rule "exposures" puts m d for the first m, and d for k.
    """
    from scipy import special

    m, d = int(data.n_snps), data.n_exposures
    if rule == "exposures" and m <= d:
        raise InputError('thresholds="exposures" needs more SNPs than exposures.')
    if standardise:
        scales = np.asarray(prior_scales(data.weighted[0], 1.0, standardise))
        data = data.replace(beta_exposure=np.asarray(data.beta_exposure) * scales)
    fits = [mv_influence(data.select(model), prior_sd=prior_sd) for model in models]
    sizes = np.array([[len(model) if rule == "model" else d] for model in models])
    q, distance = np.array([fit.q for fit in fits]), np.array([fit.cooks_distance for fit in fits])
    return pd.DataFrame(
        {
            "beta.outcome": data.beta_outcome,
            "se.outcome": data.se_outcome,
            "fitted": fits[0].fitted,
            "q": q.max(axis=0),
            "cooks_distance": distance.max(axis=0),
            "outlier": (q > special.chdtri(1, 0.05 / (m if rule == "model" else m * d))).any(
                axis=0
            ),
            "influential": (distance > special.fdtri(sizes, m - sizes, 0.5)).any(axis=0),
        }
    )


def model_strength(
    data: MultiData, models: list[Members], overlap: Any, p_threshold: float
) -> pd.DataFrame:
    """Conditional F within each model, on all SNPs and on those associated with its exposures."""
    columns = ["model", "exposure", "conditional_f", "own_snps", "own_conditional_f"]
    if data.se_exposure is None:
        return pd.DataFrame(columns=columns)
    associated, rows = is_instrument(data, p_threshold), []
    for number, model in enumerate(models, 1):
        own, is_own = data.select(model), associated[:, model].any(axis=1)
        among = None if overlap is None else overlap[np.ix_(model, model)]
        on_all, on_own = (_f_or_nan(one, among) for one in (own, own.replace(mask=is_own)))
        rows += [
            (number, label, f, is_own.sum(), own_f)
            for label, f, own_f in zip(own.labels, on_all, on_own, strict=True)
        ]
    return pd.DataFrame(rows, columns=columns)


def _f_or_nan(data: MultiData, overlap: Any) -> list[float]:
    with warnings.catch_warnings(action="ignore", category=OverlapWarning):
        try:
            return list(map(float, np.asarray(conditional_f(data, overlap=overlap).f)))
        except InputError:  # too few SNPs, or collinear exposures
            return [math.nan] * data.n_exposures
