"""Heterogeneity-penalised model averaging (Burgess et al. 2018)."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from mrjax.core import order
from mrjax.core.batching import differentiable_if, one_at_a_time
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.options import Between, Count, Level
from mrjax.core.precision import in_double_precision
from mrjax.core.profile import Profile
from mrjax.core.solver import solve
from mrjax.core.tails import Z_95
from mrjax.estimators.mixtures.common import spread_over

Unit = Annotated[float | None, Between(0, math.inf)]
Limit = Annotated[int, Count(3, 30)]

_BLOCK_SNPS = 8  # a block holds every subset of this many SNPs
_KNOTS = 95
_PASSES = 3
_DEPTH = 24  # the statistic beyond which knots thin out
_FAR = 13  # standard errors beyond which the statistic exceeds any critical value


class _Ratios(NamedTuple):
    """The included SNPs first, with θ centred, and scaled so that the weights sum to 1."""

    ratio: Array
    weight: Array
    log_odds: Array  # each SNP's term in the log weight of a subset that holds it


class _Summary(NamedTuple):
    mode: Array
    width: Array  # of the 95% interval
    profile: Profile


@estimator(min_snps=3, needs_ratios=True)
def hetpen(
    data: SummaryData, *, prior: Level = 0.5, unit: Unit = None, max_instruments: Limit = 25
) -> Estimate[None]:
    """The mode of the IVW fits to every subset S of 2 or more SNPs (Burgess et al. 2018).

        L(θ) = Σ ω N(θ; θ_S, se_S²),   ω = exp(−Q_S/2) Π_S unit · √w · prior/(1 − prior)

    Here w = bx²/sy², se_S has multiplicative random effects, and `prior` is the chance that a SNP
    is valid. 1/`unit` is the flat density of an invalid ratio. The paper has `unit=1`, which makes
    the answer depend on the traits' units; the default is the geometric mean of sy/sx.

    The p-value and the confidence set, which may be in pieces, refer 2 log(max L/L(θ)) to χ²(1).
    `se` is the width of the 95% interval over 3.92. Time doubles with each SNP, so more than
    `max_instruments` are refused with a status.

    Assumes that the largest group of SNPs with one ratio is valid, and that sx is negligible.
    """
    return in_double_precision(lambda data: _fit(data, prior, unit, max_instruments), data)


def _fit(data: SummaryData, prior: float, unit: float | None, limit: int) -> Estimate[None]:
    bx, sx, by, sy = data.effects
    ratio, weight = by / bx, (bx / sy) ** 2
    log_unit = data.mean(jnp.log(sy / sx)) if unit is None else jnp.log(unit)
    log_odds = jnp.log(weight) / 2 + log_unit + jnp.log(prior / (1 - prior))
    total = jax.lax.stop_gradient(data.sum(weight))
    centre, scale = jax.lax.stop_gradient(data.sum(weight * ratio)) / total, total**-0.5

    rows = order.argsort(1.0 - data.included)[:limit]
    snps = _Ratios(((ratio - centre) / scale)[rows], (weight / total)[rows], log_odds[rows])
    is_allowed = data.n_snps <= limit
    count = jnp.where(is_allowed, data.n_snps, 0)
    snps = differentiable_if(is_allowed, snps)
    mode, width, profile = one_at_a_time(_summarise)(snps, -centre / scale, count)

    status = first_failure(
        Status.TOO_MANY_SNPS.unless(is_allowed), Status.NOT_CONVERGED.unless(jnp.isfinite(mode))
    )
    profile = profile._replace(knots=centre + scale * profile.knots)
    se = scale * width / (2 * Z_95)
    return Estimate(centre + scale * mode, se, data.n_snps, None, status, profile=profile)


def _search(snps: _Ratios, null: Array, count: Array) -> _Summary:
    """Tabulate the statistic on knots that adapt to it; solve for the mode and the 95% limits."""

    def next_pass(state: tuple[Array, ...], turn: Array) -> tuple[tuple[Array, ...], Array]:
        new, knots, values = state
        found = _deviance(snps, count, jnp.append(new, null))
        # The first pass fills the table with copies, and each later one takes the place of one.
        is_due = ((turn == 0) | (jnp.arange(_PASSES) == turn))[:, None]
        knots = jnp.where(is_due, new[None], knots)
        values = jnp.where(is_due, found[None, :-1], values)
        new = jax.lax.stop_gradient(_more_knots(*_in_order(knots.ravel(), values.ravel())))
        return (new, knots, values), found[-1]

    empty = jnp.zeros((_PASSES, _KNOTS))
    start: tuple[Array, ...] = (jax.lax.stop_gradient(_first_knots(snps, count)), empty, empty)
    (_, knots, values), at_null = jax.lax.scan(next_pass, start, jnp.arange(_PASSES))
    knots, values = _in_order(knots.ravel(), values.ravel())
    lowest = jax.lax.stop_gradient(values.min())
    rough = _interpolated(knots, jax.lax.stop_gradient(values) - lowest)
    low, high = rough.reach(Z_95**2)
    guess, step = jnp.stack([knots[values.argmin()], low, high]), (high - low) / 4

    def equations(x: Array) -> Array:
        """For the steps to the mode and to both limits, and for the least deviance."""
        at = guess + step * x[:3]
        value, slope = jax.jvp(lambda at: _deviance(snps, count, at), (at,), (jnp.ones(3),))
        above = value - lowest - x[3]
        return jnp.stack([-step * slope[0], above[1] - Z_95**2, Z_95**2 - above[2], above[0]])

    root = solve(equations, jnp.zeros(4))
    exact, least = guess + step * root.x[:3], lowest + root.x[3]
    known = jnp.append(values - least, jnp.array([0, Z_95**2, Z_95**2]))
    profile = _interpolated(*_in_order(jnp.append(knots, exact), known))
    profile = profile._replace(at_zero=jnp.maximum(at_null[0] - least, 0))
    return _Summary(jnp.where(root.converged, exact[0], jnp.nan), exact[2] - exact[1], profile)


def _summarise(snps: _Ratios, null: Array, count: Array) -> Any:
    flat, unflatten = ravel_pytree(snps)
    return _reversible(lambda x, *fixed: _search(unflatten(x), *fixed), None)(flat, null, count)


def _reversible(function: Callable[..., Any], lanes: int | None) -> Callable[..., Any]:
    """`function` of a vector, with derivatives of any order by whole Jacobians, `lanes` at a time.

    `jax.grad` cannot reverse a loop of unknown length.
    """

    def jacobian(x: Array, *fixed: Array) -> Any:
        def along(direction: Array) -> Any:
            return jax.jvp(lambda x: function(x, *fixed), (x,), (direction,))

        values, slopes = jax.lax.map(along, jnp.eye(len(x)), batch_size=lanes or len(x))
        return jax.tree.map(lambda copies: copies[0], values), slopes

    def change(primals: Any, tangents: Any) -> Any:
        value, slopes = _reversible(jacobian, 1)(*primals)
        return value, jax.tree.map(lambda rows: jnp.tensordot(tangents[0], rows, 1), slopes)

    reversible = jax.custom_jvp(function)
    reversible.defjvp(change)
    return reversible


def _deviance(snps: _Ratios, count: Array, at: Array) -> Array:
    """−2 log L at each θ, up to a constant. Subsets are taken a block at a time."""
    ratio, weight, log_odds = snps
    terms = jnp.stack([jnp.ones_like(ratio), weight, weight * ratio, weight * ratio**2, log_odds])
    inner = min(_BLOCK_SNPS, len(ratio))
    numbers = np.arange(1 << inner)
    bits = (numbers[None, :] >> np.arange(inner)[:, None]) & 1
    within = (terms[:, :inner, None] * bits[None]).sum(axis=1)

    def add_block(block: Array, total: Array) -> Array:
        chosen = (block >> jnp.arange(len(ratio) - inner)) & 1
        sums = within + (terms[:, inner:] * chosen[None]).sum(axis=1, keepdims=True)
        exists = (sums[0] >= 2) & (numbers < 1 << count)
        size, information, product, squares, log_weight = jnp.where(exists[None], sums, 2)
        slope = product / information
        q = squares - product * slope
        precision = information / jnp.maximum(q / (size - 1), 1)
        height = jnp.where(exists, log_weight + (jnp.log(precision) - q) / 2, -jnp.inf)
        logs = height[:, None] - (precision / 2)[:, None] * (at[None] - slope[:, None]) ** 2
        top = jax.lax.stop_gradient(jnp.maximum(total, logs.max(axis=0)))
        return top + jnp.log(jnp.exp(total - top) + jnp.exp(logs - top[None]).sum(axis=0))

    blocks = 1 << jnp.maximum(count - inner, 0)
    nothing = jnp.full_like(at, np.finfo(at.dtype).min)
    return jnp.asarray(-2 * jax.lax.fori_loop(0, blocks, add_block, nothing))


def _first_knots(snps: _Ratios, count: Array) -> Array:
    """Knots about each ratio, spaced by its standard error, and two that enclose every subset."""
    mask, se = jnp.arange(len(snps.ratio)) < count, snps.weight**-0.5
    points = snps.ratio[None] + np.sinh(np.linspace(-4, 4, 9))[:, None] * se[None]
    knots = spread_over(points, mask, _KNOTS - 2)
    margin = _FAR * (knots[-1] - knots[0])
    return jnp.concatenate([knots[:1] - margin, knots, knots[-1:] + margin])


def _more_knots(knots: Array, values: Array) -> Array:
    """New knots, evenly spaced in √D where D is small, and geometrically far from the lowest.

    A segment with a low end always gets a share, so that a peak only glimpsed so far is resolved.
    """
    excess, centre = values - values.min(), knots[values.argmin()]
    depth = jax.scipy.special.erf(jnp.sqrt(excess / _DEPTH))
    nearness = jnp.exp(-jnp.minimum(excess[1:], excess[:-1]) / _DEPTH)
    length = jnp.abs(jnp.diff(jnp.arcsinh(knots - centre)))
    shares = jnp.abs(jnp.diff(depth)) + nearness * jnp.sqrt(length) / _KNOTS**0.5
    passed = jnp.append(0, order.cumulative_sum(shares))
    levels = (np.arange(_KNOTS) + 0.5) / _KNOTS * passed[-1]
    return centre + jnp.sinh(jnp.interp(levels, passed, jnp.arcsinh(knots - centre)))


def _in_order(knots: Array, values: Array) -> tuple[Array, Array]:
    rows = order.argsort(knots)
    return knots[rows], values[rows]


def _interpolated(knots: Array, values: Array) -> Profile:
    """The profile whose square root is linear between the knots, as a normal likelihood's is."""
    root = jnp.sqrt(jnp.where(values > 0, values, 1)) * (values > 0)
    return Profile(knots, root**2, jnp.diff(root) ** 2, jnp.zeros(()))
