"""The model of LHC-MR, as the likelihood sees it and as the user reads it.

The likelihood sees three unlabelled components. A share of the SNPs act on each, and move the pair
of z-scores along its direction. Effects and heritabilities follow once the components are labelled.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

N_COORDINATES = 12
CONFOUNDER_SHARE, CONFOUNDER_SIZE = 2, [7, 8]  # among the coordinates
POLYGENIC_SHARE = 0.1
MANY_TAGS = 3.0  # a component is nearly normal if a SNP tags more of its causal variants
_LOG_SHARES = math.log(1e-6), math.log(0.2)
_LEAST_INTERCEPT = 0.25  # tied z-scores would let the likelihood grow without bound below it


class LhcParameters(NamedTuple):
    """The parameters for standardised traits X and Y, and a confounder U of heritability 1."""

    forward: Array  # θxy
    reverse: Array  # θyx
    exposure_heritability: Array  # hX², of the direct effects alone
    outcome_heritability: Array
    confounder_on_exposure: Array  # tx, which is never negative
    confounder_on_outcome: Array
    exposure_share: Array  # πX, the share of SNPs with a direct effect
    outcome_share: Array
    confounder_share: Array
    exposure_intercept: Array  # ix, the variance of the noise in a z-score
    outcome_intercept: Array
    cross_intercept: Array  # ixy


class Components(NamedTuple):
    """An average SNP adds g gᵀ to the covariance of the z-scores, for each row g of `sizes`."""

    shares: Array  # (3,)
    sizes: Array  # (3, 2)
    noise: Array  # (2, 2)

    @property
    def effects(self) -> Array:
        """Each direction, scaled to the standard deviation of an effect that is not zero."""
        return self.sizes / jnp.sqrt(self.shares)[:, None]

    def mapped(self, matrix: Array) -> "Components":
        """The model of `matrix` times the z-scores."""
        return Components(self.shares, self.sizes @ matrix.T, matrix @ self.noise @ matrix.T)


def from_coordinates(x: Array, signal: Array) -> Components:
    """The model at unconstrained coordinates; the sizes are in units of each trait's `signal`."""
    low, high = _LOG_SHARES
    shares = jnp.exp(low + (high - low) * jax.nn.sigmoid(x[:3]))
    ix, iy = _LEAST_INTERCEPT + jnp.exp(x[9:11])
    noise = _symmetric(ix, jnp.tanh(x[11]) * jnp.sqrt(ix * iy), iy)
    return Components(shares, x[3:9].reshape(3, 2) * signal[None], noise)


def share_coordinate(share: Array | float) -> Array:
    low, high = _LOG_SHARES
    return jax.scipy.special.logit((jnp.log(share) - low) / (high - low))


def noise_coordinates(variances: Array, correlation: Array) -> Array:
    return jnp.append(
        jnp.log(jnp.maximum(variances - _LEAST_INTERCEPT, 0.1)), jnp.arctanh(correlation)
    )


def label(sizes: Array, is_labelled: Array) -> Array:
    """The components that are X, Y and U, from their sizes for standardised traits.

    As |θ| < 1, X moves the exposure more than the outcome. If two components do, the likelihood
    cannot tell them apart, and X is the one that explains more of the exposure; likewise for Y.
    If `is_labelled`, the last component is U whatever its size.
    """
    on_x, on_y = sizes.T**2
    is_open = (np.arange(3) < 2) | ~is_labelled
    claim_x = jnp.where(is_open, jnp.where(on_x > on_y, on_x, -on_y), -jnp.inf)
    claim_y = jnp.where(is_open, jnp.where(on_x > on_y, -on_x, on_y), -jnp.inf)
    x_first = claim_x.max() >= claim_y.max()
    first = jnp.argmax(jnp.where(x_first, claim_x, claim_y))
    second = jnp.argmax(jnp.where(x_first, claim_y, claim_x).at[first].set(-jnp.inf))
    pair = jnp.stack([first, second])
    return jnp.append(jnp.where(x_first, pair, pair[::-1]), 3 - pair.sum())


def relabel(sizes: Array, labels: Array) -> Array:
    """The other admissible labels: U swaps with the trait that it moves more."""
    on_x, on_y = jnp.abs(sizes[labels[2]])
    return jnp.where(on_x > on_y, labels[::-1], labels[np.array([0, 2, 1])])


def to_parameters(model: Components, units: Array, labels: Array) -> LhcParameters:
    """Solve d_X = hX (1, θxy)/Δ, d_Y = hY (θyx, 1)/Δ and d_U = (tx + θyx ty, ty + θxy tx)/Δ.

    `units` turns the sizes into the d, the effects on the standardised traits of the whole genome.
    """
    (xx, xy), (yx, yy), (ux, uy) = (model.sizes * units[None])[labels]
    forward, reverse = xy / xx, yx / yy
    delta = 1 - forward * reverse
    tx, ty = ux - reverse * uy, uy - forward * ux
    sign = jnp.where(tx < 0, -1, 1)
    (ix, ixy), (_, iy) = model.noise
    genetic = (xx * delta) ** 2, (yy * delta) ** 2, sign * tx, sign * ty
    share_x, share_y, share_u = model.shares[labels]
    return LhcParameters(forward, reverse, *genetic, share_x, share_y, share_u, ix, iy, ixy)


def from_parameters(parameters: LhcParameters, units: Array) -> Components:
    """The inverse of `to_parameters`."""
    values = jnp.array(parameters, float)
    forward, reverse, h2x, h2y, tx, ty, *_, ix, iy, ixy = values
    direct = jnp.array([[jnp.sqrt(h2x), 0], [0, jnp.sqrt(h2y)], [tx, ty]])
    total = direct @ jnp.array([[1, forward], [reverse, 1]]) / (1 - forward * reverse)
    return Components(values[6:9], total / units[None], _symmetric(ix, ixy, iy))


def whitening(correlation: Array) -> Array:
    """The symmetric matrix that uncorrelates two variables of variance 1."""
    along, across = jax.lax.rsqrt(1 + correlation), jax.lax.rsqrt(1 - correlation)
    return _symmetric(along + across, along - across, along + across) / 2


def _symmetric(xx: Array, xy: Array, yy: Array) -> Array:
    return jnp.array([[xx, xy], [xy, yy]])
