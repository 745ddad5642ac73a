"""Profile likelihood and the (robust) adjusted profile score (Zhao et al. 2019, 2020)."""

import math
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core import order
from mrjax.core.checks import InputError
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.losses import LossName, as_loss
from mrjax.core.options import Between, Count, Overlap
from mrjax.core.residuals import Residuals, rescale
from mrjax.estimators.profile_score import DispersionWeights, ProfileScore
from mrjax.estimators.rivals import Rivals, find_rivals
from mrjax.estimators.shrinkage import Prior, fit_prior

Positive = Annotated[float | None, Between(0, math.inf)]

_MAX_RELATIVE_SE = 10


class RAPSDetails(NamedTuple):
    tau2: Array  # the variance of the direct effects
    tau2_se: Array
    prior: Prior | None = None  # with shrinkage
    rivals: Rivals | None = None  # if they were asked for


class ProfileDetails(NamedTuple):
    q: Array  # Σ t² at the estimate, χ²(m − 1) if every SNP is valid
    information_se: Array  # from the curvature alone, as in maximum likelihood


@estimator(min_snps=1)
def profile_likelihood(data: SummaryData) -> Estimate[ProfileDetails]:
    """The global minimiser of Σ (by − θ bx)²/(sy² + θ² sx²) (Zhao et al. 2020).

    This is maximum likelihood with the true exposure effects profiled out. The sandwich standard
    error stays right with many weak instruments. Assumes that every SNP is valid.
    """
    fit = raps(data, loss="l2", overdispersion=False)
    data, unit_x, unit_y = rescale(data)
    unit = unit_y / unit_x

    def deviance(slope: Array) -> Array:
        return Residuals.of(data).squared(slope).sum()

    curvature = jax.grad(jax.grad(deviance))(fit.beta / unit)
    details = ProfileDetails(deviance(fit.beta / unit), unit * jnp.sqrt(2 / curvature))
    return Estimate(fit.beta, fit.se, fit.n_snps, details, fit.status)


@estimator(min_snps=3)
def aps(data: SummaryData) -> Estimate[RAPSDetails]:
    """The adjusted profile score (Zhao et al. 2020): `raps` with squared loss.

    With v = sy² + τ² + θ² sx² and t = (by − θ bx)/√v,

        θ minimises Σ t² globally,   and   Σ sx² (t² − 1)/v = 0,   or else τ² = 0.

    SNPs with sx above ten times the median are left out, as one of them would decide τ² alone.

    Assumes direct effects that are N(0, τ²) and independent of instrument strength.
    """
    return raps(data, loss="l2", dispersion_weights="exposure")


@estimator(min_snps=3)
def genome_wide_raps(data: SummaryData) -> Estimate[RAPSDetails]:
    """`raps` with shrinkage, so that SNPs with no effect add little noise (Zhao et al. 2019).

        Σ ĝ ψ(t)/√v = 0,   ĝ the posterior mean of a true exposure effect under a fitted prior

    Assumes what `raps` does, and SNPs of any strength that were chosen in a third GWAS.
    """
    return raps(data, shrinkage=True)


