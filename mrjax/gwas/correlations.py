"""Reading a small matrix of correlations between traits."""

import csv
import os
import re
from pathlib import Path

import pandas as pd

from mrjax.core.checks import InputError
from mrjax.gwas.harmonised import SEPARATORS, split_cells

_MAX_CHARACTERS = 50_000_000
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def read_correlations(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A square table under a header of names, with or without a first column of names."""
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            lines = file.read(_MAX_CHARACTERS).replace("−", "-").splitlines()
        for separator in SEPARATORS:
            rows = ([cell for cell in cells if cell] for _, cells in split_cells(lines, separator))
            if (table := _square([row for row in rows if row])) is not None:
                return table
        reason = "give a header of distinct names, then only a full row of numbers for each name"
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        reason = str(error)
    raise InputError(f"{path}: cannot read the correlations: {reason}.")


def _square(rows: list[list[str]]) -> pd.DataFrame | None:
    """The header is the last row that does not end in a number, or else the first of all."""
    at = max((at for at, row in enumerate(rows) if not _NUMBER.fullmatch(row[-1])), default=0)
    if (size := len(body := rows[at + 1 :])) < 2:
        return None
    names, cells = rows[at][-size:], [row[-size:] for row in body]
    widths = {len(row) for row in body}
    if widths not in ({size}, {size + 1}) or len(rows[at]) not in {size, *widths}:
        return None
    if len(set(names)) < size or not all(_NUMBER.fullmatch(cell) for row in cells for cell in row):
        return None
    firsts = [row[0] for row in body]
    is_named_twice = widths == {size + 1} and sorted(firsts) == sorted(names)
    has_names = is_named_twice or not all(map(_NUMBER.fullmatch, firsts))
    is_counted = any(firsts == list(map(str, range(start, start + size))) for start in (0, 1))
    if widths == {size + 1} and not (has_names or is_counted):  # a row is missing
        return None
    values = [[float(cell.replace(",", ".")) for cell in row] for row in cells]
    return pd.DataFrame(values, firsts if has_names else None, names)
