"""The likelihood of SNPs in LD, from its characteristic function.

A SNP tags a neighbours, whose correlations with it are N(0, l²). With a Poisson number of them
causal,

    log χ(s) = −½ sᵀEs − a Σ_c π_c [1 − (1 + l² (v_cᵀs)²)^−½]

An FFT of χ gives the density of z modulo the width of its grid, so the z-scores are wrapped too.
Each is then shared linearly among its four grid points, and χ is multiplied by the transform of
that kernel. The result is the true likelihood of the table: neither step biases the estimates.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.estimators.lhc.local_ld import Classes
from mrjax.estimators.lhc.model import Components

_SPACING = 0.5  # of z; the noise alone brings χ down to 3e-9 at the highest frequency
_FLOOR = 1e-9  # of the density, above the ripple that the frequencies left out cause
_CORNERS = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])


class Grid(NamedTuple):
    """The SNPs on a grid for each LD class. Its tables hold the weight at each point."""

    z: Array  # (2, snps)
    weights: Array
    classes: Classes
    empty: Array  # (classes, points/2 + 1, points): z and −z share a point

    def table(self, rows: Array, counted: Array) -> Array:
        points = self.empty.shape[-1]
        position = (self.z[:, rows] / _SPACING)[:, None]
        corners = jnp.floor(position) + _CORNERS[:, :, None]
        shares = (1 - jnp.abs(position - corners)).prod(axis=0)
        corners = (corners % points).astype(jnp.int32)
        x, y = jnp.where(corners[:1] > points // 2, -corners % points, corners)
        weights = (self.weights[rows] * counted)[None] * shares
        return self.empty.at[self.classes.of_snp[rows][None], x, y].add(weights)

    def log_likelihood(self, model: Components, table: Array) -> Array:
        points = self.empty.shape[-1]
        sx, sy = _frequencies(points)
        kernel = (np.sinc(sx * _SPACING / (2 * np.pi)) * np.sinc(sy * _SPACING / (2 * np.pi))) ** 2

        def of_class(tagged: Array, variance: Array, weights: Array) -> Array:
            chi = _characteristic(model, tagged, variance, sx, sy) * kernel
            density = jnp.fft.irfft2(chi)[: points // 2 + 1] / _SPACING**2
            return (weights * _floored_log(density)).sum()

        return jax.vmap(of_class)(self.classes.tagged, self.classes.variance, table).sum()


def grid(z: Array, weights: Array, classes: Classes, reach: float) -> Grid:
    points = _points(reach)
    return Grid(z, weights, classes, jnp.zeros((len(classes.tagged), points // 2 + 1, points)))


def log_density(model: Components, z: Array, tagged: Array, variance: Array, reach: float) -> Array:
    """log p(z) for each SNP at its own LD, by summing the Fourier series: slow, and unbinned."""
    points = _points(reach)
    sx, sy = _frequencies(points)
    mirrored = np.where(sy > 0, 2, 1) / (points * _SPACING) ** 2

    def of_snp(snp: tuple[Array, Array, Array]) -> Array:
        (zx, zy), own = snp[0], snp[1:]
        cosines = jnp.cos(sx * zx) * jnp.cos(sy * zy) - jnp.sin(sx * zx) * jnp.sin(sy * zy)
        return _floored_log((mirrored * cosines * _characteristic(model, *own, sx, sy)).sum())

    return jnp.asarray(jax.lax.map(jax.checkpoint(of_snp), (z.T, tagged, variance)))


def _points(reach: float) -> int:
    return 2 * math.ceil(reach / _SPACING)


def _frequencies(points: int) -> tuple[np.ndarray, np.ndarray]:
    spacing = _SPACING / (2 * np.pi)
    return np.fft.fftfreq(points, spacing)[:, None], np.fft.rfftfreq(points, spacing)[None]


def _characteristic(
    model: Components, tagged: Array, variance: Array, sx: np.ndarray, sy: np.ndarray
) -> Array:
    (xx, xy), (_, yy) = model.noise
    exponent = -(xx * sx**2 + yy * sy**2) / 2 - xy * sx * sy
    for share, (vx, vy) in zip(model.shares, model.effects, strict=True):
        exponent -= tagged * share * (1 - jax.lax.rsqrt(1 + variance * (vx * sx + vy * sy) ** 2))
    return jnp.exp(exponent)


def _floored_log(density: Array) -> Array:
    return jnp.log(density**2 + _FLOOR**2) / 2