@estimator(min_snps=1)
def raps(
    data: SummaryData,
    *,
    loss: LossName | Callable[[Array], Array] = "huber",
    constant: Positive = None,
    overdispersion: bool = True,
    shrinkage: bool = False,
    dispersion_weights: DispersionWeights = "uniform",
    variance: Literal["auto", "expected", "observed"] = "auto",
    overlap: Overlap = None,
    spike_share: Annotated[float | None, Between(0, 1)] = None,
    spike_sd: Positive = None,
    slab_sd: Positive = None,
    rivals: Annotated[int, Count(0, 100)] = 0,
) -> Estimate[RAPSDetails]:
    """The robust adjusted profile score (Zhao et al. 2019, 2020).

    With v = sy² + τ² + θ² sx² − 2ρθ sx sy, t = (by − θ bx)/√v and ψ the derivative of the loss L,

        θ minimises Σ L(t) globally,   and   Σ a (t ψ(t) − E Zψ(Z))/v = 0,   or else τ² = 0.

    ρ is `overlap`, the correlation of the errors of bx and by. Without `overdispersion`, τ² = 0.
    The `dispersion_weights` are "uniform", a = 1 (2019), or "exposure", a = sx² (2020); the latter
    leaves out SNPs with sx above ten times the median, as one of them would decide τ² alone.
    With "loss", τ² solves Σ L(t) = (m − 1) E L(Z) instead (GRAPPLE; Wang et al. 2021).

    `constant` replaces Huber's 1.345 or Tukey's 4.685. The fit is differentiable in it, and in any
    value that a `loss` function closes over. A loss that redescends as early as Tukey's with a
    constant below 1.94 identifies τ² only with the "loss" weights.

    The minimiser solves Σ g ψ(t)/√v = 0, where g is the likeliest true exposure effect. `shrinkage`
    replaces g by its posterior mean under a spike-and-slab prior, which is fitted to the data
    unless `spike_share`, `spike_sd` and `slab_sd` give it. As g is independent of t, a wrong prior
    costs only precision. `details.rivals` holds up to `rivals` other roots of the equations.

    The sandwich `variance` uses the "observed" (2019) or "expected" (2020) slope of the equations.
    By default it is observed with shrinkage, or if τ² is fitted with other than "exposure" weights.

    Assumes direct effects that are N(0, τ²), but for a few outliers, and independent of instrument
    strength. Weak instruments do no harm if they were chosen in an independent sample.
    """
    if shrinkage and variance == "expected":
        raise InputError("With shrinkage, variance must be 'observed' or 'auto'.")
    if variance == "auto":
        is_observed = shrinkage or (overdispersion and dispersion_weights != "exposure")
        variance = "observed" if is_observed else "expected"
    if overdispersion and dispersion_weights == "exposure":
        typical = order.median(data.se_exposure, data.included)
        data = data.replace(mask=data.included & (data.se_exposure <= _MAX_RELATIVE_SE * typical))
    data, unit_x, unit_y = rescale(data)
    prior = _choose_prior(data, shrinkage, (spike_share, spike_sd, slab_sd))
    rule = as_loss(loss, None if constant is None else jnp.asarray(constant, unit_x.dtype))
    score = ProfileScore.of(data, rule, overdispersion, dispersion_weights, overlap, prior)

    slope, tau2, solved = score.solve(from_huber=loss not in ("l2", "huber"))
    se, tau2_se = score.standard_errors(slope, tau2, variance)
    unit, others = unit_y / unit_x, None
    if rivals:
        others, searched = find_rivals(score, slope, tau2, variance, rivals)
        others, solved = others.in_units(unit, unit_y), first_failure(solved, searched)
    status = first_failure(
        Status.INVALID_INPUT.unless(jnp.abs(0 if overlap is None else overlap) < 1),
        0 if constant is None else Status.INVALID_INPUT.unless(jnp.asarray(constant) > 0),
        Status.TOO_FEW_SNPS.unless(data.n_snps >= (3 if overdispersion else 1)),
        Status.NOT_IDENTIFIED.unless(score.identifies_tau2()),
        solved,
    )
    details = RAPSDetails(tau2 * unit_y**2, tau2_se * unit_y**2, prior, others)
    return Estimate(slope * unit, se * unit, data.n_snps, details, status)


def _choose_prior(
    data: SummaryData, shrinkage: bool, given: tuple[float | None, ...]
) -> Prior | None:
    if all(value is None for value in given):
        return fit_prior(data) if shrinkage else None
    if not shrinkage or any(value is None for value in given):
        raise InputError(
            "A prior needs shrinkage=True and all of spike_share, spike_sd and slab_sd."
        )
    return Prior(*(jnp.asarray(value, data.beta_exposure.dtype) for value in given))
