"""Random perturbations of the data, for bootstraps and data perturbation.

The noise that a SNP gets depends on the key and on the SNP's rank in `canonical_order`, and is
signed like the value it perturbs. So padding, row order, allele coding and units change no draw.
"""

from collections.abc import Callable
from typing import Annotated, Any

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core import order
from mrjax.core.batching import divide_up, on_cpu, one_at_a_time
from mrjax.core.checks import InputError
from mrjax.core.contract import require_data
from mrjax.core.data import SummaryData
from mrjax.core.multi import MultiData
from mrjax.core.options import Count, Overlap, checked

_MAX_DRAWS = 1_000_000

Draws = Annotated[int, Count(2, _MAX_DRAWS)]
Key = Array | int | None

_DRAWS_PER_BLOCK = 128


def as_key(key: Key) -> Array:
    """A JAX key from a key, a seed, or None for seed 0."""
    seed = jnp.asarray(0 if key is None else key)
    is_seed = seed.ndim == 0 and jnp.issubdtype(seed.dtype, jnp.integer)
    if seed.shape == (2,) and seed.dtype == jnp.uint32:  # from jax.random.PRNGKey
        return jnp.asarray(jax.random.wrap_key_data(seed))
    if not is_seed and (seed.ndim or not jnp.issubdtype(seed.dtype, jax.dtypes.prng_key)):
        raise InputError(
            "key must be one JAX key or whole number. For one each, use mrjax.batch(..., keys=)."
        )
    return jax.random.key(seed) if is_seed else seed


def perturb(
    data: SummaryData, draws: int, key: Key = None, *, overlap: float | None = None
) -> SummaryData:
    """A batch of copies with bx* ~ N(bx, sx²) and by* ~ N(by, sy²): the draws that `cml` makes.

    `overlap` is the correlation of the two errors.
    """
    require_data(data, "perturb")
    if len(data.shape) > 1:
        raise InputError("perturb takes one data set.")
    draws = checked("draws", Annotated[int, Count(1, _MAX_DRAWS)], draws)
    overlap = checked("overlap", Overlap, overlap)
    bx, by = add_noise(data, perturbation_noise(as_key(key), data, draws), overlap)
    copies: SummaryData = jax.tree.map(lambda x: jnp.broadcast_to(x, (draws, *x.shape)), data)
    return copies.replace(beta_exposure=bx.T, beta_outcome=by.T)


def perturbation_noise(key: Array, data: SummaryData, draws: int) -> Array:
    """What `add_noise` takes, for rows in any order."""
    return normal_noise(key, data, 2, draws)[:, jnp.argsort(canonical_rows(data))]


def canonical_order(data: SummaryData) -> SummaryData:
    """The effects sorted by a score free of units and allele coding, masked rows last."""
    rows = canonical_rows(data)
    bx, sx, by, sy = (column[rows] for column in data.effects)
    return SummaryData(bx, sx, by, sy, mask=data.included[rows])


def canonical_rows(data: SummaryData) -> Array:
    """The row numbers of `canonical_order`."""
    bx, sx, by, sy = data.effects
    # Arbitrary weights, so that rounded tables with equal z-scores still have distinct scores.
    score = jnp.abs(bx / sx) + 0.618 * jnp.abs(by / sy) + 0.0271 * jnp.sign(bx) * jnp.sign(by)
    score += 0.0314 * sx / data.mean(sx) + 0.0141 * sy / data.mean(sy)
    return order.argsort(jnp.where(data.included, score, jnp.inf))


def normal_noise(key: Array, data: SummaryData | MultiData, per_snp: int, draws: int) -> Array:
    """N(0, 1) draws of shape (per_snp, snps, draws); more rows leave the first ones alone."""
    noise = jax.random.normal(key, (data.shape[-1], per_snp, draws), jnp.float64)
    return noise.swapaxes(0, 1).astype(data.beta_exposure.dtype)


def add_noise(
    data: SummaryData, noise: Array, overlap: Array | float | None = None
) -> tuple[Array, Array]:
    """bx* ~ N(bx, sx²) and by* ~ N(by, sy²) with correlation `overlap`, as (snps, draws)."""
    bx, sx, by, sy = data.effects
    x_sign = jnp.where(jnp.where(bx == 0, by, bx) < 0, -1, 1)
    y_sign = jnp.where(jnp.where(by == 0, bx, by) < 0, -1, 1)
    y_error = (y_sign * sy)[:, None] * noise[1]
    if overlap is not None:
        y_error = (1 - overlap**2) ** 0.5 * y_error + overlap * (x_sign * sy)[:, None] * noise[0]
    return bx[:, None] + (x_sign * sx)[:, None] * noise[0], by[:, None] + y_error


def drawn_rows(noise: Array, count: Array) -> Array:
    """N(0, 1) noise as draws, with replacement, from the first `count` rows."""
    return jnp.minimum((jax.scipy.special.ndtr(noise) * count).astype(count.dtype), count - 1)


def bootstrap(
    statistic: Callable[..., Any],
    data: SummaryData | MultiData,
    *arguments: Any,
    key: Key,
    draws: int,
    per_snp: int,
) -> tuple[Any, Any]:
    """`statistic(data, noise, *arguments)` at zero noise, and at each of `draws` draws of noise.

    The statistic takes noise of shape (per_snp, snps, lanes) and returns arrays of shape (lanes,).
    Draws come in blocks, which on a CPU run in turn: memory is of order SNPs + draws.
    """
    blocks = divide_up(draws + 1, _DRAWS_PER_BLOCK)
    lanes = divide_up(draws + 1, blocks)
    key = as_key(key)

    def draw(block: Array) -> Array:
        noise = normal_noise(jax.random.fold_in(key, block), data, per_snp, lanes)
        is_observed = (block == 0) & (jnp.arange(lanes) == 0)
        return jnp.where(is_observed[None, None, :], 0, noise)

    def run(block: Array) -> Any:
        # The condition always holds. It stops XLA drawing the noise afresh for each of its uses.
        zeros = jnp.zeros((per_snp, data.shape[-1], lanes), data.beta_exposure.dtype)
        noise = jax.lax.cond(block >= 0, draw, lambda _: zeros, block)
        return one_at_a_time(statistic)(data, noise, *arguments)

    numbers = jnp.arange(blocks)
    results = jax.lax.map(run, numbers) if on_cpu() else jax.vmap(run)(numbers)
    observed = jax.tree.map(lambda leaf: leaf[0, 0], results)
    return observed, jax.tree.map(lambda leaf: leaf.ravel()[1 : draws + 1], results)
