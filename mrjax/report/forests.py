"""Forest plots: of methods, of SNPs, and of IVW without each SNP."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mrjax.analysis.registry import credible_note
from mrjax.core.checks import InputError
from mrjax.core.tails import Z_95
from mrjax.report.drawing import (
    ACCENT,
    GREY,
    INK,
    LIGHT,
    Data,
    Numbers,
    Snps,
    method_title,
    name_rows,
    prepared,
    require_results,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NAMED_ROWS = 40
_MAX_LOG_ODDS = 50
_OFF_AXIS = 1e30  # where an unbounded interval is drawn to


def forest_height(rows: int) -> float:
    """The inches of figure that a forest of so many SNPs or methods needs."""
    return 1.3 + 0.19 * min(rows + 2, MAX_NAMED_ROWS + 10)


def forest(results: pd.DataFrame, *, odds_ratio: bool = False, ax: Axes | None = None) -> Axes:
    """Each method's estimate and 95% interval, from the table that `mrjax.fit` gives."""
    require_results(results)
    ax = prepared(ax, forest_height(len(results)))
    rows = np.arange(len(results), dtype=float)
    limits = _draw_methods(ax, rows, results, odds_ratio)
    name_rows(ax, rows, list(map(method_title, results["method"])))
    shown = np.where(np.isinf(limits), limits, _shown(limits, odds_ratio))
    for row, numbers in zip(rows, shown.T, strict=True):
        place = ax.get_yaxis_transform()
        ax.text(1.02, row, _in_words(*numbers), transform=place, va="center", size="small")
    _effect_axis(ax, limits, odds_ratio, results)
    return ax


