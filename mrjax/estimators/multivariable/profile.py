"""Multivariable RAPS and GMM: minimisers of Σ L(t) that allow for weak instruments."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.gram import gram, inverse, project
from mrjax.core.losses import LOSSES, Loss, LossName, as_loss
from mrjax.core.multi import MultiData
from mrjax.core.multi_contract import Correlation, mv_estimator
from mrjax.core.multi_residuals import MultiResiduals, elemental_fits, in_canonical_order
from mrjax.core.solver import dispersion_equation, implicit, newton
from mrjax.estimators.raps import raps

_STARTS = 48
_STEPS_PER_ROUND = 12
_MAX_ROUNDS = 40


class ProfileDetails(NamedTuple):
    covariance: Array  # of the estimates
    tau2: Array  # the variance of the direct effects
    tau2_se: Array
    q: Array  # Σ t² at the estimate


@mv_estimator(spare_snps=2, needs_errors=True)
def mv_raps(
    data: MultiData,
    *,
    loss: LossName | Callable[[Array], Array] = "huber",
    overdispersion: bool = True,
    overlap: Correlation = None,
) -> Estimate[ProfileDetails]:
    """The robust adjusted profile score for several exposures (Wang et al. 2021).

    With S the errors' covariance, from their correlation `overlap`, and t = (by − θᵀbx)/√v for
    v = sy² + θᵀSxx θ − 2 θᵀSxy + τ²,

        θ minimises Σ L(t),   and   Σ L(t) = (m − 1) E L(Z),   or else τ² = 0.

    Each exposure beyond the third takes one more from m − 1, or many would absorb τ². The minimum
    is the least of those reached from 48 starts, and the standard errors are a sandwich.
    One exposure is given to `raps`, which has its own equation for τ² and a proven global search.

    Assumes direct effects that are N(0, τ²), but for a few outliers, and independent of bx.
    """
    if data.n_exposures > 1:
        df = data.n_snps - max(data.n_exposures - 2, 1)
        return _fit(data, overlap, as_loss(loss), df if overdispersion else None)
    rho = None if overlap is None else overlap[0, 1]
    fit = raps(data.exposure(0), loss=loss, overdispersion=overdispersion, overlap=rho)
    tau2, tau2_se = fit.details.tau2, fit.details.tau2_se
    q = MultiResiduals.of(data, overlap)._replace(tau2=tau2).squared(fit.beta[None, None]).sum()
    details = ProfileDetails(fit.se[None, None] ** 2, tau2, tau2_se, q)
    return Estimate(fit.beta[None], fit.se[None], fit.n_snps, details, fit.status)


@mv_estimator(spare_snps=1, needs_errors=True)
def mv_gmm(
    data: MultiData,
    *,
    overdispersion: bool = True,
    overlap: Correlation = None,
    variance: Literal["sandwich", "gmm"] = "sandwich",
) -> Estimate[ProfileDetails]:
    """Continuously updated GMM (Patel et al. 2023; Sanderson, Spiller and Bowden 2021).

    θ minimises Q = Σ t², for the t of `mv_raps`, and τ² ≥ 0 brings that minimum down to m − d.
    Without `overdispersion` it is `profile_likelihood` for several exposures, and Q is χ²(m − d).
    The "sandwich" `variance` stays right with weak instruments. The "gmm" one, (Σ bx bxᵀ/v)⁻¹, is
    then too small.

    Assumes direct effects with mean 0 that are independent of bx.
    """
    df = data.n_snps - data.n_exposures if overdispersion else None
    return _fit(data, overlap, LOSSES["l2"], df, is_sandwich=variance == "sandwich")


def _fit(
    data: MultiData, overlap: Array | None, loss: Loss, df: Array | None, is_sandwich: bool = True
) -> Estimate[ProfileDetails]:
    """τ² makes the least Σ L(t) equal to `df` E L(Z), and is 0 without `df`."""
    data = in_canonical_order(data)
    residuals, used = MultiResiduals.of(data, overlap), data.included[:, None]
    moments = loss.moments()
    unit = jax.lax.stop_gradient(data.n_snps / (used / residuals.sy**2).sum())

    def dispersed(level: Array) -> MultiResiduals:
        return residuals._replace(tau2=unit * jnp.expm1(level))

    def excess(beta: Array, level: Array) -> Array:
        """Falls through 0 at the level log(1 + τ²/unit) that suits θ, or else at 0."""
        if df is None:
            return -level
        t = dispersed(level).expand(beta[:, None]).t
        total = (loss.value(t) - loss.value(0 * t)).sum()
        return dispersion_equation(total / (df * moments.mean_loss), level)

    def equations(x: Array) -> Array:
        t, u, _, _ = dispersed(x[-1]).expand(x[:-1, None])
        return jnp.append(project(u, loss.psi(t)), excess(x[:-1], x[-1]))

    starts = elemental_fits(*data.weighted, data.n_snps, _STARTS)

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        """No round raises τ², and as θ is stationary the rounds converge quadratically."""
        x, _, rounds = state
        level = newton(lambda level: excess(x[:-1], level[0])[None], x[-1:], (0,))
        fits = dispersed(level.x[0]).minimise(loss, starts.at[:, 0].set(x[:-1]), _STEPS_PER_ROUND)
        best = jnp.nanargmin(fits.value * (1 + 1e-10 * ~fits.converged) + 1e-12 * ~fits.converged)
        beta = fits.x[:, best]
        settled = jnp.abs(excess(beta, level.x[0])) < 1e-11
        done = fits.converged[best] & level.converged & settled
        return jax.lax.stop_gradient((jnp.append(beta, level.x), done, rounds + 1))

    x, converged, _ = jax.lax.while_loop(
        lambda state: ~state[1] & (state[2] < _MAX_ROUNDS) & jnp.isfinite(state[0]).all(),
        advance,
        (jnp.append(starts[:, 0], 0), jnp.array(False), jnp.array(0)),
    )
    x = implicit(equations, x)
    residuals = dispersed(x[-1])

    t, u, v, tilt = residuals.expand(x[:-1, None])
    signal, spread = gram(u, used), t * loss.psi(t)  # the mean of `spread` is δ
    slope = moments.delta * signal + gram(tilt, spread) - residuals.exposure_covariance(spread / v)
    meat = moments.c1 * signal[..., 0]
    tau2_se = jnp.zeros_like(unit)
    if df is not None:
        tau2_se = jnp.sqrt(data.n_snps * moments.loss_variance) / (
            moments.delta / 2 * (used / v).sum()
        )
        coupling = moments.delta * tau2_se * project(tilt, used / v)[:, 0]
        meat += jnp.outer(coupling, coupling)
    bread = inverse((slope if is_sandwich else gram(residuals.bx, 1 / v))[..., 0])
    covariance = bread.matrix @ meat @ bread.matrix if is_sandwich else bread.matrix

    status = first_failure(
        Status.NOT_IDENTIFIED.unless((bread.pivots > 0).all()),
        Status.NOT_CONVERGED.unless(converged),
    )
    details = ProfileDetails(covariance, jnp.asarray(residuals.tau2), tau2_se, (t**2).sum())
    return Estimate(x[:-1], jnp.sqrt(jnp.diag(covariance)), data.n_snps, details, status)
