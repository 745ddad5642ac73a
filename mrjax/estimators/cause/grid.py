"""The posterior of (θ, θ + η, q) by the midpoint rule, on axes that adapt to it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from mrjax.core.profile import PosteriorProfile
from mrjax.core.solver import unless_differentiated
from mrjax.core.tails import normal_score
from mrjax.estimators.cause.likelihood import Instruments

# Cells for θ, θ + η and q. The sharing model has θ = 0, and can afford more for the others.
CAUSAL_CELLS, SHARING_CELLS = (48, 64, 32), (1, 128, 64)

_TEMPERATURES = np.array([64.0, 12.0, 3.0])  # early rounds also explore modes that look poor
_POINTS = 128
_LENT = 0.3
_MAX_ROUNDS = 14
_HEAVIEST_CELL = 0.3
_LAST_SCORE = 8.0  # the least normal score at either end of the axis, beyond which there is no mass


class Priors(NamedTuple):
    """θ and η are N(0, sd²), and q is Beta(q_alpha, q_beta)."""

    sd: Array
    q_alpha: Array
    q_beta: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Marginal:
    """One parameter's posterior. `cdf` is its distribution function at the `points`."""

    mean: Array
    sd: Array
    points: Array
    cdf: Array

    @classmethod
    def of(cls, values: Array, mass: Array, points: Array, cdf: Array) -> Self:
        mean = (mass * values).sum()
        return cls(mean, jnp.sqrt((mass * (values - mean) ** 2).sum()), points, cdf)

    @classmethod
    def of_cells(cls, values: Array, mass: Array, edges: Array) -> Self:
        return cls.of(values, mass, edges, jnp.append(0, jnp.cumsum(mass)))

    @property
    def median(self) -> Array:
        return self.quantile(0.5)

    def quantile(self, probability: Array | float) -> Array:
        return jnp.asarray(_quantile(probability, self.points, self.cdf))

    def interval(self, level: Array | float = 0.95) -> tuple[Array, Array]:
        """The equal-tailed credible interval."""
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)


@jax.jit
def _quantile(probability: Array, points: Array, cdf: Array) -> Array:
    """Interpolated on the normal scale, which is exact for a normal posterior."""
    scores = ndtri(jnp.clip(cdf.astype(float), 1e-15, 1 - 1e-15))
    interpolate = jnp.vectorize(jnp.interp, signature="(),(n),(n)->()")
    return jnp.asarray(interpolate(ndtri(probability), scores, points)).astype(points.dtype)


class Grid(NamedTuple):
    edges: tuple[Array, ...]  # of the t of `_share`, of θ and θ + η
    log_mass: Array

    @property
    def nodes(self) -> tuple[Array, Array, Array]:
        """θ, θ + η and q in the middle of each cell."""
        ts, thetas, slopes = map(_middles, self.edges)
        return thetas, slopes, _share(ts)

    def log_margins(self) -> list[Array]:
        return [jax.nn.logsumexp(self.log_mass, others) for others in ((1, 2), (0, 2), (0, 1))]

    def marginals(self) -> tuple[Marginal, Marginal, Marginal]:
        """Of θ, η and q."""
        (thetas, slopes, q), (t_edges, theta_edges, slope_edges) = self.nodes, self.edges
        pairs = jnp.exp(self.log_mass).sum(axis=0)
        etas = slopes[None] - thetas[:, None]
        return (
            Marginal.of_cells(thetas, pairs.sum(axis=1), theta_edges),
            Marginal.of(etas, pairs, *_distribution(etas, jnp.diff(slope_edges), pairs)),
            Marginal.of_cells(q, jnp.exp(self.log_mass).sum(axis=(1, 2)), _share(t_edges)),
        )

    def profile(self) -> PosteriorProfile:
        """Of θ. Its normal scores are linear within a cell, as in `Marginal.quantile`."""
        log_mass, edges = self.log_margins()[1], self.edges[1]
        is_below = np.tri(len(log_mass) - 1, len(log_mass), dtype=bool)
        sides = jnp.where(np.stack([is_below, ~is_below]), log_mass[None, None], -jnp.inf)
        below, above = jax.nn.logsumexp(sides, axis=-1)
        sizes = normal_score(math.log(2) + jnp.minimum(jnp.minimum(below, above), -math.log(2)))
        inner = jnp.where(below < above, -sizes, sizes)
        first, last = jnp.minimum(inner[:1], -_LAST_SCORE), jnp.maximum(inner[-1:], _LAST_SCORE)
        scores = jnp.concatenate([first, inner, last])
        at_zero = _interpolate(np.zeros(1), edges, scores)[0]
        return PosteriorProfile(edges, scores**2, jnp.diff(scores) ** 2, at_zero**2)


