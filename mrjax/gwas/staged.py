"""`select_instruments` for many pairs, in stages, so that each file is read only once.

An exposure's search stops where it first needs an outcome, and says which variants it may ask for.
Each outcome is then read for all exposures together, and a copy of each search runs on from there.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mrjax.gwas.candidates import Candidate, in_use
from mrjax.gwas.instruments import Rules, Search
from mrjax.gwas.panel import Panel
from mrjax.gwas.proxies import PROXY_KB
from mrjax.gwas.reading import Extract, Gwas
from mrjax.gwas.variants import Catalogue, Variant, as_variants, notes_of, read_candidates


class Wanted(NamedTuple):
    snps: set[str]
    positions: set[tuple[str, int]]

    def add(self, other: "Wanted") -> None:
        self.snps.update(other.snps)
        self.positions.update(other.positions)


class Excerpt:
    """The rows of an outcome that any exposure may ask for."""

    def __init__(self, outcome: Gwas, wanted: Wanted) -> None:
        extract = outcome.read(snps=sorted(wanted.snps), positions=wanted.positions)
        self.facts, self._whole = extract.facts, Catalogue.of(extract, "outcome")
        self._rows: defaultdict[object, list[int]] = defaultdict(list)
        for at, variant in enumerate(self._whole.variants):
            for key in variant.handles:
                self._rows[key].append(at)

    def look_up(self, wanted: Iterable[Variant]) -> Catalogue:
        rows = {
            at for variant in wanted for key in variant.handles for at in self._rows.get(key, ())
        }
        return self._whole._replace(variants=[self._whole.variants[at] for at in sorted(rows)])


def read_hits(exposure: Gwas, panel: Panel | None, rules: Rules) -> tuple[Extract, list[int]]:
    """An exposure's candidates, and the panel's rows for them and for their possible proxies."""
    extract = read_candidates(exposure, rules.p_threshold)
    if panel is None:
        return extract, []
    rows = panel.rows_like(as_variants(extract.table))
    rows = np.union1d(rows, panel.rows_like(panel.variants(rows).variants))
    return extract, (
        panel.linked(rows, rules.proxy_r2, PROXY_KB) if rules.proxies else rows
    ).tolist()


def prepare(
    hits: Extract, panel_rows: list[int], panel: Panel | None, rules: Rules
) -> tuple[bytes, Wanted]:
    """The search up to its outcome, packed: that is compact, and each pair needs its own copy."""
    search = _StagedSearch(hits, panel and panel.excerpt(np.array(panel_rows, np.int64)), rules)
    candidates, views = search.prepare()
    variants = [candidate.exposure for candidate in in_use(candidates)]
    if search.panel:
        variants += search.panel.variants(np.arange(len(panel_rows))).variants
    wanted = Wanted(
        {name for variant in variants for name in variant.ids},
        {variant.site for variant in variants if variant.site},
    )
    return pickle.dumps((search, candidates, views)), wanted


def instruments(prepared: bytes, outcome: Excerpt) -> tuple[list[Candidate], list[str]]:
    """One pair's instruments, and the notes on it."""
    search, candidates, views = pickle.loads(prepared)
    search.outcome, search.facts["outcome"] = outcome, outcome.facts
    search.notes += notes_of(outcome.facts)
    return in_use(search.complete(candidates, views)), search.notes


class _StagedSearch(Search):
    outcome: Excerpt

    def __init__(self, hits: Extract, panel: Panel | None, rules: Rules) -> None:
        super().__init__({}, panel, rules)
        self._hits = [hits]  # given up once used, and so not packed

    def hits(self, role: str) -> Catalogue:
        return self.catalogue(role, self._hits.pop())

    def passed_over(self, role: str, seen: set[object]) -> list[Candidate]:
        return []

    def look_up(self, role: str, wanted: Sequence[Variant]) -> Catalogue:
        return self.outcome.look_up(wanted)

    def names(self) -> str:
        return " and ".join(facts.name for facts in self.facts.values())
