"""Multivariable IVW, Egger and lasso: weighted least squares on bx."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.checks import InputError
from mrjax.core.data import is_traced
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.gram import regress
from mrjax.core.ld import check_ld, conform_ld, impossible, restricted
from mrjax.core.mm_regression import mm_regression
from mrjax.core.multi import MultiData
from mrjax.core.multi_contract import mv_estimator
from mrjax.core.whitening import whiten
from mrjax.estimators.egger import EggerDetails
from mrjax.estimators.lasso import LassoDetails, Penalty, select_valid
from mrjax.estimators.robust import RobustDetails

Model = Literal["multiplicative", "fixed"]

_MAX_ROBUST_EXPOSURES = 10  # with more, few of its random starts are free of outliers


class RegressionDetails(NamedTuple):
    covariance: Array  # of the estimates
    q: Array  # χ²(m − d) if every SNP is valid and strong
    residual_se: Array  # √(Q/(m − d)), and 1 if m = d


def _prepare(data: MultiData, options: dict[str, Any]) -> dict[str, Any]:
    prepared = {"orient": data.place(options["orient"])} if "orient" in options else {}
    if (ld := options["ld"]) is None:
        return prepared
    ld = conform_ld(ld, data.shape[-1:], float, jnp if is_traced(ld) else np)
    if len(data.shape) == 1 and not is_traced((data, ld)):
        check_ld(ld, np.asarray(data.included))
    return prepared | {"ld": ld}


@mv_estimator(spare_snps=0, prepare=_prepare)
def mv_ivw(
    data: MultiData,
    *,
    model: Model = "multiplicative",
    floor: bool = True,
    distribution: Literal["normal", "t"] = "normal",
    ld: Any = None,
) -> Estimate[RegressionDetails]:
    """Regression of y = by/sy on X = bx/sy, with no intercept (Burgess and Thompson 2015).

        θ = (XᵀX)⁻¹ Xᵀy,   Q = ‖y − Xθ‖²,   Cov θ = (XᵀX)⁻¹ max(1, Q/(m − d))

    The fixed-effect model omits the factor, and without `floor` it may fall below 1. With `ld`, the
    SNPs' signed correlations, this is generalised least squares.

    Assumes balanced pleiotropy that is independent of instrument strength, and negligible sx:
    weak instruments can bias it either way. See `conditional_f`.
    """
    return _least_squares(*data.weighted, data.included, model, floor, distribution, ld)


@mv_estimator(spare_snps=2)
def mv_robust_ivw(
    data: MultiData, *, model: Model = "multiplicative", floor: bool = True
) -> Estimate[RobustDetails]:
    """MM regression of by/sy on bx/sy, as in `robust_ivw` (Yohai 1987; Rees et al. 2019).

    θ minimises Σ L((by − θᵀbx)/σ sy) for Tukey's bisquare L, at the robust scale σ.

    Assumes what `mv_ivw` does, but for a minority of outliers.
    """
    if data.n_exposures > _MAX_ROBUST_EXPOSURES:
        raise InputError(
            f"mv_robust_ivw takes at most {_MAX_ROBUST_EXPOSURES} exposures. Use mv_lasso."
        )
    fit = mm_regression(*data.weighted, data.included, floor=floor)
    se = fit.unit_se * (1 if model == "fixed" else jnp.maximum(fit.scale, 1))
    details = RobustDetails(fit.scale, jnp.where(data.included, fit.weights, jnp.nan), None)
    status = first_failure(Status.TOO_FEW_SNPS.unless(data.n_snps > 2 * len(se)), fit.status)
    return Estimate(fit.coefficients, se, data.n_snps, details, status)


@mv_estimator(spare_snps=2, prepare=_prepare)
def mv_egger(
    data: MultiData,
    *,
    orient: int | str = 0,
    model: Model = "multiplicative",
    distribution: Literal["t", "normal"] = "t",
    ld: Any = None,
) -> Estimate[EggerDetails]:
    """`mv_ivw` with an intercept (Rees, Wood and Burgess 2017).

        by = α + θᵀbx + error,   weights 1/sy²

    Alleles are coded to raise the exposure `orient`, a name or a position, and the result depends
    on that choice. A SNP with no effect on it has no such coding and is left out.

    Assumes that pleiotropy is independent of the effects on the exposures, and negligible sx.
    """
    x, y = data.weighted
    used = x[orient] != 0
    design = jnp.concatenate([x * used[None], (jnp.sign(x[orient]) / data.se_outcome)[None]])
    fit = _least_squares(design, y * used, used, model, True, distribution, ld)
    status = first_failure(Status.TOO_FEW_SNPS.unless(fit.n_snps > len(design)), fit.status)
    df, own_df = (None, None) if fit.df is None else (fit.df[:-1], fit.df[-1])
    intercept = Estimate(fit.beta[-1], fit.se[-1], fit.n_snps, None, status, own_df)
    details = EggerDetails(intercept, fit.details.q, fit.details.residual_se)
    return Estimate(fit.beta[:-1], fit.se[:-1], fit.n_snps, details, status, df)


@mv_estimator(spare_snps=2)
def mv_lasso(data: MultiData, *, penalty: Penalty = None) -> Estimate[LassoDetails]:
    """`mv_ivw` on the SNPs to which a lasso gives no direct effect (Grant and Burgess 2021).

        minimise Σ (by − α − θᵀbx)²/2sy² + Σ c |α|/sy

    c and its `penalty` are those of `lasso`. Assumes that most SNPs are valid and that sx is
    negligible; the standard error ignores the selection.
    """
    details, status = select_valid(*data.weighted, data.included, penalty)
    fit = ivw_of(data, data.included & ~details.invalid)
    return Estimate(fit.beta, fit.se, data.n_snps, details, first_failure(status, fit.status))


def ivw_of(
    data: MultiData, rows: Array, floor: bool = True, distribution: str = "normal"
) -> Estimate[RegressionDetails]:
    """`mv_ivw` on some rows of clean data."""
    x, y = data.weighted
    return _least_squares(
        x * rows[None], y * rows, rows, "multiplicative", floor, distribution, None
    )


def _least_squares(
    x: Array, y: Array, used: Array, model: str, floor: bool, distribution: str, ld: Array | None
) -> Estimate[RegressionDetails]:
    regular = jnp.array(Status.OK.value)
    if ld is not None:
        (y, *columns), regular = whiten(restricted(ld, used), used, y, *x)
        x = jnp.stack(columns)
        regular = first_failure(Status.INVALID_INPUT.unless(~impossible(ld, used).any()), regular)
    fit, df = regress(x, y), used.sum() - len(x)
    q = (fit.residuals**2).sum()
    dispersion = jnp.where(df > 0, q / jnp.maximum(df, 1), 1)
    widening = 1 if model == "fixed" else jnp.maximum(dispersion, 1) if floor else dispersion
    details = RegressionDetails(fit.covariance * widening, q, jnp.sqrt(dispersion))
    status = first_failure(
        regular,
        Status.TOO_FEW_SNPS.unless(df >= (distribution == "t")),
        Status.NOT_IDENTIFIED.unless(fit.identified),
    )
    estimate = Estimate(fit.beta, jnp.diag(details.covariance) ** 0.5, used.sum(), details, status)
    return replace(estimate, df=jnp.full(len(x), df)) if distribution == "t" else estimate
