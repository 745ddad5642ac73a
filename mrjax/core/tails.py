"""Two-sided tail areas and critical values of the normal and t distributions."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special

from mrjax.core.solver import solve

Z_95 = 1.959963984540054
_FEW = 256


@jax.jit
def log_p_value(z: Array, df: Array | None = None) -> Array:
    """log P(|T| > |z|) for T normal, or t on `df` degrees of freedom. It never underflows."""
    if df is None:
        return _at_most_zero(math.log(2) + special.log_ndtr(-jnp.abs(z)))
    if jnp.issubdtype(df.dtype, jnp.integer):
        return _log_t_tail(z.astype(float), df.astype(float)).astype(z.dtype)
    log_t = _log_t_tail(z.astype(float), _finite(df)).astype(z.dtype)
    return jnp.where(jnp.isinf(df), log_p_value(z), log_t)


@jax.jit
def critical_value(level: Array | float, df: Array | None = None) -> Array:
    """The c for which P(|T| > c) = 1 − level."""
    normal = -special.ndtri((1 - jnp.asarray(level, float)) / 2)
    if df is None:
        return normal

    def one(df: Array) -> Array:
        def excess(log_c: Array) -> Array:
            return _log_t_tail(jnp.exp(log_c), df) - jnp.log1p(-level)

        return jnp.exp(solve(excess, jnp.log(normal)[None]).x[0])

    if jnp.issubdtype(df.dtype, jnp.integer) and df.size > _FEW:
        return _once_for_each_value(lambda df: one(df.astype(float)), df)
    return jnp.where(jnp.isinf(df), normal, jnp.vectorize(one)(_finite(df)))


def normal_score(log_p: Array) -> Array:
    """The z with this two-sided log p-value, by Newton's method with a slope right to 6%."""

    def closer(_: int, z: Array) -> Array:
        excess: Array = log_p_value(z) - log_p
        return z + 2 * excess / (z + jnp.sqrt(z**2 + 8 / math.pi))

    start = jax.lax.stop_gradient(jnp.sqrt(-2 * log_p))
    return jnp.asarray(jax.lax.fori_loop(0, 14, closer, start))


def _once_for_each_value(function: Callable[[Array], Array], counts: Array) -> Array:
    """`function` of each count. A large batch has few distinct ones, which are taken in turn."""
    beyond = np.iinfo(counts.dtype).max

    def advance(state: tuple[Array, Array]) -> tuple[Array, Array]:
        count, values = state
        following = jnp.where(counts > count, counts, beyond).min()
        return following, jnp.where(counts == count, function(count), values)

    start = counts.min(), jnp.zeros(counts.shape)
    return jax.lax.while_loop(lambda state: state[0] < beyond, advance, start)[1]


def _at_most_zero(values: Array) -> Array:
    """NaN stays NaN, which on a CPU `jnp.minimum` does not ensure for large arrays."""
    return jnp.where(values > 0, 0, values)


def _finite(df: Array) -> Array:
    """`df`, with a stand-in where it is infinite, which means the normal distribution."""
    return jnp.where(jnp.isinf(df), 1, df).astype(float)


def _log_t_tail(t: Array, df: Array) -> Array:
    """The incomplete beta integral, with the factor that underflows taken outside:

        P(|T| > t) = (1 + r)^(1/2 − a)/(a B(a, 1/2)) · ∫₀^∞ e^(−w) (1 + r − e^(−w/a))^(−1/2) dw

    where a = df/2 and r = t²/df. The trapezoid rule in u, for w = exp(u − e^(−u)), is right to nine
    digits, and many times faster than JAX's incomplete beta function.
    """
    ratio, half = jnp.broadcast_arrays(t**2 / df, df / 2)
    u, step = np.linspace(-3.9, 3.4, 112, retstep=True)
    u = u.reshape(*[1] * ratio.ndim, -1)
    w = np.exp(u - np.exp(-u))
    weight = step * (1 + np.exp(-u)) * w * np.exp(-w)
    integral = (weight * jax.lax.rsqrt(ratio[..., None] - jnp.expm1(-w / half[..., None]))).sum(-1)
    # A choice ends XLA's fusion here; joined to the logarithms, the sum takes four times as long.
    integral = jnp.where(integral > 0, integral, jnp.nan)
    log_a_beta = special.gammaln(half + 1) - special.gammaln(half + 0.5) + math.lgamma(0.5)
    return _at_most_zero(jnp.log(integral) + (0.5 - half) * jnp.log1p(ratio) - log_a_beta)
