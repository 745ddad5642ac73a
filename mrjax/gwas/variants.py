"""The rows of a standard table, as records that can be compared one by one."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from mrjax.gwas.reading import Extract, Gwas, GwasFacts, Source

MAX_CANDIDATES = 1_000_000

SPELLS_A_POSITION = re.compile(r"(chr)?(\d{1,2}|x|y|mt?)[:_]\d+", re.IGNORECASE)


class Variant(NamedTuple):
    """One association. Absent text is "", an absent position 0 and an absent number NaN."""

    snp: str = ""
    chrom: str = ""
    pos: int = 0
    effect_allele: str = ""
    other_allele: str = ""
    eaf: float = math.nan
    beta: float = math.nan
    se: float = math.nan
    neg_log10_p: float = math.nan
    n: float = math.nan
    n_cases: float = math.nan
    n_controls: float = math.nan
    other_ids: str = ""
    problem: str = ""

    @property
    def name(self) -> str:
        if self.snp or not self.site:
            return self.snp
        return ":".join([self.chrom, str(self.pos), *sorted(filter(None, self.alleles))])

    @property
    def ids(self) -> list[str]:
        if not self.other_ids:
            return [self.snp] if self.snp else []
        return [name for name in (self.snp, *self.other_ids.split(",")) if name]

    @property
    def site(self) -> tuple[str, int] | None:
        return (self.chrom, self.pos) if self.chrom not in ("", "0") and self.pos > 0 else None

    @property
    def handles(self) -> list[object]:
        """What another source's row may share with it."""
        site = self.site
        return [*map(str.lower, self.ids), site] if site else [*map(str.lower, self.ids)]

    @property
    def alleles(self) -> tuple[str, str]:
        return self.effect_allele, self.other_allele

    def also_named(self, name: str) -> "Variant":
        if not name or name in self.ids:
            return self
        first, *others = *self.ids, name
        return self._replace(snp=first, other_ids=",".join(others))

    @property
    def strength(self) -> float:
        """|z|, and −1 if there is none."""
        return -1 if self.fault else abs(self.beta / self.se)

    @property
    def fault(self) -> str:
        """Why the effect cannot be used, or ""."""
        if math.isfinite(self.beta) and 0 < self.se < math.inf:
            return ""
        if self.problem:
            return self.problem.rstrip(".")
        return "se is missing or not above 0" if math.isfinite(self.beta) else "beta is missing"


class Catalogue(NamedTuple):
    """Variants drawn from one source, with what matching needs to know about the whole of it."""

    variants: list[Variant]
    name: str  # of the file, for errors and notes
    title: str  # of its role, for a variant's reason
    rows: int
    build: str | None = None
    assumption: str = ""  # about its effect allele

    @classmethod
    def of(cls, extract: Extract, role: str = "given") -> "Catalogue":
        return cls.about(extract.facts, role)._replace(variants=as_variants(extract.table))

    @classmethod
    def about(cls, facts: GwasFacts, role: str) -> "Catalogue":
        return cls([], facts.name, f"the {role} GWAS", facts.rows, facts.build, facts.assumption)


def as_variants(table: pd.DataFrame) -> list[Variant]:
    columns: list[list[Any]] = [
        table[field].astype(object).where(table[field].notna(), absent).tolist()
        if field in table
        else [absent] * len(table)
        for field, absent in Variant._field_defaults.items()
    ]
    return list(map(Variant._make, zip(*columns, strict=True)))


def as_gwas(source: Source | Gwas, role: str | None = None) -> Gwas:
    if isinstance(source, Gwas):
        return source
    is_frame = isinstance(source, pd.DataFrame)
    return Gwas(source, role=role, name=f"the {role or 'given'} table" if is_frame else None)


def read_candidates(source: Source | Gwas, p_threshold: float | None = None) -> Extract:
    """The rows that reach `p_threshold`, or all; of a harmonised table, the exposure's side."""
    return as_gwas(source, "exposure").read(p_threshold=p_threshold, limit=MAX_CANDIDATES)


def look_up(gwas: Gwas, wanted: Sequence[Variant]) -> Extract:
    """The rows that share an ID or a position with one of `wanted`."""
    return gwas.read(
        snps={name for variant in wanted for name in variant.ids},
        positions={variant.site for variant in wanted if variant.site},
    )


def notes_of(facts: GwasFacts) -> list[str]:
    return [f"{facts.name}: {note}" for note in facts.notes]


def spells_a_position(name: str) -> bool:
    """Whether an ID, such as 1:12345:A:G, holds for one genome build only."""
    return bool(SPELLS_A_POSITION.match(name))
