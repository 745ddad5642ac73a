"""Checks of the RAPS model on one data set (Zhao et al. 2019, 2020; Wang et al. 2021).

`options` are those of `mrjax.raps`. Tables are indexed by the rows' places in the data.
"""

import math
from typing import Annotated, Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array

from mrjax.analysis.fit import as_data, in_standard_size
from mrjax.core.checks import InputError
from mrjax.core.contract import require_data
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, in_words
from mrjax.core.frames import snp_names
from mrjax.core.losses import LOSSES, tukey
from mrjax.core.options import Between, Count, Overlap, checked
from mrjax.core.refits import without_rows
from mrjax.core.residuals import Residuals
from mrjax.estimators.profile_score import ProfileScore
from mrjax.estimators.raps import RAPSDetails, raps
from mrjax.estimators.shrinkage import Prior, fit_prior

Data = pd.DataFrame | SummaryData
_Many = Annotated[int, Count(1, 1_000_000)]

_SNPS_PER_KNOT = 20
_POINTS_PER_WIDTH = 12
_POINTS_PER_CALL = 512
_MAX_POINTS = 2**18


class InsideTest(NamedTuple):
    f: float
    df: int
    residual_df: int
    p_value: float


class Modes(NamedTuple):
    modes: pd.DataFrame  # beta, height and markers, the highest first
    profile: pd.DataFrame  # beta and height, over all slopes


def raps_residuals(data: Data, **options: Any) -> pd.DataFrame:
    """Each SNP's standardised `residual` t and its `weight`, |ĝ|/SD(g), at the RAPS fit.

    Both are for the allele with ĝ > 0. Under the model t is N(0, 1) whatever the weight.
    """
    table, compact = _included(data)
    fit = _fitted(compact, options)
    tau2, prior = fit.details.tau2, fit.details.prior
    columns = _per_snp(compact, fit.beta, tau2, options.get("overlap"), prior)
    residual, weight = np.asarray(columns)[:, : len(table)]
    return table.assign(weight=weight, residual=residual)


def inside_test(data: Data, *, knots: int | None = None, **options: Any) -> InsideTest:
    """Whether the RAPS residuals depend on instrument strength, which InSIDE forbids.

    This is the F test of their regression on a cubic spline of the weight that is 0 at the least
    weight. Its `knots` lie at quantiles: by default one for every 20 SNPs, and at least 3.
    """
    return spline_test(raps_residuals(data, **options), knots)


def spline_test(residuals: pd.DataFrame, knots: int | None = None) -> InsideTest:
    """The basis is sparse and its normal equations banded, so time is linear in the SNPs."""
    from scipy import interpolate, sparse, special

    weight, t = residuals["weight"].to_numpy(), residuals["residual"].to_numpy()
    knots = max(round(len(t) / _SNPS_PER_KNOT), 3) if knots is None else knots
    df, distinct = checked("knots", _Many, knots) + 3, np.unique(weight)
    if len(distinct) <= df:
        raise InputError(
            f"The InSIDE test with {knots} knots needs {df + 1} SNPs with different weights; "
            f"there are {len(distinct)}."
        )
    places = np.pad(np.quantile(distinct, np.linspace(0, 1, df - 1)), 3, mode="edge")
    basis = interpolate.BSpline.design_matrix(weight, places, 3)[:, 1:]
    curve = basis @ sparse.linalg.spsolve((basis.T @ basis).tocsc(), basis.T @ t)
    f = (curve @ curve / df) / (((t - curve) ** 2).sum() / (len(t) - df))
    return InsideTest(float(f), df, len(t) - df, float(special.fdtrc(df, len(t) - df, f)))


def raps_leave_one_out(data: Data, *, strongest: int = 100, **options: Any) -> pd.DataFrame:
    """The RAPS `beta`, `se` and `status` without each of the SNPs of most `strength`, |bx|/sx.

    `shift` is the change from the fit to all the SNPs, in that fit's standard errors.
    """
    table, compact = _included(data)
    strongest, whole = checked("strongest", _Many, strongest), _fitted(compact, options)
    bx, sx = map(np.asarray, compact.effects[:2])
    strength = (np.abs(bx) / sx)[: len(table)]
    rows = np.argsort(-strength, kind="stable")[:strongest]
    fits = without_rows(raps, compact, options, jax.device_put(rows))
    beta, se, status = map(np.asarray, (fits.beta, fits.se, fits.status))
    return table.iloc[rows].assign(
        strength=strength[rows],
        beta=beta,
        se=se,
        shift=(beta - float(whole.beta)) / float(whole.se),
        status=in_words(status),
    )


