"""From a harmonised DataFrame to checked arrays, with errors in the table's own names."""

import warnings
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
from mrjax.core.columns import find_columns

_MISSING = ("", ".", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average", "overall", "all")
_TRUE = ("true", "t", "yes", "y", "1", "1.0")
_FALSE = ("false", "f", "no", "n", "0", "0.0")


def frame_to_arrays(
    frame: pd.DataFrame, n: float | None = None, aliases: dict[str, str] | None = None
) -> dict[str, NDArray[Any]]:
    """The fields of a SummaryData, with one row for each row of `frame`.

    `aliases` holds the user's names for fields whose columns have been renamed.
    """
    columns = {field: frame.iloc[:, at] for field, at in find_columns(frame.columns).items()}
    columns |= {field: columns[field].rename(alias) for field, alias in (aliases or {}).items()}
    if len(frame) == 0:
        raise InputError("The table has a header but no rows.")
    check_size(len(frame))
    labels = row_labels(frame)
    kept = _kept(columns["keep"], labels) if "keep" in columns else np.ones(len(frame), bool)
    _check_one_pair_of_traits(columns, kept)

    if n is not None and not 1 < n < np.inf:
        raise InputError(f"The sample size n (--n) must be above 1 and finite; got {n:g}.")
    if "n" in columns:
        columns = dict.fromkeys(SAMPLE_SIZES, columns["n"]) | columns
    wanted = [field for field in EFFECTS + (SAMPLE_SIZES if n is None else ()) if field in columns]
    titles = {field: str(columns[field].name) for field in wanted}
    arrays = {field: _numbers(columns[field], kept, labels) for field in wanted}

    included = kept & ~np.isnan([arrays[field] for field in EFFECTS]).any(axis=0)
    check_values(arrays, included, titles, labels)
    if "snp" in columns:
        _check_names(columns["snp"], included, labels)
    for field in EFFECTS:
        _report_missing(np.isnan(arrays[field]), kept, titles[field], labels)

    known = {
        field: values
        for field, values in arrays.items()
        if field in EFFECTS or not np.isnan(values[included]).all()
    }
    given = {} if n is None else dict.fromkeys(SAMPLE_SIZES, np.asarray(n, float))
    return known | given | {"mask": included}


def row_labels(frame: pd.DataFrame) -> list[str]:
    """A name for each row: its SNP, or else its label in the index."""
    places = [f"{frame.index.name or 'row'} {label}" for label in frame.index]
    at = find_columns(frame.columns).get("snp")
    if at is None:
        return places
    return [name or place for name, place in zip(_text(frame.iloc[:, at]), places, strict=True)]


def snp_names(source: object, rows: int) -> NDArray[Any]:
    """The SNPs of a table that names them, and otherwise "SNP 1", "SNP 2", ..."""
    if isinstance(source, pd.DataFrame) and "snp" in find_columns(source.columns):
        return np.array(row_labels(source), object)
    return np.array([f"SNP {row + 1}" for row in range(rows)], object)


def _text(column: "pd.Series[Any]") -> "pd.Series[str]":
    """Each cell as trimmed text, empty where it is missing."""
    text = column.astype("string").fillna("").str.strip()
    return text.mask(text.str.lower().isin(_MISSING), "")


def _numbers(
    column: "pd.Series[Any]", kept: NDArray[np.bool_], labels: list[str]
) -> NDArray[np.float64]:
    if column.dtype.kind in "fiu":
        return column.to_numpy(dtype=float, na_value=np.nan)
    text = _text(column).str.replace("−", "-")
    readable = pd.to_numeric(text, errors="coerce").notna()
    bad = kept & (~readable & (text != "")).to_numpy(bool)
    if bad.any():
        raise InputError(
            f"{column.name!r} must hold numbers, but does not in {name_rows(bad, labels)}; the "
            f"first is {text[bad].iloc[0][:40]!r}. Correct those cells or leave them empty."
        )
    return text.where(readable, "nan").to_numpy(object).astype(float)


def _kept(column: "pd.Series[Any]", labels: list[str]) -> NDArray[np.bool_]:
    text = _text(column).str.lower()
    unclear = ~text.isin((*_TRUE, *_FALSE, "")).to_numpy()
    if unclear.any():
        raise InputError(
            f"{column.name!r} must be TRUE or FALSE, but is not in {name_rows(unclear, labels)}; "
            f"the first is {text[unclear].iloc[0][:40]!r}."
        )
    kept = text.isin(_TRUE).to_numpy()
    if not kept.any():
        raise InputError(f"{column.name!r} is TRUE in no row, so there is nothing to analyse.")
    _report_missing((text == "").to_numpy(bool), np.ones_like(kept), str(column.name), labels)
    return kept


def _report_missing(
    missing: NDArray[np.bool_], kept: NDArray[np.bool_], title: str, labels: list[str]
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
        names = sorted(set(_text(columns[field])[kept]) - {""}) if field in columns else []
        if len(names) > 1:
            trait = field.removesuffix("_id")
            raise InputError(
                f"{columns[field].name!r} names {len(names)} {trait}s, such as {names[0]!r} and "
                f"{names[1]!r}. Analyse the rows of one exposure and one outcome at a time."
            )


def _check_names(column: "pd.Series[Any]", included: NDArray[np.bool_], labels: list[str]) -> None:
    names = _text(column).str.lower().where(included, "")
    totals = names.str.rstrip(":").isin(_TOTALS).to_numpy(bool)
    if totals.any():
        raise InputError(f"Remove {name_rows(totals, labels)}: a summary row is not a SNP.")
    repeated = (names.duplicated() & (names != "")).to_numpy(bool)
    if repeated.any():
        raise InputError(
            f"{column.name!r} repeats an earlier SNP in {name_rows(repeated, labels)}. "
            "A repeated SNP would count twice: keep one row for each."
        )
