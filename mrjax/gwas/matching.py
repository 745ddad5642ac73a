"""Finding the variants of one source in another, by ID or by position, and by alleles."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mrjax.core.checks import InputError, listed
from mrjax.gwas.alleles import Alignment, align, is_clear, is_palindrome
from mrjax.gwas.fates import Fate
from mrjax.gwas.variants import Catalogue, Variant, spells_a_position

_GENOME_LENGTH = 3.1e9


class Match(NamedTuple):
    row: int  # in the catalogue that was searched, or −1
    sign: int  # turns that row's effect into one for the wanted effect allele; 0 if unusable
    fate: Fate
    reason: str
    is_opposite: bool = False


class Matching(NamedTuple):
    matches: list[Match]  # one for each wanted variant
    notes: list[str]


class Verdict(NamedTuple):
    """A matching, and what it showed about the two sources as wholes."""

    matching: Matching
    by_position: bool  # whether their positions can be compared
    by_frequency: bool  # whether their frequencies can settle an allele


def match(
    wanted: Catalogue, found: Catalogue, action: int, absent: Fate = Fate.NOT_IN_OUTCOME
) -> Matching:
    """The row of `found` for each wanted variant. One that has none gets the fate `absent`."""
    return compare(wanted, found, action, absent).matching


def compare(
    wanted: Catalogue, found: Catalogue, action: int, absent: Fate = Fate.NOT_IN_OUTCOME
) -> Verdict:
    by_name, by_position = _rivals(wanted.variants, found.variants)
    notes = []
    if doubt := _doubt_about_builds(wanted, found, by_name, by_position):
        notes.append(
            f"{wanted.name} and {found.name} seem to be on different genome builds: {doubt}. "
            "Their variants were matched by rsID only."
        )
        by_position = [[] for _ in by_position]
    elif _state_different_builds(wanted, found):
        notes.append(
            f"{wanted.name} and {found.name} should be on different genome builds ({wanted.build} "
            f"and {found.build}), but their positions agree, and were taken to be comparable."
        )
    missing = Match(-1, 0, absent, f"not found in {found.title}")

    def choose_all(rows: Sequence[Variant]) -> list[Match]:
        return [
            _choose(variant, rows, named, placed, action, found.title) or missing
            for variant, named, placed in zip(wanted.variants, by_name, by_position, strict=True)
        ]

    matches = choose_all(found.variants)
    opposite, telling = _count_opposite(wanted.variants, found.variants, matches)
    if are_opposite := opposite > max(1, telling / 4):
        seen = (
            f"Allele frequencies in {wanted.name} and {found.name} are opposite for {opposite} of "
            f"the {telling} variants that can show it."
        )
        assumed = [f"In {one.name}, {one.assumption}" for one in (wanted, found) if one.assumption]
        if assumed and opposite > 0.75 * telling:
            raise InputError(f"{seen} {' '.join(assumed)} Name it in either case, to go on.")
        notes.append(
            f"{seen} If a file's allele columns are mislabelled, "
            "every estimate has the wrong sign; otherwise its frequency is that of the other or "
            "the minor allele, or the ancestries differ. No allele was inferred from frequency."
        )
        blind = choose_all([row._replace(eaf=math.nan) for row in found.variants])
        untrusted = "only its frequency could settle the allele, and the files' are opposite"
        matches = [
            one._replace(sign=0, fate=Fate.AMBIGUOUS, reason=untrusted)
            if one.sign and not unseen.sign
            else one
            for one, unseen in zip(matches, blind, strict=True)
        ]
    elif names := [v.name for v, m in zip(wanted.variants, matches, strict=True) if m.is_opposite]:
        notes.append(
            f"Allele frequencies in {wanted.name} and {found.name} are opposite for "
            f"{some(names)}. The alleles were taken as written."
        )
    return Verdict(Matching(matches, notes), not doubt, not are_opposite)


def some(names: Sequence[str]) -> str:
    return listed(names, 5)


def _rivals(
    wanted: Sequence[Variant], found: Sequence[Variant]
) -> tuple[list[list[int]], list[list[int]]]:
    """For each wanted variant, the rows with its name, and those with its position."""
    rows: defaultdict[object, list[int]] = defaultdict(list)
    for at, variant in enumerate(found):
        for key in variant.handles:
            rows[key].append(at)

    def having(keys: Sequence[object]) -> list[int]:
        return sorted({at for key in keys for at in rows.get(key, ())})

    by_name, by_position = [], []
    for variant in wanted:
        ids = [name.lower() for name in variant.ids]
        placed = [name for name in ids if spells_a_position(name)]
        by_name.append(having([name for name in ids if name not in placed]))
        by_position.append(having([variant.site, *placed]))
    return by_name, by_position


def _doubt_about_builds(
    wanted: Catalogue, found: Catalogue, by_name: list[list[int]], by_position: list[list[int]]
) -> str:
    """The evidence that positions cannot be compared, or ""."""
    in_place = [
        any(found.variants[at].site == variant.site for at in rows)
        for variant, rows in zip(wanted.variants, by_name, strict=True)
        if variant.site and any(found.variants[at].site for at in rows)
    ]
    if in_place:
        moved = in_place.count(False)
        shown = f"{moved} of {len(in_place)} shared rsIDs have different positions"
        return shown if 2 * moved > len(in_place) else ""

    fits = [
        any(align(variant, found.variants[at], 1).fate != Fate.ALLELE_MISMATCH for at in rows)
        for variant, rows in zip(wanted.variants, by_position, strict=True)
        if rows
    ]
    sought = sum(variant.site is not None for variant in wanted.variants)
    if _state_different_builds(wanted, found) and fits.count(True) < max(3, sought / 2):
        return f"they state {wanted.build} and {found.build}"
    if fits.count(False) > max(2, len(fits) / 3):
        return f"the alleles differ at {fits.count(False)} of {len(fits)} shared positions"
    by_chance = sought * found.rows / _GENOME_LENGTH
    if by_chance > 1e-3 and 0 < len(fits) < min(sought / 2, 3 + 10 * by_chance):
        return f"only {len(fits)} of {sought:,} positions are shared, which chance can explain"
    return ""


def _state_different_builds(first: Catalogue, second: Catalogue) -> bool:
    return bool(first.build and second.build and first.build != second.build)


def _choose(
    variant: Variant,
    rows: Sequence[Variant],
    named: list[int],
    placed: list[int],
    action: int,
    source: str,
) -> Match | None:
    """The best fitting of the rival rows. Their order never decides between different values."""
    aligned = {at: align(variant, rows[at], action) for at in dict.fromkeys(named + placed)}
    if not aligned:
        return None

    def fit(at: int) -> tuple[bool, ...]:
        one: Alignment = aligned[at]
        can_be_it = one.fate in (Fate.USED, Fate.AMBIGUOUS)
        return can_be_it, one.is_literal, at in named, not rows[at].fault, one.sign != 0

    equals = list(aligned)
    if len(equals) > 1:
        best = max(map(fit, aligned))
        equals = [at for at in aligned if fit(at) == best]
        equals.sort(key=lambda at: (math.isnan(rows[at].n), aligned[at].reason))
    at, *others = equals
    one = aligned[at]
    if rows[at].fault and fit(at)[0]:
        return Match(at, 0, Fate.MISSING_VALUE, f"in {source}, {rows[at].fault}")
    if one.sign and not all(
        have_one_effect(rows[at], rows[other], one.sign * aligned[other].sign) for other in others
    ):
        return Match(at, 0, Fate.CONFLICT, f"{source} has {len(equals)} rows for it that disagree")
    how = "; matched by position" if one.sign and at not in named else ""
    return Match(at, one.sign, one.fate, one.reason + how, one.is_opposite)


def have_one_effect(first: Variant, second: Variant, sign: int) -> bool:
    return math.isclose(first.beta, sign * second.beta) and math.isclose(first.se, second.se)


def _count_opposite(
    wanted: Sequence[Variant], found: Sequence[Variant], matches: Sequence[Match]
) -> tuple[int, int]:
    """Of the variants whose letters settle the sign, how many have opposite frequencies."""
    telling = [
        one.is_opposite
        for variant, one in zip(wanted, matches, strict=True)
        if one.sign and _can_tell(variant) and _can_tell(found[one.row])
    ]
    return sum(telling), len(telling)


def _can_tell(row: Variant) -> bool:
    return is_clear(row.eaf) and row.other_allele != "" and not is_palindrome(row.alleles)
