"""A scan at a glance: pairs of traits by methods and directions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from mrjax.analysis.scans.results import with_q_values
from mrjax.core.checks import InputError
from mrjax.core.options import Count, Share, checked
from mrjax.report.drawing import ACCENT, GREY, INK, LIGHT, RED, literal, method_title, prepared

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST = 40
_NEEDED = ("exposure", "outcome", "method", "beta", "p_value", "neg_log10_p")


def scan_overview(
    results: pd.DataFrame, *, fdr: float = 0.05, most: int = _MOST, ax: Axes | None = None
) -> Axes:
    """A row for each of the `most` strongest pairs, and a column for each method and direction.

    A triangle points the way of the effect, grows with −log10 p, and is filled if its q-value is at
    most `fdr`. Pairs rank by their filled triangles, and then by their least p-value.
    """
    fdr, most = checked("fdr", Share, fdr), checked("most", Annotated[int, Count(1, 500)], most)
    if results.empty or not set(_NEEDED) <= set(results.columns):
        raise InputError(f"The overview needs rows of a scan, with {', '.join(_NEEDED)}.")
    cells, pairs, total = _strongest(results, fdr, most)
    methods = list(cells["method"].unique())
    ways = sorted(cells["is_reverse"].unique())
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
        fit_figure(ax, len(pairs), len(methods) * len(ways))
    ax, step = prepared(ax), len(methods) + 0.5
    cells["x"] = pd.Index(methods).get_indexer(pd.Index(cells["method"]))
    cells["x"] = cells["x"] + step * (cells["is_reverse"] != ways[0])

    handles = []
    for marker, colour, word, sign in (("^", RED, "Raises", 1), ("v", ACCENT, "Lowers", -1)):
        for is_found, face, test in ((True, colour, "≤"), (False, "white", ">")):
            has_sign = cells["beta"] >= 0 if sign > 0 else cells["beta"] < 0
            own = cells[has_sign & (cells["is_found"] == is_found)]
            area = 18 + 9 * own["neg_log10_p"].clip(0, 10)
            style: dict[str, Any] = {"marker": marker, "facecolor": face, "edgecolor": colour}
            ax.scatter(own["x"], own["y"], area, linewidth=0.8, **style)
            handles.append(ax.scatter([], [], 45, label=f"{word}, q {test} {fdr:g}", **style))
    failed = cells[cells["beta"].isna()]
    handles.append(
        ax.scatter(failed["x"], failed["y"], 14, GREY, marker="x", lw=0.8, label="No estimate")
    )

    places = [at + step * side for side in range(len(ways)) for at in range(len(methods))]
    titles = [literal(method_title(method), 24) for method in methods] * len(ways)
    ax.set_xticks(places, titles, rotation=45, ha="right", rotation_mode="anchor")
    link = "→" if ways == [False] else "·"
    names = [f"{literal(first, 24)} {link} {literal(second, 24)}" for first, second in pairs]
    ax.set_yticks(range(len(pairs)), names)
    ax.set(xlim=(-0.6, places[-1] + 0.6), ylim=(len(pairs) - 0.4, -0.6), axisbelow=True)
    ax.grid(axis="y", color=LIGHT, linewidth=0.4)
    ax.tick_params(length=0, labelsize="small")
    if ways != [False]:
        top = ax.secondary_xaxis("top")
        centres = [step * side + (len(methods) - 1) / 2 for side in range(len(ways))]
        top.set_ticks(centres, ["Second\non first" if way else "First\non second" for way in ways])
        top.tick_params(length=0, labelsize="small")
        top.spines["top"].set_visible(False)
    if len(ways) > 1:
        ax.axvline(step - 0.75, color=INK, linewidth=0.6)
    title = f"The strongest {len(pairs)}\nof {total:,} pairs" if total > len(pairs) else None
    ax.legend(
        handles=handles,
        title=title,
        alignment="left",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
    )
    return ax


def _strongest(
    results: pd.DataFrame, fdr: float, most: int
) -> tuple[pd.DataFrame, list[tuple[str, str]], int]:
    """The rows of the pairs that are shown, those pairs' traits, and the number of all pairs."""
    results = results if "q_value" in results else with_q_values(results)
    is_on_itself = results["q_value"].isna() & results["p_value"].notna()
    if is_on_itself.any() and not is_on_itself.all():
        results = results[~is_on_itself]
    is_reverse = np.zeros(len(results), bool)
    if "direction" in results:
        is_reverse = (results["direction"] == "reverse").to_numpy()
    traits = [pd.Categorical(results[role]) for role in ("exposure", "outcome")]
    names = traits[0].categories.append(traits[1].categories).unique()
    x, y = (names.get_indexer(own.categories)[own.codes] for own in traits)
    pair = np.where(is_reverse, y * len(names) + x, x * len(names) + y)
    cells = results[["method", "beta", "neg_log10_p"]].assign(
        pair=pair, is_reverse=is_reverse, is_found=results["q_value"] <= fdr
    )
    ranks = cells.groupby("pair").agg({"is_found": "sum", "neg_log10_p": "max"})
    best = ranks.fillna(-1).nlargest(most, ["is_found", "neg_log10_p"]).index
    cells = cells[cells["pair"].isin(best)]
    pairs = [(names[key // len(names)], names[key % len(names)]) for key in best]
    return cells.assign(y=best.get_indexer(pd.Index(cells["pair"]))), pairs, len(ranks)


def fit_figure(ax: Axes, rows: int, columns: int) -> None:
    figure: Any = ax.figure
    figure.set_size_inches(5.6 + 0.36 * max(columns, 4), 1.7 + 0.22 * max(rows, 5))
