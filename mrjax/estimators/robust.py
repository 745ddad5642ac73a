"""IVW and Egger by MM regression (Rees et al. 2019)."""

from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.core.mm_regression import mm_regression
from mrjax.estimators.egger import discount_about_line, oriented
from mrjax.estimators.ivw import discount_about_median
from mrjax.estimators.outliers import Discount


class RobustDetails(NamedTuple):
    residual_se: Array  # the robust scale σ; 0 if most SNPs lie exactly on the line
    weights: Array  # the share of its weight that each row keeps, NaN where masked
    intercept: Estimate[None] | None  # Egger's


@estimator(min_snps=3, needs_ratios=True)
def robust_ivw(
    data: SummaryData,
    *,
    penalised: bool = False,
    model: Literal["multiplicative", "fixed"] = "multiplicative",
    floor: bool = True,
    distribution: Literal["normal", "t"] = "normal",
) -> Estimate[RobustDetails]:
    """MM regression of by/sy on bx/sy through the origin (Rees et al. 2019).

        Σ ψ((by − θ bx)/(σ sy)) bx/sy = 0,   ψ Tukey's bisquare,   σ the scale of the S-estimate

    The sandwich standard error is divided by σ for a fixed effect, and otherwise by min(σ, 1). It
    is noisy with few SNPs, so `floor` keeps it above that of least squares with the final weights.
    If `penalised`, the weights are first discounted as in `ivw`.

    Assumes balanced pleiotropy and InSIDE but for a minority of outliers, and negligible sx.
    """
    discount = discount_about_median(data, data.se_outcome**-2) if penalised else None
    return _fit(data, discount, model, distribution, floor=floor, has_intercept=False)


@estimator(min_snps=5, needs_ratios=True)
def robust_egger(
    data: SummaryData,
    *,
    penalised: bool = False,
    model: Literal["multiplicative", "fixed"] = "multiplicative",
    floor: bool = True,
    distribution: Literal["t", "normal"] = "t",
) -> Estimate[RobustDetails]:
    """`robust_ivw` for by = α + θ bx, with alleles coded so that bx > 0 (Rees et al. 2019).

    If `penalised`, the weights are first discounted as in `egger`. Assumes InSIDE but for a
    minority of outliers, and that sx is negligible beside the spread of |bx|.
    """
    discount = discount_about_line(data) if penalised else None
    return _fit(data, discount, model, distribution, floor=floor, has_intercept=True)


def _fit(
    data: SummaryData,
    discount: Discount | None,
    model: str,
    distribution: str,
    *,
    floor: bool,
    has_intercept: bool,
) -> Estimate[RobustDetails]:
    x, y = oriented(data)
    factor, counted = discount or (jnp.ones_like(x), data.included)
    root_weight = jnp.where(factor > 0, jnp.sqrt(jnp.where(factor > 0, factor, 1)), 0)
    root_weight /= data.se_outcome
    design = jnp.stack([x * root_weight, root_weight][: 1 + has_intercept])
    fit = mm_regression(design, y * root_weight, counted, floor=floor)

    se = fit.unit_se * (jnp.maximum(fit.scale, 1) if model == "multiplicative" else 1)
    df = counted.sum() - len(design) if distribution == "t" else None
    intercept = None
    if has_intercept:
        intercept = Estimate(fit.coefficients[1], se[1], data.n_snps, None, fit.status, df)
    weights = jnp.where(data.included, factor * fit.weights, jnp.nan)
    details = RobustDetails(fit.scale, weights, intercept)
    return Estimate(fit.coefficients[0], se[0], data.n_snps, details, fit.status, df)
