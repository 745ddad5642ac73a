"""From a harmonised DataFrame to checked arrays, with errors in the table's own names."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.core.checks import (
    EFFECTS,
    SAMPLE_SIZES,
    ExclusionWarning,
    InputError,
    check_size,
    check_values,
    name_rows,
)
from mrjax.core.columns import LABELS, NAMES, find_columns, plain

_MISSING = ("", ".", "-", "na", "n/a", "#n/a", "nan", "null", "none")
TOTALS = ("total", "totals", "grand total", "sum", "mean", "average", "overall", "all")
_TRUE = ("true", "t", "yes", "y", "1", "1.0")
_FALSE = ("false", "f", "no", "n", "0", "0.0")


def frame_to_arrays(
    frame: pd.DataFrame,
    n: float | None = None,
    aliases: dict[str, str] | None = None,
    *,
    genome_wide: bool = False,
) -> dict[str, NDArray[Any]]:
    """The fields of a SummaryData, with one row for each row of `frame`.

    `aliases` holds the user's names for fields whose columns have been renamed.
    """
    columns = columns_by_field(frame)
    columns |= {field: columns[field].rename(alias) for field, alias in (aliases or {}).items()}
    check_size(len(frame), genome_wide=genome_wide)
    labels = LazyLabels(frame)
    kept = kept_rows(columns["keep"], labels) if "keep" in columns else np.ones(len(frame), bool)
    _check_one_pair_of_traits(columns, kept)

    if n is not None and not 1 < n < np.inf:
        raise InputError(f"The sample size n (--n) must be above 1 and finite; got {n:g}.")
    wanted = [field for field in EFFECTS + (SAMPLE_SIZES if n is None else ()) if field in columns]
    titles = {field: str(columns[field].name) for field in wanted}
    arrays = {field: _numbers(columns[field], kept, labels) for field in wanted}

    included = kept & ~np.isnan([arrays[field] for field in EFFECTS]).any(axis=0)
    check_values(arrays, included, titles, labels)
    if "snp" in columns:
        _check_names(columns["snp"], included, labels)
    for field in EFFECTS:
        report_missing(np.isnan(arrays[field]), kept, titles[field], labels)

    known = {
        field: values
        for field, values in arrays.items()
        if field in EFFECTS or not np.isnan(values[included]).all()
    }
    given = {} if n is None else dict.fromkeys(SAMPLE_SIZES, np.asarray(n, float))
    return known | given | {"mask": included}


def columns_by_field(frame: pd.DataFrame) -> "dict[str, pd.Series[Any]]":
    """The column of each field. A plain sample size stands for either trait's that is absent."""
    found = find_columns(frame.columns)
    if len(frame) == 0:
        raise InputError("The table has a header but no rows.")
    columns = {
        field: _one_of([frame.iloc[:, at] for at in places], field)
        for field, places in found.items()
    }
    return (dict.fromkeys(SAMPLE_SIZES, columns["n"]) if "n" in columns else {}) | columns


def _one_of(rivals: "list[pd.Series[Any]]", field: str) -> "pd.Series[Any]":
    """Those that have values must agree, unless one is a sample size under TwoSampleMR's name."""
    if len(rivals) == 1 or field in LABELS:
        return rivals[0]
    first, *others = [column for column in rivals if (as_text(column) != "").any()] or rivals
    if field in SAMPLE_SIZES and plain(first.name) == plain(NAMES[field][0]):
        others = [column for column in others if plain(column.name) == plain(first.name)]
    for other in others:
        is_alike = (as_text(first) == as_text(other)).to_numpy(bool)
        if not (is_alike | (parse_numbers(first)[0] == parse_numbers(other)[0])).all():
            raise InputError(
                f"Columns {first.name!r} and {other.name!r} could each be {NAMES[field][0]!r}, "
                "and they differ. Rename or remove one."
            )
    return first


def row_labels(frame: pd.DataFrame) -> list[str]:
    """A name for each row: its SNP, or else its label in the index."""
    places = [f"{frame.index.name or 'row'} {label}" for label in frame.index]
    if not (found := find_columns(frame.columns).get("snp")):
        return places
    names = as_text(frame.iloc[:, found[0]])
    return [name or place for name, place in zip(names, places, strict=True)]


