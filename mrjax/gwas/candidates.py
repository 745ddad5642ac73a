"""Candidate instruments on their way through a study, and the table of their fates."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from mrjax.gwas.alleles import aligned_frequency
from mrjax.gwas.fates import Fate
from mrjax.gwas.matching import have_one_effect
from mrjax.gwas.variants import Variant

_PER_TRAIT = {
    "effect_allele": "effect_allele",
    "other_allele": "other_allele",
    "eaf": "eaf",
    "beta": "beta",
    "se": "se",
    "neg_log10_p": "neg_log10_p",
    "n": "samplesize",
    "n_cases": "ncase",
    "n_controls": "ncontrol",
}


@dataclass(slots=True, eq=False)
class Candidate:
    """A variant that is in use until some step drops it."""

    exposure: Variant
    priority: float  # in clumping, the highest comes first
    outcome: Variant = field(default=Variant())  # for the exposure's effect allele
    fate: Fate = Fate.USED
    reason: str = ""
    repeats: int = 1
    selection_neg_log10_p: float = math.nan
    panel_row: int = -1
    panel_eaf: float = math.nan  # of either allele
    lead: str = ""
    lead_r2: float = math.nan
    proxy: str = ""
    proxy_r2: float = math.nan

    @property
    def is_used(self) -> bool:
        return self.fate is Fate.USED

    @property
    def frequency(self) -> float:
        """Of either allele, from the first source that has one."""
        known = (self.exposure.eaf, self.outcome.eaf, self.panel_eaf)
        return next((eaf for eaf in known if 0 < eaf < 1), math.nan)

    @property
    def rank(self) -> tuple[float, float, str, list[str]]:
        """Sorts the strongest first, whatever the order of the rows."""
        row = self.exposure
        stated = 0 if math.isnan(row.neg_log10_p) else row.neg_log10_p
        return -self.priority, -stated, row.name, sorted(row.alleles)

    def drop(self, fate: Fate, reason: str) -> None:
        self.fate, self.reason = fate, reason

    def set_outcome(self, row: Variant, sign: int) -> None:
        self.outcome = row._replace(
            effect_allele=self.exposure.effect_allele,
            other_allele=self.exposure.other_allele,
            beta=sign * row.beta,
            eaf=aligned_frequency(row.eaf, sign),
        )


def as_candidates(variants: Iterable[Variant], source: str) -> list[Candidate]:
    """One candidate for each distinct row; those that are unusable or contradicted are dropped."""
    candidates: list[Candidate] = []
    versions: defaultdict[object, list[Candidate]] = defaultdict(list)
    for row in variants:
        candidate = Candidate(row, row.strength)
        if row.fault:
            candidate.drop(Fate.MISSING_VALUE, f"in {source}, {row.fault}")
        elif not row.name:
            candidate.drop(Fate.MISSING_VALUE, f"in {source}, it has no ID and no position")
        else:
            earlier = versions[row.name.lower(), frozenset(row.alleles)]
            if earlier and _is_repeat(earlier[0].exposure, row):
                earlier[0].repeats += 1
                continue
            earlier.append(candidate)
        candidates.append(candidate)
    for rivals in versions.values():
        for candidate in rivals if len(rivals) > 1 else ():
            candidate.drop(Fate.CONFLICT, f"{source} has {len(rivals)} rows for it that disagree")
    return candidates


def in_use(candidates: Iterable[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.is_used]


def keep_one_per_site(candidates: Iterable[Candidate]) -> None:
    """The alleles of one site are never independent, whatever is assumed of the rest."""
    taken: dict[object, Candidate] = {}
    for candidate in sorted(in_use(candidates), key=lambda candidate: candidate.rank):
        row = candidate.exposure
        keys = [key for key in (row.name.lower(), row.site) if key]
        if rival := next((taken[key] for key in keys if key in taken), None):
            candidate.lead = rival.exposure.name
            alleles = "/".join(rival.exposure.alleles)
            candidate.drop(Fate.SAME_SITE, f"at the same site as {candidate.lead} ({alleles})")
        else:
            taken |= dict.fromkeys(keys, candidate)


def fate_table(candidates: Sequence[Candidate]) -> pd.DataFrame:
    """A row for each candidate, in TwoSampleMR's column names where it has them."""

    def text(cells: Iterable[str]) -> "pd.Series[str]":
        return pd.Series([cell or None for cell in cells], dtype="string")

    columns = {
        "SNP": text(c.exposure.name for c in candidates),
        "chr": text(c.exposure.chrom for c in candidates),
        "pos": pd.Series([c.exposure.pos or None for c in candidates], dtype="Int64"),
        "mr_keep": pd.Series([c.is_used for c in candidates], dtype=bool),
        "fate": text(c.fate.value for c in candidates),
        "reason": text(map(explain, candidates)),
    }
    for trait in ("exposure", "outcome"):
        rows = [getattr(candidate, trait) for candidate in candidates]
        for name, title in _PER_TRAIT.items():
            cells = [getattr(row, name) for row in rows]
            is_text = name.endswith("allele")
            columns[f"{title}.{trait}"] = text(cells) if is_text else pd.Series(cells, dtype=float)
        columns[f"pval.{trait}"] = 10.0 ** -columns[f"neg_log10_p.{trait}"]
    return pd.DataFrame(columns).assign(
        **{"neg_log10_p.selection": [c.selection_neg_log10_p for c in candidates]},
        lead=text(c.lead for c in candidates),
        lead_r2=[c.lead_r2 for c in candidates],
        proxy=text(c.proxy for c in candidates),
        proxy_r2=[c.proxy_r2 for c in candidates],
    )


def explain(candidate: Candidate) -> str:
    times = candidate.repeats
    return candidate.reason + (f"; listed {times} times and counted once" if times > 1 else "")


def _is_repeat(first: Variant, second: Variant) -> bool:
    return have_one_effect(first, second, 1 if first.alleles == second.alleles else -1)
