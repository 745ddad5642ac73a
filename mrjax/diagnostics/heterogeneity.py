"""Do the SNPs disagree by more than chance?"""

from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Status
from mrjax.core.options import Level
from mrjax.estimators.egger import egger, off_line, oriented, weighted_line
from mrjax.estimators.ivw import ivw
from mrjax.estimators.outliers import SnpTests, chi_square_tail


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Heterogeneity:
    q: Array
    df: Array
    p_value: Array  # from the χ² distribution on df degrees of freedom
    i2: Array  # the share of Q beyond chance
    status: Array | int


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Influence:
    """One value for each row: NaN or false where it is masked."""

    snps: SnpTests
    leverage: Array
    cooks_distance: Array
    influential: Array  # Cook's distance exceeds 4/m
    status: Array | int


@estimator(min_snps=2, ld="allowed")
def cochran_q(data: SummaryData) -> Heterogeneity:
    """Q = Σ (by − θ bx)²/sy² at the IVW estimate, on m − 1 degrees (Bowden et al. 2017).

    Weak instruments inflate it when θ ≠ 0; `profile_likelihood(data).details.q` allows for them.
    """
    fit = ivw(data)
    return q_test(fit.details.q, fit.n_snps - 1, fit.status)


@estimator(min_snps=3, needs_ratios=True, ld="allowed")
def rucker_q(data: SummaryData) -> Heterogeneity:
    """Q′ = Σ (by − α − θ bx)²/sy² at the Egger fit, on m − 2 degrees (Bowden et al. 2017)."""
    fit = egger(data)
    return q_test(fit.details.q, fit.n_snps - 2, fit.status)


@estimator(min_snps=2)
def snp_influence(
    data: SummaryData, *, method: Literal["ivw", "egger"] = "ivw", level: Level = 0.05
) -> Influence:
    """Each SNP's share Q_j of Q or Q′, its leverage h_j, and Cook's distance (Corbin et al. 2016).

        D_j = Q_j h_j/[k σ² (1 − h_j)²],   σ² = Q/(m − k),   k = 1 for IVW and 2 for Egger

    D_j is the squared move of the coefficients when SNP j is left out, in standard errors, over k.
    """
    x, y = oriented(data)
    weight = data.se_outcome**-2
    if method == "ivw":
        fit = ivw(data, model="fixed")
        terms, status, residual = 1, fit.status, data.beta_outcome - fit.beta * data.beta_exposure
        leverage = weight * (x * fit.se) ** 2
    else:
        data = data.replace(mask=data.included & (x != 0))
        line = weighted_line(data, x, y, weight)
        terms, status, residual = 2, line.status, off_line(line, x, y)
        share = weight / data.sum(weight)
        leverage = share + weight * ((x - data.sum(share * x)) * line.se) ** 2

    q, df = weight * residual**2, data.n_snps - terms
    leverage = jnp.where(data.included, leverage, 0)
    distance = q * leverage / (terms * data.sum(q) / df * (1 - leverage) ** 2)
    return Influence(
        SnpTests.of(q, data.included, level),
        jnp.where(data.included, leverage, jnp.nan),
        jnp.where(data.included, distance, jnp.nan),
        distance > 4 / data.n_snps,
        jnp.where(df > 0, status, Status.TOO_FEW_SNPS.value),
    )


def i_squared(q: Array, df: Array) -> Array:
    """max(0, (Q − df)/Q), and 0 if there is nothing to compare."""
    return jnp.where(df > 0, 1 - df / jnp.maximum(q, jnp.maximum(df, 1)), 0)


def q_test(q: Array, df: Array, status: Array | int) -> Heterogeneity:
    return Heterogeneity(q, df, chi_square_tail(q, df), i_squared(q, df), status)
