"""Running one estimator over many data sets."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData, is_traced
from mrjax.core.genome_wide import MIN_SNPS
from mrjax.core.ld import unlabelled
from mrjax.core.multi import MultiData
from mrjax.core.options import Static, split_options, unwrap
from mrjax.core.sample import Sample

Result = TypeVar("Result")
Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# SNPs, summed over data sets, in one `vmap`: what fits a core's cache, or fills an accelerator.
_CPU_CHUNK_SNPS = 2**13
_ACCELERATOR_CHUNK_SNPS = 2**18
_MAX_CHUNKS_PER_TASK = 64
_ALIGNED_ROWS = 8  # JAX copies a slice unless it starts at a multiple of 64 bytes


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def count_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread(condition: bool) -> AbstractContextManager[Any]:
    """For matrix work with a thread on every core, beside which BLAS's own threads crawl."""
    return _blas().limit(limits=1) if condition else nullcontext()


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads the LAPACK that JAX calls)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def batch(
    estimator: Callable[..., Result],
    data: SummaryData | MultiData | Sample,
    *,
    keys: Array | None = None,
    chunk_size: int | None = None,
    **options: Any,
) -> Result:
    """Apply `estimator(member, **options)` to each data set along the first axis of `data`.

    This is `jax.vmap` in chunks of `chunk_size` data sets, so that working memory does not grow
    with the batch, spread over every core or device. Each member gets the result of a single
    call. Random methods share one key unless `keys` holds one for each member. An option that is
    itself a batch like `data`, such as `outcome_sample`, is mapped over with it.
    """
    axes = 2 if isinstance(data, Sample) else 1
    if not isinstance(data, SummaryData | MultiData | Sample) or len(data.shape) <= axes:
        raise InputError("batch needs stacked data sets: join them with mrjax.stack([...]).")
    count = data.shape[0]
    estimator, options = unwrap(estimator, options)
    unlabelled(options.get("ld"))
    keys = None if keys is None else jnp.asarray(keys)
    if keys is not None and keys.shape[:1] != (count,):
        raise InputError(f"keys needs one key for each of the {count} data sets.")
    if chunk_size is None:
        chunk_size = chunk_for(int(np.prod(data.shape[1:])))
    elif chunk_size < 1:
        raise InputError(f"chunk_size must be at least 1; got {chunk_size}.")
    alike = [name for name, value in options.items() if type(value) is type(data)]
    own = {name: options.pop(name) for name in alike if options[name].shape[:-axes][:1] == (count,)}
    own |= {} if keys is None else {"key": keys}
    return spread(estimator, data, own, options, chunk_size)


