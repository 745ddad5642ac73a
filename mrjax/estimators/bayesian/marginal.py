"""The posterior of the effect, from its log density at knots that are placed where they are needed.

The log density is a cubic between knots. Starting from seeds at the possible modes, each step
halves the interval in which that cubic is most in doubt. Effects are in units in which the
narrowest possible mode has an SD of about 1, and knots move only in steps as the data change, so
derivatives of the result are exact.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.estimators.bayesian.nuisance import Integral, mix

_CORE = 4.0  # the axis is linear this far from the centre, and logarithmic beyond
_PIECES = 16  # of an interval, on each of which the log density is taken as linear
_TOLERANCE = 3e-3  # on the log density where there is most mass, by a cautious estimate
_WORST_ACCEPTED = 0.1  # the same, once the knots have run out
_BEYOND_ANY_LEVEL = 50.0  # below the highest log mass


class Marginal(NamedTuple):
    knots: Array  # in ascending order; the last repeats
    log_density: Array  # at the knots, normalised
    edges: Array  # of the pieces
    log_mass: Array  # of each piece, normalised
    averages: Any
    converged: Array


class _Knots(NamedTuple):
    """Positions in ascending order. Unused places repeat the last position."""

    x: Array
    value: Array
    step: Array  # at which each was evaluated
    wanted: Array  # the next position
    doubt: Array  # its log priority


def marginalise(
    log_density: Callable[[Array], Integral], seeds: Array, reach: Array, capacity: int
) -> Marginal:
    """Normalise a density on ±`reach`, and average the quantities that come with it.

    `seeds` holds a guess at the centre, and then a point in every mode that might be missed. The
    density is evaluated at most `capacity` times.
    """
    reach = 2 ** jnp.ceil(jnp.log2(jax.lax.stop_gradient(reach) + 8 * _CORE))
    seeds = jnp.round(jnp.clip(jax.lax.stop_gradient(seeds), -reach / 2, reach / 2))
    centre = seeds[0]
    fixed = [reach * np.array([1, -1, 0]), centre + _CORE * np.array([-3, -1, 1, 3])]
    seeds = jnp.arcsinh((jnp.concatenate([*fixed, seeds]) - centre) / _CORE)
    highest, zero = seeds[0], seeds[2]

    def effect(x: Array) -> Array:
        return centre + _CORE / 2 * (jnp.exp(x) - jnp.exp(-x))

    def log_speed(x: Array) -> Array:
        return jnp.log(_CORE / 2 * (jnp.exp(x) + jnp.exp(-x)))

    @jax.jit
    def evaluate(x: Array) -> Integral:
        value, quantities = log_density(effect(x))
        return value + log_speed(x), quantities

    def add(knots: _Knots, x: Array, step: Array) -> tuple[_Knots, Integral]:
        found = evaluate(x)
        new = (x, jax.lax.stop_gradient(found[0]), step)
        x, value, step = (
            jnp.where(
                knots.x < x, old, jnp.where(_before(knots.x, -jnp.inf) < x, own, _before(old))
            )
            for old, own in zip(knots[:3], new, strict=True)
        )
        return _Knots(x, value, step, *_most_in_doubt(x, value, zero)), found

    def skip(knots: _Knots, x: Array, _: Array) -> tuple[_Knots, Integral]:
        return knots, jax.tree.map(jnp.zeros_like, jax.eval_shape(evaluate, x))

    def advance(knots: _Knots, step: Array) -> tuple[_Knots, Integral]:
        is_seed = step < len(seeds)
        x = jnp.where(is_seed, seeds[jnp.minimum(step, len(seeds) - 1)], knots.wanted)
        is_due = jnp.where(is_seed, (knots.x != x).all(), knots.doubt > math.log(_TOLERANCE))
        result: tuple[_Knots, Integral] = jax.lax.cond(
            is_due | (step == 0), add, skip, knots, x, step
        )
        return result

    blank = jnp.zeros(capacity)
    start = _Knots(highest + blank, blank, blank.astype(int), zero, zero)
    knots, (values, quantities) = jax.lax.scan(
        jax.checkpoint(advance, prevent_cse=False), start, jnp.arange(capacity)
    )

    def log_total(values: Array) -> tuple[Array, tuple[Array, Array, Array]]:
        edges, log_mass = _pieces(knots.x, values[knots.step])
        total = mix(log_mass, None)[0]
        return total, (total, edges, log_mass)

    # A value's share of the integral is also its weight in any average.
    weights, (total, edges, log_mass) = jax.grad(log_total, has_aux=True)(values)
    values = values[knots.step] - total
    is_whole = jnp.maximum(values[0], values[-1]) < -_BEYOND_ANY_LEVEL
    return Marginal(
        effect(knots.x),
        values - log_speed(knots.x),
        jnp.where(edges == zero, 0, effect(edges)),
        log_mass - total,
        jax.tree.map(lambda each: jnp.tensordot(weights, each, 1), quantities),
        is_whole & (knots.doubt < math.log(_WORST_ACCEPTED)),
    )


def _before(values: Array, first: float = 0) -> Array:
    return jnp.pad(values[:-1], (1, 0), constant_values=first)


def _bulges(x: Array, value: Array) -> tuple[Array, Array]:
    """Each interval's b in  chord + b s (1 − s),  for the parabolas through either next knot."""
    width = jnp.diff(x)
    slope = jnp.diff(value) / jnp.where(width > 0, width, 1)
    is_inner = width[1:] > 0
    bend = jnp.where(is_inner, -jnp.diff(slope) / jnp.where(is_inner, x[2:] - x[:-2], 1), 0)
    return jnp.pad(bend, (1, 0)) * width**2, jnp.pad(bend, (0, 1)) * width**2


