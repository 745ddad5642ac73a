"""From a model's likelihood to an Estimate: the priors, the units and the posterior's summaries."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core import order
from mrjax.core.batching import one_at_a_time
from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status
from mrjax.core.options import Between
from mrjax.core.precision import in_double_precision
from mrjax.core.profile import PosteriorProfile
from mrjax.core.tails import Z_95, normal_score
from mrjax.estimators.bayesian.marginal import Marginal, Peaks, marginalise
from mrjax.estimators.bayesian.nuisance import Integral, mix

Scale = Annotated[float, Between(0, math.inf)]
PriorScale = Annotated[float | None, Between(0, math.inf)]

MAX_ROWS = 2**17
SMALL_SCALE = 0.25  # in median standard errors: smaller direct effects barely show

_VAGUENESS = 10.0
_REACH = 40.0  # in prior SDs
# Quantiles are kept at these normal scores, which pass the last level that float64 can hold.
_SCORES = np.arange(-102, 103) * Z_95 / 24
_LOG_LOWER_TAILS = np.log([math.erfc(-z / math.sqrt(2)) / 2 for z in _SCORES[_SCORES <= 0]])


class Posterior(NamedTuple):
    """The posterior of θ. Its mean and SD are the estimate's `beta` and `se`."""

    effects: Array  # ascending, and closest where the density changes most; the last repeats
    log_density: Array
    median: Array
    probability_positive: Array


class Priors(NamedTuple):
    effect_sd: Array  # θ ~ N(0, effect_sd²)
    scale: Array  # of the pleiotropy, in the outcome's units


class Likelihood(NamedTuple):
    """A model of data in standard units: the median sy is 1, and so is Σ bx²/sy²."""

    at: Callable[[Array], Integral]  # its log at θ, and the means given θ of whatever is reported
    centre: Array  # a guess at θ
    peaks: Peaks
    capacity: int  # the most values of θ that it may need
    details: Callable[[Posterior, Priors, Any, Array], Any]  # of those means, and the unit of by


def estimate(
    model: Callable[[SummaryData, Array], Likelihood],
    data: SummaryData,
    effect_sd: float | None,
    scale: float | None,
    default_scale: float,
) -> Estimate[Any]:
    """Fit `model(data, scale)`. The default scale is a multiple of the median sy.

    The default SD of θ is 10 √(Σ (1 + by²/sy²)/Σ (bx²/sy²)): ten times the slope that would explain
    all the outcome effects and their errors.
    """
    if data.shape[0] > MAX_ROWS:
        raise InputError(
            f"The Bayesian estimators take at most {MAX_ROWS:,} rows, masked ones included; "
            f"got {data.shape[0]:,}. Keep only the independent instruments."
        )

    def fit(data: SummaryData, effect_sd: Array | None, scale: Array | None) -> Estimate[Any]:
        bx, sx, by, sy = data.effects
        unit, slope_unit = order.median(sy, data.included), data.sum((bx / sy) ** 2) ** -0.5
        vague = _VAGUENESS * jnp.sqrt(data.sum(1 + (by / sy) ** 2))
        priors = Priors(
            vague * slope_unit if effect_sd is None else effect_sd,
            default_scale * unit if scale is None else scale,
        )
        standard = data.replace(
            beta_exposure=bx * (slope_unit / unit),
            se_exposure=sx * (slope_unit / unit),
            beta_outcome=by / unit,
            se_outcome=sy / unit,
        )
        likelihood, sd = model(standard, priors.scale / unit), priors.effect_sd / slope_unit

        def log_density(effect: Array) -> Integral:
            value, means = likelihood.at(effect)
            return value - (effect / sd) ** 2 / 2, means

        reach, capacity = _REACH * sd + vague, likelihood.capacity
        found = marginalise(log_density, likelihood.centre, likelihood.peaks, reach, capacity)
        beta, se, posterior, profile = _summarise(found, slope_unit)
        details = likelihood.details(posterior, priors, found.averages, unit)
        status = Status.NOT_CONVERGED.unless(found.converged)
        return Estimate(beta, se, data.n_snps, details, status, profile=profile)

    given = [None if value is None else jnp.asarray(value, float) for value in (effect_sd, scale)]
    return in_double_precision(lambda data: one_at_a_time(fit)(data, *given), data)


@jax.jit
def _summarise(found: Marginal, unit: Array) -> tuple[Array, Array, Posterior, PosteriorProfile]:
    """The posterior's mean and SD, its density and its quantiles."""
    mass, middles = jnp.exp(found.log_mass), (found.edges[:-1] + found.edges[1:]) / 2
    mean = mass @ middles
    sd = jnp.sqrt(mass @ (middles - mean) ** 2)

    def from_one_end(mass: Array, edges: Array) -> Array:
        return jnp.interp(_LOG_LOWER_TAILS, jnp.log(jnp.cumsum(mass) + 1e-100), edges[1:])

    low, high = jax.vmap(from_one_end)(*(jnp.stack([x, x[::-1]]) for x in (mass, found.edges)))
    median = (low[-1] + high[-1]) / 2
    quantiles = jnp.concatenate([low[:-1], median[None], high[-2::-1]])

    sides = jnp.stack([middles < 0, middles > 0])
    log_tails = mix(jnp.where(sides, found.log_mass[None], -jnp.inf), None)[0]
    at_zero = normal_score(jnp.minimum(log_tails.min() + math.log(2), 0)) ** 2
    values, sags = jnp.asarray(_SCORES**2), jnp.asarray(np.diff(_SCORES) ** 2)
    log_density, positive = found.log_density - jnp.log(unit), jnp.exp(jnp.minimum(log_tails[1], 0))
    posterior = Posterior(found.knots * unit, log_density, median * unit, positive)
    profile = PosteriorProfile(quantiles * unit, values, sags, at_zero)
    return mean * unit, sd * unit, posterior, profile
