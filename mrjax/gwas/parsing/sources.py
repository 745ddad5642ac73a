"""Each kind of source as a header and a stream of batches."""

import importlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from mrjax.core.checks import InputError, how_to_install
from mrjax.gwas.harmonised import MAX_LINES_ABOVE_HEADER
from mrjax.gwas.parsing.cells import Batch, Cells, text
from mrjax.gwas.parsing.delimited import DelimitedTable
from mrjax.gwas.parsing.request import Request

BATCH_ROWS = 1 << 16
Score = Callable[[Sequence[str]], int]


class Table(Protocol):
    header: list[str]
    preamble: str  # the text above the header
    notes: set[str]

    def pieces(self, places: Sequence[int]) -> Iterator[Callable[[], Batch]]:
        """For each run of rows, a function that gives its cells in the columns at `places`."""


class FrameTable:
    def __init__(self, frame: pd.DataFrame, preamble: str = "") -> None:
        if any(frame.index.names) or not pd.api.types.is_numeric_dtype(frame.index):
            frame = frame.rename_axis([name or "" for name in frame.index.names])
            frame = frame.reset_index(allow_duplicates=True)
        self.frame, self.preamble, self.notes = frame, preamble, set[str]()
        self.header = [str(name).strip() for name in frame.columns]

    def pieces(self, places: Sequence[int]) -> Iterator[Callable[[], Batch]]:
        for start in range(0, len(self.frame), BATCH_ROWS):
            rows = self.frame.iloc[start : start + BATCH_ROWS]
            columns = [rows.iloc[:, place] for place in places]
            typed = [c if c.dtype.kind in "fiu" else c.astype("string") for c in columns]
            yield partial(_batch, [pa.array(column) for column in typed], places)


class ParquetTable:
    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        self.open = partial(pyarrow.parquet.ParquetFile, path, pre_buffer=False)
        with self.open() as file:
            self._names = file.schema_arrow.names
        self.header = ["" if name.startswith("__index_level_") else name for name in self._names]
        self.preamble, self.notes = "", set[str]()

    def pieces(self, places: Sequence[int]) -> Iterator[Callable[[], Batch]]:
        names = [self._names[place] for place in places]
        with self.open() as file:
            for rows in file.iter_batches(BATCH_ROWS, columns=names):
                yield partial(_batch, [rows.column(name) for name in names], places)


def open_table(
    source: Path | pd.DataFrame, score: Score, request: Request
) -> tuple[Table, str | None]:
    """The table, and the name of the sheet or R object if it was chosen from several."""
    if isinstance(source, pd.DataFrame):
        if source.empty:
            raise InputError("The table is empty.")
        return FrameTable(source), None
    if source.exists() and not source.is_file():
        raise InputError("This is a folder or a pipe. Give a file.")
    if source.stat().st_size == 0:
        raise InputError("The file is empty.")
    suffix = source.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return ParquetTable(source), None
    if suffix in (".xlsx", ".xlsm"):
        return _choose(_sheets(source, score), score, request)
    if suffix in (".rds", ".rda", ".rdata"):
        return _choose(_r_tables(source), score, request)
    return DelimitedTable(source, score), None


def _batch(columns: Sequence[Cells], places: Sequence[int]) -> Batch:
    def conform(cells: Cells) -> Cells:
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        is_number = pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)
        return cells if is_number else text(cells)

    return pa.record_batch(list(map(conform, columns)), list(map(str, places)))


def _choose(
    tables: Mapping[str, FrameTable], score: Score, request: Request
) -> tuple[Table, str | None]:
    if not tables:
        raise InputError("The file holds no table.")
    if request.trait is not None and request.trait in tables:
        return tables[request.trait], request.trait
    scores = {name: score(table.header) for name, table in tables.items()}
    likely = [name for name in tables if scores[name] >= min(4, max(scores.values()))]
    if len(likely) > 1 and scores[likely[0]] >= 4:
        raise request.several("tables", likely)
    return tables[likely[0]], None


def _extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"Reading it needs {module}. {how_to_install(extra)}") from None


def _load(kind: str, read: Callable[[], Any]) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and R classes, not values
            return read()
    except Exception as error:  # neither library has an error type of its own
        raise InputError(f"This is not a readable {kind}, or it is truncated ({error}).") from None


def _sheets(path: Path, score: Score) -> dict[str, FrameTable]:
    _extra("openpyxl", "excel")
    read = partial(pd.read_excel, path, None, header=None, dtype=str, engine="openpyxl")
    tables = {}
    for name, sheet in _load("Excel workbook", read).items():
        top = sheet.head(MAX_LINES_ABOVE_HEADER).fillna("").to_numpy().tolist()
        if top:
            at = top.index(max(top, key=score))
            preamble = " ".join(itertools.chain(*top[:at]))
            tables[name] = FrameTable(sheet.iloc[at + 1 :].set_axis(top[at], axis=1), preamble)
    return tables


def _r_tables(path: Path) -> dict[str, FrameTable]:
    rdata = _extra("rdata", "r")
    is_single = path.suffix.lower() == ".rds"
    content = _load("R data file", partial(rdata.read_rds if is_single else rdata.read_rda, path))
    objects = content if isinstance(content, dict) else {path.stem: content}
    return {str(name): FrameTable(x) for name, x in objects.items() if isinstance(x, pd.DataFrame)}
