"""Several multivariable estimators on one harmonised table."""

import inspect
import math
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import pandas as pd

from mrjax.analysis.fit import Choices, Seed, failure_in_words, labelled
from mrjax.analysis.registry import Estimator, as_estimator
from mrjax.core.batching import count_cores
from mrjax.core.checks import ExclusionWarning, InputError
from mrjax.core.estimate import NUMBERS, in_words
from mrjax.core.multi import MultiData, in_standard_size
from mrjax.core.multi_contract import Correlation, as_overlap
from mrjax.core.options import checked, takes_key
from mrjax.core.resampling import as_key
from mrjax.estimators.multivariable import cml, median, presso, profile, regression

MV_METHODS: dict[str, Estimator] = {
    "mv_ivw": regression.mv_ivw,
    "mv_robust_ivw": regression.mv_robust_ivw,
    "mv_egger": regression.mv_egger,
    "mv_median": median.mv_median,
    "mv_lasso": regression.mv_lasso,
    "mv_presso": presso.mv_presso,
    "mv_gmm": profile.mv_gmm,
    "mv_raps": profile.mv_raps,
    "mv_cml": cml.mv_cml,
}
DEFAULT_MV_METHODS = ("mv_ivw", "mv_egger", "mv_median", "mv_raps", "mv_cml")
FEW_EXPOSURES = 10  # with more, one model of them all is rarely well identified, and cML is slow


def mv_fit(
    frame_or_data: pd.DataFrame | MultiData,
    methods: Choices | None = None,
    seed: int = 0,
    *,
    exposures: Sequence[str] | None = None,
    overlap: Correlation = None,
    n: float | None = None,
) -> pd.DataFrame:
    """The table of `fit`, with a row for each method and `exposure`.

    `overlap`, the correlation of the errors, goes to the methods that can use it. Beyond 10
    exposures, or without their standard errors, the only default method is mv_ivw.
    """
    key = as_key(checked("seed", Seed, seed))
    data = in_standard_size(as_multi_data(frame_or_data, exposures, n))
    named = labelled(default_methods(data) if methods is None else methods, MV_METHODS)
    overlap = None if overlap is None else as_overlap(overlap, data)

    def run(choice: tuple[str, Any]) -> pd.DataFrame:
        method = as_estimator(choice[1], MV_METHODS)
        options: dict[str, Any] = {"key": key} if takes_key(method) else {}
        if overlap is not None and "overlap" in inspect.signature(method).parameters:
            options["overlap"] = overlap
        try:
            fit = method(data, **options)
            numbers = dict(zip(NUMBERS, jax.device_get(fit.numbers()), strict=True))
            count, words = fit.n_snps, in_words(fit.status)
        except Exception as error:  # the other methods keep their results
            numbers, count = dict.fromkeys(NUMBERS, math.nan), np.sum(data.included)
            words = failure_in_words(error)
        names = {"method": choice[0], "exposure": data.labels, "n_snps": int(count)}
        return pd.DataFrame(names | numbers | {"status": words})

    with ThreadPoolExecutor(count_cores()) as pool:
        table = pd.concat(pool.map(run, named), ignore_index=True)
    _report_exclusions(table, data)
    return table


def default_methods(data: MultiData) -> tuple[str, ...]:
    is_limited = data.n_exposures > FEW_EXPOSURES or data.se_exposure is None
    return ("mv_ivw",) if is_limited else DEFAULT_MV_METHODS


def _report_exclusions(table: pd.DataFrame, data: MultiData) -> None:
    """Name the methods that left out SNPs which have no ratio or no allele coding."""
    is_zero = np.asarray(data.beta_exposure)[np.asarray(data.included)] == 0
    for row in table.drop_duplicates("method").to_dict("records"):
        lost = len(is_zero) - row["n_snps"]
        if lost and (explains := is_zero.sum(axis=0) == lost).any():
            warnings.warn(
                f"{row['method']} left out {lost} of {len(is_zero)} SNPs: their effect on "
                f"{data.labels[explains.argmax()]} is exactly 0.",
                ExclusionWarning,
                stacklevel=3,
            )


def as_multi_data(
    source: pd.DataFrame | MultiData, exposures: Sequence[str] | None = None, n: float | None = None
) -> MultiData:
    if isinstance(source, pd.DataFrame):
        return MultiData.from_frame(source, exposures, n=n)
    if not isinstance(source, MultiData) or source.shape[:-1]:
        raise InputError(
            "Give a DataFrame or one MultiData. For a file, use mrjax.read_harmonised(path)."
        )
    data = source if exposures is None else source.select(exposures)
    return data if n is None else data.replace(n_exposure=n, n_outcome=n)
