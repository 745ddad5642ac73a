"""Median estimators (Bowden et al. 2016)."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from mrjax.core import order
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.core.options import Overlap
from mrjax.core.resampling import Draws, Key, add_noise, bootstrap, canonical_order
from mrjax.estimators.wald import Weights, penalty, ratio_weights


@estimator(min_snps=3, needs_ratios=True)
def simple_median(data: SummaryData, *, draws: Draws = 1000, key: Key = None) -> Estimate[None]:
    """θ = median(by/bx), with the bootstrap of `weighted_median` (Bowden et al. 2016).

    Assumes that more than half of the SNPs are valid.
    """
    data = canonical_order(data)
    return _fit(data, data.included.astype(data.beta_exposure.dtype), draws, key)


@estimator(min_snps=3, needs_ratios=True)
def weighted_median(
    data: SummaryData,
    *,
    draws: Draws = 1000,
    weights: Weights = "second_order",
    overlap: Overlap = None,
    key: Key = None,
) -> Estimate[None]:
    """The median of the ratios r = by/bx, weighted by their inverse variances (Bowden et al. 2016).

    With the ratios sorted and the weights summing to 1, r is interpolated at 1/2 against
    p_j = Σ_{k≤j} w_k − w_j/2. The standard error is the standard deviation over `draws` parametric
    bootstrap draws of bx and by, whose errors have the correlation `overlap`, with fixed weights.

    Assumes that valid SNPs hold more than half of the weight.
    """
    data = canonical_order(data)
    return _fit(data, ratio_weights(data, weights), draws, key, overlap)


@estimator(min_snps=3, needs_ratios=True)
def penalised_median(
    data: SummaryData, *, draws: Draws = 1000, weights: Weights = "second_order", key: Key = None
) -> Estimate[None]:
    """The weighted median, refitted with outlying ratios discounted (Bowden et al. 2016).

        w* = w min(1, 20 p),   p = P(χ²(1) > w (r − θ)²),   θ the weighted median of the ratios r

    Assumes that valid SNPs hold more than half of the weight.
    """
    data = canonical_order(data)
    ratios, weight = data.beta_outcome / data.beta_exposure, ratio_weights(data, weights)
    centre = _interpolated_median(ratios[:, None], weight, data.included)[0]
    return _fit(data, weight * penalty(weight * (ratios - centre) ** 2), draws, key)


def _fit(
    data: SummaryData, weight: Array, draws: int, key: Key, overlap: Overlap = None
) -> Estimate[Any]:
    def median_of_ratios(data: SummaryData, noise: Array, weight: Array, rho: Overlap) -> Array:
        bx, by = add_noise(data, noise, rho)
        return _interpolated_median(by / bx, weight, data.included)

    beta, resampled = bootstrap(
        median_of_ratios, data, weight, overlap, key=key, draws=draws, per_snp=2
    )
    return Estimate(beta, resampled.std(ddof=1), data.n_snps, None)


def _interpolated_median(ratios: Array, weight: Array, mask: Array) -> Array:
    """The weighted median of each column of `ratios`."""
    rows = order.argsort(jnp.where(mask[:, None], ratios, jnp.inf))
    ranked = (weight / weight.sum())[rows]
    position = order.cumulative_sum(ranked) - ranked / 2
    above = jnp.clip((position < 0.5).sum(axis=0), 1, mask.sum() - 1)

    low, high = (order.pick(ratios, order.pick(rows, rank)) for rank in (above - 1, above))
    start, end = order.pick(position, above - 1), order.pick(position, above)
    return low + (high - low) * (0.5 - start) / (end - start)
