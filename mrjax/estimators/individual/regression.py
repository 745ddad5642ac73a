"""Regression of traits on instruments and covariates, from one pass over the people."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from mrjax.core.batching import divide_up
from mrjax.core.estimate import Status, first_failure
from mrjax.core.sample import Sample

_BLOCK_PEOPLE = 512
_LEAST_OWN_VARIANCE = 1e-10  # the share of a column that the columns before it must leave


class Regression(NamedTuple):
    """Traits T on the design D = [1, covariates, instruments], through DᵀD = L Lᵀ.

    The columns of D L⁻ᵀ are orthonormal, and the last of them span what the instruments add.
    """

    sample: Sample
    traits: Array  # (people, traits)
    root: Array  # L
    projections: Array  # L⁻¹ Dᵀ T
    residual: Array  # the cross-products of the residuals
    status: Array

    @property
    def controls(self) -> int:
        """The number of covariates, with the intercept."""
        return len(self.root) - self.sample.shape[-1]

    @property
    def df(self) -> Array:
        return self.sample.n_people - len(self.root)

    @property
    def variance(self) -> Array:
        """The first trait's residual variance."""
        return self.residual[0, 0] / self.df

    @property
    def explained(self) -> Array:
        """The projections on the instruments alone, of shape (instruments, traits)."""
        return self.projections[self.controls :]

    @property
    def f_statistic(self) -> Array:
        """The joint test of the instruments on the first trait."""
        return (self.explained[:, 0] ** 2).mean() / self.variance

    def coefficients(self, projections: Array) -> Array:
        """The coefficients on D of the fitted values with these projections."""
        return jnp.asarray(solve_triangular(self.root, projections, lower=True, trans=1))

    def total(self, term: Callable[[Array, Array], Array], start: Array | None = None) -> Array:
        """`start` + Σ over blocks of people of term(their rows of D, their rows of T)."""
        width = len(self.root)
        total: Array = over_people(
            lambda rows: term(rows[:, :width], rows[:, width:]), self.sample, self.traits, start
        )
        return total


def regress(sample: Sample, *traits: Array) -> Regression:
    """Least squares of each trait on the sample's instruments and covariates."""
    table, count = jnp.stack(traits, axis=1), len(traits)
    products = over_people(lambda rows: rows.T @ rows, sample, table)
    root = jax.lax.linalg.cholesky(products[:-count, :-count], symmetrize_input=False)
    projections = solve_triangular(root, products[:-count, -count:], lower=True)
    residual = products[-count:, -count:] - projections.T @ projections

    has_full_rank = jnp.diag(root) ** 2 > _LEAST_OWN_VARIANCE * jnp.diag(products)[:-count]
    status = first_failure(
        Status.TOO_FEW_PEOPLE.unless(sample.n_people > len(root)),
        Status.NOT_IDENTIFIED.unless(has_full_rank.all()),
    )
    return Regression(sample, table, root, projections, residual, status)


def over_people(
    term: Callable[[Array], Any], sample: Sample, extra: Array | None = None, start: Any = None
) -> Any:
    """`start` + Σ of term(rows) over blocks of the rows [1, covariates, instruments, extra].

    Only one block at a time is held as float64. Masked people's rows are 0. The first included
    person's values are subtracted from everyone's, so that a large mean costs no precision.
    """
    tables = sample.design + ([] if extra is None else [extra])
    people = sample.shape[0]
    blocks = divide_up(people, _BLOCK_PEOPLE)
    size = divide_up(people, blocks)
    origins = [jax.lax.stop_gradient(t[sample.included.argmax()]).astype(float) for t in tables]

    def of_block(number: Array) -> Any:
        first = jnp.minimum(number * size, people - size)  # the last overlaps the one before it
        mask, *parts = (
            jax.lax.dynamic_slice_in_dim(x, first, size) for x in (sample.included, *tables)
        )
        shifted = [part - origin[None] for part, origin in zip(parts, origins, strict=True)]
        is_new = mask & (first + jnp.arange(size) >= number * size)
        return term(jnp.where(is_new[:, None], jnp.hstack([jnp.ones((size, 1)), *shifted]), 0))

    def add(total: Any, number: Array) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, of_block(number)), None

    if start is None:
        start = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_block, jnp.array(0)))
    return jax.lax.scan(add, start, jnp.arange(blocks))[0]


def column_moments(sample: Sample) -> tuple[Array, Array]:
    """The mean and the variance of each covariate and then of each instrument."""
    sums, squares = over_people(lambda rows: (rows.sum(axis=0), (rows**2).sum(axis=0)), sample)
    people, shift = sums[0], sums[1:] / sums[0]
    origin = jax.lax.stop_gradient(jnp.hstack([t[sample.included.argmax()] for t in sample.design]))
    return origin + shift, (squares[1:] - people * shift**2) / (people - 1)


def for_each_person(value: Callable[..., Array], *columns: Array) -> Array:
    """`value` of each person's rows, a block at a time so that no table is held as float64."""
    return jnp.asarray(jax.lax.map(lambda rows: value(*rows), columns, batch_size=_BLOCK_PEOPLE))
