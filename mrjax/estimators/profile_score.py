"""The estimating equations of RAPS: their solution and their sandwich variance."""

import dataclasses
import math
from functools import partial
from typing import Literal, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.data import SummaryData
from mrjax.core.estimate import Status, first_failure
from mrjax.core.losses import LOSSES, Loss, Moments
from mrjax.core.residuals import Arc, Residuals
from mrjax.core.sandwich import sandwich
from mrjax.core.search import minimise
from mrjax.core.solver import Root, dispersion_equation, implicit, newton

DispersionWeights = Literal["uniform", "exposure", "loss"]

_TOLERANCE = 1e-3  # in twice the summed loss: nearer minima than this may be mistaken
_MAX_RESTARTS = 8
_NEGLIGIBLE_SHRINKAGE = 0.1  # as a share of the largest factor


class Shrinker(Protocol):
    """A factor on each exposure effect, from its squared z-score: a prior, or a learned weight."""

    def shrinkage(self, squares: Array, noise: Array) -> Array: ...


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class ProfileScore:
    """The equations for data in units of their standard errors.

    Solvers work on x = (θ's position on an arc, log(1 + τ²)), or on the position alone if τ² = 0.
    """

    residuals: Residuals
    weight: Array  # a, and 0 for masked rows
    prior: Shrinker | None
    loss: Loss = dataclasses.field(metadata={"static": True})
    overdispersion: bool = dataclasses.field(metadata={"static": True})
    matches_loss: bool = dataclasses.field(metadata={"static": True})
    moments: Moments

    @classmethod
    def of(
        cls,
        data: SummaryData,
        loss: Loss,
        overdispersion: bool = False,
        weights: DispersionWeights = "uniform",
        overlap: Array | float | None = None,
        prior: Shrinker | None = None,
    ) -> Self:
        dtype = data.beta_exposure.dtype
        residuals = Residuals.of(data)
        if overlap is not None:
            residuals = residuals._replace(overlap=jnp.asarray(overlap, dtype))
        weight = jnp.where(data.included, residuals.vx if weights == "exposure" else 1, 0)
        fields = (loss, overdispersion, weights == "loss", _moments(loss, weight.astype(dtype)))
        return cls(residuals, weight.astype(dtype), prior, *fields)

    def total(self, terms: Array) -> Array:
        return jnp.where(self.weight > 0, terms, 0).sum()

    def dispersed(self, tau2: Array) -> Residuals:
        """The direct effects add to the outcome's variance, but not to the errors' covariance."""
        own = self.residuals
        vy = own.vy + tau2
        overlap = None if own.overlap is None else own.overlap * jnp.sqrt(own.vy / vy)
        return own._replace(vy=vy, overlap=overlap)

    def shrunk(self, residuals: Residuals, slope: Array, exposure: Array) -> Array:
        """ĝ, the posterior mean of each true exposure effect, given its estimate g."""
        if self.prior is None:
            return exposure
        noise = _determinant(residuals) / (residuals.vx * residuals.variance(slope))
        return exposure * self.prior.shrinkage(exposure**2 / residuals.vx, noise)

    def per_snp(self, slope: Array, tau2: Array) -> tuple[Array, Array]:
        """t and ĝ/SD(g), both for the allele with ĝ > 0. The model makes them independent."""
        residuals = self.dispersed(tau2)
        weight = self.shrunk(residuals, slope, residuals.true_exposure(slope))
        weight *= jnp.sqrt(residuals.variance(slope) / _determinant(residuals))
        return jnp.where(weight < 0, -1, 1) * residuals.standardised(slope), jnp.abs(weight)

    def total_loss(self, residuals: Residuals, slope: Array) -> Array:
        return jnp.asarray(self.loss.value(residuals.standardised(slope)).sum())

    def descent(self, slope: Array, tau2: Array) -> Array:
        """The equation for θ, Σ ĝ ψ(t)/√v. Without shrinkage it is −∂Σ L/∂θ."""
        residuals = self.dispersed(tau2)
        root_precision = jax.lax.rsqrt(residuals.variance(slope))
        exposure = residuals.scaled_exposure(slope) * root_precision**2
        psi = self.loss.psi(residuals.standardised(slope))
        return jnp.sum(self.shrunk(residuals, slope, exposure) * psi * root_precision)

    def excess(self, slope: Array, log_spread: Array) -> Array:
        """The equation for log(1 + τ²)."""
        residuals = self.dispersed(jnp.expm1(log_spread))
        t = residuals.standardised(slope)
        if self.matches_loss:
            found = (self.loss.value(t) - self.loss.value(jnp.zeros_like(t))).sum()
            expected = (self.weight.sum() - 1) * self.moments.mean_loss
        else:
            weight = self.weight * jax.lax.rsqrt(residuals.variance(slope)) ** 2
            found = (weight * t * self.loss.psi(t)).sum()
            expected = self.moments.delta * weight.sum()
        return dispersion_equation(found / expected, log_spread)

    def excess_moments(self, v: Array) -> tuple[Array, Array]:
        """The expected fall with τ² of its equation, taken as a sum, and that sum's variance."""
        moments, total = self.moments, self.total
        if self.matches_loss:
            return moments.delta / 2 * total(1 / v), moments.loss_variance * self.weight.sum()
        fall = (moments.delta + moments.c3) / 2 * total(self.weight / v**2)
        return fall, moments.c2 * total((self.weight / v) ** 2)

    def identifies_tau2(self) -> Array:
        """Whether τ²'s equation falls at the truth. If ψ redescends too early, it rises."""
        falls = self.moments.delta + self.moments.c3 > 0
        return jnp.asarray(falls | self.matches_loss | (not self.overdispersion))

    def parameters(self, arc: Arc, x: Array) -> tuple[Array, Array]:
        """(θ, τ²)."""
        return arc.slope(x[0]), jnp.expm1(x[1]) if self.overdispersion else jnp.zeros_like(x[0])

    def equations(self, arc: Arc, x: Array) -> Array:
        slope, tau2 = self.parameters(arc, x)
        descent = arc.speed(x[0]) * self.descent(slope, tau2)
        return jnp.stack([descent, *([self.excess(slope, x[1])] if self.overdispersion else [])])

    def root_near(self, arc: Arc, x: Array) -> Root:
        return newton(partial(self.equations, arc), x, (-math.inf, 0)[: len(x)])

    def rough_tau2(self, slope: Array) -> Array:
        """The moment estimate, as a place to start."""
        precision = self.total(1 / self.residuals.variance(slope))
        return jnp.maximum(self.total(self.residuals.squared(slope) - 1) / precision, 0)

    def solve(self, *, from_huber: bool) -> tuple[Array, Array, Array]:
        """θ and τ², with their implicit derivatives, and a status.

        The shrunken equation is the slope of no objective. Its root is the one downhill from the
        global fit without shrinkage.
        """
        plain = self._without_shrinkage()
        arc, x, status = plain._search_both(from_huber) if self.overdispersion else plain._search()
        if self.prior is not None:
            x, converged = self.root_near(arc, x)
            status = Status.NOT_CONVERGED.unless(converged)
        return *self.parameters(arc, implicit(partial(self.equations, arc), x)), status

    def _without_shrinkage(self) -> Self:
        """Less the SNPs that the prior shrinks away, whose noise could drown the rest."""
        if self.prior is None:
            return self
        own = self.residuals
        factor = self.prior.shrinkage(own.bx**2 / own.vx, jnp.ones_like(own.vx))
        kept = factor >= _NEGLIGIBLE_SHRINKAGE * factor.max()
        residuals = own._replace(bx=kept * own.bx, by=kept * own.by)
        return dataclasses.replace(
            self, residuals=residuals, weight=kept * self.weight, prior=None, matches_loss=False
        )

    def _objective(self, residuals: Residuals, slope: Array) -> Array:
        """Σ L(t), scaled to have curvature at most 2 on the residuals' arc.

        A loss with L″ ≤ 1 can bend 2/√3 < 1.2 times as much as t²/2 does.
        """
        return jnp.asarray(2 * self.total_loss(residuals, slope) / (1.2 * self.moments.max_slope))

    def _best_slope(self, residuals: Residuals, guess: Array) -> tuple[Array, Array, Array]:
        """Nearly the global minimiser, its objective, and whether the search was complete."""
        arc = residuals.arc()
        best = minimise(
            lambda at: self._objective(residuals, arc.slope(at))[None],
            *arc.around(guess),
            _TOLERANCE,
        )
        return arc.slope(best.x[0]), best.value[0], best.complete

    def _search(self) -> tuple[Arc, Array, Array]:
        arc = self.residuals.arc()
        start, _, complete = self._best_slope(self.residuals, self.residuals.rough_slope())
        x, converged = self.root_near(arc, arc.position(start)[None])
        return arc, x, Status.NOT_CONVERGED.unless(converged & complete)

    def _search_both(self, from_huber: bool) -> tuple[Arc, Array, Array]:
        """Solve both equations, and restart while another slope has less loss.

        A loss that redescends also has roots at which most SNPs count as outliers. Starting from
        the Huber fit leads to the root that the bulk of the data support.
        """
        slope = self.residuals.rough_slope()
        tau2 = self.rough_tau2(slope)
        arc = self.dispersed(tau2).arc()

        def attempt(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
            x, converged = self.root_near(arc, state[0])
            slope, dispersed = arc.slope(x[0]), self.dispersed(jnp.expm1(x[1]))
            rival, least, complete = self._best_slope(dispersed, slope)
            own = self._objective(dispersed, slope)
            beaten = least < own * (1 - 100 * np.finfo(own.dtype).eps) - _TOLERANCE
            x = x.at[0].set(jnp.where(beaten, arc.position(rival), x[0]))
            return jax.lax.stop_gradient((x, converged & complete, beaten, state[3] + 1))

        start = jax.lax.stop_gradient(jnp.stack([arc.position(slope), jnp.log1p(tau2)]))
        if from_huber:
            loss = LOSSES["huber"]
            huber = dataclasses.replace(self, loss=loss, moments=_moments(loss, self.weight))
            start = huber.root_near(arc, start).x
        x, converged, beaten, _ = jax.lax.while_loop(
            lambda state: state[2] & (state[3] < _MAX_RESTARTS),
            attempt,
            (start, jnp.array(False), jnp.array(True), jnp.array(0)),
        )
        # If the restarts cycle, each rival slope is beaten at its own τ²: there is no solution.
        status = first_failure(
            Status.NOT_IDENTIFIED.unless(~beaten), Status.NOT_CONVERGED.unless(converged)
        )
        return arc, x, status

    def standard_errors(self, slope: Array, tau2: Array, form: str) -> tuple[Array, Array]:
        """The sandwich standard errors of θ and τ²; the first is negative if θ is not identified.

        With D = ∂ĝ/∂g, the first equation's expected slopes are δ Σ (ĝ g − D Var g)/v in θ and
        δ Σ D c/v² in τ², where c = θ sx² − ρ sx sy. Each `form` estimates them without bias.
        """
        moments, total = self.moments, self.total
        bx, vx, by, vy, _ = residuals = self.dispersed(tau2)
        v, shared = residuals.variance(slope), residuals.covariance()
        c, determinant = slope * vx - shared, _determinant(residuals)
        if form == "expected":
            signal = bx**2 * vy + by**2 * vx - 2 * (shared * bx * by + determinant)  # for γ² v
            a11 = moments.delta * total(signal / v**2)
            a12 = moments.delta * total(c / v**2)
            b11 = moments.c1 * total((signal + determinant) / v**2)
        else:
            shrink, g = partial(self.shrunk, residuals, slope), residuals.true_exposure(slope)
            g, gain = jax.jvp(shrink, (g,), (jnp.ones_like(g),))
            psi = self.loss.psi(residuals.standardised(slope))
            coupling = gain * (by * vx - shared * bx) * psi / (v * jnp.sqrt(v))
            a11 = total(moments.delta * g * bx / v - coupling)
            a12 = total(coupling * c / determinant)
            b11 = moments.c1 * total(g**2 / v)
        if not self.overdispersion:
            return jnp.sqrt(b11) / a11, jnp.zeros_like(tau2)

        a22, b22 = self.excess_moments(v)
        covariance = sandwich(jnp.array([[a11, a12], [0, a22]]), jnp.diag(jnp.stack([b11, b22])))
        return jnp.sign(a11) * jnp.sqrt(covariance[0, 0]), jnp.sqrt(covariance[1, 1])


def _moments(loss: Loss, like: Array) -> Moments:
    return Moments(*(jnp.asarray(moment, like.dtype) for moment in loss.moments()))


def _determinant(residuals: Residuals) -> Array:
    """Of the covariance matrix of (bx, by). Divided by v, it is the variance of g."""
    separate = residuals.vx * residuals.vy
    return separate if residuals.overlap is None else separate * (1 - residuals.overlap**2)
