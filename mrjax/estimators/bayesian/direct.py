"""Priors on each SNP's direct effect α. The estimators share one model:

    bx ~ N(γ, sx²),   by ~ N(θ γ + α, sy²),   γ ~ N(0, σ²),   σ flat

Given bx, γ integrates out exactly: with k = σ²/(σ² + sx²), the residual e = by − θ k bx is
N(α, v), where v = sy² + θ² k sx². So weak instruments are allowed for.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core import order
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.estimators.bayesian import densities
from mrjax.estimators.bayesian.densities import Snps
from mrjax.estimators.bayesian.exposure import ExposureScale, reliability
from mrjax.estimators.bayesian.nuisance import (
    Integral,
    Integrand,
    Scales,
    in_groups,
    log_half_cauchy,
    mix,
)
from mrjax.estimators.bayesian.posterior import (
    SMALL_SCALE,
    Likelihood,
    Posterior,
    Priors,
    PriorScale,
    estimate,
)

# Both avoid the round fractions at which a quantile would lie between two SNPs.
_SEED_LEVELS = np.linspace(0.0137, 1 - 0.0137, 12)
_MIDDLE_RANKS = np.linspace(-7.41, 7.41, 16)


class ShrinkageDetails(NamedTuple):
    posterior: Posterior
    priors: Priors
    tau: Array  # the scale of the direct effects: its posterior geometric mean
    shrinkage: Array  # for each row: near 1 if the SNP is valid, near 0 if pleiotropic or masked


class SpikeAndSlabDetails(NamedTuple):
    posterior: Posterior
    priors: Priors
    tau: Array  # the slab's SD: its posterior geometric mean
    pleiotropy: Array  # for each row, the probability of a direct effect; 0 if it is masked
    share: Array  # the posterior mean of π


class _Family(NamedTuple):
    density: Callable[[Snps], Integrand]
    details: Callable[..., Any]
    nodes: int  # for τ
    capacity: int  # for θ


@estimator(min_snps=3)
def laplace(
    data: SummaryData, *, scale: PriorScale = None, effect_sd: PriorScale = None
) -> Estimate[ShrinkageDetails]:
    """The Bayesian lasso: direct effects have the density exp(−|α|/τ)/2τ.

    τ ~ half-Cauchy(`scale`), by default the median sy. Assumes that direct effects are centred on 0
    and unrelated to instrument strength.
    """
    family = _Family(densities.laplace, ShrinkageDetails, 24, 192)
    return estimate(partial(_model, family), data, effect_sd, scale, 1)


@estimator(min_snps=3)
def spike_and_slab(
    data: SummaryData, *, scale: PriorScale = None, effect_sd: PriorScale = None
) -> Estimate[SpikeAndSlabDetails]:
    """A share π of the SNPs have direct effects, which are N(0, τ²) (Li 2017; Bucur et al. 2020).

    π is uniform, and τ ~ half-Cauchy(`scale`), by default five times the median sy. Assumes that
    many SNPs are valid, or else that direct effects are unrelated to instrument strength.
    """
    family = _Family(densities.spike_and_slab, SpikeAndSlabDetails, 32, 768)
    return estimate(partial(_model, family), data, effect_sd, scale, 5)


@estimator(min_snps=3)
def horseshoe(
    data: SummaryData, *, scale: PriorScale = None, effect_sd: PriorScale = None
) -> Estimate[ShrinkageDetails]:
    """Direct effects are N(0, τ² λ²), with λ ~ half-Cauchy(1) for each SNP (Berzuini et al. 2020).

    τ ~ half-Cauchy(`scale`), by default the median sy. Assumes that many direct effects are near 0,
    and that the others are unrelated to instrument strength.
    """
    family = _Family(partial(densities.horseshoe, correlated=False), ShrinkageDetails, 24, 512)
    return estimate(partial(_model, family), data, effect_sd, scale, 1)


@estimator(min_snps=3)
def horse(
    data: SummaryData, *, scale: PriorScale = None, effect_sd: PriorScale = None
) -> Estimate[ShrinkageDetails]:
    """MR-Horse (Grant and Burgess 2024): `horseshoe`, with correlated pleiotropy.

    Each SNP's direct effect and exposure effect have a correlation of 2 Beta(10, 10) − 1. Assumes
    that many direct effects are near 0.
    """
    family = _Family(partial(densities.horseshoe, correlated=True), ShrinkageDetails, 24, 512)
    return estimate(partial(_model, family), data, effect_sd, scale, 1)


def _model(family: _Family, data: SummaryData, scale: Array) -> Likelihood:
    exposure = ExposureScale.of(data)
    seeds = _seeds(data, exposure.few[0])
    sigmas, log_weights = exposure.rule(data, seeds[0])
    used = in_groups(data.included, False)
    bx, sx, by, sy = (in_groups(column, 1) for column in data.effects)

    @jax.jit
    def given(effect: Array, sigma: Array) -> Integral:
        k = reliability(sigma, sx)
        snps = Snps(
            residual=jnp.where(used, by - effect * k * bx, 0),
            variance=jnp.where(used, sy**2 + effect**2 * k * sx**2, 1),
            used=used,
            score=k * bx / sigma,
            reliability=k,
            leak=jnp.where(used, effect * sigma * (1 - k), 0),
        )
        density = family.density(snps)

        def integrand(tau: Array) -> Integral:
            value, means = density(tau)
            return value + log_half_cauchy(tau, scale), (jnp.log(tau), *means)

        scales = Scales(jnp.minimum(scale, SMALL_SCALE), snps.extent())
        return scales.integrate(integrand, nodes=family.nodes)

    def at(effect: Array) -> Integral:
        def if_used(sigma: Array, log_weight: Array) -> Any:
            blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(given, effect, sigma))
            return jax.lax.cond(log_weight > -jnp.inf, given, lambda *_: blank, effect, sigma)

        each = jax.checkpoint(lambda node: if_used(*node), prevent_cse=False)
        values, means = jax.lax.map(each, (sigmas, log_weights))
        return mix(values + log_weights, jax.tree.map(jnp.transpose, means))

    def details(posterior: Posterior, priors: Priors, means: Any, unit: Array) -> Any:
        log_tau, each, *others = means
        each = jnp.where(data.included, jnp.clip(each[: data.shape[0]], 0, 1), 0)
        return family.details(posterior, priors, jnp.exp(log_tau) * unit, each, *others)

    return Likelihood(at, seeds, family.capacity, details)


def _seeds(data: SummaryData, sigma: Array) -> Array:
    """SNPs' ratios: the median by strength, quantiles by strength and count, and the middle few.

    A mode away from the rest needs a cluster of SNPs, but near the middle one SNP can make its own.
    """
    (bx, sx, by, sy), sigma = jax.lax.stop_gradient((data.effects, sigma))
    exposure = jnp.where(data.included, bx * reliability(sigma, sx), 0)
    ratios, strength = by / jnp.where(exposure == 0, 1, exposure), jnp.abs(exposure / sy)
    rows = order.argsort(ratios)
    totals = order.cumulative_sum(jnp.stack([strength, strength > 0], axis=1)[rows])
    middle = jnp.clip(0.5 + _MIDDLE_RANKS / totals[-1, 1], _SEED_LEVELS[0], _SEED_LEVELS[-1])
    levels = jnp.concatenate([np.r_[0.5, _SEED_LEVELS, _SEED_LEVELS], middle])
    by_count = np.arange(len(levels))[None] > len(_SEED_LEVELS)
    shares = totals / totals[-1:]
    ranks = (jnp.where(by_count, shares[:, 1:], shares[:, :1]) < levels[None]).sum(axis=0)
    return ratios[rows[ranks]]
