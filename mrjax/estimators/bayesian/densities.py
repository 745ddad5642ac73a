"""The density of the residuals with the direct effects integrated out, as a function of τ.

SNPs are on the first axis and values of τ on the second. Constant factors are left out.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.estimators.bayesian.nuisance import Integral, Integrand, integrate, log_product

_SHARE_NODES = 16
_LOCAL_NODES = 40
_LOCAL_RANGE = (0.02, 100.0)  # times the least SD of a residual, and times their extent
_CORRELATION_NODES = 6
_CORRELATION_SHAPE = 10
_MILLS_SHIFT = 4.0


class Snps(NamedTuple):
    """Columns for one θ and σ. An unused row has residual 0, variance 1 and no leak."""

    residual: Array  # e
    variance: Array  # v
    used: Array
    score: Array  # E[γ/σ | bx]
    reliability: Array  # k
    leak: Array  # Cov(θ γ, γ/σ | bx)

    def extent(self) -> Array:
        """A scale that no direct effect can much exceed."""
        return jnp.sqrt((self.residual**2 + 16 * self.variance).max())


def laplace(snps: Snps) -> Integrand:
    """With z = |e|/√v, a = √v/τ, and Mills's ratio M:  p(e) = φ(z) [M(a − z) + M(a + z)]/2τ."""
    sd = jnp.sqrt(snps.variance)
    z = jnp.sqrt(snps.residual**2 / snps.variance + 1e-10)

    def density(tau: Array) -> Integral:
        a = sd / tau[None]
        # Beyond a, M(a − z) = 1/φ(a − z) − M(z − a), whose large factor is taken outside.
        beyond = jnp.maximum(z - a, 0)
        small = jnp.exp(-(beyond**2) / 2)
        near, far = small * _mills(jnp.abs(a - z)), small * _mills(a + z)
        near = jnp.where(z > a, math.sqrt(2 * math.pi) - near, near)
        exponent = jnp.where(z > a, a * (a / 2 - z), -(z**2) / 2).sum(axis=0)
        value = exponent + log_product(jnp.where(snps.used, (near + far) / tau[None], 1))
        return value, (a / z * (near - far) / (near + far),)  # 1 − E[α | e]/e, by Tweedie's formula

    return density


def spike_and_slab(snps: Snps) -> Integrand:
    """p(e) = (1 − π) N(e; 0, v) + π N(e; 0, v + τ²), with π integrated out for each τ."""
    squares = snps.residual**2

    def density(tau: Array) -> Integral:
        slab = snps.variance + snps.used * tau[None] ** 2
        odds = jnp.sqrt(slab / snps.variance) * jnp.exp(
            squares * (1 / slab - 1 / snps.variance) / 2
        )

        def given(share: Array) -> Integral:
            terms = share[None] + (1 - share[None]) * odds[..., None]
            return log_product(terms), (share[None] / terms, share)

        value, means = integrate(given, tau.shape, _SHARE_NODES)
        return value - ((squares / slab).sum(axis=0) + log_product(slab)) / 2, means

    return density


def horseshoe(snps: Snps, correlated: bool) -> Integrand:
    """p(e) = ∫ N(e; 0, v + t²) half-Cauchy(t; τ) dt, by the trapezoid rule in log t.

    The nodes do not depend on τ, so the normal densities are found once. The nodes below the first
    are lumped at t = 0. With a correlation c between α and γ, the normal has mean t c score and
    variance v + t² (1 − c² k) + 2 t c leak, and is averaged over c by Gauss–Jacobi quadrature.
    """
    least = _LOCAL_RANGE[0] * jnp.sqrt(snps.variance.min(where=snps.used, initial=jnp.inf))
    most = _LOCAL_RANGE[1] * snps.extent()
    step = jnp.log(most / least) / (_LOCAL_NODES - 2)
    is_lump = np.arange(_LOCAL_NODES) == 0
    local = jnp.where(is_lump, 0, least * jnp.exp(step * (np.arange(_LOCAL_NODES) - 1)))
    t = local[None]

    def normal(c: float) -> Array:
        variance = snps.variance + t**2 * (1 - c**2 * snps.reliability) + 2 * t * c * snps.leak
        precision = jax.lax.rsqrt(variance)
        return precision * jnp.exp(-(((snps.residual - t * c * snps.score) * precision) ** 2) / 2)

    nodes = _correlations() if correlated else [(0.0, 1.0)]
    kernel = sum(weight * normal(c) for c, weight in nodes)
    shrunk = kernel * snps.variance / (snps.variance + t**2)

    def density(tau: Array) -> Integral:
        weight = 2 / math.pi * step * t.T * tau[None] / (t.T**2 + tau[None] ** 2)
        # Far from τ the weights of the absent nodes form a geometric series.
        series = 2 / math.pi * step / jnp.expm1(step)
        remainder = 1 - weight.sum(axis=0) - series * tau / most
        lump = jnp.where(tau**2 < least * most, remainder, series * least / tau)
        weight = jnp.where(is_lump[:, None], jnp.maximum(lump, 0)[None], weight)
        terms = jnp.where(snps.used, kernel @ weight, 1)
        return log_product(terms), (shrunk @ weight / terms,)

    return density


@functools.cache
def _correlations() -> list[tuple[float, float]]:
    from scipy.special import roots_gegenbauer

    nodes, weights = roots_gegenbauer(_CORRELATION_NODES, _CORRELATION_SHAPE - 0.5)
    return list(zip(nodes.tolist(), (weights / weights.sum()).tolist(), strict=True))


def _mills(x: Array) -> Array:
    """Φ(−x)/φ(x) for x ≥ 0, to ten digits, as a polynomial in 1/(x + 4)."""
    inverse = 1 / (x + _MILLS_SHIFT)
    u = 1 - 2 * _MILLS_SHIFT * inverse
    total = jnp.zeros_like(u)
    for coefficient in _mills_polynomial():
        total = total * u + coefficient
    return inverse * total


@functools.cache
def _mills_polynomial() -> list[float]:
    from scipy.special import erfcx

    def scaled(u: Any) -> Any:
        x = _MILLS_SHIFT * (1 + u) / (1 - u)
        return (x + _MILLS_SHIFT) * math.sqrt(math.pi / 2) * erfcx(x / math.sqrt(2))

    series = np.polynomial.chebyshev.chebinterpolate(scaled, 14)
    return [float(c) for c in np.polynomial.chebyshev.cheb2poly(series)[::-1]]
