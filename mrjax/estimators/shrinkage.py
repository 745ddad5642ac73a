"""The spike-and-slab prior for true exposure effects, by empirical Bayes (Zhao et al. 2019)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.data import SummaryData
from mrjax.core.sandwich import invert
from mrjax.core.solver import implicit, linearise

# On x = (logit p, log(1 + σ1²), log(1 + σ2²)): shares of at least 1%, and σ ≥ 0.01.
_LOWER = (-math.log(99), math.log1p(1e-4), math.log1p(1e-4))
_UPPER = (math.log(99), math.inf, math.inf)
# Each start's p, and its σ1² as a share of the mean square effect; σ2² makes up the rest.
_START_SHARES = (0.02, 0.15, 0.2, 0.5, 0.5, 0.9, 0.9, 0.99, 0.99)
_START_SPIKES = (0.0, 0.0, 0.08, 0.0, 0.5, 0.0, 0.6, 0.0, 0.9)
_MAX_STEPS = 100
_LEAST_GAIN = 1e-6  # in log-likelihood, for two components to be preferred to one


class Prior(NamedTuple):
    """γ/sx ~ spike_share · N(0, spike_sd²) + (1 − spike_share) · N(0, slab_sd²)."""

    spike_share: Array
    spike_sd: Array
    slab_sd: Array

    def shrinkage(self, squares: Array, noise: Array) -> Array:
        """E(μ | z)/z, where z ~ N(μ, noise) has these `squares` and μ is drawn from the prior."""
        spike, slab = 1 / (self.spike_sd**2 + noise), 1 / (self.slab_sd**2 + noise)
        odds = self.spike_share / (1 - self.spike_share) * jnp.sqrt(spike / slab)
        in_spike = jax.nn.sigmoid(jnp.log(odds) - squares * (spike - slab) / 2)
        return in_spike * self.spike_sd**2 * spike + (1 - in_spike) * self.slab_sd**2 * slab


class _Climb(NamedTuple):
    x: Array
    value: Array
    damping: Array
    promised: Array  # the gain that the last step was expected to bring
    steps: Array


def fit_prior(data: SummaryData) -> Prior:
    """Maximum likelihood for bx/sx ~ p N(0, 1 + σ1²) + (1 − p) N(0, 1 + σ2²), from nine starts.

    Where one normal fits as well as two, p is not identified; it is then ½, with σ1 = σ2.
    """
    squares = (data.beta_exposure / data.se_exposure) ** 2
    dtype, count = squares.dtype, data.n_snps.astype(squares.dtype)

    def log_likelihood(x: Array) -> Array:
        """The mean over SNPs, less a constant."""
        spike = x[0] - (x[1] + squares * jnp.exp(-x[1])) / 2
        slab = -(x[2] + squares * jnp.exp(-x[2])) / 2
        return data.sum(jnp.logaddexp(spike, slab)) / count - jax.nn.softplus(x[0])

    signal = data.mean(squares) - 1
    share, spike = jnp.array([_START_SHARES, _START_SPIKES], dtype)
    variances = jnp.maximum(signal, 0.1) * jnp.stack([spike, (1 - share * spike) / (1 - share)])
    starts = jnp.vstack([jax.scipy.special.logit(share), jnp.log1p(variances)]).T
    ends, values = jax.lax.map(lambda start: _climb(log_likelihood, start), starts)
    best = ends[values.argmax()]

    single = jnp.maximum(jnp.log(signal + 1), _LOWER[1]) * jnp.array([0, 1, 1], dtype)
    rounding = 16 * np.finfo(dtype).eps * jnp.abs(values.max())
    is_mixed = values.max() - log_likelihood(single) > _LEAST_GAIN / count + rounding
    free = is_mixed & (best > jnp.array(_LOWER, dtype)) & (best < jnp.array(_UPPER, dtype))
    mixed = implicit(lambda x: jnp.where(free, jax.grad(log_likelihood)(x), best - x), best)
    x = jnp.where(is_mixed, mixed, single)
    x = jnp.where(x[1] > x[2], jnp.stack([-x[0], x[2], x[1]]), x)
    return Prior(jax.nn.sigmoid(x[0]), *jnp.sqrt(jnp.expm1(x[1:])))


def _climb(log_likelihood: Callable[[Array], Array], start: Array) -> tuple[Array, Array]:
    """A local maximum and its value, without a gradient.

    Steps blend Newton's with EM's, which divides the score by the complete-data information. EM
    alone needs thousands of steps where the components are alike. No step lowers the likelihood.
    """
    lower, upper = jnp.array([_LOWER, _UPPER], start.dtype)
    precision = np.finfo(start.dtype).eps

    def advance(climb: _Climb) -> _Climb:
        hessian, score = linearise(jax.grad(log_likelihood), climb.x)
        free = jnp.where(score < 0, climb.x > lower, climb.x < upper)
        p = jax.nn.sigmoid(climb.x[0])
        complete = jnp.diag(jnp.stack([p * (1 - p), p / 2, (1 - p) / 2]))
        information = climb.damping * complete - hessian
        information = jnp.where(free[:, None] & free[None, :], information, complete)
        step = invert(information) @ (free * score)
        x = jnp.clip(climb.x + step / jnp.maximum(jnp.abs(step).max(), 1), lower, upper)
        value = log_likelihood(x)
        rises = value >= climb.value - 4 * precision * jnp.abs(climb.value)
        climb = _Climb(
            jnp.where(rises, x, climb.x),
            jnp.where(rises, value, climb.value),
            climb.damping * jnp.where(rises, 1 / 5, 8),
            jnp.abs(step * score).sum(),
            climb.steps + 1,
        )
        return jax.lax.stop_gradient(climb)

    start, one = jnp.clip(start, lower, upper), jnp.ones((), start.dtype)
    end = jax.lax.while_loop(
        lambda climb: (climb.promised > precision) & (climb.steps < _MAX_STEPS),
        advance,
        jax.lax.stop_gradient(_Climb(start, log_likelihood(start), one / 10, one, jnp.array(0))),
    )
    return end.x, end.value
