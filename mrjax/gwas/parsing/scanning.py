"""One pass over a source, keeping the rows that were asked for."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mrjax.core.checks import InputError
from mrjax.core.columns import plain
from mrjax.gwas import identity
from mrjax.gwas.parsing import effects
from mrjax.gwas.parsing.cells import Batch, Cells, Flags, flags, text
from mrjax.gwas.parsing.plan import Plan
from mrjax.gwas.parsing.request import Request, listed
from mrjax.gwas.parsing.sources import BATCH_ROWS, Table

TRAIT_JOIN = " | "  # between a trait's name and its ID
_MAX_TRAITS = 31  # enough for a message
_MAX_THREADS = 4  # one decompressor feeds no more


class Filter:
    """Keeps the rows that meet any condition given, or all rows if none is, up to `limit`."""

    def __init__(
        self,
        p_threshold: float | None,
        snps: Iterable[str] | None,
        positions: Iterable[tuple[str, int]] | None,
        limit: int | None = None,
        span: tuple[str, int, int] | None = None,
    ) -> None:
        if p_threshold is not None and not 0 < p_threshold <= 1:
            raise InputError(f"The p-value threshold must lie in (0, 1]; got {p_threshold:g}.")
        self.keeps_all = all(given is None for given in (p_threshold, snps, positions, span))
        self.p_threshold, self.limit, self._span = p_threshold, limit, span
        given = [snps] if isinstance(snps, str) else [] if snps is None else snps
        self.snps = [name.strip() for name in given if isinstance(name, str)]
        self._names = pc.ascii_lower(pa.array(self.snps, pa.string()))
        loci = [] if positions is None else [at for at in positions if not any(map(pd.isna, at))]
        self._positions = pa.array([int(pos) for _, pos in loci], pa.float64())
        self._loci = {(identity.chromosome_name(chrom), int(pos)) for chrom, pos in loci}

    def keeps(self, batch: Batch, plan: Plan) -> Flags:
        kept = np.full(len(batch), self.keeps_all)
        if self.p_threshold is not None:
            kept |= _significant(batch, plan, self.p_threshold)
        for column in plan.fields["snp"] if self.snps else ():
            kept |= identity.has_name(column.cells(batch), self._names)
        if self._loci and plan.has("chrom") and plan.has("pos"):
            pos = plan.numbers("pos", batch, quickly=True)
            rows = np.flatnonzero(flags(pc.is_in(pa.array(pos), self._positions)))
            chrom = identity.chromosomes(plan.fields["chrom"][0].cells(batch.take(rows)))
            loci = zip(chrom.to_pylist(), pos[rows].astype(int).tolist(), strict=True)
            kept[rows] |= np.array([locus in self._loci for locus in loci], bool)
        if self._span and plan.has("chrom") and plan.has("pos"):
            (name, start, end), pos = self._span, plan.numbers("pos", batch, quickly=True)
            rows = np.flatnonzero((pos >= start) & (pos <= end))
            chrom = identity.chromosomes(plan.fields["chrom"][0].cells(batch.take(rows)))
            kept[rows] |= flags(pc.equal(chrom, identity.chromosome_name(name)))
        return kept


def _significant(batch: Batch, plan: Plan, threshold: float) -> Flags:
    """Effects are worked out only where the source's own p-value leaves it open."""
    least = -math.log10(threshold) * (1 - 1e-12)
    if plan.has("neg_log10_p"):
        logged = np.abs(plan.numbers("neg_log10_p", batch))
        passes, fails = logged >= least, logged < min(least, effects.LOWEST_CAP)
    else:
        p = plan.numbers("p", batch)
        passes = (p > 0) & (p <= threshold)
        fails = (p > max(threshold, 10**-effects.LOWEST_CAP)) & (p <= 1)
    if (unclear := ~passes & ~fails).any():
        passes[unclear] = effects.effects(batch.filter(unclear), plan).neg_log10_p >= least
    return passes


@dataclass
class Tally:
    """What a scan met besides the rows that it kept."""

    rows: int = 0
    commented: int = 0
    other_tests: int = 0
    traits: dict[str, None] = field(default_factory=dict)  # of the rows counted
    other_traits: dict[str, None] = field(default_factory=dict)

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.commented += other.commented
        self.other_tests += other.other_tests
        for own, more in ((self.traits, other.traits), (self.other_traits, other.other_traits)):
            own.update(more if len(own) < _MAX_TRAITS else {})


