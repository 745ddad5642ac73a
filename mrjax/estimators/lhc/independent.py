"""The likelihood of independent SNPs: a mixture of eight bivariate normals.

    p(z) = Σ_A Π_{c∈A} π_c Π_{c∉A} (1 − π_c) N₂(z; 0, E + Σ_{c∈A} v_c v_cᵀ),   A ⊆ {X, Y, U}

Each term is log-linear in z zᵀ. So SNPs that lie close together are replaced by their count and
their mean z zᵀ, which is exact for a SNP alone in its cell, and wherever one term outweighs the
others. What is lost is only the change of the terms' shares within a cell.
"""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.estimators.lhc.model import Components

EVERY_SNP = 1 - 1e-12  # the share at which a component is mere noise

_SUBSETS = np.array(list(itertools.product([0.0, 1.0], repeat=3)))
_FEWEST_CELLS, _MOST_CELLS = 256, 16_384
# Cells are even in asinh(z/4), out to |z| = 490: 10 each way fit `_FEWEST_CELLS` whatever the data.
_KNEE, _REACH = 4.0, 5.5
_DIVISIONS = np.round(10 * 1.2 ** np.arange(20))


class Cells(NamedTuple):
    """The SNPs' cells. Its tables hold each cell's sums of 1, zx², zx zy and zy²."""

    cell: Array  # (snps,)
    terms: Array  # (snps, 4)
    empty: Array  # (cells, 4)

    def table(self, rows: Array, counted: Array) -> Array:
        return self.empty.at[self.cell[rows]].add(self.terms[rows] * counted[:, None])

    def log_likelihood(self, model: Components, table: Array) -> Array:
        count = jnp.where(table[:, 0] > 0.5, table[:, 0], 0)  # a difference may leave rounding
        return (count * _log_mixture(model, table.T / jnp.maximum(count, 1)[None])).sum()


def cells(z: Array, included: Array) -> tuple[Cells, Cells]:
    """The finest grids whose occupied cells fit a table for the search, and one for the estimates.

    They have √snps and 8 √snps cells, so that the error stays the same share of a standard error.
    """
    warped = jnp.clip(jnp.arcsinh(z / _KNEE) / _REACH, -1, 1)
    width = 2 * int(_DIVISIONS[-1]) + 1

    def place(divisions: Array) -> tuple[Array, Array]:
        column, row = jnp.round(warped * divisions).astype(jnp.int32)
        number = jnp.abs(row * width + column)  # z and −z share a cell
        return number, jnp.zeros(width**2 // 2 + 1, bool).at[number].max(included)

    counts = jax.lax.map(lambda divisions: place(divisions)[1].sum(), _DIVISIONS)
    terms = jnp.where(included[:, None], _squares(z).T, 0)

    def within(capacity: int) -> Cells:
        number, occupied = place(jnp.where(counts <= capacity, _DIVISIONS, 0).max())
        return Cells(jnp.cumsum(occupied)[number] - 1, terms, jnp.zeros((capacity, 4)))

    rough, fine = np.clip(np.array([1, 8]) * math.isqrt(z.shape[1]), _FEWEST_CELLS, _MOST_CELLS)
    return within(int(rough)), within(int(fine))


def log_density(model: Components, z: Array) -> Array:
    """log p(z) for each SNP, exactly."""
    return _log_mixture(model, _squares(z))


def _squares(z: Array) -> Array:
    return jnp.stack([jnp.ones_like(z[0]), z[0] ** 2, z[0] * z[1], z[1] ** 2])


def _log_mixture(model: Components, squares: Array) -> Array:
    effects = model.effects
    spread = (_SUBSETS @ (effects[:, :, None] * effects[:, None]).reshape(3, 4)).T
    xx, xy, _, yy = model.noise.reshape(4, 1) + spread
    determinant = xx * yy - xy**2
    prior = _SUBSETS @ jnp.log(model.shares) + (1 - _SUBSETS) @ jnp.log1p(-model.shares)
    constant = prior - jnp.log(determinant) / 2 - math.log(2 * math.pi)
    slopes = jnp.stack([-yy / 2, xy, -xx / 2]) / determinant[None]
    return jax.nn.logsumexp(constant[:, None] + slopes.T @ squares[1:], axis=0)
