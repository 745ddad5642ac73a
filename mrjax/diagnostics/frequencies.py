"""Do two samples come from one population?"""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.estimate import Status
from mrjax.core.sample import Sample
from mrjax.core.tails import log_p_value
from mrjax.estimators.individual.contract import sample_estimator
from mrjax.estimators.individual.regression import column_moments


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Frequencies:
    first: Array  # each SNP's effect-allele frequency: half its mean genotype
    second: Array
    z: Array  # each SNP's difference, first less second, over its standard error
    p_value: Array  # for no difference at any SNP
    neg_log10_p: Array
    status: Array | int


@sample_estimator
def compare_frequencies(first: Sample, second: Sample) -> Frequencies:
    """Do the allele frequencies differ, as in heterogeneous samples (Zhao, Wang et al. 2019)?

        z = (mean₁ − mean₂)/√(var₁/n₁ + var₂/n₂)

    The variances are the observed ones, so Hardy-Weinberg equilibrium is not assumed. The p-value
    is the least SNP's times their number (Bonferroni), which holds under any LD.
    """
    snps = first.shape[-1]
    (mean_1, var_1), (mean_2, var_2) = (
        (moment[-snps:] for moment in column_moments(sample)) for sample in (first, second)
    )
    variance = var_1 / first.n_people + var_2 / second.n_people
    z = jnp.where(mean_1 == mean_2, 0, (mean_1 - mean_2) / jnp.sqrt(variance))
    log_p = jnp.minimum(log_p_value(jnp.abs(z).max()) + math.log(snps), 0)
    status = Status.TOO_FEW_PEOPLE.unless(jnp.minimum(first.n_people, second.n_people) > 1)
    neg_log10_p = jnp.abs(log_p) / math.log(10)
    return Frequencies(mean_1 / 2, mean_2 / 2, z, jnp.exp(log_p), neg_log10_p, status)