class Piece(NamedTuple):
    kept: Batch
    tally: Tally


def associations(batch: Batch, plan: Plan, titles: Sequence[str], trait: str | None) -> Piece:
    """Without empty rows, comments, repeated headers, covariates' rows and other traits' rows."""
    tally, dropped = Tally(), _repeated_headers(batch, plan, titles)
    start, *rest = batch.columns
    if rest and all(cells.null_count for cells in rest):
        is_bare = np.all([flags(cells.is_null()) for cells in rest], axis=0)
        dropped |= is_bare & ~flags(pc.match_substring_regex(text(start), r"^[^#\s]\S*$"))
    if pa.types.is_string(start.type):
        commented = flags(pc.starts_with(start, "#")) & ~dropped
        tally.commented, dropped = int(commented.sum()), dropped | commented
    for column in plan.fields.get("test", []):
        other = flags(pc.not_equal(pc.ascii_upper(text(column.cells(batch))), "ADD")) & ~dropped
        tally.other_tests, dropped = int(other.sum()), dropped | other
    if plan.has("trait"):
        names = [text(column.cells(batch)) for column in plan.fields["trait"]]
        labels = pc.binary_join_element_wise(*(n.fill_null("") for n in names), TRAIT_JOIN)
        counts = flags(text(plan.fields["effect_allele"][0].cells(batch)).is_valid()) & ~dropped
        if trait is not None:
            other = ~np.any([flags(pc.equal(own, trait)) for own in (labels, *names)], axis=0)
            tally.other_traits = _distinct(labels.filter(counts & other))
            dropped |= other
        tally.traits = _distinct(labels.filter(counts & ~dropped))
    tally.rows = len(batch) - int(dropped.sum())
    return Piece(batch.filter(~dropped) if dropped.any() else batch, tally)


def _distinct(labels: Cells) -> dict[str, None]:
    some = labels.unique()[:_MAX_TRAITS].to_pylist()
    return {label: None for label in some if label.replace(TRAIT_JOIN, "")}


def _repeated_headers(batch: Batch, plan: Plan, titles: Sequence[str]) -> Flags:
    """The rows that repeat the header, as where files were joined. They must repeat it exactly."""
    cells = batch.column(str(plan.fields["effect_allele"][0].places[0]))
    if not pa.types.is_string(cells.type):
        return np.zeros(len(batch), bool)
    names = [title for title in titles if set(title.upper()) - set("ACGTIDRN")]
    repeats = flags(pc.is_in(cells, pa.array(names, pa.string())))
    for row in batch.filter(repeats).to_pylist() if repeats.any() else ():
        if any(titles[int(at)] and plain(row[at]) != plain(titles[int(at)]) for at in row):
            raise InputError(
                f"A second header differs from the first: {listed(map(str, row.values()))}. "
                "Join only files whose columns are in the same order."
            )
    return repeats


def scan(
    table: Table, plan: Plan, wanted: Filter, request: Request, total: Tally
) -> Iterator[Batch]:
    """The rows that are kept, in one or more large batches. `total` counts as they come."""

    def work(parse: Callable[[], Batch]) -> Piece:
        batch, tally = associations(parse(), plan, table.header, request.trait)
        return Piece(batch.filter(wanted.keeps(batch, plan)), tally)

    batches, kept = list[Batch](), 0
    for batch, tally in _in_order(work, table.pieces(plan.places)):
        if sum(map(len, batches)) >= 4 * BATCH_ROWS:
            yield _joined(batches)
            batches = []
        if len(batch) or not batches:
            batches.append(batch)
        total.add(tally)
        if len(total.traits) > 1:
            raise request.several("traits", total.traits)
        kept += len(batch)
        if wanted.limit is not None and kept > wanted.limit:
            raise InputError(
                f"More than {wanted.limit:,} variants were selected, which is the limit. "
                "Select fewer, with a lower p-value threshold or a narrower region."
            )
    pa.default_memory_pool().release_unused()
    yield _joined(batches)


def _joined(batches: list[Batch]) -> Batch:
    table = pa.Table.from_batches(batches)
    return pa.record_batch([c.combine_chunks() for c in table.columns], table.column_names)


def _in_order(
    work: Callable[[Callable[[], Batch]], Piece], pieces: Iterator[Callable[[], Batch]]
) -> Iterator[Piece]:
    """`map` on threads, with few enough pieces under way that memory stays flat."""
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Piece]] = deque()
        for piece in pieces:
            pending.append(pool.submit(work, piece))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
