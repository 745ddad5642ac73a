"""A delimited text file, read in blocks that can be parsed side by side."""

import csv
import io
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv
from xopen import xopen

from mrjax.core.checks import InputError
from mrjax.gwas.harmonised import MAX_LINES_ABOVE_HEADER, SEPARATORS, is_comment, split_cells
from mrjax.gwas.parsing.cells import MISSING, Batch

BLOCK_BYTES = 1 << 21
_BGZIP_START = re.compile(rb"\x1f\x8b\x08\x04.{8}BC", re.DOTALL)
_BGZIP_END = b"BC\x02\x00\x1b\x00\x03" + bytes(9)
_NOT_TEXT = (
    "This is not UTF-8 text. Give a text table (plain, .gz, .bz2, .xz or .zst; unpack a .zip), or "
    "a file that ends in .parquet, .xlsx, .rds or .RData."
)


class DelimitedTable:
    """`score` says how much a line's cells look like a header; the best line is taken."""

    def __init__(self, path: Path, score: Callable[[Sequence[str]], int]) -> None:
        self.path, self.notes = path, set[str]()
        _check_bgzip_end(path)
        with _opened(path) as file:
            top = file.read(BLOCK_BYTES)
        if b"\0" in top[:4096]:
            raise InputError(_NOT_TEXT)
        raw = top.splitlines(keepends=True)
        filled = (
            (at, line.decode("utf-8-sig", "replace").rstrip("\r\n"))
            for at, line in enumerate(raw)
            if line.strip() and not line.startswith(b"##")
        )
        lines = dict(itertools.islice(filled, MAX_LINES_ABOVE_HEADER + 20))
        if not any(lines.values()):
            raise InputError(
                "The file ends before its table." if b"##" in top else "The file is empty."
            )
        at, self.separator, self.header = _find_header(lines, score)
        self.preamble = b"".join(raw[:at]).decode("utf-8-sig", "replace")
        self._start = sum(map(len, raw[: at + 1]))
        below = [_cells(line, self.separator) for number, line in lines.items() if number > at]
        self.header = _fitted(self.header, [c for c in below if any(c) and not is_comment(c)])

    def pieces(self, places: Sequence[int]) -> Iterator[Callable[[], Batch]]:
        """For each block, a function that gives its cells in the columns at `places`."""
        with _opened(self.path) as file:
            offset, rest = len(file.read(self._start)), b""
            while block := file.read(BLOCK_BYTES):
                end = (block.rfind(b"\n") + 1) or (block.rfind(b"\r") + 1)
                if not end and len(rest) + len(block) >= BLOCK_BYTES:
                    raise InputError(f"Line {self._line_at(offset):,} is longer than 2 MB.")
                if end:
                    lines = rest + memoryview(block)[:end]
                    yield partial(self._parse, lines, offset, places)
                    offset, rest = offset + len(lines), b""
                rest += block[end:]
        if rest.strip():
            self.notes.add(
                "The last line has no line end. If the file is truncated, its last value is wrong "
                "and later rows are missing."
            )
            yield partial(self._parse, rest, offset, places)

    def _parse(self, block: bytes, offset: int, places: Sequence[int]) -> Batch:
        names = [str(place) for place in places]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(squeezed(block) if self.separator == " " else block),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(block) + 1,
                    column_names=[str(place) for place in range(len(self.header))],
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    include_columns=names,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=MISSING,
                    strings_can_be_null=True,
                ),
            )
            if b'"' not in block or (len(table) == block.count(b"\n") and b', "' not in block):
                return pa.record_batch([c.combine_chunks() for c in table.columns], names)
        except pa.ArrowInvalid:
            pass
        rows = list(self._irregular_rows(block, offset))
        columns = [[None if row[at] in MISSING else row[at] for row in rows] for at in places]
        return pa.record_batch([pa.array(column, pa.string()) for column in columns], names)

    def _irregular_rows(self, block: bytes, offset: int) -> Iterator[list[str]]:
        """The rows of a block that has comments, quoted line breaks or a faulty line."""
        width, start = len(self.header), 0
        needed = max(place for place, name in enumerate(self.header, 1) if name)
        lines = io.StringIO(block.decode("utf-8", "replace"), newline=None)
        for end, cells in split_cells(lines, self.separator):
            fault = ""
            if end > start + 1 and max(c.count(self.separator) for c in cells) >= needed - 1:
                fault = 'has a quote (") that runs on over the next row. Remove it.'
            elif len(cells) >= needed and not any(cells[width:]):
                yield cells + [""] * (width - len(cells))
            elif _is_prose(cells) and len(self.notes) < MAX_LINES_ABOVE_HEADER:
                self.notes.add(f"Skipped a line of text: {cells[0][:60]!r}.")
            elif any(cells) and not is_comment(cells):
                fault = f"has {len(cells)} cells, but the header has {needed}. "
                is_last = len(cells) < needed and not block.endswith((b"\n", b"\r"))
                fault += "The file seems truncated." if is_last else "Correct or remove that line."
            if fault:
                raise InputError(f"Line {self._line_at(offset) + start:,} {fault}")
            start = end

    def _line_at(self, offset: int) -> int:
        line = 1
        with _opened(self.path) as file:
            while block := file.read(min(offset, BLOCK_BYTES)):
                line += block.count(b"\n") or block.count(b"\r")
                offset -= len(block)
        return line


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with xopen(path, "rb", threads=0) as file:
            yield file
    except InputError:
        raise
    except EOFError:
        raise InputError("The file is truncated. Download it again.") from None
    except Exception as error:  # each decompressor has an error type of its own
        raise InputError(f"The file is damaged, or not what its name says ({error}).") from None


