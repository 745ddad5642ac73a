"""Standard errors for any estimator, from refits to perturbed, resampled or reduced data."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import pandas as pd
from jax import Array

from mrjax.analysis.fit import Choice, label_of
from mrjax.analysis.mv_fit import MV_METHODS
from mrjax.analysis.registry import LD_METHODS, METHODS, Estimator, as_estimator
from mrjax.core import contract
from mrjax.core.batching import batch
from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.multi import MultiData
from mrjax.core.multi_contract import as_overlap
from mrjax.core.options import Count, Options, Overlap, checked, takes_key, unwrap
from mrjax.core.refits import Variant, refit, without_rows
from mrjax.core.resampling import (
    Key,
    add_noise,
    as_key,
    canonical_rows,
    drawn_rows,
    normal_noise,
    perturbation_noise,
)

Refits = Annotated[int, Count(2, 10_000)]

_MOST_FAILED = 0.1  # of the random draws: beyond this share, those left are no fair sample
_KEY = inspect.Parameter("key", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Key)
_OVERLAP = _KEY.replace(name="overlap", annotation=Overlap)


class RefitDetails(NamedTuple):
    original_beta: Array  # the estimator's own results on the data as they are
    original_se: Array
    replicates: Array  # beta from each draw, or without each row; NaN where the refit failed
    failed: Array  # how many refits failed


def with_perturbation(estimator: Choice, draws: int = 200, *, average: bool = True) -> Estimator:
    """`estimator`, as the mean and SD of its refits to bx* ~ N(bx, sx²) and by* ~ N(by, sy²).

    This is data perturbation (Xue, Shen and Pan 2021), on the draws of `mrjax.perturb`. It carries
    the uncertainty of any selection among the SNPs, but no heterogeneity between them. Without
    `average`, the estimate stays that of the data as they are. The result takes the estimator's
    options, a `key`, and the `overlap` of the two errors.
    """
    draws, average = checked("draws", Refits, draws), checked("average", bool, average)

    def perturbed(inner: Estimator, data: SummaryData, options: Options, own: Options) -> Any:
        noise = perturbation_noise(as_key(own["key"]), data, draws)
        fits = _refit_draws(inner, data, options, _perturbed, draws, (noise, own["overlap"]))
        return _from_draws(fits, average)

    return _wrapped(perturbed, estimator, "with_perturbation", 1, _KEY, _OVERLAP)


def with_bootstrap(estimator: Choice, draws: int = 1000) -> Estimator:
    """`estimator`, with the SD of its refits to m SNPs drawn with replacement (Efron 1979).

    Tests use the t distribution on m − 1 degrees of freedom. Assumes that the SNPs are a random
    sample of instruments. An option that is an array with a row for each SNP is drawn with them.
    """
    draws = checked("draws", Refits, draws)

    def resampled(inner: Estimator, data: SummaryData, options: Options, own: Options) -> Any:
        arrays = as_key(own["key"]), canonical_rows(data)
        fits = _refit_draws(inner, data, options, _resampled, draws, arrays)
        return _from_draws(fits, average=False, with_df=True)

    return _wrapped(resampled, estimator, "with_bootstrap", 2, _KEY)


def with_jackknife(estimator: Choice) -> Estimator:
    """`estimator`, with the variance (m − 1)/m Σ (θ₋ⱼ − mean θ₋ⱼ)² over its leave-one-out fits.

    Tests use the t distribution on m − 1 degrees of freedom. Assumes an estimator that is smooth
    in the data, which medians and modes are not (Efron and Stein 1981).
    """

    def jackknifed(inner: Estimator, data: SummaryData, options: Options, _: Options) -> Any:
        fits = without_rows(inner, data, options, jnp.arange(-1, data.shape[0]))
        squares, details = _spread(fits, data.included)[1:]
        statuses = jnp.asarray(fits.status)
        m = data.n_snps.astype(squares.dtype)
        status = first_failure(statuses[0], jnp.where(data.included, statuses[1:], 0).max())
        se = jnp.sqrt(squares * (m - 1) / m)
        return Estimate(fits.beta[0], se, fits.n_snps[0], details, status, df=m - 1)

    return _wrapped(jackknifed, estimator, "with_jackknife", 2)


def leave_one_out(
    estimator: Choice, data: pd.DataFrame | SummaryData | MultiData, **options: Any
) -> Estimate[None]:
    """`estimator(data, **options)` without each row in turn: an Estimate with a row for each.

    Leaving out a masked row changes nothing, so its entry is the fit to all the SNPs.
    """
    known = MV_METHODS if isinstance(data, MultiData) else METHODS | LD_METHODS
    inner, options = _with_options(_function(estimator, known), options)
    if not isinstance(data, pd.DataFrame | SummaryData | MultiData):
        raise InputError("leave_one_out takes an estimator, and then a DataFrame or a SummaryData.")
    if isinstance(data, MultiData) and options.get("overlap") is not None:
        options["overlap"] = as_overlap(options["overlap"], data)
    if isinstance(data, pd.DataFrame):
        data = SummaryData.from_frame(data, n=options.pop("n", None), ld=options.pop("ld", None))
    elif len(data.shape) > 1:
        return batch(_leave_one_out, data, _inner=inner, chunk_size=1, **options)
    elif "ld" in options:
        data = data.replace(ld=options.pop("ld"))
    return _leave_one_out(data, _inner=inner, **options)


def _leave_one_out(data: Any, *, _inner: Estimator, **options: Any) -> Estimate[None]:
    return without_rows(_inner, data, options, jnp.arange(data.shape[0]))


def _function(estimator: Choice, known: dict[str, Any]) -> Estimator:
    if not callable(estimator) and not isinstance(estimator, str):
        raise InputError(
            f"The estimator comes first, as a function or a name; got a {type(estimator).__name__}."
        )
    return as_estimator(estimator, known)


def _with_options(function: Estimator, given: Options) -> tuple[Estimator, Options]:
    """A partial's function, and all its options, checked now: a program sees only tracers."""
    inner, options = unwrap(function, given)
    kinds = {name: p.annotation for name, p in inspect.signature(inner).parameters.items()}
    if list(kinds)[1:2] == ["data"] or list(kinds)[:1] == ["beta"]:
        raise InputError(f"{label_of(inner)} is a score: give mrjax.m_estimator(score) instead.")
    return inner, {name: checked(name, kinds.get(name), value) for name, value in options.items()}


