"""Radial IVW and Egger (Bowden et al. 2018, 2019)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.options import Level
from mrjax.core.resampling import Draws, Key
from mrjax.core.solver import solve
from mrjax.estimators.egger import egger
from mrjax.estimators.exact_weights import exact_interval, exact_random_effects
from mrjax.estimators.ivw import ivw
from mrjax.estimators.outliers import SnpTests, chi_square_tail
from mrjax.estimators.raps import profile_likelihood
from mrjax.estimators.wald import residual_variance

RadialWeights = Literal["modified", "first_order", "second_order", "iterative"]
Model = Literal["multiplicative", "fixed"]


class RadialDetails(NamedTuple):
    weights: Array  # W for each row, NaN where masked
    snps: SnpTests
    q: Array
    q_p_value: Array
    intercept: Estimate[None] | None = None  # Egger's, in the outcome's standard errors
    scale: Array | None = None  # f, for exact weights with random effects
    exact_interval: tuple[Array, Array] | None = None  # for exact weights with a fixed effect


@estimator(min_snps=2, needs_ratios=True)
def radial_ivw(
    data: SummaryData,
    *,
    weights: Literal[RadialWeights, "exact"] = "modified",
    model: Model = "multiplicative",
    floor: bool = True,
    distribution: Literal["normal", "t"] = "normal",
    level: Level = 0.05,
    draws: Draws = 1000,
    key: Key = None,
) -> Estimate[RadialDetails]:
    """Least squares of r√W on √W through the origin, for r = by/bx (Bowden et al. 2018, 2019).

    "first_order" weights are bx²/sy², and "second_order" ones are 1/Var r by the delta method. The
    others are W(θ) = bx²/(sy² + θ² sx²): "modified" at the first-order slope, "iterative" at the
    slope that reproduces itself, and "exact" at the global minimiser of Q(θ) = Σ W(θ) (r − θ)².
    Only that one is free of weak-instrument bias. Its random effects multiply sy² by the least
    f ≥ 1 for which Q ≤ m − 1, and its standard error is then from `draws` resamples of the SNPs.
    Each Q_j is a squared residual, tested at `level`/m.

    Assumes balanced pleiotropy and InSIDE.
    """
    regress = partial(ivw, model=model, floor=floor, distribution=distribution)
    if weights != "exact":
        fit, points = _reweighted(regress, data, weights)
        return replace(fit, details=_details(points, fit.beta, None, level))

    fixed = profile_likelihood(data)
    points = _points(data, _variance_at(data, fixed.beta))
    fit = ivw(points, model="fixed", distribution=distribution)
    details = _details(points, fixed.beta, None, level)
    if model == "fixed":
        details = details._replace(exact_interval=exact_interval(data, fixed.beta, level))
        return Estimate(fixed.beta, fit.se, fit.n_snps, details, fixed.status, fit.df)
    beta, variance, scale, solved = exact_random_effects(data, draws, key)
    se = jnp.sqrt(jnp.maximum(variance, floor * fit.se**2))
    status = first_failure(fixed.status, Status.NOT_CONVERGED.unless(solved))
    return Estimate(beta, se, fit.n_snps, details._replace(scale=scale), status, fit.df)


@estimator(min_snps=3, needs_ratios=True)
def radial_egger(
    data: SummaryData,
    *,
    weights: RadialWeights = "modified",
    model: Model = "multiplicative",
    floor: bool = True,
    distribution: Literal["t", "normal"] = "t",
    level: Level = 0.05,
) -> Estimate[RadialDetails]:
    """Least squares of r√W on √W with an intercept (Bowden et al. 2018); W is as in `radial_ivw`.

        r√W = α + θ √W + error,   r = by/bx

    Assumes InSIDE for the effects divided by sy, and that sx is negligible beside the spread of
    |bx|.
    """
    regress = partial(egger, model=model, floor=floor, distribution=distribution)
    fit, points = _reweighted(regress, data, weights)
    return replace(fit, details=_details(points, fit.beta, fit.details.intercept, level))


def _reweighted(
    regress: Callable[[SummaryData], Estimate[Any]], data: SummaryData, weights: RadialWeights
) -> tuple[Estimate[Any], SummaryData]:
    """The regression with these weights, and the points of its radial plot."""
    if weights in ("first_order", "second_order"):
        points = _points(data, residual_variance(data, weights))
        return regress(points), points

    first = regress(_points(data, data.se_outcome**2))
    slope, status = first.beta, first.status
    if weights == "iterative":
        unit = jax.lax.stop_gradient(data.sum((data.beta_exposure / data.se_outcome) ** 2) ** -0.5)

        def move(x: Array) -> Array:
            return regress(_points(data, _variance_at(data, x[0] * unit))).beta[None] / unit - x

        root = solve(move, slope[None] / unit)
        slope = root.x[0] * unit
        status = first_failure(status, Status.NOT_CONVERGED.unless(root.converged))
    points = _points(data, _variance_at(data, slope))
    fit = regress(points)
    return replace(fit, status=first_failure(status, fit.status)), points


def _variance_at(data: SummaryData, slope: Array) -> Array:
    return data.se_outcome**2 + (slope * data.se_exposure) ** 2


def _points(data: SummaryData, variance: Array) -> SummaryData:
    """√W and r√W for W = bx²/variance, as effects whose standard errors are 1."""
    scale = jnp.sign(data.beta_exposure) * jax.lax.rsqrt(variance)
    ones = jnp.ones_like(scale)
    return SummaryData(
        scale * data.beta_exposure, ones, scale * data.beta_outcome, ones, mask=data.included
    )


def _details(
    points: SummaryData, slope: Array, intercept: Estimate[None] | None, level: float
) -> RadialDetails:
    x, _, y, _ = points.effects
    squares = (y - slope * x - (0 if intercept is None else intercept.beta)) ** 2
    q, df = points.sum(squares), points.n_snps - (1 if intercept is None else 2)
    weights = jnp.where(points.included, x**2, jnp.nan)
    tests = SnpTests.of(squares, points.included, level)
    return RadialDetails(weights, tests, q, chi_square_tail(q, df), intercept)
