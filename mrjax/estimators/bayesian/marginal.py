"""The posterior of the effect, from its log density at knots that are placed where they are needed.

The log density is a cubic between knots. Each step visits a possible peak that could count, or else
halves the interval in which that cubic is most in doubt. Effects are in units in which the
narrowest possible likelihood has an SD of about 1, and knots move only in steps as the data change,
so derivatives of the result are exact.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core import order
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


class Peaks(NamedTuple):
    """Where the density may have a peak that does not show from afar."""

    places: Array  # in ascending order
    widths: Array  # each shows from this far, which is at least 1; ∞ for a place to ignore


class _Knots(NamedTuple):
    """Positions in ascending order. Unused places repeat the last position."""

    x: Array
    value: Array
    step: Array  # at which each was evaluated
    rank: Array  # the number of peaks below each
    is_hidden: Array  # for each peak: no knot is within its width
    wanted: Array  # the next position
    doubt: Array  # its log priority


def marginalise(
    log_density: Callable[[Array], Integral],
    centre: Array,
    peaks: Peaks,
    reach: Array,
    capacity: int,
) -> Marginal:
    """Normalise a density on ±`reach`, and average the quantities that come with it.

    `centre` is a guess at the mode. The density is evaluated at most `capacity` times.
    """
    centre, peaks, reach = jax.lax.stop_gradient((centre, peaks, reach))
    reach = 2 ** jnp.ceil(jnp.log2(reach + 8 * _CORE))
    centre, places = (jnp.round(jnp.clip(x, -reach / 2, reach / 2)) for x in (centre, peaks.places))
    fixed = [reach * np.array([1, -1, 0]), centre + _CORE * np.array([-3, -1, 0, 1, 3])]
    positions = jnp.arcsinh((jnp.concatenate([*fixed, places]) - centre) / _CORE)
    seeds, candidates = positions[: -len(places)], positions[-len(places) :]
    highest, zero = seeds[0], seeds[2]

    def effect(x: Array) -> Array:
        return centre + _CORE / 2 * (jnp.exp(x) - jnp.exp(-x))

    def log_speed(x: Array) -> Array:
        return jnp.log(_CORE / 2 * (jnp.exp(x) + jnp.exp(-x)))

    @jax.jit
    def evaluate(x: Array) -> Integral:
        value, quantities = log_density(effect(x))
        return value + log_speed(x), quantities

    @jax.jit
    def with_knot(knots: _Knots, x: Array, value: Array, step: Array) -> _Knots:
        is_hidden = knots.is_hidden & (jnp.abs(places - effect(x)) > peaks.widths)
        is_before, is_new = knots.x < x, (_before(knots.x, -jnp.inf) < x) | (step == 0)
        x, value, step, rank = (
            jnp.where(is_before, old, jnp.where(is_new, own, _before(old)))
            for old, own in zip(knots[:4], (x, value, step, (candidates < x).sum()), strict=True)
        )
        wanted, doubt = _most_in_doubt(x, value, zero)
        peak, counts = _most_promising(value, x[:-1] < zero, rank, is_hidden, jnp.log(reach))
        wanted, doubt = jnp.where(counts, candidates[peak], wanted), jnp.where(counts, 0, doubt)
        return _Knots(x, value, step, rank, is_hidden, wanted, doubt)

    def add(knots: _Knots, x: Array, step: Array) -> tuple[_Knots, Integral]:
        found = evaluate(x)
        return with_knot(knots, x, jax.lax.stop_gradient(found[0]), step), found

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

    blank, none = jnp.zeros(capacity), jnp.zeros(capacity, int)
    start = _Knots(highest + blank, blank, none, none, jnp.ones(len(places), bool), zero, zero)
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


def _relative(values: Array, base: Array, is_below: Array) -> Array:
    """Each interval's value, less the highest `base` on its own side of 0."""
    below, above = (jnp.where(side, base, -jnp.inf).max() for side in (is_below, ~is_below))
    return values - jnp.where(is_below, below, above)


def _most_promising(
    value: Array, is_below: Array, rank: Array, is_hidden: Array, gain: Array
) -> tuple[Array, Array]:
    """The middle hidden peak of the interval that could rise highest, and whether it could count.

    At worst an interval's hidden peaks coincide, and each adds `gain` to the log density.
    """
    running = order.cumulative_sum(is_hidden.astype(float))
    totals = jnp.pad(running, (1, 0))[rank]
    count, base = jnp.diff(totals), jnp.maximum(value[:-1], value[1:])
    height = jnp.where(count > 0, _relative(base + gain * count, base, is_below), -jnp.inf)
    best = height.argmax()
    return (running < (totals[:-1] + count / 2)[best]).sum(), height[best] > 0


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
    share = _relative(mass, mass, x[:-1] < zero)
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
