"""Regressions with a prior on the intercept: Bayesian MR-Egger, and averaging over three models."""

import math
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.core.options import Between
from mrjax.estimators.bayesian.marginal import Peaks
from mrjax.estimators.bayesian.nuisance import Integral, Scales, in_groups, log_product, mix
from mrjax.estimators.bayesian.posterior import (
    SMALL_SCALE,
    Likelihood,
    Posterior,
    Priors,
    PriorScale,
    estimate,
)
from mrjax.estimators.egger import off_line, oriented, weighted_line

Dispersion = Literal["integrated", "plug_in"]

MODELS = ("none", "balanced", "directional")  # the kinds of pleiotropy that are averaged over

_DEFAULT_SCALE = 2.0
_CAPACITY = 160


class BayesianEggerDetails(NamedTuple):
    posterior: Posterior
    priors: Priors  # the scale is the intercept's SD
    intercept: Array  # its posterior mean


class AverageDetails(NamedTuple):
    posterior: Posterior
    priors: Priors
    probabilities: Array  # of no, balanced and directional pleiotropy
    intercept: Array  # the posterior means over all three models
    tau: Array


@estimator(min_snps=3, needs_ratios=True)
def bayesian_egger(
    data: SummaryData,
    *,
    intercept_sd: Annotated[float | None, Between(0, math.inf, closed=True)] = None,
    effect_sd: PriorScale = None,
    dispersion: Dispersion = "integrated",
) -> Estimate[BayesianEggerDetails]:
    """MR-Egger with an informative prior on the intercept (after Schmidt and Dudbridge 2018).

        by ~ N(α + θ bx, f sy²),   α ~ N(0, intercept_sd²),   alleles coded so that bx > 0

    An `intercept_sd` of 0 gives IVW and a large one MR-Egger. The default is twice the median sy;
    `prior_curve` shows how much it matters. The dispersion f has the prior 1/f on f ≥ 1, or with
    "plug_in" is fixed at MR-Egger's max(1, Q′/(m − 2)).

    Assumes InSIDE, and that sx is negligible beside the spread of |bx|.
    """
    model = partial(_egger, dispersion=dispersion)
    return estimate(model, data, effect_sd, intercept_sd, _DEFAULT_SCALE)


@estimator(min_snps=3, needs_ratios=True)
def pleiotropy_average(
    data: SummaryData, *, scale: PriorScale = None, effect_sd: PriorScale = None
) -> Estimate[AverageDetails]:
    """The average over no, balanced and directional pleiotropy (after Thompson et al. 2017).

        by ~ N(α + θ bx, sy² + τ²),   α ~ N(0, scale²),   τ ~ half-normal(scale),   bx > 0

    The first model has α = τ = 0 and the second α = 0; each has prior probability 1/3. The default
    `scale` is twice the median sy. A very large one favours the first model whatever the data, so
    look at `prior_curve`.

    Assumes InSIDE, and that sx is negligible beside the spread of |bx|.
    """
    return estimate(_three_models, data, effect_sd, scale, _DEFAULT_SCALE)


def _without_intercept(mean: Array, precision: Array, variance: Array) -> tuple[Array, Array]:
    """The log likelihood of the mean residual with α integrated out, and α's posterior mean."""
    widening = 1 + variance * precision
    return -(precision * mean**2 / widening + jnp.log(widening)) / 2, mean * (1 - 1 / widening)


def _slopes(data: SummaryData, line: Estimate[Any]) -> tuple[Array, Peaks]:
    """IVW's slope as the centre, and MR-Egger's as the one other mode."""
    bx, _, by, sy = data.effects
    return data.sum(bx * by / sy**2), Peaks(line.beta[None], jnp.ones(1))


def _egger(data: SummaryData, intercept_sd: Array, dispersion: Dispersion) -> Likelihood:
    (x, y), weight = oriented(data), data.se_outcome**-2
    line, total = weighted_line(data, x, y, weight), data.sum(weight)
    q, x_mean = data.sum(weight * off_line(line, x, y) ** 2), data.sum(weight * x) / total
    spread = data.sum(weight * (x - x_mean) ** 2)

    def at(effect: Array) -> Integral:
        mean = line.details.beta + (line.beta - effect) * x_mean
        squares = q + spread * (line.beta - effect) ** 2

        def given(f: Array) -> Integral:
            value, intercept = _without_intercept(mean, total / f, intercept_sd**2)
            return value - (squares / f + (data.n_snps + 1) * jnp.log(f)) / 2, intercept

        if dispersion == "plug_in":
            return given(jnp.maximum(q / (data.n_snps - 2), 1))
        scales = Scales(1.0, jnp.sqrt(1 + squares + total * mean**2))
        return scales.integrate(lambda excess: given((1 + excess) ** 2))  # the prior of √f is 1/√f

    def details(posterior: Posterior, priors: Priors, intercept: Array, unit: Array) -> Any:
        return BayesianEggerDetails(posterior, priors, intercept * unit)

    return Likelihood(at, *_slopes(data, line), _CAPACITY, details)


def _three_models(data: SummaryData, scale: Array) -> Likelihood:
    (x, y), variance = oriented(data), data.se_outcome**2
    slopes = _slopes(data, weighted_line(data, x, y, 1 / variance))
    x, y, variance, used = (in_groups(column, 0) for column in (x, y, variance, data.included))

    def at(effect: Array) -> Integral:
        residual = jnp.where(used, y - effect * x, 0)

        def given(intercept_variance: Array, tau: Array) -> Integral:
            spread = jnp.where(used, variance + tau[None] ** 2, 1)
            weight = used / spread
            total = weight.sum(axis=0)
            mean = (weight * residual).sum(axis=0) / total
            squares = (weight * (residual - mean[None]) ** 2).sum(axis=0)
            value, intercept = _without_intercept(mean, total, intercept_variance)
            log_prior = jnp.log(math.sqrt(2 / math.pi) / scale) - (tau / scale) ** 2 / 2
            return value - (squares + log_product(spread)) / 2 + log_prior, (intercept, tau)

        scales = Scales(jnp.minimum(scale, SMALL_SCALE), 4 + jnp.abs(residual).max())
        values, means = jax.lax.map(
            lambda variance: scales.integrate(partial(given, variance)), scale**2 * np.arange(2)
        )
        fixed = jnp.where(used, variance, 1)
        values = jnp.append(-(residual**2 / fixed + jnp.log(fixed)).sum() / 2, values)
        return mix(values, (jnp.eye(3), *(jnp.pad(mean, (1, 0)) for mean in means)))

    def details(posterior: Posterior, priors: Priors, means: Any, unit: Array) -> Any:
        probabilities, intercept, tau = means
        probabilities = jnp.clip(probabilities, 0, 1)
        return AverageDetails(posterior, priors, probabilities, intercept * unit, tau * unit)

    return Likelihood(at, *slopes, _CAPACITY, details)
