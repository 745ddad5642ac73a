"""Profile: a statistic over all effects, from a likelihood or a posterior, in place of Wald's."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Profile(NamedTuple):
    """A χ²(1) statistic D(θ) that is 0 at the estimate: quadratic between knots, flat beyond them.

    A share s of the way from one knot to the next, D = (1 − s) D₀ + s D₁ − s (1 − s) sag, with
    sag ≥ 0. Knots are on the last axis, and may repeat.
    """

    knots: Array
    values: Array
    sags: Array
    at_zero: Array  # D(0), which may be more exact than the knots give it

    def lowest(self) -> Array:
        """The θ at which D is least."""
        share, depth = self._dips()
        return _take(self._effects(share), depth.argmin(axis=-1))

    def reach(self, cut: Array | float) -> tuple[Array, Array]:
        """The least and the greatest θ between the outer knots at which D ≤ cut."""
        low, high, is_met = self._pieces(cut)
        first, last = is_met.argmax(axis=-1), is_met[..., ::-1].argmax(axis=-1)
        return _take(low, first), _take(high[..., ::-1], last)

    def limits(self, cut: Array | float) -> tuple[Array, Array]:
        """The shortest interval that holds every θ with D ≤ cut. It may be infinite."""
        low, high = self.reach(cut)
        return (
            jnp.where(self.values[..., 0] <= cut, -jnp.inf, low),
            jnp.where(self.values[..., -1] <= cut, jnp.inf, high),
        )

    def intervals(self, cut: float) -> list[tuple[float, float]]:
        """The set of θ with D ≤ cut as disjoint intervals, for one concrete fit."""
        low, high, is_met = jax.device_get(jax.jit(Profile._pieces)(self, cut))
        outside = np.asarray(self.values) > cut
        low, high = low[is_met], high[is_met]
        ends = np.flatnonzero(outside[:-1][is_met][1:])  # the pieces that the next does not join
        lows = [low[0] if outside[0] else -np.inf, *low[ends + 1]]
        highs = [*high[ends], high[-1] if outside[-1] else np.inf]
        return [(float(a), float(b)) for a, b in zip(lows, highs, strict=True)]

    def _effects(self, share: Array) -> Array:
        return (1 - share) * self.knots[..., :-1] + share * self.knots[..., 1:]

    def _dips(self) -> tuple[Array, Array]:
        """Where D is least in each segment, as a share of it, and that value."""
        start, rise = self.values[..., :-1], jnp.diff(self.values)
        turns = jnp.abs(rise) < self.sags
        share = jnp.where(turns, (1 - rise / jnp.where(turns, self.sags, 1)) / 2, rise < 0)
        ends = jnp.minimum(start, self.values[..., 1:])
        return share, jnp.where(turns, start - share**2 * self.sags, ends)

    def _pieces(self, cut: Array | float) -> tuple[Array, Array, Array]:
        """The ends of each segment's part with D ≤ cut, and whether it has such a part."""
        is_met = self._dips()[1] <= cut

        def entry(near: Array, far: Array) -> Array:
            crosses = is_met & (near > cut)
            excess, fall = jnp.where(crosses, near - cut, 0), near - far + self.sags
            square = fall**2 - 4 * self.sags * excess
            root = jnp.sqrt(jnp.where(crosses & (square > 0), square, 1)) * (square > 0)
            return 2 * excess / jnp.where(crosses, fall + root, 1)

        left, right = self.values[..., :-1], self.values[..., 1:]
        return self._effects(entry(left, right)), self._effects(1 - entry(right, left)), is_met


class PosteriorProfile(Profile):
    """D(θ) = Φ⁻¹(F(θ))² for a posterior distribution function F, which makes it χ²(1).

    Its interval is the equal-tailed credible one, and its p-value is twice the smaller of P(θ < 0)
    and P(θ > 0).
    """


def _take(values: Array, index: Array) -> Array:
    return jnp.take_along_axis(values, index[..., None], axis=-1)[..., 0]
