"""Plots of an analysis. Each draws on `ax`, or on a new pyplot figure, and returns the axes.

`data` is a harmonised DataFrame or a SummaryData, and `results` is the table from `mrjax.fit`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mrjax.analysis.fit import in_standard_size
from mrjax.analysis.raps_checks import raps_residuals
from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData, standard_size
from mrjax.core.estimate import Status, in_words
from mrjax.core.tails import Z_95
from mrjax.estimators.cml import MAX_PATH_WORK, cml_path, log_sample_size
from mrjax.report.bayesian_plots import posterior, prior_curve
from mrjax.report.cause_plots import cause_posterior, cause_scatter
from mrjax.report.drawing import (
    ACCENT,
    GREY,
    INK,
    LIGHT,
    Data,
    Numbers,
    Snps,
    add_legend,
    fitted,
    literal,
    method_title,
    pair_of_axes,
    prepared,
    summary_data,
)
from mrjax.report.forests import forest, forest_height, leave_one_out, snp_forest
from mrjax.report.learning_plots import learned_weights, learning_curve, power_curve
from mrjax.report.locus import locus
from mrjax.report.mv_plots import (
    exposure_correlation,
    inclusion,
    model_fit,
    mv_forest,
    prior_sensitivity,
    top_models,
)
from mrjax.report.overview import scan_overview
from mrjax.report.radial import radial
from mrjax.report.raps_plots import inside, modal, raps_leave_one_out
from mrjax.report.sensitivity_plots import (
    fewest_removals,
    influence,
    sensitivity_curve,
    smallest_pleiotropy,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "bic_path",
    "cause_posterior",
    "cause_scatter",
    "directions",
    "exposure_correlation",
    "fewest_removals",
    "forest",
    "forest_height",
    "funnel",
    "inclusion",
    "influence",
    "inside",
    "learned_weights",
    "learning_curve",
    "leave_one_out",
    "locus",
    "modal",
    "model_fit",
    "mv_forest",
    "posterior",
    "power_curve",
    "prior_curve",
    "prior_sensitivity",
    "radial",
    "raps_leave_one_out",
    "raps_qq",
    "residual_qq",
    "scan_overview",
    "scatter",
    "sensitivity_curve",
    "smallest_pleiotropy",
    "snp_forest",
    "top_models",
]

_MAX_NAMED_OUTLIERS = 5


def scatter(
    data: Data,
    results: pd.DataFrame | None = None,
    *,
    exposure: str = "the exposure",
    outcome: str = "the outcome",
    ax: Axes | None = None,
) -> Axes:
    """The SNPs' effects with 95% intervals, for the exposure-raising allele, and a line a method.

    Lines pass through the origin, except that of a method with "egger" in its name, and that of
    Rücker's framework if it chose Egger.
    """
    snps, ax = Snps.of(data), prepared(ax)
    _, bx, sx, by, sy = snps
    bars = {"linewidth": 0.7, "zorder": 1, "rasterized": snps.marks()["rasterized"]}
    ax.hlines(by, bx - Z_95 * sx, bx + Z_95 * sx, LIGHT, **bars)
    ax.vlines(bx, by - Z_95 * sy, by + Z_95 * sy, LIGHT, **bars)
    ax.plot(bx, by, color=INK, **snps.marks())
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)

    ends, lines = np.array([0, 1.03 * (bx + Z_95 * sx).max()]), []
    for method, slope, style in fitted(results):
        intercept = 0.0
        if "robust_egger" in method.lower():
            intercept = float(np.median((by - slope * bx)[bx > 0]))
        elif "egger" in method.lower() or (
            "rucker" in method.lower() and not np.isclose(slope, snps.ivw_slope(), atol=0)
        ):
            intercept = np.average(by - slope * bx, weights=(bx > 0) / sy**2)
        lines += ax.plot(ends, intercept + slope * ends, label=_label(method), **style)
    add_legend(ax, lines)
    ax.set_xlim(*ends)
    ax.locator_params(axis="x", nbins=6)
    ax.set_xlabel(f"SNP effect on {literal(exposure)}")
    ax.set_ylabel(f"SNP effect on {literal(outcome, 32)}")
    return ax


def funnel(data: Data, results: pd.DataFrame | None = None, *, ax: Axes | None = None) -> Axes:
    """Each SNP's Wald ratio against its precision. Asymmetry suggests directional pleiotropy.

    Without heterogeneity, 95% of the SNPs fall in the shaded funnel about the IVW estimate.
    """
    snps, ax = Snps.of(data, independent_for="funnel"), prepared(ax)
    _, ratios, se = snps.ratios()
    ax.plot(ratios, 1 / se, color=INK, **snps.marks())
    lines = [ax.axvline(b, label=_label(method), **style) for method, b, style in fitted(results)]
    centre, top = snps.ivw_slope(), 1.08 / se.min()
    reach = np.append(ratios, centre + Z_95 * np.median(se) * np.array([-1, 1]))
    reach = np.append(reach, [beta for _, beta, _ in fitted(results)])
    precision = np.geomspace(min(top / 1000, 0.5 / se.max()), top, 200)
    margin = Z_95 / precision
    ax.fill_betweenx(precision, centre - margin, centre + margin, color=LIGHT, alpha=0.35, lw=0)
    add_legend(ax, lines)
    ax.set_xlim(reach.min() - 0.05 * np.ptp(reach), reach.max() + 0.05 * np.ptp(reach))
    ax.set_ylim(0, top)
    ax.set_xlabel("Wald ratio")
    ax.set_ylabel("Precision (1/SE)")
    return ax


def residual_qq(
    data: Data,
    results: pd.DataFrame | None = None,
    *,
    method: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The residuals (by − θ bx)/√(sy² + θ² sx²) against normal quantiles, with a 95% band.

    θ is the estimate of `method` in `results`: by default the first, and IVW's without `results`.
    The band holds for each point alone. Up to five SNPs beyond Bonferroni's 5% limit are named.
    """
    snps = Snps.of(data, independent_for="residual_qq")
    estimates = {name: beta for name, beta, _ in fitted(results)} or {"ivw": snps.ivw_slope()}
    method = next(iter(estimates)) if method is None else method
    if method not in estimates:
        raise InputError(f"There is no estimate by {method!r}; choose from {', '.join(estimates)}.")
    slope = estimates[method]
    residuals = (snps.by - slope * snps.bx) / np.hypot(snps.sy, slope * snps.sx)
    # The sign of the fitted exposure effect is independent of the residual; that of bx is not.
    residuals *= np.where(snps.bx / snps.sx**2 + slope * snps.by / snps.sy**2 < 0, -1, 1)
    return _quantiles(snps, residuals, method, prepared(ax))


