"""How a Bayesian estimate depends on the prior scale of the pleiotropy."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from mrjax.analysis.fit import as_data
from mrjax.analysis.registry import BAYESIAN_METHODS, METHODS, registry_name
from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData
from mrjax.core.estimate import NUMBERS, Status, in_words
from mrjax.core.options import Level, checked
from mrjax.estimators.bayesian.posterior import Scale
from mrjax.estimators.bayesian.regression import MODELS, AverageDetails

_DEFAULT_SCALES = np.geomspace(0.01, 100, 25)  # times the median sy


class PriorCurve(NamedTuple):
    table: pd.DataFrame  # a row for each scale, in ascending order
    tipping_point: float | None  # the least scale in their range at which the interval holds 0
    method: str
    level: float


def prior_curve(
    data: pd.DataFrame | SummaryData,
    method: str = "bayesian_egger",
    scales: Sequence[float] | None = None,
    *,
    level: float = 0.95,
    **options: Any,
) -> PriorCurve:
    """Fit a Bayesian `method`, with its `options`, at each prior scale.

    The scale is `intercept_sd` for `bayesian_egger` and `scale` for the others, in the outcome's
    units. By default it runs from 0.01 to 100 times the median sy. The table has `scale`, the
    columns of `fit` and `probability_positive`; for `pleiotropy_average`, also each model's
    probability.
    """
    from scipy.optimize import brentq

    name = registry_name(method, BAYESIAN_METHODS, "Bayesian method")
    summary, level = as_data(data, None), checked("level", Level, level)
    option = "intercept_sd" if name == "bayesian_egger" else "scale"
    if option in options:
        raise InputError(f"prior_curve varies {option} itself: give its values as scales.")
    if scales is None:
        sy = np.asarray(summary.se_outcome, float)[np.asarray(summary.included)]
        scales = list(_DEFAULT_SCALES * (np.median(sy) if len(sy) else 1))
    if np.ndim(scales) != 1 or not len(scales):
        raise InputError(f"scales must be a list of one or more numbers; got {scales!r}.")

    def row(scale: float) -> dict[str, Any]:
        fit = METHODS[name](summary, **options, **{option: scale})
        numbers: dict[str, Any] = dict(zip(NUMBERS, fit.numbers(level), strict=True))
        numbers["probability_positive"] = fit.details.posterior.probability_positive
        if isinstance(fit.details, AverageDetails):
            numbers |= zip(MODELS, jax.device_get(fit.details.probabilities), strict=True)
        numbers = {column: float(value) for column, value in numbers.items()}
        return {"scale": scale, **numbers, "status": in_words(fit.status)}

    def margin(log_scale: float) -> float:
        return float(row(math.exp(log_scale))["neg_log10_p"] + math.log10(1 - level))

    table = pd.DataFrame(map(row, sorted({checked("scales", Scale, scale) for scale in scales})))
    fitted = table[table["status"] == Status.OK.words].reset_index()
    holding = fitted.index[fitted["p_value"] >= 1 - level]
    tipping_point = float(fitted["scale"][holding[0]]) if len(holding) else None
    if len(holding) and holding[0] > 0:
        ends = np.log(fitted["scale"][holding[0] - 1 : holding[0] + 1])
        tipping_point = math.exp(brentq(margin, *ends, xtol=1e-4))
    return PriorCurve(table, tipping_point, name, level)
