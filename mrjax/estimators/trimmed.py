"""The trimmed profile likelihood, for every number K of invalid SNPs at once.

An invalid SNP has a free direct effect, fits perfectly and drops out. So cML's deviance is

    D_K = min over θ of the sum of the m − K smallest t²(θ),

and at one θ a sort and a running sum give that sum for every K. Arrays have SNPs (or K) on the
first axis and lanes, such as perturbations, on the second.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core import order
from mrjax.core.batching import differentiable_if, in_any_member
from mrjax.core.residuals import Arc, Residuals
from mrjax.core.search import minimise
from mrjax.core.solver import solve

Rows = TypeVar("Rows")

# A K whose criterion is this far above the best has weight below 4e-7, and is not refitted.
NEGLIGIBLE_GAP = 30.0


class Path(NamedTuple):
    """The fit at each K. A K that was not refitted has infinite deviance and harmless values."""

    slope: Array
    variance: Array
    deviance: Array


def trimmed_path(
    residuals: Residuals,
    guess: Array,
    gap: Callable[[Array], Array],
    tolerance: float,
    exact_gap: float = NEGLIGIBLE_GAP,
    max_probes: Array | int = 500_000,
) -> tuple[Path, Array]:
    """The global fit at each K that matters, and whether the search was complete.

    `gap(deviance)` says how far each K lies above the best by the model selection criterion.
    D_K is found to within `tolerance` for gaps up to `exact_gap`. The tolerance then widens as the
    weight exp(−gap/2) vanishes, always by less than the gap, so no K can gain weight unseen.
    """
    fixed = jax.lax.stop_gradient(residuals)
    arc = fixed.arc()

    def deviances(position: Array) -> Array:
        falling = -order.sort(-fixed.squared(arc.slope(position)[None]))
        return order.cumulative_sum(falling, reverse=True)

    def slack(deviance: Array, error: Array) -> Array:
        # No deviance is known before the first probe: its stand-in must not overflow a mean.
        known = jnp.minimum(deviance, np.finfo(deviance.dtype).max ** 0.5)
        excess = jnp.maximum(gap(known) - error.max() - exact_gap, 0)
        return excess / (1 + 16 / excess)

    best = minimise(deviances, *arc.around(guess), tolerance, slack, max_probes)
    wanted = (gap(best.value) <= NEGLIGIBLE_GAP).any(axis=1)

    path = refit_wanted(lambda own, k, x: _refit(own, arc, k, x), residuals, best.x, wanted)
    return path, best.complete


def refit_wanted(
    refit: Callable[[Rows, Array, Array], Path], residuals: Rows, starts: Array, wanted: Array
) -> Path:
    """`refit(residuals, K, start)` at each `wanted` K. K is the first axis, and lanes the last."""

    @jax.checkpoint  # a gradient would otherwise store SNPs × lanes numbers for every K
    def at_k(row: tuple[Array, Array, Array]) -> Path:
        k, start, is_wanted = row
        never = jnp.full(start.shape[-1], jnp.inf, start.dtype)
        skipped = Path(jnp.zeros_like(start), jnp.ones_like(start), never)
        own = differentiable_if(is_wanted, residuals)  # another member may be the one that wants k
        path = jax.lax.cond(in_any_member(is_wanted), lambda: refit(own, k, start), lambda: skipped)
        return Path(*(jnp.where(is_wanted, *pair) for pair in zip(path, skipped, strict=True)))

    return Path(*jax.lax.map(at_k, (jnp.arange(len(wanted)), starts, wanted)))


def valid_set(residuals: Residuals, slope: Array, k: Array) -> Array:
    """All rows but the k that fit `slope` worst. Masked rows fit perfectly and stay."""
    return order.smallest(residuals.squared(slope[None]), len(residuals.bx) - k)


def _refit(residuals: Residuals, arc: Arc, k: Array, start: Array) -> Path:
    """The exact optimum over the SNPs that are valid at `start`, with its information variance."""
    valid = valid_set(residuals, arc.slope(start), k)
    bx, by = jnp.where(valid, residuals.bx, 0), jnp.where(valid, residuals.by, 0)

    def one_lane(bx: Array, by: Array, arc: Arc, start: Array) -> Path:
        kept = Residuals(bx, residuals.vx[:, 0], by, residuals.vy[:, 0], residuals.overlap)

        def score(slope: Array) -> Array:
            return kept.score(slope).sum()

        def descent(position: Array) -> Array:
            return score(arc.slope(position[0])) * arc.speed(position)

        root = solve(descent, start[None])
        slope = arc.slope(root.x[0])
        information = -jax.jvp(score, (slope,), (jnp.ones_like(slope),))[1]
        variance = jnp.where(root.converged & (information > 0), 1 / information, jnp.nan)
        return Path(slope, variance, kept.squared(slope).sum())

    return jax.vmap(one_lane, in_axes=(1, 1, 0, 0))(bx, by, arc, start)