def raps_qq(data: Data, *, ax: Axes | None = None, **options: Any) -> Axes:
    """`residual_qq` for the residuals of `mrjax.raps(data, **options)`, which allow for τ²."""
    residuals = raps_residuals(data, **options)["residual"].to_numpy()
    return _quantiles(Snps.of(data), residuals, "raps", prepared(ax))


def _quantiles(snps: Snps, residuals: Numbers, method: str, ax: Axes) -> Axes:
    from scipy.special import betaincinv, ndtri

    count = len(residuals)
    order, rank = np.argsort(residuals, kind="stable"), np.arange(1, count + 1)
    low, expected, high = (ndtri(betaincinv(rank, rank[::-1], q)) for q in (0.025, 0.5, 0.975))

    ax.plot(expected, residuals[order], color=INK, zorder=3, **snps.marks())
    ax.fill_between(
        expected, low, high, color=LIGHT, alpha=0.5, lw=0, rasterized=snps.marks()["rasterized"]
    )
    ax.axline((0, 0), slope=1, color=ACCENT, linewidth=1)
    extreme = np.argsort(-np.abs(residuals), kind="stable")[:_MAX_NAMED_OUTLIERS]
    outliers = extreme[np.abs(residuals[extreme]) > -ndtri(0.025 / count)]
    for side, (x, y, align) in {1: (0.03, 0.97, "top"), -1: (0.97, 0.03, "bottom")}.items():
        own = outliers[np.sign(residuals[outliers]) == side][::side]
        named = [f"{literal(snps.names[row], 28)}: {residuals[row]:.1f}" for row in own]
        if named:
            words = "\n".join(["Highest" if side > 0 else "Lowest", *named])
            ha = "left" if side > 0 else "right"
            ax.text(x, y, words, transform=ax.transAxes, ha=ha, va=align, size="small")
    ax.set_xlabel("Expected normal quantile")
    ax.set_ylabel(f"Standardised residual ({literal(method_title(method), 24)})")
    return ax


