"""Several estimators on one harmonised table."""

import functools
import math
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import jax
import numpy as np
import pandas as pd

from mrjax.analysis.registry import (
    DEFAULT_LD_METHODS,
    DEFAULT_METHODS,
    DEFAULT_UNCLUMPED_METHODS,
    LD_METHODS,
    METHODS,
    Estimator,
    registry_name,
)
from mrjax.core.batching import count_cores, one_blas_thread
from mrjax.core.cache import persistent
from mrjax.core.checks import SAMPLE_SIZES, ExclusionWarning, InputError, check_size, name_rows
from mrjax.core.data import SummaryData, pad, standard_size
from mrjax.core.estimate import NUMBERS, in_words
from mrjax.core.frames import row_labels
from mrjax.core.ld import LARGE_LD, conditioning, contradiction
from mrjax.core.options import Count, checked, takes_key, unwrap
from mrjax.core.refits import checked_fit
from mrjax.core.resampling import as_key
from mrjax.gwas.fates import DataWarning

Choice = str | Callable[..., Any]
Choices = Choice | Iterable[Choice] | Mapping[str, Choice]  # a mapping gives them labels

Seed = Annotated[int, Count(0, 2**63 - 1)]

_CLUMPED_R2 = 0.5
_ILL_CONDITIONED = 1000


def fit(
    frame_or_data: pd.DataFrame | SummaryData,
    methods: Choices | None = None,
    seed: int = 0,
    *,
    n: float | None = None,
    ld: Any = None,
) -> pd.DataFrame:
    """Run `methods` and return one row for each.

    The columns are method, n_snps, beta, se, ci_low, ci_high (95%), p_value, neg_log10_p and
    status, which is "ok" or says why the method gave no estimate. `methods` holds registry names
    or estimators, or maps your own labels to them. `n` replaces the data's sample sizes. `ld` is
    the SNPs' LD matrix, as in `SummaryData.from_frame`; the default methods then allow for it.
    A Bayesian method's row holds its posterior mean, SD and credible interval.
    """
    key = np.asarray(checked("seed", Seed, seed), np.int64)
    data, known = as_data(frame_or_data, n, ld), METHODS | LD_METHODS
    compact = in_standard_size(data)
    named = labelled(_defaults(compact.get("ld")) if methods is None else methods, known)
    chosen = [(label, m if callable(m) else known[m]) for label, m in named]

    def run(method: Estimator) -> dict[str, Any]:
        try:
            if method in known.values() and method.__module__.startswith("mrjax."):
                numbers, n_snps, status = _program(method)(compact, key)
            else:
                numbers, n_snps, status = _summarise(method, data, key)
            words = in_words(status)
        except Exception as error:  # one method's failure must not cost the others their results
            numbers, n_snps = [math.nan] * len(NUMBERS), compact["mask"].sum()
            words = failure_in_words(error)
        columns = dict(zip(NUMBERS, map(float, numbers), strict=True))
        return {"n_snps": int(n_snps), **columns, "status": words}

    workers = 1 if len(compact.get("ld", ())) > LARGE_LD else count_cores()
    # Compiling and running both release the GIL. Lists tend to end with their slowest method.
    with one_blas_thread("ld" in compact and workers > 1), ThreadPoolExecutor(workers) as pool:
        rows = list(pool.map(run, [method for _, method in reversed(chosen)]))[::-1]
    table = pd.DataFrame(
        [{"method": name} | row for (name, _), row in zip(chosen, rows, strict=True)]
    )
    _report_exclusions(table, data, frame_or_data)
    if "ld" in compact:
        _report_conditioning(table, [method for _, method in chosen], compact)
        _report_signs(data, frame_or_data)
    return table


def _defaults(ld: Any) -> tuple[str, ...]:
    """In strong LD most SNPs add no signal of their own, which biases IVW and Egger towards 0."""
    if ld is None:
        return DEFAULT_METHODS
    is_clumped = np.count_nonzero(np.abs(ld) > _CLUMPED_R2**0.5) <= np.count_nonzero(np.diag(ld))
    return DEFAULT_LD_METHODS if is_clumped else DEFAULT_UNCLUMPED_METHODS


def labelled(
    methods: Choices, known: Collection[str], kind: str = "method"
) -> list[tuple[str, Any]]:
    """Each method's label, with the function or else the `known` name that it stands for."""
    if isinstance(methods, SummaryData | pd.DataFrame):
        raise InputError(f"A {kind} is a function or a name, not data: {', '.join(known)}.")
    if isinstance(methods, str):
        methods = [name for name in methods.split(",") if name.strip()]
    elif callable(methods):
        methods = [methods]
    given = methods.values() if isinstance(methods, Mapping) else methods
    chosen = [
        method if callable(method) else registry_name(method, known, kind) for method in given
    ]
    if not chosen:
        raise InputError(f"No {kind} was named; choose from {', '.join(known)}.")
    labels = methods if isinstance(methods, Mapping) else map(label_of, chosen)
    return list(zip(labels, chosen, strict=True))


