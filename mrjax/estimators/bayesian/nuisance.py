"""Integrating out one nuisance parameter, by quadrature on the range that holds its posterior.

An integrand takes nodes on the last axis. It returns the logarithm of its value, and a tree of
quantities to average under it, each with the nodes on its last axis too.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Integral = tuple[Array, Any]  # its logarithm, and the averages
Integrand = Callable[[Array], Integral]

GROUP = 8  # the terms that `log_product` multiplies before it takes a logarithm

_PROBES = 12
_NEGLIGIBLE = 12.0  # below the highest log density
_RESOLVED = 0.4  # a window that keeps this share of its width is not probed again
_NARROWEST = 1e-12


class Scales(NamedTuple):
    """All scales from 0 to ∞, as x in (0, 1).

    x is linear in the scale below `small`, in its logarithm up to `large`, and then in its inverse.
    """

    small: Array | float
    large: Array

    def at(self, x: Array) -> tuple[Array, Array]:
        """The scale, and the logarithm of its derivative."""
        span = jnp.log1p(self.large / self.small)
        bounded = self.small * jnp.expm1(span * x)
        room = 1 - bounded / self.large
        return bounded / room, jnp.log(span * (bounded + self.small) / room**2)

    def integrate(
        self, integrand: Integrand, lanes: tuple[int, ...] = (), nodes: int = 24
    ) -> Integral:
        """The integral over all scales."""

        def mapped(x: Array) -> Integral:
            scale, log_speed = self.at(x)
            value, quantities = integrand(scale)
            return value + log_speed, quantities

        return integrate(mapped, lanes, nodes)


def integrate(integrand: Integrand, lanes: tuple[int, ...], nodes: int) -> Integral:
    """The integral over (0, 1), for each of the independent problems on the axes `lanes`."""
    x, log_weight = rule(lambda x: integrand(x)[0], lanes, nodes)
    value, quantities = integrand(x)
    return mix(value + log_weight, quantities)


def rule(
    log_density: Callable[[Array], Array], lanes: tuple[int, ...], nodes: int
) -> tuple[Array, Array]:
    """Gauss–Legendre nodes and log weights for the part of (0, 1) where the density counts.

    The window closes in on the probes that come out high until they fill it. It moves in steps, so
    it has no derivative, and those of the integral are exact.
    """

    def row(values: np.ndarray) -> np.ndarray:
        return values.reshape(*[1] * len(lanes), -1)

    shares = row((np.arange(_PROBES) + 0.5) / _PROBES)

    def close_in(window: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        start, width, _ = window
        value = log_density(start + width * shares)
        is_low = value < value.max(axis=-1, keepdims=True) - _NEGLIGIBLE
        first = jnp.where(is_low, 1, np.maximum(shares - 1 / _PROBES, 0)).min(-1, keepdims=True)
        last = jnp.where(is_low, 0, np.minimum(shares + 1 / _PROBES, 1)).max(-1, keepdims=True)
        is_coarse = (last - first < _RESOLVED) & (width > _NARROWEST)
        return start + width * first, width * (last - first), is_coarse.any()

    whole = jnp.zeros((*lanes, 1)), jnp.ones((*lanes, 1)), jnp.array(True)
    start, width, _ = jax.lax.while_loop(lambda window: window[2], close_in, whole)
    x, weight = map(row, np.polynomial.legendre.leggauss(nodes))
    return start + width * ((x + 1) / 2), jnp.log(width) + np.log(weight / 2)


def mix(log_weight: Array, quantities: Any) -> Integral:
    """The log of the summed weights, and each quantity's weighted mean, along the last axis."""
    top = jax.lax.stop_gradient(log_weight).max(axis=-1)
    weight = jnp.exp(log_weight - top[..., None])
    total = weight.sum(axis=-1)

    def mean(values: Array) -> Array:
        shares = jnp.expand_dims(weight / total[..., None], range(values.ndim - weight.ndim))
        return (values * shares) @ jnp.ones(weight.shape[-1])  # XLA's sum of a short axis is slower

    return top + jnp.log(total), jax.tree.map(mean, quantities)


@jax.custom_jvp
def log_product(terms: Array) -> Array:
    """Σ log down the first axis, for a multiple of `GROUP` terms between 1e-38 and 1e38."""
    return jnp.log(terms.reshape(GROUP, -1, *terms.shape[1:]).prod(axis=0)).sum(axis=0)


log_product.defjvp(lambda x, dx: (log_product(x[0]), (dx[0] / x[0]).sum(axis=0)))


def in_groups(column: Array, padding: float) -> Array:
    """One number for each SNP as a column that `log_product` can take."""
    return jnp.pad(column, (0, -len(column) % GROUP), constant_values=padding)[:, None]


def log_half_cauchy(value: Array, scale: Array) -> Array:
    return jnp.log(2 / math.pi * scale / (scale**2 + value**2))
