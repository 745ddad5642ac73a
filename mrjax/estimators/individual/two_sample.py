"""The exposure in one sample and the outcome in another (Zhao, Wang et al. 2019)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from mrjax.core.checks import InputError
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.options import Between
from mrjax.core.sample import Sample
from mrjax.estimators.individual.contract import sample_estimator, trait_of
from mrjax.estimators.individual.one_sample import IVDetails, iv_details
from mrjax.estimators.individual.regression import Regression, regress

Compliers = Annotated[float | None, Between(1e-9, 1, closed=True)]


class LATEDetails(NamedTuple):
    wald: Estimate[IVDetails]  # the ratio before scaling
    compliers: Array  # their share of the exposure sample
    scaling: Array  # the factor from the Wald ratio to the estimate


@sample_estimator
def two_sample_tsls(
    exposure_sample: Sample, outcome_sample: Sample, *, robust: bool = False
) -> Estimate[IVDetails]:
    """Regress the outcome on the exposure that the other sample predicts (Zhao, Wang et al. 2019).

    With γ and Γ the joint regressions of x and y on the instruments Z, and W = ZᵀZ in the outcome's
    sample,

        θ = γᵀWΓ/γᵀWγ,   Var θ = γᵀWΩWγ/(γᵀWγ)²,   Ω = Cov Γ + θ² Cov γ

    `robust` allows error variances that depend on Z. `details.q` is that of `two_sample_gmm`.

    Assumes separate people, valid instruments, and an exposure that is the same linear function of
    them in both samples. Their frequencies and correlations may differ.
    """
    return _fit(exposure_sample, outcome_sample, robust, optimal=False)


@sample_estimator
def two_sample_gmm(
    exposure_sample: Sample, outcome_sample: Sample, *, robust: bool = False
) -> Estimate[IVDetails]:
    """`two_sample_tsls` with the optimal weights W = Ω⁻¹ (Zhao, Wang et al. 2019).

    Then Var θ = 1/γᵀΩ⁻¹γ, with Ω taken at the two-stage estimate. The two agree if the instruments'
    covariances are proportional in the two samples; otherwise this one is more precise.
    `details.q` is the minimum of (Γ − θγ)ᵀΩ⁻¹(Γ − θγ).

    Assumes what `two_sample_tsls` does.
    """
    return _fit(exposure_sample, outcome_sample, robust, optimal=True)


@sample_estimator
def late(
    exposure_sample: Sample, outcome_sample: Sample, *, compliers: Compliers = None
) -> Estimate[LATEDetails]:
    """The mean effect among the outcome sample's compliers, for a binary instrument and exposure.

    Compliers are those whose exposure the instrument changes; their share is
    P = |E(x | z = 1) − E(x | z = 0)|. The Wald ratio tends to that effect times the outcome
    sample's P over the exposure sample's (Zhao, Wang et al. 2019). `compliers` is the outcome
    sample's P, taken as known; by default the two are equal.

    Assumes a valid instrument that moves everyone's exposure the same way.
    """
    if exposure_sample.shape[-1] != 1:
        raise InputError(f"late takes one instrument; got {exposure_sample.shape[-1]}.")
    first, second = _stages(exposure_sample, outcome_sample)
    columns = (exposure_sample.genotypes, outcome_sample.genotypes, first.traits)
    is_binary = jnp.stack([((x == 0) | (x == 1)).all() for x in columns]).all()

    wald = _fit(exposure_sample, outcome_sample, robust=True, optimal=False)
    share = jnp.abs(first.coefficients(first.projections)[-1, 0])
    scaling, se = jnp.ones(()), wald.se
    if compliers is not None:
        scaling = share / compliers
        se = jnp.sqrt(_robust_noise(second)[0, 0]) / second.root[-1, -1] / compliers
    status = first_failure(Status.NOT_BINARY.unless(is_binary), wald.status)
    details = LATEDetails(wald, share, scaling)
    return Estimate(wald.beta * scaling, se, wald.n_snps, details, status)


def _stages(exposure_sample: Sample, outcome_sample: Sample) -> tuple[Regression, Regression]:
    return (
        regress(exposure_sample, trait_of(exposure_sample, "exposure", "first sample")),
        regress(outcome_sample, trait_of(outcome_sample, "outcome", "second sample")),
    )


def _fit(
    exposure_sample: Sample, outcome_sample: Sample, robust: bool, *, optimal: bool
) -> Estimate[IVDetails]:
    first, second = _stages(exposure_sample, outcome_sample)

    def change(projections: Array) -> Array:
        """From the first sample's orthonormal instruments to the second's, in which W = I."""
        slopes = first.coefficients(projections)[first.controls :]
        return (second.root.T @ jnp.pad(slopes, [(second.controls, 0), (0, 0)]))[second.controls :]

    x, y = change(first.projections)[:, 0], second.explained[:, 0]
    beta = x @ y / (x @ x)
    if robust:
        omega = _robust_noise(second, plus=beta**2 * _robust_noise(first, change))
    else:
        own, other = (fit.root[fit.controls :, fit.controls :] for fit in (first, second))
        mixing = solve_triangular(own, other, lower=True)  # `change` as a matrix, transposed
        omega = second.variance * jnp.eye(len(x)) + beta**2 * first.variance * (mixing.T @ mixing)
    root = jax.lax.linalg.cholesky(omega, symmetrize_input=False)
    by_x, by_y = cho_solve((root, True), jnp.stack([x, y], axis=1)).T
    best = x @ by_y / (x @ by_x)

    details = iv_details(first.f_statistic, (y - best * x) @ (by_y - best * by_x), outcome_sample)
    status = first_failure(first.status, second.status)
    se = jnp.linalg.norm(x @ root) / (x @ x)
    fit = Estimate(beta, se, jnp.asarray(len(x)), details, status)
    return replace(fit, beta=best, se=(x @ by_x) ** -0.5) if optimal else fit


def _robust_noise(
    fit: Regression, change: Callable[[Array], Array] | None = None, plus: Array | None = None
) -> Array:
    """The sandwich covariance of `fit.explained`, or of a linear `change` of `fit.projections`.

    It is summed into `plus`, which saves a SNPs × SNPs array.
    """
    coefficients = fit.coefficients(fit.projections)

    def of_block(design: Array, trait: Array) -> Array:
        scores = design * (trait - design @ coefficients)
        scores = solve_triangular(fit.root, scores.T, lower=True)
        scores = scores[fit.controls :] if change is None else change(scores)
        return jnp.asarray(scores @ scores.T) * (fit.sample.n_people / fit.df)

    return fit.total(of_block, plus)
