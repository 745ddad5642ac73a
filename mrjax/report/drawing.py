"""What the plots share: their data as NumPy arrays, their colours and their axes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.core.checks import InputError
from mrjax.core.contract import require_data
from mrjax.core.data import SummaryData
from mrjax.core.frames import snp_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Data = pd.DataFrame | SummaryData
Numbers = NDArray[np.float64]

INK, GREY, LIGHT, ACCENT = "#24292f", "#6e7781", "#c4cad1", "#0072b2"
RED, GREEN = "#d55e00", "#009e73"
# Okabe and Ito's colours, with dashes so that lines differ in print too.
_COLOURS = (ACCENT, RED, GREEN, "#cc79a7", "#e69f00", "#56b4e9", INK)
_DASHES = ("-", "--", "-.", ":")
_TITLES = {
    "ivw": "IVW",
    "egger": "MR-Egger",
    "divw": "Debiased IVW",
    "pivw": "pIVW",
    "radial_ivw": "Radial IVW",
    "radial_egger": "Radial Egger",
    "simex_egger": "SIMEX Egger",
    "rucker": "Rücker's choice",
    "robust_ivw": "Robust IVW",
    "robust_egger": "Robust Egger",
    "presso": "MR-PRESSO",
    "simple_median": "Simple median",
    "weighted_median": "Weighted median",
    "penalised_median": "Penalised median",
    "simple_mode": "Simple mode",
    "weighted_mode": "Weighted mode",
    "mrmix": "MRMix",
    "conmix": "Contamination mixture",
    "hetpen": "Heterogeneity-penalised",
    "bayesian_egger": "Bayesian Egger",
    "pleiotropy_average": "Pleiotropy average",
    "laplace": "Laplace prior",
    "spike_and_slab": "Spike and slab",
    "horseshoe": "Horseshoe",
    "horse": "MR-Horse",
    "polygenic_score": "Polygenic score",
    "profile_likelihood": "Profile likelihood",
    "aps": "APS",
    "raps": "RAPS",
    "genome_wide_raps": "Genome-wide RAPS",
    "rivw": "Rerandomised IVW",
    "cml": "cML",
    "gsmr": "GSMR",
    "ld_likelihood": "Likelihood",
    "pc_ivw": "PC-IVW",
    "pc_gmm": "PC-GMM",
    "stepwise_ivw": "Stepwise IVW",
    "lasso": "MR-Lasso",
    "mv_ivw": "IVW",
    "mv_robust_ivw": "Robust IVW",
    "mv_egger": "MR-Egger",
    "mv_median": "Median",
    "mv_lasso": "MR-Lasso",
    "mv_presso": "MR-PRESSO",
    "mv_gmm": "GMM",
    "mv_raps": "RAPS",
    "mv_cml": "cML",
    "mr_cml": "MR-cML",
    "cd_cml": "CD-cML",
    "cd_ratio": "CD-Ratio",
    "cd_egger": "CD-Egger",
    "lhc_mr": "LHC-MR",
    "steiger": "Steiger",
    "steiger_mv": "Steiger-MV",
    "steiger_prop": "Steiger-Prop",
}
MAX_VECTOR_POINTS = 1000


class Snps(NamedTuple):
    """The included SNPs, each coded for the allele that raises the exposure."""

    names: NDArray[Any]
    bx: Numbers
    sx: Numbers
    by: Numbers
    sy: Numbers

    @classmethod
    def of(cls, source: Data, independent_for: str | None = None) -> Snps:
        data = summary_data(source)
        if independent_for:
            require_data(data, independent_for)
        names = snp_names(source, data.shape[0])
        kept = np.ones(data.shape, bool) if data.mask is None else np.asarray(data.mask)
        if not kept.any():
            raise InputError("There are no SNPs to plot.")
        bx, sx, by, sy = (np.asarray(values, float)[kept] for values in data.effects)
        return cls(names[kept], np.abs(bx), sx, np.where(bx < 0, -by, by), sy)

    def ratios(self) -> tuple[NDArray[Any], Numbers, Numbers]:
        """The names, Wald ratios and first-order standard errors of the SNPs that have a ratio."""
        names, bx, _, by, sy = (column[self.bx > 0] for column in self)
        if not len(names):
            raise InputError("Every exposure effect is 0, so there are no ratios to plot.")
        return names, by / bx, sy / bx

    def ivw_slope(self) -> float:
        _, ratios, se = self.ratios()
        return float(np.average(ratios, weights=se**-2))

    def marks(self) -> dict[str, Any]:
        """Points shrink as they grow in number, and many become an image inside an SVG or PDF."""
        return {
            "markersize": float(np.clip(14 / len(self.bx) ** 0.3, 1.5, 5)),
            "marker": "o",
            "markeredgewidth": 0,
            "linestyle": "none",
            "rasterized": len(self.bx) > MAX_VECTOR_POINTS,
        }


def summary_data(source: Data) -> SummaryData:
    data = SummaryData.from_frame(source) if isinstance(source, pd.DataFrame) else source
    if not isinstance(data, SummaryData):
        raise InputError(
            f"This plot takes a DataFrame or a SummaryData, not a {type(data).__name__}. "
            "For a file, use mrjax.read_harmonised(path); for a study, study.variants."
        )
    if len(data.shape) != 1:
        raise InputError("A plot shows one data set, not a stack of them.")
    return data


def require_results(results: pd.DataFrame | None) -> None:
    is_table = isinstance(results, pd.DataFrame) and {"method", "beta"} <= set(results.columns)
    if results is not None and not is_table:
        raise InputError("results must be the table from mrjax.fit, or a study's .results.")


def fitted(results: pd.DataFrame | None) -> list[tuple[str, float, dict[str, Any]]]:
    """The name, estimate and line style of each method that gave an estimate."""
    require_results(results)
    rows = [] if results is None else zip(results["method"], results["beta"], strict=True)
    return [
        (str(method), beta, line_style(row))
        for row, (method, beta) in enumerate(rows)
        if math.isfinite(beta)
    ]


def line_style(row: int) -> dict[str, Any]:
    return {"color": _COLOURS[row % 7], "linestyle": _DASHES[row % 4]}


def method_title(method: object) -> str:
    return _TITLES.get(str(method), str(method))


def literal(words: object, most: int = 40) -> str:
    """A user's text on one line, shortened, with nothing that matplotlib would read as maths."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(words)).split())
    return (line if len(line) <= most else line[: most - 1] + "…").replace("$", r"\$")


def prepared(ax: Axes | None, height: float = 4.4) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(6.8, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def pair_of_axes(axes: Sequence[Axes] | None) -> tuple[Axes, Axes]:
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(1, 2, figsize=(11, 4.4), layout="constrained")[1]
    left, right = axes
    return prepared(left), prepared(right)


def name_rows(
    ax: Axes, rows: Sequence[float] | Numbers, names: Iterable[object], last: float | None = None
) -> None:
    ax.set_yticks(rows, [literal(name, 28) for name in names], size="small")
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_ylim((max(rows, default=0) if last is None else last) + 0.7, -0.7)


def add_legend(ax: Axes, lines: Sequence[Any]) -> None:
    """Above the axes, where it hides no point."""
    if lines:
        ax.legend(
            handles=lines,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=3,
            frameon=False,
            fontsize="small",
            borderaxespad=0.2,
        )
