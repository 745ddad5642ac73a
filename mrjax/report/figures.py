"""A study's plots, as images that a page can hold."""

import base64
import contextlib
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

from mrjax.analysis.sensitivity.overview import Overview
from mrjax.core.checks import InputError
from mrjax.report import plots
from mrjax.report.overview import fit_figure

_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "mrjax"}
_WIDTH, _HEIGHT = 6.2, 4.4


class Image(NamedTuple):
    title: str
    caption: str
    source: str  # a data URL, or "" if the plot cannot be drawn; the caption then says why


def one_direction(
    data: pd.DataFrame,
    results: pd.DataFrame,
    exposure: str,
    outcome: str,
    odds_ratio: bool,
    is_correlated: bool = False,
) -> Iterator[Image]:
    """Plots that treat the SNPs as independent are left out if they are not."""
    fitted = results[results["beta"].notna()]
    lines = fitted[~(is_correlated & fitted["method"].astype(str).str.contains("egger"))]
    at_95 = None if "direction" in results else fitted  # a direction's intervals follow its level
    yield as_image(
        "Effects on both traits",
        "Each SNP with its 95% intervals, coded for the allele that raises the exposure. "
        "A line's slope is that method's estimate.",
        partial(plots.scatter, data, lines, exposure=exposure, outcome=outcome),
    )
    if not is_correlated:
        yield as_image(
            "Funnel",
            "Each SNP's ratio against its precision. Without heterogeneity, 95% fall in the "
            "shading about IVW; asymmetry suggests directional pleiotropy.",
            partial(plots.funnel, data, fitted),
        )
    yield as_image(
        "Each SNP alone",
        "Wald ratios with 95% intervals.",
        partial(plots.snp_forest, data, at_95, odds_ratio=odds_ratio),
        plots.forest_height(min(len(data), 40) + len(fitted)),
    )
    if is_correlated:
        return
    yield as_image(
        "Leaving one out",
        "IVW without each SNP. A point far from the rest marks a SNP that drives the result.",
        partial(plots.leave_one_out, data, odds_ratio=odds_ratio),
        plots.forest_height(min(len(data), 40) + len(fitted)),
    )
    yield as_image(
        "Residuals",
        "Points beyond the band at the ends are outliers; a steeper line is overdispersion.",
        partial(plots.residual_qq, data, fitted),
    )
    if fitted["method"].isin(["cml", "mr_cml"]).any():
        yield as_image(
            "cML's choice of invalid SNPs",
            "The BIC of the best fit with K SNPs taken as invalid; the lowest is preferred.",
            partial(plots.bic_path, data),
        )


def sensitivity(found: Overview) -> Iterator[Image]:
    if found.pleiotropy.found:
        yield as_image(
            "Smallest direct effects",
            "For the allele that raises the exposure. They are taken off the outcome effects.",
            partial(plots.smallest_pleiotropy, found.pleiotropy),
        )
    if found.removals.found:
        yield as_image(
            "Fewest SNPs removed",
            "IVW and its 95% interval without each SNP and those before it.",
            partial(plots.fewest_removals, found.removals),
        )


def methods(results: pd.DataFrame, odds_ratio: bool) -> Image:
    draw = partial(plots.forest, results, odds_ratio=odds_ratio)
    caption = "Each method's estimate and 95% interval."
    return as_image("Estimates", caption, draw, 0.6 + plots.forest_height(len(results)), 9)


def locus(variants: pd.DataFrame, exposure: str, outcome: str) -> Image:
    def draw(ax: Any) -> None:
        plots.locus(variants, exposure=exposure, outcome=outcome, axes=ax)

    caption = "A shared causal variant leads for both traits. Grey points have no LD in the panel."
    return as_image("The region", caption, draw, 4, width=11, panels=2)


def both_directions(
    data: dict[str, pd.DataFrame], results: dict[str, pd.DataFrame], first: str, second: str
) -> Image:
    def draw(ax: Any) -> None:
        plots.directions(*data.values(), *results.values(), first=first, second=second, axes=ax)

    caption = "Each direction's instruments, with a line for each estimate of the effect."
    return as_image("Both directions", caption, draw, width=11, panels=2)


def as_image(
    title: str,
    caption: str,
    draw: Callable[..., Any],
    height: float = _HEIGHT,
    width: float = _WIDTH,
    panels: int = 1,
) -> Image:
    drawing = io.BytesIO()
    with _own_figure(width, height) as figure:
        try:
            draw(ax=figure.subplots(1, panels))
        except InputError as error:
            return Image(title, f"Not drawn. {error}", "")
        figure.savefig(drawing, format="svg", dpi=150, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
    return Image(title, caption, source)


def overview_image(results: pd.DataFrame) -> bytes:
    """`scan_overview` as a PNG file."""
    drawing = io.BytesIO()
    with _own_figure(_WIDTH, _HEIGHT) as figure:
        ax = plots.scan_overview(results, ax=figure.subplots())
        fit_figure(ax, len(ax.get_yticks()), len(ax.get_xticks()))
        figure.savefig(drawing, format="png", dpi=150)
    return drawing.getvalue()


@contextlib.contextmanager
def _own_figure(width: float, height: float) -> Iterator[Figure]:
    """Free of the user's matplotlib style, and of pyplot."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets an SVG's text
        yield Figure((width, height), layout="constrained")
