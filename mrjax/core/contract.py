"""The estimator contract, kept in one place so that a method's file holds only its mathematics."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.batching import batch, differentiable_if, is_real, one_at_a_time
from mrjax.core.cache import quick_jit
from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.ld import impossible, restricted, unlabelled
from mrjax.core.options import Options, Static, bind_options, split_options

Method = TypeVar("Method", bound=Callable[..., Any])
Result = TypeVar("Result")
LDUse = Literal["refused", "allowed", "needed"]


def estimator(
    *, min_snps: int, needs_ratios: bool = False, needs_signal: bool = True, ld: LDUse = "refused"
) -> Callable[[Method], Method]:
    """Turn `method(data, *, options)`, written for one clean data set, into a public function.

    The method sees one data set in which every row is finite: masked rows hold a copy of an
    included one, so it need only keep them out of its sums. With `needs_ratios`, SNPs whose
    exposure effect is exactly 0 are masked too. With `needs_signal`, the fit fails if all are 0.
    It returns an `Estimate`, or another dataclass with a `status`.

    Data with an LD matrix are refused unless `ld` says otherwise; the method then sees the identity
    in masked rows. The public function also takes the matrix as `ld=`, which a batch shares.

    The result is compiled, checks its options against their annotations, maps over stacked data,
    and answers any failure with a status and NaN.
    """

    def decorate(method: Method) -> Method:
        def receive(data: SummaryData, **options: Any) -> tuple[SummaryData, Options]:
            matrix = options.pop("ld", None)
            require_data(data, method.__name__, ld, matrix)
            options = bind_options(method, options)
            if matrix is None:
                return data, options
            if len(data.shape) > 1:
                return data, options | {"ld": jnp.asarray(unlabelled(matrix))}
            return data.replace(ld=matrix), options

        def fit(data: SummaryData, traced: Options, static: Options) -> Any:
            def kernel(data: SummaryData, traced: Options) -> Any:
                data, n_snps, status = _admit(data, min_snps, needs_ratios, needs_signal)
                traced = differentiable_if(status == Status.OK, traced)
                return conclude(method(data, **traced, **static), n_snps, status)

            # One LD matrix is enough to fill the cache.
            return kernel(data, traced) if data.ld is None else one_at_a_time(kernel)(data, traced)

        return published(method, receive, fit)

    return decorate


def published(
    method: Method,
    receive: Callable[..., tuple[Any, Options]],
    fit: Callable[[Any, Options, Options], Any],
    rank: int = 1,
) -> Method:
    """The public form of `method`, for any kind of data: checked, batched and compiled.

    `receive` checks a call's arguments and gives the data and the options. `fit(data, traced,
    static)` is compiled for one data set, whose shape has `rank` axes. Stacked data are mapped
    over, together with any option that is itself data.
    """

    def run(data: Any, traced: Options, static: Static) -> Any:
        return fit(data, traced, dict(static))

    run.__name__ = method.__name__  # the name in profiles and in the compilation cache
    receive.__qualname__ = method.__qualname__  # and in errors about arguments
    compiled = quick_jit(run, static_argnames="static")

    @functools.wraps(method)
    def public(*arguments: Any, **keywords: Any) -> Any:
        data, options = receive(*arguments, **keywords)
        if len(data.shape) == rank:
            return compiled(data, *split_options(options))
        return batch(functools.partial(public, **options), data)

    return cast(Method, public)


def describe(method: Callable[..., Any], name: str, options: Iterable[inspect.Parameter]) -> None:
    """Give `method(data, **options)`, which was made at run time, a name and these options."""
    data = inspect.Parameter("data", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(method)["__signature__"] = inspect.Signature([data, *options])
    method.__name__ = method.__qualname__ = name
    method.__module__ = "__main__"  # mrjax's own functions are cached on disk by name


def require_data(data: SummaryData, caller: str, ld: LDUse = "refused", matrix: Any = None) -> None:
    if not isinstance(data, SummaryData):
        raise InputError(
            f"{caller} takes a SummaryData, not a {type(data).__name__}. "
            "For a table, use SummaryData.from_frame(table) or mrjax.fit(table)."
        )
    is_correlated = data.ld is not None or matrix is not None
    if is_correlated and ld == "refused":
        raise InputError(
            f"{caller} assumes independent SNPs, but these have an LD matrix. Clump them and leave "
            "it out, or use one of mrjax.LD_METHODS."
        )
    if not is_correlated and ld == "needed":
        raise InputError(f"{caller} needs the SNPs' LD matrix: give ld=, or use --region and --ld.")
    require_x64()


def require_x64() -> None:
    if not jax.config.read("jax_enable_x64"):
        raise InputError(
            "mrjax needs JAX's 64-bit mode, which was switched off. "
            "Leave it on, and pass float32 arrays for single precision."
        )


def _admit(
    data: SummaryData, min_snps: int, needs_ratios: bool, needs_signal: bool
) -> tuple[SummaryData, Array, Array]:
    """The data as a method sees them, the number of usable SNPs, and whether it may run."""
    effects = [column.astype(jnp.result_type(*data.effects)) for column in data.effects]
    bx = data.beta_exposure
    usable = data.included & (bx != 0) if needs_ratios else data.included
    n_snps, is_masked = usable.sum(), data.mask is not None
    status = first_failure(
        Status.INVALID_INPUT.unless((data.sound | ~data.included).all()),
        0 if data.ld is None else Status.INVALID_INPUT.unless(~impossible(data.ld, usable).any()),
        Status.TOO_FEW_SNPS.unless(n_snps >= min_snps),
        Status.NOT_IDENTIFIED.unless((usable & (bx != 0)).any() | (not needs_signal)),
    )
    # Rows are replaced before any arithmetic: masking a NaN afterwards lets it into gradients.
    # With no mask the argmax is a constant, which XLA would take seconds to fold for many SNPs.
    ok, first = status == Status.OK, jnp.argmax(usable) if needs_ratios or is_masked else 0
    mask = usable & ok
    clean = [
        jnp.where(mask, column, jax.lax.stop_gradient(jnp.where(ok, column[first], 1)))
        for column in effects
    ]
    ld = None if data.ld is None else restricted(data.ld.astype(clean[0].dtype), mask)
    sizes = [
        jnp.where(mask, n, n[first]) if n is not None and n.ndim else n
        for n in (data.n_exposure, data.n_outcome)
    ]
    fields = (*clean, *sizes, mask, ld)
    return SummaryData.tree_unflatten(None, fields), n_snps, status


def conclude(result: Any, n_snps: Array, admission: Array) -> Any:
    """Give `result` its first cause of failure, and blank its numbers if there is one."""
    status = first_failure(admission, result.status)
    if isinstance(result, Estimate):
        defined = jnp.isfinite(result.beta) & jnp.isfinite(result.se) & (result.se > 0)
        status = first_failure(status, Status.NOT_IDENTIFIED.unless(defined.all()))
        n_snps = jnp.where(admission == Status.OK, result.n_snps, n_snps)
        result = dataclasses.replace(result, n_snps=n_snps)
    return fail(result, status)


def fail(result: Result, status: Array) -> Result:
    """`result` of one data set, with this status and NaN for its numbers unless `status` is OK."""
    failed: Any = result
    status = first_failure(status, failed.status).astype(jnp.int32)

    def blanked(leaf: Array) -> Array:
        return jnp.where(status == Status.OK, leaf, jnp.nan) if is_real(leaf) else leaf

    return cast(Result, jax.tree.map(blanked, dataclasses.replace(failed, status=status)))
