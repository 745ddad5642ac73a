"""MRMix (Qi and Chatterjee 2019)."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit

from mrjax.core import order
from mrjax.core.batching import one_at_a_time
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status
from mrjax.core.precision import in_double_precision
from mrjax.core.solver import linearise
from mrjax.estimators.mixtures.share_search import Peak, Snps, highest_share
from mrjax.estimators.mixtures.two_normals import FLOOR, LEAST, MOST

_NEWTON_STEPS = 4
_LEAST_JUMP = 1e-3  # in π, between neighbouring angles of the last zoom


class MRMixDetails(NamedTuple):
    pi0: Array  # the share of valid SNPs
    sigma2: Array  # the variance of the other SNPs' residuals
    valid: Array  # each row's posterior probability of being valid; 0 if masked


class _Kind(NamedTuple):
    """How π peaks. It may be level at its bound, fall abruptly, or turn as σ² meets its floor."""

    plateau: Array
    jump: Array
    kink: Array
    least_share: Array  # for each end
    least_variance: Array  # for each end


class _Likelihood(NamedTuple):
    """The log-likelihood l and its derivatives in the angle φ, η = logit π and τ, for each end."""

    value: Array
    by_share: Array  # l_η
    by_tau: Array  # l_τ
    turn: Array  # l_ηφ: zero where π is level, at fixed τ
    free_turn: Array  # l_ττ l_ηφ − l_ητ l_τφ: the same with τ fitted
    valid: Array  # (snps, ends)
    information: Array  # about φ, if it were known which SNPs are valid


@estimator(min_snps=3)
def mrmix(data: SummaryData) -> Estimate[MRMixDetails]:
    """The θ at which the most SNPs look valid (Qi and Chatterjee 2019).

        by − θ bx ~ π N(0, sy² + θ² sx²) + (1 − π) N(0, σ²),   θ = argmax π(θ)

    At each θ, π and σ² maximise the likelihood, with 0.0001 ≤ π ≤ 0.9999 and σ² at least 1.1 times
    median(sy)² + θ² median(sx)². Every θ is searched. If π is at its bound over a range, θ is the
    middle of the range. The standard error is the delta method's, with active bounds respected,
    and never less than if the valid SNPs were known.

    Assumes that the largest group of SNPs with one ratio is valid. It wants 50 SNPs or more, and
    effects per standard deviation of genotype, on which scale one σ² suits all SNPs.
    """
    return in_double_precision(_fit, data)


def _fit(data: SummaryData) -> Estimate[MRMixDetails]:
    bx, sx, by, sy = data.effects
    unit_x, unit_y = order.median(jnp.stack([sx, sy], axis=1), data.included)
    snps = Snps(bx / unit_x, (sx / unit_x) ** 2, by / unit_y, (sy / unit_y) ** 2, data.included)
    peak = one_at_a_time(highest_share)(jax.lax.stop_gradient(snps))
    ends, kind = _classify(jax.lax.stop_gradient(peak))
    ends, inverse = _polish(snps, ends, kind)

    slopes = jnp.tan(ends[0])
    slope = slopes.mean()
    fit = _likelihood(snps, ends)
    variance = _delta_variance(snps, ends, kind, (1 + slopes**2) / 2 @ inverse[:2])
    best = jnp.where(kind.plateau, 0.5, np.array([1.0, 0.0]))  # at a jump, the higher side
    least = (1 + slope**2) ** 2 / (fit.information @ best)
    se = jnp.sqrt(jnp.where(variance > least, variance, least))

    sigma2 = FLOOR * (jnp.exp(ends[2]) * (1 + slopes**2)) @ best * unit_y**2
    details = MRMixDetails(jax.nn.sigmoid(ends[1, 0]), sigma2, fit.valid @ best)
    spans_infinity = slopes[1] - slopes[0] < -1e-6 * (1 + jnp.abs(slope))
    status = Status.NOT_IDENTIFIED.unless(peak.is_bounded & ~(kind.plateau & spans_infinity))
    unit = unit_y / unit_x
    return Estimate(slope * unit, se * unit, data.n_snps, details, status)


def _classify(peak: Peak) -> tuple[Array, _Kind]:
    """The kind of peak, and (φ, η, τ) for two ends: a plateau's, a jump's, or one point twice."""
    share, tau = peak.mixtures.share, peak.mixtures.tau
    side = share[:, 1].argmax()
    plateau = (share[:, 1] == MOST).all()
    jump = ~plateau & (jnp.ptp(share[side]) > _LEAST_JUMP)
    kink = ~plateau & ~jump & (tau[side].min() == 0) & (tau[side].max() > 0)

    sides = jnp.where(plateau, np.arange(2), side)
    points = jnp.where(plateau, 0, jnp.stack([1, jnp.where(jump, share[side].argmin(), 1)]))
    angle, share, tau = (x[sides, points] for x in (peak.angles, share, tau))
    share = jnp.where(plateau, MOST, share)
    kind = _Kind(plateau, jump, kink, share == LEAST, (tau == 0) & ~kink)
    return jnp.stack([angle, logit(share), tau]), kind


def _polish(snps: Snps, ends: Array, kind: _Kind) -> tuple[Array, Array]:
    """Newton steps on `_conditions`, which also carry the derivatives; and the inverse Jacobian.

    The search ends near the root, so only a singular system gives a long step, which is refused.
    """
    span = jnp.sqrt(snps.mask.sum() / jnp.where(snps.mask, snps.x**2 + snps.y**2, 0).sum())
    longest = jnp.stack([span, 1, 1])[:, None]

    def step(ends: Array, _: None) -> tuple[Array, Array]:
        jacobian, value = linearise(lambda x: _conditions(snps, x, kind), ends)
        inverse = jnp.linalg.inv(jacobian.reshape(ends.size, ends.size))
        change = (inverse @ value).reshape(ends.shape)
        return jnp.where((jnp.abs(change) < longest).all(), ends - change, ends), inverse

    ends, inverses = jax.lax.scan(step, ends, length=_NEWTON_STEPS)
    return ends, inverses[-1]


def _delta_variance(snps: Snps, ends: Array, kind: _Kind, adjoint: Array) -> Array:
    """Σ (∂θ/∂x)² vx + (∂θ/∂y)² vy, where `adjoint` is ∂θ/∂conditions."""

    def moved(x: Array, y: Array) -> Array:
        return adjoint @ _conditions(snps._replace(x=x, y=y), ends, kind)

    by_x, by_y = jax.grad(moved, argnums=(0, 1))(snps.x, snps.y)
    return jnp.asarray(by_x**2 @ snps.vx + by_y**2 @ snps.vy)


def _conditions(snps: Snps, ends: Array, kind: _Kind) -> Array:
    """Three equations for each end: π is fitted, τ is fitted, and the angle is at the peak."""
    angle, eta, tau = ends
    fit = _likelihood(snps, ends)
    at_peak = jnp.where(kind.least_variance, fit.turn, fit.free_turn)
    at_peak = jnp.where(kind.kink, tau, at_peak)
    at_peak = jnp.where(kind.jump, jnp.diff(jnp.stack([fit.value, angle]))[:, 0], at_peak)
    return jnp.concatenate(
        [
            jnp.where(kind.least_share, eta - math.log(LEAST / (1 - LEAST)), fit.by_share),
            jnp.where(kind.least_variance, tau, fit.by_tau),
            jnp.where(kind.plateau, eta - math.log(MOST / (1 - MOST)), at_peak),
        ]
    )


def _likelihood(snps: Snps, ends: Array) -> _Likelihood:
    (e, v), (de, dv) = jax.jvp(snps.residuals, (ends[0],), (jnp.ones(2),))
    eta, tau = ends[1][None], ends[2][None]
    narrow, wide = 1 / v, jnp.exp(-tau) / FLOOR
    log_wide = -(tau + math.log(FLOOR) + e**2 * wide) / 2
    log_odds = eta - (jnp.log(v) + e**2 * narrow) / 2 - log_wide
    valid, invalid = jax.nn.sigmoid(log_odds), jax.nn.sigmoid(-log_odds)

    odds_by_angle = (e**2 * narrow - 1) * dv * narrow / 2 - e * de * (narrow - wide)
    wide_by_tau = (e**2 * wide - 1) / 2
    doubt = valid * invalid
    terms = [
        log_wide + jax.nn.softplus(log_odds) - jax.nn.softplus(eta),
        jax.nn.sigmoid(-eta) - invalid,
        invalid * wide_by_tau,
        doubt * odds_by_angle,
        doubt * wide_by_tau**2 - invalid * e**2 * wide / 2,
        -doubt * wide_by_tau,
        invalid * e * de * wide - doubt * odds_by_angle * wide_by_tau,
        valid * de**2 * narrow,
    ]
    keep = snps.mask.astype(float)
    value, l_e, l_t, l_ea, l_tt, l_et, l_ta, information = keep @ jnp.stack(terms)
    free_turn = l_tt * l_ea - l_et * l_ta
    return _Likelihood(value, l_e, l_t, l_ea, free_turn, valid * keep[:, None], information)
