"""Global minimisation in one dimension, for objectives of bounded curvature.

If f″ ≤ 2 (kinks that point upwards are allowed) and x* is a global minimiser, then
f(x) ≤ f(x*) + (x − x*)² for every x. So a probe at x that comes out d above the best value yet seen
shows that no global minimiser lies within √d of x. The search walks along the interval, skipping
what each probe rules out, and repeats with finer steps on what is left. It is a covering method
in the manner of Breiman and Cutler (1993), and needs no starting values and no grid in the
user's units.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Minimum(NamedTuple):
    x: Array  # (objectives, *lanes)
    value: Array  # (objectives, *lanes)
    complete: Array  # false if the search ran out of probes


class _Walk(NamedTuple):
    at: Array  # the left edge of the next cell to probe
    open_from: Array  # the hull of the cells that this walk could not rule out
    open_to: Array
    x: Array
    value: Array
    probes: Array


def minimise(
    objectives: Callable[[Array], Array],
    low: Array,
    high: Array,
    tolerance: Array | float,
    slack: Callable[[Array, Array], Array] | None = None,
    max_probes: Array | int = 500_000,
    refinement: float = 6.0,
) -> Minimum:
    """Find each objective's least value on [low, high], to within `tolerance`, without a gradient.

    The limits may be arrays: independent problems ("lanes") that are searched in step.
    `objectives(x)` returns, on a new first axis, the values of one or more functions with f″ ≤ 2.
    `slack(values, error)` may give a wider tolerance to objectives that cannot matter, knowing
    that their minima lie in [values − error, values]. Each walk's cells are `refinement` times
    narrower than the last's.
    """
    low, high = jax.lax.stop_gradient((low, high))
    finest = 2 * jnp.sqrt(jnp.asarray(tolerance, low.dtype))
    finest = jnp.maximum(finest, 4 * np.finfo(low.dtype).eps * jnp.maximum(-low, high))
    objectives = jax.jit(objectives)  # traced once, for its shape and for the loop
    shape = jax.eval_shape(objectives, low).shape

    def refine(state: tuple[_Walk, Array]) -> tuple[_Walk, Array]:
        last, last_width = state
        width = jnp.maximum(last_width / refinement, finest)
        leeway = 0 if slack is None else slack(last.value, last_width**2 / 4)
        end = jnp.where(last_width > finest, last.open_to, -jnp.inf)

        def probe(walk: _Walk) -> _Walk:
            centre = walk.at + width / 2
            value = objectives(centre)
            better = (value < walk.value) & (walk.at < end)[None]
            reach = jnp.sqrt((jnp.maximum(value - walk.value, 0) + leeway).min(axis=0))
            is_open = (reach < width / 2) & (walk.at < end)
            walk = _Walk(
                at=jnp.where(walk.at < end, centre + jnp.maximum(reach, width / 2), walk.at),
                open_from=jnp.where(is_open, jnp.minimum(walk.open_from, walk.at), walk.open_from),
                open_to=jnp.where(is_open, jnp.minimum(walk.at + width, end), walk.open_to),
                x=jnp.where(better, centre[None], walk.x),
                value=jnp.where(better, value, walk.value),
                probes=walk.probes + 1,
            )
            return jax.lax.stop_gradient(walk)

        nowhere = jnp.full_like(low, jnp.inf)
        walk = jax.lax.while_loop(
            lambda walk: (walk.at < end).any() & (walk.probes < max_probes),
            probe,
            last._replace(at=last.open_from, open_from=nowhere, open_to=-nowhere),
        )
        return walk, width

    def unfinished(state: tuple[_Walk, Array]) -> Array:
        walk, width = state
        return ((width > finest) & (walk.open_from < walk.open_to)).any()

    # The first walk is one cell wide: it probes the middle of the interval.
    unknown = jnp.full(shape, np.finfo(low.dtype).max, low.dtype)
    start = _Walk(low, low, high, jnp.full_like(unknown, jnp.nan), unknown, jnp.array(0))
    width = refinement * jnp.maximum(high - low, finest)
    walk, _ = jax.lax.while_loop(unfinished, refine, (start, width))
    return Minimum(walk.x, walk.value, walk.probes < max_probes)
