"""Simulated people, and one regression per SNP on them. Genotypes have shape (snps, people)."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core import order
from mrjax.core.batching import divide_up
from mrjax.core.checks import InputError
from mrjax.core.sandwich import invert
from mrjax.core.solver import solve

_MAX_GENOTYPES = 10**9
_LEVELS = 2**16


def draw(
    key: Array, people: int, frequency: Any, effects: Array, noise_variance: Array
) -> tuple[Array, Array]:
    """Independent Binomial(2, frequency) genotypes, and the trait Σ effects · genotypes + noise.

    A genotype takes 16 random bits, so its probabilities are right to within 1e-5.
    """
    if people * len(effects) > _MAX_GENOTYPES:
        raise InputError(
            f"n × SNPs may be at most {_MAX_GENOTYPES:,}; simulate summary statistics directly."
        )
    genotype_key, noise_key = jax.random.split(key)
    one, two = jnp.rint(_LEVELS * jnp.stack([1 - (1 - frequency) ** 2, frequency**2])).astype("i4")

    def add_snp(trait: Array, snp: tuple[Array, Array]) -> tuple[Array, Array]:
        words = jax.random.bits(snp[0], (divide_up(people, 4),), jnp.uint64)
        level = jax.lax.bitcast_convert_type(words, jnp.uint16).ravel()[:people].astype("i4")
        genotype = (level < one).astype("i1") + (level < two).astype("i1")
        return trait + snp[1] * genotype, genotype

    noise = jnp.sqrt(noise_variance) * jax.random.normal(noise_key, (people,))
    trait, genotypes = jax.lax.scan(
        add_snp, noise, (jax.random.split(genotype_key, len(effects)), effects)
    )
    return genotypes, trait


def highest(values: Array, share: Any) -> Array:
    """A mask of the given share of people with the highest values."""
    count = jnp.clip(jnp.rint(share * len(values)).astype(int), 1, len(values))
    return values >= order.sort(values)[len(values) - count]


def linear_gwas(genotypes: Array, trait: Array) -> tuple[Array, Array]:
    """Each SNP's least-squares slope, with an intercept, and its standard error."""
    n, centred = len(trait), trait - trait.mean()

    def sums(genotype: Array) -> tuple[Array, Array]:
        g = genotype.astype(trait.dtype)
        return g @ g - g.sum() ** 2 / n, g @ centred

    spread, product = jax.lax.map(sums, genotypes)
    beta = product / spread
    return beta, jnp.sqrt((centred @ centred - beta * product) / (n - 2) / spread)


def logistic_gwas(genotypes: Array, is_case: Array) -> tuple[Array, Array]:
    """Each SNP's log odds ratio, with an intercept, and its standard error; NaN if there is none.

    The likelihood depends only on the numbers of people and cases with each genotype.
    """

    def count(genotype: Array) -> Array:
        carriers = [genotype == copies for copies in (1, 2)]
        return jnp.array([[c.sum(dtype="i4"), (c & is_case).sum(dtype="i4")] for c in carriers])

    def regress(carriers: Array) -> tuple[Array, Array]:
        others = jnp.stack([len(is_case), is_case.sum()]) - carriers.sum(axis=0)
        people, cases = jnp.vstack([others, carriers]).T.astype(float)
        copies = jnp.arange(3.0)
        terms = jnp.stack([jnp.ones(3), copies - people @ copies / len(is_case)])

        def score(coefficients: Array) -> Array:
            return jnp.dot(terms, cases - people * jax.nn.sigmoid(coefficients @ terms))

        root = solve(score, jnp.zeros(2))
        se = jnp.sqrt(-invert(jax.jacfwd(score)(root.x))[1, 1])
        # A maximum exists only if the genotypes of cases and controls overlap on both sides.
        has_cases, has_controls = cases > 0, cases < people
        rising = copies[:, None] < copies[None, :]
        pairs = has_cases[:, None] & has_controls[None, :]
        exists = root.converged & (pairs & rising).any() & (pairs & rising.T).any()
        return jnp.where(exists, root.x[1], jnp.nan), se

    return jax.vmap(regress)(jax.lax.map(count, genotypes))
