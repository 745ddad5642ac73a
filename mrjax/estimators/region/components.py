"""Principal components of a region's SNPs as instruments: PC-IVW and PC-GMM."""

from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.ld import restricted
from mrjax.core.options import Between
from mrjax.core.residuals import rescale
from mrjax.core.solver import dispersion_equation, implicit, newton, unless_differentiated
from mrjax.core.whitening import divide, factorise, whiten
from mrjax.estimators.ivw import ivw
from mrjax.estimators.region.likelihood import Moments
from mrjax.estimators.region.stepwise import Most

VarianceShare = Annotated[float, Between(0, 1)]


class ComponentDetails(NamedTuple):
    n_components: Array
    share: Array  # that they hold; below the one asked for only if max_components stopped them
    f: Array  # their joint F statistic for the exposure
    q: Array  # heterogeneity, on n_components − 1 degrees of freedom
    tau2: Array  # PC-GMM's overdispersion, otherwise 0


class Components(NamedTuple):
    loadings: Array  # (snps, slots): orthonormal where kept, and 0 elsewhere
    kept: Array
    share: Array

    def project(self, values: Array) -> Array:
        return values @ self.loadings

    def covariance(self, data: SummaryData, se: Array) -> Array:
        """Pᵀ se R se P."""
        assert data.ld is not None
        scaled = se[:, None] * self.loadings
        return restricted(scaled.T @ (data.ld @ scaled), self.kept)


@estimator(min_snps=1, ld="needed")
def pc_ivw(
    data: SummaryData,
    *,
    share: VarianceShare = 0.99,
    max_components: Most = 200,
    model: Literal["multiplicative", "fixed"] = "multiplicative",
    published: bool = False,
) -> Estimate[ComponentDetails]:
    """IVW on the leading principal components of the SNPs (Burgess et al. 2017).

    P holds the fewest eigenvectors of Ψ = |w| R |w|, w = bx/sy, that give more than `share` of the
    sum of its squared eigenvalues. The estimate is GLS of Pᵀby on Pᵀbx, with covariance
    Pᵀ sy R sy P, so R may be singular. The assumptions are those of `ivw`.

    The `published` recipe keeps the signs of w and centres the columns of Ψ. Its answer changes
    with the choice of effect alleles.
    """
    data, unit_x, unit_y = rescale(data)
    bx, sx, by, sy = data.effects
    weight = bx / sy if published else jnp.abs(bx) / sy
    found = _components(data, weight, share, max_components, centre=published)
    x, y = found.project(bx), found.project(by)
    (white_x, white_y), status = whiten(found.covariance(data, sy), found.kept, x, y)
    (z,), _ = whiten(found.covariance(data, sx), found.kept, x)
    ones, count, unit = jnp.ones_like(x), found.kept.sum(), unit_y / unit_x
    fit = ivw(SummaryData(white_x, ones, white_y, ones, mask=found.kept), model=model)
    details = ComponentDetails(count, found.share, z @ z / count, fit.details.q, fit.details.tau2)
    status = first_failure(Status.NOT_IDENTIFIED.unless(count > 0), status, fit.status)
    return Estimate(fit.beta * unit, fit.se * unit, data.n_snps, details, status)


@estimator(min_snps=1, ld="needed")
def pc_gmm(
    data: SummaryData,
    *,
    share: VarianceShare = 0.99,
    max_components: Most = 200,
    overdispersion: bool = True,
    published: bool = False,
) -> Estimate[ComponentDetails]:
    """Continuously updated GMM on the components of `pc_ivw` (Patel et al. 2023).

    With γx, γy the k components' joint effects on the traits, θ is the global minimiser of

        Q(θ) = (γy − θ γx)ᵀ Ω⁻¹ (γy − θ γx),   Ω = Σy + τ² I + θ² Σx,   se = (γxᵀ Ω⁻¹ γx)^−½.

    With `overdispersion`, τ² ≥ 0 makes Q = k − 1 at the estimate without it. An unknown sample size
    is taken as large. Assumes that direct effects average 0 and are unrelated to strength.

    The `published` recipe centres the columns of Ψ, and so depends on the effect alleles.
    """
    data, unit_x, unit_y = rescale(data)
    bx, sx, by, sy = data.effects
    found = _components(data, jnp.abs(bx) / sy, share, max_components, centre=published)
    x, cov_x, f, status_x = _joint_effects(data, found, bx, sx, data.n_exposure)
    y, cov_y, _, status_y = _joint_effects(data, found, by, sy, data.n_outcome)
    moments, count = Moments(x, cov_x, y, cov_y), found.kept.sum()
    slope, status = moments.best_slope()
    status = first_failure(Status.NOT_IDENTIFIED.unless(count > 0), status_x, status_y, status)

    tau2 = jnp.zeros_like(slope)
    if overdispersion:
        tau2, converged = _overdispersion(moments, slope, found.kept)
        moments = _dispersed(moments, tau2)
        slope, refitted = moments.best_slope()
        status = first_failure(status, Status.NOT_CONVERGED.unless(converged), refitted)

    residual, unit = y - slope * x, unit_y / unit_x
    solved = moments.weighted(slope, jnp.stack([x, residual], 1))
    details = ComponentDetails(count, found.share, f, residual @ solved[:, 1], tau2 * unit_y**2)
    return Estimate(slope * unit, unit * (x @ solved[:, 0]) ** -0.5, data.n_snps, details, status)


