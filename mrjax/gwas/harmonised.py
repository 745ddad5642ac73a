"""Reading a harmonised table from a delimited text file."""

import csv
import gzip
import itertools
import os
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from mrjax.core.checks import (
    EFFECTS,
    MAX_TABLE_ROWS,
    SAMPLE_SIZES,
    ExclusionWarning,
    InputError,
    check_size,
)
from mrjax.core.columns import LABELS, count_effect_columns, find_columns
from mrjax.core.multi_frames import as_univariable, is_of_an_exposure

SEPARATORS = (",", "\t", ";", "|", " ")
MAX_LINES_ABOVE_HEADER = 100
_MAX_LINE_LENGTH = 100_000
_MAX_CHARACTERS_PER_ROW = 1000


def read_harmonised(
    path: str | os.PathLike[str], *, max_rows: int = MAX_TABLE_ROWS
) -> pd.DataFrame:
    """A harmonised table from a UTF-8 text file, plain or `.gz`, indexed by line number.

    The header is the first line that names the effect columns, and it settles the separator.
    Titles above it, empty lines, `#` comments and repeats of the header are skipped. Cells stay
    text unless their whole column is numeric; `SummaryData.from_frame` checks them. A table of
    many pairs of traits may need a higher `max_rows`.
    """
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(Path(path).expanduser(), "rt", encoding="utf-8-sig") as file:
            lines = iter(lambda: file.readline(_MAX_LINE_LENGTH), "")
            return _with_numbers(_parse(_within_limits(lines, max_rows), max_rows))
    except UnicodeDecodeError:
        reason = "This is not UTF-8 text. Save the table as CSV in UTF-8."
    except (OSError, EOFError, zlib.error, csv.Error, InputError) as error:
        reason = getattr(error, "strerror", None) or str(error)
    raise InputError(f"{path}: {reason}")


def _within_limits(lines: Iterable[str], max_rows: int) -> Iterator[str]:
    characters = 0
    for number, line in enumerate(lines, 1):
        characters += len(line)
        if len(line) >= _MAX_LINE_LENGTH:
            raise InputError(f"Line {number} is longer than {_MAX_LINE_LENGTH:,} characters.")
        if characters > _MAX_CHARACTERS_PER_ROW * max_rows or number > 5 * max_rows:
            raise InputError("The file is too large for a table of instruments.")
        yield line


def split_cells(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells, with the count of lines read so far."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)


def _parse(lines: Iterator[str], max_rows: int) -> pd.DataFrame:
    top = list(itertools.islice(lines, MAX_LINES_ABOVE_HEADER))
    readings = [
        (number, separator, next(split_cells([line], separator))[1])
        for number, line in enumerate(top, 1)
        for separator in SEPARATORS
        if line.strip()
    ]
    if not readings:
        raise InputError("The file is empty.")
    at, separator, header = max(
        readings,
        key=lambda reading: (count_effect_columns(reading[2]), not is_comment(reading[2])),
    )
    if not count_effect_columns(header):  # show the likeliest header in the error
        header = max((reading[2] for reading in readings[: len(SEPARATORS)]), key=len)
    find_columns(as_univariable(header), header)

    rows = _rows(itertools.chain(top[at:], lines), separator, header, at, max_rows)
    if _have_row_names(list(rows.values()), header):
        header = ["", *header]

    width = max(place for place, name in enumerate(header, 1) if name)
    for number, cells in rows.items():
        if len(cells) < width or any(cells[len(header) :]):
            raise InputError(
                f"Line {number} has {len(cells)} cells, but the header on line {at} has {width}. "
                "Correct or remove that line."
            )
    index = pd.Index(list(rows), name="line")
    return pd.DataFrame(
        [cells[:width] for cells in rows.values()], index, header[:width], dtype=str
    )


def _rows(
    lines: Iterable[str], separator: str, header: list[str], at: int, max_rows: int
) -> dict[int, list[str]]:
    """The cells of each row below the header, which is on line `at`, by line number."""
    rows, commented, number = {}, [], at + 1
    for offset, cells in split_cells(lines, separator):
        if at + offset > number and max(c.count(separator) for c in cells) >= len(header) - 1:
            raise InputError(f'A quote (") on line {number} runs on over the next row. Remove it.')
        if any(cells) and cells != header:
            if not is_comment(cells) or header[0] == "#":
                rows[number] = cells
                _check_length(len(rows), max_rows)
            elif len(cells) >= len(header) and all(cells[1:3]):
                commented.append(str(number))
        number = at + offset + 1
    if commented:
        places = ", ".join(commented[:5] + ["..."] * (len(commented) > 5))
        message = f"Left out {len(commented)} rows that start with '#' (line {places})."
        warnings.warn(message, ExclusionWarning, stacklevel=4)
    return rows


def _check_length(rows: int, max_rows: int) -> None:
    if max_rows == MAX_TABLE_ROWS:
        check_size(rows)
    elif rows > max_rows:
        raise InputError(f"A text table may have {max_rows:,} rows. Save this one as Parquet.")


def is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and cells[0].upper() not in ("#N/A", "#NA")


def _have_row_names(rows: list[list[str]], header: list[str]) -> bool:
    """Whether each row starts with its own name under no heading, as R's write.table has it."""
    starts_with_effect = count_effect_columns(header[:1])
    names = {
        name
        for name, *cells in rows
        if len(cells) == len(header)
        and (name.isdigit() or name == cells[0] or (starts_with_effect and name[:1].isalpha()))
    }
    return len(names) == len(rows) and any(cells[-1] for cells in rows)


def _with_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert the numeric columns. The effects show which decimal mark the file uses."""
    columns = find_columns(as_univariable(frame.columns))
    effects = [at for field in EFFECTS for at in columns[field] if at < frame.shape[1]]
    cells = "\n".join(frame.iloc[:, effects].to_numpy().ravel())
    uses_comma = bool(re.search(r"\d,\d", cells)) and not re.search(r"\.\d", cells)
    decimal, grouping = (",", ". '") if uses_comma else (".", ", '")
    grouped = rf"\d{{1,3}}([{grouping}\xa0\u202f]\d{{3}})+({re.escape(decimal)}\d*)?"
    sizes = [at for field in (*SAMPLE_SIZES, "n") for at in columns.get(field, ())]
    sizes += [at for at, name in enumerate(frame.columns) if is_of_an_exposure(name, "samplesize")]

    labels = {columns[field][0] for field in LABELS if field in columns}
    for place in set(range(frame.shape[1])) - labels:
        text = frame.iloc[:, place]
        if place in sizes:
            if (unclear := text.str.fullmatch(rf"\d{{1,3}}{re.escape(decimal)}\d{{3}}")).any():
                raise InputError(
                    f"The sample size {text[unclear].iloc[0]} on line {text.index[unclear][0]} "
                    "could be a decimal or thousands. Write it as a plain whole number."
                )
            digits = text.str.replace(f"[{grouping}\xa0\u202f]", "", regex=True)
            text = text.mask(text.map(lambda cell: bool(re.fullmatch(grouped, cell))), digits)
        text = text.str.replace(rf"(\d){re.escape(decimal)}(\d)", r"\1.\2", regex=True)
        missing = text.isin(("", "NA"))
        try:
            frame.isetitem(place, text.mask(missing, "nan").to_numpy(object).astype(float))
        except ValueError:
            if place in sizes or place in effects or is_of_an_exposure(frame.columns[place]):
                frame.isetitem(place, text.array)
    return frame
