"""σ, the SD of the true exposure effects: a quadrature rule for its posterior given bx."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.data import SummaryData
from mrjax.estimators.bayesian.nuisance import Scales, rule

_NODES = 24
# Three nodes do while the doubt about σ moves θ by less than these shares of its SD and its size.
_SHARE_OF_SD, _SHARE_OF_SIZE = 0.3, 0.03
_ENOUGH_SNPS = 8  # with fewer, σ's posterior has tails that three nodes cannot follow


def reliability(sigma: Array, sx: Array) -> Array:
    """k, the share of the variance of bx that is not error."""
    return sigma**2 / (sigma**2 + sx**2)


class ExposureScale(NamedTuple):
    """The posterior of σ when bx ~ N(0, σ² + sx²) and the prior is flat."""

    many: Array
    many_weights: Array
    few: Array  # a central value and one on either side, with the same first four moments
    few_weights: Array

    @classmethod
    def of(cls, data: SummaryData) -> Self:
        bx, sx = data.effects[:2]
        scales = Scales(data.mean(sx) / 2, jnp.sqrt(data.sum(bx**2 + sx**2)))

        def log_density(x: Array) -> Array:
            sigma, log_speed = scales.at(x)
            spread = sigma[:, None] ** 2 + sx[None] ** 2
            terms = jnp.where(data.included[None], bx[None] ** 2 / spread + jnp.log(spread), 0)
            return log_speed - terms.sum(axis=1) / 2

        x, log_weight = rule(log_density, (), _NODES)
        many, weights = scales.at(x)[0], jax.nn.softmax(log_weight + log_density(x))
        position = jnp.arcsinh(many / scales.small)
        mean = weights @ position
        second, third, fourth = jnp.stack([(position - mean) ** n for n in (2, 3, 4)]) @ weights
        middle = third / second / 2
        outer = middle + np.array([-1, 1]) * jnp.sqrt(fourth / second - 3 * middle**2)
        shares = second / (outer * (outer - outer[::-1]))
        few = scales.small * jnp.sinh(mean + jnp.pad(outer, (1, 0)))
        return cls(many, weights, few, jnp.append(1 - shares.sum(), shares))

    def rule(self, data: SummaryData, effect: Array) -> tuple[Array, Array]:
        """Nodes and log weights for θ near `effect`, in standard units. Unused ones have −∞."""
        bx, sx, _, sy = data.effects
        k, low, high = reliability(self.few[:, None], sx[None])
        doubt = (bx * (high - low)) ** 2 / 12  # the variance of k bx
        information = data.sum((k * bx / sy) ** 2)
        square = effect**2 + 9 / information
        is_sure = data.sum(square * doubt / (sy**2 + square * k * sx**2)) < _SHARE_OF_SD**2
        is_sure &= data.sum(doubt / sy**2) < _SHARE_OF_SIZE**2 * information
        is_sure &= data.n_snps >= _ENOUGH_SNPS
        few = jnp.pad(jnp.stack([self.few, self.few_weights]), ((0, 0), (0, _NODES - 3)))
        nodes, weights = jnp.where(is_sure, few, jnp.stack([self.many, self.many_weights]))
        return nodes, jnp.where(weights > 0, jnp.log(jnp.where(weights > 0, weights, 1)), -jnp.inf)
