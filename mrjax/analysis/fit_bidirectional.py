"""Several methods in both directions, as one table."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import pandas as pd

from mrjax.analysis.bidirectional import DIRECTION_METHODS, as_bidirectional, bidirectional
from mrjax.analysis.fit import Choices, Seed, as_data, labelled
from mrjax.analysis.registry import METHODS
from mrjax.core.batching import count_cores
from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData, pad, standard_size
from mrjax.core.estimate import NUMBERS, in_words
from mrjax.core.options import Level, Share, checked
from mrjax.estimators.direction.correlations import to_correlations
from mrjax.estimators.direction.decisions import Bidirectional, decision

DEFAULT_DIRECTION_METHODS = ("mr_cml", "cd_cml")


def fit_bidirectional(
    frame_or_data: pd.DataFrame | SummaryData,
    methods: Choices | None = None,
    seed: int = 0,
    *,
    p_threshold: float = 5e-8,
    screen: bool = True,
    level: float = 0.05,
    n_exposure: float | None = None,
    n_outcome: float | None = None,
) -> pd.DataFrame:
    """Run `bidirectional` with each of `methods`, and return a row for each direction.

    The columns are those of `fit`, with the interval at 1 − `level`, and `direction`, `scale` and
    `decision`: "causal", "no evidence" or "not estimable". The sample sizes replace the data's.
    """
    methods = DEFAULT_DIRECTION_METHODS if methods is None else methods
    chosen = labelled(methods, DIRECTION_METHODS | METHODS)
    seed, level = checked("seed", Seed, seed), checked("level", Level, level)
    p_threshold = checked("p_threshold", Share, p_threshold)
    sizes = {"n_exposure": n_exposure, "n_outcome": n_outcome}
    data = as_data(frame_or_data, None)
    data = data.replace(**{field: n for field, n in sizes.items() if n is not None})
    data = SummaryData(**pad(data, standard_size(data.shape[0])))
    if screen:
        to_correlations(data)  # a missing sample size is one error, not one for each method

    def run(label: str, method: Any) -> list[dict[str, Any]]:
        shared = {"p_threshold": p_threshold, "screen": screen, "level": level, "key": seed}
        own = shared | as_bidirectional(method)
        try:
            result = bidirectional(data, **own)
        except InputError as error:
            blank = {"scale": "", "n_snps": 0} | dict.fromkeys(NUMBERS, math.nan)
            blank |= {"decision": "not estimable", "status": str(error)}
            return [{"method": label, "direction": way} | blank for way in ("forward", "reverse")]
        return direction_rows(label, result, own["level"])

    with ThreadPoolExecutor(count_cores()) as pool:
        return pd.DataFrame(
            [row for rows in pool.map(run, *zip(*chosen, strict=True)) for row in rows]
        )


def direction_rows(label: str, result: Bidirectional, level: float) -> list[dict[str, Any]]:
    return [
        {"method": label, "direction": way, "scale": result.scale, "n_snps": int(fit.n_snps)}
        | dict(zip(NUMBERS, map(float, fit.numbers(1 - level)), strict=True))
        | {"decision": decision(fit.status, causal), "status": in_words(fit.status)}
        for way, (fit, causal) in jax.device_get(result).directions.items()
    ]
