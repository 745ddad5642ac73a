"""Scans of a long harmonised table, with a row for each exposure, outcome and SNP."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.analysis.scans.pairs import Arrays, Pairs, Places, reaches, within_memory
from mrjax.core import frames
from mrjax.core.checks import (
    EFFECTS,
    MAX_TABLE_ROWS,
    SAMPLE_SIZES,
    ExclusionWarning,
    InputError,
    name_rows,
)
from mrjax.core.columns import NAMES
from mrjax.gwas.fates import warn_of
from mrjax.gwas.harmonised import read_harmonised

_MAX_TEXT_ROWS = 2_000_000
_REPEATED = "a SNP is listed twice for this pair, and would count twice: keep one row for each"
_TOO_LONG = f"more than {MAX_TABLE_ROWS:,} SNPs, too many to be independent: clump them first"


class LongTable:
    """The checked columns of a table. A fault in a pair's own cells fails that pair alone."""

    def __init__(self, source: pd.DataFrame | str | os.PathLike[str]) -> None:
        frame = source if isinstance(source, pd.DataFrame) else _read(Path(source).expanduser())
        columns, labels = frames.columns_by_field(frame), _RowLabels(frame)
        kept = np.ones(len(frame), bool)
        if "keep" in columns:
            kept = frames.kept_rows(columns["keep"], labels)
        self.fields = {f: _numbers(columns[f]) for f in (*EFFECTS, *SAMPLE_SIZES) if f in columns}
        self.included = kept.copy()
        for field in EFFECTS:
            missing = np.isnan(self.fields[field])
            frames.report_missing(missing, kept, str(columns[field].name), labels)
            self.included &= ~missing

        self.snps = None
        if "snp" in columns:
            codes, names = _coded(columns["snp"])
            is_total = names.str.lower().str.rstrip(":").isin(frames.TOTALS)[codes]
            frames.refuse_totals(is_total & self.included, labels)
            self.snps = _recoded(codes, names.str.lower()).codes
        exposures, outcomes = (
            _traits(columns, role, len(frame)) for role in ("exposure", "outcome")
        )
        warn_of(_near_twins(exposures.categories) + _near_twins(outcomes.categories), depth=3)
        is_unnamed = (exposures.codes < 0) | (outcomes.codes < 0)
        if (is_unnamed & self.included).any():
            rows = name_rows(is_unnamed & self.included, labels)
            warnings.warn(f"Left out {rows}: a trait's name is missing.", ExclusionWarning, 4)
        width = len(outcomes.categories)
        keys = exposures.codes.astype(np.int64) * width + outcomes.codes
        keys[is_unnamed] = -1
        self.order = np.argsort(keys, kind="stable")[np.count_nonzero(is_unnamed) :]
        if not len(self.order):
            raise InputError("No row of the table names both its exposure and its outcome.")
        keys.sort(kind="stable")
        keys = keys[-len(self.order) :]
        self.starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
        first_rows = self.order[self.starts[:-1]]
        self.traits = exposures[first_rows], outcomes[first_rows]

    def contents(self) -> list[Any]:
        names = [(list(own.categories), own.codes) for own in self.traits]
        return [self.fields, self.included, self.snps, self.order, self.starts, names]


class TablePairs:
    """The table's pairs, by exposure and then outcome; or each of them the other way round."""

    def __init__(
        self,
        table: LongTable,
        sizes: tuple[float | None, float | None],
        p_threshold: float | None,
        is_reverse: bool,
    ) -> None:
        self.table, self.p_threshold, self.count = table, p_threshold, len(table.starts) - 1
        self.fields = table.fields | {
            field: np.broadcast_to(n, table.included.shape)
            for field, n in zip(SAMPLE_SIZES, sizes, strict=True)
            if n is not None
        }
        self.exposures, self.outcomes = table.traits[:: -1 if is_reverse else 1]
        if is_reverse:
            self.fields = {_other_role(field): values for field, values in self.fields.items()}
        self.longest: int | None = int(np.diff(table.starts).max())

    def chunk_size(self, most: int, may_cross: bool) -> int:
        return within_memory(most, len(self.table.order) / self.count)

    def chunk(self, start: int, stop: int) -> Pairs:
        table, edges = self.table, self.table.starts[start : stop + 1]
        rows = table.order[edges[0] : edges[-1]]
        pair = np.repeat(np.arange(stop - start), np.diff(edges))
        used = table.included[rows]
        if self.p_threshold is not None:
            bx, sx = (self.fields[field][rows] for field in EFFECTS[:2])
            used &= reaches(bx, sx, self.p_threshold)
        rows, pair = rows[used], pair[used]
        counts = np.bincount(pair, minlength=stop - start)
        problems = dict.fromkeys(np.flatnonzero(counts > MAX_TABLE_ROWS).tolist(), _TOO_LONG)
        if table.snps is not None:
            problems |= dict.fromkeys(_repeating(pair, table.snps[rows]), _REPEATED)
        columns: Arrays = {field: values[rows] for field, values in self.fields.items()}
        return Pairs(
            self.exposures[start:stop], self.outcomes[start:stop], counts, columns, problems
        )


