"""The performance of a method over replicates, with Monte Carlo errors (Morris et al. 2019)."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.core.checks import InputError

Values = NDArray[np.float64]


class Outcomes(NamedTuple):
    """One method in one direction; each field has a value for each replicate."""

    truth: Any  # NaN if the method estimates no effect
    beta: Any
    se: Any
    covered: Any  # whether the interval holds the truth
    rejected: Any  # whether the method concluded that there is an effect
    n_snps: Any
    status: Any


def performance(outcomes: Outcomes) -> dict[str, float]:
    """Each measure and its `_mcse`. All but the failure rate are over the fits that succeeded."""
    ok = outcomes.status == 0
    truth, beta, se, covered, rejected, n_snps, _ = (field[ok].astype(float) for field in outcomes)
    error = beta - truth
    bias = _mean(error)
    unbiased = len(error) / max(len(error) - 1, 1)
    measures = {
        "bias": bias,
        "sd": _root_mean(unbiased * (error - bias[0]) ** 2) if len(error) > 1 else _mean(error[:0]),
        "mean_se": _mean(se),
        "rmse": _root_mean(error**2),
        "coverage": _mean(np.where(np.isnan(truth), np.nan, covered)),
        "rejection_rate": _mean(rejected),
        "failure_rate": _mean(1.0 - ok),
    }
    table = {"replicates": len(ok), "mean_snps": _mean(n_snps)[0], "truth": _mean(truth)[0]}
    for name, (value, mcse) in measures.items():
        table |= {name: value, f"{name}_mcse": mcse}
    return table


def compare_methods(fits: pd.DataFrame, reference: str) -> pd.DataFrame:
    """The summary of `simulation_study(..., summarise=False)`, with each method's `rmse_ratio`."""
    if not {"method", "replicate", *Outcomes._fields} <= set(fits):
        raise InputError("compare_methods takes the table of simulation_study(summarise=False).")
    labels = list(fits.loc[:, :"direction"])
    if fits.duplicated([*labels, "replicate"]).any():
        raise InputError("Two designs or methods have the same label. Name them in a mapping.")
    if reference not in (methods := list(fits["method"].unique())):
        raise InputError(f"reference must be one of {methods}; got {reference!r}.")
    pairing = [name for name in labels if name != "method"] + ["replicate"]
    others = fits.assign(reference=fits["beta"] - fits["truth"])[fits["method"] == reference]
    paired = fits.merge(others[[*pairing, "reference"]], "left", pairing)
    return pd.DataFrame(
        dict(zip(labels, values, strict=True))
        | performance(Outcomes(*(part[name].to_numpy() for name in Outcomes._fields)))
        | rmse_ratio((part["beta"] - part["truth"]).to_numpy(), part["reference"].to_numpy())
        for values, part in paired.groupby(labels, sort=False, dropna=False)
    )


def rmse_ratio(error: Values, reference: Values) -> dict[str, float]:
    """The ratio of two methods' RMSEs and its `_mcse`, over the replicates on which both succeeded.

    The errors are paired, which makes the ratio far more precise than either RMSE.
    """
    both = np.isfinite(error + reference)
    own, other = error[both] ** 2, reference[both] ** 2
    if not other.any():
        return {"rmse_ratio": math.nan, "rmse_ratio_mcse": math.nan}
    ratio = own.mean() / other.mean()
    spread = _mean((own - ratio * other) / other.mean())[1]
    return {"rmse_ratio": math.sqrt(ratio), "rmse_ratio_mcse": ratio and spread / (2 * ratio**0.5)}


def _mean(values: Values) -> tuple[float, float]:
    """A mean and its standard error."""
    count = len(values)
    mean = float(values.mean()) if count else math.nan
    return mean, float(values.std(ddof=1)) / math.sqrt(count) if count > 1 else math.nan


def _root_mean(squares: Values) -> tuple[float, float]:
    """The root of a mean, and its standard error by the delta method."""
    mean, error = _mean(squares)
    return math.sqrt(mean), error / (2 * math.sqrt(mean)) if mean else 0.0
