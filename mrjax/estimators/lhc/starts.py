"""Where the search starts, from the moments of the z-scores."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.sandwich import invert
from mrjax.estimators.lhc.model import (
    CONFOUNDER_SHARE,
    MANY_TAGS,
    POLYGENIC_SHARE,
    noise_coordinates,
    share_coordinate,
)

_LEAST_EXCESS = 0.01
_ONE_TRAIT = 0.999  # the correlation of all the z-scores
_SPAN = 300.0  # the ratio of the starts' highest share to their lowest
# The ranges of the sizes of X and Y, and of U's length, in units of each trait's signal.
_LOWEST, _HIGHEST = np.array([[0.5, -0.5, -0.5, 0.5, 0.05]]), np.array([[1, 0.5, 0.5, 1, 0.6]])


class Moments(NamedTuple):
    variances: Array  # of the noise
    correlation: Array  # NaN if the two GWAS are all but the same
    signal: Array  # the root of each trait's mean z² beyond its noise, for an LD score of 1
    tagged: Array  # the mean number of variants that a SNP tags
    largest: Array  # for each trait, the effect that would give its largest z-score in typical LD


def moments(
    z: Array, weights: Array, tagged: Array | float = 1, variance: Array | float = 1
) -> Moments:
    """The noise is the covariance of the bulk of the z-scores, where LD is weak.

    Normal z with covariance Σ, weighted by exp(−½ zᵀK⁻¹z), have the precision Σ⁻¹ + K⁻¹.
    """
    weights /= weights.sum()
    total = (z * weights[None]) @ z.T
    kernel = invert(2 * total)
    near = weights / jnp.maximum(tagged * variance, 1) * jnp.exp(-(z * (kernel @ z)).sum(0) / 2)
    bulk = invert(invert((z * near[None]) @ z.T / near.sum()) - kernel)
    overall, correlation = (
        part[0, 1] / jnp.sqrt(part[0, 0] * part[1, 1]) for part in (total, bulk)
    )
    correlation = jnp.where(jnp.abs(overall) < _ONE_TRAIT, correlation, jnp.nan)
    # Polygenic signal inflates the bulk, and may be all of it that lies above 1.
    variances = jnp.minimum(jnp.diag(bulk), (1 + jnp.diag(bulk)) / 2)
    excess = jnp.maximum(jnp.diag(total) - variances, _LEAST_EXCESS)
    ld_score, mean_tagged = (weights * tagged * variance).sum(), (weights * tagged).sum()
    largest = jnp.abs(z).max(axis=1) * jnp.sqrt(mean_tagged / ld_score)
    return Moments(variances, correlation, jnp.sqrt(excess / ld_score), mean_tagged, largest)


def draw_starts(key: Array, count: int, found: Moments, free: Array) -> Array:
    """(count, coordinates), at random where they are `free`; U's directions are evenly spread."""
    draws = jax.random.uniform(key, (count, 8))
    highest = jnp.minimum(MANY_TAGS / found.tagged, POLYGENIC_SHARE)
    shares = jnp.maximum(highest * _SPAN ** -draws[:, :3], 3e-6)
    direct, length = jnp.split(_LOWEST + (_HIGHEST - _LOWEST) * draws[:, 3:], [4], axis=1)
    angles = np.pi * ((np.arange(count) + 0.75) / count - 0.5)
    confounder = length * np.column_stack([np.cos(angles), np.sin(angles)])
    noise = jnp.tile(noise_coordinates(found.variances, found.correlation), (count, 1))
    drawn = jnp.hstack([share_coordinate(shares), direct, confounder, noise])
    fixed = (np.arange(len(free)) == CONFOUNDER_SHARE) * share_coordinate(POLYGENIC_SHARE)
    return jnp.where(free[None], drawn, fixed[None])


def first_steps(n_snps: Array) -> Array:
    """Steps of about equal effect on the likelihood: every SNP informs the noise, few the rest."""
    return jnp.concatenate([np.full(3, 0.1), np.full(6, 0.02), jnp.full(3, jax.lax.rsqrt(n_snps))])
