"""The search for the likelihood's maxima, and the block jackknife around the highest."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.batching import divide_up, on_cpu
from mrjax.estimators.lhc.climbing import Summit, climb, natural_basis
from mrjax.estimators.lhc.independent import Cells
from mrjax.estimators.lhc.linked import Grid
from mrjax.estimators.lhc.model import Components, from_coordinates

# The gain in log-likelihood at which to stop, and the most evaluations.
_SEARCH, _POLISH, _REFIT = (1e-4, 150), (1e-7, 300), (1e-5, 100)
_NEAR, _SHARE_OF_DEFICIT = 20.0, 1e-4  # a summit far below the best is polished less
_SAME_HEIGHT, _SAME_EFFECT = 0.1, 0.02
_LANES = 10


class Likelihood(NamedTuple):
    """A summary of the SNPs and its table, and the log-likelihood `at` coordinates."""

    summary: Cells | Grid
    table: Array
    signal: Array
    whitening: Array

    def at(self, x: Array) -> Array:
        return self.of(from_coordinates(x, self.signal))

    def of(self, model: Components) -> Array:
        return self.summary.log_likelihood(model.mapped(self.whitening), self.table)

    def lanes(self, count: int) -> int | None:
        """How many climbs go together. On a CPU one set of FFTs already fills the cache."""
        if not on_cpu():
            return count
        return None if isinstance(self.summary, Grid) else _divisor(count, _LANES)


def search(
    rough: Likelihood,
    fine: Likelihood,
    starts: Array,
    steps: Array,
    effects: Callable[[Array], Array],
) -> tuple[Summit, Array, Array]:
    """The summits, best first; how many starts led to each, 0 for a repeat; a basis at the best.

    Every start climbs the `rough` likelihood, and each distinct end then the `fine` one. `steps`
    are of about equal effect in each coordinate, and 0 where it is fixed.
    """
    free = steps > 0
    one = partial(climb, rough.at, basis=jnp.diag(steps), limits=_SEARCH)
    summits = jax.lax.map(one, starts, batch_size=rough.lanes(len(starts)))
    summits, counts = _merge_repeats(summits, jnp.ones(len(starts), int), effects)

    def polished(summit: Summit) -> tuple[Summit, Array]:
        basis, (tolerance, most) = natural_basis(fine.at, summit.x, free), _POLISH
        slack = _SHARE_OF_DEFICIT * jnp.maximum(summits.value[0] - summit.value - _NEAR, 0)
        return climb(fine.at, summit.x, basis, (tolerance + slack, most)), basis

    def unless_repeated(entry: tuple[Summit, Array]) -> Any:
        skipped = entry[0]._replace(value=jnp.array(-jnp.inf)), jnp.eye(len(free))
        return jax.lax.cond(entry[1] > 0, polished, lambda _: skipped, entry[0])

    tops, bases = jax.lax.map(unless_repeated, (summits, counts))
    return *_merge_repeats(tops, counts, effects), bases[jnp.argmax(tops.value)]


def _merge_repeats(
    summits: Summit, counts: Array, effects: Callable[[Array], Array]
) -> tuple[Summit, Array]:
    """The summits, best first, with each one's count given to the best of those that it repeats.

    A climb that is still creeping along a ridge has converged if one that it repeats has.
    """
    heights, slopes = summits.value, jax.vmap(effects)(summits.x)
    is_near = (jnp.abs(slopes[:, None] - slopes[None]) <= _SAME_EFFECT).all(axis=-1)
    is_same = is_near & (jnp.abs(heights[:, None] - heights[None]) <= _SAME_HEIGHT)
    leader = jnp.argmax(
        jnp.where(is_same | np.eye(len(counts), dtype=bool), heights[None], -jnp.inf), 1
    )
    counts = jnp.zeros_like(counts).at[leader].add(counts)
    summits = summits._replace(converged=summits.converged.at[leader].max(summits.converged))
    order = jnp.argsort(jnp.where(counts > 0, -heights, jnp.inf))
    return jax.tree.map(lambda leaf: leaf[order], summits), counts[order]


def jackknife(
    likelihood: Likelihood, included: Array, best: Array, basis: Array, blocks: int, wanted: Array
) -> Array:
    """The maximum nearest to `best` without each of `blocks` equal runs of the included SNPs.

    Unless they are `wanted`, all stay at `best`.
    """
    count = included.sum()
    places = jnp.flatnonzero(included, size=len(included))
    steps = np.arange(divide_up(len(included), blocks))

    def without(block: Array) -> Array:
        ranks = block * count // blocks + steps
        own = likelihood.summary.table(places[ranks], ranks < (block + 1) * count // blocks)
        return climb(
            likelihood._replace(table=likelihood.table - own).at, best, basis * wanted, _REFIT
        ).x

    refits: Array = jax.lax.map(without, np.arange(blocks), batch_size=likelihood.lanes(blocks))
    return refits


def evidence(likelihood: Likelihood, best: Summit, groups: Array, polygenic: float) -> Array:
    """The log-likelihood that is lost if each group of components gets the `polygenic` share.

    Such components are about normal, so the data show only the sum of their covariances.
    """
    model = from_coordinates(best.x, likelihood.signal)

    def spread_out(group: Array) -> Array:
        return likelihood.of(model._replace(shares=jnp.maximum(model.shares, group * polygenic)))

    return jnp.asarray(best.value - jax.lax.map(spread_out, groups))


@jax.custom_jvp
def with_derivatives(best: Array, likelihood: Likelihood, table: Array, free: Array) -> Array:
    """The maximum `best`, whose derivative by the table is the implicit function theorem's."""
    return best


@with_derivatives.defjvp
def _implicit(
    primals: tuple[Array, Likelihood, Array, Array],
    tangents: tuple[Array, Likelihood, Array, Array],
) -> tuple[Array, Array]:
    best, likelihood, table, free = primals

    def score(x: Array, table: Array) -> Array:
        return free * jnp.asarray(jax.grad(likelihood._replace(table=table).at)(x))

    pull = jax.jvp(partial(score, best), (table,), (tangents[2],))[1]
    hessian = jax.jacfwd(score)(best, table) * free[None]
    return best, -jnp.linalg.pinv(hessian, hermitian=True) @ pull


def _divisor(count: int, most: int) -> int:
    """A batch size that leaves no remainder, which would be compiled separately."""
    return max(size for size in range(1, most + 1) if count % size == 0)
