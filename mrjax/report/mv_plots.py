"""Plots of a multivariable analysis; `ranking` is the result of `mrjax.rank_exposures`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mrjax.analysis.model_checks import genetic_correlation
from mrjax.analysis.mv_fit import as_multi_data
from mrjax.analysis.ranking import FDR, Ranking
from mrjax.core.checks import InputError
from mrjax.core.multi import MultiData
from mrjax.report.drawing import (
    ACCENT,
    GREY,
    INK,
    LIGHT,
    MAX_VECTOR_POINTS,
    RED,
    add_legend,
    fitted,
    line_style,
    literal,
    method_title,
    name_rows,
    prepared,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NAMED_SNPS = 6
_MAX_NAMED_EXPOSURES = 50


def mv_forest(results: pd.DataFrame, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """Each method's direct effects and 95% intervals, for the `top` exposures by least p-value."""
    results = results.reindex(
        columns=["method", "exposure", "beta", "ci_low", "ci_high", "p_value"]
    )
    results = results.dropna(subset="ci_low")
    if results.empty:
        raise InputError("No method gave an interval.")
    least = results.groupby("exposure", sort=False)["p_value"].min()
    names = least.index[least.rank(method="first") <= top]
    ax, methods = prepared(ax), fitted(results.drop_duplicates("method"))
    offsets = (np.arange(len(methods)) - (len(methods) - 1) / 2) * 0.7 / len(methods)
    marks = []
    for (method, _, style), offset, marker in zip(methods, offsets, "osD^v<>PX" * 9, strict=False):
        own = results[results["method"] == method].set_index("exposure").reindex(names)
        rows, colour = np.arange(len(names)) + offset, style["color"]
        ax.hlines(rows, own["ci_low"], own["ci_high"], color=colour, linewidth=1.2)
        marks += ax.plot(
            own["beta"], rows, marker, color=colour, ms=4, label=literal(method_title(method))
        )
    ax.axvline(0, color=LIGHT, linewidth=1, zorder=0)
    name_rows(ax, range(len(names)), names)
    ax.set_xlabel("Direct effect on the outcome")
    add_legend(ax, marks)
    return ax


