"""Plots of sensitivity analyses. Each takes what the function of the same name returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from mrjax.analysis.sensitivity.pleiotropy import Pleiotropy
from mrjax.analysis.sensitivity.removals import Removals
from mrjax.core.checks import InputError
from mrjax.core.options import Count, checked
from mrjax.report.drawing import (
    ACCENT,
    GREY,
    INK,
    LIGHT,
    Snps,
    add_legend,
    literal,
    name_rows,
    prepared,
)
from mrjax.report.forests import forest_height

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NAMED_STAGES = 20
_MAX_MARKED_VALUES = 30


def influence(table: pd.DataFrame, *, most: int = 16, ax: Axes | None = None) -> Axes:
    """The predicted change without each of the `most` influential SNPs, and the exact one."""
    _require(table, pd.DataFrame, "influence", "exact_change")
    most = checked("most", Annotated[int, Count(1, 1000)], most)
    top = table.loc[table["change"].abs().dropna().nlargest(most).index]
    if top.empty:
        raise InputError("There is no estimate without any one of these SNPs.")
    top, rows = top.sort_values("change", ascending=False), np.arange(len(top), dtype=float)
    ax = prepared(ax, forest_height(len(top)))
    bars = ax.barh(rows, top["change"], 0.6, color=LIGHT, label="From the gradient")
    dots = ax.plot(top["exact_change"], rows, "o", color=ACCENT, markersize=4, label="Refitted")
    ax.axvline(0, color=GREY, linewidth=0.8)
    name_rows(ax, rows, list(top["SNP"]))
    add_legend(ax, [bars, *dots])
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", nbins=6)
    ax.set_xlabel("Change in the estimate without the SNP")
    return ax


def smallest_pleiotropy(result: Pleiotropy, *, ax: Axes | None = None) -> Axes:
    """The direct effects, for the exposure-raising allele, beside each SNP's standard error."""
    _require(result, Pleiotropy, "smallest_pleiotropy")
    if not result.found:
        raise InputError("No such direct effects were found.")
    columns = ["SNP", "beta_exposure", "se_outcome", "direct_effect"]
    names, bx, sy, effect = (result.effects[column].to_numpy() for column in columns)
    snps, ax = Snps(names, np.abs(bx), sy, np.where(bx < 0, -effect, effect), sy), prepared(ax)
    style: dict[str, Any] = {"rasterized": snps.marks()["rasterized"], "linewidth": 1.5}
    bars = ax.vlines(snps.bx, -sy, sy, LIGHT, label="± 1 SE of the outcome effect", **style)
    dots = ax.plot(snps.bx, snps.by, color=ACCENT, label="Direct effect", **snps.marks())
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    add_legend(ax, [*dots, bars])
    ax.set_xlim(left=0)
    ax.locator_params(axis="x", nbins=6)
    ax.set_xlabel("SNP effect on the exposure")
    ax.set_ylabel("Direct effect on the outcome")
    return ax


def fewest_removals(result: Removals, *, ax: Axes | None = None) -> Axes:
    """The estimate and its interval as the SNPs are removed one after another."""
    _require(result, Removals, "fewest_removals")
    if not result.found:
        raise InputError("No such set of SNPs was found.")
    path = result.path
    ax = _band(path["removed"], path, 1 - result.conclusion.level, prepared(ax))
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.locator_params(axis="x", integer=True)
    if len(result.snps) <= _MAX_NAMED_STAGES:
        names = ["None", *(literal(name, 16) for name in result.snps["SNP"])]
        style: dict[str, Any] = {"ha": "right", "rotation_mode": "anchor", "size": "small"}
        ax.set_xticks(path["removed"], names, rotation=45, **style)
    ax.set_xlabel("SNPs removed, one after another")
    return ax


def sensitivity_curve(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The estimate and its 95% interval against the option. A failed fit leaves a gap."""
    _require(table, pd.DataFrame, "sensitivity_curve", "slope")
    option, ax = str(table.columns[0]), prepared(ax)
    if table[option].dtype.kind in "fiu":
        table = table.sort_values(option)
        _band(table[option], table, 0.95, ax)
    else:
        places = np.arange(len(table))
        ax.vlines(places, table["ci_low"], table["ci_high"], ACCENT)
        ax.plot(places, table["beta"], "D", color=ACCENT)
        ax.set_xticks(places, [literal(value, 16) for value in table[option]])
        ax.set(xlim=(-0.5, len(table) - 0.5), ylabel="Effect per unit of exposure (95% CI)")
    ax.set_xlabel(literal(option))
    return ax


def _band(x: Any, fits: pd.DataFrame, coverage: float, ax: Axes) -> Axes:
    ax.fill_between(x, fits["ci_low"], fits["ci_high"], color=ACCENT, alpha=0.18, linewidth=0)
    marker = "o" if len(fits) <= _MAX_MARKED_VALUES else ""
    ax.plot(x, fits["beta"], color=INK, linewidth=1.2, marker=marker, markersize=3.5)
    ax.set_ylabel(f"Effect per unit of exposure ({100 * coverage:g}% CI)")
    return ax


def _require(result: Any, kind: type, name: str, column: str | None = None) -> None:
    if not isinstance(result, kind) or (column and column not in getattr(result, "columns", ())):
        raise InputError(f"This plot takes the result of mrjax.{name}(estimator, data).")
