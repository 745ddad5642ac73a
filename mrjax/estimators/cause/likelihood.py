"""Sums over the instruments on a grid of θ, θ + η and q.

A SNP's density is (1 − q) f(θ) + q f(θ + η), where f(b) is the nuisance mixture at slope b. So f is
needed only along two axes, and a point of the grid costs one multiplication and addition.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.estimators.cause.model import Scores, normal_terms

Carry = TypeVar("Carry")

GROUP = 16  # SNPs whose densities are multiplied before one logarithm; also components at a time


class Instruments(NamedTuple):
    """The SNPs and the mixture, in blocks of GROUP. Blocks of no count or weight are skipped."""

    snps: Scores
    components: Array  # (blocks, 3, GROUP): sd_x, sd_y and weight
    overlap: Array

    def log_density(self, group: Scores, slopes: Array) -> Array:
        """log f, as (SNPs, slopes), for z-scores and without the constant −log 2π."""
        snps = Scores(*(column[None, :, None] for column in group))

        def add(total: Array, block: Array) -> tuple[Array, None]:
            sd_x, sd_y, weight = block[..., None, None]
            scale, square = normal_terms(snps, sd_x, sd_y, self.overlap, slopes[None, None])
            square = jnp.where(weight > 0, square, jnp.inf)
            least = jax.lax.stop_gradient(square.min(axis=0))
            rest = (weight * scale * jnp.exp((least[None] - square) / 2)).sum(axis=0)
            return jnp.logaddexp(total, jnp.log(rest) - least / 2), None

        nothing = jnp.full((GROUP, len(slopes)), -jnp.inf)
        return _scan_live(add, nothing, self.components, self.components[:, 2])[0]

    def _pairs(self, group: Scores, thetas: Array, slopes: Array) -> tuple[Array, Array, Array]:
        """As (SNPs, pairs): the log of the greater of f(θ) and f(θ + η), and each divided by it."""
        both = self.log_density(group, jnp.append(thetas, slopes)) * group.counts[:, None]
        direct, shared = both[:, : len(thetas), None], both[:, None, len(thetas) :]
        top = jax.lax.stop_gradient(jnp.maximum(direct, shared))
        terms = top, jnp.exp(direct - top), jnp.exp(shared - top)
        return tuple(term.reshape(GROUP, -1) for term in terms)  # type: ignore[return-value]

    def log_likelihood(self, thetas: Array, slopes: Array, q: Array) -> Array:
        """On the grid (q, θ, θ + η)."""

        def add(total: Array, group: Scores) -> tuple[Array, None]:
            top, direct, shared = self._pairs(group, thetas, slopes)
            factors = (_mixed(direct[j], shared[j], q) for j in range(GROUP))
            product = functools.reduce(operator.mul, factors)
            return total + jnp.log(product) + (jnp.ones(GROUP) @ top)[None], None

        start = jnp.zeros((len(q), len(thetas) * len(slopes)))
        return _scan_live(add, start, self.snps, self.snps.counts)[0].reshape(
            len(q), len(thetas), -1
        )

    def predict(self, thetas: Array, slopes: Array, q: Array, log_mass: Array) -> Array:
        """For each SNP, log p(SNP | the others) = −log E[1/p(SNP | parameters)], and P(Z = 1)."""
        log_mass = log_mass.reshape(len(q), -1)
        log_pair = jax.nn.logsumexp(log_mass, axis=0)
        given_pair = jnp.exp(log_mass - log_pair[None])

        def each(_: None, group: Scores) -> tuple[None, Array]:
            top, direct, shared = self._pairs(group, thetas, slopes)

            def add(sums: Array, level: tuple[Array, Array]) -> tuple[Array, None]:
                q, mass = level
                return sums + mass[None] / ((1 - q) * direct + q * shared), None

            inverse, by_q = (
                jax.lax.scan(add, jnp.zeros_like(top), (q, mass), unroll=8)[0]
                for mass in (given_pair, given_pair * q[:, None])
            )
            elpd = -jax.nn.logsumexp(log_pair[None] - top, axis=1, b=inverse)
            return None, jnp.stack([elpd, (by_q * shared) @ jnp.exp(log_pair)], axis=1)

        return jnp.asarray(_scan_live(each, None, self.snps, self.snps.counts)[1]).reshape(-1, 2).T

    def predict_null(self) -> Array:
        """Each SNP's log density with θ = η = 0."""

        def each(_: None, group: Scores) -> tuple[None, Array]:
            return None, self.log_density(group, jnp.zeros(1))

        return jnp.ravel(_scan_live(each, None, self.snps, self.snps.counts)[1])


def _mixed(direct: Array, shared: Array, q: Array) -> Array:
    return (1 - q[:, None]) * direct[None] + q[:, None] * shared[None]


def _scan_live(
    step: Callable[[Carry, Any], tuple[Carry, Any]], start: Carry, blocks: Any, weights: Array
) -> tuple[Carry, Any]:
    """`lax.scan` that skips the blocks whose `weights` are all 0; their outputs are 0."""
    step = jax.jit(step)

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def guarded(carry: Carry, item: tuple[Any, Array]) -> Any:
        block, is_live = item
        nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, carry, block)[1])
        return jax.lax.cond(is_live, step, lambda carry, _: (carry, nothing), carry, block)

    return jax.lax.scan(guarded, start, (blocks, (weights > 0).any(axis=1)))
