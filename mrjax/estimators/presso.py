"""MR-PRESSO: the pleiotropy residual sum and outlier tests (Verbanck et al. 2018)."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status
from mrjax.core.gram import FEW, cross, inverse
from mrjax.core.options import Level
from mrjax.core.resampling import Draws, Key, bootstrap, canonical_rows, drawn_rows
from mrjax.estimators.ivw import IVWDetails, ivw
from mrjax.estimators.outliers import SnpTests


class PressoTests(NamedTuple):
    rss: Array  # the sum of squared leave-one-out residuals
    global_p_value: Array
    snps: SnpTests  # `outlier` marks the rows that were removed
    distortion: Array  # for each exposure, in percent of the corrected estimate
    distortion_p_value: Array  # NaN unless some SNPs, but fewer than half, are outliers


class PressoDetails(NamedTuple):
    rss: Array
    global_p_value: Array
    snps: SnpTests
    distortion: Array
    distortion_p_value: Array
    raw: Estimate[IVWDetails]  # with every SNP


@estimator(min_snps=4)
def presso(
    data: SummaryData,
    *,
    draws: Draws = 1000,
    level: Level = 0.05,
    floor: bool = True,
    distribution: Literal["t", "normal"] = "t",
    key: Key = None,
) -> Estimate[PressoDetails]:
    """MR-PRESSO: IVW without the outliers, and its three tests (Verbanck et al. 2018).

    With θ₋j the IVW slope without SNP j, and e_j = by − θ₋j bx:

    - The global test compares Σ e²/sy² with its values in `draws` simulated data sets, in which
      bx* ~ N(bx, sx²) and by* ~ N(θ₋j bx, sy²).
    - If that rejects at `level`, SNP j is an outlier when e_j²/(sy² + θ₋j² sx²) is significant on
      χ²(1) at `level`/m. This is the limit of the paper's simulation as its draws grow.
    - The distortion is 100 (θ_raw − θ)/|θ|. Its null distribution puts in place of θ the slope of
      the o outliers together with m − 2o of the other SNPs, drawn with replacement.

    Assumes that most SNPs are valid, and InSIDE. The standard error ignores the selection.
    """
    tests = presso_tests(data, data.beta_exposure[None], data.se_exposure[None], draws, level, key)
    raw = ivw(data, floor=floor, distribution=distribution)
    kept = data.replace(mask=data.included & ~tests.snps.outlier)
    corrected: Estimate[Any] = ivw(kept, floor=floor, distribution=distribution)
    details = PressoDetails(*tests[:3], tests.distortion[0], tests.distortion_p_value[0], raw)
    status = Status.NOT_IDENTIFIED.unless(jnp.isfinite(tests.rss) & (kept.n_snps >= 2))
    return replace(corrected, n_snps=data.n_snps, details=details, status=status)


def presso_tests(
    data: SummaryData, bx: Array, sx: Array, draws: int, level: float, key: Key
) -> PressoTests:
    """The tests for any number of exposures, whose effects have the shape (exposures, snps).

    `data` gives the outcome and the mask, and its own exposure the order of the draws.
    """
    weight = jnp.where(data.included, 1 / data.se_outcome, 0)
    observed = _Regression(bx * weight[None], sx * weight[None], data.beta_outcome * weight)
    rss = observed.rss()
    snps = _find_outliers(jax.lax.stop_gradient(observed), data.included, level)
    kept = data.included & ~snps.outlier

    rows = canonical_rows(data)
    rows = rows[jnp.argsort(~kept[rows], stable=True)]  # the kept, the outliers, then the masked
    fixed = jax.lax.stop_gradient((data, observed.take(rows), kept.sum()))
    _, (null_rss, null_slopes) = bootstrap(
        _simulate, *fixed, key=key, draws=draws, per_snp=len(bx) + 2
    )
    exceeding = (null_rss > rss).sum()
    removed = snps.outlier & (exceeding < level * draws)

    def distortion(slopes: Array, raw: Array) -> Array:
        return 100 * (raw - slopes) / jnp.abs(slopes)

    def p_value(count: Array) -> Array:
        return ((count + 1) / (draws + 1)).astype(rss.dtype)

    raw = observed.slopes()
    found = distortion(observed.only(~removed).slopes(), raw)
    chance = distortion(jnp.array(null_slopes), raw[:, None])
    larger = (jnp.abs(chance) > jnp.abs(found)[:, None]).sum(axis=1)
    is_defined = removed.any() & (2 * removed.sum() < data.n_snps)
    return PressoTests(
        rss,
        p_value(exceeding),
        snps._replace(outlier=removed),
        jnp.where(removed.any(), found, 0),
        jnp.where(is_defined, p_value(larger), jnp.nan),
    )


class _Regression(NamedTuple):
    """Effects in units of sy, SNPs on the last axis. Rows that are left out hold zeros."""

    x: Array
    sx: Array
    y: Array

    def take(self, rows: Array) -> Self:
        return type(self)(*(field[..., rows] for field in self))

    def only(self, mask: Array) -> Self:
        return self._replace(x=self.x * mask[None], y=self.y * mask)

    def projection(self) -> Array:
        """(XᵀX)⁻¹ Xᵀ."""
        matrix = inverse(cross(self.x, self.x)).matrix
        if len(matrix) > FEW:
            return matrix @ self.x
        return (matrix[:, :, None] * self.x[None]).sum(axis=1)

    def slopes(self) -> Array:
        return (self.projection() * self.y[None]).sum(axis=1)

    def leave_one_out(self) -> tuple[Array, Array]:
        """Each SNP's residual from the fit without it, and that fit's slopes."""
        projection, slopes = self.projection(), self.slopes()[:, None]
        leverage = (projection * self.x).sum(axis=0)
        residuals = (self.y - (slopes * self.x).sum(axis=0)) / (1 - leverage)
        return residuals, slopes - projection * residuals[None]

    def rss(self) -> Array:
        return (self.leave_one_out()[0] ** 2).sum()


def _find_outliers(regression: _Regression, mask: Array, level: float) -> SnpTests:
    """Test every SNP. A gross outlier can pull the fit away from all the others: if too few would
    be left to fit, the worst SNP is set aside, with its test, and the rest are tested again.
    """
    needed = len(regression.x) + 1

    def statistics(tested: Array) -> Array:
        residuals, slopes = regression.only(tested).leave_one_out()
        return residuals**2 / (1 + ((slopes * regression.sx) ** 2).sum(axis=0))

    def is_swamped(state: tuple[Array, Array]) -> Array:
        tested, q = state
        survivors = mask & ~SnpTests.of(q, mask, level).outlier
        return (survivors.sum() < needed) & (tested.sum() > needed + 1)

    def retest(state: tuple[Array, Array]) -> tuple[Array, Array]:
        tested, q = state
        misfit = jnp.abs(regression.only(tested).leave_one_out()[0])
        tested = tested.at[jnp.argmax(jnp.where(tested, misfit, -1))].set(False)
        return tested, jnp.where(tested, statistics(tested), q)

    _, q = jax.lax.while_loop(is_swamped, retest, (mask, statistics(mask)))
    return SnpTests.of(q, mask, level)


def _simulate(
    data: SummaryData, noise: Array, observed: _Regression, n_kept: Array
) -> tuple[Array, list[Array]]:
    """For each draw, the RSS of valid SNPs, and the slopes of the distortion test's random set."""
    expected = observed.y - observed.leave_one_out()[0]
    row = jnp.arange(data.shape[0])
    is_included, is_outlier = row < data.n_snps, (row >= n_kept) & (row < data.n_snps)
    is_drawn = row < 2 * n_kept - data.n_snps

    def one(noise: Array) -> tuple[Array, Array]:
        # Noise is signed like what it perturbs, so that allele coding changes no draw.
        x = observed.x + jnp.copysign(observed.sx, observed.x) * noise[2:]
        y = expected + jnp.copysign(is_included.astype(noise.dtype), expected) * noise[1]
        chosen = observed.take(jnp.where(is_outlier, row, drawn_rows(noise[0], n_kept)))
        return observed._replace(x=x, y=y).rss(), chosen.only(is_outlier | is_drawn).slopes()

    rss, slopes = jax.vmap(one, in_axes=2, out_axes=(0, 1))(noise)
    return rss, list(slopes)
