"""Instrument strength and heterogeneity with several exposures (Sanderson et al. 2021)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.estimate import Status
from mrjax.core.gram import cross, inverse, regress
from mrjax.core.multi import MultiData
from mrjax.core.multi_contract import Correlation, mv_estimator, warn_without_overlap
from mrjax.core.multi_residuals import MultiResiduals
from mrjax.diagnostics.heterogeneity import Heterogeneity, q_test
from mrjax.estimators.multivariable.averaging.evidence import PriorScale


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ConditionalF:
    f: Array  # for each exposure; the usual warning is a value below 10
    q: Array
    df: Array
    status: Array | int = 0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Influence:
    """For each row; NaN where it is masked."""

    fitted: Array  # the predicted effect on the outcome
    q: Array
    leverage: Array
    cooks_distance: Array
    status: Array | int = 0


@mv_estimator(spare_snps=0, needs_errors=True, prepare=warn_without_overlap)
def conditional_f(data: MultiData, *, overlap: Correlation = None) -> ConditionalF:
    """How strongly the SNPs predict each exposure, given the others (Sanderson et al. 2021).

    With aᵀbx the residual of its effects from least squares on theirs, and Sxx the errors'
    covariance, Q = Σ (aᵀbx)²/aᵀSxx a and F = Q/(m − d + 1). For one exposure it is the mean F.
    """
    bx, residuals = data.beta_exposure.T, MultiResiduals.of(data, overlap)
    without_outcome = residuals._replace(by=0 * residuals.by, sy=0 * residuals.sy)
    q = without_outcome.squared(inverse(cross(bx, bx)).matrix).sum(axis=0)  # a is a column of that
    df = data.n_snps - data.n_exposures + 1
    return ConditionalF(q / df, q, df)


@mv_estimator(spare_snps=1, needs_errors=True, prepare=warn_without_overlap)
def q_a(data: MultiData, *, overlap: Correlation = None) -> Heterogeneity:
    """Q = Σ (by − θᵀbx)²/Var(by − θᵀbx) at the `mv_ivw` estimate, on m − d degrees of freedom.

    Unlike `mv_ivw`'s own Q, it allows for the errors of bx (Sanderson et al. 2021).
    """
    beta = regress(*data.weighted).beta
    q = MultiResiduals.of(data, overlap).squared(beta[:, None]).sum()
    return q_test(q, data.n_snps - data.n_exposures, 0)


@mv_estimator(spare_snps=None)
def mv_influence(data: MultiData, *, prior_sd: PriorScale = 0.5) -> Influence:
    """Each SNP's fit to one model of `mv_bma`: that of all the exposures in `data`.

    With P = XᵀX + I/prior_sd², e = y − X P⁻¹Xᵀy and h the diagonal of X P⁻¹Xᵀ (Zuber et al. 2020),

        Q = e²,   Cook's distance = e² h/(d s² (1 − h)²),   s² = Σ e²/(m − d)
    """
    (x, y), count = data.weighted, data.n_exposures
    ridge = regress(jnp.hstack([x, jnp.eye(count) / prior_sd]), jnp.pad(y, (0, count)))
    e, h = ridge.residuals[:-count], ridge.leverage(x)
    distance = e**2 * h * (data.n_snps - count) / (count * (e**2).sum() * (1 - h) ** 2)
    columns = ((y - e) * data.se_outcome, e**2, h, distance)
    fitted, q, h, distance = (jnp.where(data.included, column, jnp.nan) for column in columns)
    return Influence(fitted, q, h, distance, Status.TOO_FEW_SNPS.unless(data.n_snps > count))
