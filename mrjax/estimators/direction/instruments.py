"""Choosing each direction's instruments, as masks."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from mrjax.core.contract import conclude
from mrjax.core.data import SummaryData, is_traced, standard_size
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.profile import Profile
from mrjax.estimators.bayesian.posterior import Posterior
from mrjax.estimators.direction.correlations import to_correlations

# Each length compiles a program of its own, which only a long table repays.
_ROWS_WORTH_GATHERING = 1000
_LEAST_LENGTH = 128


def is_significant(beta: Array, se: Array, p_threshold: Array | float) -> Array:
    """Whether the two-sided normal p-value of beta/se is below the threshold."""
    return jnp.abs(beta) > -ndtri(p_threshold / 2) * se


def screened(data: SummaryData, for_x: Array, for_y: Array) -> tuple[Array, Array]:
    """Leave a SNP chosen for both traits only to the one it correlates with more strongly.

    A SNP that reaches Y only through X has |ry| = |κ rx| < |rx| (Xue and Pan 2022).
    """
    rx, _, ry, _ = jax.lax.stop_gradient(to_correlations(data)).effects
    nearer_x = jnp.abs(rx) >= jnp.abs(ry)
    return for_x & (nearer_x | ~for_y), for_y & ~(nearer_x & for_x)


def choose_instruments(
    data: SummaryData, p_threshold: Array | float, screen: bool
) -> tuple[Array, Array]:
    """The instruments for the exposure and for the outcome.

    A row with impossible values is in both, so that it fails their fits instead of vanishing.
    """
    bx, sx, by, sy = data.effects
    for_x, for_y = is_significant(bx, sx, p_threshold), is_significant(by, sy, p_threshold)
    if screen:
        for_x, for_y = screened(data, for_x, for_y)
    return data.included & (for_x | ~data.sound), data.included & (for_y | ~data.sound)


def rows_needed(mask: Array) -> int | None:
    """A length to gather the true rows into, or None if the mask is short or not yet known."""
    if is_traced(mask) or mask.shape[-1] <= _ROWS_WORTH_GATHERING:
        return None
    return standard_size(max(int(mask.sum(axis=-1).max()), _LEAST_LENGTH))


def on_instruments(
    data: SummaryData, *, method: Callable[..., Any], size: int | None, **options: Any
) -> Any:
    """`method` on the included rows alone, of which there may be at most `size`.

    Its cost then follows the instruments, not the table. Per-row results return to their places.
    An `Estimate` that is not finite gets a status, whoever wrote the method.
    """
    status = Status.TOO_FEW_SNPS.unless(data.n_snps > 0)
    if size is None or size >= data.shape[0]:
        result = method(data, **options)
    else:
        rows, few = gather(data, size)

        def scatter(leaf: Any) -> Any:
            if _is_curve(leaf) or jnp.shape(leaf) != (size,):
                return leaf
            return jnp.zeros(data.shape, leaf.dtype).at[rows].set(leaf, mode="drop")

        result = jax.tree.map(scatter, method(few, **options), is_leaf=_is_curve)
        status = first_failure(status, Status.TOO_MANY_SNPS.unless(data.n_snps <= size))
    return conclude(result, data.n_snps, status) if isinstance(result, Estimate) else result


def _is_curve(node: Any) -> bool:
    """Its arrays run over effects, not rows, even if they happen to be as long."""
    return isinstance(node, Profile | Posterior)


def gather(data: SummaryData, size: int) -> tuple[Array, SummaryData]:
    """The numbers of the first `size` included rows, and those rows, padded."""
    rows = jnp.flatnonzero(data.included, size=size, fill_value=data.shape[0])
    take = partial(jnp.take, indices=rows, mode="clip")

    def shortened(leaf: Array) -> Array:
        return reduce(lambda part, axis: take(part, axis=axis), range(leaf.ndim), leaf)

    few = jax.tree.map(shortened, data)
    return rows, few.replace(mask=rows < data.shape[0])
