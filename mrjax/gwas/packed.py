"""A whole GWAS held in a few arrays, at about 70 bytes a row."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrjax.core.checks import check_size
from mrjax.gwas.parsing.cells import Cells, flags
from mrjax.gwas.parsing.scanning import Filter
from mrjax.gwas.reading import Gwas
from mrjax.gwas.variants import SPELLS_A_POSITION, Catalogue, Variant

Integers = NDArray[np.int64]

NUMBERS = ("eaf", "beta", "se", "n")
_POSITION_BITS = 36


class Codebook:
    """Numbers for the chromosomes and the pairs of alleles that two sources have between them."""

    def __init__(self) -> None:
        self.chromosomes: dict[Any, int] = {"": 0}
        self.pairs: dict[Any, int] = {}

    def sites(self, table: pd.DataFrame) -> Integers:
        """One number for a chromosome and position; 0 if either is unknown."""
        places, names = table["chrom"].fillna("").replace("0", "").factorize()
        chrom, pos = (
            _coded(self.chromosomes, names)[places],
            table["pos"].to_numpy(np.int64, na_value=0),
        )
        is_known = (chrom > 0) & (pos > 0) & (pos < 1 << _POSITION_BITS)
        return np.where(is_known, chrom << _POSITION_BITS | pos, 0)

    def alleles(self, table: pd.DataFrame) -> NDArray[np.int32]:
        both = table["effect_allele"].fillna("") + "\t" + table["other_allele"].fillna("")
        places, pairs = both.factorize()
        return np.asarray(_coded(self.pairs, pairs)[places], np.int32)

    def spell_pairs(self) -> list[tuple[str, str]]:
        return [pair.partition("\t")[::2] for pair in self.pairs]

    def in_genome_order(self, sites: Integers) -> Integers:
        """`sites` renumbered to sort as 1, 2, ..., 22, X, the rest, and then the unknown."""
        names = list(self.chromosomes)
        ranked = sorted(names, key=lambda n: (not n, not n.isdigit(), n not in "XY", len(n), n))
        ranks = _coded({name: rank for rank, name in enumerate(ranked)}, names)
        chrom, pos = split_sites(sites)
        return np.asarray(ranks[chrom] << _POSITION_BITS | pos)


def split_sites(sites: Integers) -> tuple[Integers, Integers]:
    return sites >> _POSITION_BITS, sites & ((1 << _POSITION_BITS) - 1)


def _coded(codes: dict[Any, int], values: Iterable[Hashable]) -> Integers:
    return np.array([codes.setdefault(value, len(codes)) for value in values], np.int64)


class PackedGwas:
    """`columns` holds NUMBERS, and whole numbers for each row's name ("key"), site and alleles."""

    def __init__(self, gwas: Gwas, role: str, codebook: Codebook) -> None:
        self.role, self.codebook = role, codebook
        buffers: defaultdict[str, bytearray] = defaultdict(bytearray)  # these grow in place
        names, types = list[Cells](), {}

        def take(table: pd.DataFrame) -> None:
            names.append(pa.table(table[["snp"]])["snp"].cast(pa.large_string()).combine_chunks())
            check_size(sum(map(len, names)), genome_wide=True)
            columns: dict[str, NDArray[Any]] = {
                "key": _keys(names[-1]),
                "site": codebook.sites(table),
                "alleles": codebook.alleles(table),
                **{name: table[name].to_numpy(float) for name in NUMBERS},
            }
            for name, values in columns.items():
                buffers[name] += values.tobytes()
                types[name] = values.dtype

        self.facts = gwas.stream(take, Filter(None, None, None))
        self.names: Cells = pa.concat_arrays(names)
        self.columns: dict[str, NDArray[Any]] = {
            name: np.frombuffer(buffer, types[name]) for name, buffer in buffers.items()
        }
        names.clear()
        pa.default_memory_pool().release_unused()

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column]

    def has_effect(self, rows: Integers | slice) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(self["beta"][rows] + self["se"][rows]))

    def catalogue(self, rows: Integers) -> Catalogue:
        """A few of the rows, as records."""
        chromosomes, pairs = list(self.codebook.chromosomes), self.codebook.spell_pairs()
        columns = (
            *split_sites(self["site"][rows]),
            *(self[c][rows] for c in ("alleles", *NUMBERS[:3])),
        )
        cells = zip(self.names.take(rows).to_pylist(), *(c.tolist() for c in columns), strict=True)
        variants = [
            Variant(
                name or "", chromosomes[chrom], pos, pairs[pair][0], pairs[pair][1], eaf, beta, se
            )
            for name, chrom, pos, pair, eaf, beta, se in cells
        ]
        return Catalogue.about(self.facts, self.role)._replace(variants=variants)


def _keys(names: Cells) -> Integers:
    """An rsID's number, or a negative hash of another name; 0 if it only spells a position."""
    is_rsid = flags(pc.match_substring_regex(names, r"^rs[1-9]\d{0,17}$"))
    keys = np.zeros(len(names), np.int64)
    keys[is_rsid] = pc.utf8_slice_codeunits(names.filter(is_rsid), 2).cast(pa.int64())
    rest = np.flatnonzero(~is_rsid)
    lowered = pc.ascii_lower(names.take(rest))
    is_name = flags(pc.invert(pc.match_substring_regex(lowered, f"^{SPELLS_A_POSITION.pattern}")))
    others = lowered.filter(is_name).to_numpy(zero_copy_only=False)
    keys[rest[is_name]] = ~(pd.util.hash_array(others, categorize=False) >> 1).astype(np.int64)
    return keys
