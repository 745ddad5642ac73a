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
from mrjax.estimators.bayesian.nuisance import (
    Integral,
    Integrand,
    Scales,
    in_groups,
    log_half_cauchy,
    mix,
    rule,
)
from mrjax.estimators.bayesian.posterior import (
    SMALL_SCALE,
    Likelihood,
    Posterior,
    Priors,
    PriorScale,
    estimate,
)

_SEED_LEVELS = np.linspace(0.0137, 1 - 0.0137, 17)  # off the fractions at which ranks would tie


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
    family = _Family(densities.spike_and_slab, SpikeAndSlabDetails, 32, 512)
    return estimate(partial(_model, family), data, effect_sd, scale, 5)


@estimator(min_snps=3)
def horseshoe(
    data: SummaryData, *, scale: PriorScale = None, effect_sd: PriorScale = None
) -> Estimate[ShrinkageDetails]:
    """Direct effects are N(0, τ² λ²), with λ ~ half-Cauchy(1) for each SNP (Berzuini et al. 2020).

    τ ~ half-Cauchy(`scale`), by default the median sy. Assumes that many direct effects are near 0,
    and that the others are unrelated to instrument strength.
    """
    family = _Family(partial(densities.horseshoe, correlated=False), ShrinkageDetails, 24, 320)
    return estimate(partial(_model, family), data, effect_sd, scale, 1)


@estimator(min_snps=3)
def horse(
    data: SummaryData, *, scale: PriorScale = None, effect_sd: PriorScale = None
) -> Estimate[ShrinkageDetails]:
    """MR-Horse (Grant and Burgess 2024): `horseshoe`, with correlated pleiotropy.

    Each SNP's direct effect and exposure effect have a correlation of 2 Beta(10, 10) − 1. Assumes
    that many direct effects are near 0.
    """
    family = _Family(partial(densities.horseshoe, correlated=True), ShrinkageDetails, 24, 320)
    return estimate(partial(_model, family), data, effect_sd, scale, 1)


def _model(family: _Family, data: SummaryData, scale: Array) -> Likelihood:
    sigmas, log_weights = _exposure_scales(data)
    used = in_groups(data.included, False)
    bx, sx, by, sy = (in_groups(column, 1) for column in data.effects)

    def given(effect: Array, sigma: Array) -> Integral:
        spread = sigma**2 + sx**2
        k = sigma**2 / spread
        snps = Snps(
            residual=jnp.where(used, by - effect * k * bx, 0),
            variance=jnp.where(used, sy**2 + effect**2 * k * sx**2, 1),
            used=used,
            score=sigma * bx / spread,
            reliability=k,
            leak=effect * sigma * sx**2 / spread,
        )
        density = family.density(snps)

        def integrand(tau: Array) -> Integral:
            value, means = density(tau)
            return value + log_half_cauchy(tau, scale), (jnp.log(tau), *means)

        scales = Scales(jnp.minimum(scale, SMALL_SCALE), snps.extent())
        return scales.integrate(integrand, nodes=family.nodes)

    def at(effect: Array) -> Integral:
        values, means = jax.lax.map(partial(given, effect), sigmas)
        return mix(values + log_weights, jax.tree.map(jnp.transpose, means))

    def details(posterior: Posterior, priors: Priors, means: Any, unit: Array) -> Any:
        log_tau, each, *others = means
        each = jnp.where(data.included, jnp.clip(each[: data.shape[0]], 0, 1), 0)
        return family.details(posterior, priors, jnp.exp(log_tau) * unit, each, *others)

    return Likelihood(at, _seeds(data, sigmas[0]), family.capacity, details)


def _exposure_scales(data: SummaryData) -> tuple[Array, Array]:
    """Three values of σ, and log weights, that have the first four moments of σ's posterior by bx.

    Three suffice because the outcome effects say little more about σ: its error moves θ by at most
    about √(2/(F − 1)) of θ's SD given σ, where F is the mean F statistic.
    """
    bx, sx = data.effects[:2]
    scales = Scales(data.mean(sx) / 2, jnp.sqrt(data.sum(bx**2 + sx**2)))

    def log_density(x: Array) -> Array:
        sigma, log_speed = scales.at(x)
        spread = sigma[:, None] ** 2 + sx[None] ** 2
        terms = jnp.where(data.included[None], bx[None] ** 2 / spread + jnp.log(spread), 0)
        return log_speed - terms.sum(axis=1) / 2

    x, log_weight = rule(log_density, (), 32)
    weight = jax.nn.softmax(log_weight + log_density(x))
    position = jnp.arcsinh(scales.at(x)[0] / scales.small)
    mean = weight @ position
    second, third, fourth = jnp.stack([(position - mean) ** n for n in (2, 3, 4)]) @ weight
    middle = third / second / 2
    outer = middle + np.array([-1, 1]) * jnp.sqrt(fourth / second - 3 * middle**2)
    shares = second / (outer * (outer - outer[::-1]))
    sigmas = scales.small * jnp.sinh(mean + jnp.pad(outer, (1, 0)))
    return sigmas, jnp.log(jnp.append(1 - shares.sum(), shares))


def _seeds(data: SummaryData, sigma: Array) -> Array:
    """Quantiles of the SNPs' ratios, by strength and by count; the weighted median comes first."""
    bx, sx, by, sy = jax.lax.stop_gradient(data.effects)
    exposure = jnp.where(data.included, bx / (1 + (sx / jax.lax.stop_gradient(sigma)) ** 2), 0)
    ratios, strength = by / jnp.where(exposure == 0, 1, exposure), jnp.abs(exposure / sy)
    rows = order.argsort(ratios)
    totals = order.cumulative_sum(jnp.stack([strength, strength > 0], axis=1)[rows])[..., None]
    ranks = (totals < totals[-1:] * _SEED_LEVELS[None, None]).sum(axis=0)
    return ratios[rows[jnp.roll(ranks.ravel(), -(len(_SEED_LEVELS) // 2))]]