def label_of(method: Choice) -> str:
    if isinstance(method, functools.partial):
        options = ", ".join(f"{name}={value!r}" for name, value in method.keywords.items())
        return f"{label_of(method.func)}({options})"
    return getattr(method, "__name__", repr(method)) if callable(method) else method


def failure_in_words(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else repr(error)


def concluded(method: Estimator, data: SummaryData, seed: Any) -> Any:
    """The method's fit, with the seed if it takes one. A user's NaN is no success."""
    options = {"key": as_key(seed)} if takes_key(method) else {}
    return checked_fit(method, data, options, keep_subclass=True)


def _summarise(method: Estimator, data: SummaryData, seed: Any) -> tuple[Any, Any, Any]:
    """The numbers of one row of the table, the SNP count and the status."""
    fit = concluded(method, data, seed)
    return fit.numbers(), fit.n_snps, fit.status


@functools.cache
def _program(method: Estimator) -> Callable[..., Any]:
    def row(fields: dict[str, Any], seed: Any) -> Any:
        return _summarise(method, SummaryData(**fields), seed)

    return persistent(row, method.__name__)


def as_data(source: pd.DataFrame | SummaryData, n: float | None, ld: Any = None) -> SummaryData:
    if isinstance(source, pd.DataFrame):
        return SummaryData.from_frame(source, n=n, ld=ld)
    if not isinstance(source, SummaryData):
        raise InputError(
            f"fit takes a DataFrame or a SummaryData, not a {type(source).__name__}. "
            "For a file, use mrjax.read_harmonised(path)."
        )
    if len(source.shape) > 1:
        raise InputError("fit takes one data set; for stacked ones use mrjax.batch.")
    check_size(source.shape[0])
    source = source if ld is None else source.replace(ld=ld)
    return source if n is None else source.replace(**dict.fromkeys(SAMPLE_SIZES, n))


def in_standard_size(data: SummaryData) -> dict[str, Any]:
    """The included rows, padded so that compiled programs are reused; small tables share one."""
    host = jax.device_get(data)
    keep = np.ones(data.shape, bool) if host.mask is None else host.mask
    if not keep.all():
        host = jax.tree.map(lambda x: x[np.ix_(*[keep] * x.ndim)] if x.ndim else x, host)
    rows = host.shape[0]
    is_large = host.ld is not None and rows > LARGE_LD
    return pad(host, rows if is_large else standard_size(max(rows, 64)))


def _report_conditioning(
    table: pd.DataFrame, methods: list[Estimator], fields: dict[str, Any]
) -> None:
    """Name the estimates that invert the whole of an LD matrix that is nearly singular."""
    inverting = [LD_METHODS[name] for name in ("ivw", "egger", "ld_likelihood")]
    inverts = np.array([unwrap(method, {})[0] in inverting for method in methods])
    affected, rows = table["method"][inverts & (table["status"] == "ok")], fields["mask"].sum()
    if len(affected) and (ratio := conditioning(fields["ld"][:rows, :rows])) > _ILL_CONDITIONED:
        warnings.warn(
            f"The LD matrix is nearly singular (condition number {ratio:.2g}), so small errors in "
            f"it can decide {', '.join(affected)}. Prune the SNPs, or use pc_ivw or stepwise_ivw.",
            DataWarning,
            stacklevel=3,
        )


def _report_signs(data: SummaryData, source: pd.DataFrame | SummaryData) -> None:
    """The usual cause is a matrix of r², or one for the panel's own alleles."""
    bx, sx, included = map(np.asarray, (*data.effects[:2], data.included))
    z = np.divide(bx, sx, out=np.zeros_like(bx), where=included)
    if pair := contradiction(np.asarray(data.ld), z):
        labels = row_labels(source) if isinstance(source, pd.DataFrame) else None
        first, second = (labels[row] if labels else f"index {row}" for row in pair)
        warnings.warn(
            f"The exposure effects of {first} and {second} contradict the sign of their strong LD. "
            "'ld' must hold r, not r², for the effect alleles, as mrjax.ld_matrix gives it.",
            DataWarning,
            stacklevel=3,
        )


def _report_exclusions(
    table: pd.DataFrame, data: SummaryData, source: pd.DataFrame | SummaryData
) -> None:
    """Name the SNPs that have no ratio, and the methods that therefore left them out."""
    included = np.ones(data.shape, bool) if data.mask is None else np.asarray(data.mask)
    no_ratio = included & (np.asarray(data.beta_exposure) == 0)
    affected = table["method"][table["n_snps"] == included.sum() - no_ratio.sum()]
    if no_ratio.any() and len(affected):
        labels = row_labels(source) if isinstance(source, pd.DataFrame) else None
        warnings.warn(
            f"{', '.join(affected)} left out {name_rows(no_ratio, labels)}: the exposure effect is "
            "exactly 0, so there is no ratio.",
            ExclusionWarning,
            stacklevel=3,
        )