def _components(
    data: SummaryData, weight: Array, share: float, most: int, *, centre: bool
) -> Components:
    assert data.ld is not None
    weight = jnp.where(data.included, weight, 0)
    weight /= jax.lax.stop_gradient(jnp.maximum(jnp.abs(weight).max(), 1e-30))
    matrix = jnp.outer(weight, weight) * data.ld
    if centre:
        matrix = jnp.where(data.included[:, None], matrix - matrix.sum(0)[None] / data.n_snps, 0)
        matrix = matrix.T @ matrix

    vectors, values = jax.lax.linalg.eigh(jax.lax.stop_gradient(-matrix), symmetrize_input=False)
    values = jnp.maximum(-values, 0)  # now in descending order
    squares = values if centre else values**2
    held = jnp.cumsum(squares) / squares.sum()
    is_noise = values <= 100 * np.finfo(values.dtype).eps * values[0]
    kept = ((jnp.concatenate([jnp.zeros(1, held.dtype), held[:-1]]) <= share) & ~is_noise)[:most]
    loadings = _span(matrix, vectors, values, kept)
    return Components(jnp.where(data.included[:, None], loadings, 0), kept, held[kept.sum() - 1])


def _span(matrix: Array, vectors: Array, values: Array, kept: Array) -> Array:
    """The kept eigenvectors of `matrix`, with two derivatives of the space that they span.

    Turning them among themselves changes no estimate, and is undefined where eigenvalues tie. Each
    turn towards the other eigenvectors makes one more term of the Taylor series exact.
    """
    fixed = jnp.where(kept[None], vectors[:, : len(kept)], 0)
    gap = values[None, : len(kept)] - values[:, None]
    leaves = (jnp.arange(len(values)) >= kept.sum())[:, None] & (gap > 0)
    loadings = fixed
    for _ in range(2):
        image = matrix @ loadings
        astray = vectors.T @ (image - loadings @ (fixed.T @ image))
        loadings += vectors @ (astray * jnp.where(leaves, 1 / gap, 0))
    orthonormal = 1.5 * loadings - loadings @ (loadings.T @ loadings) / 2
    return jnp.asarray(unless_differentiated(fixed, orthonormal))


def _joint_effects(
    data: SummaryData, found: Components, beta: Array, se: Array, n: Array | None
) -> tuple[Array, Array, Array, Array]:
    """The regression of a trait on all the components: effects, covariance, F and status.

    A SNP's variance, in units of the trait's, is 1/(n se² + beta²).
    """
    size = jnp.asarray(jnp.nan if n is None else data.mean_sample_size(n), beta.dtype)
    per_person, count = 1 / jnp.where(size > 1, size, jnp.inf), found.kept.sum()
    spread = jax.lax.rsqrt(se**2 + beta**2 * per_person)
    factor, status = factorise(found.covariance(data, spread))
    root = divide(factor, jnp.eye(len(factor), dtype=factor.dtype))
    z = root @ found.project(spread**2 * beta)
    unexplained, freedom = 1 - z @ z * per_person, 1 - (count - 1) * per_person
    status = first_failure(status, Status.LD_MISMATCH.unless((unexplained > 0) & (freedom > 0)))
    variance = unexplained / freedom
    return z @ root, root.T @ root * variance, z @ z / variance / count, status


def _dispersed(moments: Moments, tau2: Array) -> Moments:
    return moments._replace(cov_y=moments.cov_y + tau2 * jnp.eye(len(moments.by), dtype=tau2.dtype))


def _overdispersion(moments: Moments, slope: Array, kept: Array) -> tuple[Array, Array]:
    """The τ² ≥ 0 at which Q(θ) = k − 1, and whether it was found."""
    df = kept.sum() - 1
    unit = jax.lax.stop_gradient(jnp.where(kept, jnp.diag(moments.cov_y), jnp.inf).min())

    def excess(x: Array) -> Array:
        q = _dispersed(moments, unit * jnp.expm1(x[0])).q(slope)
        return jnp.where(df > 0, dispersion_equation(q / jnp.maximum(df, 1), x), -x)

    root = newton(excess, jnp.zeros(1, slope.dtype), lower=(0,))
    return unit * jnp.expm1(implicit(excess, root.x)[0]), root.converged
