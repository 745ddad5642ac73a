"""Each SNP's local LD as LHC-MR describes it: read from lhcMR's files, or measured in a panel."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.core.checks import InputError, listed, name_rows
from mrjax.gwas.harmonised import SEPARATORS, split_cells
from mrjax.gwas.panel import Panel, PanelSource, Rows, as_panel

File = str | os.PathLike[str]

_NAMES = ("rsid", "snp", "rs", "snpid", "snp_id", "rs_number", "markername", "id", "predictor")
_LONGEST_HEADER = 100_000
_RUN = 2000  # of a panel's variants; a SNP's neighbours are its own run and the two beside it
_LEAST_FREQUENCY = 0.01
_FEWEST_PEOPLE = 50


def read_local_ld(rho: File, ld_scores: File | None = None) -> pd.DataFrame:
    """The columns SNP, tagged and sd, from lhcMR's file of piK, sigK and m_local.

    With its file of LD scores there is also that file's `weight`, for the SNPs that both have.
    """
    local = _read(rho, ("pik", "sigk", "m_local"))
    if (local["pik"] > 1).any():
        raise InputError(f"{rho}: piK is a share of the neighbours, and cannot be above 1.")
    tagged = local["pik"] * local["m_local"]
    table = pd.DataFrame({"SNP": local["SNP"], "tagged": tagged, "sd": local["sigk"]})
    if ld_scores is None:
        return table
    weights = _read(ld_scores, ("weight",))
    places = find_names(table["SNP"], weights["SNP"])
    return table.assign(weight=weights["weight"].to_numpy()[places])[places >= 0]


def measure_local_ld(panel: PanelSource, snps: "pd.Series[str] | None" = None) -> pd.DataFrame:
    """The columns SNP, tagged and sd for the panel's common variants, or those among `snps`.

    The sums of r² and r⁴ over a SNP's neighbours, less what chance adds to them, are matched to
    their expectations a l² and 3 a l⁴. `attrs["panel_snps"]` counts all the common variants.
    """
    panel = as_panel(panel)
    if panel.people < _FEWEST_PEOPLE:
        raise InputError(f"{panel.name}: local LD needs {_FEWEST_PEOPLE} founders or more.")
    is_wanted = (
        np.ones(len(panel.names), bool) if snps is None else find_names(panel.names, snps) >= 0
    )
    pieces, common, chance = [], 0, 1 / (panel.people - 1)
    for rows, own, neighbours in _runs(panel):
        common += len(rows)
        squares = np.square(own[is_wanted[rows]] @ neighbours.T)
        fourth = np.einsum("ij,ij->i", squares, squares)
        second = np.maximum((squares.sum(axis=1) - chance * len(neighbours)) / (1 - chance), 1)
        fourth -= chance * (6 * (second - fourth) + 3 * chance * len(neighbours))
        variance = np.clip(fourth, 1, second).astype(float) / (3 * second)
        columns = {"tagged": second / variance, "sd": np.sqrt(variance)}
        pieces.append(pd.DataFrame(columns, rows[is_wanted[rows]]))
    table = pd.concat(pieces)
    table.insert(0, "SNP", panel.names.iloc[table.index])
    table.attrs["panel_snps"] = common
    return table.reset_index(drop=True)


def find_names(names: "pd.Series[str]", among: "pd.Series[str]") -> Rows:
    """Each name's first place in `among`, whatever its case, or −1."""
    import pyarrow as pa  # keeps pyarrow out of `import mrjax`
    import pyarrow.compute as pc

    wanted, known = (pc.ascii_lower(pa.array(one, pa.large_string())) for one in (names, among))
    return np.asarray(pc.index_in(wanted, known, skip_nulls=True).fill_null(-1), np.int64)


def _runs(panel: Panel) -> Iterator[tuple[Rows, NDArray[np.float32], NDArray[np.float32]]]:
    """The common variants of each run: their rows, their genotypes and all their neighbours'."""
    for chromosome in panel.chromosomes():
        window: list[tuple[Rows, NDArray[np.float32]]] = []
        for start in range(0, len(chromosome) + _RUN, _RUN):  # one more, which is empty
            rows = chromosome[start : start + _RUN]
            frequencies, genotypes = panel.normalised(rows)
            is_common = np.minimum(frequencies, 1 - frequencies) >= _LEAST_FREQUENCY
            window = [*window[-2:], (rows[is_common], genotypes[is_common])]
            if len(window) > 1:
                yield *window[-2], np.concatenate([part for _, part in window])


def _read(path: File, numbers: tuple[str, ...]) -> pd.DataFrame:
    """The SNPs' names and these columns, which must be positive, from a delimited file."""
    from xopen import xopen

    try:
        with xopen(Path(path).expanduser(), "rt", encoding="utf-8-sig") as file:
            header = file.readline(_LONGEST_HEADER)
            separator = max(SEPARATORS, key=header.count)
            titles = [title.lower() for title in next(split_cells([header], separator))[1]]
            name = next((title for title in _NAMES if title in titles), "rsid")
            if absent := [title for title in (name, *numbers) if title not in titles]:
                raise ValueError(f"it has no column {listed(absent)}, only {listed(titles)}")
            kinds = {titles.index(title): "float64" for title in numbers}
            table = pd.read_csv(
                file,
                sep=r"\s+" if separator == " " else separator,
                header=None,
                usecols=[titles.index(name), *kinds],
                dtype=kinds | {titles.index(name): "string[pyarrow]"},
            )
    except (OSError, EOFError, ValueError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: not a readable LD file of lhcMR's: {reason}.") from None
    table = table.rename(columns=lambda at: "SNP" if titles[at] == name else titles[at])
    for title in numbers:
        if (bad := ~np.isfinite(table[title].where(table[title] > 0).to_numpy())).any():
            rows = name_rows(bad, table["SNP"].fillna("unnamed").array)
            raise InputError(f"{path}: {title} must be a positive number, but is not in {rows}.")
    return table
