"""A user's estimating equations: their best root and their sandwich variance."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.data import SummaryData
from mrjax.core.estimate import Status, first_failure
from mrjax.core.roots import Bracket, highest_root
from mrjax.core.sandwich import invert
from mrjax.core.solver import Root, linearise, newton
from mrjax.estimators.own.coordinates import Coordinates

# From the parameters and the data to each parameter's score, with one term for each SNP.
Scores = Callable[[Sequence[Array], SummaryData], list[Array]]

_MAX_RESTARTS = 8
_NUDGE = 0.02
_RESIDUALS = np.array([16, 5, 2, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 20])  # where a score's shape is seen
_MONOTONE_STRIDE = 2.0
_OFF_ROOT = 0.01  # a Newton step this long from a supposed root shows that the score jumps there
_FILLINGS = (0.1, 10.0, -10.0)  # factors for masked rows, which must change no score
_ACROSS_ROWS = re.compile(r"\b(reduce_|sort|dot_general|cum)")  # operations that combine SNPs


class _Attempt(NamedTuple):
    x: Array
    converged: Array
    status: Array
    again: Array
    number: Array


class Errors(NamedTuple):
    sandwich: Array  # each parameter's standard error
    information: Array  # beta's, from the slope alone
    effective_snps: Array  # 1/Σ h², where h is each SNP's share of the information about beta
    status: Array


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
        axes, neutral = coordinates.axes, coordinates.point("neutral")
        line = axes[0].value(neutral[0]) * data.beta_exposure
        away = jnp.where(data.beta_exposure < 0, -1, 1) * data.se_outcome

        def probe(place: int, moves: Sequence[float], residuals: Sequence[float]) -> Array:
            def one(move: Array, residual: Array) -> Array:
                values = coordinates.values(
                    [x + move * (i == place) for i, x in enumerate(neutral)]
                )
                return scores(values, data.replace(beta_outcome=line + residual * away))[place]

            return jax.vmap(one)(*jnp.array([moves, residuals], neutral.dtype))

        first = probe(0, [-_NUDGE, _NUDGE, *0 * _RESIDUALS], [0, 0, *_RESIDUALS])
        falls = [(first[0] - first[1]).sum() * jnp.sign(coordinates.arc.stretch)]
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

    def terms(self, x: Array | Sequence[Array], rates: list[Array] | None = None) -> list[Array]:
        scores = self.scores(self.coordinates.values(x), self.data)
        rates = self.coordinates.rates(x) if rates is None else rates
        return [score * (self.signs[i] * rates[i]) for i, score in enumerate(scores)]

    def totals(self, x: Array) -> Array:
        pull = self.ridge * (x - self.coordinates.point("start")).at[0].set(0)
        return jnp.stack([terms.sum() for terms in self.terms(x)]) - pull

    def solve(self, start: Array, search_first: Array | bool = True) -> tuple[Array, Array]:
        """A root whose beta is the best at its own nuisance parameters, and a status.

        It alternates a search of all slopes with Newton's method on all the equations.
        """
        end, is_alone = self.coordinates.end, len(start) == 1
        margin = float(np.finfo(start.dtype).eps) ** 0.45

        def attempt(last: _Attempt) -> _Attempt:
            x = jnp.where(last.converged, last.x, start)
            searches = search_first | (last.number > 0)
            best, complete = self._search(x, jnp.where(searches, end, -jnp.inf))
            low, high = best.low - margin, best.high + margin
            is_best = last.converged & (low <= x[0]) & (x[0] <= high)
            x = x.at[0].set(jnp.where(searches & ~is_best, best.x, x[0]))
            # Beta moves with any other parameter, and so may leave its bracket.
            x, converged = self._polish(x, *((low, high) if is_alone else (-end, end)))
            status = first_failure(
                Status.NOT_CONVERGED.unless(complete),
                Status.NO_ROOT.unless(~searches | jnp.isfinite(best.x)),
                Status.NOT_CONVERGED.unless(converged),
                # If the restarts cycle, each slope is beaten at its own nuisance parameters.
                Status.NOT_IDENTIFIED.unless(is_best | is_alone),
            )
            is_new = converged | last.converged | ~searches  # or else the next would repeat this
            again = (status != Status.OK) & complete & is_new & (last.number < _MAX_RESTARTS)
            return jax.lax.stop_gradient(_Attempt(x, converged, status, again, last.number + 1))

        first = _Attempt(start, jnp.array(False), jnp.array(0), jnp.array(True), jnp.array(0))
        last = attempt(first) if is_alone else jax.lax.while_loop(lambda a: a.again, attempt, first)
        return last.x, last.status

    def _search(self, x: Array, end: Array) -> tuple[Bracket, Array]:
        """The best position for beta up to `end`, with the other parameters held at `x`."""
        is_monotone = jnp.isinf(self.peak)
        fineness = jnp.where(is_monotone, _MONOTONE_STRIDE, jnp.minimum(self.peak / 2, 1))
        return highest_root(
            lambda position: self.terms([position, *x[1:]])[0].sum(),
            lambda position: self.coordinates.stride(position, fineness),
            -self.coordinates.end,
            end,
            is_monotone,
        )

    def _polish(self, start: Array, low: Array, high: Array) -> Root:
        """Newton's method, with beta's position fenced in."""

        def fenced(x: Array) -> Array:
            totals, inwards = self.totals(x), jnp.sign(jnp.clip(x[0], low, high) - x[0])
            # Where a likelihood is this flat, what is left of its slope may be rounding.
            is_flat = jnp.abs(totals) < 4 * self.ridge
            others = totals - jax.lax.stop_gradient(jnp.where(is_flat, totals, 0))
            return others.at[0].set(jnp.where(inwards != 0, inwards, totals[0]))

        return newton(fenced, start)

    def standard_errors(self, x: Array, small_sample: bool) -> Errors:
        """The sandwich at the root `x`.

        In a `small_sample`, each SNP's scores meet the slope of the other SNPs alone. A score that
        jumps over zero has no slope there to give a standard error, and one that gives weight to a
        single SNP has no variance. SNPs exactly on a line have an error the size of rounding.
        """
        slope, totals = linearise(self.totals, x)
        inverse, rates = invert(-slope), self.coordinates.rates(x)

        def terms(x: Array | Sequence[Array]) -> Array:
            return jnp.stack(self.terms(x, rates), axis=1)

        values, falls = jax.jvp(lambda at: terms([at, *x[1:]]), (x[0],), (jnp.ones_like(x[0]),))
        own = inverse[None]
        if small_sample:
            own = jax.vmap(invert)(jax.jacfwd(terms)(x) - slope[None])
        variance = ((own * values[:, None]).sum(axis=2) ** 2).sum(axis=0)
        precision = float(np.finfo(x.dtype).eps)
        variance = variance.at[0].set(jnp.maximum(variance[0], precision**2))
        units = jnp.abs(jnp.stack(rates))
        errors = units * jnp.sqrt(jnp.where(variance > 0, variance, 1)) * (variance > 0)
        is_root = (slope[0, 0] < 0) & (jnp.abs((inverse[0] * totals).sum()) < _OFF_ROOT)
        weight = jnp.abs(values[:, 0]) + jnp.abs(falls[:, 0])
        status = first_failure(
            Status.NO_ROOT.unless(is_root),
            Status.NOT_IDENTIFIED.unless((weight > precision**0.75 * weight.max()).sum() > 1),
        )
        # The other parameters follow beta, so that the information they take does not count.
        shares = (jax.jvp(terms, (x,), (inverse[:, 0],))[1] * inverse[:1]).sum(axis=1)
        effective_snps = 1 / ((shares / inverse[0, 0]) ** 2).sum()
        return Errors(errors, units[0] * jnp.sqrt(jnp.abs(inverse[0, 0])), effective_snps, status)

    def masking(self, x: Array) -> Array:
        """A failure if masked rows enter the scores of others, as they do through `jnp.median`."""
        if not _ACROSS_ROWS.search(str(jax.make_jaxpr(self.terms)(x))):
            return jnp.array(Status.OK.value)
        bx, sx, by, sy = self.data.effects

        def filled(factor: Array) -> Array:
            factor = jnp.where(self.data.included, 1, factor)
            data = self.data.replace(
                beta_exposure=bx * jnp.abs(factor),
                se_exposure=sx / jnp.abs(factor),
                beta_outcome=by * factor,
                se_outcome=sy / jnp.abs(factor),
            )
            return jnp.stack(self._replace(data=data).terms(x), axis=1)

        terms = jax.vmap(filled)(jnp.array(_FILLINGS, x.dtype))
        change, size = jnp.ptp(terms, axis=0).sum(axis=0), jnp.abs(terms[0]).sum(axis=0)
        return Status.USES_MASKED_ROWS.unless(~(change > 1e-4 * size).any())
