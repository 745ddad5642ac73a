"""The variants of one gene region: harmonised, thinned, and with their signed LD."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mrjax.core.checks import InputError
from mrjax.core.ld import MAX_SNPS
from mrjax.gwas import clumping
from mrjax.gwas.candidates import Candidate, fate_table, in_use, keep_one_per_site
from mrjax.gwas.fates import Fate
from mrjax.gwas.harmonising import add_outcomes, put_on_one_scale, require_overlap
from mrjax.gwas.instruments import Instruments, Rules, Search, open_sources
from mrjax.gwas.linkage import Floats
from mrjax.gwas.panel import Panel, PanelSource, as_panel
from mrjax.gwas.reading import Gwas, Source
from mrjax.gwas.variants import Catalogue, look_up

CLUMP_R2 = 0.1
DENSE_R2 = 0.95
_MAX_VARIANTS = 50_000
_SPELLING = re.compile(r"\s*(\w+)\s*:\s*(\d[\d,_]{0,14})\s*[-–]\s*(\d[\d,_]{0,14})\s*")


class Region(NamedTuple):
    chrom: str
    start: int
    end: int  # included

    @classmethod
    def parse(cls, text: str) -> Self:
        from mrjax.gwas.identity import chromosome_name

        if found := _SPELLING.fullmatch(str(text)):
            start, end = (int(re.sub("[,_]", "", digits)) for digits in found.groups()[1:])
            if start <= end:
                return cls(chromosome_name(found[1]), start, end)
        raise InputError(
            "region (--region) must be CHROMOSOME:START-END in base pairs, as in "
            f"5:74,500,000-74,800,000; got {text!r}."
        )

    def __str__(self) -> str:
        return f"{self.chrom}:{self.start:,}-{self.end:,}"


class RegionVariants(NamedTuple):
    """The variants gain the columns `in_coloc`, `in_dense_set` and `top_r2`."""

    instruments: Instruments
    ld: Floats  # between the rows whose mr_keep is true
    dense_ld: Floats  # between those in the dense set


def choose_in_region(
    exposure: Source | Gwas,
    outcome: Source | Gwas,
    selection: Source | Gwas | None,
    ld: PanelSource | None,
    rules: Rules,
    region: Region,
) -> RegionVariants:
    """Three sets of the region's variants, for methods that need different ones.

    Colocalisation gets all that can be harmonised. The dense set is those with signed LD, without
    near copies. The instruments are the significant ones, clumped as `rules` say.
    """
    if ld is None or rules.independent:
        raise InputError("A region (--region) needs an LD panel (--ld), and no --independent.")
    panel = as_panel(ld)
    search = _RegionSearch(open_sources(exposure, outcome, selection), panel, rules, region)
    candidates = search.harmonise()
    in_coloc = [candidate.is_used for candidate in candidates]
    signs = search.sign(search.remaining(candidates))
    linked = sorted(search.remaining(candidates), key=lambda candidate: candidate.rank)
    copies = {candidate: replace(candidate) for candidate in linked}
    clumping.thin(list(copies.values()), panel, DENSE_R2, np.inf)
    in_dense = [candidate in copies and copies[candidate].is_used for candidate in candidates]
    search.clump_significant(linked)
    if (most := max(sum(in_dense), len(search.remaining(candidates)))) > MAX_SNPS:
        raise InputError(
            f"{region} has {most:,} distinct variants, and the limit is {MAX_SNPS:,}. Narrow it."
        )

    def matrix(members: Sequence[Candidate]) -> Floats:
        rows = np.array([member.panel_row for member in members])
        return panel.imputed_r(rows, np.array([signs[member] for member in members]))

    bits = panel.bits(np.array([candidate.panel_row for candidate in linked]))
    top_r2 = dict(zip(linked, panel.haplotype_r(bits[0], bits, region.chrom) ** 2, strict=True))
    variants: pd.DataFrame = fate_table(candidates).assign(
        in_coloc=in_coloc, in_dense_set=in_dense, top_r2=[top_r2.get(c, np.nan) for c in candidates]
    )
    notes = list(dict.fromkeys(search.notes))
    return RegionVariants(
        Instruments(variants, search.sources, search.facts, panel, notes),
        matrix(in_use(candidates)),
        matrix([candidate for candidate, kept in zip(candidates, in_dense, strict=True) if kept]),
    )


class _RegionSearch(Search):
    """Every variant in the region is a candidate, and significance is asked for last."""

    panel: Panel

    def __init__(self, sources: dict[str, Gwas], panel: Panel, rules: Rules, region: Region):
        super().__init__(sources, panel, rules)
        self.region = region

    def hits(self, role: str) -> Catalogue:
        """By the file's own positions, or else by the names that the panel has there."""
        gwas = self.sources[role]
        extract = gwas.read(span=self.region, limit=_MAX_VARIANTS)
        if not {"chrom", "pos"} <= extract.facts.columns.keys() and extract.table.empty:
            extract = look_up(gwas, self.panel.variants(self.panel.within(*self.region)).variants)
        if extract.table.empty:
            raise InputError(
                f"{gwas.name} has no variant in {self.region}. Check the region's genome build."
            )
        return self.catalogue(role, extract)

    def passed_over(self, role: str, seen: set[object]) -> list[Candidate]:
        return []

    def harmonise(self) -> list[Candidate]:
        candidates = self.select()
        sought = self.remaining(candidates)
        versions = self.panel.identify(self.listing(sought))[1]
        wanted, found, matching = self.find(sought, self.listing([]), versions, "outcome")
        require_overlap(matching, wanted, found)
        add_outcomes(sought, matching, found)
        self.note_losses(sought, Fate.NOT_IN_OUTCOME, found.name)
        keep_one_per_site(sought)
        for candidate, version in zip(sought, versions, strict=True):
            candidate.panel_eaf = version.eaf
        self.notes += put_on_one_scale(candidates, self.facts["exposure"], self.facts["outcome"])
        return candidates

    def sign(self, candidates: Sequence[Candidate]) -> dict[Candidate, int]:
        """Give each its row in the panel, or drop it. 1 means that the panel counts its allele."""
        wanted = self.listing(candidates)
        matching = self.panel.locate(wanted, self.rules.action)[0]
        require_overlap(matching, wanted, self.panel.catalogue([]))
        self.notes += matching.notes
        for candidate, one in zip(candidates, matching.matches, strict=True):
            candidate.panel_row = one.row
            if not one.sign:
                fate = Fate.AMBIGUOUS if one.fate is Fate.AMBIGUOUS else Fate.NOT_IN_PANEL
                candidate.drop(fate, f"its signed LD is unknown: {one.reason}")
        self.note_losses(candidates, Fate.NOT_IN_PANEL, f"{self.panel.name}.bim")
        return {c: one.sign for c, one in zip(candidates, matching.matches, strict=True)}

    def clump_significant(self, ranked: Sequence[Candidate]) -> None:
        role = "selection" if "selection" in self.sources else "exposure"
        threshold = self.rules.p_threshold
        for one in ranked:
            found = one.selection_neg_log10_p if role == "selection" else one.exposure.neg_log10_p
            if found < -np.log10(threshold) * (1 - 1e-12):
                one.drop(Fate.NOT_SIGNIFICANT, f"p in the {role} GWAS is not below {threshold:g}")
        if not in_use(ranked):
            raise InputError(
                f"{self.sources[role].name}: none of the {len(ranked):,} usable variants in "
                f"{self.region} has p below {threshold:g}. Check it, or raise --p-threshold."
            )
        clumping.thin(in_use(ranked), self.panel, self.rules.clump_r2, self.rules.clump_kb)

    def listing(self, candidates: Sequence[Candidate]) -> Catalogue:
        rows = [candidate.exposure for candidate in candidates]
        return Catalogue.about(self.facts["exposure"], "exposure")._replace(variants=rows)
