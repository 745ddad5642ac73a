"""The most probable weights of a mixture of bivariate normals, and their errors' correlation.

Sequential quadratic programming, as in Kim et al. (2020). The objective and its gradient come from
every SNP, so the optimum is exact. The Hessian, which would cost most, comes from a sample of the
SNPs drawn in proportion to their leverage.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve

from mrjax.estimators.cause.model import Scores, normal_terms

NULL_COUNT = 9  # the Dirichlet prior has 10 for the first component, (0, 0), and 1 for the others
OVERLAP_PRECISION = 4  # atanh ρ ~ N(0, 0.5²)

_TILE, _BLOCK = 8, 512  # components and SNPs
_SAMPLE = 2048
_EM_STEPS = 3
_MAX_PASSES = 200
_TOLERANCE = 1e-6  # in log posterior
_INTERIOR_STEPS = 40


class Candidates(NamedTuple):
    """The components that may get weight."""

    sd_x: Array
    sd_y: Array
    allowed: Array

    def densities(self, snps: Scores, angle: Array) -> Array:
        """(components, SNPs), up to a factor for each SNP; `angle` is atanh ρ."""
        rows = Scores(*(column[None] for column in snps))
        scale, square = normal_terms(rows, self.sd_x[:, None], self.sd_y[:, None], jnp.tanh(angle))
        return self.allowed[:, None] * scale * jnp.exp(-square / 2)


class Mixture(NamedTuple):
    weights: Array
    overlap: Array
    converged: Array


class _Point(NamedTuple):
    """The weights need not sum to 1: a penalty on their sum makes them do so at the optimum."""

    place: Array  # the weights, and then atanh ρ
    value: Array
    gradient: Array
    leverage: Array


class _State(NamedTuple):
    best: _Point
    trial: Array
    converged: Array
    passes: Array


def fit_mixture(snps: Scores, candidates: Candidates) -> Mixture:
    blocks, total = snps.in_blocks(_BLOCK), snps.counts.sum() + NULL_COUNT

    def advance(state: _State) -> _State:
        best, new = state.best, _evaluate(blocks, candidates, state.trial, total)
        # A step that starves some SNP of density would take many more to undo.
        is_safe = new.gradient[:-1].max() <= jnp.maximum(best.gradient[:-1].max(), 2 * total)
        is_better = (state.passes <= _EM_STEPS) | (is_safe & (new.value > best.value - _TOLERANCE))

        def em() -> tuple[Array, Array]:
            return new.place.at[:-1].multiply(1 + new.gradient[:-1] / total), jnp.array(False)

        def newton() -> tuple[Array, Array]:
            target = _maximise_quadratic(new, _curvature(snps, candidates, new), total)
            return target, new.gradient @ (target - new.place) < _TOLERANCE

        def retreat() -> tuple[Array, Array]:
            return (best.place + state.trial) / 2, jnp.array(False)

        way = jnp.where(state.passes < _EM_STEPS, 0, jnp.where(is_better, 1, 2))
        best = jax.tree.map(lambda a, b: jnp.where(is_better, a, b), new, best)
        trial, converged = jax.lax.switch(way, (em, newton, retreat))
        return _State(best, trial, converged, state.passes + 1)

    concordance = snps.counts @ jnp.sign(snps.x * snps.y) / total
    angle = jnp.arctanh(jnp.sin(concordance * jnp.pi / 2))
    start = jnp.append(candidates.allowed / candidates.allowed.sum(), angle)
    unknown = _Point(start, jnp.array(-jnp.inf), start, jnp.zeros(blocks.x.size))
    end = jax.lax.while_loop(
        lambda state: ~state.converged & (state.passes < _MAX_PASSES),
        advance,
        _State(unknown, start, jnp.array(False), jnp.array(0)),
    )
    weights = end.trial[:-1]
    return Mixture(weights / weights.sum(), jnp.tanh(end.trial[-1]), end.converged)


def _evaluate(blocks: Scores, candidates: Candidates, place: Array, total: Array) -> _Point:
    """One pass over the SNPs, in tiles that fit the cache. Tiles that cannot count are skipped."""
    weights, angle = place[:-1].reshape(-1, _TILE), place[-1]
    tiles = Candidates(*(column.reshape(-1, _TILE) for column in candidates))
    live, count = jnp.argsort(~tiles.allowed.any(axis=1)), tiles.allowed.any(axis=1).sum()

    def add(row: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        block = blocks.take(row)

        def add_tile(at: Array, sums: tuple[Array, ...]) -> tuple[Array, ...]:
            tile, own = Candidates(*(column[live[at]] for column in tiles)), weights[live[at]]
            each, turn = jax.jvp(lambda angle: tile.densities(block, angle), (angle,), (1.0,))
            terms = own @ each, own @ turn, jnp.ones(_TILE) @ each
            return sums[0].at[live[at]].set(each), *map(jnp.add, sums[1:], terms)

        value, gradient, each, leverage = state
        each, density, turn, reach = jax.lax.fori_loop(
            0, count, add_tile, (each, *jnp.zeros((3, _BLOCK)))
        )
        share = block.counts / density
        gradient += jnp.append(each.reshape(-1, _BLOCK) @ share, turn @ share)
        value += block.counts @ jnp.log(density)
        return value, gradient, each, leverage.at[row].set(reach * share)

    def log_prior(place: Array) -> Array:
        penalty = total * place[:-1].sum() + OVERLAP_PRECISION * place[-1] ** 2 / 2
        return NULL_COUNT * jnp.log(place[0]) - penalty

    room = jnp.zeros((*weights.shape, _BLOCK)), jnp.zeros_like(blocks.x)
    end = len(blocks.x) - jnp.argmax(blocks.counts.any(axis=1)[::-1])
    start = *jax.value_and_grad(log_prior)(place), *room
    value, gradient, _, leverage = jax.lax.fori_loop(0, end, add, start)
    return _Point(place, value, gradient, leverage.ravel())


def _curvature(snps: Scores, candidates: Candidates, at: _Point) -> Array:
    """Minus the Hessian, from outer products of the scores, which makes it positive."""
    weights, angle = at.place[:-1], at.place[-1]
    running = jnp.cumsum(at.leverage)
    spacing = running[-1] / _SAMPLE
    rows = jnp.searchsorted(running, (jnp.arange(_SAMPLE) + 0.5) * spacing)
    sample, counts = snps.take(rows), spacing / at.leverage[rows]

    def turning(angle: Array) -> tuple[Array, Array]:
        each, turn = jax.jvp(lambda angle: candidates.densities(sample, angle), (angle,), (1.0,))
        return weights @ turn / (weights @ each), each / (weights @ each)[None]

    score, bend, shares = jax.jvp(turning, (angle,), (1.0,), has_aux=True)
    scores = jnp.vstack([shares, score]) * jnp.sqrt(counts)[None]
    matrix = (scores @ scores.T).at[-1, -1].max(-counts @ bend)
    return matrix.at[0, 0].add(NULL_COUNT / weights[0] ** 2).at[-1, -1].add(OVERLAP_PRECISION)


def _maximise_quadratic(at: _Point, curvature: Array, total: Array) -> Array:
    """The optimum of the local quadratic with no weight negative: a primal-dual interior path."""
    unit = jax.lax.rsqrt(jnp.diag(curvature) + total)
    matrix, slope = curvature * jnp.outer(unit, unit), at.gradient * unit
    here, bounded = at.place / unit, jnp.arange(len(unit)) < len(unit) - 1

    def advance(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        x, force = state
        room = jnp.where(bounded, x, 1)
        aim = bounded * jnp.maximum(0.1 * (room * force).mean(), 1e-18) / room
        factor = cho_factor(matrix + jnp.diag(force / room + 1e-12), lower=True)
        step = cho_solve(factor, slope - matrix @ (x - here) + aim)
        change = aim - force * (1 + step / room)
        fall = jnp.where(bounded, jnp.maximum(-step / room, -change / force), 0).max()
        length = 0.99 / jnp.maximum(fall, 0.99)
        return x + length * step, force + length * change

    start = here + bounded, bounded * (1 + jnp.abs(slope))
    x, force = jax.lax.fori_loop(0, _INTERIOR_STEPS, advance, start)
    return jnp.where(bounded & (x < force), 0, x) * unit