def _distribution(values: Array, widths: Array, mass: Array) -> tuple[Array, Array]:
    """Points, and the distribution function there, of masses spread evenly about `values`."""

    def closer(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        points, cdf = state
        held = jnp.abs(jnp.diff(cdf))
        spread = jnp.sqrt(held * jnp.diff(points))
        points = _divided(points, held + 2 * spread / spread.sum() + 1e-3, _POINTS)
        passed = (points[:, None, None] - values[None]) / widths[None, None] + 0.5
        return points, jnp.tensordot(jnp.clip(passed, 0, 1), mass)

    reach, even = jnp.abs(values).max() + widths.max(), np.linspace(0, 1, _POINTS + 1)
    return jax.lax.fori_loop(0, 5, closer, (reach * (2 * even - 1), even))  # type: ignore[no-any-return]


def posterior(
    instruments: Instruments, priors: Priors, cells: tuple[int, int, int]
) -> tuple[Grid, Array]:
    """The posterior, and whether its grid resolved it. Derivatives hold the cells fixed."""
    fixed = jax.lax.stop_gradient((instruments, priors))

    def unfinished(state: tuple[Grid, Array]) -> Array:
        grid, rounds = state
        return (rounds <= len(_TEMPERATURES)) | (~_is_resolved(grid) & (rounds < _MAX_ROUNDS))

    def advance(state: tuple[Grid, Array]) -> tuple[Grid, Array]:
        grid, rounds = state
        temperature = jnp.take(_TEMPERATURES, rounds - 1, mode="clip")
        edges = jax.tree.map(
            lambda new, old: jnp.where(rounds > 0, new, old),
            _refined(grid, temperature),
            grid.edges,
        )
        return Grid(edges, _log_mass(*fixed, edges)), rounds + 1

    edges = _first_edges(*fixed, cells)
    start = Grid(edges, jnp.zeros([len(axis) - 1 for axis in edges])), jnp.array(0)
    grid = jax.lax.while_loop(unfinished, advance, start)[0]
    smooth = _log_mass(instruments, priors, grid.edges)
    return Grid(grid.edges, unless_differentiated(grid.log_mass, smooth)), _is_resolved(grid)


def _log_mass(instruments: Instruments, priors: Priors, edges: tuple[Array, ...]) -> Array:
    thetas, slopes, q = Grid(edges, jnp.zeros(())).nodes
    widths = [jnp.log(jnp.diff(axis)) for axis in edges]
    t = _middles(edges[0])
    of_q = priors.q_alpha * jnp.log(q) + priors.q_beta * jnp.log1p(-q) - jnp.log(t * (1 - t))
    of_q += widths[0]
    squares = thetas[:, None] ** 2 + (slopes[None] - thetas[:, None]) ** 2
    of_pair = widths[1][:, None] + widths[2][None] - squares / (2 * priors.sd**2)
    log_mass = instruments.log_likelihood(thetas, slopes, q) + of_q[:, None, None] + of_pair[None]
    return log_mass - jax.nn.logsumexp(log_mass)


def _first_edges(
    instruments: Instruments, priors: Priors, cells: tuple[int, int, int]
) -> tuple[Array, ...]:
    """Slopes span the prior and every Wald ratio, and are closest where precise ratios gather."""
    x, y, precision_x, precision_y, counts = map(jnp.ravel, instruments.snps)
    ratio_precision = counts * (jnp.abs(x) > 3) * jnp.abs(x) * jnp.sqrt(precision_y / precision_x)
    ratios = jnp.where(ratio_precision > 0, y * jnp.sign(x) / ratio_precision, 0)
    reach = jnp.maximum(8 * priors.sd, 1.5 * jnp.abs(ratios).max())
    unit = jnp.minimum(priors.sd, 1 / ratio_precision.max())
    fine = unit * jnp.sinh(jnp.linspace(-1, 1, 513) * jnp.arcsinh(reach / unit))
    places = jnp.floor(256 * (1 + jnp.arcsinh(ratios / unit) / jnp.arcsinh(reach / unit)))
    shares = jnp.zeros(512).at[places.astype(int)].add(ratio_precision)
    shares = shares / shares.sum() + 1 / 512
    thetas, slopes = (_divided(fine, shares, count) for count in cells[:2])
    thetas = thetas if cells[0] > 1 else jnp.array([-1.0, 1.0])
    return jnp.linspace(0, 1, cells[2] + 1), thetas, slopes


def _refined(grid: Grid, temperature: Array) -> tuple[Array, ...]:
    """Cells whose density follows a root of the marginal's, as makes the rule's error least.

    Some cells stay in the tails, which hold the posterior when one SNP is left out. And θ and θ + η
    each lend cells to the other, since the two can swap, with 1 − q for q.
    """
    wanted = []
    for edges, log_margin in zip(
        grid.edges, _stressing_the_remote(grid).log_margins(), strict=True
    ):
        log_width = jnp.log(jnp.diff(edges))
        share = jax.nn.softmax(log_width + (log_margin - log_width) / temperature)
        share += jax.nn.softmax(log_width + (log_margin - log_width) * 2 / temperature)
        share = jnp.convolve(jnp.pad(share / 2, 1, "edge"), np.array([0.15, 0.7, 0.15]), "valid")
        wanted.append(share + 0.15 / len(share))
    ts, thetas, slopes = grid.edges
    if len(thetas) > 2:
        mirrored = (1 - ts[::-1], wanted[0][::-1]), (slopes, wanted[2]), (thetas, wanted[1])
        wanted = [
            own + _LENT * _regrouped(*other, edges)
            for own, other, edges in zip(wanted, mirrored, grid.edges, strict=True)
        ]
    return tuple(
        _divided(e, share, len(share)) for e, share in zip(grid.edges, wanted, strict=True)
    )


def _stressing_the_remote(grid: Grid) -> Grid:
    """Each cell's mass plus its share of η's variance, which a far, light mode can dominate."""
    (thetas, slopes, _), pairs = grid.nodes, jnp.exp(grid.log_mass).sum(axis=0)
    etas = slopes[None] - thetas[:, None]
    squares = (etas - (pairs * etas).sum()) ** 2 + jnp.diff(grid.edges[2])[None] ** 2 / 12
    return Grid(grid.edges, grid.log_mass + jnp.log1p(squares / (pairs * squares).sum())[None])


def _regrouped(edges: Array, shares: Array, new_edges: Array) -> Array:
    return jnp.diff(_interpolate(new_edges, edges, jnp.append(0, jnp.cumsum(shares))))


def _divided(edges: Array, shares: Array, count: int) -> Array:
    """The edges of `count` cells of equal share."""
    running = jnp.append(0, jnp.cumsum(shares))
    return _interpolate(np.linspace(0, 1, count + 1) * running[-1], running, edges)


def _interpolate(at: Any, points: Array, values: Array) -> Array:
    """`jnp.interp` without its search, which takes far longer to compile than this to run."""
    passed = (at[:, None] - points[None, :-1]) / jnp.diff(points)[None]
    return jnp.asarray(values[0] + jnp.clip(passed, 0, 1) @ jnp.diff(values))


def _is_resolved(grid: Grid) -> Array:
    heaviest = jnp.stack([margin.max() for margin in grid.log_margins() if len(margin) > 1]).max()
    return jnp.exp(heaviest) < _HEAVIEST_CELL


def _middles(edges: Array) -> Array:
    return (edges[1:] + edges[:-1]) / 2


def _share(t: Array) -> Array:
    """q, with logit q = 3 logit t: this stretches both ends, where one SNP's share matters."""
    return jnp.clip(t**3 / (t**3 + (1 - t) ** 3), 1e-15, 1 - 1e-15)
