"""The one root finder: safeguarded Newton steps, with implicit gradients."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.sandwich import invert

Equations = Callable[[Array], Array]

_MAX_STEPS = 100
_FIRST_RADIUS = 2.0


class Root(NamedTuple):
    x: Array
    converged: Array


class _State(NamedTuple):
    x: Array
    radius: Array
    last_step: Array
    converged: Array
    steps: Array


def solve(equations: Equations, start: Array) -> Root:
    """Find the root of `equations` that lies downhill from `start`; see `newton`."""
    root = newton(equations, start)
    return Root(implicit(equations, root.x), root.converged)


def newton(equations: Equations, start: Array, lower: Sequence[float] = (-math.inf,)) -> Root:
    """Solve equations(x) = 0 for a short vector x ≥ `lower`, without a gradient.

    Each equation must fall through zero as its own coordinate rises, as a score does at a maximum,
    and each coordinate must be scaled so that 1 is a modest step. Where the Jacobian disagrees,
    coordinates move by the signs of their equations. Each has a trust radius that doubles while it
    holds the coordinate back and halves when the direction turns, which bisects where Newton's
    method would cycle. It never raises: failure is `converged` false.
    """
    precision = float(np.finfo(start.dtype).eps)

    def unfinished(state: _State) -> Array:
        return ~state.converged & (state.steps < _MAX_STEPS) & jnp.isfinite(state.x).all()

    def advance(state: _State) -> _State:
        jacobian, value = linearise(equations, state.x)
        inverse = invert(jacobian)
        falling = jnp.diag(jacobian) < 0
        alone = jnp.where(falling, -value / jnp.diag(jacobian), jnp.sign(value) * state.radius)
        trusted = (falling & (jnp.diag(inverse) < 0)).all()
        wanted = jnp.where(trusted, -(inverse * value[None, :]).sum(axis=1), alone)

        turn = wanted * state.last_step
        held_back = (turn > 0) & (jnp.abs(wanted) >= state.radius)
        radius = state.radius * jnp.where(turn < 0, 0.5, 1 + held_back)
        step = jnp.clip(wanted, -radius, radius)
        x = jnp.maximum(state.x + step, jnp.asarray(lower, start.dtype))
        # Convergence is quadratic, so a step this small leaves an error near rounding.
        converged = (jnp.abs(wanted) <= precision**0.45 + 8 * precision * jnp.abs(x)).all()
        state = _State(x, radius, jnp.where(turn < 0, 0, step), converged, state.steps + 1)
        return jax.lax.stop_gradient(state)

    start = jax.lax.stop_gradient(start)
    radius, still = jnp.full_like(start, _FIRST_RADIUS), jnp.zeros_like(start)
    end = jax.lax.while_loop(
        unfinished, advance, _State(start, radius, still, jnp.array(False), jnp.array(0))
    )
    return Root(end.x, end.converged)


def implicit(equations: Equations, root: Array) -> Array:
    """`root`, with the derivatives that the implicit function theorem gives it, up to the third.

    Each Newton step from a fixed root doubles the number of exact terms in its Taylor series.
    `lax.custom_root` is not used because its second derivatives are wrong inside `lax.map`.
    """

    @jax.jit
    def step(x: Array) -> Array:
        jacobian, value = linearise(equations, x)
        return x - (invert(jacobian) * value[None, :]).sum(axis=1)

    root = jax.lax.stop_gradient(root)
    return jnp.asarray(unless_differentiated(root, step(step(root))))


def dispersion_equation(ratio: Array, level: Array) -> Array:
    """For a `level` ≥ 0 of extra variance, which should bring a falling `ratio` of sums down to 1.

    It is log ratio, bent to have its root at 0 if the ratio is already below 1 there.
    """
    excess = jnp.log(ratio + 1e-15)
    return jnp.where(excess > -level, excess, -level)


def linearise(equations: Equations, x: Array) -> tuple[Array, Array]:
    """The Jacobian and the value, in one pass."""
    jacobian, value = jax.jacfwd(lambda x: (equations(x),) * 2, has_aux=True)(x)
    return jacobian, value


@jax.custom_jvp
def unless_differentiated(plain: Array, smooth: Array) -> Array:
    """`plain`, so that the compiler drops the work behind `smooth` if no derivative is wanted."""
    return plain


unless_differentiated.defjvp(lambda primals, tangents: (primals[1], tangents[1]))
