"""Mode estimators (Hartwig et al. 2017)."""

import math
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core import order
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status
from mrjax.core.options import Between
from mrjax.core.resampling import Draws, Key, bootstrap, canonical_order
from mrjax.core.search import minimise
from mrjax.core.solver import solve
from mrjax.estimators.wald import Weights, penalty, ratio_weights

Bandwidth = Annotated[float, Between(0, math.inf)]

# How near in −2 log density two peaks may be and yet be mistaken for each other.
_OBSERVED_TOLERANCE = 1e-7
_DRAW_TOLERANCE = 2e-3
_REFINEMENT = 12.0  # two walks then take a draw's usual range to its tolerance


class ModeDetails(NamedTuple):
    bandwidth: Array  # h, in the units of the estimate


@estimator(min_snps=3, needs_ratios=True)
def simple_mode(
    data: SummaryData,
    *,
    draws: Draws = 1000,
    bandwidth: Bandwidth = 1.0,
    weights: Weights = "second_order",
    key: Key = None,
) -> Estimate[ModeDetails]:
    """`weighted_mode` with equal weights: θ = argmax Σ φ((θ − r)/h) (Hartwig et al. 2017).

    `weights` sets only the spread of the bootstrap.

    Assumes that the largest group of SNPs with one ratio is the valid one.
    """
    return _fit(data, weights, bandwidth, draws, key, weighted=False, penalised=False)


@estimator(min_snps=3, needs_ratios=True)
def weighted_mode(
    data: SummaryData,
    *,
    draws: Draws = 1000,
    bandwidth: Bandwidth = 1.0,
    weights: Weights = "second_order",
    penalised: bool = False,
    key: Key = None,
) -> Estimate[ModeDetails]:
    """The highest peak of the smoothed density of the ratios r = by/bx (Hartwig et al. 2017).

        θ = argmax Σ w φ((θ − r)/h),   h = bandwidth · 0.9 min(SD r, MAD r) m^(−1/5)

    The weights w are the ratios' inverse variances; `penalised` refits after discounting outliers
    as `penalised_median` does. The standard error is the MAD over `draws` draws r* ~ N(r, 1/w).

    Assumes that the valid SNPs are the group with one ratio that holds the most weight.
    """
    return _fit(data, weights, bandwidth, draws, key, weighted=True, penalised=penalised)


def _fit(
    data: SummaryData,
    weights: Weights,
    factor: float,
    draws: int,
    key: Key,
    *,
    weighted: bool,
    penalised: bool,
) -> Estimate[ModeDetails]:
    def mode_of_ratios(data: SummaryData, noise: Array, factor: Array) -> tuple[Array, ...]:
        mask, precision = data.included, ratio_weights(data, weights)
        ratio = data.beta_outcome / data.beta_exposure
        se = jnp.where(mask, precision, 1) ** -0.5
        ratios = ratio[:, None] + jnp.where(ratio < 0, -se, se)[:, None] * noise[0]
        rows = order.ranking(ratios, mask)[0]
        width = factor * _bandwidth(ratios, rows, mask, precision)
        tolerance = jnp.where(noise[0, 0] == 0, _OBSERVED_TOLERANCE, _DRAW_TOLERANCE)

        weight = (precision if weighted else mask.astype(ratio.dtype))[:, None]
        peak, found = _highest_peak(ratios, rows, weight, width, tolerance)
        if penalised:
            weight *= penalty(weight * (ratios - peak[None]) ** 2)
            peak, found = _highest_peak(ratios, rows, weight, width, tolerance)
        return peak, width, found

    data = canonical_order(data)
    (beta, width, found), (resampled, _, _) = bootstrap(
        mode_of_ratios, data, factor, key=key, draws=draws, per_snp=1
    )
    status = Status.NOT_CONVERGED.unless(found)
    return Estimate(beta, order.mad(resampled), data.n_snps, ModeDetails(width), status)


def _bandwidth(ratios: Array, rows: Array, mask: Array, precision: Array) -> Array:
    """Silverman's rule. If most ratios are tied it is nearly 0: the heaviest tie is the mode."""
    count = mask.sum().astype(ratios.dtype)
    mean = jnp.where(mask[:, None], ratios, 0).sum(axis=0) / count
    variance = jnp.where(mask[:, None], (ratios - mean[None]) ** 2, 0).sum(axis=0) / (count - 1)
    least = np.finfo(ratios.dtype).eps / precision.max()
    ranked = jnp.take_along_axis(ratios, rows, axis=0, mode="clip")
    spread = jnp.minimum(variance, order.mad_of_sorted(ranked, mask.sum()) ** 2)
    return 0.9 * jnp.sqrt(jnp.maximum(spread, least)) * count**-0.2


def _highest_peak(
    ratios: Array, rows: Array, weight: Array, width: Array, tolerance: Array
) -> tuple[Array, Array]:
    """The global maximiser of each column's kernel density, and whether it was found.

    In units of the bandwidth, −2 log density has second derivative at most 2. `rows` sorts the
    ratios.
    """
    share = jnp.broadcast_to(weight / weight.sum(axis=0, keepdims=True), ratios.shape)
    passed = order.cumulative_sum(jnp.take_along_axis(jax.lax.stop_gradient(share), rows, axis=0))

    def quantile(values: Array, level: Array | float) -> Array:
        return order.pick(values, order.pick(rows, (passed < jnp.atleast_2d(level)).sum(axis=0)))

    centre = jax.lax.stop_gradient(quantile(ratios, 0.5))
    z = (ratios - centre[None]) / width[None]

    def depth(at: Array) -> Array:
        squares = (z - at[None]) ** 2
        nearest = squares.min(axis=0)  # taken out of the sum, which would underflow in wide gaps
        rest = (share * jnp.exp((nearest[None] - squares) / 2)).sum(axis=0)
        return (nearest - 2 * jnp.log(rest + np.finfo(z.dtype).tiny))[None]

    # Beyond the weighted quantile of this level, plus `margin`, the density is below the centre's.
    # (1 − z²/8)⁴ is a little less than exp(−z²/2), and costs far less.
    level = (share * jnp.where(z**2 < 8, 1 - z**2 / 8, 0) ** 4).sum(axis=0) / 2
    margin = jnp.sqrt(-2 * jnp.log(level))
    low, high = quantile(z, level) - margin, quantile(z, 1 - level) + margin

    def climb(z: Array, share: Array, start: Array) -> tuple[Array, Array]:
        def slope(at: Array) -> Array:
            return (share * (z - at) * jnp.exp(-((z - at) ** 2) / 2)).sum()[None]

        return solve(slope, start)

    best = minimise(depth, low, high, tolerance, refinement=_REFINEMENT)
    peak, converged = jax.vmap(climb)(z.T, share.T, best.x.T)
    return centre + width * peak[:, 0], converged & best.complete