class LazyLabels(Sequence[str]):
    """`row_labels`, made only for the rows that a message names."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame

    def __len__(self) -> int:
        return len(self._frame)

    def __getitem__(self, row: Any) -> Any:
        return row_labels(self._frame.iloc[[row]])[0]


def snp_names(source: object, rows: int) -> NDArray[Any]:
    """The SNPs of a table that names them, and otherwise "SNP 1", "SNP 2", ..."""
    if isinstance(source, pd.DataFrame) and "snp" in find_columns(source.columns):
        return np.array(row_labels(source), object)
    return np.array([f"SNP {row + 1}" for row in range(rows)], object)


def as_text(column: "pd.Series[Any]") -> "pd.Series[str]":
    """Each cell as trimmed text, empty where it is missing."""
    text = column.astype("string").fillna("").str.strip()
    return text.mask(text.str.lower().isin(_MISSING), "")


def _numbers(
    column: "pd.Series[Any]", kept: NDArray[np.bool_], labels: Sequence[str]
) -> NDArray[np.float64]:
    values, is_unreadable = parse_numbers(column)
    if (bad := kept & is_unreadable).any():
        first = as_text(column[bad]).iloc[0]
        raise InputError(
            f"{column.name!r} must hold numbers, but does not in {name_rows(bad, labels)}; the "
            f"first is {first[:40]!r}. Correct those cells or leave them empty."
        )
    return values


def parse_numbers(column: "pd.Series[Any]") -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The values, NaN where there is none, and which cells hold something else."""
    if column.dtype.kind in "fiu":
        return column.to_numpy(dtype=float, na_value=np.nan), np.zeros(len(column), bool)
    text = as_text(column).str.replace("−", "-")
    readable = pd.to_numeric(text, errors="coerce").notna()
    values = text.where(readable, "nan").to_numpy(object).astype(float)
    return values, (~readable & (text != "")).to_numpy(bool)


def kept_rows(column: "pd.Series[Any]", labels: Sequence[str]) -> NDArray[np.bool_]:
    if column.dtype == bool and column.any():
        return column.to_numpy(bool)
    text = as_text(column).str.lower()
    unclear = ~text.isin((*_TRUE, *_FALSE, "")).to_numpy()
    if unclear.any():
        raise InputError(
            f"{column.name!r} must be TRUE or FALSE, but is not in {name_rows(unclear, labels)}; "
            f"the first is {text[unclear].iloc[0][:40]!r}."
        )
    kept = text.isin(_TRUE).to_numpy()
    if not kept.any():
        raise InputError(f"{column.name!r} is TRUE in no row, so there is nothing to analyse.")
    report_missing((text == "").to_numpy(bool), np.ones_like(kept), str(column.name), labels)
    return kept


def report_missing(
    missing: NDArray[np.bool_], kept: NDArray[np.bool_], title: str, labels: Sequence[str]
) -> None:
    if missing[kept].all():
        raise InputError(f"{title!r} has no values. Check that it is the right column.")
    if missing[kept].any():
        message = f"Left out {name_rows(missing & kept, labels)}: {title!r} is missing."
        warnings.warn(message, ExclusionWarning, stacklevel=4)


def _check_one_pair_of_traits(
    columns: "dict[str, pd.Series[Any]]", kept: NDArray[np.bool_]
) -> None:
    for field in ("exposure", "exposure_id", "outcome", "outcome_id"):
        names = sorted(set(as_text(columns[field])[kept]) - {""}) if field in columns else []
        if len(names) > 1:
            trait = field.removesuffix("_id")
            raise InputError(
                f"{columns[field].name!r} names {len(names)} {trait}s, such as {names[0]!r} and "
                f"{names[1]!r}. Analyse the rows of one exposure and one outcome at a time."
            )


def refuse_totals(is_total: NDArray[np.bool_], labels: Sequence[str]) -> None:
    if is_total.any():
        raise InputError(f"Remove {name_rows(is_total, labels)}: a summary row is not a SNP.")


def _check_names(
    column: "pd.Series[Any]", included: NDArray[np.bool_], labels: Sequence[str]
) -> None:
    names = as_text(column).str.lower().where(included, "")
    refuse_totals(names.str.rstrip(":").isin(TOTALS).to_numpy(bool), labels)
    repeated = (names.duplicated() & (names != "")).to_numpy(bool)
    if repeated.any():
        raise InputError(
            f"{column.name!r} repeats an earlier SNP in {name_rows(repeated, labels)}. "
            "A repeated SNP would count twice: keep one row for each."
        )
