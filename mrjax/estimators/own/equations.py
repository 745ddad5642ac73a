"""A user's estimating equations: their best root and their sandwich variance."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.data import SummaryData
from mrjax.core.estimate import Status, first_failure
from mrjax.core.roots import highest_root
from mrjax.core.sandwich import invert, sandwich
from mrjax.core.solver import newton
from mrjax.estimators.own.coordinates import Coordinates

# From the parameters and the data to each parameter's score, with one term for each SNP.
Scores = Callable[[Sequence[Array], SummaryData], list[Array]]

_MAX_RESTARTS = 8
_NUDGE = 0.02
_RESIDUALS = np.array([16, 5, 2, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 20])  # where a score's shape is seen
_MONOTONE_STRIDE = 2.0


class Equations(NamedTuple):
    """The summed scores in `coordinates`, each signed so that it falls at a good root."""

    scores: Scores
    data: SummaryData
    coordinates: Coordinates
    signs: Array
    peak: Array  # the residual, in standard errors, beyond which beta's score falls; or infinity
    ridge: float  # a faint pull on the nuisance parameters, which settles any that do not matter

    @classmethod
    def of(cls, scores: Scores, data: SummaryData, coordinates: Coordinates, ridge: float) -> Self:
        """Learn the scores' signs and width from made-up data, whose root is known.

        With the SNPs on a line, each parameter is nudged to either side; a scale is instead set
        far too high for SNPs one standard error off it. The line is shallow, so that first- and
        second-order standard errors agree.
        """
        plain, axes = jax.lax.stop_gradient(data), coordinates.axes
        neutral = coordinates.point("neutral")
        line = axes[0].value(neutral[0]) * plain.beta_exposure
        away = jnp.where(plain.beta_exposure < 0, -1, 1) * plain.se_outcome

        def probe(place: int, moves: Sequence[float], residuals: Sequence[float]) -> Array:
            def one(move: Array, residual: Array) -> Array:
                values = coordinates.values(
                    [x + move * (i == place) for i, x in enumerate(neutral)]
                )
                return scores(values, plain.replace(beta_outcome=line + residual * away))[place]

            return jax.vmap(one)(*jnp.array([moves, residuals], neutral.dtype))

        first = probe(0, [-_NUDGE, _NUDGE, *0 * _RESIDUALS], [0, 0, *_RESIDUALS])
        falls = [(first[0] - first[1]).sum()]
        for place, axis in enumerate(axes[1:], 1):
            if axis.too_high is None:
                falls.append(-jnp.diff(probe(place, [-_NUDGE, _NUDGE], [0, 0]), axis=0).sum())
            else:
                falls.append(-probe(place, [axis.too_high], [1]).sum())
        signs = jnp.where(jnp.stack(falls) < 0, -1, 1).astype(neutral.dtype)
        height = jnp.abs(first[2:]).sum(axis=1)
        # Free parameters may give a likelihood a shape that this did not see.
        turns = (height[:-1] <= 0.9 * height[1:]).at[0].max(ridge > 0)
        peak = jnp.where(turns, _RESIDUALS[1:].astype(neutral.dtype), jnp.inf).min()
        return cls(scores, data, coordinates, signs, peak, ridge)

    def terms(self, x: Array | Sequence[Array]) -> list[Array]:
        scores = self.scores(self.coordinates.values(x), self.data)
        rates = self.coordinates.rates(x)
        return [score * (self.signs[i] * rates[i]) for i, score in enumerate(scores)]

    def totals(self, x: Array) -> Array:
        totals = jnp.stack([terms.sum() for terms in self.terms(x)])
        if not self.ridge:
            return totals
        return totals - self.ridge * (x - self.coordinates.point("start")).at[0].set(0)

    def solve(self, start: Array, search_first: Array | bool = True) -> tuple[Array, Array]:
        """A root whose beta is the best at its own nuisance parameters, and a status.

        It alternates a search of all slopes with Newton's method on all the equations.
        """
        end, is_alone = self.coordinates.end, len(start) == 1
        margin = float(np.finfo(start.dtype).eps) ** 0.45
        is_monotone = jnp.isinf(self.peak)
        fineness = jnp.where(is_monotone, _MONOTONE_STRIDE, jnp.minimum(self.peak / 2, 1))

        def attempt(state: tuple[Array, ...]) -> tuple[Array, ...]:
            x, converged, _, _, attempts = state
            x = jnp.where(converged, x, start)
            searches = search_first | (attempts > 0)
            best, complete = highest_root(
                lambda position: self.terms([position, *x[1:]])[0].sum(),
                lambda position: self.coordinates.stride(position, fineness),
                -end,
                jnp.where(searches, end, -jnp.inf),
                is_monotone,
            )
            settled = converged & (best.low - margin <= x[0]) & (x[0] <= best.high + margin)

            def fenced(x: Array) -> Array:
                low, high = (best.low - margin, best.high + margin) if is_alone else (-end, end)
                outside = jnp.sign(jnp.clip(x[0], low, high) - x[0])
                totals = self.totals(x)
                return totals.at[0].set(jnp.where(outside != 0, outside, totals[0]))

            root = newton(fenced, x.at[0].set(jnp.where(searches & ~settled, best.x, x[0])))
            found = ~searches | jnp.isfinite(best.x)
            status = first_failure(
                Status.NOT_CONVERGED.unless(complete),
                Status.NO_ROOT.unless(found),
                Status.NOT_CONVERGED.unless(root.converged),
                # If the restarts cycle, each slope is beaten at its own nuisance parameters.
                Status.NOT_IDENTIFIED.unless(settled | is_alone),
            )
            again = (
                ~(settled | is_alone) & found & complete & (root.converged | converged | ~searches)
            )
            return jax.lax.stop_gradient((root.x, root.converged, status, again, attempts + 1))

        first = (start, jnp.array(False), jnp.array(0), jnp.array(True), jnp.array(0))
        x, _, status, _, _ = (
            attempt(first)
            if is_alone
            else jax.lax.while_loop(lambda s: s[3] & (s[4] < _MAX_RESTARTS), attempt, first)
        )
        return x, status

    def standard_errors(self, x: Array) -> tuple[Array, Array, Array]:
        """Each parameter's sandwich SE, beta's SE from the slope alone, and a status.

        A score that jumps over zero has no slope there to give a standard error.
        """
        bread, terms = -jax.jacfwd(self.totals)(x), jnp.stack(self.terms(x))
        inverse, meat = invert(bread), (terms[:, None] * terms[None]).sum(axis=-1)
        variance = jnp.diag(sandwich(bread, meat))
        rates = jnp.abs(jnp.stack(self.coordinates.rates(x)))
        errors = rates * jnp.sqrt(jnp.where(variance > 0, variance, 1)) * (variance > 0)
        remaining = (inverse[0] * self.totals(x)).sum()
        is_root = (bread[0, 0] > 0) & (jnp.abs(remaining) < 0.01)
        return errors, rates[0] * jnp.sqrt(jnp.abs(inverse[0, 0])), Status.NO_ROOT.unless(is_root)
