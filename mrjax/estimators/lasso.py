"""MR-Lasso (Rees et al. 2019), with a selection step that takes any number of exposures."""

import math
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.descent import Descent, descend
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.gram import gram, inverse, predict, project, regress
from mrjax.core.options import Between
from mrjax.core.tails import Z_95
from mrjax.estimators.ivw import ivw
from mrjax.estimators.outliers import with_exposure_error

Penalty = Annotated[float | None, Between(0, math.inf)]

_PATH_STEP = math.log(1e4) / 99  # 100 penalties span four powers of ten
_LEAST_SPREAD = 1e-12  # that of a SNP which alone determines a coefficient, and so always fits


class LassoDetails(NamedTuple):
    invalid: Array  # for each row, whether its direct effect is not 0
    n_valid: Array
    penalty: Array  # λ
    penalised: Array  # θ of the penalised fit itself


@estimator(min_snps=3)
def lasso(
    data: SummaryData, *, penalty: Penalty = None, exposure_error: bool = False
) -> Estimate[LassoDetails]:
    """IVW on the SNPs to which a lasso gives no direct effect (Rees et al. 2019).

        minimise Σ (by − α − θ bx)²/2sy² + Σ c |α|/sy,   c ≈ λ √(m (1 − leverage))

    Without a `penalty` λ, it rises along a path until, at the next step, the valid SNPs' residual
    standard error would exceed 1 and grow by more than χ²₀.₉₅/(their number). If that never
    happens, all SNPs are valid. The standard error ignores the selection.

    Assumes that most SNPs are valid and that θ sx is small beside sy: otherwise valid SNPs are
    removed. With `exposure_error`, a first fit's θ puts sy² + θ² sx² in the place of sy².
    """
    if exposure_error:
        first = lasso(data, penalty=penalty)
        data = with_exposure_error(data, jnp.where(first.status == Status.OK, first.beta, 0))
    bx, _, by, sy = data.effects
    details, status = select_valid((bx / sy)[None], by / sy, data.included, penalty)
    fit = ivw(data.replace(mask=data.included & ~details.invalid))
    details = details._replace(penalised=details.penalised[0])
    return Estimate(fit.beta, fit.se, data.n_snps, details, first_failure(status, fit.status))


def select_valid(
    design: Array, outcome: Array, included: Array, penalty: Array | float | None
) -> tuple[LassoDetails, Array]:
    """The lasso for X = bx/sy, of shape (exposures, snps), and y = by/sy; and its status.

    Profiling out α leaves Huber regression with thresholds c. They are those of a lasso whose
    columns, the residuals of each SNP's indicator on X, are scaled to unit standard deviation.
    """
    precision = outcome.dtype
    sign = jnp.where(jnp.where(design[0] == 0, outcome, design[0]) < 0, -1.0, 1.0) * included
    x, y, count = design.astype(float) * sign[None], outcome.astype(float) * sign, included.sum()
    full, constant = regress(x, y), regress(x, included.astype(float))
    variance = count * (1 - full.leverage(x)) - constant.residuals**2
    spread = jnp.sqrt(jnp.maximum(variance, _LEAST_SPREAD))

    if penalty is None:
        largest = (jnp.abs(full.residuals) / spread).max()
        fixed = jax.lax.stop_gradient((x, y, included, largest * spread, full.beta))
        steps, fit = _tune(*fixed)
        penalty, keeps_all = largest * jnp.exp(-_PATH_STEP * steps), steps == 0
    else:
        fit, keeps_all = _huber(x, y, penalty * spread, full.beta), jnp.array(False)

    residuals, limit = y - predict(x, fit.x), penalty * spread
    invalid = included & ~keeps_all & (jnp.abs(residuals) > limit)
    pull = project(x, jnp.where(invalid, jnp.sign(residuals) * limit, y))
    penalised = inverse(gram(x, ~invalid)).times(pull)
    n_valid = count - invalid.sum()
    status = first_failure(
        Status.NOT_CONVERGED.unless(fit.converged), Status.TOO_FEW_SNPS.unless(n_valid > len(x))
    )
    chosen = jnp.asarray(penalty, precision)
    return LassoDetails(invalid, n_valid, chosen, penalised.astype(precision)), status


class _Point(NamedTuple):
    steps: Array  # below the least penalty that leaves every SNP valid
    fit: Descent
    residual_se: Array


def _tune(x: Array, y: Array, included: Array, top: Array, start: Array) -> tuple[Array, Descent]:
    """Walk up to the thresholds `top`, from where no residual standard error can reach 1."""

    def advance(state: tuple[_Point, Array]) -> tuple[_Point, Array]:
        last, steps = state[0], state[0].steps - 1
        limit = top * jnp.exp(-_PATH_STEP * steps)
        fit = _huber(x, y, limit, last.fit.x)
        valid = included & ((jnp.abs(y - predict(x, fit.x)) <= limit) | (steps == 0))
        q, df = (regress(x * valid[None], y * valid).residuals ** 2).sum(), valid.sum() - len(x)
        se = jnp.where(df > 0, jnp.sqrt(q / df), jnp.nan)
        stop = (se > 1) & (se - last.residual_se > Z_95**2 / valid.sum())
        point = _Point(steps, fit, se)
        return jax.tree.map(lambda old, new: jnp.where(stop, old, new), last, point), stop

    highest = jnp.where(included, top, 0).max() * math.sqrt(len(x) + 1)
    depth = jnp.maximum(jnp.ceil(jnp.log(highest) / _PATH_STEP), 0)
    unknown = jnp.full_like(depth, jnp.nan)
    first = _Point(depth + 1, Descent(start, unknown, jnp.array(False)), unknown)
    chosen, _ = jax.lax.while_loop(
        lambda state: ~state[1] & (state[0].steps > 0) & jnp.isfinite(state[0].steps),
        advance,
        (first, jnp.array(False)),
    )
    return chosen.steps, chosen.fit


def _huber(x: Array, y: Array, limit: Array, start: Array) -> Descent:
    def objective(beta: Array) -> Array:
        residuals = y - predict(x, beta)
        pull = jnp.clip(residuals, -limit, limit)
        return (pull * (residuals - pull / 2)).sum()

    def expansion(beta: Array, damping: Array) -> tuple[Array, Array]:
        residuals = y - predict(x, beta)
        weight = jnp.where(jnp.abs(residuals) <= limit, 1, damping * limit / jnp.abs(residuals))
        return project(x, jnp.clip(residuals, -limit, limit)), gram(x, weight)

    return descend(objective, expansion, start)
