"""lhcMR's files, which give a few numbers for each SNP."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mrjax.core.checks import InputError, name_rows
from mrjax.core.columns import plain
from mrjax.gwas.identity import chromosomes
from mrjax.gwas.layouts import NAMES
from mrjax.gwas.parsing.cells import Batch, numbers, text
from mrjax.gwas.parsing.delimited import DelimitedTable
from mrjax.gwas.parsing.opened import errors_naming
from mrjax.gwas.parsing.request import listed

_IDENTITY = {"SNP": NAMES["snp"], "chr": NAMES["chrom"], "pos": NAMES["pos"]}
_WHOLE = ("pos", "m_local")


def read_ld_file(path: str | os.PathLike[str], wanted: Sequence[str]) -> pd.DataFrame:
    """The columns SNP and `wanted`, which must be positive; chr and pos too if it has both."""
    names = {field: own.split() for field, own in _IDENTITY.items()}
    names |= {field: [plain(field)] for field in wanted}

    def find(header: Sequence[str]) -> dict[str, int]:
        titles = list(map(plain, header))
        found = {field: [n for n in own if n in titles] for field, own in names.items()}
        return {field: titles.index(own[0]) for field, own in found.items() if own}

    with errors_naming(str(path)):
        source = DelimitedTable(Path(path).expanduser(), lambda header: len(find(header)))
        places = find(source.header)
        if absent := [field for field in ("SNP", *wanted) if field not in places]:
            raise InputError(f"It has no column {listed(absent)}, only {listed(source.header)}.")
        if not {"chr", "pos"} <= places.keys():
            places = {field: places[field] for field in ("SNP", *wanted)}
        pieces = [_as_frame(parse(), places) for parse in source.pieces(list(places.values()))]
        if not pieces:
            raise InputError("It has a header but no rows.")
        table = pd.concat(pieces).dropna(how="all", ignore_index=True)
        for field in wanted:
            if (bad := ~(table[field] > 0).to_numpy()).any():
                rows = name_rows(bad, table["SNP"].fillna("unnamed").array)
                raise InputError(f"{field} must be a positive number, but is not in {rows}.")
    return table.astype({"chr": "category"}) if "chr" in table else table


def _as_frame(batch: Batch, places: dict[str, int]) -> pd.DataFrame:
    def column(field: str) -> object:
        cells = batch.column(str(places[field]))
        if field in ("SNP", "chr"):
            return pd.array(
                text(cells) if field == "SNP" else chromosomes(cells), "string[pyarrow]"
            )
        if field == "m_local" and pc.match_substring_regex(cells, r"^\d\d?\.\d{3}$").true_count:
            raise InputError("m_local may have decimals or thousands. Write plain whole numbers.")
        values = numbers(cells, decimal_comma=field not in _WHOLE, whole=field in _WHOLE)
        return np.where(values % 1 == 0, values, np.nan) if field == "pos" else values

    return pd.DataFrame({field: column(field) for field in places})
