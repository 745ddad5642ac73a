"""One estimator on many variants of one data set, as a single batched program.

A variant is built from its number only when its chunk runs, and a refit keeps no details, so that
neither values nor gradients need memory of order SNPs × variants.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.batching import chunk_for, spread
from mrjax.core.checks import InputError
from mrjax.core.contract import conclude
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status
from mrjax.core.multi import MultiData
from mrjax.core.options import Options, unwrap
from mrjax.core.tracing import tracing

# From a variant's number, the data, the estimator's options and any further arrays, to the data
# and options of that variant.
Variant = Callable[[Array, Any, Options, Any], tuple[Any, Options]]

MAX_LEFT_OUT = 50_000


def refit(
    estimator: Callable[..., Any],
    data: SummaryData | MultiData,
    options: Options,
    variant: Variant,
    numbers: Array,
    arrays: Any = None,
) -> Estimate[None]:
    """The fits to the variants with these `numbers`, along a new first axis."""
    job = {"data": data, "_estimator": estimator, "_variant": variant, "_arrays": arrays}
    chunk_size = 1 if getattr(data, "ld", None) is not None else chunk_for(data.shape[0])
    return spread(_refit_one, numbers, {}, options | job, chunk_size)


def without_rows(
    estimator: Callable[..., Any], data: SummaryData | MultiData, options: Options, rows: Array
) -> Estimate[None]:
    """The fit without each of `rows`. Row −1 leaves none out."""
    if len(rows) > MAX_LEFT_OUT + 1:
        raise InputError(
            f"Leaving out each row in turn takes time of order rows², and is limited to "
            f"{MAX_LEFT_OUT:,}; these data have {data.shape[0]:,}. Use mrjax.with_bootstrap."
        )
    return refit(estimator, data, options, _without, rows)


def checked_fit(
    estimator: Callable[..., Any], data: Any, options: Options, *, keep_subclass: bool = False
) -> Estimate[None]:
    """Any function's fit inside a compiled program: no details, and a status if it is NaN.

    With `keep_subclass`, a subclass of Estimate stays whole, as it may have its own interval.
    """
    name = getattr(unwrap(estimator, {})[0], "__name__", "the estimator")
    with tracing(name):
        fit = estimator(data, **options)
    if not isinstance(fit, Estimate):
        raise InputError(f"{name} must return an mrjax.Estimate.")
    if type(fit) is Estimate or not keep_subclass:
        fit = Estimate(fit.beta, fit.se, fit.n_snps, None, fit.status, fit.df, fit.profile)
    concluded: Estimate[None] = conclude(fit, data.n_snps, jnp.array(Status.OK.value))
    return concluded


def _without(row: Array, data: Any, options: Options, _: None) -> tuple[Any, Options]:
    return data.replace(mask=data.included & (jnp.arange(data.shape[0]) != row)), options


def _refit_one(
    number: Array, *, data: Any, _estimator: Any, _variant: Variant, _arrays: Any, **options: Any
) -> Estimate[None]:
    @partial(jax.checkpoint, prevent_cse=False)
    def run(number: Array) -> Estimate[None]:
        return checked_fit(_estimator, *_variant(number, data, options, _arrays))

    fit: Estimate[None] = run(number)
    return fit
