"""The radial plot (Bowden et al. 2018)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Status, in_words
from mrjax.core.tails import Z_95
from mrjax.estimators.radial import RadialWeights, radial_egger, radial_ivw
from mrjax.report.drawing import (
    ACCENT,
    GREEN,
    INK,
    LIGHT,
    RED,
    Data,
    Snps,
    add_legend,
    literal,
    prepared,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NAMED_OUTLIERS = 5


def radial(
    data: Data,
    *,
    weights: RadialWeights = "modified",
    level: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """Each SNP's r√W against √W, so that its ratio r is the slope from the origin to its point.

    The right-hand scale reads off such slopes. A point's height above the radial IVW line is the
    root of its Q_j: without heterogeneity 95% lie in the band. Outliers at `level`/m are marked,
    and the five worst named.
    """
    snps = Snps.of(data, independent_for="radial")
    summary = SummaryData(snps.bx, snps.sx, snps.by, snps.sy)
    fit = radial_ivw(summary, weights=weights, level=level)
    if fit.status != Status.OK:
        raise InputError(f"There is no radial fit to plot: {in_words(fit.status)}.")
    has_ratio, (names, ratios, _) = snps.bx > 0, snps.ratios()
    x = np.sqrt(np.asarray(fit.details.weights)[has_ratio])
    y, q = ratios * x, np.asarray(fit.details.snps.q)[has_ratio]
    is_outlier = np.asarray(fit.details.snps.outlier)[has_ratio]

    ax, edge = prepared(ax), 1.12 * x.max()
    ends = np.array([0, edge])
    line = float(fit.beta) * ends
    ax.fill_between(ends, line - Z_95, line + Z_95, color=LIGHT, alpha=0.35, lw=0)
    handles = ax.plot(ends, line, color=ACCENT, label=f"Radial IVW: {fit.beta:.3g}")
    sloped = radial_egger(summary, weights=weights)
    if sloped.status == Status.OK and sloped.details.intercept is not None:
        line = float(sloped.details.intercept.beta) + float(sloped.beta) * ends
        handles += ax.plot(ends, line, "--", color=GREEN, label=f"Radial Egger: {sloped.beta:.3g}")
    ax.plot(x[~is_outlier], y[~is_outlier], color=INK, **snps.marks())
    if is_outlier.any():
        marks: dict[str, Any] = snps.marks() | {
            "marker": "D",
            "label": f"Outliers: {is_outlier.sum()}",
        }
        handles += ax.plot(x[is_outlier], y[is_outlier], color=RED, **marks)
    for row in np.argsort(-q, kind="stable")[: min(is_outlier.sum(), _MAX_NAMED_OUTLIERS)]:
        side, align = (1, "left") if x[row] < edge / 2 else (-1, "right")
        place: dict[str, Any] = {"xytext": (5 * side, 0), "textcoords": "offset points"}
        name = literal(names[row], 20)
        ax.annotate(name, (x[row], y[row]), ha=align, va="center", size="small", **place)

    add_legend(ax, handles)
    ax.set_xlim(0, edge)
    ax.set_xlabel("√W")
    ax.set_ylabel("Ratio × √W")
    slopes = ax.secondary_yaxis("right", functions=(lambda y: y / edge, lambda r: r * edge))
    slopes.set_ylabel("Ratio")
    return ax
