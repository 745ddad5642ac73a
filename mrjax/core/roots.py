"""The best of an equation's roots in one dimension, where no objective or bound is known.

An equation is the slope of its own integral, whose peaks are the roots at which it falls. A walk
integrates it, with an estimate of the error, and repeats with finer steps over the peaks that may
be the highest. `search` is for objectives whose curvature is known.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_REFINEMENT = 4.0
_MAX_WALKS = 7
_MAX_PROBES = 200_000
_TIED_PROBES = 10_000  # peaks that this many probes cannot tell apart count as equal
_STRAIGHT = 0.1  # the bend, as a share of the fall, below which a step holds only one root
_ROUGH = 0.25
_ROUGH_STEPS = 5


class Bracket(NamedTuple):
    """A step in which the equation falls through zero, and about where; NaN if there is none."""

    low: Array
    x: Array
    high: Array


class _Probe(NamedTuple):
    at: Array
    value: Array
    trend: Array


class _Walk(NamedTuple):
    last: _Probe
    at: Array
    best: Bracket
    height: Array  # the integral from the best root, or NaN before the first
    doubt: Array  # its error, since the first root that may be the best
    open_from: Array  # the hull of the roots that may be the best
    open_to: Array
    settled: Array  # there is only one, and the equation is straight there
    probes: Array


def highest_root(
    equation: Callable[[Array], Array],
    stride: Callable[[Array], Array],
    low: Array,
    high: Array,
    is_simple: Array | bool = False,
) -> tuple[Bracket, Array]:
    """The root in [low, high] with the greatest integral, and whether the search was complete.

    `stride(x)` is a step from x that skips no feature of the equation; if it `is_simple`, no step
    holds two roots. Where it is not finite it has no root and adds nothing to the integral. There
    is no gradient.
    """
    low, high = jax.lax.stop_gradient((low, high))
    unknown, precision = jnp.full_like(low, jnp.nan), np.finfo(low.dtype).eps

    def refine(state: tuple[_Walk, Array]) -> tuple[_Walk, Array]:
        previous, fineness = state
        end = previous.open_to

        def probe(walk: _Walk) -> _Walk:
            step = jnp.maximum(fineness * stride(walk.at), 4 * precision * jnp.abs(walk.at))
            onward = jnp.where(walk.at < end, jnp.minimum(walk.at + step, end), jnp.inf)
            walk = _record(walk, equation(walk.at), is_simple)
            return jax.lax.stop_gradient(walk._replace(at=onward, probes=walk.probes + 1))

        start = jnp.maximum(previous.open_from, low)
        fresh = (unknown, unknown, unknown, unknown, jnp.array(True), previous.probes)
        walk = jax.lax.while_loop(
            lambda walk: (walk.at <= end) & (walk.probes < _MAX_PROBES),
            probe,
            _Walk(_Probe(start, unknown, unknown), start, previous.best, *fresh),
        )
        return walk._replace(open_to=jnp.minimum(walk.open_to, high)), fineness / _REFINEMENT

    def unfinished(state: tuple[_Walk, Array]) -> Array:
        walk, fineness = state
        return ~walk.settled & (fineness > _REFINEMENT**-_MAX_WALKS) & (walk.probes < _TIED_PROBES)

    nothing = _Probe(unknown, unknown, unknown), unknown, Bracket(unknown, unknown, unknown)
    whole = _Walk(*nothing, unknown, unknown, low, high, jnp.array(False), jnp.array(0))
    walk, _ = jax.lax.while_loop(unfinished, refine, (whole, jnp.ones_like(low)))
    return walk.best, walk.probes < _MAX_PROBES


def _record(walk: _Walk, value: Array, is_simple: Array | bool) -> _Walk:
    """Add the step that ends at `walk.at`, by the trapezoid rule."""
    last, width = walk.last, walk.at - walk.last.at
    fall = last.value - value
    bend = jnp.abs(fall + last.trend * width)
    error, area = (
        jnp.where(jnp.isfinite(part), part * width, 0) for part in (bend, value + fall / 2)
    )
    crosses = (last.value > 0) & (value <= 0) & jnp.isfinite(fall)
    share = last.value / fall
    peak, doubt = walk.height + last.value * share * width / 2, walk.doubt + error
    # Negated, so that all three hold for the first root, whose peak is NaN.
    may_win, wins, wins_clearly = (crosses & ~(peak <= bar) for bar in (-doubt, 0, doubt))
    bracket = Bracket(last.at, last.at + share * width, walk.at)
    # Where the equation is rough, the steps nearby may hide roots of their own.
    margin = width * jnp.where(is_simple | (bend <= _ROUGH * fall), 1, _ROUGH_STEPS)
    is_alone = wins_clearly & (is_simple | (bend <= _STRAIGHT * fall))
    return walk._replace(
        last=_Probe(walk.at, value, -fall / width),
        best=jax.tree.map(lambda new, old: jnp.where(wins, new, old), bracket, walk.best),
        height=jnp.where(wins, value * (1 - share) * width / 2, walk.height + area),
        doubt=jnp.where(wins_clearly, error, doubt),
        open_from=jnp.where(wins_clearly, last.at - margin, walk.open_from),
        open_to=jnp.where(may_win, walk.at + margin, walk.open_to),
        settled=jnp.where(may_win, is_alone, walk.settled),
    )
