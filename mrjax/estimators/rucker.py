"""Rücker's framework: heterogeneity tests choose between IVW and MR-Egger."""

from enum import IntEnum
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.core.options import Level
from mrjax.estimators.egger import egger
from mrjax.estimators.ivw import ivw
from mrjax.estimators.outliers import chi_square_tail, with_exposure_error


class RuckerModel(IntEnum):
    """The values of `rucker(data).details.model`."""

    FIXED_IVW = 0
    RANDOM_IVW = 1
    FIXED_EGGER = 2
    RANDOM_EGGER = 3


class RuckerDetails(NamedTuple):
    model: Array  # a RuckerModel
    q: Array  # Q, Q − Q′ and Q′
    p_values: Array  # of those three, on m − 1, 1 and m − 2 degrees of freedom


@estimator(min_snps=3, needs_ratios=True)
def rucker(
    data: SummaryData, *, level: Level = 0.05, exposure_error: bool = True
) -> Estimate[RuckerDetails]:
    """The simplest of four regressions that the data do not reject (Bowden et al. 2017).

        Q = min Σ (by − θ bx)²/v,   Q′ = min Σ (by − α sign(bx) − θ bx)²/v,   v = sy² + θ₀² sx²

    Fixed-effect IVW, unless Cochran's Q is significant; then random-effects IVW, unless Q − Q′ is;
    then fixed-effect Egger, unless Rücker's Q′ is; then random-effects Egger. θ₀ is whichever of
    IVW's and Egger's slopes is nearer 0, so that an inflated one hides no heterogeneity. Without
    `exposure_error` it is 0, as in the paper, and the error in bx passes for pleiotropy.

    Assumes InSIDE and strong instruments. The standard error ignores the choice of model.
    """
    if exposure_error:
        slopes = [jnp.abs(method(data, model="fixed").beta) for method in (ivw, egger)]
        data = with_exposure_error(data, jnp.fmin(*slopes))
    origin, line = ivw(data, model="fixed"), egger(data, model="fixed")
    gain = jnp.maximum(origin.details.q - line.details.q, 0)
    q = jnp.stack([origin.details.q, gain, line.details.q])
    p_values = chi_square_tail(q, jnp.array([data.n_snps - 1, 1, data.n_snps - 2]))
    model = jnp.cumprod(p_values < level).sum()

    uses_line, is_random = model >= RuckerModel.FIXED_EGGER.value, model % 2 == 1
    beta, se, spread, df = jnp.where(
        uses_line,
        jnp.array([line.beta, line.se, line.details.residual_se, data.n_snps - 2], q.dtype),
        jnp.array([origin.beta, origin.se, origin.details.residual_se, jnp.inf], q.dtype),
    )
    se *= jnp.where(is_random, jnp.maximum(spread, 1), 1)
    return Estimate(beta, se, data.n_snps, RuckerDetails(model, q, p_values), origin.status, df)