def inclusion(ranking: Ranking, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """The `top` exposures' inclusion probabilities, and the refit's without the flagged SNPs."""
    ax, table = prepared(ax), ranking.exposures.head(top)
    found = table.reindex(columns=["fdr"])["fdr"].to_numpy() <= FDR
    kinds = [(found, ACCENT, f"FDR ≤ {FDR}"), (~found, LIGHT, f"FDR above {FDR}")]
    marks: list[object] = [
        ax.barh(np.flatnonzero(rows), table["inclusion"][rows], 0.7, color=colour, label=label)
        for rows, colour, label in kinds
        if rows.any()
    ]
    marks = marks if "fdr" in table else []
    if "refit_inclusion" in table:
        refit = table["refit_inclusion"]
        marks += ax.plot(
            refit, table.index, "D", color=RED, ms=4, label="Without flagged SNPs", clip_on=False
        )
    name_rows(ax, range(len(table)), table["exposure"])
    ax.set(xlim=(0, 1), xlabel="Marginal inclusion probability")
    add_legend(ax, marks)
    return ax


def top_models(ranking: Ranking, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """The `top` models as columns, with the sign of each exposure's effect in them."""
    ax, table = prepared(ax), ranking.models[ranking.models["model"] <= top]
    names = pd.Index(ranking.exposures["exposure"]).intersection(pd.Index(table["exposure"]))
    marks = []
    for rises, marker, colour, label in [
        (True, "^", ACCENT, "Raises"),
        (False, "v", RED, "Lowers"),
    ]:
        own = table[(table["beta"] > 0) == rises]
        rows = names.get_indexer(pd.Index(own["exposure"]))
        marks += ax.plot(own["model"], rows, marker, color=colour, label=f"{label} the outcome")
    probability = table.groupby("model")["probability"].first()
    ax.set_xticks(probability.index, [f"{p:.2g}" for p in probability], size="small", rotation=45)
    ax.set(xlim=(0.5, len(probability) + 0.5), xlabel="Models, by posterior probability")
    ax.grid(color=LIGHT, linewidth=0.4)
    name_rows(ax, range(len(names)), names)
    add_legend(ax, marks)
    return ax


def model_fit(ranking: Ranking, *, ax: Axes | None = None) -> Axes:
    """Observed against predicted outcome effects in the best model, with the flagged SNPs."""
    ax, snps = prepared(ax), ranking.snps
    sign = np.where(snps["fitted"] < 0, -1, 1) / snps["se.outcome"]
    x, y = snps["fitted"] * sign, snps["beta.outcome"] * sign
    ax.plot(x, y, ".", color=GREY, markeredgewidth=0, rasterized=len(snps) > MAX_VECTOR_POINTS)
    ax.axline((0, 0), slope=1, color=INK, linewidth=0.8)
    marks = []
    for flag, marker, colour in [("outlier", "o", RED), ("influential", "s", ACCENT)]:
        if snps[flag].any():
            marks += ax.plot(
                x[snps[flag]], y[snps[flag]], marker, mfc="none", color=colour, label=flag.title()
            )
    flagged = snps[snps["outlier"] | snps["influential"]].nlargest(_MAX_NAMED_SNPS, "q")
    for row, name in flagged["SNP"].items():
        side, shift = ("left", 6) if x[row] < x.max() / 2 else ("right", -6)
        ax.annotate(
            literal(name),
            (x[row], y[row]),
            (shift, 0),
            textcoords="offset points",
            size="x-small",
            ha=side,
            va="center",
        )
    ax.set(xlabel="Predicted z-score on the outcome", ylabel="Observed z-score")
    add_legend(ax, marks)
    return ax


def prior_sensitivity(ranking: Ranking, *, top: int = 7, ax: Axes | None = None) -> Axes:
    """The `top` exposures' inclusion probabilities under each prior."""
    ax, names = prepared(ax), ranking.exposures["exposure"].head(top)
    grid = ranking.priors.pivot(
        index=["prior_sd", "prior_probability"], columns="exposure", values="inclusion"
    )
    lines = []
    for row, name in enumerate(names):
        label = f" {literal(name, 18)}"  # a legend would skip a name that starts with "_"
        lines += ax.plot(grid[name].to_numpy(), marker=".", label=label, **line_style(row))
    ax.set_xticks(range(len(grid)), [f"{p:g}\n{sd:g}" for sd, p in grid.index])
    ax.set(ylim=(0, 1.03), ylabel="Marginal inclusion probability")
    ax.set_xlabel("Prior probability (above) and prior SD (below)")
    add_legend(ax, lines)
    return ax


def exposure_correlation(data: pd.DataFrame | MultiData, *, ax: Axes | None = None) -> Axes:
    """The correlation of the exposures' effects across the SNPs, with like ones side by side."""
    from scipy.cluster import hierarchy

    ax, data = prepared(ax, 6), as_multi_data(data)
    matrix, order = genetic_correlation(data), [0]
    if len(matrix) > 1:
        distances = 1 - np.abs(matrix[np.triu_indices_from(matrix, 1)]).clip(max=1)
        order = hierarchy.leaves_list(hierarchy.linkage(distances, "average"))
    image = ax.imshow(matrix[np.ix_(order, order)], "RdBu_r", vmin=-1, vmax=1, interpolation="none")
    names = [literal(data.labels[at], 18) for at in order] * (len(order) <= _MAX_NAMED_EXPOSURES)
    size = min(9, 230 / len(order))
    ax.set_xticks(range(len(names)), names, size=size, rotation=90)
    ax.set_yticks(range(len(names)), names, size=size)
    ax.figure.colorbar(image, ax=ax, label="Correlation", shrink=0.7)
    return ax
