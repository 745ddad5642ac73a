"""Ready-made families of estimators for `learn`."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.core.losses import HUBER_K, LOSSES, TUKEY_K, Loss, huber, tapered, tukey
from mrjax.core.residuals import rescale
from mrjax.estimators.profile_score import ProfileScore
from mrjax.estimators.raps import RAPSDetails, raps

Parameters = Mapping[str, Any]

KNOTS = np.array([0, 0.8, 1.4, 2, 2.8, 4, 6])
_MIDDLE_STRENGTH = 6.0  # a z-score


class Family(NamedTuple):
    """A form of RAPS. All its parameters are positive."""

    estimator: Callable[..., Estimate[Any]]  # takes the parameters as options
    start: Parameters
    loss: Callable[[Parameters], Loss]


class StrengthWeight(NamedTuple):
    """A cubic in z²/(z² + 6²), in Bernstein's basis, that multiplies a SNP's weight."""

    heights: Array

    def shrinkage(self, squares: Array, noise: Array) -> Array:
        u = squares / (squares + _MIDDLE_STRENGTH**2 * noise)
        a, b, c, d = self.heights / self.heights.mean()
        return jnp.asarray(
            (1 - u) ** 2 * (a * (1 - u) + 3 * b * u) + u**2 * (3 * c * (1 - u) + d * u)
        )


@dataclasses.dataclass(frozen=True)
class _TwoLosses(ProfileScore):
    """θ from one loss and τ² from another, so that neither job constrains the other's shape."""

    dispersion: ProfileScore

    def excess(self, slope: Array, log_spread: Array) -> Array:
        return self.dispersion.excess(slope, log_spread)

    def excess_moments(self, v: Array) -> tuple[Array, Array]:
        return self.dispersion.excess_moments(v)


@estimator(min_snps=3)
def flexible_raps(
    data: SummaryData,
    *,
    falls: Array | None = None,
    scale_constant: Array | None = None,
    strength: Array | None = None,
) -> Estimate[RAPSDetails]:
    """RAPS with a weight function of free shape, in the manner of an MM-estimator (Yohai 1987).

        Σ h(z) g ψ(t)/√v = 0,   Σ L_k(t) = (m − 1) E L_k(Z), or else τ² = 0.

    ψ(t)/t drops by `falls` between the `KNOTS`. L_k is Tukey's loss with the `scale_constant`.
    h is the `StrengthWeight` of g's z-score, or 1. The model makes g independent of t and ψ is odd,
    so the equation is unbiased whatever the parameters are. The assumptions are those of `raps`.
    """
    data, unit_x, unit_y = rescale(data)
    falls, scale_constant = (jnp.asarray(x, unit_x.dtype) for x in (falls, scale_constant))
    weight = None if strength is None else StrengthWeight(strength.astype(unit_x.dtype))
    score = _TwoLosses(
        **vars(ProfileScore.of(data, _flexible_loss({"falls": falls}), True, prior=weight)),
        dispersion=ProfileScore.of(data, tukey(scale_constant), True, "loss"),
    )
    slope, tau2, status = score.solve(from_huber=True)
    se, tau2_se = score.standard_errors(slope, tau2, "observed")
    unit, details = unit_y / unit_x, RAPSDetails(tau2 * unit_y**2, tau2_se * unit_y**2)
    return Estimate(slope * unit, se * unit, data.n_snps, details, status)


def _flexible_loss(parameters: Parameters) -> Loss:
    return tapered(KNOTS, parameters["falls"] / parameters["falls"].sum())


_TUKEY_WEIGHTS = np.append(1, LOSSES["tukey"].psi(KNOTS[1:]) / KNOTS[1:])
_LIKE_TUKEY = {"falls": -np.diff(_TUKEY_WEIGHTS), "scale_constant": 2.5}

FAMILIES = {
    "huber": Family(raps, {"constant": HUBER_K}, lambda chosen: huber(chosen["constant"])),
    "tukey": Family(
        partial(raps, loss="tukey"), {"constant": TUKEY_K}, lambda chosen: tukey(chosen["constant"])
    ),
    "loss": Family(flexible_raps, _LIKE_TUKEY, _flexible_loss),
    "weights": Family(flexible_raps, _LIKE_TUKEY | {"strength": np.ones(4)}, _flexible_loss),
}
