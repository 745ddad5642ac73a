"""Scans of GWAS files: exposures are read first, and then each outcome once for all of them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from mrjax.analysis.checkpoint import RESULTS, Checkpoint, facts_of, resumed, with_facts
from mrjax.analysis.executors import Executor
from mrjax.analysis.scans.pairs import Pairs, joined, within_memory
from mrjax.analysis.scans.results import as_status
from mrjax.analysis.signatures import file_signature, signature
from mrjax.analysis.study import file_stem
from mrjax.core.checks import EFFECTS, SAMPLE_SIZES, InputError
from mrjax.core.columns import NAMES
from mrjax.core.progress import progress_bar
from mrjax.gwas import staged
from mrjax.gwas.instruments import Rules
from mrjax.gwas.panel import Panel
from mrjax.gwas.reading import Extract, Gwas, GwasFacts, Source

if TYPE_CHECKING:
    import pyarrow as pa

Sources = Source | Gwas | Iterable[Source | Gwas] | Mapping[str, Source | Gwas]

INSTRUMENTS = "instruments"
_CANDIDATES = "checkpoint/candidates"
_TYPICAL_SNPS = 100
_TEXT = ("exposure", "outcome", "SNP", "effect_allele.exposure", "other_allele.exposure", "proxy")
_FIELDS = (*EFFECTS, *SAMPLE_SIZES)


class Trait(NamedTuple):
    """A source that is opened only where and when it is read."""

    name: str
    source: Source | Gwas
    options: dict[str, Any]

    def open(self) -> Gwas:
        return self.source if isinstance(self.source, Gwas) else Gwas(self.source, **self.options)

    def signature(self) -> str:
        from mrjax.gwas.parsing.standard import bim_beside

        own = self.source
        source = own.source if isinstance(own, Gwas) else own
        options = own.options if isinstance(own, Gwas) else self.options | {"name": None}
        if isinstance(source, pd.DataFrame):
            return signature((source, source.attrs, options))
        bim: Any = options.get("bim") or bim_beside(Path(source).expanduser())
        return signature((file_signature(source), bim and file_signature(bim), options))


def as_traits(
    sources: Sources, role: str, columns: Mapping[str, str] | None, n: float | None
) -> list[Trait]:
    """Files are named by their stems, or by their paths where two have one stem."""
    if isinstance(sources, str | os.PathLike | pd.DataFrame | Gwas):
        sources = [sources]
    if not isinstance(sources, Iterable):
        raise InputError(f"The {role}s must be GWAS files or tables; got {sources!r}.")
    given = list(sources.values() if isinstance(sources, Mapping) else sources)
    for one in given:
        if not isinstance(one, str | os.PathLike | pd.DataFrame | Gwas):
            raise InputError(
                f"An {role} must be a GWAS file or table, not a {type(one).__name__}. "
                "For matrices, make both sides a mrjax.TraitMatrix."
            )
    if isinstance(sources, Mapping):
        names = list(map(str, sources))
    else:
        given = list({_path(one) or id(one): one for one in given}.values())
        names = [_stem(one) or f"{role} {at}" for at, one in enumerate(given, 1)]
        counts = Counter(names)
        names = [n if counts[n] == 1 else _name(one) for n, one in zip(names, given, strict=True)]
    names = [name.encode(errors="replace").decode() for name in names]  # a path may be any bytes
    if not names:
        raise InputError(f"No {role} was given.")
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise InputError(f"Two {role}s are called {twice!r}. Give a mapping from names to sources.")
    options = {"columns": columns, "n": n, "role": role}
    return [
        Trait(name, _path(one) or one, options | {"name": _name(one) or name})
        for name, one in zip(names, given, strict=True)
    ]


def instruments_schema() -> pa.Schema:
    import pyarrow as pa

    numbers = [NAMES[field][0] for field in _FIELDS]
    return pa.schema(dict.fromkeys(_TEXT, pa.string()) | dict.fromkeys(numbers, pa.float64()))


class FilePairs:
    """Each outcome with every exposure in turn."""

    longest: int | None = None

    def __init__(
        self,
        exposures: list[Trait],
        outcomes: list[Trait],
        panel: Panel | None,
        rules: Rules,
        is_reverse: bool,
    ) -> None:
        self.exposures, self.outcomes, self.choosing = exposures, outcomes, (panel, rules)
        self.count = len(exposures) * len(outcomes)
        self.names: list[Any] = [pd.Index([t.name for t in own]) for own in (exposures, outcomes)]
        self.notes: dict[str, None] = {}
        self._harmonised: Iterator[pa.Table] = iter(())
        self._reached = -1
        # The reverse direction's parts are numbered after the forward one's.
        self._first = {_CANDIDATES: len(outcomes) * is_reverse}
        self._first[INSTRUMENTS] = len(exposures) * is_reverse

    def retry(self, checkpoint: Checkpoint, executor: Executor, parts: range, size: int) -> None:
        """Forget what follows from a file that could not be read before, and now can.

        The fault was then not the file's: a package was missing, say, or a disk was away.
        `parts` numbers the results, of `size` pairs each. They go first, in case of a kill.
        """

        def mended(data_set: str, traits: list[Trait], work: Any, shared: Any) -> list[int]:
            first, places = self._first[data_set], range(len(traits))
            failed = [at for at in places if "problem" in checkpoint.facts(data_set, first + at)]
            again = executor.map(work, [traits[at] for at in failed], shared) if failed else ()
            tables = zip(failed, again, strict=True)
            return [at for at, table in tables if "problem" not in facts_of(table)]

        width, no_exposures = len(self.exposures), (dict[str, str](), staged.Wanted(set(), set()))
        exposures = mended(_CANDIDATES, self.exposures, _read_exposure, self.choosing)
        outcomes = mended(INSTRUMENTS, self.outcomes, _harmonise, no_exposures)
        for at in range(len(self.outcomes)) if exposures else outcomes:
            pairs = range(at * width, (at + 1) * width)
            checkpoint.forget(RESULTS, parts[pairs[0] // size : pairs[-1] // size + 1])
            checkpoint.forget(INSTRUMENTS, [self._first[INSTRUMENTS] + at])
        checkpoint.forget(_CANDIDATES, [self._first[_CANDIDATES] + at for at in exposures])

    def start(
        self, checkpoint: Checkpoint | None, executor: Executor, progress: bool | None
    ) -> None:
        def each(data_set: str, traits: list[Trait], work: Any, shared: Any) -> Iterator[pa.Table]:
            first = self._first[data_set]
            return resumed(
                checkpoint, data_set, executor, work, shared, traits.__getitem__, len(traits), first
            )

        def prepared() -> Any:
            hits = each(_CANDIDATES, self.exposures, _read_exposure, lambda: self.choosing)
            ready, wanted = list[bytes | str](), staged.Wanted(set(), set())
            # On the line of the pairs' bar, since a notebook cannot move its cursor up.
            in_passing = {"leave": False, "position": 0}
            with progress_bar(len(self.exposures), "exposure", progress, **in_passing) as bar:
                for search, own in executor.map(_prepare, hits, self.choosing):
                    ready.append(search)
                    wanted.add(own)
                    bar.update()
            return dict(zip(self.names[0], ready, strict=True)), wanted

        self._harmonised = each(INSTRUMENTS, self.outcomes, _harmonise, prepared)

    def finish(self) -> None:
        """Gather the notes of outcomes whose results were all there already."""
        self._pairs_of(len(self.outcomes) - 1)

    def chunk_size(self, most: int, may_cross: bool) -> int:
        return within_memory(most, _TYPICAL_SNPS)

    def chunk(self, start: int, stop: int) -> Pairs:
        width = len(self.exposures)
        firsts = range(start - start % width, stop, width)
        return joined(
            [self._pairs_of(at // width).cut(max(start - at, 0), stop - at) for at in firsts]
        )

    def _pairs_of(self, outcome: int) -> Pairs:
        while self._reached < outcome:
            table = next(self._harmonised)
            facts, places = facts_of(table), np.arange(len(self.exposures))
            self._reached += 1
            self.notes |= dict.fromkeys(facts["notes"])
            self._pairs = Pairs(
                pd.Categorical.from_codes(places, self.names[0]),
                pd.Categorical.from_codes(np.full_like(places, self._reached), self.names[1]),
                np.array(facts["counts"]),
                {field: table[NAMES[field][0]].to_numpy() for field in _FIELDS},
                dict(facts["problems"]),
            )
        return self._pairs


def _read_exposure(trait: Trait, choosing: tuple[Panel | None, Rules]) -> pa.Table:
    import pyarrow as pa

    try:
        extract, rows = staged.read_hits(trait.open(), *choosing)
    except Exception as error:
        return with_facts(pa.table({"snp": pa.array([], pa.string())}), problem=as_status(error))
    table = pa.Table.from_pandas(extract.table, preserve_index=False)
    return with_facts(table, source=asdict(extract.facts), panel_rows=rows)


def _prepare(
    hits: pa.Table, choosing: tuple[Panel | None, Rules]
) -> tuple[bytes | str, staged.Wanted]:
    facts, nothing = facts_of(hits), staged.Wanted(set(), set())
    if "problem" in facts:
        return facts["problem"], nothing
    try:
        extract = Extract(hits.to_pandas(), GwasFacts(**facts["source"]))
        return staged.prepare(extract, facts["panel_rows"], *choosing)
    except Exception as error:
        return as_status(error), nothing


def _harmonise(outcome: Trait, shared: tuple[dict[str, bytes | str], staged.Wanted]) -> pa.Table:
    """One outcome's instruments for every exposure, in TwoSampleMR's column names."""
    import pyarrow as pa

    searches, wanted = shared
    rows, counts, problems, notes = list[Any](), [], [], dict[str, None]()
    try:
        excerpt: staged.Excerpt | str = staged.Excerpt(outcome.open(), wanted)
    except Exception as error:
        excerpt = as_status(error)
    for at, (exposure, search) in enumerate(searches.items()):
        before = len(rows)
        try:
            if isinstance(search, str) or isinstance(excerpt, str):
                raise InputError(search if isinstance(search, str) else excerpt)
            used, own_notes = staged.instruments(search, excerpt)
            notes |= dict.fromkeys(own_notes)
            for one in used:
                x, y = one.exposure, one.outcome
                text = (exposure, outcome.name, x.name, *x.alleles, one.proxy or None)
                rows.append((*text, x.beta, x.se, y.beta, y.se, x.n, y.n))
        except Exception as error:
            problems.append((at, as_status(error)))
        counts.append(len(rows) - before)
    types = instruments_schema()
    table = pa.table(list(map(list, zip(*rows, strict=True))) or [[]] * len(types), schema=types)
    unread = {"problem": excerpt} if isinstance(excerpt, str) else {}
    return with_facts(table, counts=counts, problems=problems, notes=list(notes), **unread)


def _path(source: Source | Gwas) -> Path | None:
    """In full, since a worker has its own working folder."""
    return Path(source).expanduser().absolute() if isinstance(source, str | os.PathLike) else None


def _name(source: Source | Gwas) -> str:
    """As the user gave it."""
    if isinstance(source, pd.DataFrame):
        return ""
    return source.name if isinstance(source, Gwas) else os.fspath(source)


def _stem(source: Source | Gwas) -> str:
    inner = source.source if isinstance(source, Gwas) else source
    if isinstance(inner, pd.DataFrame):
        return "" if _name(source) == "DataFrame" else _name(source)
    return file_stem(inner) if _name(source) == str(inner) else _name(source)
