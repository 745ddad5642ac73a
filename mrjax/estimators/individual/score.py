"""A polygenic score as the one instrument (Burgess et al. 2016; Dudbridge 2021)."""

from dataclasses import replace
from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.checks import InputError
from mrjax.core.estimate import Estimate
from mrjax.core.options import Count
from mrjax.core.sample import Sample
from mrjax.estimators.individual.contract import sample_estimator, trait_of
from mrjax.estimators.individual.one_sample import IVDetails, tsls
from mrjax.estimators.individual.regression import for_each_person, over_people
from mrjax.estimators.individual.two_sample import two_sample_tsls
from mrjax.estimators.polygenic import checked_weights

Folds = Annotated[int, Count(2, 100)]


@sample_estimator
def score_iv(
    sample: Sample,
    outcome_sample: Sample | None = None,
    *,
    weights: Array | None = None,
    folds: Folds = 10,
    robust: bool = False,
) -> Estimate[IVDetails]:
    """θ = cov(S, y)/cov(S, x) for the score S = Σ weight · genotype (Burgess et al. 2016).

    This is `tsls` on the score, or `two_sample_tsls` if the outcome has a sample of its own. The
    `weights` must come from other people: fitted here, they would bring the weak-instrument bias
    of the single SNPs with them. Without any, they are cross-validated: people are dealt in turn
    into `folds` groups, and each group's weights are the others' SNP-by-SNP slopes.

    Assumes that the score is a valid instrument and that the outcome is linear in the exposure.
    """
    snps = sample.shape[-1]
    if weights is not None:
        weights = checked_weights(weights, snps)
    elif outcome_sample is not None:
        raise InputError("With two samples, score_iv needs weights from a third.")

    def scored(sample: Sample) -> Sample:
        if weights is None:
            return sample.replace(genotypes=_cross_validated_score(sample, folds))
        return sample.replace(genotypes=for_each_person(weights.dot, sample.genotypes))

    if outcome_sample is None:
        fit = tsls(scored(sample), robust=robust)
    else:
        fit = two_sample_tsls(scored(sample), scored(outcome_sample), robust=robust)
    return replace(fit, n_snps=jnp.asarray(snps))


def _cross_validated_score(sample: Sample, folds: int) -> Array:
    """Each person's score, centred within the person's fold."""
    exposure = trait_of(sample, "exposure")
    fold = (jnp.cumsum(sample.included) - 1) % folds

    def sums(rows: Array) -> tuple[Array, ...]:
        one, z, x = rows[:, :1], rows[:, 1:-2], rows[:, -2:-1]
        member = (jax.nn.one_hot(rows[:, -1].astype(int), folds) * one).T
        return tuple(member @ terms for terms in (one, z, x, z * x, z * z))

    # The first included person is in fold 0, so `over_people` leaves the folds as they are.
    own = over_people(sums, sample.replace(covariates=None), jnp.stack([exposure, fold], axis=1))
    n, z, x, zx, zz = (total.sum(axis=0, keepdims=True) - total for total in own)
    spread = zz - z**2 / n
    varies = spread > 1e-10 * zz
    slopes = jnp.where(varies, (zx - z * x / n) / jnp.where(varies, spread, 1), 0)
    score = for_each_person(lambda z, own: z @ slopes[own], sample.genotypes, fold)
    totals = jax.ops.segment_sum(jnp.where(sample.included, score, 0), fold, folds)
    return score - (totals / jnp.maximum(own[0][:, 0], 1))[fold]