class _RowLabels(frames.LazyLabels):
    """A SNP's name would not tell its rows apart, as it may serve many pairs."""

    def __getitem__(self, row: Any) -> Any:
        return f"{self._frame.index.name or 'row'} {self._frame.index[row]}"


def _read(path: Path) -> pd.DataFrame:
    if not path.is_dir() and path.suffix.lower() not in (".parquet", ".pq"):
        return read_harmonised(path, max_rows=_MAX_TEXT_ROWS)
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError) as error:
        reason = "There is no such file" if isinstance(error, FileNotFoundError) else error
        raise InputError(f"{path}: {reason}") from None


def _numbers(column: "pd.Series[Any]") -> NDArray[np.float64]:
    """A cell that is no number is infinite, which fails its pair as invalid input."""
    values, is_unreadable = frames.parse_numbers(column)
    return np.where(is_unreadable, np.inf, values) if is_unreadable.any() else values


def _coded(column: "pd.Series[Any]") -> tuple[NDArray[np.int32], pd.Index]:
    """Each cell's place among the distinct ones, and those as trimmed text."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    cells = pd.Series(distinct)
    is_sodium = cells.isin(["Na"])  # a trait, unlike NA
    return codes.astype(np.int32), pd.Index(frames.as_text(cells).mask(is_sodium, "Na"))


def _recoded(codes: NDArray[Any], names: Any) -> pd.Categorical:
    """Equal names become one category, and an empty name none."""
    places, distinct = pd.factorize(pd.Series(names).replace("", None))
    return pd.Categorical.from_codes(places.astype(np.int32)[codes], distinct, validate=False)


def _traits(columns: "dict[str, pd.Series[Any]]", role: str, rows: int) -> pd.Categorical:
    """Traits go by their names, and by their IDs too where several share a name."""
    given = [_coded(columns[field]) for field in (role, f"{role}_id") if field in columns]
    if len(given) < 2:
        return _recoded(*given[0]) if given else _recoded(np.zeros(rows, np.int8), [NAMES[role][0]])
    (by_name, names), (by_id, ids) = given
    codes, keys = pd.factorize(by_name.astype(np.int64) * len(ids) + by_id)
    both = pd.DataFrame({"name": names[keys // len(ids)], "id": ids[keys % len(ids)]})
    is_shared = both["id"].mask(both["id"] == "").groupby(both["name"]).transform("nunique") > 1
    full = both["name"].mask(is_shared, both["name"] + " (" + both["id"] + ")")
    return _recoded(codes, full.mask(both["name"] == "", both["id"]).tolist())


def _near_twins(names: pd.Index) -> list[str]:
    """A slip in spelling would split a trait's SNPs between two traits."""
    plain = names.astype("string").str.normalize("NFKC").str.casefold().str.rstrip(".")
    if not plain.has_duplicates:
        return []
    first, second, *_ = names[plain == plain[plain.duplicated()][0]]
    return [f"{first!r} and {second!r} are taken as two traits. If they are one, spell them alike."]


def _repeating(pair: Places, snp: NDArray[Any]) -> list[int]:
    keys = np.sort((pair.astype(np.int64) << 32 | snp)[snp >= 0])
    return list(np.unique(keys[1:][keys[1:] == keys[:-1]] >> 32).tolist())


def _other_role(field: str) -> str:
    stem, _, role = field.partition("_")
    return f"{stem}_{'outcome' if role == 'exposure' else 'exposure'}"
