"""MM regression with Tukey's bisquare (Yohai 1987), for a design of a few columns."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core import order
from mrjax.core.batching import on_cpu, one_at_a_time
from mrjax.core.estimate import Status, first_failure
from mrjax.core.sandwich import invert
from mrjax.core.solver import implicit, newton, solve

_S_CUTOFF = 1.54764  # half of the rows may be outliers
_M_CUTOFF = 4.685061  # 95% efficiency at the normal

_STARTS_PER_COLUMN_SQUARED = 64
_FINALISTS = 16
_SAME_FIT = 0.05  # in standard errors
_MAX_TURNS = 20
_CACHED_RESIDUALS = 2**16
_WIDE_ROUNDS, _NARROW_ROUNDS, _M_ROUNDS = 3, 25, 25


class MMFit(NamedTuple):
    coefficients: Array
    unit_se: Array  # their standard errors, divided by the scale
    scale: Array  # 0 if most rows are fitted exactly
    weights: Array  # ψ(u)/u for each row
    status: Array


def mm_regression(design: Array, y: Array, mask: Array, *, floor: bool) -> MMFit:
    """Regress y, whose errors are of order 1, on `design`, of shape (k, rows).

    The S-estimate minimises the scale σ that solves Σ χ(e/σ) = (m − k)/2. From there, and at that
    σ, reweighted least squares descends a wider bisquare. The sandwich variance allows for the
    error of σ (Croux, Dhaene and Hoorelbeke 2003). With `floor` it is at least that of least
    squares with the final weights, and if σ is 0 it is that, with errors of variance 1.
    """
    design, y = jnp.where(mask[None], design, 0), jnp.where(mask, y, 0)
    to_design, has_rank = _whitening(jax.lax.stop_gradient(design))
    x = to_design.T @ design
    half = (mask.sum() - len(x)).astype(y.dtype) / 2
    rounding = 1000 * np.finfo(y.dtype).eps * (1 + jnp.abs(y).sum() / mask.sum())
    rows = _Rows(x, y, half, jax.lax.stop_gradient(rounding))
    start, unit = one_at_a_time(_search)(jax.lax.stop_gradient(rows), mask)

    # From here on the rows are residuals from the start, in units of its scale.
    rows = _Rows(x, rows.residuals(start) / unit, half, rows.least_scale / unit)
    first, scale, found = _polish(rows)
    descend = partial(
        _reweight, jax.lax.stop_gradient(rows), jax.lax.stop_gradient(scale) * _M_CUTOFF
    )
    near = jax.lax.fori_loop(
        0, _M_ROUNDS, lambda _, b: descend(b), jax.lax.stop_gradient(first)[None]
    )
    root = solve(lambda b: rows.score(b, scale * _M_CUTOFF), near[0])

    u = rows.residuals(root.x) / scale
    weights = _taper(u / _M_CUTOFF) ** 2
    is_exact = scale < 2 * rows.least_scale
    sandwich = _covariance(x, u, rows.residuals(first) / scale, mask, is_exact)
    plain, robust = (
        ((to_design @ covariance) * to_design).sum(axis=1)
        for covariance in (invert((x * weights[None]) @ x.T), sandwich)
    )
    status = first_failure(
        Status.NOT_IDENTIFIED.unless(has_rank & (half > 0)),
        Status.NOT_CONVERGED.unless(found & root.converged),
    )
    return MMFit(
        to_design @ (start + unit * root.x),
        jnp.sqrt(jnp.where(is_exact | (floor & (plain > robust)), plain, robust)),
        jnp.where(is_exact, 0, scale * unit),
        jnp.where(mask, weights, 0),
        status,
    )


class _Rows(NamedTuple):
    """A regression with orthonormal columns x. Masked rows are zero, and so add nothing to sums."""

    x: Array
    y: Array
    half: Array  # (m − k)/2
    least_scale: Array  # residuals below this are rounding

    def residuals(self, coefficients: Array) -> Array:
        """For one fit, or for a fit in each row of `coefficients`."""
        fitted = sum(jnp.multiply.outer(b, x) for b, x in zip(coefficients.T, self.x, strict=True))
        return jnp.broadcast_to(self.y, jnp.shape(fitted)) - fitted

    def loss(self, coefficients: Array, scale: Array) -> Array:
        # As a product, since XLA's fused sum is several times slower.
        return _chi(self.residuals(coefficients) * (1 / scale)) @ jnp.ones_like(self.y)

    def score(self, coefficients: Array, cutoff: Array) -> Array:
        residuals = self.residuals(coefficients)
        return self.x @ (residuals * _taper(residuals / cutoff) ** 2)

    def excess(self, coefficients: Array, log_scale: Array) -> Array:
        """Zero at the scale of this fit, or at the least scale if that is higher."""
        ratio = jnp.log(self.loss(coefficients, jnp.exp(log_scale[0])) / self.half + 1e-15)
        return jnp.maximum(ratio, jnp.log(self.least_scale) - log_scale)

    def log_scale(self, coefficients: Array, guess: Array) -> Array:
        return newton(partial(self.excess, coefficients), guess).x


def _taper(u: Array) -> Array:
    return jnp.maximum(1 - u**2, 0)


def _chi(u: Array) -> Array:
    return 1 - _taper(u * (1 / _S_CUTOFF)) ** 3


def _whitening(design: Array) -> tuple[Array, Array]:
    """T for which Tᵀ design has orthonormal rows, by Gram and Schmidt, and whether there is one."""
    basis = list(jnp.eye(len(design), dtype=design.dtype))
    lengths = jnp.linalg.norm(design, axis=1)
    has_rank = jnp.array(True)
    for index in range(len(basis)):
        for earlier in basis[:index]:
            basis[index] -= earlier * ((earlier @ design) @ (basis[index] @ design))
        length = jnp.linalg.norm(basis[index] @ design)
        has_rank &= length > 100 * np.finfo(design.dtype).eps * lengths[index]
        basis[index] /= length
    return jnp.stack(basis, axis=1), has_rank


def _reweight(rows: _Rows, cutoff: Array, fits: Array) -> Array:
    """One step of reweighted least squares for each fit; it never raises the bisquare loss."""
    x, k = rows.x, len(rows.x)
    products = (x[:, None] * jnp.vstack([x, rows.y])[None]).reshape(k * (k + 1), -1)
    weights = _taper(rows.residuals(fits) * (1 / cutoff)) ** 2
    moved = _solve_each((weights @ products.T).reshape(-1, k, k + 1))
    return jnp.where(jnp.isfinite(moved).all(axis=1, keepdims=True), moved, fits)


def _solve_each(augmented: Array) -> Array:
    """The solution of each system [A | b]. Beyond 2 × 2, elimination is quicker than LAPACK."""
    if augmented.shape[1] <= 2:
        return (jax.vmap(invert)(augmented[..., :-1]) * augmented[:, None, :, -1]).sum(axis=2)
    rows = list(augmented.transpose(1, 2, 0))
    for at in range(len(rows)):
        lead = rows[at][1:] / rows[at][:1]
        rows = [lead if own == at else row[1:] - row[:1] * lead for own, row in enumerate(rows)]
    return jnp.concatenate(rows).T


def _search(rows: _Rows, mask: Array) -> tuple[Array, Array]:
    """Nearly the S-estimate, and its scale, from many exact fits through k rows.

    One fit has a smaller scale than another just when it has less loss at the other's scale. So
    all of them descend the loss at the least scale yet found, and only the leader's is solved for.
    """
    k = len(rows.x)
    count = _STARTS_PER_COLUMN_SQUARED * min(k, 4) ** 2
    # An evenly spread lattice of k-tuples, in an order of the rows that no recoding changes.
    steps = np.r_[1 / count, 2 ** (np.arange(1, k) / k)]
    lattice = np.outer(np.arange(count) + 0.5, steps) % 1
    ranked = order.argsort(jnp.where(mask, jnp.abs(rows.x[0]), jnp.inf))
    chosen = ranked[(lattice * mask.sum()).astype(int)]
    fits = _solve_each(jnp.vstack([rows.x, rows.y]).T[chosen])
    fits = jnp.where(jnp.isfinite(fits), fits, 0)

    def losses(fits: Array, log_scale: Array) -> Array:
        return _in_blocks(partial(rows.loss, scale=jnp.exp(log_scale[0])), fits, len(rows.y))

    def lead(fits: Array, log_scale: Array) -> tuple[Array, Array]:
        leader = fits[jnp.argmin(losses(fits, log_scale))]
        return leader, rows.log_scale(leader, log_scale)

    def descend(fits: Array, log_scale: Array, rounds: int) -> Array:
        step = partial(_reweight, rows, jnp.exp(log_scale[0]) * _S_CUTOFF)
        repeat = partial(jax.lax.fori_loop, 0, rounds, lambda _, fits: step(fits))
        return _in_blocks(repeat, fits, len(rows.y))

    log_scale = rows.log_scale(fits[0], jnp.zeros(1, fits.dtype))
    log_scale = jax.lax.fori_loop(0, 2, lambda _, guess: lead(fits, guess)[1], log_scale)
    fits = descend(fits, log_scale, _WIDE_ROUNDS)
    fits = fits[order.argsort(losses(fits, log_scale))]
    gaps = jnp.abs(jnp.diff(fits, axis=0, prepend=jnp.inf)).max(axis=1)
    is_repeat = gaps < _SAME_FIT * jnp.exp(log_scale[0])
    fits = fits[jnp.flatnonzero(~is_repeat, size=_FINALISTS)]
    log_scale = rows.log_scale(fits[0], log_scale)
    leader, log_scale = lead(descend(fits, log_scale, _NARROW_ROUNDS), log_scale)
    return leader, jnp.exp(log_scale[0])


def _in_blocks(function: Callable[[Array], Array], fits: Array, rows: int) -> Array:
    """`function(fits)`; on a CPU, for as many fits at a time as keep their residuals in cache."""
    size = len(fits)
    while on_cpu() and size * rows > _CACHED_RESIDUALS and size > _FINALISTS and size % 2 == 0:
        size //= 2
    if size == len(fits):
        return function(fits)
    results = jax.lax.map(function, fits.reshape(-1, size, fits.shape[1]))
    return jnp.asarray(results).reshape(len(fits), *results.shape[2:])


def _polish(rows: _Rows) -> tuple[Array, Array, Array]:
    """The S-estimate near 0, its scale near 1, and whether they converged.

    The scale is stationary in the coefficients, so solving for each in turn converges
    quadratically, and gives the scale its derivatives with the coefficients held still.
    """

    def score(log_scale: Array, coefficients: Array) -> Array:
        return rows.score(coefficients, jnp.exp(log_scale[0]) * _S_CUTOFF)

    def turn(state: tuple[Array, ...]) -> tuple[Array, ...]:
        coefficients, guess, _, turns = state
        root = newton(partial(score, guess), coefficients)
        log_scale = rows.log_scale(root.x, guess)
        is_still = jnp.abs(log_scale - guess)[0] < np.finfo(guess.dtype).eps ** 0.6
        return root.x, log_scale, root.converged & is_still, turns + 1

    zeros = jnp.zeros(len(rows.x), rows.y.dtype)
    start: tuple[Array, ...] = zeros, zeros[:1], jnp.array(False), jnp.array(0)
    coefficients, log_scale, converged, _ = jax.lax.while_loop(
        lambda state: ~state[2] & (state[3] < _MAX_TURNS), turn, start
    )
    for _ in range(2):  # each turn doubles the number of exact terms in the Taylor series
        log_scale = implicit(partial(rows.excess, coefficients), log_scale)
        coefficients = implicit(partial(score, log_scale), coefficients)
    return coefficients, jnp.exp(log_scale[0]), converged


def _covariance(x: Array, u: Array, first: Array, mask: Array, is_exact: Array) -> Array:
    """Cov/σ², from the residuals over σ of the final fit, `u`, and of the S-estimate, `first`."""
    ones = jnp.ones_like(u)
    psi, slope = jax.jvp(lambda u: u * _taper(u / _M_CUTOFF) ** 2, (u,), (ones,))
    chi, chi_rate = jax.jvp(_chi, (first,), (first,))
    inverse = invert((x * slope[None]) @ x.T)
    through_scale = inverse @ (x @ (slope * u)) / jnp.where(is_exact, 1, chi_rate.sum())
    influence = inverse @ (x * psi[None]) - jnp.outer(through_scale, mask * (chi - 0.5))
    plain = influence @ influence.T
    # The paper's Var χ is mean χ² − 1/4, a little less; in a small sample it can be too little.
    published = plain - len(x) / 2 * jnp.outer(through_scale, through_scale)
    return jnp.where((jnp.diag(published) > 0).all(), published, plain)
