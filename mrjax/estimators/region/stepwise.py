"""Stepwise conditional selection of a region's distinct signals."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.ld import MAX_SNPS
from mrjax.core.options import Count, Level, PanelSize, Share
from mrjax.estimators.ivw import ivw

Most = Annotated[int, Count(1, MAX_SNPS)]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Selection:
    selected: Array  # a mask
    step: Array  # at which each row was chosen, from 1; 0 for the rest
    z: Array  # given the rows chosen before it; NaN for the rest
    status: Array | int


class StepwiseDetails(NamedTuple):
    selection: Selection
    q: Array  # Cochran's Q among the chosen SNPs


class _Walk(NamedTuple):
    factor: Array  # (steps, snps): the chosen SNPs' columns of the Cholesky factor of R
    residual: Array  # z − R_jS R_SS⁻¹ z_S
    variance: Array  # 1 − R_jS R_SS⁻¹ R_Sj
    step: Array
    z: Array
    explained: Array  # z_Sᵀ R_SS⁻¹ z_S
    steps: Array


@estimator(min_snps=1, ld="needed")
def stepwise(
    data: SummaryData,
    *,
    p_threshold: Share = 5e-8,
    max_r2: Level = 0.9,
    n_reference: PanelSize = 500.0,
    max_instruments: Most = 500,
) -> Selection:
    """Add the SNP most associated with the exposure, given those chosen, while it is significant.

        z_j|S = (z_j − R_jS R_SS⁻¹ z_S)/√(1 − R_jS R_SS⁻¹ R_Sj)

    This is the forward pass of Yang et al. (2012), for effects that explain little of the trait.
    A SNP whose multiple r² with those chosen exceeds `max_r2` is passed over, as errors in R would
    decide its z. R may be singular.

    An R from `n_reference` people raises the variance of z_j|S to 1 + z_Sᵀ R_SS⁻¹ z_S/(n − |S|), by
    which it is scaled: a strong signal would otherwise turn the panel's noise into more signals.
    The default is a small panel's size, and None takes R as exact.
    """
    assert data.ld is not None
    ld, marginal = jax.lax.stop_gradient((data.ld, data.beta_exposure / data.se_exposure))
    snps, least = len(marginal), -ndtri(p_threshold / 2)
    slots = min(max_instruments, snps)

    def inflation(walk: _Walk) -> Array | int:
        if n_reference is None:
            return 1
        people = jax.lax.stop_gradient(jnp.maximum(n_reference - walk.steps, 1))
        return 1 + walk.explained / people.astype(ld.dtype)

    def chi2(walk: _Walk) -> Array:
        is_open = data.included & (walk.variance >= 1 - max_r2) & (walk.step == 0)
        return jnp.where(is_open, walk.residual**2 / walk.variance, 0)

    def has_signal(walk: _Walk) -> Array:
        return chi2(walk).max() / inflation(walk) > jax.lax.stop_gradient(least) ** 2

    def add(walk: _Walk) -> _Walk:
        row = chi2(walk).argmax()
        scale = jax.lax.rsqrt(walk.variance[row])
        column, z = (
            (ld[row] - walk.factor[:, row] @ walk.factor) * scale,
            walk.residual[row] * scale,
        )
        return _Walk(
            walk.factor.at[walk.steps].set(column),
            walk.residual - z * column,
            walk.variance - column**2,
            walk.step.at[row].set(walk.steps + 1),
            walk.z.at[row].set(z * inflation(walk) ** -0.5),
            walk.explained + z**2,
            walk.steps + 1,
        )

    ones, none = jnp.ones_like(marginal), jnp.zeros(snps, int)
    start = _Walk(
        jnp.zeros((slots, snps), ld.dtype),
        marginal,
        ones,
        none,
        ones * jnp.nan,
        0 * ones[0],
        none[0],
    )
    end = jax.lax.while_loop(lambda walk: has_signal(walk) & (walk.steps < slots), add, start)
    return Selection(end.step > 0, end.step, end.z, Status.TOO_MANY_SNPS.unless(~has_signal(end)))


@estimator(min_snps=1, ld="needed")
def stepwise_ivw(
    data: SummaryData,
    *,
    p_threshold: Share = 5e-8,
    max_r2: Level = 0.9,
    n_reference: PanelSize = 500.0,
    max_instruments: Most = 500,
    model: Literal["multiplicative", "fixed"] = "multiplicative",
) -> Estimate[StepwiseDetails]:
    """LD-aware `ivw` on the SNPs that `stepwise` chooses (Yang et al. 2012; Burgess et al. 2016).

        θ = bxᵀΩ⁻¹by/bxᵀΩ⁻¹bx,   Ω = sy R sy

    `n_snps` counts the chosen. Assumes what `ivw` does, and signals so strong that choosing them
    by bx hardly inflates it.
    """
    assert data.ld is not None
    chosen = stepwise(
        data,
        p_threshold=p_threshold,
        max_r2=max_r2,
        n_reference=n_reference,
        max_instruments=max_instruments,
    )
    if max_instruments < data.shape[0]:
        rows = jnp.flatnonzero(chosen.selected, size=max_instruments)
        kept = jnp.arange(max_instruments) < chosen.selected.sum()
        bx, sx, by, sy = (values[rows] for values in data.effects)
        few = SummaryData(bx, sx, by, sy, mask=kept, ld=data.ld[jnp.ix_(rows, rows)])
    else:
        few = data.replace(mask=chosen.selected)
    fit = ivw(few, model=model)
    status = first_failure(chosen.status, fit.status)
    return Estimate(fit.beta, fit.se, fit.n_snps, StepwiseDetails(chosen, fit.details.q), status)
