"""What the mixture methods share."""

import jax.numpy as jnp
from jax import Array

from mrjax.core import order


def spread_over(points: Array, mask: Array, count: int) -> Array:
    """`count` evenly spaced quantiles of the included SNPs' `points`, of shape (each, snps)."""
    ordered = order.sort(jnp.where(mask[None], points, jnp.inf).ravel())
    last = len(points) * mask.sum() - 1
    rank = jnp.linspace(0, 1, count) * last
    below = jnp.minimum(rank.astype(int), last - 1)
    return ordered[below] * (below + 1 - rank) + ordered[below + 1] * (rank - below)
