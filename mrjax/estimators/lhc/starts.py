"""Where the search starts, from the moments of the z-scores."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.estimators.lhc.model import noise_coordinates, share_coordinate

_LEAST_EXCESS = 0.01
_CAUSAL_TAGS = math.log(3e-4), math.log(0.1)  # the range of the starts' causal variants per SNP
# The ranges of the sizes of X, Y and U, as shares of each trait's signal.
_LOWEST = np.array([[0.5, -0.5], [-0.5, 0.5], [0.0, -0.6]])
_HIGHEST = np.array([[0.9, 0.5], [0.5, 0.9], [0.6, 0.6]])


class Moments(NamedTuple):
    variances: Array  # of the noise
    correlation: Array
    excess: Array  # of each trait's mean z² over its noise


def moments(z: Array, weights: Array, ld_scores: Array) -> Moments:
    """The noise is the covariance of the bulk of the z-scores, where LD is weak.

    Normal z with covariance Σ, weighted by exp(−½ zᵀK⁻¹z), have the precision Σ⁻¹ + K⁻¹.
    """
    total = (z * weights[None]) @ z.T / weights.sum()
    kernel = jnp.linalg.inv(2 * total)
    near = weights / ld_scores * jnp.exp(-(z * (kernel @ z)).sum(axis=0) / 2)
    bulk = jnp.linalg.inv(jnp.linalg.inv((z * near[None]) @ z.T / near.sum()) - kernel)
    variances = jnp.diag(bulk)
    correlation = jnp.clip(bulk[0, 1] / jnp.sqrt(variances.prod()), -0.99, 0.99)
    # Polygenic signal inflates the bulk, and so may be all that lies above 1.
    excess = jnp.diag(total) - jnp.minimum(variances, (1 + variances) / 2)
    return Moments(variances, correlation, jnp.maximum(excess, _LEAST_EXCESS))


def draw_starts(key: Array, count: int, found: Moments, mean_tagged: Array) -> Array:
    """(count, coordinates), with the shares, the sizes and their directions drawn at random."""
    draws = jax.random.uniform(key, (count, 9))
    low, high = _CAUSAL_TAGS
    shares = jnp.exp(low + (high - low) * draws[:, :3]) / mean_tagged
    sizes = _LOWEST.reshape(1, 6) + (_HIGHEST - _LOWEST).reshape(1, 6) * draws[:, 3:]
    noise = noise_coordinates(jnp.minimum(found.variances, (1 + found.variances) / 2), found.correlation)
    coordinates = share_coordinate(jnp.clip(shares, 3e-6, 0.1)), sizes, jnp.tile(noise, (count, 1))
    return jnp.concatenate(coordinates, axis=1)


def search_scales(n_snps: Array) -> Array:
    """Steps of about equal effect on the likelihood: every SNP informs the noise, few the rest."""
    return jnp.concatenate([np.full(3, 0.1), np.full(6, 0.02), jnp.full(3, jax.lax.rsqrt(n_snps))])
