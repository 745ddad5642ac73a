"""The main simulation of Xue and Pan (2022): two traits that may each cause the other."""

from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.stats import norm

from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData
from mrjax.core.options import Between, Count
from mrjax.core.resampling import Key, as_key
from mrjax.simulate import cohort
from mrjax.simulate.replicate import (
    Effect,
    NonNegative,
    Proportion,
    Replicate,
    SampleSize,
    Truth,
    design,
    reduced_form,
)

Prevalence = Annotated[float | None, Between(0, 1)]
Group = Annotated[int, Count(0, 100_000)]

_CONFOUNDER_VARIANCE = 2.0
_EFFECT_SIZES = (0.2, 0.3)


class _Trait(NamedTuple):
    """A trait, or the liability of a binary one: Σ effects · genotypes + noise."""

    effects: Array
    noise_variance: Array
    genotype_variance: Any
    prevalence: Any

    def sd(self) -> Array:
        return jnp.sqrt(self.genotype_variance * (self.effects**2).sum() + self.noise_variance)

    def attenuation(self) -> Any:
        """A SNP's correlation with the observed trait, per unit of that with the liability."""
        if self.prevalence is None:
            return 1.0
        return norm.pdf(norm.ppf(self.prevalence)) / self._case_sd()

    def scale(self) -> Any:
        """A regression slope per unit of effect; for a binary trait, to first order."""
        return 1.0 if self.prevalence is None else self.attenuation() / self._case_sd() / self.sd()

    def summary(self, key: Array, n: Any) -> tuple[Array, Array]:
        """Estimates and standard errors from their large-sample distribution."""
        if self.prevalence is None:
            residual = self.sd() ** 2 - self.genotype_variance * self.effects**2
        else:
            residual = jnp.full_like(self.effects, self._case_sd() ** -2)
        se = jnp.sqrt(residual / (self.genotype_variance * n))
        return self.scale() * self.effects + se * jax.random.normal(key, se.shape), se

    def _case_sd(self) -> Array:
        return jnp.sqrt(self.prevalence * (1 - self.prevalence))


@design
def bidirectional(
    key: Key = None,
    *,
    forward: Effect = 0.0,
    reverse: Effect = 0.0,
    confounding: NonNegative = 0.0,
    n: SampleSize = 50_000.0,
    exposure_prevalence: Prevalence = None,
    outcome_prevalence: Prevalence = None,
    exposure_snps: Group = 15,
    outcome_snps: Group = 10,
    shared_snps: Group = 10,
    frequency: Proportion = 0.3,
) -> Replicate:
    """Summary statistics drawn directly, for two separate samples of `n` from the model

        U = ξ·gB + εU
        X = reverse · Y + a·gX + c·gB + U + εX
        Y = forward · X + b·gY + e·gB + U + εY

    The rows are gX, gY and gB, in that order. Each replicate draws a, b, c and e from ±(0.2, 0.3)
    and ξ from ±`confounding`, which makes the pleiotropy correlated. εU has variance 2, and εX and
    εY variance 1. A trait with a prevalence is binary: that share with the highest values are
    cases, and its effects are log odds ratios.
    """
    keys = jax.random.split(as_key(key), 3)
    groups = exposure_snps, outcome_snps, shared_snps
    prevalences = exposure_prevalence, outcome_prevalence
    x, y, truth = _traits(keys[0], forward, reverse, confounding, groups, frequency, prevalences)
    return Replicate(SummaryData(*x.summary(keys[1], n), *y.summary(keys[2], n), n, n), truth)


@design
def bidirectional_individual(
    key: Key = None,
    *,
    forward: Effect = 0.0,
    reverse: Effect = 0.0,
    confounding: NonNegative = 0.0,
    n: Annotated[int, Count(10, 10_000_000)] = 50_000,
    exposure_prevalence: Prevalence = None,
    outcome_prevalence: Prevalence = None,
    exposure_snps: Group = 15,
    outcome_snps: Group = 10,
    shared_snps: Group = 10,
    frequency: Proportion = 0.3,
) -> Replicate:
    """`bidirectional` with every person simulated, and one linear or logistic regression per SNP.

    The same key gives the same true values. A SNP whose regression has no finite answer is masked.
    """
    keys = jax.random.split(as_key(key), 3)
    groups = exposure_snps, outcome_snps, shared_snps
    prevalences = exposure_prevalence, outcome_prevalence
    x, y, truth = _traits(keys[0], forward, reverse, confounding, groups, frequency, prevalences)

    def study(key: Array, trait: _Trait) -> tuple[Array, Array]:
        genotypes, values = cohort.draw(key, n, frequency, trait.effects, trait.noise_variance)
        if trait.prevalence is None:
            return cohort.linear_gwas(genotypes, values)
        return cohort.logistic_gwas(genotypes, cohort.highest(values, trait.prevalence))

    data = SummaryData(*study(keys[1], x), *study(keys[2], y), n, n)
    return Replicate(data.replace(mask=data.sound), truth)


def _traits(
    key: Array,
    forward: Any,
    reverse: Any,
    confounding: Any,
    groups: tuple[int, int, int],
    frequency: Any,
    prevalences: tuple[Any, Any],
) -> tuple[_Trait, _Trait, Truth]:
    if not any(groups):
        raise InputError("One of exposure_snps, outcome_snps and shared_snps must be above 0.")
    row = jnp.arange(sum(groups))
    only_x, shared = row < groups[0], row >= groups[0] + groups[1]
    only_y = ~only_x & ~shared
    uniform = jax.random.uniform(key, (3, len(row)), minval=-1)
    low, high = _EFFECT_SIZES
    direct = jnp.copysign(low, uniform) + (high - low) * uniform
    through_u = shared * confounding * uniform[2]
    effects = reduced_form(
        ~only_y * direct[0] + through_u, ~only_x * direct[1] + through_u, forward, reverse
    )
    u = _CONFOUNDER_VARIANCE**0.5
    noises = reduced_form(jnp.array([1, 0, u]), jnp.array([0, 1, u]), forward, reverse)
    x, y = (
        _Trait(effect, (noise**2).sum(), 2 * frequency * (1 - frequency), prevalence)
        for effect, noise, prevalence in zip(effects, noises, prevalences, strict=True)
    )
    theta = y.scale() / x.scale()
    kappa = y.attenuation() / y.sd() / (x.attenuation() / x.sd())
    slopes = (forward * theta, reverse / theta, forward * kappa, reverse / kappa)
    return x, y, Truth(*slopes, x.scale() * x.effects, y.scale() * y.effects, only_x, only_y)
