"""Each SNP's local LD as LHC-MR describes it: read from lhcMR's files, or measured in a panel."""

import os
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.core.checks import InputError
from mrjax.gwas.panel import Panel, PanelSource, Rows, as_panel

File = str | os.PathLike[str]

_RUN = 2000  # of a panel's variants; a SNP's neighbours are its own run and the two beside it
_LEAST_FREQUENCY = 0.01
_FEWEST_PEOPLE = 50


def read_local_ld(rho: File, ld_scores: File | None = None) -> pd.DataFrame:
    """The columns SNP, tagged and sd, from lhcMR's file of piK, sigK and m_local.

    With its file of LD scores there is also that file's `weight`, for the SNPs that both have.
    The columns chr and pos follow if either file has them.
    """
    from mrjax.gwas.parsing.ld_files import read_ld_file  # keeps pyarrow out of `import mrjax`

    local = read_ld_file(rho, ("piK", "sigK", "m_local"))
    if (local["piK"] > 1).any():
        raise InputError(f"{rho}: piK is a share of the neighbours, and cannot be above 1.")
    tagged = local["piK"] * local["m_local"]
    table = pd.DataFrame({"SNP": local["SNP"], "tagged": tagged, "sd": local["sigK"]})
    table = table.join(local.filter(["chr", "pos"]))
    if ld_scores is None:
        return table
    scores = read_ld_file(ld_scores, ("weight",))
    rows = find_names(table["SNP"], scores["SNP"])
    added = {title: scores[title].array[rows] for title in scores.columns.difference(table.columns)}
    return table.assign(**added)[rows >= 0]


def measure_local_ld(panel: PanelSource, snps: "pd.Series[str] | None" = None) -> pd.DataFrame:
    """SNP, tagged, sd, chr and pos for the panel's common variants, or those among `snps`.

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
    table["chr"], table["pos"] = panel.chroms.iloc[table.index], panel.positions[table.index]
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