def chunk_for(snps: int) -> int:
    """How many data sets of this size to fit in one `vmap`."""
    return max(1, (_CPU_CHUNK_SNPS if on_cpu() else _ACCELERATOR_CHUNK_SNPS) // snps)


def spread(
    estimator: Callable[..., Result],
    data: SummaryData | MultiData | Sample | Array,
    own_options: dict[str, Array],
    options: dict[str, Any],
    chunk_size: int,
) -> Result:
    """`batch` without its checks: each member of `data` also gets its row of `own_options`."""
    count = data.shape[0]
    estimator, options = unwrap(estimator, options)
    traced, static = split_options(options)
    members = (data, own_options)

    if is_traced((members, traced)):
        even = even_share(count, chunk_size)
        chunked = _map_chunks(members, traced, estimator, static, even)
        return cast(Result, chunked)

    devices = jax.local_devices()
    workers = count_cores() if on_cpu() else len(devices)
    tasks = workers * divide_up(count, workers * chunk_size * _MAX_CHUNKS_PER_TASK)
    stride = divide_up(count, tasks)
    if stride > 8 * _ALIGNED_ROWS:
        stride = _ALIGNED_ROWS * divide_up(stride, _ALIGNED_ROWS)
    chunk_size = even_share(stride, chunk_size)
    length = min(count, chunk_size * divide_up(stride, chunk_size))
    members = jax.tree.map(lambda leaf: leaf if _is_key(leaf) else np.asarray(leaf), members)

    def run(start: int) -> Any:
        # Tasks overlap, so that all share one compiled program.
        first = min(start, count - length)
        part = jax.tree.map(lambda leaf: leaf[first : first + length], members)
        placed = jax.device_put((part, traced), devices[start // stride % len(devices)])
        result = _map_chunks(*placed, estimator, static, chunk_size)
        return jax.tree.map(lambda leaf: np.asarray(leaf)[start - first :][:stride], result)

    has_ld = options.get("ld") is not None or getattr(data, "ld", None) is not None
    is_genome = isinstance(data, SummaryData) and data.shape[-1] >= MIN_SNPS  # CAUSE's mixture
    with one_blas_thread(has_ld or is_genome), ThreadPoolExecutor(workers) as pool:
        parts = list(pool.map(run, range(0, count, stride)))
    return cast(Result, jax.device_put(jax.tree.map(lambda *rows: np.concatenate(rows), *parts)))


def one_at_a_time(kernel: Kernel) -> Kernel:
    """Under `vmap` on a CPU, run `kernel` on each member in turn.

    For kernels that already fill the vector units with their own draws: the working set stays in
    cache, no loop waits for another member, and draws made outside are made once for all. Every
    array must be passed as an argument. Derivatives are those of the plain kernel.
    """

    def tied(*arguments: Any) -> Any:
        # A derivative rule must be batched as its function is: every output by every argument.
        tie = jnp.stack([jnp.any(leaf) for leaf in jax.tree.leaves(arguments)]).any()
        return jax.tree.map(lambda leaf: jnp.where(tie, leaf, leaf), kernel(*arguments))

    sequential = jax.custom_jvp(jax.custom_batching.sequential_vmap(kernel))
    sequential.defjvp(lambda primals, tangents: jax.jvp(tied, primals, tangents))
    return cast(Kernel, sequential) if on_cpu() else kernel


def differentiable_if(condition: Array, tree: Result) -> Result:
    """`tree`, with no gradient unless `condition`: a discarded NaN would otherwise reach it."""

    def guarded(leaf: Array) -> Array:
        return jnp.where(condition, leaf, jax.lax.stop_gradient(leaf)) if is_real(leaf) else leaf

    return cast(Result, jax.tree.map(guarded, tree))


def is_real(leaf: Array) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.floating)


@jax.custom_batching.custom_vmap
def in_any_member(flag: Array) -> Array:
    """`flag`; under `vmap`, whether it holds for any member. A `lax.cond` on it stays a branch."""
    return flag


in_any_member.def_vmap(lambda _size, _batched, flags: (in_any_member(flags.any(axis=0)), False))


@functools.partial(jax.jit, static_argnames=("estimator", "static", "chunk_size"))
def _map_chunks(
    members: tuple[SummaryData | Array, dict[str, Array]],
    traced: dict[str, Any],
    estimator: Callable[..., Any],
    static: Static,
    chunk_size: int,
) -> Any:
    def one(member: tuple[SummaryData, dict[str, Array]]) -> Any:
        return estimator(member[0], **(traced | dict(static) | member[1]))

    count = members[0].shape[0]
    if count % chunk_size:  # repeat the last member rather than compile a second, shorter chunk
        rows = np.minimum(np.arange(chunk_size * divide_up(count, chunk_size)), count - 1)
        members = jax.tree.map(lambda leaf: leaf[rows], members)
    # XLA's sums are several times slower beside a batch axis of length 1 than with none.
    results = jax.lax.map(one, members, batch_size=chunk_size if chunk_size > 1 else None)
    return jax.tree.map(lambda leaf: leaf[:count], results)


def divide_up(total: int, part: int) -> int:
    return -(-total // part)


def even_share(total: int, most: int) -> int:
    """The size of the fewest equal shares of `total` that are no larger than `most`."""
    return divide_up(total, divide_up(total, most))


def _is_key(leaf: Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