def _wrapped(
    combine: Callable[[Estimator, SummaryData, Options, Options], Any],
    estimator: Choice,
    name: str,
    min_snps: int,
    *added: inspect.Parameter,
) -> Estimator:
    """A public estimator with the options of `estimator`, and those `added` that it lacks."""
    function = _function(estimator, METHODS)
    inner, preset = _with_options(function, {})
    first, *parameters = inspect.signature(inner).parameters.values()
    theirs = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    every = {parameter.name: parameter for parameter in added} | theirs

    def method(data: SummaryData, **options: Any) -> Any:
        given = {n: v for n, v in options.items() if n in theirs and v is not first.empty}
        return combine(inner, data, preset | given, options)

    keywords = [
        parameter.replace(
            kind=parameter.KEYWORD_ONLY, default=preset.get(option, parameter.default)
        )
        for option, parameter in every.items()
    ]
    contract.describe(method, f"{name}({label_of(function)})", keywords)
    return contract.estimator(min_snps=min_snps, needs_signal=False)(method)


def _refit_draws(
    inner: Estimator, data: SummaryData, options: Options, variant: Variant, draws: int, arrays: Any
) -> Estimate[None]:
    """Draw −1 is the data as they are."""
    options = options | ({"key": as_key(options["key"])} if takes_key(inner) else {})
    return refit(inner, data, options, variant, jnp.arange(-1, draws), arrays)


def _perturbed(
    draw: Array, data: SummaryData, options: Options, arrays: tuple[Array, Any]
) -> tuple[SummaryData, Options]:
    noise, overlap = arrays
    bx, by = add_noise(data, jnp.where(draw < 0, 0, noise[:, :, draw, None]), overlap)
    return data.replace(beta_exposure=bx[:, 0], beta_outcome=by[:, 0]), _rekeyed(options, draw)


def _resampled(
    draw: Array, data: SummaryData, options: Options, arrays: tuple[Array, Array]
) -> tuple[SummaryData, Options]:
    key, ordered = arrays
    noise = normal_noise(jax.random.fold_in(key, 2 * draw + 2), data, 1, 1)[0, :, 0]
    places = jnp.arange(data.shape[0])
    rows = ordered[jnp.where(draw < 0, places, drawn_rows(noise, data.n_snps))]

    def drawn(value: Any) -> Any:
        return value[rows] if getattr(value, "shape", ())[:1] == data.shape else value

    sample, options = jax.tree.map(drawn, (data, options))
    return sample.replace(mask=places < data.n_snps), _rekeyed(options, draw)


def _rekeyed(options: Options, draw: Array) -> Options:
    """A random estimator gets a key of its own for each draw."""
    if "key" not in options:
        return options
    own = jax.random.fold_in(options["key"], 2 * draw + 3)
    return options | {"key": jnp.where(draw < 0, options["key"], own)}


def _spread(fits: Estimate[None], counted: Array | bool) -> tuple[Array, Array, RefitDetails]:
    """The mean of the refits that count and succeeded, and their sum of squares about it."""
    replicates, succeeded = fits.beta[1:], jnp.asarray(fits.status)[1:] == Status.OK
    usable = succeeded & counted
    mean = jnp.where(usable, replicates, 0).sum() / usable.sum().astype(replicates.dtype)
    squares = (jnp.where(usable, replicates - mean, 0) ** 2).sum()
    failed = (~succeeded & counted).sum()
    return mean, squares, RefitDetails(fits.beta[0], fits.se[0], replicates, failed)


def _from_draws(
    fits: Estimate[None], average: bool, with_df: bool = False
) -> Estimate[RefitDetails]:
    mean, squares, details = _spread(fits, True)
    draws, statuses = len(details.replicates), jnp.asarray(fits.status)
    too_many = details.failed > _MOST_FAILED * draws
    status = first_failure(statuses[0], jnp.where(too_many, statuses.max(), 0))
    se = jnp.sqrt(squares / (draws - details.failed - 1).astype(squares.dtype))
    df = (fits.n_snps[0] - 1).astype(se.dtype) if with_df else None
    return Estimate(mean if average else fits.beta[0], se, fits.n_snps[0], details, status, df)
