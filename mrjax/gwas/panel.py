"""A local reference panel in PLINK 1 format, and LD within it."""

import copy
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.core.checks import InputError
from mrjax.gwas.alleles import check_action
from mrjax.gwas.fates import Fate, warn_of
from mrjax.gwas.linkage import Bits, Floats, genotype_tables, haplotype_r, pack
from mrjax.gwas.matching import Matching, match, some
from mrjax.gwas.reading import Gwas, Source
from mrjax.gwas.variants import Catalogue, Variant, read_candidates

Rows = NDArray[np.int64]

MAX_MATRIX = 10_000
_SUFFIXES = (".bed", ".bim", ".fam")
_GENOTYPES_AT_ONCE = 2**24


class Panel:
    """The files PREFIX.bed, .bim and .fam. As in PLINK, LD comes from the founders alone."""

    def __init__(self, prefix: str | os.PathLike[str]) -> None:
        from mrjax.gwas.parsing.bim import read_bim

        path = Path(prefix).expanduser()
        stem = path.with_suffix("") if path.suffix in _SUFFIXES else path
        self.name = str(stem)
        self.files = bed, bim, fam = [Path(f"{stem}{suffix}") for suffix in _SUFFIXES]
        for file in self.files:
            if not file.is_file():
                raise InputError(
                    f"{file}: there is no such file. An LD panel is the three PLINK 1 files "
                    "PREFIX.bed, PREFIX.bim and PREFIX.fam; give their PREFIX."
                )
        try:
            reading = bim
            self._bim = read_bim(bim)
            reading = fam
            people = pd.read_csv(fam, sep=r"\s+", header=None, dtype=str, na_filter=False)
            if people.shape[1] < 6 or (people[5] == "").any():
                raise ValueError("each line needs six fields")
            reading = bed
            self._bed = bed.resolve(), len(people), len(self._bim)
            _reader.__wrapped__(*self._bed)
        except (OSError, ValueError) as error:
            raise InputError(f"{reading}: not a readable PLINK 1 file ({error}).") from None
        if bed.stat().st_size != 3 + len(self._bim) * -(-len(people) // 4):
            raise InputError(
                f"{bed}: its size does not fit {len(self._bim):,} variants and {len(people):,} "
                "people. It is truncated, or belongs to other .bim and .fam files."
            )
        self._founders = np.flatnonzero((people[[2, 3]] == "0").all(axis=1))
        if len(self._founders) < 2:
            raise InputError(f"{fam}: LD needs founders, whose two parents are both given as 0.")
        self._males = pack((people[4] == "1").to_numpy(bool)[self._founders])
        self.positions: Rows = self._bim["pos"].to_numpy()
        self._bed_rows = np.arange(len(self._bim), dtype=np.int32)

    @property
    def people(self) -> int:
        return len(self._founders)

    @property
    def names(self) -> "pd.Series[str]":
        return self._bim["snp"]

    @property
    def chroms(self) -> "pd.Series[str]":
        return self._bim["chrom"]

    def chromosomes(self) -> Iterator[Rows]:
        """The rows of each chromosome, in order of position."""
        for _, rows in self._bim.groupby("chrom", observed=True)["pos"]:
            yield rows.sort_values(kind="stable").index.to_numpy()

    def __repr__(self) -> str:
        return f"Panel({self.name!r}: {len(self._bim):,} variants, {self.people:,} founders)"

    def sites(self, rows: Rows) -> Iterator[tuple[str, int]]:
        return zip(self.chroms.iloc[rows], self.positions[rows].tolist(), strict=True)

    def variants(self, rows: Rows) -> Catalogue:
        """The rows as variants of no effect, whose effect allele is the one that is counted."""
        columns = [self._bim[name].iloc[rows].tolist() for name in self._bim]
        frequencies = [f for block in self._blocks(rows) for f in _frequencies(block).tolist()]
        variants = [
            Variant(snp * (snp != "."), chrom, pos, _allele(a1), _allele(a2), eaf, 0.0, 1.0)
            for chrom, snp, pos, a1, a2, eaf in zip(*columns, frequencies, strict=True)
        ]
        return self.catalogue(variants)

    def catalogue(self, variants: list[Variant]) -> Catalogue:
        return Catalogue(variants, f"{self.name}.bim", "the LD panel", self._bed[-1])

    def rows_like(self, wanted: Sequence[Variant]) -> Rows:
        """The rows that share an ID or a position with one of `wanted`."""
        ids = {name for variant in wanted for name in variant.ids}
        is_named = self._bim["snp"].isin(ids).to_numpy()
        sites = {variant.site for variant in wanted if variant.site}
        level = np.flatnonzero(np.isin(self.positions, [pos for _, pos in sites]))
        placed = level[np.array([site in sites for site in self.sites(level)], bool)]
        return np.union1d(np.flatnonzero(is_named), placed)

    def excerpt(self, rows: Rows) -> "Panel":
        """A panel of these rows alone, numbered from 0, which is small enough to pass around."""
        part = copy.copy(self)
        part._bim = self._bim.iloc[rows].reset_index(drop=True)
        for name in part._bim.select_dtypes("category"):
            part._bim[name] = part._bim[name].cat.remove_unused_categories()
        part.positions, part._bed_rows = self.positions[rows], self._bed_rows[rows]
        return part

    def linked(self, rows: Rows, r2: float, kb: float) -> Rows:
        """`rows`, with every row less than `kb` from one of them at an r² of at least `r2`."""
        found, chroms = [rows], self.chroms
        for chrom in chroms.iloc[rows].unique():
            line = np.flatnonzero((chroms == chrom).to_numpy())
            line = line[np.argsort(self.positions[line], kind="stable")]
            places, positions = np.flatnonzero(np.isin(line, rows)), self.positions[line]
            starts = np.searchsorted(positions, positions[places] - 1000 * kb, "right")
            ends = np.searchsorted(positions, positions[places] + 1000 * kb, "left")
            first, bits = 0, self.bits(line[:0])
            for place, start, end in zip(places, starts, ends, strict=True):
                if end > first + len(bits):  # twice the window, which the next rows will share
                    first, bits = start, self.bits(line[start : 2 * end - start])
                r = self.haplotype_r(bits[place - first], bits[start - first : end - first], chrom)
                found.append(line[start:end][r**2 >= r2 * (1 - 1e-8)])
        return np.unique(np.concatenate(found))

    def locate(self, wanted: Catalogue, action: int) -> tuple[Matching, list[Variant]]:
        """Each variant's row, signed for the counted allele, and the panel's version of it."""
        rows = self.rows_like(wanted.variants)
        found = self.variants(rows)
        matches, notes = match(wanted, found, action, Fate.NOT_IN_PANEL)
        versions = [found.variants[one.row] if one.sign else Variant() for one in matches]
        for at, (one, version) in enumerate(zip(matches, versions, strict=True)):
            if one.sign and not 0 < version.eaf < 1:
                one = one._replace(sign=0, reason="it does not vary in the LD panel")
            elif one.sign and not version.site:
                one = one._replace(sign=0, reason="it has no position in the LD panel")
            elif not one.sign and one.row >= 0:
                one = one._replace(reason=f"against the LD panel, {one.reason}")
            matches[at] = one._replace(row=int(rows[one.row]) if one.row >= 0 else -1)
        return Matching(matches, notes), versions

    def identify(self, wanted: Catalogue) -> tuple[Matching, list[Variant]]:
        """`locate` where the sign does not matter, and so neither do frequencies."""
        variants = [variant._replace(eaf=np.nan) for variant in wanted.variants]
        return self.locate(wanted._replace(variants=variants), action=1)

    def near(self, row: int, kb: float) -> Rows:
        """The other rows on the same chromosome that are less than `kb` away."""
        centre, chrom = self.positions[row], self.chroms.cat.codes.to_numpy()
        is_near = (self.positions > centre - 1000 * kb) & (self.positions < centre + 1000 * kb)
        rows = np.flatnonzero(is_near & (chrom == chrom[row]))
        return np.asarray(rows[rows != row])

    def within(self, chrom: str, start: int, end: int) -> Rows:
        is_level = (self.positions >= start) & (self.positions <= end)
        return np.flatnonzero(is_level & (self.chroms == chrom).to_numpy())

    def bits(self, rows: Rows) -> Bits:
        """For each row, who has 0, 1 and 2 copies of the counted allele."""
        copies = np.arange(3, dtype=np.int8)[:, None]
        return np.concatenate([pack(block[:, None] == copies) for block in self._blocks(rows)])

    def haplotype_r(self, one: Bits, others: Bits, chrom: str) -> Floats:
        tables = genotype_tables(one, others)
        if chrom == "X":  # a man's one copy is stored as two
            tables -= genotype_tables(one & self._males, others) / 2
        return haplotype_r(tables)

    def genotype_r(self, rows: Rows) -> Floats:
        """Pearson correlations of the allele counts, each among the people who have both."""
        counts = np.concatenate(list(self._blocks(rows)))
        known, x = (counts >= 0).astype(float), np.maximum(counts, 0).astype(float)
        people, sums = known @ known.T, x @ known.T
        spread = people * (x**2 @ known.T) - sums**2
        scale = np.sqrt(spread * spread.T)
        return np.asarray((people * (x @ x.T) - sums * sums.T) / np.where(scale, scale, np.nan))

    def imputed_r(self, rows: Rows, signs: Rows) -> Floats:
        """Signed correlations with missing counts at their means, so positive semi-definite."""
        counts = np.concatenate(list(self._blocks(rows)))
        means, r = 2 * _frequencies(counts)[:, None], np.zeros((len(rows), len(rows)))
        for part in np.array_split(counts, 1 + counts.size // _GENOTYPES_AT_ONCE, axis=1):
            centred = np.where(part < 0, 0, part - means)
            r += centred @ centred.T
        scale = signs / np.sqrt(np.where(r.diagonal(), r.diagonal(), 1))
        r *= np.outer(scale, scale)
        np.fill_diagonal(r, 1)
        return r

    def normalised(self, rows: Rows) -> tuple[Floats, NDArray[np.float32]]:
        """Frequencies, and counts scaled so that their products sum to `imputed_r`'s values."""
        counts = np.concatenate(list(self._blocks(rows)))
        frequencies = _frequencies(counts)
        centred = np.where(counts < 0, 0, counts - 2 * frequencies[:, None].astype(np.float32))
        lengths = np.linalg.norm(centred, axis=1, keepdims=True)
        return frequencies, np.asarray(centred / np.where(lengths, lengths, 1), np.float32)

    def _blocks(self, rows: Rows) -> Iterator[NDArray[np.int8]]:
        """Allele counts, a variant to a row and negative where missing, in bounded pieces."""
        step = max(1, _GENOTYPES_AT_ONCE // self.people)
        for start in range(0, max(len(rows), 1), step):
            index = np.s_[self._founders, self._bed_rows[rows[start : start + step]]]
            counts = _reader(*self._bed).read(index, dtype="int8", order="F")
            yield np.asarray(counts.T, np.int8)


PanelSource = Panel | str | os.PathLike[str]


def as_panel(panel: PanelSource) -> Panel:
    return panel if isinstance(panel, Panel) else Panel(panel)


def ld_matrix(variants: Source | Gwas, panel: PanelSource, *, action: int = 2) -> pd.DataFrame:
    """Correlations between counts of the variants' effect alleles, labelled and ordered as given.

    `variants` is a GWAS table, or a harmonised one, whose exposure side is read. A variant that the
    panel lacks, or whose sign `action` cannot settle (see `harmonise`), is an error.
    """
    check_action(action)
    wanted = Catalogue.of(read_candidates(variants))
    if not 0 < len(wanted.variants) <= MAX_MATRIX:
        raise InputError(f"{wanted.name}: an LD matrix needs from 1 to {MAX_MATRIX:,} variants.")
    panel = as_panel(panel)
    (matches, notes), _ = panel.locate(wanted, action)
    names = [variant.name for variant in wanted.variants]
    if lost := [f"{n} ({m.reason})" for n, m in zip(names, matches, strict=True) if not m.sign]:
        raise InputError(
            f"There is no signed LD for {some(lost)}. Remove these variants; for palindromes that "
            "are on the panel's strand, action=1 will do."
        )
    warn_of(notes)
    signs = np.array([one.sign for one in matches])
    r = panel.genotype_r(np.array([one.row for one in matches]))
    return pd.DataFrame(r * np.outer(signs, signs), names, names)


@functools.lru_cache(maxsize=2)
def _reader(bed: Path, people: int, variants: int) -> Any:
    """It holds an index of every variant, so a panel's excerpts must not each carry a copy."""
    from bed_reader import open_bed

    return open_bed(bed, people, variants)


def _allele(letters: str) -> str:
    return "" if letters in ("0", ".") else letters.upper()


def _frequencies(counts: NDArray[np.int8]) -> Floats:
    people = (counts >= 0).sum(axis=1)
    return np.asarray(np.maximum(counts, 0).sum(axis=1) / np.where(people, 2 * people, np.nan))