def snp_forest(
    data: Data,
    results: pd.DataFrame | None = None,
    *,
    odds_ratio: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Each SNP's Wald ratio and 95% interval in order, above the methods' estimates.

    Beyond 40 SNPs all are still drawn, but without their names.
    """
    require_results(results)
    snps = Snps.of(data)
    names, ratios, se = snps.ratios()
    order, count = np.argsort(-ratios, kind="stable"), len(ratios)
    methods = [] if results is None else list(map(method_title, results["method"]))
    height = min(count, MAX_NAMED_ROWS)
    ax = prepared(ax, forest_height(height + len(methods)))
    rows, limits = np.linspace(0, height - 1, count), _limits(ratios[order], se[order])
    _draw(ax, rows, limits, odds_ratio, INK, GREY if count == height else LIGHT, snps.marks())

    places, labels = list(rows), list(names[order])
    if count > height:
        places, labels = [height / 2], [f"{count:,} SNPs"]
        # Every point is in view, but the widest intervals would flatten the rest.
        limits = np.append(ratios, np.quantile(limits, [0.01, 0.99], axis=1))
    if results is not None:
        below = np.arange(len(methods), dtype=float) + (height + 0.5)
        limits = np.append(limits, _draw_methods(ax, below, results, odds_ratio))
        ax.axhline(height - 0.25, color=LIGHT, linewidth=0.8)
        places, labels = [*places, *below], labels + methods
    name_rows(ax, places, labels, last=max(*places, height - 1))
    _effect_axis(ax, limits, odds_ratio, results)
    return ax


def leave_one_out(data: Data, *, odds_ratio: bool = False, ax: Axes | None = None) -> Axes:
    """The IVW estimate and 95% interval without each SNP; beyond 40, the 40 that move it most."""
    snps = Snps.of(data, independent_for="leave_one_out")
    if np.count_nonzero(snps.bx) < 2:
        raise InputError("Leaving one out needs at least 2 SNPs.")
    beta, se = _ivw_without_each(snps)
    moved = np.argsort(-np.abs(beta[:-1] - beta[-1]), kind="stable")[:MAX_NAMED_ROWS]
    order = moved[np.argsort(-beta[moved], kind="stable")]
    ax = prepared(ax, forest_height(len(order) + 1))

    rows = np.append(np.arange(len(order)), len(order) + 0.5)
    limits = _limits(beta, se)[:, [*order, -1]]
    ax.axvline(_shown(beta, odds_ratio)[-1], color=ACCENT, linewidth=0.8, linestyle="--")
    _draw(ax, rows[:-1], limits[:, :-1], odds_ratio, INK, GREY, {"marker": "o", "markersize": 4})
    _draw(ax, rows[-1:], limits[:, -1:], odds_ratio, ACCENT, ACCENT, {"marker": "D"})
    name_rows(ax, rows, [*snps.names[order], "All SNPs"])
    some = f": the {len(order)} of {len(snps.bx):,} that move IVW most"
    ax.set_ylabel("SNP left out" + (some if len(order) < len(snps.bx) else ""))
    _effect_axis(ax, limits, odds_ratio, with_null=False)
    return ax


def _ivw_without_each(snps: Snps) -> tuple[Numbers, Numbers]:
    """`mrjax.ivw` without each SNP, and last with all, from running sums in linear time."""

    def of_others(terms: Numbers) -> Numbers:
        before = np.append(0, np.cumsum(terms))
        return np.asarray(before + np.append(np.cumsum(terms[::-1])[::-1][1:], [0, 0]))

    slope = snps.ivw_slope()
    x, residual = snps.bx / snps.sy, (snps.by - slope * snps.bx) / snps.sy
    information, df = of_others(x**2), of_others(np.ones_like(x)) - 1
    shift = of_others(x * residual) / information
    q = of_others(residual**2) - shift**2 * information
    dispersion = np.where(df > 0, q / np.maximum(df, 1), 1)
    return slope + shift, np.sqrt(np.maximum(dispersion, 1) / information)


def _in_words(beta: float, low: float, high: float) -> str:
    """With enough decimals to show the interval's width to two digits."""
    if not high > low:
        return "no estimate"
    if np.isinf(high - low):
        return f"{beta:.3g} (unbounded)".replace("-", "−")
    decimals = max(2, 1 - int(np.floor(np.log10(high - low))))
    form = f".{decimals}f" if decimals < 7 and max(abs(low), abs(high)) < 1e4 else ".3g"
    return f"{beta:{form}} ({low:{form}} to {high:{form}})".replace("-", "−")


def _limits(beta: Numbers, se: Numbers) -> Numbers:
    return np.array([beta, beta - Z_95 * se, beta + Z_95 * se])


def _shown(values: Numbers, odds_ratio: bool) -> Numbers:
    return np.exp(np.clip(values, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)) if odds_ratio else values


def _draw(
    ax: Axes,
    rows: Numbers,
    limits: Numbers,
    odds_ratio: bool,
    point: str,
    line: str,
    marks: dict[str, Any],
) -> None:
    beta, low, high = _shown(limits.clip(-_OFF_AXIS, _OFF_AXIS), odds_ratio)
    ax.hlines(rows, low, high, line, linewidth=1.1, rasterized=marks.get("rasterized", False))
    style: dict[str, Any] = {"color": point, "linestyle": "none", "markersize": 5} | marks
    ax.plot(beta, rows, **style)


def _draw_methods(ax: Axes, rows: Numbers, results: pd.DataFrame, odds_ratio: bool) -> Numbers:
    limits = results[["beta", "ci_low", "ci_high"]].to_numpy(float).T
    _draw(ax, rows, limits, odds_ratio, ACCENT, ACCENT, {"marker": "D"})
    return limits


def _effect_axis(
    ax: Axes,
    limits: Numbers,
    odds_ratio: bool,
    results: pd.DataFrame | None = None,
    *,
    with_null: bool = True,
) -> None:
    from matplotlib import ticker

    values = np.append(limits[np.isfinite(limits)], [0] * with_null)
    margin = 0.05 * np.ptp(values) or 1
    ends = np.array([values.min() - margin, values.max() + margin])
    ax.axvline(int(odds_ratio), color=GREY, linewidth=0.8, zorder=0)
    if odds_ratio:
        span = float(np.ptp(ends))
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(
            ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
            if span < 1.8
            else ticker.LogLocator(subs=(1, 2, 5) if span < 6 else (1,), numticks=8)
        )
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.set_xlim(*_shown(ends, odds_ratio))
    is_mixed = results is not None and credible_note(results["method"])
    kind = "CI; credible if Bayesian" if is_mixed else "CI"
    ax.set_xlabel(f"{'Odds ratio' if odds_ratio else 'Effect'} per unit of exposure (95% {kind})")
