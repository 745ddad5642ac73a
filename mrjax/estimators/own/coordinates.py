"""Coordinates for beta and the nuisance parameters: free of units and of bounds."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.data import SummaryData
from mrjax.core.residuals import Arc, Residuals, rescale

Kind = Literal["variance", "intercept", "slope", "share", "positive", "number"]

_STARTS_PER_NUISANCE = 8
_SHALLOW = 0.25  # a slope, in units of the typical standard errors
_LEAST_STEPS = 12  # to cross all slopes
_APPROACH = 3.0  # a step covers at most this fraction, inverted, of the way to a SNP's ratio
_FIRST_ORDER = 16.0  # how much narrower than its second-order SE a SNP's own peak may be


class Axis(NamedTuple):
    """A parameter as a function of a coordinate on which 1 is a modest step.

    A bound is a turning point of the function, so that an estimate on it is a root like any other.
    """

    value: Callable[[Array], Array]
    start: Array | float
    spread: Array | float  # how far from `start` other starts may lie
    neutral: Array | float  # for data that lie exactly on a line
    too_high: float | None = None  # a move from there, for a scale, whose equation may rise


class Coordinates(NamedTuple):
    """x[0] is beta's position on an arc; each nuisance parameter follows on its own axis."""

    arc: Arc
    axes: tuple[Axis, ...]
    ratios: Array  # each SNP's position on the arc
    widths: Array  # its standard error there; infinite for a row that has none

    @classmethod
    def of(cls, data: SummaryData, kinds: Sequence[Kind]) -> Self:
        data, unit_x, unit_y = rescale(jax.lax.stop_gradient(data))
        residuals, unit = Residuals.of(data), unit_y / unit_x
        bx, vx, by, vy, _ = residuals
        arc, slope = residuals.arc(), residuals.rough_slope()
        widths = jnp.sqrt(vy * bx**2 + vx * (by / _FIRST_ORDER) ** 2) * jnp.abs(arc.stretch)
        widths *= arc.radius / (bx**2 + (arc.stretch * by) ** 2)
        typical_se = unit * data.sum(jnp.abs(bx) / data.se_outcome) / data.sum(bx**2 / vy)

        tau2 = data.sum(residuals.squared(slope) - 1) / data.sum(1 / residuals.variance(slope))
        spread = 3 * jnp.arcsinh(jnp.sqrt(jnp.maximum(tau2, 0.25)))
        size, middle = jnp.sqrt(data.mean(by**2)), slope * unit / typical_se
        margin = float(np.finfo(bx.dtype).eps) ** 0.6  # keeps log(share) and its slope finite

        def variance(x: Array) -> Array:
            value = (unit_y * jnp.sinh(x / 3)) ** 2
            return value - jax.lax.stop_gradient(jnp.where(jnp.abs(x) < margin, value, 0))

        axes = {
            "variance": Axis(variance, spread, spread, 0.3, 12.0),
            "intercept": Axis(lambda x: unit_y * x, 0.0, 2 * size, 0.0),
            "slope": Axis(lambda x: typical_se * x, middle, 2 * size, 0.0),
            "share": Axis(lambda x: 0.5 + (0.5 - margin) * jnp.sin(x), 0.0, 1.3, 0.0),
            "positive": Axis(jnp.exp, 0.0, 4.0, 0.0, 6.0),
            "number": Axis(lambda x: x, 0.0, 4.0, 0.0),
        }
        ratios = arc.position(by / jnp.where(by == 0, 1, bx))
        start, shallow = arc.position(slope), arc.position(jnp.clip(slope, -_SHALLOW, _SHALLOW))
        arc = arc._replace(stretch=arc.stretch / unit)
        own = (Axis(arc.slope, start, 0.0, shallow), *(axes[kind] for kind in kinds))
        return cls(arc, own, ratios, jnp.where(widths > 0, widths, jnp.inf))

    def values(self, x: Array | Sequence[Array]) -> list[Array]:
        return [axis.value(x[place]) for place, axis in enumerate(self.axes)]

    def rates(self, x: Array | Sequence[Array]) -> list[Array]:
        """Each parameter's derivative in its coordinate."""
        others = [jax.grad(axis.value)(x[place]) for place, axis in enumerate(self.axes[1:], 1)]
        return [self.arc.speed(x[0]), *others]

    def point(self, field: Literal["start", "spread", "neutral"]) -> Array:
        return jnp.array([getattr(axis, field) for axis in self.axes], self.ratios.dtype)

    def starts(self) -> Array:
        """The central start, and others spread evenly around it by a Kronecker sequence."""
        count = max(_STARTS_PER_NUISANCE * (len(self.axes) - 1), 1)
        turns = np.sqrt([2, 3, 7, 11, 13, 17, 19, 23, 29, 31][: len(self.axes) - 1]) % 1
        offsets = 2 * ((0.5 + np.outer(np.arange(count), [0, *turns])) % 1) - 1
        spread = self.point("spread")[None] * offsets.astype(self.ratios.dtype)
        return jnp.add(self.point("start")[None], spread)

    @property
    def end(self) -> Array:
        """The arc runs from −end to end: as near to infinite slopes as rounding allows."""
        return self.arc.radius * (math.pi / 2 - math.sqrt(np.finfo(self.ratios.dtype).eps))

    def stride(self, position: Array, fineness: Array) -> Array:
        """A step of `fineness` standard errors near any SNP's ratio, and longer away from all."""
        lap, distance = math.pi * self.arc.radius, jnp.abs(position - self.ratios)
        distance = jnp.minimum(distance, lap - distance)
        step = jnp.maximum(fineness * self.widths, distance * (1 / _APPROACH)).min()
        return jnp.minimum(step, lap / _LEAST_STEPS)
