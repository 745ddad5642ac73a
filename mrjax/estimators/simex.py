"""MR-Egger corrected for error in the exposure effects by simulation and extrapolation."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.core.resampling import Draws, Key, bootstrap, canonical_order
from mrjax.estimators.egger import egger, off_line, oriented, weighted_line

_ADDED_VARIANCE = np.array([0, 0.5, 1, 1.5, 2])
# The least-squares quadratic through five values, at λ = −1, is this combination of them.
_EXTRAPOLATION = np.array([1, -1, 1]) @ np.linalg.pinv(np.vander(_ADDED_VARIANCE, 3))


class SimexDetails(NamedTuple):
    intercept: Estimate[None]
    slopes: Array  # the mean slope at λ = 0, 0.5, 1, 1.5 and 2


@estimator(min_snps=3, needs_ratios=True)
def simex_egger(
    data: SummaryData, *, draws: Draws = 1000, floor: bool = True, key: Key = None
) -> Estimate[SimexDetails]:
    """MR-Egger with SIMEX (Bowden et al. 2016; Cook and Stefanski 1994).

    Noise of variance λ sx² is added to each |bx|, `draws` times for λ = 0.5, 1, 1.5 and 2. The mean
    coefficients are extrapolated to λ = −1, where bx has no error, by a quadratic. So is the mean
    model variance less the variance between draws (Stefanski and Cook 1995). Where that comes out
    negative, Egger's standard error is scaled up as its slope was. With `floor`, the dispersion
    counts as at least 1 at λ = 0.

    Assumes InSIDE, and that the sign of each bx is certain: otherwise |bx| has less error than sx
    says, and the correction is too large. It is too small when I²GX is far below 0.9.
    """
    naive = egger(data, model="fixed")
    _, refits = bootstrap(_refit, canonical_order(data), key=key, draws=draws, per_snp=1)
    # Each of these has the axes (λ, slope or intercept, draws).
    values, fixed, dispersion = jnp.split(jnp.array(refits), [2, 4], axis=1)
    extrapolation = jnp.asarray(_EXTRAPOLATION, values.dtype)

    means = values.mean(axis=2)
    model = (fixed * (dispersion + jnp.maximum(floor - dispersion[0, 0, 0], 0))).mean(axis=2)
    variance = extrapolation @ (model - values.var(axis=2, ddof=1))
    growth = extrapolation @ fixed[:, 0].mean(axis=1) / fixed[0, 0, 0]
    se = jnp.sqrt(jnp.where(variance > 0, variance, model[0] * growth**2))
    beta = extrapolation @ means

    intercept = Estimate(beta[1], se[1], naive.n_snps, None, naive.status, naive.df)
    details = SimexDetails(intercept, means[:, 0])
    return Estimate(beta[0], se[0], naive.n_snps, details, naive.status, naive.df)


def _refit(data: SummaryData, noise: Array) -> list[list[Array]]:
    """For each λ: the two coefficients, their fixed-effect variances, and the dispersion.

    Every λ scales the same noise, so that chance does not bend the curve.
    """
    (x, y), weight = oriented(data), data.se_outcome**-2

    def fit(error: Array) -> Array:
        line = weighted_line(data, x + error, y, weight)
        dispersion = data.sum(weight * off_line(line, x + error, y) ** 2) / (data.n_snps - 2)
        return jnp.stack([line.beta, line.details.beta, line.se**2, line.details.se**2, dispersion])

    errors = data.se_exposure[:, None] * noise[0]
    sizes = jnp.asarray(np.sqrt(_ADDED_VARIANCE), errors.dtype)
    fits = jax.lax.map(lambda size: jax.vmap(fit, 1, 1)(size * errors), sizes)
    return [list(at_size) for at_size in fits]
