"""The three programs behind every sensitivity analysis: derivatives, refits and sweeps.

Each takes `numbers(data)`, which gives a vector that starts with the estimate and its standard
error, and holds one copy of it, so that it compiles in little more time than one fit.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.checks import EFFECTS
from mrjax.core.data import SummaryData

Numbers = Callable[[SummaryData], Array]


def derivatives(numbers: Numbers, data: SummaryData) -> Array:
    """∂(beta, se)/∂(bx, sx, by, sy), of shape (2, 4, snps)."""

    def at(effects: Array) -> Array:
        return numbers(data.replace(**dict(zip(EFFECTS, effects, strict=True))))[:2]

    def along(cell: Array) -> Array:
        direction = jnp.zeros_like(effects).ravel().at[cell].set(1).reshape(effects.shape)
        return jnp.asarray(jax.jvp(at, (effects,), (direction,))[1])

    effects = jnp.stack(data.effects)
    try:
        return jnp.asarray(jax.jacrev(at)(effects))
    except ValueError:  # a `while_loop` has only forward derivatives, which take a pass each
        return jnp.reshape(jax.lax.map(along, jnp.arange(effects.size)).T, (2, *effects.shape))


def refits(
    numbers: Numbers, data: SummaryData, masks: Array, outcomes: Array, count: Array
) -> Array:
    """`numbers` with each of the first `count` rows of `masks` and of outcome effects; then NaN."""

    @jax.jit  # traced once, for its shape and for the loop
    def one(mask: Array, outcome: Array) -> Array:
        return numbers(data.replace(mask=mask, beta_outcome=outcome))

    def fill(row: Array, table: Array) -> Array:
        return table.at[row].set(one(masks[row], outcomes[row]))

    first = jax.eval_shape(one, masks[0], outcomes[0])
    empty = jnp.full((len(masks), *first.shape), jnp.nan, first.dtype)
    return jnp.asarray(jax.lax.fori_loop(0, count, fill, empty))


def sweep(numbers: Callable[[Array], Array], values: Array) -> tuple[Array, Array]:
    """`numbers(value)` and its derivative at each of the values of an option."""

    def one(value: Array) -> tuple[Array, Array]:
        return jax.jvp(numbers, (value,), (jnp.ones_like(value),))[:2]

    rows, slopes = jax.lax.map(one, values)
    return rows, slopes
