"""The contamination mixture (Burgess et al. 2020)."""

import math
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core import order
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.core.options import Between
from mrjax.core.precision import in_double_precision
from mrjax.core.profile import Profile
from mrjax.core.tails import Z_95

Spread = Annotated[float | None, Between(0, math.inf)]
ValidPrior = Annotated[float, Between(0.5, 0.9999, closed=True)]

_LEAST_SPREAD = 1e-3  # in standard errors of a ratio; it acts only if all ratios are tied


class ConMixDetails(NamedTuple):
    invalid: Array  # a flag for each row
    psi: Array
    dispersion: Array  # f²


@estimator(min_snps=3, needs_ratios=True)
def conmix(
    data: SummaryData, *, psi: Spread = None, prior: ValidPrior = 0.5
) -> Estimate[ConMixDetails]:
    """Each ratio r = by/bx is valid or invalid, whichever is likelier (Burgess et al. 2020).

        l(θ) = Σ log max{p N(r; θ, 1/w), (1 − p) N(r; 0, ψ² + 1/w)},   w = bx²/sy²

    `psi` is ψ, in the units of θ; the default is 1.5 SD(r). The p-value and the confidence set
    refer 2 (max l − l(θ))/f² to χ²(1), where f² = max(1, Q/(k − 1)) for the k valid SNPs. l is
    piecewise quadratic, so all of these are exact. The set may be in pieces, or unbounded.

    `prior` is p, the chance that a SNP is valid. At the paper's ½, about a tenth of valid SNPs pass
    for invalid, mostly those nearest 0, and the set covers too rarely; at 0.9 it keeps its level.

    The method has no standard error. `se` is the width of the 95% interval over 3.92, where an
    unbounded interval is cut off at the last θ for which any SNP is valid.

    Assumes that the largest group of SNPs with one ratio is valid, and that sx is negligible.
    """
    return in_double_precision(lambda data: _fit(data, psi, prior), data)


def _fit(data: SummaryData, psi: float | None, prior: float) -> Estimate[ConMixDetails]:
    bx, _, by, sy = data.effects
    ratio, precision = by / bx, (bx / sy) ** 2
    if psi is None:
        variance = data.sum((ratio - data.mean(ratio)) ** 2) / (data.n_snps - 1)
        psi2 = jnp.maximum(1.5**2 * variance, _LEAST_SPREAD**2 / data.mean(precision))
    else:
        psi2 = jnp.asarray(psi, float) ** 2
    # −2 log likelihood of being invalid, on the scale on which a valid SNP has w (r − θ)².
    cost = ratio**2 / (psi2 + 1 / precision) + jnp.log1p(psi2 * precision)
    cost += 2 * jnp.log(prior / (1 - prior))

    def deviance(slope: Array | float) -> Array:
        return data.sum(jnp.minimum(precision * (ratio - slope) ** 2 - cost, 0))

    knots, values, sags = _segments(ratio, precision, cost, data.included)
    near = jax.lax.stop_gradient(Profile(knots, values, sags, deviance(0)).lowest())
    valid = data.included & (precision * (ratio - near) ** 2 < cost)
    weight = jnp.where(valid, precision, 0)
    beta = (weight * ratio).sum() / weight.sum()
    q = (weight * (ratio - beta) ** 2).sum()
    dispersion = jnp.maximum(q / jnp.maximum(valid.sum() - 1, 1), 1)

    least = deviance(beta)
    at_zero = jnp.maximum(deviance(0) - least, 0) / dispersion
    profile = Profile(knots, (values - least) / dispersion, sags / dispersion, at_zero)
    low, high = profile.reach(Z_95**2)
    se = jnp.maximum((high - low) / (2 * Z_95), jnp.sqrt(dispersion / weight.sum()))
    details = ConMixDetails(data.included & ~valid, jnp.sqrt(psi2), dispersion)
    return Estimate(beta, se, data.n_snps, details, profile=profile)


def _segments(
    ratio: Array, precision: Array, cost: Array, mask: Array
) -> tuple[Array, Array, Array]:
    """The knots, values and sags of Σ min(w (r − θ)² − cost, 0).

    A SNP's quadratic joins a running sum where the SNP becomes valid, and leaves where it stops.
    The sums run from both infinities towards 0, so that the rounding left by a strong SNP never
    meets the huge θ² at a weak SNP's knots.
    """
    reach = jnp.sqrt(cost / precision)
    terms = jnp.stack([precision, precision * ratio, precision * ratio**2 - cost], axis=1)
    terms = jnp.where(mask[:, None], terms, 0)
    knots = jnp.concatenate([ratio - reach, ratio + reach])
    rows = order.argsort(knots)
    knots, changes = knots[rows], jnp.concatenate([terms, -terms])[rows]

    both = order.cumulative_sum(jnp.concatenate([changes, -changes[::-1]], axis=1))
    after, before = both[:, :3], both[::-1, 3:]
    square, linear, constant = jnp.where(knots[:, None] < 0, after, before).T
    curvature = jnp.where(knots[:-1] + knots[1:] < 0, after[:-1, 0], before[1:, 0])
    values = (square * knots - 2 * linear) * knots + constant
    return knots, values, jnp.maximum(curvature, 0) * jnp.diff(knots) ** 2
