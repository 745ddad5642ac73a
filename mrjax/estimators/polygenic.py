"""A polygenic score's estimate, from summary statistics."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from mrjax.core.checks import InputError
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure


@estimator(min_snps=1, ld="allowed")
def polygenic_score(
    data: SummaryData, *, weights: Array | None = None, exposure_error: bool = True
) -> Estimate[None]:
    """The Wald ratio of the score Σ weight · genotype (Burgess et al. 2016; Dudbridge 2021).

        θ = Σ (u by/sy)/Σ (u bx/sy),   se = √(uᵀRu + θ² vᵀRv)/|Σ u bx/sy|

    Here u = weight/sy, and v = u sx/sy, or 0 without `exposure_error`. R is the data's LD matrix,
    or else the identity; it may be singular. `weights` has one for each row. The default, sign(bx),
    counts exposure-raising alleles; bx gives IVW's estimate.

    Assumes that the score is a valid instrument, and that the weights owe little to the errors of
    bx: for weak SNPs they must come from a third sample.
    """
    bx, sx, by, sy = data.effects
    mask, rows = data.included, len(bx)
    weights = jnp.sign(bx) if weights is None else checked_weights(weights, rows).astype(bx.dtype)
    u = jnp.where(mask, weights, 0) / sy
    strength = u @ (bx / sy)
    beta = u @ (by / sy) / strength
    errors = jnp.stack([u, beta * u * sx / sy], axis=1) if exposure_error else u
    variance = (errors * (errors if data.ld is None else data.ld @ errors)).sum()
    status = first_failure(
        Status.INVALID_INPUT.unless(jnp.isfinite(u).all()),
        Status.NOT_IDENTIFIED.unless(strength != 0),
        Status.SINGULAR_LD.unless(variance >= 0),
    )
    se = jnp.sqrt(variance) / jnp.abs(strength)
    return Estimate(beta, se, data.n_snps, None, status)


def checked_weights(weights: Any, snps: int) -> Array:
    if jnp.shape(weights) != (snps,):
        raise InputError(
            f"weights needs one number for each of the {snps} SNPs; got shape {jnp.shape(weights)}."
        )
    return jnp.asarray(weights, float)
