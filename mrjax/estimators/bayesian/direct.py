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
from jax import Array

from mrjax.core import order
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.estimators.bayesian import densities
from mrjax.estimators.bayesian.densities import Snps
from mrjax.estimators.bayesian.exposure import ExposureScale, reliability
from mrjax.estimators.bayesian.marginal import Peaks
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


class ShrinkageDetails(NamedTuple):
    posterior: Posterior
    priors: Priors
    tau: Array  # the scale of the direct effects: its posterior geometric mean
    shrinkage: Array  # for each row: near 1 if the SNP is valid, near 0 if pleiotropic or masked
    pleiotropy: Array  # 1 − shrinkage, which stands in for its probability; 0 if it is masked


class SpikeAndSlabDetails(NamedTuple):
    posterior: Posterior
    priors: Priors
    tau: Array  # the slab's SD: its posterior geometric mean
    pleiotropy: Array  # for each row, the probability of a direct effect; 0 if it is masked
    share: Array  # the posterior mean of π


class _Family(NamedTuple):
    density: Callable[[Snps], Integrand]
    details: type
    nodes: int  # for τ
    capacity: int  # for θ
    has_peaks: bool = True  # or else a SNP makes only a corner at its ratio


@estimator(min_snps=3)
def laplace(
    data: SummaryData, *, scale: PriorScale = None, effect_sd: PriorScale = None
) -> Estimate[ShrinkageDetails]:
    """The Bayesian lasso (Dudbridge 2021): direct effects α have the density exp(−|α|/τ)/2τ.

        bx ~ N(γ, sx²),   by ~ N(θ γ + α, sy²),   γ ~ N(0, σ²),   θ ~ N(0, effect_sd²),   σ flat

    τ ~ half-Cauchy(`scale`), by default the median sy. Assumes that direct effects are centred on 0
    and unrelated to instrument strength.
    """
    family = _Family(densities.laplace, ShrinkageDetails, 24, 256, has_peaks=False)
    return estimate(partial(_model, family), data, effect_sd, scale, 1)


@estimator(min_snps=3)
def spike_and_slab(
    data: SummaryData, *, scale: PriorScale = None, effect_sd: PriorScale = None
) -> Estimate[SpikeAndSlabDetails]:
    """A share π of the SNPs have direct effects, which are N(0, τ²) (Li 2017; Bucur et al. 2020).

    π is uniform, τ ~ half-Cauchy(`scale`), by default five times the median sy, and the rest of the
    model is that of `laplace`. Assumes that many SNPs are valid, or else that direct effects are
    unrelated to instrument strength.
    """
    family = _Family(densities.spike_and_slab, SpikeAndSlabDetails, 32, 960)
    return estimate(partial(_model, family), data, effect_sd, scale, 5)


@estimator(min_snps=3)
def horseshoe(
    data: SummaryData, *, scale: PriorScale = None, effect_sd: PriorScale = None
) -> Estimate[ShrinkageDetails]:
    """Direct effects are N(0, τ² λ²), with λ ~ half-Cauchy(1) for each SNP (Berzuini et al. 2020).

    τ ~ half-Cauchy(`scale`), by default the median sy, and the rest of the model is that of
    `laplace`. Assumes that many direct effects are near 0, and that the others are unrelated to
    instrument strength.
    """
    family = _Family(partial(densities.horseshoe, correlated=False), ShrinkageDetails, 24, 768)
    return estimate(partial(_model, family), data, effect_sd, scale, 1)


@estimator(min_snps=3)
def horse(
    data: SummaryData, *, scale: PriorScale = None, effect_sd: PriorScale = None
) -> Estimate[ShrinkageDetails]:
    """MR-Horse (Grant and Burgess 2024): `horseshoe`, with correlated pleiotropy.

        by ~ N(θ γ + α, sy²),   bx ~ N(γ, sx²),   Corr(α, γ) = ρ ~ 2 Beta(10, 10) − 1 for each SNP

    Assumes that many direct effects α are near 0.
    """
    family = _Family(partial(densities.horseshoe, correlated=True), ShrinkageDetails, 24, 768)
    return estimate(partial(_model, family), data, effect_sd, scale, 1)


def _model(family: _Family, data: SummaryData, scale: Array) -> Likelihood:
    exposure = ExposureScale.of(data)
    centre, peaks = _ratios(data, exposure.few[0])
    if not family.has_peaks:  # a few ratios still guard against a second broad mode
        peaks = peaks._replace(widths=peaks.widths + jnp.abs(peaks.places - centre) / 2)
    sigmas, log_weights = exposure.rule(data, centre)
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

        # If every SNP may be valid, τ has a mode at its prior's scale, however large that is.
        scales = Scales(jnp.minimum(scale, SMALL_SCALE), jnp.maximum(scale, snps.extent()))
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
        each, tau = jnp.clip(each[: data.shape[0]], 0, 1), jnp.exp(log_tau) * unit
        each, rest = (jnp.where(data.included, share, 0) for share in (each, 1 - each))
        if family.details is SpikeAndSlabDetails:
            return SpikeAndSlabDetails(posterior, priors, tau, each, *others)
        return ShrinkageDetails(posterior, priors, tau, each, rest)

    return Likelihood(at, centre, peaks, family.capacity, details)


def _ratios(data: SummaryData, sigma: Array) -> tuple[Array, Peaks]:
    """The SNPs' median ratio by strength, and each ratio with its SD: any one can make a mode."""
    (bx, sx, by, sy), sigma = jax.lax.stop_gradient((data.effects, sigma))
    k = reliability(sigma, sx)
    exposure = jnp.where(data.included, k * bx, 0)
    ratios, strength = by / jnp.where(exposure == 0, 1, exposure), jnp.abs(exposure / sy)
    widths = jnp.sqrt(sy**2 + ratios**2 * k * sx**2) / jnp.abs(exposure)
    rows = order.argsort(ratios)
    totals = order.cumulative_sum(strength[rows])
    return ratios[rows[(totals < totals[-1] / 2).sum()]], Peaks(ratios[rows], widths[rows])
