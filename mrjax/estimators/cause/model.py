"""The density of one SNP's two estimates under one component of CAUSE's mixture."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.data import SummaryData


class Scores(NamedTuple):
    """SNPs as z-scores, with the precisions that turn an effect's variance into a z-score's."""

    x: Array
    y: Array
    precision_x: Array
    precision_y: Array
    counts: Array  # 1, or 0 for a row that is masked or padding

    @classmethod
    def of(cls, data: SummaryData) -> Self:
        bx, sx, by, sy = (column.astype(float) for column in data.effects)
        return cls(bx / sx, by / sy, sx**-2, sy**-2, data.included.astype(float))

    def take(self, rows: Array) -> Self:
        return type(self)(*(column[rows] for column in self))

    def in_blocks(self, size: int) -> Self:
        """With the rows on two axes, the second of this size."""
        extra = (0, -len(self.x) % size)
        padded = [
            *(jnp.pad(column, extra, "edge") for column in self[:4]),
            jnp.pad(self.counts, extra),
        ]
        return type(self)(*(column.reshape(-1, size) for column in padded))


def normal_terms(
    snps: Scores, sd_x: Array, sd_y: Array, overlap: Array, slope: Array | float = 0.0
) -> tuple[Array, Array]:
    """|C|^−½ and zᵀC⁻¹z, for z-scores z = (x, y) whose true effects are (γ, slope · γ + α).

    γ ~ N(0, sd_x²) and α ~ N(0, sd_y²). With u and v their variances in units of sx² and sy², and
    b = slope · sx/sy,

        C = [[1 + u, bu + ρ], [bu + ρ, 1 + v + b²u]]

    The arguments are broadcast against each other.
    """
    x, y, precision_x, precision_y, _ = snps
    u, rest = sd_x**2 * precision_x, 1 + sd_y**2 * precision_y
    b = slope * jnp.sqrt(precision_y / precision_x)
    scale = jax.lax.rsqrt(u * (b * (b - 2 * overlap) + rest) + rest - overlap**2)
    return scale, (u * (y - b * x) ** 2 + rest * x**2 + y * (y - 2 * overlap * x)) * scale**2
