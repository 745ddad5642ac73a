"""Plots of power and of learned estimators."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mrjax.analysis.learning.learn import Learned
from mrjax.analysis.planning import SampleSize
from mrjax.core.checks import InputError
from mrjax.core.losses import LOSSES
from mrjax.core.options import unwrap
from mrjax.core.tails import Z_95
from mrjax.estimators.families import FAMILIES
from mrjax.report.drawing import GREY, add_legend, line_style, literal, method_title, prepared

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def power_curve(
    result: pd.DataFrame | SampleSize, along: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Power with its 95% Monte Carlo band, from `sample_size` or the table from `power`.

    `along` is the grid parameter for the horizontal axis, by default the one with the most values.
    Everything else that varies gets a line of its own.
    """
    table = result.curve if isinstance(result, SampleSize) else result
    if not {"design", "method", "direction", "power"} <= set(getattr(table, "columns", ())):
        raise InputError("power_curve takes the result of mrjax.power or mrjax.sample_size.")
    grid = table.loc[:, "design":"method"].select_dtypes("number").nunique()
    along = along or (str(grid.idxmax()) if len(grid) else None)
    if along is None or along not in grid:
        raise InputError(
            f"along must be a numeric parameter of the grid, which has: "
            f"{', '.join(grid.index) or 'none'}."
        )
    ax, lines = prepared(ax), []
    others = [name for name in table.loc[:, :"direction"] if name != along]
    for row, (label, part) in enumerate(_groups(table.sort_values(along, kind="stable"), others)):
        style, margin = line_style(row), Z_95 * part["power_mcse"]
        band = (part["power"] - margin).clip(0, 1), (part["power"] + margin).clip(0, 1)
        ax.fill_between(part[along], *band, color=style["color"], alpha=0.18, linewidth=0)
        lines += ax.plot(part[along], part["power"], marker=".", label=label, **style)
    if isinstance(result, SampleSize):
        ax.axhline(result.power, color=GREY, linewidth=0.8, zorder=0)
        if result.n is not None:
            lines += [ax.axvline(result.n, color=GREY, linestyle=":", label=f"n = {result.n:,}")]
        along = " = ".join(result.vary)
    left, right = ax.dataLim.intervalx
    scale = "log" if 0 < 20 * left <= right else "linear"
    ax.set(xlabel=literal(along), ylabel="Power", ylim=(0, 1.02), xscale=scale)
    add_legend(ax, lines)
    return ax


def learning_curve(learned: Learned, measure: str = "rmse", *, ax: Axes | None = None) -> Axes:
    """A column of the history against the step, for each design. A line marks the step kept."""
    if not isinstance(learned, Learned):
        raise InputError("learning_curve takes the result of mrjax.learn.")
    titles = {"rmse": "RMSE", "coverage": "Coverage, not widened", "failure_rate": "Failure rate"}
    if measure not in titles:
        raise InputError(f"measure must be one of {', '.join(titles)}; got {measure!r}.")
    history, ax, lines = learned.history, prepared(ax), []
    designs = list(history.loc[:, "design":"objective"].columns[:-1])
    for row, (label, part) in enumerate(_groups(history, designs, "design")):
        lines += ax.plot(part["step"], part[measure], marker=".", label=label, **line_style(row))
    ax.axvline(learned.step, color=GREY, linewidth=0.8, zorder=0)
    ax.set(xlabel="Step", ylabel=f"{titles[measure]}, on the validation replicates")
    add_legend(ax, lines)
    return ax


def learned_weights(learned: Learned, *, ax: Axes | None = None) -> Axes:
    """The weight ψ(t)/t that a ready-made family learned, beside Huber's and Tukey's."""
    family = FAMILIES.get(learned.family) if isinstance(learned, Learned) else None
    if family is None or unwrap(family.estimator, {}) != unwrap(learned.tunable.function, {}):
        raise InputError(f"learned_weights draws what mrjax.learn made of {', '.join(FAMILIES)}.")
    own, t = family.loss(learned.parameters), np.linspace(0.001, 7, 351)
    ax, lines = prepared(ax), []
    losses = {"Learned": own, "Huber": LOSSES["huber"], "Tukey": LOSSES["tukey"]}
    for row, (label, loss) in enumerate(losses.items()):
        lines += ax.plot(t, loss.psi(t) / t, label=label, **line_style(row))
    ax.set(xlabel="Standardised residual, |t|", ylabel="Weight, ψ(t)/t", xlim=(0, 7))
    add_legend(ax, lines)
    return ax


def _groups(
    table: pd.DataFrame, columns: list[Any], always: str = "method"
) -> list[tuple[str, pd.DataFrame]]:
    """The table split by those `columns` that vary, each part with a label."""
    varying = [name for name in columns if name == always or table[name].nunique(False) > 1]

    def word(name: str, value: Any) -> str:
        if name in ("design", "direction"):
            return str(value)
        if name == "method":
            return method_title(value)
        return f"{name} = {value:,.10g}" if isinstance(value, Real) else f"{name} = {value}"

    return [
        (literal(", ".join(map(word, varying, values)), 60), part)
        for values, part in table.groupby(varying, sort=False, dropna=False)
    ]
