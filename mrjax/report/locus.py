"""The associations of a region's variants with both traits, along the chromosome."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mrjax.core.checks import InputError
from mrjax.report.drawing import INK, LIGHT, MAX_VECTOR_POINTS, add_legend, literal, pair_of_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def locus(
    variants: pd.DataFrame,
    *,
    exposure: str = "the exposure",
    outcome: str = "the outcome",
    axes: Sequence[Axes] | None = None,
) -> tuple[Axes, Axes]:
    """−log10 p by position for each trait, coloured by r² with the exposure's strongest variant.

    `variants` is the table of a region's study. Its instruments are ringed.
    """
    if "top_r2" not in variants:
        raise InputError("A locus plot needs the variants of a study with a region.")
    shown = variants[variants["in_coloc"] & variants["pos"].notna()]
    shown = shown.sort_values("top_r2", na_position="first", kind="stable")
    left, right = pair_of_axes(axes)
    at, r2 = shown["pos"].to_numpy(float) / 1e6, shown["top_r2"].to_numpy()
    used, is_dense = shown["mr_keep"].to_numpy(), len(shown) > MAX_VECTOR_POINTS
    for ax, role, name in ((left, "exposure", exposure), (right, "outcome", outcome)):
        height, size = shown[f"neg_log10_p.{role}"].to_numpy(), 10 if is_dense else 22
        style: dict[str, Any] = {"s": size, "linewidths": 0, "rasterized": is_dense}
        ax.scatter(at[np.isnan(r2)], height[np.isnan(r2)], color=LIGHT, **style)
        points = ax.scatter(at, height, c=r2, cmap="viridis", vmin=0, vmax=1, **style)
        rings = ax.plot(at[used], height[used], "o", mfc="none", mec=INK, ms=9, label="Instrument")
        ax.set_xlabel(f"Position on chromosome {literal(shown['chr'].iloc[0])} (Mb)")
        ax.set_ylabel(f"−log₁₀ p for {literal(name, 28)}")
        ax.ticklabel_format(axis="x", useOffset=False)
        ax.locator_params(axis="x", nbins=5)
    add_legend(left, rings)
    right.figure.colorbar(points, ax=right, label="r² with the strongest variant")
    return left, right
