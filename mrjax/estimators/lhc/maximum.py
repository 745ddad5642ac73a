"""The search for the likelihood's maxima, and the block jackknife around the highest."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.batching import on_cpu
from mrjax.estimators.lhc.climbing import Objective, Summit, climb, natural_basis
from mrjax.estimators.lhc.independent import Cells
from mrjax.estimators.lhc.linked import Grid
from mrjax.estimators.lhc.model import Components, from_coordinates

# The gain in log-likelihood at which to stop, and the most evaluations.
_SEARCH, _POLISH, _REFIT = (1e-4, 150), (1e-7, 300), (1e-5, 100)
_SAME_HEIGHT, _SAME_EFFECT = 0.1, 0.02
_LANES = 10


class Likelihood(NamedTuple):
    """A summary of the SNPs, and the log-likelihood of any of its tables at given coordinates."""

    summary: Cells | Grid
    signal: Array
    whitening: Array

    def model(self, x: Array) -> Components:
        return from_coordinates(x, self.signal)

    def of(self, table: Array) -> Objective:
        return lambda x: self.summary.log_likelihood(self.model(x).mapped(self.whitening), table)

    def lanes(self, count: int) -> int | None:
        """How many climbs go together. On a CPU one set of FFTs already fills the cache."""
        if not on_cpu():
            return count
        return None if isinstance(self.summary, Grid) else _divisor(count, _LANES)


def search(likelihood: Likelihood, table: Array, starts: Array, basis: Array) -> Summit:
    """The end of a rough climb from each start."""
    one = partial(climb, likelihood.of(table), basis=basis, limits=_SEARCH)
    summits: Summit = jax.lax.map(one, starts, batch_size=likelihood.lanes(len(starts)))
    return summits


def merge_repeats(
    summits: Summit, counts: Array, effects: Callable[[Array], Array]
) -> tuple[Summit, Array]:
    """The summits, best first, with each one's count given to the best of those that it repeats."""
    heights = jnp.where(counts > 0, summits.value, -jnp.inf)
    slopes = jax.vmap(effects)(summits.x)
    is_near = (jnp.abs(slopes[:, None] - slopes[None]) <= _SAME_EFFECT).all(axis=-1)
    is_same = is_near & (jnp.abs(heights[:, None] - heights[None]) <= _SAME_HEIGHT)
    leader = jnp.argmax(jnp.where(is_same | np.eye(len(counts), dtype=bool), heights[None], -jnp.inf), 1)
    counts = jnp.zeros_like(counts).at[leader].add(counts)
    order = jnp.argsort(jnp.where(counts > 0, -heights, jnp.inf))
    return jax.tree.map(lambda leaf: leaf[order], summits), counts[order]


def polish(objective: Objective, summits: Summit, wanted: Array, free: Array) -> tuple[Summit, Array]:
    """The `wanted` summits, climbed to the top of `objective`, and a natural basis near each."""

    def climbed(summit: Summit) -> tuple[Summit, Array]:
        basis = natural_basis(objective, summit.x, free)
        return climb(objective, summit.x, basis, _POLISH), basis

    def one(entry: tuple[Summit, Array]) -> tuple[Summit, Array]:
        unchanged = entry[0], jnp.zeros((len(free), len(free)))
        return jax.lax.cond(entry[1], climbed, lambda _: unchanged, entry[0])

    return jax.lax.map(one, (summits, wanted))


def jackknife(
    likelihood: Likelihood, table: Array, included: Array, best: Array, basis: Array, blocks: int
) -> Summit:
    """The maximum nearest to `best` without each of `blocks` equal runs of the included SNPs."""
    count = included.sum()
    places = jnp.flatnonzero(included, size=len(included))
    steps = np.arange(-(-len(included) // blocks))

    def without(block: Array) -> Summit:
        ranks = block * count // blocks + steps
        own = likelihood.summary.table(places[ranks], ranks < (block + 1) * count // blocks)
        return climb(likelihood.of(table - own), best, basis, _REFIT)

    refits: Summit = jax.lax.map(without, np.arange(blocks), batch_size=likelihood.lanes(blocks))
    return refits


def jackknife_se(refits: Array) -> Array:
    return jnp.sqrt((len(refits) - 1) * refits.var())


def count_jumps(refits: Array) -> Array:
    """The size of the smaller cluster, if the widest gap among the refits is over two of the
    standard errors that the clusters' own spread gives; otherwise 0."""
    ordered = jnp.sort(refits)
    gaps = jnp.diff(ordered)
    is_low = np.arange(len(refits)) <= jnp.argmax(gaps)
    centred = ordered - jnp.where(is_low, ordered.mean(where=is_low), ordered.mean(where=~is_low))
    smaller = jnp.minimum(is_low.sum(), (~is_low).sum())
    return jnp.where(gaps.max() > 2 * jackknife_se(centred), smaller, 0)


@jax.custom_jvp
def with_derivatives(best: Array, likelihood: Likelihood, table: Array, free: Array) -> Array:
    """The maximum `best`, whose derivative by the table is the implicit function theorem's."""
    return best


@with_derivatives.defjvp
def _implicit(
    primals: tuple[Array, Likelihood, Array, Array], tangents: tuple[Array, Likelihood, Array, Array]
) -> tuple[Array, Array]:
    best, likelihood, table, free = primals
    pull = jax.jvp(lambda table: jax.grad(likelihood.of(table))(best), (table,), (tangents[2],))[1]
    hessian = jax.hessian(likelihood.of(table))(best) * jnp.outer(free, free)
    return best, -jnp.linalg.pinv(hessian, hermitian=True) @ pull


def _divisor(count: int, most: int) -> int:
    """A batch size that leaves no remainder, which would be compiled separately."""
    return max(size for size in range(1, most + 1) if count % size == 0)
