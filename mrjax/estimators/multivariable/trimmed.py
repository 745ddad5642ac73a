"""The trimmed profile likelihood in several exposures, for every K at once; see `trimmed`.

No search can cover d dimensions, so candidates come from elemental subsets, and are improved by
trimming and refitting in turn (Rousseeuw and Van Driessen 2006). Every candidate is offered to
every K, at the cost of one sort.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core import order
from mrjax.core.gram import diagonal, gram, inverse, project
from mrjax.core.losses import LOSSES
from mrjax.core.multi_residuals import MultiResiduals
from mrjax.core.solver import unless_differentiated
from mrjax.estimators.trimmed import NEGLIGIBLE_GAP, Path, refit_wanted

COPIES = 32  # the first lanes all hold the observed data, and pool what they find
ROUNDS = 12  # starts for each lane

_PROGRESS = 1e-4
_REFIT_STEPS = 30


class _Best(NamedTuple):
    """For each K and lane."""

    deviance: Array
    beta: Array  # (exposures, K, lanes)
    cutoff: Array  # the largest t² among the valid SNPs
    is_fresh: Array  # for each K: whether some lane has gained since it was last refitted


def multi_trimmed_path(
    residuals: MultiResiduals, starts: Array, price: Array, gap: Callable[[Array], Array]
) -> tuple[Path, Array]:
    """The best fit at each K that matters, with exposures first, and whether the search ended.

    `starts` has shape (exposures, ROUNDS, lanes) and an invalid SNP costs `price`. In the result,
    and in `gap(deviance)`, the copies of the observed data are one lane.
    """
    fixed, price = jax.lax.stop_gradient((residuals, price))
    count, rows, lanes = residuals.bx.shape
    is_copy = jnp.arange(lanes) < COPIES

    def refitted(beta: Array, cutoff: Array) -> Array:
        t, u, _, _ = fixed.expand(beta)
        valid = t**2 <= cutoff * (1 + 1e-9)
        return beta + inverse(gram(u, valid)).times(project(u, valid * t))

    def offer(best: _Best, beta: Array) -> _Best:
        falling = -order.sort(-fixed.squared(beta))
        deviance = order.cumulative_sum(falling, reverse=True)
        better = deviance < best.deviance
        return _Best(
            jnp.where(better, deviance, best.deviance),
            jnp.where(better[None], beta[:, None], best.beta),
            jnp.where(better, falling, best.cutoff),
            best.is_fresh | (deviance < best.deviance - _PROGRESS).any(axis=1),
        )

    def pooled(deviance: Array) -> Array:
        return deviance.at[:, COPIES - 1].set(deviance[:, :COPIES].min(axis=1))[:, COPIES - 1 :]

    def priority(best: _Best) -> Array:
        gaps = gap(pooled(best.deviance)).min(axis=1)
        return jnp.where(best.is_fresh & (gaps <= NEGLIGIBLE_GAP), gaps, jnp.inf)

    def advance(state: tuple[_Best, Array]) -> tuple[_Best, Array]:
        """First the starts; then the perturbations try the observed fit; then each K in turn."""
        best, step = state
        k, is_start = priority(best).argmin(), step <= ROUNDS
        leader = best.beta[:, k, best.deviance[k, :COPIES].argmin()]
        start = jnp.where(
            (step == ROUNDS) & ~is_copy[None], leader[:, None], starts[:, step % ROUNDS]
        )
        beta = jax.lax.fori_loop(
            0,
            jnp.where(is_start, 3, 1),
            lambda _, beta: refitted(beta, jnp.where(is_start, price, best.cutoff[k])[None]),
            jnp.where(is_start, start, best.beta[:, k]),
        )
        best = best._replace(is_fresh=best.is_fresh.at[k].set(is_start))
        return jax.lax.stop_gradient(offer(best, beta)), step + 1

    unknown = jnp.full((rows, lanes), jnp.inf)
    nothing = _Best(unknown, jnp.zeros((count, rows, lanes)), unknown, jnp.ones(rows, bool))
    best, _ = jax.lax.while_loop(
        lambda state: (
            (state[1] <= ROUNDS)
            | (jnp.isfinite(priority(state[0])).any() & (state[1] < 1000 + 50 * rows))
        ),
        advance,
        (offer(nothing, starts[:, 0]), jnp.array(0)),
    )
    winners = best.deviance[:, :COPIES].argmin(axis=1)
    beta = best.beta.at[:, :, COPIES - 1].set(best.beta[:, jnp.arange(rows), winners])
    wanted = (gap(pooled(best.deviance)) <= NEGLIGIBLE_GAP).any(axis=1)
    distinct = residuals._replace(
        bx=residuals.bx[..., COPIES - 1 :], by=residuals.by[:, COPIES - 1 :]
    )
    path = _exact_path(distinct, beta[..., COPIES - 1 :], wanted)
    return path, ~jnp.isfinite(priority(best)).any()


def _exact_path(residuals: MultiResiduals, starts: Array, wanted: Array) -> Path:
    """The optimum over the SNPs that are valid at each start, with its information variance."""

    def refit(residuals: MultiResiduals, k: Array, start: Array) -> Path:
        kept = residuals.only(order.smallest(residuals.squared(start), len(residuals.by) - k))
        fit = kept.minimise(LOSSES["l2"], start, _REFIT_STEPS)
        beta = _with_derivatives(kept, fit.x)
        information = inverse(kept.newton(LOSSES["l2"], beta)[1])
        is_minimum = fit.converged & (information.pivots > 0).all(axis=0)
        variance = jnp.where(is_minimum[None], diagonal(information.matrix), jnp.nan)
        return Path(beta, variance, kept.squared(beta).sum(axis=0))

    path = refit_wanted(refit, residuals, starts.swapaxes(0, 1), wanted)
    return Path(path.slope.swapaxes(0, 1), path.variance.swapaxes(0, 1), path.deviance)


def _with_derivatives(residuals: MultiResiduals, optimum: Array) -> Array:
    """Each Newton step with a fixed Hessian makes one more term of the Taylor series exact."""
    score, hessian = residuals.newton(LOSSES["l2"], optimum)
    solved = inverse(jax.lax.stop_gradient(hessian))
    moved = solved.times(score - jax.lax.stop_gradient(score))
    moved += solved.times(
        residuals.newton(LOSSES["l2"], optimum + moved)[0] - jax.lax.stop_gradient(score)
    )
    return jnp.asarray(unless_differentiated(optimum, optimum + moved))
