"""Plots of a CAUSE fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from mrjax.core.checks import InputError
from mrjax.core.estimate import Status, in_words
from mrjax.core.options import checked
from mrjax.estimators.cause.result import Cause
from mrjax.report.drawing import (
    ACCENT,
    GREY,
    INK,
    LIGHT,
    Data,
    Snps,
    add_legend,
    literal,
    prepared,
    summary_data,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Parameter = Literal["theta", "eta", "q"]
ModelName = Literal["sharing", "causal"]

_TITLES = {
    "theta": "θ, the causal effect",
    "eta": "η, the effect through the shared factor",
    "q": "q, the share of SNPs that act through the factor",
}


def cause_scatter(
    data: Data,
    fit: Cause,
    model: ModelName = "causal",
    *,
    exposure: str = "the exposure",
    outcome: str = "the outcome",
    ax: Axes | None = None,
) -> Axes:
    """The instruments of `fit = cause(data)`, coloured by P(Z = 1), with the model's two slopes."""
    _require_fit(fit)
    own, whole = getattr(fit.details, checked("model", ModelName, model)), summary_data(data)
    selected = np.asarray(fit.details.selected)
    if selected.shape != whole.shape:
        raise InputError("The data must be those that the fit was made from.")
    snps, shared = Snps.of(whole.replace(mask=selected)), np.asarray(own.shared)[selected]
    ax, order, marks = prepared(ax), np.argsort(shared), snps.marks()
    ax.axhline(0, color=LIGHT, linewidth=0.8, zorder=0)
    points = ax.scatter(
        snps.bx[order],
        snps.by[order],
        (1.4 * marks["markersize"]) ** 2,
        shared[order],
        cmap="viridis",
        vmin=0,
        vmax=1,
        linewidths=0,
        rasterized=marks["rasterized"],
    )
    ax.figure.colorbar(points, ax=ax, label="P(acts through the shared factor)")
    theta = 0.0 if own.theta is None else float(own.theta.median)
    slopes = [("θ", theta, ACCENT, "-"), ("θ + η", theta + float(own.eta.median), GREY, "--")]
    add_legend(
        ax,
        [
            ax.axline(
                (0, 0), slope=slope, color=colour, linestyle=dashes, label=f"{name} = {slope:.3g}"
            )
            for name, slope, colour, dashes in slopes
        ],
    )
    ax.set(
        xlim=(0, None),
        xlabel=f"Effect on {literal(exposure)}",
        ylabel=f"Effect on {literal(outcome)}",
    )
    return ax


def cause_posterior(fit: Cause, parameter: Parameter = "theta", *, ax: Axes | None = None) -> Axes:
    """A parameter's posterior density in each model that has it, over its central 99.8%."""
    _require_fit(fit)
    parameter = checked("parameter", Parameter, parameter)
    ax, lines, limits = prepared(ax, height=3), [], list[float]()
    for model, colour, dashes in (("causal", ACCENT, "-"), ("sharing", INK, "--")):
        if (own := getattr(getattr(fit.details, model), parameter)) is not None:
            points, cdf = np.asarray(own.points), np.asarray(own.cdf)
            density = np.diff(cdf) / np.maximum(np.diff(points), np.finfo(float).tiny)
            middles = (points[1:] + points[:-1]) / 2
            lines += ax.plot(middles, density, dashes, color=colour, label=f"{model.title()} model")
            limits += map(float, own.interval(0.998))
    add_legend(ax, lines)
    ax.set(
        xlim=(min(limits), max(limits)), ylim=(0, None), xlabel=_TITLES[parameter], ylabel="Density"
    )
    return ax


def _require_fit(fit: Cause) -> None:
    if not isinstance(fit, Cause) or np.ndim(fit.beta):
        raise InputError("This plot takes the result of mrjax.cause for one data set.")
    if fit.status != Status.OK:
        raise InputError(f"The fit failed: {in_words(fit.status)}.")
