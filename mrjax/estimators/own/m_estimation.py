"""Estimators from a per-SNP score or log-likelihood (Huber 1967; Stefanski and Boos 2002)."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import Parameter
from typing import Any, NamedTuple, get_args, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from mrjax.core.checks import InputError
from mrjax.core.contract import describe, estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.options import Options, checked, split_options
from mrjax.core.solver import implicit
from mrjax.estimators.own.coordinates import Coordinates, Kind
from mrjax.estimators.own.equations import Equations
from mrjax.estimators.own.terms import Terms

PerSnp = Callable[..., Any]
Made = Callable[..., Estimate[Any]]
Nuisance = Mapping[str, Kind] | None

MAX_NUISANCE = 10
_SMALL_SAMPLE = Parameter("small_sample", Parameter.KEYWORD_ONLY, default=False, annotation=bool)


class ScoreDetails(NamedTuple):
    nuisance: dict[str, Estimate[None]]


class LikelihoodDetails(NamedTuple):
    nuisance: dict[str, Estimate[None]]
    log_likelihood: Array
    information_se: Array  # from the curvature alone, as in maximum likelihood


@overload
def m_estimator(score: PerSnp, *, nuisance: Nuisance = ..., needs_ratios: bool = ...) -> Made: ...
@overload
def m_estimator(
    *, nuisance: Nuisance = ..., needs_ratios: bool = ...
) -> Callable[[PerSnp], Made]: ...
def m_estimator(
    score: PerSnp | None = None, *, nuisance: Nuisance = None, needs_ratios: bool = False
) -> Any:
    """The estimator that solves Σ score(beta, data) = 0, with the variance A⁻¹ B A⁻ᵀ.

    `score` returns one value for each SNP, of either sign. A is the slope of their sum, by
    automatic differentiation, and B the sum of their squares. Of several roots the estimate is the
    one where the score's integral peaks: for the slope of an objective, its global optimum.

    `nuisance` maps further arguments of `score` to their kinds: "variance" (at least 0) and
    "intercept" in the outcome's units, "slope" in beta's, and "share", "positive" and "number" in
    none. `score` then returns a tuple: beta's score, and one for each of them in that order. Its
    other arguments become the estimator's options. With `needs_ratios`, SNPs whose exposure effect
    is exactly 0 are masked.

    The sandwich is small and noisy if few SNPs carry the estimate, so tests and intervals use t on
    1/Σ h² − 1 degrees of freedom, where h is each SNP's share of A. Every such estimator has the
    option `small_sample`, which instead corrects each SNP's term for its leverage (HC3; MacKinnon
    and White 1985) and has a degree of freedom for each SNP beyond the number of parameters.

    Assumes independent SNPs, and scores of mean 0 at the true parameters.
    """
    if score is None:
        return partial(m_estimator, nuisance=nuisance, needs_ratios=needs_ratios)
    kinds = _kinds(nuisance)
    return _made(_solve, Terms(score, "score", tuple(kinds), 1 + len(kinds)), kinds, needs_ratios)


@overload
def likelihood_estimator(
    log_likelihood: PerSnp, *, nuisance: Nuisance = ..., needs_ratios: bool = ...
) -> Made: ...
@overload
def likelihood_estimator(
    *, nuisance: Nuisance = ..., needs_ratios: bool = ...
) -> Callable[[PerSnp], Made]: ...
def likelihood_estimator(
    log_likelihood: PerSnp | None = None, *, nuisance: Nuisance = None, needs_ratios: bool = False
) -> Any:
    """The estimator that maximises Σ log_likelihood(beta, data): `m_estimator` for its gradient.

    `log_likelihood` returns one value for each SNP, and may be minus any smooth loss. The search
    covers every beta, from each of several starts for the `nuisance` parameters. The sandwich
    standard error (White 1982) assumes independent SNPs, but not that the likelihood is true.
    """
    if log_likelihood is None:
        return partial(likelihood_estimator, nuisance=nuisance, needs_ratios=needs_ratios)
    kinds = _kinds(nuisance)
    terms = Terms(log_likelihood, "log-likelihood", tuple(kinds), 1)
    return _made(_maximise, terms, kinds, needs_ratios)


def _kinds(nuisance: Nuisance) -> dict[str, Kind]:
    nuisance = {} if nuisance is None else nuisance
    if not isinstance(nuisance, Mapping) or len(nuisance) > MAX_NUISANCE:
        raise InputError(
            f"nuisance must map up to {MAX_NUISANCE} names to their kinds, as in "
            f"{{'tau2': 'variance'}}. The kinds are {', '.join(get_args(Kind))}."
        )
    return {name: checked(f"The kind of {name}", Kind, kind) for name, kind in nuisance.items()}


def _made(fit: Made, terms: Terms, kinds: dict[str, Kind], needs_ratios: bool) -> Made:
    def method(data: SummaryData, *, small_sample: bool, **options: Any) -> Estimate[Any]:
        return fit(terms, data, Coordinates.of(data, list(kinds.values())), options, small_sample)

    describe(method, terms.name, [*terms.options(), _SMALL_SAMPLE])
    method.__doc__ = terms.function.__doc__
    return estimator(min_snps=2 + len(kinds), needs_ratios=needs_ratios)(method)


def _solve(
    terms: Terms, data: SummaryData, coordinates: Coordinates, options: Options, small_sample: bool
) -> Estimate[ScoreDetails]:
    search = Equations.of(partial(terms, _fixed(options)), stop_gradient(data), coordinates, 0)
    starts = coordinates.starts()

    def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        search_first = (state[2] > 0) | (not terms.nuisance)
        return *search.solve(starts[state[2]], search_first), state[2] + 1

    # Roots of several equations have no order, so the first start that leads to one decides.
    x, solved, _ = jax.lax.while_loop(
        lambda state: (state[1] != Status.OK) & (state[2] < len(starts)) & data.included.any(),
        attempt,
        (starts[0], jnp.array(Status.NO_ROOT.value), jnp.array(0)),
    )
    equations = search._replace(scores=partial(terms, options), data=data)
    return _estimate(terms, equations, implicit(equations.totals, x), solved, small_sample)[0]


def _maximise(
    terms: Terms, data: SummaryData, coordinates: Coordinates, options: Options, small_sample: bool
) -> Estimate[LikelihoodDetails]:
    def height(x: Array) -> Array:
        return terms(options, coordinates.values(x), data)[0].sum()

    ridge = float(np.finfo(data.beta_exposure.dtype).eps) ** 0.4 if terms.nuisance else 0
    scores = partial(_gradient, terms, _fixed(options))
    search = Equations.of(scores, stop_gradient(data), coordinates, ridge)
    search = search._replace(signs=jnp.ones_like(search.signs))
    peaks, statuses = jax.lax.map(search.solve, coordinates.starts())
    ends = jnp.tile(peaks[:, None], (1, 3, 1))
    ends = ends.at[:, 1:, 0].set(jnp.stack([-coordinates.end, coordinates.end])[None])
    heights = stop_gradient(jax.vmap(jax.vmap(height))(ends))
    best = jnp.where(statuses == Status.OK, heights[:, 0], -jnp.inf).argmax()
    is_finite = ~(heights[best, 1:] > heights[best, 0]).any()

    equations = search._replace(scores=partial(_gradient, terms, options), data=data)
    x = implicit(equations.totals, peaks[best])
    status = first_failure(statuses[best], Status.NO_ROOT.unless(is_finite))
    fit, information_se = _estimate(terms, equations, x, status, small_sample)
    details = LikelihoodDetails(fit.details.nuisance, height(x), information_se)
    return Estimate(fit.beta, fit.se, fit.n_snps, details, fit.status, fit.df)


def _gradient(
    terms: Terms, options: Options, values: Sequence[Array], data: SummaryData
) -> list[Array]:
    """Each SNP's slope in each parameter, apart, so that one that is not used costs nothing."""

    def slope(place: int) -> Any:
        def moved(value: Array) -> Array:
            return terms(options, [*values[:place], value, *values[place + 1 :]], data)[0]

        return jax.jvp(moved, (values[place],), (jnp.ones_like(values[place]),))[1]

    return [slope(place) for place in range(len(values))]


def _fixed(options: Options) -> Options:
    """For the search, which would otherwise be differentiated only for that to be discarded."""
    return {**options, **stop_gradient(split_options(options)[0])}


def _estimate(
    terms: Terms, equations: Equations, x: Array, solved: Array, small_sample: bool
) -> tuple[Estimate[ScoreDetails], Array]:
    values, n_snps = equations.coordinates.values(x), equations.data.n_snps
    errors, information_se, effective_snps, has_errors = equations.standard_errors(x, small_sample)
    df = n_snps - len(x)
    nuisance = {
        name: Estimate(values[place], errors[place], n_snps, None, df=df)
        for place, name in enumerate(terms.nuisance, 1)
    }
    if not small_sample:
        df = jnp.clip(jnp.round(effective_snps).astype(df.dtype) - 1, 1, df)
    status = first_failure(equations.masking(x), solved, has_errors)
    fit = Estimate(values[0], errors[0], n_snps, ScoreDetails(nuisance), status, df)
    return fit, information_se