def _cells(line: str, separator: str) -> list[str]:
    return next(split_cells([line[: csv.field_size_limit()]], separator))[1] or [""]


def _is_prose(cells: list[str]) -> bool:
    """A footnote, as opposed to a comment or a row with another separator."""
    is_words = len(cells) == 1 and " " in cells[0] and not is_comment(cells)
    return is_words and len(re.findall(r"\d[.,]\d", cells[0])) < 2


def _find_header(
    lines: dict[int, str], score: Callable[[Sequence[str]], int]
) -> tuple[int, str, list[str]]:
    """Its line, separator and cells. A line is split so as to match the width of those below."""
    numbers, texts, readings = list(lines), list(lines.values()), []
    for place, at in enumerate(numbers[:MAX_LINES_ABOVE_HEADER]):
        splits = []
        for separator in SEPARATORS:
            cells, *below = (_cells(line, separator) for line in texts[place : place + 4])
            named = max((width for width, name in enumerate(cells, 1) if name), default=0)
            fits = named > 1 and any(named <= len(row) <= len(cells) + 1 for row in below)
            points = score(cells)
            splits.append((fits and points > 1, points, fits, named * (not points), cells))
        best = max(splits, key=lambda split: split[:4])
        rank = (best[1], best[2] or not is_comment(best[4]), -at)
        readings.append((rank, at, SEPARATORS[splits.index(best)], best[4]))
    return max(readings)[1:]


def _fitted(header: list[str], rows: list[list[str]]) -> list[str]:
    """The header, allowing for R's row names and for separators at the ends of lines."""
    if header[0] == "#" and rows and len(rows[0]) == len(header) - 1:
        return header[1:]
    if rows and all(len(row) == len(header) + 1 for row in rows):
        if not any(row[-1] for row in rows):
            return [*header, ""]
        if len({row[0] for row in rows if row[0].isdigit() or row[0][:2] == "rs"}) == len(rows):
            return ["", *header]
    while rows and len(header) > max(map(len, rows)) and not header[-1]:
        header = header[:-1]
    return header


def squeezed(block: bytes) -> pa.Buffer:
    """With one space for each run of spaces and tabs, and none at the ends of a line."""
    codes = np.frombuffer(block.replace(b"\t", b" "), np.uint8)
    blank, gap = codes == ord(" "), codes <= ord(" ")
    blank[:-1] &= gap[1:]
    codes = codes[~blank] if blank.any() else codes
    leading = codes == ord(" ")
    leading[1:] &= codes[:-1] < ord(" ")
    return pa.py_buffer(codes[~leading] if leading.any() else codes)


def _check_bgzip_end(path: Path) -> None:
    """bgzip writes many small gzip members, so a cut between two would otherwise pass."""
    with path.open("rb") as file:
        if _BGZIP_START.match(file.read(14)):
            file.seek(max(file.seek(0, os.SEEK_END) - len(_BGZIP_END), 0))
            if file.read() != _BGZIP_END:
                raise InputError("The file is truncated: it lacks bgzip's end marker.")
