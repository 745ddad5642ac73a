"""The Wald ratio of each SNP."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.checks import InputError
from mrjax.core.contract import estimator, require_data
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.core.options import Overlap

Weights = Literal["first_order", "second_order"]

_PENALTY_FACTOR = 20


def wald_ratio(
    data: SummaryData, *, weights: Weights = "first_order", overlap: Overlap = None
) -> Estimate[None]:
    """Each SNP's own estimate r = by/bx, on the last axis (Burgess et al. 2013).

        se = sy/|bx| to first order,   and √(sy² + r² sx² − 2 ρ r sx sy)/|bx| to second

    ρ is `overlap`, the correlation of the errors of bx and by. A masked SNP, or one with bx = 0, is
    NaN with a status. Assumes that the SNP is a valid instrument, and a strong one.
    """
    require_data(data, "wald_ratio", ld="allowed")
    return _single_ratio(data.singles(), weights=weights, overlap=overlap)


def residual_variance(data: SummaryData, weights: Weights, overlap: float | None = None) -> Array:
    """bx² Var(by/bx): sy² to first order, and sy² + r² sx² − 2 ρ r sx sy to second, r = by/bx.

    ρ (`overlap`) is the correlation of the errors of bx and by.
    """
    bx, sx, by, sy = data.effects
    if weights == "first_order":
        if overlap is not None:
            raise InputError('overlap has no effect unless weights="second_order".')
        return sy**2
    spread = by / bx * sx
    return sy**2 + spread**2 - 2 * (0 if overlap is None else overlap) * spread * sy


def ratio_weights(data: SummaryData, weights: Weights) -> Array:
    """1/Var(by/bx), and 0 for masked rows."""
    return jnp.where(data.included, data.beta_exposure**2 / residual_variance(data, weights), 0)


def penalty(q: Array, factor: float = _PENALTY_FACTOR) -> Array:
    """The discount min(1, factor · p) of a ratio whose heterogeneity q has χ²(1) tail p."""
    tail = jax.scipy.special.erfc(jnp.sqrt(jnp.maximum(q, 1) / 2))  # it is 1 for any q below 3.84
    return jnp.minimum(1, factor * tail)


@estimator(min_snps=1, needs_ratios=True)
def _single_ratio(
    data: SummaryData, *, weights: Weights = "first_order", overlap: Overlap = None
) -> Estimate[None]:
    bx, _, by, _ = data.effects
    se = jnp.sqrt(residual_variance(data, weights, overlap)) / jnp.abs(bx)
    return Estimate((by / bx)[0], se[0], data.n_snps, None)
