"""Order statistics along the first axis. Every choice of sorting algorithm is made here.

Further axes are independent "lanes", such as bootstrap draws. XLA's CPU sort compares one pair of
numbers at a time, so with many lanes a sorting network, which moves whole rows, is several times
faster. Ranks carry no gradient; the values picked by them do.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.batching import on_cpu

_MIN_LANES_FOR_NETWORK = 8
_MAD_TO_SD = 1.4826


def sort(values: Array) -> Array:
    """The values in ascending order, without a gradient."""
    keys = _sort_keys(_keys(values))
    return jax.lax.bitcast_convert_type(_fold_sign(keys), values.dtype)


def argsort(values: Array) -> Array:
    """The rows in ascending order of value; values equal to about 11 digits stay in order."""
    return _sort_keys(_numbered_keys(values)) & _row_bits(values)


def smallest(values: Array, count: Array) -> Array:
    """A mask of the `count` smallest values, for 1 ≤ count ≤ rows. Ties go to the earlier row."""
    keys = _numbered_keys(values)
    last_row = _sort_keys(keys)[count - 1] & _row_bits(values)
    return keys <= pick(keys, last_row)[None]


def pick(values: Array, rows: Array) -> Array:
    """One row of `values` for each lane."""
    return jnp.take_along_axis(values, rows[None], axis=0, mode="clip")[0]


def cumulative_sum(values: Array, *, reverse: bool = False) -> Array:
    """Running totals down the rows, or up them."""
    if not on_cpu():
        return jax.lax.cumsum(values, reverse=reverse)
    start = jnp.zeros(values.shape[1:], values.dtype)
    return jax.lax.scan(lambda total, row: (total + row,) * 2, start, values, reverse=reverse)[1]


def ranking(values: Array, mask: Array | None = None) -> tuple[Array, Array]:
    """The rows in ascending order of value, those outside `mask` last, and the number inside."""
    mask = jnp.ones(len(values), bool) if mask is None else mask
    return argsort(jnp.where(_down(mask, values), values, jnp.inf)), mask.sum()


def median(values: Array, mask: Array | None = None) -> Array:
    """The median of the rows in `mask`."""
    rows, count = ranking(values, mask)
    return (pick(values, rows[(count - 1) // 2]) + pick(values, rows[count // 2])) / 2


def mad(values: Array, mask: Array | None = None) -> Array:
    """The median absolute deviation, scaled to estimate a normal standard deviation."""
    rows, count = ranking(values, mask)
    return mad_of_sorted(jnp.take_along_axis(values, rows, axis=0, mode="clip"), count)


def mad_of_sorted(ranked: Array, count: Array) -> Array:
    """`mad` of the first `count` rows, with no second sort.

    The k + 1 values nearest the median are neighbours, so the deviation of rank k is the least,
    over all runs of k + 1 rows, of the larger deviation at a run's two ends.
    """
    low, high = (count - 1) // 2, count // 2
    deviations = jnp.abs(ranked - (ranked[low] + ranked[high])[None] / 2)
    inside = jnp.where(_down(jnp.arange(len(ranked)) < count, ranked), deviations, jnp.inf)
    longer = jnp.concatenate([inside, jnp.full_like(inside[: len(inside) // 2], jnp.inf)])

    def of_rank(k: Array) -> Array:
        return jnp.maximum(inside, jax.lax.dynamic_slice_in_dim(longer, k, len(inside))).min(axis=0)

    return _MAD_TO_SD * (of_rank(low) + of_rank(high)) / 2


def _down(flags: Array, values: Array) -> Array:
    """One flag for each row, for every lane of `values`."""
    return flags.reshape(-1, *[1] * (values.ndim - 1))


def _keys(values: Array) -> Array:
    """Integers in the same order as the floats; they compare several times faster."""
    integer = jnp.int64 if values.dtype == jnp.float64 else jnp.int32
    return _fold_sign(jax.lax.bitcast_convert_type(jax.lax.stop_gradient(values), integer))


def _fold_sign(bits: Array) -> Array:
    limits = np.iinfo(bits.dtype)
    return bits ^ ((bits >> (limits.bits - 1)) & limits.max)


def _row_bits(values: Array) -> int:
    return (1 << max(len(values).bit_length(), 16)) - 1


def _numbered_keys(values: Array) -> Array:
    """Keys whose lowest bits are the row number, so that one sort gives the order too.

    Rounding to the nearest keeps a value that is 1 ulp from a round number tied with it.
    """
    low = _row_bits(values)
    rows = jax.lax.broadcasted_iota(jnp.int64, values.shape, 0)
    return (_keys(values.astype(jnp.float64)) + low // 2) & ~low | rows


def _sort_keys(keys: Array) -> Array:
    if not on_cpu() or math.prod(keys.shape[1:]) < _MIN_LANES_FOR_NETWORK or len(keys) < 2:
        return jax.lax.sort(keys, dimension=0, is_stable=False)

    def exchange(keys: Array, partners: Array) -> Array:
        # The later row of a pair wants the maximum, which is the minimum with all bits flipped.
        later = partners < jnp.arange(len(keys), dtype=partners.dtype)
        flip = -later.astype(keys.dtype).reshape(-1, *[1] * (keys.ndim - 1))
        others = keys.at[partners].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return jnp.minimum(keys ^ flip, others ^ flip) ^ flip

    def two_stages(keys: Array, partners: Array) -> tuple[Array, None]:
        # The condition always holds. It stops XLA fusing the stages, so that they write to each
        # other's buffers with no copy in between.
        always = partners[0, 0] >= 0
        halfway = jax.lax.cond(always, exchange, lambda k, _: jnp.zeros_like(k), keys, partners[0])
        return exchange(halfway, partners[1]), None

    stages = jnp.asarray(_network(len(keys)).reshape(-1, 2, len(keys)))
    return jax.lax.scan(two_stages, keys, stages)[0]


def _network(size: int) -> np.ndarray:
    """Each row's partner at each stage of Batcher's merge exchange, in an even number of stages."""
    rows = np.arange(size, dtype=np.int32)
    powers = [1 << shift for shift in reversed(range((size - 1).bit_length()))]
    stages = []
    for bit in powers:
        for side, distance in [(0, bit)] + [(bit, power - bit) for power in powers if power > bit]:
            earlier = rows[(rows & bit == side) & (rows + distance < size)]
            partners = rows.copy()
            partners[earlier], partners[earlier + distance] = earlier + distance, earlier
            stages.append(partners)
    return np.array(stages + [rows] * (len(stages) % 2))
