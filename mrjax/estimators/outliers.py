"""What the regression methods do with each SNP's squared standardised residual Q_j."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.scipy import special

from mrjax.core.data import SummaryData
from mrjax.estimators.wald import penalty

_PENALTY_FACTOR = 100
_NO_WEIGHT_LEFT = 1480  # beyond this Q_j, the χ²(1) tail is below the smallest double


class SnpTests(NamedTuple):
    """Each row's Q_j against χ²(1): NaN or false where it is masked."""

    q: Array
    p_value: Array
    adjusted_p_value: Array  # min(1, m p), after Bonferroni
    outlier: Array  # the adjusted p-value is at most the level

    @classmethod
    def of(cls, q: Array, mask: Array, level: Array | float) -> Self:
        p_value = special.erfc(jnp.sqrt(jnp.where(mask, q, 1) / 2))
        adjusted = jnp.minimum(p_value * mask.sum(), 1)
        q, p_value, adjusted = (jnp.where(mask, x, jnp.nan) for x in (q, p_value, adjusted))
        return cls(q, p_value, adjusted, adjusted <= level)


class Discount(NamedTuple):
    """The penalised weights of Rees et al. (2019)."""

    factor: Array  # min(1, 100 p), for p the χ²(1) tail of Q_j
    counted: Array  # the rows with any weight left, which count towards the degrees of freedom

    @classmethod
    def of(cls, q: Array, mask: Array) -> Self:
        return cls(penalty(q, _PENALTY_FACTOR), mask & (q < _NO_WEIGHT_LEFT))


def with_exposure_error(data: SummaryData, slope: Array) -> SummaryData:
    """The data with sy² + θ² sx² for sy², so that a valid SNP's Q_j is χ²(1) near this slope."""
    return data.replace(se_outcome=jnp.hypot(data.se_outcome, slope * data.se_exposure))


def chi_square_tail(q: Array, df: Array | int) -> Array:
    """P(χ²(df) > q)."""
    return special.gammaincc(jnp.asarray(df, q.dtype) / 2, q / 2)
