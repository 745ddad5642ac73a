"""From two GWAS to independent, harmonised instruments."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from mrjax.core.checks import InputError
from mrjax.gwas import clumping
from mrjax.gwas.alleles import check_action
from mrjax.gwas.candidates import Candidate, as_candidates, fate_table, in_use, keep_one_per_site
from mrjax.gwas.fates import Fate, warn_of
from mrjax.gwas.harmonising import (
    add_outcomes,
    borrow_identities,
    put_on_one_scale,
    require_overlap,
)
from mrjax.gwas.matching import Matching, match, some
from mrjax.gwas.panel import Panel, PanelSource, as_panel
from mrjax.gwas.proxies import PROXY_R2, check_proxy_r2, use_proxies
from mrjax.gwas.reading import Extract, Gwas, GwasFacts, Source
from mrjax.gwas.variants import Catalogue, Variant, as_gwas, look_up, notes_of, read_candidates

_LISTED_IN_FULL = 10_000
_SUSPICIOUSLY_NEAR = 250_000
_REPLACEABLE = (Fate.NOT_IN_OUTCOME, Fate.MISSING_VALUE)


@dataclass(frozen=True)
class Rules:
    """How instruments are chosen; see `select_instruments`."""

    p_threshold: float = 5e-8
    independent: bool = False
    clump_r2: float = clumping.CLUMP_R2
    clump_kb: float = clumping.CLUMP_KB
    proxies: bool = True
    proxy_r2: float = PROXY_R2
    action: int = 2
    both_directions: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.p_threshold <= 1:
            raise InputError(
                f"p_threshold (--p-threshold) must lie in (0, 1]; got {self.p_threshold}."
            )
        clumping.check_limits(self.clump_r2, self.clump_kb)
        check_proxy_r2(self.proxy_r2)
        check_action(self.action)


def select_instruments(
    exposure: Source | Gwas,
    outcome: Source | Gwas,
    *,
    selection: Source | Gwas | None = None,
    ld: PanelSource | None = None,
    **rules: Any,
) -> pd.DataFrame:
    """Select, harmonise and clump: the table of `harmonise`, with a row for every candidate.

    Candidates have p below `p_threshold` (5e-8) in the exposure, or in a third GWAS, `selection`.
    Those that can be harmonised under `action` (2) are clumped by |z| in the panel `ld`, with
    `clump_r2` (0.001) and `clump_kb` (10,000), so a locus whose best variant is unusable keeps its
    next best. If the outcome has none of a locus's candidates, a proxy with r² of at least
    `proxy_r2` (0.8) stands in, unless `proxies` is false. With no panel, candidates are pruned by
    distance, or with `independent` not at all.

    With `both_directions`, candidates reach the threshold for either trait, are clumped once on
    the product of their two p-values, and have no proxies.
    """
    chosen = choose_instruments(exposure, outcome, selection, ld, Rules(**rules))
    warn_of(chosen.notes)
    return chosen.variants


class Instruments(NamedTuple):
    variants: pd.DataFrame
    sources: dict[str, Gwas]  # by role
    facts: dict[str, GwasFacts]
    panel: Panel | None
    notes: list[str]


def choose_instruments(
    exposure: Source | Gwas,
    outcome: Source | Gwas,
    selection: Source | Gwas | None,
    ld: PanelSource | None,
    rules: Rules,
) -> Instruments:
    if selection is not None and rules.both_directions:
        raise InputError("A selection GWAS serves one direction only.")
    sources = open_sources(exposure, outcome, selection)
    panel = open_panel(ld, rules)
    search = Search(sources, panel, rules)
    variants = fate_table(search.run())
    return Instruments(variants, sources, search.facts, panel, list(dict.fromkeys(search.notes)))


def open_panel(ld: PanelSource | None, rules: Rules) -> Panel | None:
    if ld is not None and rules.independent:
        raise InputError("Give an LD panel (--ld) or --independent, not both.")
    return None if ld is None else as_panel(ld)


def open_sources(*sources: Source | Gwas | None) -> dict[str, Gwas]:
    """The exposure, the outcome and any selection GWAS, by role."""
    given = zip(("exposure", "outcome", "selection"), sources, strict=True)
    return {role: as_gwas(one, role) for role, one in given if one is not None}


class Search:
    """The steps of one selection, which gather facts and notes as they go."""

    def __init__(self, sources: dict[str, Gwas], panel: Panel | None, rules: Rules) -> None:
        self.sources, self.panel, self.rules = sources, panel, rules
        self.facts: dict[str, GwasFacts] = {}
        self.notes: list[str] = []

    def run(self) -> list[Candidate]:
        return self.complete(*self.prepare())

    def prepare(self) -> tuple[list[Candidate], list[Catalogue]]:
        """All that needs no outcome: the candidates, and the views of those still in use."""
        candidates = self.select()
        sought = self.remaining(candidates)
        source, versions = Catalogue.about(self.facts["exposure"], "exposure"), list[Variant]()
        if self.panel:
            versions, notes = clumping.place_in_panel(sought, source, self.panel)
            self.notes += notes
            self.note_losses(sought, Fate.NOT_IN_PANEL, f"{self.panel.name}.bim")
            versions = [version for c, version in zip(sought, versions, strict=True) if c.is_used]
        return candidates, _views(in_use(sought), source, versions)

    def complete(self, candidates: list[Candidate], views: list[Catalogue]) -> list[Candidate]:
        """Seek the candidates in the outcome, and thin them."""
        sought, exposure = self.remaining(candidates), self.facts["exposure"]
        source = Catalogue.about(exposure, "exposure")
        wanted, found, matching = self.seek(views, "outcome")
        add_outcomes(sought, matching, found)
        for candidate in in_use(sought) if self.rules.both_directions else ():
            candidate.priority = candidate.exposure.neg_log10_p + candidate.outcome.neg_log10_p
        keep_one_per_site(sought)
        if self.panel:
            self.clump(sought, source, self.panel)
        if not in_use(sought):
            require_overlap(matching, wanted, found)
        self.notes += put_on_one_scale(candidates, exposure, self.facts["outcome"])
        if not self.panel:
            self.prune(self.remaining(candidates))
        self.remaining(candidates)
        self.note_losses(sought, Fate.NOT_IN_OUTCOME, found.name)
        return candidates

    def find(
        self, sought: Sequence[Candidate], source: Catalogue, in_panel: Sequence[Variant], role: str
    ) -> tuple[Catalogue, Catalogue, Matching]:
        """Seek candidates in a GWAS as `source` has them, and under the panel's IDs and positions.

        The way that finds more is taken, so a panel joins rsIDs to positions and build to build.
        """
        return self.seek(_views(sought, source, in_panel), role)

    def seek(self, views: list[Catalogue], role: str) -> tuple[Catalogue, Catalogue, Matching]:
        everything = [variant for view in views for variant in view.variants]
        found = self.look_up(role, everything)
        if role != "exposure":
            matchings = [match(view, found, self.rules.action) for view in views]
        else:  # only identity matters
            matchings = [match(view, found, 1, Fate.NOT_IN_EXPOSURE) for view in views]
        matching = max(matchings, key=lambda way: sum(one.row >= 0 for one in way.matches))
        self.notes += matching.notes
        return views[0], found, matching

    def look_up(self, role: str, wanted: Sequence[Variant]) -> Catalogue:
        return self.catalogue(role, look_up(self.sources[role], wanted))

    def catalogue(self, role: str, extract: Extract) -> Catalogue:
        """Facts are those of the first reading, with the notes of every one."""
        self.facts.setdefault(role, extract.facts)
        self.notes += notes_of(extract.facts)
        return Catalogue.of(extract, role)

    def select(self) -> list[Candidate]:
        role = "selection" if "selection" in self.sources else "exposure"
        hits = self.hits(role)
        seen = set(map(_identity, hits.variants))
        candidates = as_candidates(hits.variants, hits.title)
        if role == "selection":
            self.carry_to_exposure(candidates, hits)
        if self.rules.both_directions:
            theirs = self.hits("outcome")
            added = as_candidates(theirs.variants, theirs.title)
            self.carry_to_exposure(added, theirs, is_selection=False)
            names = {candidate.exposure.name.lower() for candidate in candidates}
            candidates += [
                one
                for one in added
                if _identity(one.exposure) not in seen
                and (one.is_used or one.exposure.name.lower() not in names)
            ]
            seen |= {_identity(one.exposure) for one in added}
        if not candidates:
            files = hits.name + (f" and {theirs.name}" if self.rules.both_directions else "")
            raise InputError(
                f"{files}: no variant has p below {self.rules.p_threshold:g}, so there are no "
                "instruments. Check the p-values, or raise --p-threshold."
            )
        return candidates + self.passed_over(role, seen)

    def hits(self, role: str) -> Catalogue:
        return self.catalogue(role, read_candidates(self.sources[role], self.rules.p_threshold))

    def passed_over(self, role: str, seen: set[object]) -> list[Candidate]:
        """A short file is a list of intended instruments, so its other rows get a fate too."""
        if self.facts[role].rows > _LISTED_IN_FULL:
            return []
        whole = Catalogue.of(self.sources[role].read(), role)
        rows = [row for row in whole.variants if _identity(row) not in seen]
        candidates = as_candidates(rows, whole.title)
        for candidate in candidates:
            if not math.isnan(candidate.exposure.neg_log10_p):
                reason = f"p in {whole.title} is not below {self.rules.p_threshold:g}"
                candidate.drop(Fate.NOT_SIGNIFICANT, reason)
            if role == "selection":
                candidate.selection_neg_log10_p = candidate.exposure.neg_log10_p
                candidate.exposure = _without_effect(candidate.exposure)
        return candidates

    def carry_to_exposure(
        self, candidates: list[Candidate], source: Catalogue, is_selection: bool = True
    ) -> None:
        """Give candidates that were selected in `source` their rows in the exposure GWAS."""
        for candidate in candidates:
            if is_selection:
                candidate.selection_neg_log10_p = candidate.exposure.neg_log10_p
            candidate.exposure = _without_effect(candidate.exposure)
        sought = in_use(candidates)
        if not sought:
            return
        wanted = source._replace(variants=[candidate.exposure for candidate in sought])
        in_panel = self.panel.identify(wanted)[1] if self.panel else []
        wanted, found, matching = self.find(sought, source, in_panel, "exposure")
        for candidate, one in zip(sought, matching.matches, strict=True):
            if one.sign:
                candidate.exposure = found.variants[one.row]
            else:
                candidate.drop(one.fate, one.reason)
        self.note_losses(sought, Fate.NOT_IN_EXPOSURE, found.name)
        if is_selection:
            require_overlap(matching, wanted, found)
            kept = [(c, v) for c, v in zip(sought, wanted.variants, strict=True) if c.is_used]
            borrow_identities([c for c, _ in kept], [version for _, version in kept])

    def clump(self, candidates: Sequence[Candidate], source: Catalogue, panel: Panel) -> None:
        """Variants that need a proxy come last, and so never displace one that does not."""
        rules = self.rules
        may_replace = rules.proxies and not rules.both_directions
        queue = [c for c in candidates if c.is_used or (may_replace and c.fate in _REPLACEABLE)]
        queue.sort(key=lambda candidate: (not candidate.is_used, candidate.rank))
        leads = clumping.thin(queue, panel, rules.clump_r2, rules.clump_kb)
        outcome = partial(self.look_up, "outcome")
        self.notes += use_proxies(leads, source, outcome, panel, rules.proxy_r2, rules.action)

    def prune(self, candidates: Sequence[Candidate]) -> None:
        if self.rules.independent:
            sites = sorted(
                (c.exposure.site, c.exposure.name) for c in candidates if c.exposure.site
            )
            pairs = [
                f"{first} and {second}"
                for (here, first), (there, second) in itertools.pairwise(sites)
                if here[0] == there[0] and there[1] - here[1] < _SUSPICIOUSLY_NEAR
            ]
            if pairs:
                self.notes.append(
                    "The variants were declared independent, but some are less than "
                    f"{_SUSPICIOUSLY_NEAR // 1000} kb apart ({some(pairs)}). If they are in LD, "
                    "the intervals are too narrow."
                )
        elif any(candidate.exposure.site for candidate in candidates):
            ranked = sorted(candidates, key=lambda candidate: candidate.rank)
            clumping.thin(ranked, None, self.rules.clump_r2, self.rules.clump_kb)
            self.notes.append(clumping.distance_note(self.rules.clump_kb))
        else:
            raise InputError(
                f"{self.names()} give no positions, so correlated variants cannot be told from "
                "independent ones. Give an LD panel with --ld PREFIX, or --independent if the "
                "variants are already clumped."
            )

    def remaining(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        if left := in_use(candidates):
            return left
        lost = [one for one in candidates if one.fate is not Fate.NOT_SIGNIFICANT]
        counts = "; ".join(f"{f.words}: {n:,}" for f, n in Counter(c.fate for c in lost).items())
        raise InputError(
            f"{self.names()} leave no usable instrument. {counts}. For example, "
            f"{lost[0].exposure.name or 'a row'}: {lost[0].reason}."
        )

    def note_losses(self, sought: Sequence[Candidate], fate: Fate, name: str) -> None:
        absent = sum(candidate.fate is fate for candidate in sought)
        if 2 * absent > len(sought):
            self.notes.append(
                f"{name} lacks {absent:,} of the {len(sought):,} variants sought in it. Check that "
                "it is complete and names its variants in the same way."
            )

    def names(self) -> str:
        return " and ".join(source.name for source in self.sources.values())


def _identity(row: Variant) -> object:
    return frozenset(row.ids), row.site, row.alleles, repr(row.beta), repr(row.se)


def _views(
    sought: Sequence[Candidate], source: Catalogue, in_panel: Sequence[Variant]
) -> list[Catalogue]:
    """The candidates as `source` has them and, if that differs, as the panel does."""
    own = [candidate.exposure for candidate in sought]
    views = [source._replace(variants=own)]
    if in_panel:
        moved = list(map(_as_in_panel, own, in_panel))
        borrow_identities(sought, in_panel)
        if moved != own:
            name = f"{source.name} (placed by the LD panel)"
            views.append(source._replace(variants=moved, name=name, build=None))
    return views


def _as_in_panel(row: Variant, version: Variant) -> Variant:
    """A variant that the panel lacks loses its position, which may be on another build."""
    return row.also_named(version.snp)._replace(chrom=version.chrom, pos=version.pos)


def _without_effect(row: Variant) -> Variant:
    unknown = ("eaf", "beta", "se", "neg_log10_p", "n", "n_cases", "n_controls")
    return row._replace(**dict.fromkeys(unknown, math.nan))  # type: ignore[arg-type]