def _most_in_doubt(x: Array, value: Array, zero: Array) -> tuple[Array, Array]:
    """The middle of the interval that most needs a knot, and the log of that need.

    Need is the disagreement of the two parabolas, times the fourth root of the interval's mass, so
    that far quantiles count too. Mass allows for a hidden peak, and is relative to the most on the
    same side of `zero`, so that the smaller tail is resolved however small it is.
    """
    left, right = _bulges(x, value)
    width, rise = jnp.diff(x), jnp.abs(jnp.diff(value))
    bulge = 2 * jnp.maximum(jnp.maximum(left, right), 1e-300)
    peak = jnp.maximum(value[:-1], value[1:]) + jnp.maximum(bulge - rise, 0) ** 2 / (4 * bulge)
    mass = peak + jnp.log(width / (1 + rise))
    is_below = x[:-1] < zero
    below, above = (jnp.where(side, mass, -jnp.inf).max() for side in (is_below, ~is_below))
    share = mass - jnp.where(is_below, below, above)
    error = (jnp.abs(left - right) + jnp.abs(left + right) / 40) / (4 + rise / 4)
    doubt = jnp.where(share > -_BEYOND_ANY_LEVEL, jnp.log(error) + share / 4, -jnp.inf)
    worst = doubt.argmax()
    return (x[:-1] + width / 2)[worst], doubt[worst]


def _pieces(x: Array, value: Array) -> tuple[Array, Array]:
    """The edges and the log masses of the intervals' pieces."""
    s = np.arange(_PIECES)[None] / _PIECES
    left, right = (bulge[:, None] for bulge in _bulges(x, value))
    padded = jnp.pad(x, 1, mode="edge")[:, None]
    edges = x[:-1, None] + s * jnp.diff(x)[:, None]
    span = padded[3:] - padded[:-3]
    bulge = left + (right - left) * (edges - padded[:-3]) / jnp.where(span > 0, span, 1)
    curve = value[:-1, None] + s * jnp.diff(value)[:, None] + s * (1 - s) * bulge

    edges, curve = jnp.append(edges, x[-1]), jnp.append(curve, value[-1])
    width, rise = jnp.diff(edges), jnp.sqrt(jnp.diff(curve) ** 2 + 1e-10)
    top = (curve[:-1] + curve[1:] + rise) / 2
    log_mass = top + jnp.log(jnp.where(width > 0, width, 1) * -jnp.expm1(-rise) / rise)
    return edges, jnp.where(width > 0, log_mass, -jnp.inf)