def raps_modes(
    data: Data, *, width: float = 3.0, shrinkage: bool = False, overlap: float | None = None
) -> Modes:
    """The slopes that groups of SNPs agree on: several suggest several mechanisms.

    The height is −Σ L(t) at τ² = 0, less its maximum, for a Tukey loss that is flat beyond
    |t| = `width`; with `shrinkage`, the integral of the shrunken score. A SNP marks a mode if
    |t| < 1 there and |t| ≥ 2 at every other. Unmarked modes are dropped, except the highest.
    """
    table, compact = _included(data)
    width = checked("width", Annotated[float, Between(0.1, 100, closed=True)], width)
    overlap = checked("overlap", Overlap, overlap)
    if not np.any(compact.beta_exposure):
        raise InputError("Every exposure effect is 0, so no slope is preferred.")
    prior = _prior(compact) if checked("shrinkage", bool, shrinkage) else None
    residuals = ProfileScore.of(compact, LOSSES["l2"], overlap=overlap).residuals
    stretch, radius = np.abs(_arc(residuals))

    calls = math.ceil(math.pi * radius * _POINTS_PER_WIDTH / width / _POINTS_PER_CALL)
    count = int(np.clip(calls * _POINTS_PER_CALL, 4 * _POINTS_PER_CALL, _MAX_POINTS))
    angles = math.pi * ((np.arange(count) + 0.5) / count - 0.5)
    slopes = np.tan(angles) / stretch
    parts = slopes.reshape(-1, _POINTS_PER_CALL)
    descent = np.concatenate([_descent(compact, part, width, overlap, prior) for part in parts])
    descent *= math.pi / count / stretch / np.cos(angles) ** 2  # per step of the angle
    height = np.cumsum(descent) - descent / 2
    height -= height.max()

    peaks = np.flatnonzero((descent[:-1] > 0) & (descent[1:] <= 0))
    share = descent[peaks] / (descent[peaks] - descent[peaks + 1])
    beta = np.tan(angles[peaks] + share * math.pi / count) / stretch
    modes = pd.DataFrame({"beta": beta, "height": np.maximum(height[peaks], height[peaks + 1])})
    modes = modes.sort_values("height", ascending=False, ignore_index=True)

    near, marked = np.zeros(len(table), int), np.full(len(table), -1)
    for mode, slope in enumerate(modes["beta"]):
        squares = np.asarray(_squares(residuals, slope))[: len(table)]
        near, marked = near + (squares < 4), np.where(squares < 1, mode, marked)
    markers = [list(table["SNP"][(marked == mode) & (near == 1)]) for mode in modes.index]
    kept = [mode for mode, own in enumerate(markers) if own or mode == 0]
    modes = modes.assign(markers=pd.Series(markers, dtype=object)).loc[kept].reset_index(drop=True)
    return Modes(modes, pd.DataFrame({"beta": slopes, "height": height}))


def fitted_to(data: Data, **options: Any) -> Estimate[RAPSDetails]:
    """The fit that the checks refer to."""
    return _fitted(_included(data)[1], options)


def _included(source: Data) -> tuple[pd.DataFrame, SummaryData]:
    """The included SNPs' names, and their data in double precision, padded at the end."""
    data = as_data(source, None)
    require_data(data, "RAPS")
    rows = np.flatnonzero(np.ones(data.shape) if data.mask is None else data.mask)
    if not len(rows):
        raise InputError("Every SNP is masked.")
    names = snp_names(source, data.shape[0])[rows]
    fields = in_standard_size(data.replace(n_exposure=None, n_outcome=None))
    fields["se_outcome"] = fields["se_outcome"].astype(float)
    return pd.DataFrame({"SNP": names}, rows), SummaryData(**fields)


def _fitted(data: SummaryData, options: dict[str, Any]) -> Estimate[RAPSDetails]:
    fit = raps(data, **options)
    if fit.status != Status.OK:
        raise InputError(f"RAPS has no estimate here: {in_words(fit.status)}.")
    return fit


@jax.jit
def _per_snp(
    data: SummaryData, slope: Array, tau2: Array, overlap: float | None, prior: Prior | None
) -> tuple[Array, Array]:
    return ProfileScore.of(data, LOSSES["l2"], overlap=overlap, prior=prior).per_snp(slope, tau2)


@jax.jit
def _descent(
    data: SummaryData, slopes: Array, width: Array, overlap: float | None, prior: Prior | None
) -> Array:
    score = ProfileScore.of(data, tukey(width), overlap=overlap, prior=prior)
    descent: Array = jax.lax.map(lambda slope: score.descent(slope, 0 * slope), slopes)
    return descent


_prior, _arc, _squares = jax.jit(fit_prior), jax.jit(Residuals.arc), jax.jit(Residuals.squared)
