"""Steiger's comparison of a SNP's correlations with two traits (Hemani et al. 2017)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.checks import InputError
from mrjax.core.contract import estimator, require_data
from mrjax.core.data import SummaryData, is_traced
from mrjax.core.estimate import Estimate, Status
from mrjax.core.options import Level, checked
from mrjax.core.tails import critical_value
from mrjax.estimators.direction.correlations import (
    sample_size_status,
    to_correlations,
    with_sample_sizes_filled,
)


class SteigerDetails(NamedTuple):
    r2_exposure: Array  # the share of each trait's variance that the SNPs explain
    r2_outcome: Array
    correct_direction: Array  # whether they explain more of the exposure


class Votes(NamedTuple):
    """The shares of SNPs whose own test points each way, or neither."""

    forward: Array
    reverse: Array
    neither: Array


@estimator(min_snps=1, needs_signal=False)
def steiger(data: SummaryData) -> Estimate[SteigerDetails]:
    """Which trait the SNPs together correlate with more strongly (Hemani et al. 2017).

        beta = atanh Rx − atanh Ry,   R = √Σ r²,   se = √(1/(nx − 3) + 1/(ny − 3))

    `beta` is no causal effect: above 0 it points from exposure to outcome. Assumes that causation
    runs one way, that no SNP is pleiotropic, and that the traits are measured equally well.
    """
    correlations: Any = to_correlations(data)
    r2_x, r2_y = data.sum(correlations.beta_exposure**2), data.sum(correlations.beta_outcome**2)
    nx, ny = data.mean(correlations.n_exposure), data.mean(correlations.n_outcome)
    difference = jnp.arctanh(jnp.sqrt(r2_x)) - jnp.arctanh(jnp.sqrt(r2_y))
    se = jnp.sqrt(1 / (nx - 3) + 1 / (ny - 3))
    details = SteigerDetails(r2_x, r2_y, r2_x > r2_y)
    return Estimate(difference, se, data.n_snps, details, sample_size_status(data))


def steiger_per_snp(data: SummaryData) -> Estimate[SteigerDetails]:
    """`steiger` for each SNP alone, with the SNPs on the last axis. A masked one is NaN."""
    require_data(data, "steiger_per_snp")
    to_correlations(data)  # refuses data without both sample sizes
    return steiger(with_sample_sizes_filled(data).singles())


def steiger_filter(data: SummaryData, *, level: Level | None = None) -> SummaryData:
    """Mask the SNPs that correlate more strongly with the outcome than with the exposure.

    With `level`, keep only those that point significantly from exposure to outcome.
    """
    tests = steiger_per_snp(data)
    margin = 0 if level is None else critical_value(1 - checked("level", Level, level)) * tests.se
    if not is_traced(tests) and jnp.any(tests.status == Status.NO_SAMPLE_SIZE):
        raise InputError("steiger_filter needs both sample sizes, but one is NaN for every SNP.")
    # An impossible row stays, so that it fails the next fit instead of vanishing.
    return data.replace(mask=data.included & ((tests.beta > margin) | ~data.sound))


@estimator(min_snps=1, needs_signal=False)
def steiger_with_votes(data: SummaryData, *, level: Level = 0.05) -> Estimate[Votes]:
    """`steiger`, with Steiger-Prop (Xue and Pan 2022) as its details."""
    tests, together = steiger_per_snp(data), steiger(data)
    margin = critical_value(1 - level) * tests.se
    outcomes = (tests.beta > margin, tests.beta < -margin, jnp.abs(tests.beta) <= margin)
    votes = Votes(*(data.mean(outcome.astype(tests.beta.dtype)) for outcome in outcomes))
    return Estimate(together.beta, together.se, data.n_snps, votes, together.status)


def majority(votes: Votes, key: Array) -> tuple[Array, Array]:
    """Steiger-MV: whether the commonest outcome is forward, or reverse. `key` breaks ties."""
    shares = jnp.stack(votes)
    winner = jnp.where(shares == shares.max(), jax.random.uniform(key, (3,)), -1).argmax()
    is_known = ~jnp.isnan(votes.forward)
    return is_known & (winner == 0), is_known & (winner == 1)
