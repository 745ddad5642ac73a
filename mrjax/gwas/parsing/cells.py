"""Columns of a batch of rows, as text or as numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Batch: TypeAlias = Any  # a pyarrow RecordBatch whose columns are named by their place in the header
Cells: TypeAlias = Any  # a pyarrow Array
Numbers = NDArray[np.float64]
Flags = NDArray[np.bool_]

_NOT_AVAILABLE = ("NA", "na", "#NA", "N/A", "n/a", "#N/A", "<NA>", "NR")
MISSING = ("", ".", "NaN", "nan", "NAN", "-nan", "NULL", "null", "None", *_NOT_AVAILABLE)
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_TYPOGRAPHY = (("[−–]", "-"), (r"\s*[x×*]\s*10\s*\^?", "e"), ("%$", "e-2"), (r"^[\s']+|\s+$", ""))
_GROUPED = "^[1-9]\\d{{0,2}}([{}' \xa0\u202f]\\d{{3}}|([,.' \xa0\u202f]\\d{{3}}){{2,}})({}00?)?$"


@dataclass(frozen=True)
class Column:
    """A column of the source, or a part that `extract` takes from the columns at `places`."""

    title: str
    places: tuple[int, ...]
    extract: Callable[..., Cells] | None = None

    def cells(self, batch: Batch) -> Cells:
        whole = [batch.column(str(place)) for place in self.places]
        return whole[0] if self.extract is None else self.extract(*whole)

    def part(self, title: str, pattern: str) -> "Column":
        """The group named `part` of a regular expression."""

        def extract(*whole: Cells) -> Cells:
            cells = whole[0] if self.extract is None else self.extract(*whole)
            return pc.struct_field(pc.extract_regex(text(cells), pattern), "part")

        return Column(title, self.places, extract)


def flags(cells: Cells) -> Flags:
    return np.asarray(cells.fill_null(False).to_numpy(zero_copy_only=False))


def text(cells: Cells) -> Cells:
    """Trimmed text, null where it is missing."""
    trimmed = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.if_else(pc.is_in(trimmed, pa.array(MISSING)), None, trimmed)


def numbers(cells: Cells, *, decimal_comma: bool = False, whole: bool = False) -> Numbers:
    """NaN where a cell is no finite number. `whole` numbers may have grouped thousands."""
    if whole and pa.types.is_string(cells.type):
        grouping, decimal = (".", ",") if decimal_comma else (",", r"\.")
        is_grouped = pc.match_substring_regex(cells, _GROUPED.format(grouping, decimal))
        if is_grouped.true_count:
            digits = pc.replace_substring_regex(cells, rf"{decimal}0{{1,2}}$|\D", "")
            cells = pc.if_else(is_grouped, digits, cells)
    if decimal_comma and pa.types.is_string(cells.type):
        cells = pc.replace_substring(cells, ",", ".")
    try:
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        cells = cells.cast(pa.string())
        is_odd = pc.invert(pc.match_substring_regex(cells, _NUMBER)).fill_null(False)
        odd = pc.utf8_normalize(cells.filter(is_odd), "NFKC")
        for pattern, replacement in _TYPOGRAPHY:
            odd = pc.replace_substring_regex(odd, pattern, replacement)
        odd = pc.if_else(pc.match_substring_regex(odd, _NUMBER), odd, None)
        values = pc.replace_with_mask(cells, is_odd, odd).cast(pa.float64())
    values = values.to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def underflowed_log10(cells: Cells) -> Numbers:
    """log10 of numbers in scientific notation, from their text, however small they are."""
    parts = pc.extract_regex(text(cells), r"^(?P<digits>[\d.,]+)[eE](?P<exponent>-\d+)$")
    digits = numbers(pc.struct_field(parts, "digits"), decimal_comma=True)
    exponent = numbers(pc.struct_field(parts, "exponent"))
    return np.log10(np.where(digits > 0, digits, np.nan)) + exponent
