"""Inference from the exact Q(θ, f) = Σ (by − θ bx)²/(f sy² + θ² sx²) (Bowden et al. 2019)."""

import math
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.batching import on_cpu
from mrjax.core.data import SummaryData
from mrjax.core.resampling import Key, bootstrap, canonical_order, drawn_rows
from mrjax.core.residuals import Residuals, rescale
from mrjax.core.search import minimise
from mrjax.core.solver import dispersion_equation, implicit, newton
from mrjax.estimators.outliers import chi_square_tail

_TOLERANCE = 1e-3  # in Q and in log f, before Newton's method finishes the job
_MAX_ROUNDS = 50
_MAX_STEPS = 10_000
_MAX_SNPS_SIDE_BY_SIDE = 500  # beyond this, a block of resamples outgrows the cache


def exact_random_effects(
    data: SummaryData, draws: int, key: Key
) -> tuple[Array, Array, Array, Array]:
    """θ, its variance over `draws` resamples of the SNPs, f, and whether the fit converged.

    θ minimises Q globally, and f is the least number from 1 upwards for which min Q ≤ m − 1.
    """
    data, unit_x, unit_y = rescale(canonical_order(data))

    def refit(data: SummaryData, noise: Array) -> tuple[Array, Array, Array]:
        def one(rows: Array) -> tuple[Array, Array, Array]:
            bx, sx, by, sy = (column[rows] for column in data.effects)
            return _solve(SummaryData(bx, sx, by, sy, mask=data.included))

        # Zero noise, the bootstrap's observed lane, takes every SNP once.
        own = jnp.arange(data.shape[0])[:, None]
        rows = jnp.where((noise[0] == 0).all(axis=0)[None], own, drawn_rows(noise[0], data.n_snps))
        if on_cpu() and data.shape[0] > _MAX_SNPS_SIDE_BY_SIDE:
            return cast(tuple[Array, Array, Array], jax.lax.map(one, rows.T))
        return jax.vmap(one, in_axes=1)(rows)

    (slope, scale, solved), (slopes, _, usable) = bootstrap(
        refit, data, key=key, draws=draws, per_snp=1
    )
    unit = unit_y / unit_x
    return slope * unit, slopes.var(ddof=1, where=usable) * unit**2, scale, solved


def _solve(data: SummaryData) -> tuple[Array, Array, Array]:
    """Alternate between the best θ for f and the f that makes Q = m − 1: f falls to its least."""
    residuals = Residuals.of(data)

    def widened(log_scale: Array) -> Residuals:
        return residuals._replace(vy=residuals.vy * jnp.exp(log_scale))

    def excess(slope: Array, log_scale: Array) -> Array:
        dispersion = widened(log_scale).squared(slope).sum() / (data.n_snps - 1)
        return dispersion_equation(dispersion, log_scale)

    def fitted_scale(slope: Array, start: Array) -> Array:
        return newton(lambda x: excess(slope, x[0])[None], start[None], (0,)).x[0]

    def improve(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        slope, log_scale, _, rounds = state
        current = widened(log_scale)
        arc = current.arc()
        best = minimise(
            lambda at: current.squared(arc.slope(at)).sum()[None], *arc.around(slope), _TOLERANCE
        )
        slope = arc.slope(best.x[0])
        fitted = fitted_scale(slope, log_scale)
        moving = (jnp.abs(fitted - log_scale) > _TOLERANCE) | ~best.complete
        rounds = jnp.where(best.complete, rounds + 1, _MAX_ROUNDS)
        return jax.lax.stop_gradient((slope, fitted, moving, rounds))

    guess = jax.lax.stop_gradient(residuals.rough_slope())
    slope, log_scale, moving, _ = jax.lax.while_loop(
        lambda state: state[2] & (state[3] < _MAX_ROUNDS),
        improve,
        (guess, fitted_scale(guess, jnp.zeros_like(guess)), jnp.array(True), jnp.array(0)),
    )
    arc = widened(log_scale).arc()

    def equations(x: Array) -> Array:
        descent = arc.speed(x[0]) * widened(x[1]).score(arc.slope(x[0])).sum()
        return jnp.stack([descent, excess(arc.slope(x[0]), x[1])])

    root = newton(equations, jnp.stack([arc.position(slope), log_scale]), (-math.inf, 0))
    x = implicit(equations, root.x)
    return arc.slope(x[0]), jnp.exp(x[1]), root.converged & ~moving


def exact_interval(data: SummaryData, slope: Array, level: float) -> tuple[Array, Array]:
    """The interval about `slope` on which Q(θ, 1) is not significant; without a gradient.

    It is NaN if Q is significant at its minimiser, `slope`, and an end may be infinite.
    """
    data, slope, level = jax.lax.stop_gradient((data, slope, level))
    data, unit_x, unit_y = rescale(data)
    residuals = Residuals.of(data)
    arc, df = residuals.arc(), (data.n_snps - 1).astype(slope.dtype)

    def quantile(x: Array) -> Array:
        return jnp.exp(jnp.log(df) + x * jnp.sqrt(2 / df))

    root = newton(
        lambda x: jnp.log(chi_square_tail(quantile(x), df) / level), jnp.ones(1, df.dtype)
    )
    limit, start = quantile(root.x[0]), arc.position(slope * unit_x / unit_y)
    infinity = arc.radius * math.pi / 2

    def room(position: Array) -> Array:
        return limit - residuals.squared(arc.slope(position)).sum()

    def end(side: Array) -> Array:
        # As Q″ ≤ 2 on the arc, a step to where that parabola meets the limit passes no crossing.
        def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            gap, opening = jax.jvp(room, (state[0],), (side,))
            step = opening / 2 + jnp.sqrt(opening**2 / 4 + jnp.maximum(gap, 0))
            return state[0] + side * step, step, state[2] + 1

        def unfinished(state: tuple[Array, Array, Array]) -> Array:
            position, step, steps = state
            is_moving: Array = step > np.finfo(step.dtype).eps ** 0.5
            return is_moving & (side * position < infinity) & (steps < _MAX_STEPS)

        position = jax.lax.while_loop(unfinished, advance, (start, jnp.abs(side), jnp.array(0)))[0]
        unbounded = side * jnp.sign(arc.stretch) * jnp.inf
        return jnp.where(side * position < infinity, arc.slope(position), unbounded)

    ends = jax.vmap(end)(jnp.array([-1, 1], slope.dtype)) * unit_y / unit_x
    # NaN comes last, as a CPU's `min` and `max` drop it from a large batch.
    low, high = jnp.where(room(start) >= 0, jnp.stack([ends.min(), ends.max()]), jnp.nan)
    return low, high
