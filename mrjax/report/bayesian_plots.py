"""Plots of a Bayesian estimate: its posterior, and its dependence on the prior."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mrjax.analysis.prior_curve import PriorCurve
from mrjax.core.checks import InputError
from mrjax.core.estimate import Estimate, Status, in_words
from mrjax.estimators.bayesian.posterior import Posterior
from mrjax.report.drawing import ACCENT, GREY, INK, add_legend, method_title, prepared

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 0.999  # of the posterior, at least


def posterior(fit: Estimate[Any], *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """The posterior density of the effect, with its mean and its equal-tailed credible interval."""
    from scipy.interpolate import Akima1DInterpolator

    found = getattr(getattr(fit, "details", None), "posterior", None)
    if not isinstance(found, Posterior) or np.ndim(fit.beta):
        raise InputError("posterior plots one fit of a Bayesian method, such as mrjax.horseshoe.")
    if fit.status != Status.OK:
        raise InputError(f"There is no posterior to plot: {in_words(fit.status)}.")
    low, high = map(float, fit.ci(level))
    left, right = map(float, fit.ci(max(_SHOWN, (1 + level) / 2)))
    knots, first = np.unique(np.asarray(found.effects, float), return_index=True)
    between = np.linspace(knots[:-1], knots[1:], 8, endpoint=False).ravel()
    x = np.unique(np.clip(np.r_[between, low, high], left, right))
    density = np.exp(Akima1DInterpolator(knots, np.asarray(found.log_density)[first])(x))

    ax, inside = prepared(ax), (low <= x) & (x <= high)
    ax.plot(x, density, color=ACCENT)
    label = f"{100 * level:g}% credible interval: {low:.3g} to {high:.3g}"
    band = ax.fill_between(x[inside], density[inside], color=ACCENT, alpha=0.2, lw=0, label=label)
    mean = ax.axvline(float(fit.beta), color=INK, linestyle="--", label=f"Mean: {fit.beta:.3g}")
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    add_legend(ax, [mean, band])
    ax.set(xlim=(left, right), ylim=(0, None), xlabel="Causal effect", ylabel="Posterior density")
    return ax


def prior_curve(curve: PriorCurve, *, ax: Axes | None = None) -> Axes:
    """The posterior mean and credible interval against the prior scale."""
    if not isinstance(curve, PriorCurve):
        raise InputError("prior_curve plots the result of mrjax.prior_curve(data).")
    table = curve.table
    if table["beta"].isna().all():
        raise InputError(f"There is no curve to plot: {table['status'].iloc[0]}.")
    ax, scale = prepared(ax), table["scale"]
    handles: list[Any] = ax.plot(scale, table["beta"], ".-", color=ACCENT, label="Posterior mean")
    label = f"{100 * curve.level:g}% credible interval"
    band: dict[str, Any] = {"alpha": 0.2, "lw": 0, "label": label}
    handles.append(ax.fill_between(scale, table["ci_low"], table["ci_high"], color=ACCENT, **band))
    if (point := curve.tipping_point) is not None and point > scale.iloc[0]:
        label = f"Reaches 0 at {point:.3g}"
        handles.append(ax.axvline(point, color=INK, linestyle="--", label=label))
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    add_legend(ax, handles)
    is_egger = curve.method == "bayesian_egger"
    ax.set_xlabel("Prior SD of the intercept" if is_egger else "Prior scale of the direct effects")
    ax.set(xscale="log", xmargin=0, ylabel=f"Causal effect: {method_title(curve.method)}")
    return ax
