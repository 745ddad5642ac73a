"""From the GWAS of several exposures and an outcome to one independent, harmonised SNP set."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from mrjax.core.checks import InputError
from mrjax.gwas.alleles import other_strand
from mrjax.gwas.candidates import Candidate, as_candidates, fate_table, in_use
from mrjax.gwas.fates import Fate
from mrjax.gwas.harmonising import rescaling_note
from mrjax.gwas.instruments import Instruments, Rules, Search, open_panel
from mrjax.gwas.panel import Panel, PanelSource
from mrjax.gwas.reading import Gwas, Source
from mrjax.gwas.variants import Catalogue, as_gwas

_FIRST = "exposure"  # the role of the exposure whose alleles and positions are reported
_COLUMNS = {"beta": "beta", "se": "se", "n": "samplesize"}
_SHARED = ["effect_allele.exposure", "other_allele.exposure", "eaf.exposure"]


def choose_pooled_instruments(
    exposures: Mapping[str, Source | Gwas],
    outcome: Source | Gwas,
    ld: PanelSource | None,
    rules: Rules,
) -> Instruments:
    """Variants that reach the threshold for any exposure, and can be aligned in every GWAS.

    They are clumped together by their largest |z|, so a locus whose best variant is missing
    somewhere keeps its next best. There are no proxies.
    """
    titles = [f"exposure.{name}" for name in exposures]
    roles = dict(zip([_FIRST, *titles[1:]], exposures, strict=True))
    sources = {role: as_gwas(exposures[name], "exposure") for role, name in roles.items()}
    sources["outcome"] = as_gwas(outcome, "outcome")
    panel = open_panel(ld, rules)
    search = _PooledSearch(sources, panel, replace(rules, proxies=False), roles)
    variants = search.table(search.run())
    renamed = dict(zip([*titles, "outcome"], sources, strict=True))
    return Instruments(
        variants,
        {title: sources[role] for title, role in renamed.items()},
        {title: search.facts[role] for title, role in renamed.items()},
        panel,
        list(dict.fromkeys(search.notes)),
    )


class _PooledSearch(Search):
    def __init__(
        self, sources: dict[str, Gwas], panel: Panel | None, rules: Rules, exposures: dict[str, str]
    ) -> None:
        super().__init__(sources, panel, rules)
        self.exposures = exposures  # the name of each role
        self.strongest: dict[Candidate, str] = {}  # the role in which each was selected
        self.effects: dict[str, dict[Candidate, tuple[float, ...]]] = {}

    def select(self) -> list[Candidate]:
        pooled: list[Candidate] = []
        for role in self.exposures:
            hits = self.hits(role)
            added = as_candidates(hits.variants, hits.title)
            if not added:
                self.notes.append(f"{hits.name} has no p below {self.rules.p_threshold:g}.")
            pooled = _strongest_of_each([*pooled, *added])
            self.strongest = {c: self.strongest.get(c, role) for c in pooled}
        if not pooled:
            raise InputError(
                f"No variant has p below {self.rules.p_threshold:g} for any exposure. "
                "Check the p-values, or raise --p-threshold."
            )

        def build(candidate: Candidate) -> str:
            return self.facts[self.strongest[candidate]].build or ""

        foreign = sorted((c for c in pooled if self.strongest[c] != _FIRST), key=build)
        for own, group in itertools.groupby(foreign, build):
            source = Catalogue([], "the other exposures", "their GWAS", len(foreign), own or None)
            self.carry_to_exposure(list(group), source, is_selection=False)
        pooled = _strongest_of_each(pooled)  # the files may have named one variant differently
        for role in list(self.exposures)[1:]:
            self.align(self.remaining(pooled), role)
        return pooled

    def align(self, sought: list[Candidate], role: str) -> None:
        """Find one more exposure's effects, for the first exposure's alleles."""
        rows = [candidate.exposure for candidate in sought]
        source = Catalogue.about(self.facts[_FIRST], _FIRST)._replace(variants=rows)
        in_panel = self.panel.identify(source)[1] if self.panel else []
        _, found, matching = self.find(sought, source, in_panel, role)
        self.effects[role] = {}
        for candidate, one in zip(sought, matching.matches, strict=True):
            if one.sign:
                row = found.variants[one.row]
                self.effects[role][candidate] = one.sign * row.beta, row.se, row.n
            else:
                fate = Fate.NOT_IN_EXPOSURE if one.fate is Fate.NOT_IN_OUTCOME else one.fate
                candidate.drop(fate, f"{self.exposures[role]}: {one.reason}")
        self.note_losses(sought, Fate.NOT_IN_EXPOSURE, found.name)

    def table(self, candidates: list[Candidate]) -> pd.DataFrame:
        scales = self.scales(candidates)
        table = fate_table(candidates)
        self.effects[_FIRST] = {
            c: (c.exposure.beta, c.exposure.se, c.exposure.n) for c in candidates
        }
        parts = []
        for role, name in self.exposures.items():
            rows = [self.effects[role].get(c, (math.nan,) * 3) for c in candidates]
            parts.append(
                pd.DataFrame(rows, columns=[f"{c}.exposure.{name}" for c in _COLUMNS.values()])
            )
            parts[-1].iloc[:, :2] = parts[-1].iloc[:, :2].mul(scales.get(role, 1), axis=0)
        outcome = ["beta.outcome", "se.outcome"]
        table[outcome] = table[outcome].mul(scales.get("outcome", 1), axis=0)
        table.insert(6, "selected_for", [self.exposures[self.strongest[c]] for c in candidates])
        unused = [
            c for c in table.columns if c.endswith((".exposure", ".selection")) and c not in _SHARED
        ]
        return pd.concat([table.drop(columns=[*unused, "proxy", "proxy_r2"]), *parts], axis=1)

    def scales(self, candidates: list[Candidate]) -> dict[str, "pd.Series[float]"]:
        """Factors that make effects per allele, for files of z-scores that still need it."""
        pending = [role for role, facts in self.facts.items() if not facts.per_allele]
        if len(pending) == len(self.facts):
            return {}
        if not {_FIRST, "outcome"} <= set(pending):  # those two are on one scale already
            pending = [role for role in pending if role not in (_FIRST, "outcome")]
        eaf = pd.Series([candidate.frequency for candidate in candidates])
        for role in pending:
            self.notes.append(rescaling_note(self.facts[role]))
            for candidate in in_use(itertools.compress(candidates, eaf.isna())):
                candidate.drop(Fate.MISSING_VALUE, "an effect per allele from z needs a frequency")
        self.remaining(candidates)
        return dict.fromkeys(pending, (2 * eaf * (1 - eaf)) ** -0.5)


def _strongest_of_each(candidates: Iterable[Candidate]) -> list[Candidate]:
    best: dict[object, Candidate] = {}
    for candidate in sorted(candidates, key=lambda c: (not c.is_used, -c.priority)):
        row = candidate.exposure
        name, alleles = row.name.lower() or id(candidate), frozenset(row.alleles)
        if candidate.is_used or (name, frozenset(map(other_strand, alleles))) not in best:
            best.setdefault((name, alleles), candidate)
    return list(best.values())
