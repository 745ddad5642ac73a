"""Maximising a log-likelihood with optax's L-BFGS, at one evaluation for each turn of one loop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

Objective = Callable[[Array], Array]

_MEMORY = 16
_LONGEST_STEP = 1.0  # in any coordinate
_SUFFICIENT, _FLATTENED = 1e-4, 0.9  # Wolfe's conditions
_SHORTEST_BRACKET = 1e-6


class Summit(NamedTuple):
    x: Array
    value: Array
    converged: Array


class _Line(NamedTuple):
    """A search along `direction`, from `origin`; both are in the units of the basis."""

    origin: Array
    value: Array
    direction: Array
    slope: Array
    memory: Any
    length: Array
    bracket: Array


def climb(
    objective: Objective, start: Array, basis: Array, limits: tuple[Array | float, int]
) -> Summit:
    """Ascend along the columns of `basis`. `limits` are the least gain and the most evaluations.

    Steps are bisected until they meet Wolfe's conditions. optax's own line search nests three
    loops, each with a copy of the objective, which compiles slowly and idles a batch of starts.
    """
    import optax

    lbfgs, (tolerance, most) = optax.scale_by_lbfgs(_MEMORY), limits

    def unfinished(state: tuple[_Line, Array]) -> Array:
        line, evaluations = state
        return ~finished(line) & (evaluations < jnp.where(line.value > -jnp.inf, most, 1))

    def finished(line: _Line) -> Array:
        is_stuck = line.bracket[1] - line.bracket[0] < _SHORTEST_BRACKET * line.length
        return ((line.slope < tolerance) | is_stuck) & (line.value > -jnp.inf)

    def advance(state: tuple[_Line, Array]) -> tuple[_Line, Array]:
        line, evaluations = state
        at = line.origin + line.length * line.direction
        value, gradient = jax.value_and_grad(lambda u: objective(start + basis @ u))(at)
        slope = gradient @ line.direction
        rose = (value >= line.value + _SUFFICIENT * line.length * line.slope) & jnp.isfinite(slope)
        bracket = line.bracket.at[jnp.where(rose, 0, 1)].set(line.length)
        length = jnp.where(jnp.isinf(bracket[1]), 4 * line.length, bracket.mean())
        retried = line._replace(length=length, bracket=bracket)

        downhill, memory = lbfgs.update(-gradient, line.memory, at)
        length = jnp.minimum(1, _LONGEST_STEP / jnp.abs(basis @ downhill).max())
        turned = _Line(at, value, -downhill, -gradient @ downhill, memory, length, unbounded)
        accepted = rose & (slope <= _FLATTENED * line.slope)
        line = jax.tree.map(lambda a, b: jnp.where(accepted, a, b), turned, retried)
        return line, evaluations + 1

    zeros, unbounded = jnp.zeros_like(start), jnp.array([0, jnp.inf])
    first = _Line(
        zeros, jnp.array(-jnp.inf), zeros, zeros[0], lbfgs.init(zeros), zeros[0], unbounded
    )
    end, _ = jax.lax.while_loop(unfinished, advance, (first, jnp.array(0)))
    return Summit(start + basis @ end.origin, end.value, finished(end))


def natural_basis(objective: Objective, at: Array, free: Array) -> Array:
    """Directions among the `free` coordinates along which `objective` has a curvature of about 1.

    The Hessian comes from differences of gradients, which is all that a preconditioner needs.
    """
    step = 1e-6
    moves = step * jnp.eye(len(at) + 1, len(at))
    gradients = jax.lax.map(jax.grad(objective), at[None] + moves)
    hessian = (gradients[:-1] - gradients[-1:]) / step * jnp.outer(free, free)
    curvatures, axes = jnp.linalg.eigh(hessian)
    return jnp.where(free[:, None], axes * jax.lax.rsqrt(jnp.abs(curvatures) + 0.1)[None], 0)
