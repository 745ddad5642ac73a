"""Data and results as tables, and those tables as HTML in a notebook."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from mrjax.core.checks import InputError

_MAX_ROWS, _MAX_COLUMNS = 30, 20
_MAX_SHOWN_VALUES = 10**7  # beyond which a display would cost as much memory as the job


class Tabular:
    """Something with a `to_frame`, which a notebook shows under the first line of its `repr`."""

    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def _caption(self) -> str:
        return repr(self).partition("\n")[0]

    def _repr_html_(self) -> str | None:
        if sum(getattr(leaf, "size", 0) for leaf in jax.tree.leaves(self)) > _MAX_SHOWN_VALUES:
            return None
        try:
            frame = self.to_frame()
        except (InputError, AttributeError, TypeError):  # a pytree's leaves may be anything
            return None
        table = frame.to_html(
            max_rows=_MAX_ROWS, max_cols=_MAX_COLUMNS, float_format="{:.4g}".format, border=0
        )
        caption = f"<p><b>{html.escape(self._caption())}</b></p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{caption}{table}</div>'


def frame_of(columns: Mapping[str, Any], shape: Sequence[int], axes: Sequence[str]) -> pd.DataFrame:
    """A row for each element of arrays of `shape`; one with fewer axes holds the leading ones.

    `axes` names the last axes in the index, and those before them count data sets.
    """

    def column(values: Any) -> Any:
        values = np.asarray(values)
        return np.broadcast_to(values[(..., *[None] * (len(shape) - values.ndim))], shape).flatten()

    batch = len(shape) - len(axes)
    names = [f"data_set{axis + 1 if batch > 1 else ''}" for axis in range(batch)] + list(axes)
    index = (
        pd.MultiIndex.from_product([range(length) for length in shape], names=names)
        if len(shape) > 1
        else pd.RangeIndex(shape[0] if shape else 1, name=names[0] if names else None)
    )
    return pd.DataFrame({name: column(x) for name, x in columns.items() if x is not None}, index)