def bic_path(data: Data, *, n: float | None = None, ax: Axes | None = None) -> Axes:
    """cML's BIC against the number K of SNPs taken as invalid, to well past its minimum.

    `n` replaces the data's sample sizes, as in `mrjax.fit`.
    """
    summary = summary_data(data)
    summary = summary if n is None else summary.replace(n_exposure=n, n_outcome=n)
    summary = SummaryData(**in_standard_size(summary))  # to reuse compiled programs
    price, rows = float(log_sample_size(summary)), summary.shape[0]
    last = int(summary.n_snps) - 2
    if last < 1 or np.isnan(price):
        raise InputError("cML's BIC needs a sample size and at least 3 SNPs.")

    # No K beyond min(BIC)/log n can be the best, as the deviance is not negative.
    snps = Snps.of(summary)
    slopes = np.quantile(snps.ratios()[1], np.linspace(0.05, 0.95, 19))[:, None]
    squares = (snps.by - slopes * snps.bx) ** 2 / (snps.sy**2 + slopes**2 * snps.sx**2)
    bound = int(np.minimum(squares, price).sum(axis=1).min() / price)
    if min(bound, last) * rows > MAX_PATH_WORK:
        raise InputError(f"{last + 2:,} SNPs are too many for cML's whole path.")
    path = cml_path(summary, max_invalid=min(standard_size(bound + 10), MAX_PATH_WORK // rows))
    if path.status != Status.OK:
        raise InputError(f"cML has no path here: {in_words(path.status)}.")
    deviance = np.asarray(path.deviance)
    bic = (deviance + price * np.arange(len(deviance)))[np.isfinite(deviance)]
    best = int(bic.argmin())
    bic, ax = bic[: 2 * best + 11], prepared(ax)

    ax.plot(bic, color=INK, linewidth=1, marker="o" if len(bic) <= 60 else "", markersize=3.5)
    words = f"Lowest at K = {best}, where the estimate is {np.asarray(path.beta)[best]:.3g}"
    add_legend(ax, ax.plot(best, bic[best], "D", color=ACCENT, markersize=7, label=words))
    ax.locator_params(axis="x", integer=True)
    ax.set_xlabel("K, the number of invalid SNPs")
    ax.set_ylabel("BIC")
    return ax


def directions(
    forward_data: Data | None,
    reverse_data: Data | None,
    forward_results: pd.DataFrame | None = None,
    reverse_results: pd.DataFrame | None = None,
    *,
    first: str = "trait 1",
    second: str = "trait 2",
    axes: Sequence[Axes] | None = None,
) -> tuple[Axes, Axes]:
    """Scatter plots of `first` on `second` and of `second` on `first`, side by side.

    Each data set has its own direction's exposure as the exposure. One may be None or have no SNPs.
    """
    left, right = pair_of_axes(axes)
    for ax, data, results, cause, effect in (
        (left, forward_data, forward_results, first, second),
        (right, reverse_data, reverse_results, second, first),
    ):
        if data is None or not (len(data) if isinstance(data, pd.DataFrame) else data.n_snps):
            ax.text(0.5, 0.5, "No instruments", transform=ax.transAxes, ha="center", color=GREY)
            ax.set(xticks=[], yticks=[])
        else:
            scatter(data, results, exposure=cause, outcome=effect, ax=ax)
        legend_rows = -(-len(fitted(results)) // 3) if ax.get_legend() else 0
        ax.set_title(f"{literal(cause, 24)} → {literal(effect, 24)}", pad=10 + 14 * legend_rows)
    return left, right


def _label(method: str) -> str:
    return literal(method_title(method), 24)
