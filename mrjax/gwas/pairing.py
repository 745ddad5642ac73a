"""The rules of `matching.py` for millions of rows, which are arrays here rather than records."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.gwas.alleles import align, frequency_class
from mrjax.gwas.fates import Fate
from mrjax.gwas.harmonising import require_overlap
from mrjax.gwas.matching import Verdict, compare
from mrjax.gwas.packed import Integers, PackedGwas
from mrjax.gwas.variants import Variant

CODES = {fate: code for code, fate in enumerate(Fate)}

_SAMPLE = 5000
_ROWS_AT_ONCE = 2**18
_MAX_RIVALS = 64  # rows with one name or site; more are a placeholder for "unknown"


class Pairing(NamedTuple):
    """For each row of the exposure, as in `Match`. A fate is one of CODES."""

    row: NDArray[np.int32]
    sign: NDArray[np.int8]
    fate: NDArray[np.int8]


def pair_rows(own: PackedGwas, theirs: PackedGwas, action: int) -> tuple[Pairing, Verdict]:
    """Genome builds and frequencies are judged first, on an even sample of the rows."""
    search = _Search(own, theirs, action)
    sample = np.arange(0, len(own), -(-len(own) // _SAMPLE))
    rivals = np.unique(search.rivals(sample, by_position=True)[1])
    wanted, found = own.catalogue(sample), theirs.catalogue(rivals)
    verdict = compare(wanted, found, action)
    absent = np.full(len(own), CODES[Fate.NOT_IN_OUTCOME], np.int8)
    pairing = Pairing(np.zeros(len(own), np.int32), np.zeros(len(own), np.int8), absent)
    for start in range(0, len(own), _ROWS_AT_ONCE):
        search.choose(np.arange(start, min(start + _ROWS_AT_ONCE, len(own))), verdict, pairing)
    if (pairing.fate == CODES[Fate.NOT_IN_OUTCOME]).all():
        require_overlap(verdict.matching, wanted, found)
    return pairing, verdict


def have_one_effect(
    gwas: PackedGwas, rows: Integers, others: Integers, sign: Integers
) -> NDArray[np.bool_]:
    beta, se = gwas["beta"], gwas["se"]
    is_close = np.isclose([beta[rows], se[rows]], [sign * beta[others], se[others]], 1e-9, 0)
    return np.asarray(is_close.all(axis=0))


class _Index:
    """Finds the rows that hold each of some numbers. 0 is in none."""

    def __init__(self, values: Integers) -> None:
        self._rows = np.argsort(values).astype(np.int32)
        self._sorted = values[self._rows]

    def find(self, values: Integers) -> tuple[Integers, Integers]:
        """Every place in `values` with every row that has its value."""
        places = np.argsort(values)  # a search in order stays in the cache
        start, end = (np.searchsorted(self._sorted, values[places], s) for s in ("left", "right"))
        counts = np.where((values[places] != 0) & (end - start <= _MAX_RIVALS), end - start, 0)
        within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts - start, counts)
        return np.repeat(places, counts), self._rows[within].astype(np.int64)


class _Search:
    def __init__(self, own: PackedGwas, theirs: PackedGwas, action: int) -> None:
        self.own, self.theirs, self.action = own, theirs, action
        self.by_name, self.by_site = _Index(theirs["key"]), _Index(theirs["site"])
        self.pairs = own.codebook.spell_pairs()

    def rivals(
        self, rows: Integers, by_position: bool
    ) -> tuple[Integers, Integers, NDArray[np.bool_]]:
        """Pairs of rows that share a name or a site, and whether it is the name."""
        key = self.own["key"][rows]
        named, first = self.by_name.find(key)
        placed, second = self.by_site.find(self.own["site"][rows] * by_position)
        is_new = (key[placed] == 0) | (key[placed] != self.theirs["key"][second])
        here, there = np.r_[named, placed[is_new]], np.r_[first, second[is_new]]
        return rows[here], there, np.arange(len(here)) < len(named)

    def choose(self, rows: Integers, verdict: Verdict, pairing: Pairing) -> None:
        """Fill in the best fitting rival of each row."""
        here, there, is_named = self.rivals(rows, verdict.by_position)
        sign, fate, is_literal, blind_sign = self.align(here, there)
        can_be_it = np.isin(fate, [CODES[Fate.USED], CODES[Fate.AMBIGUOUS]])
        has_effect = self.theirs.has_effect(there)
        fit = 16 * can_be_it + 8 * is_literal + 4 * is_named + 2 * has_effect + (sign != 0)
        lacks_size = np.isnan(self.theirs["n"][there])
        order = np.argsort(here * 64 - 2 * fit + lacks_size)
        is_best = np.diff(here[order], prepend=-1) != 0
        best = order[is_best]
        leader = np.empty_like(order)
        leader[order] = best[is_best.cumsum() - 1]

        agrees = have_one_effect(self.theirs, there, there[leader], sign * sign[leader])
        if not verdict.by_frequency:
            fate[(sign != 0) & (blind_sign == 0)] = CODES[Fate.AMBIGUOUS]
        fate[leader[(fit == fit[leader]) & (sign != 0) & ~agrees]] = CODES[Fate.CONFLICT]
        fate[can_be_it & ~has_effect] = CODES[Fate.MISSING_VALUE]
        at = here[best]
        pairing.row[at], pairing.sign[at], pairing.fate[at] = there[best], sign[best], fate[best]

    def align(self, here: Integers, there: Integers) -> Integers:
        """Sign, fate, `is_literal`, and the sign without frequencies.

        `align` runs once for each distinct case of four alleles and a class of frequencies.
        """
        own, theirs = self.own["alleles"][here], self.theirs["alleles"][there]
        frequencies = self.own["eaf"][here], self.theirs["eaf"][there]
        letters = own.astype(np.int64) * len(self.pairs) + theirs
        cases, distinct = pd.factorize(letters << 8 | frequency_class(*frequencies))
        examples = np.zeros(len(distinct), np.int64)
        examples[cases] = np.arange(len(cases))

        def outcome(mine: int, other: int, my_eaf: float, other_eaf: float) -> tuple[int, ...]:
            first = Variant("", "", 0, *self.pairs[mine], my_eaf)
            second = Variant("", "", 0, *self.pairs[other], other_eaf)
            one = align(first, second, self.action)
            blind = align(first, second._replace(eaf=math.nan), self.action)
            return one.sign, CODES[one.fate], one.is_literal, blind.sign

        outcomes = map(
            outcome, *(column[examples].tolist() for column in (own, theirs, *frequencies))
        )
        return np.array(list(outcomes), np.int64).reshape(-1, 4)[cases].T
