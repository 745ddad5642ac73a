"""Whether two rows describe one variant, and for the same effect allele."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrjax.core.checks import InputError
from mrjax.gwas.fates import Fate
from mrjax.gwas.variants import Variant

_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_CLEAR_MINOR_FREQUENCY = 0.42
_FREQUENCY_TOLERANCE = 0.2

Pair = tuple[str, str]


class Alignment(NamedTuple):
    """`sign` turns the second row's effect into one for the first row's effect allele."""

    sign: int  # 0 if it cannot be settled
    fate: Fate
    reason: str
    is_literal: bool = False  # both alleles are spelt alike, so no other row can fit better
    is_opposite: bool = False  # the aligned frequencies lie far apart, on either side of 0.5


def check_action(action: int) -> None:
    if action not in (1, 2, 3):
        raise InputError(f"action (--action) must be 1, 2 or 3; got {action!r}.")


def align(first: Variant, second: Variant, action: int) -> Alignment:
    """Action 1 trusts the strand of palindromes, 2 infers it from frequency, and 3 drops them."""
    if not (first.effect_allele and second.effect_allele):
        return _refuse(Fate.MISSING_VALUE, "an effect allele is missing")
    if first.effect_allele == first.other_allele or second.effect_allele == second.other_allele:
        return _mismatch(first, second)
    if not (first.other_allele and second.other_allele):
        return _align_on_one_allele(first, second, action)

    sign, is_flipped, is_literal = _compare_letters(first.alleles, second.alleles)
    if not sign:
        return _mismatch(first, second)
    if is_palindrome(first.alleles):
        return _align_palindrome(first, second, sign, action)._replace(is_literal=is_literal)

    is_opposite = _are_opposite(first.eaf, aligned_frequency(second.eaf, sign))
    if is_opposite and action > 1 and _is_indel(first.alleles):
        reason = (
            f"the alleles fit but the frequencies ({_frequencies(first, second, sign)}) do not, so "
            "one may be an insertion and the other a deletion"
        )
        return Alignment(0, Fate.AMBIGUOUS, reason, is_literal)
    reason = "same alleles" if sign > 0 else "alleles swapped"
    reason += ", on the other strand" if is_flipped else ""
    if is_opposite:
        reason += f"; the frequencies are opposite ({_frequencies(first, second, sign)})"
    return Alignment(sign, Fate.USED, reason, is_literal, is_opposite)


@functools.lru_cache(maxsize=1024)
def _compare_letters(first: Pair, second: Pair) -> tuple[int, bool, bool]:
    """The sign or 0, whether that takes the other strand, and whether the spelling is the same."""
    own, theirs = _in_one_notation(first, second)
    sign, is_flipped = _order(own, theirs), False
    if not sign and "" not in theirs:
        sign, is_flipped = _order(own, (other_strand(theirs[0]), other_strand(theirs[1]))), True
    return sign, is_flipped, set(first) == set(second)


def aligned_frequency(eaf: float, sign: int) -> float:
    return eaf if sign > 0 else 1 - eaf


def is_clear(eaf: float) -> bool:
    """Whether a frequency shows which allele is the rarer."""
    return round(min(eaf, 1 - eaf), 9) <= _CLEAR_MINOR_FREQUENCY


def frequency_class(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.uint8]:
    """All that `align` asks of two frequencies, as one byte for each pair of rows."""
    answers = [
        *(np.minimum(f, 1 - f).round(9) <= _CLEAR_MINOR_FREQUENCY for f in (first, second)),
        (first < 0.5) == (second < 0.5),
        *(np.abs(first - f).round(9) > _FREQUENCY_TOLERANCE for f in (second, 1 - second)),
    ]
    return np.asarray(sum(answer.view(np.uint8) << bit for bit, answer in enumerate(answers)))


@functools.lru_cache(maxsize=1024)
def is_palindrome(alleles: Pair) -> bool:
    return alleles[0] != alleles[1] == other_strand(alleles[0])


def _align_palindrome(first: Variant, second: Variant, sign: int, action: int) -> Alignment:
    """`sign` is what the letters say if both rows are on one strand."""
    if action == 3:
        return _refuse(Fate.AMBIGUOUS, "palindromic, and action 3 drops palindromes")
    if action == 1:
        is_opposite = _are_opposite(first.eaf, aligned_frequency(second.eaf, sign))
        reason = "palindromic, taken to be on the same strand"
        if is_opposite:
            reason += f"; the frequencies are opposite ({_frequencies(first, second, sign)})"
        return Alignment(sign, Fate.USED, reason, is_opposite=is_opposite)
    inferred, obstacle = _sign_from_frequency(first, second)
    if not inferred:
        return _refuse(Fate.AMBIGUOUS, f"palindromic, and {obstacle}")
    strand = "same" if inferred == sign else "other"
    return Alignment(inferred, Fate.USED, f"palindromic, on the {strand} strand by its frequency")


def _align_on_one_allele(first: Variant, second: Variant, action: int) -> Alignment:
    """With an allele unknown the letters only suggest a sign, and the frequency must agree."""
    known, partial = (first, second) if first.other_allele else (second, first)
    allele = partial.effect_allele
    is_direct = allele in known.alleles
    if not is_direct and not _is_indel(known.alleles):
        allele = other_strand(allele)
    if allele not in known.alleles:
        return _mismatch(first, second)
    sign = 1 if allele == known.effect_allele else -1
    if is_palindrome(known.alleles):
        return _align_palindrome(first, second, sign, action)
    if action == 1 and is_direct:
        return Alignment(sign, Fate.USED, "matched on the one allele that is given")
    if action == 3 and not known.other_allele:
        return _refuse(Fate.AMBIGUOUS, "only one allele is given, so it may be palindromic")
    inferred, obstacle = _sign_from_frequency(first, second)
    if inferred != sign:
        obstacle = obstacle or f"the frequencies ({_frequencies(first, second, sign)}) disagree"
        return _refuse(Fate.AMBIGUOUS, f"only one allele is given, and {obstacle}")
    return Alignment(sign, Fate.USED, "matched on one allele and its frequency")


def _sign_from_frequency(first: Variant, second: Variant) -> tuple[int, str]:
    """The sign that makes the frequencies agree, or 0 and what prevents one."""
    if math.isnan(first.eaf) or math.isnan(second.eaf):
        return 0, "an allele frequency is missing"
    shown = _frequencies(first, second, 1)
    if not (is_clear(first.eaf) and is_clear(second.eaf)):
        return 0, f"the frequencies ({shown}) are too near 0.5 to tell the alleles apart"
    sign = 1 if (first.eaf < 0.5) == (second.eaf < 0.5) else -1
    if _are_far(first.eaf, aligned_frequency(second.eaf, sign)):
        return 0, f"the frequencies ({shown}) agree for neither allele"
    return sign, ""


def _are_far(first: float, second: float) -> bool:
    return round(abs(first - second), 9) > _FREQUENCY_TOLERANCE


def _are_opposite(first: float, second: float) -> bool:
    are_split = (first < 0.5) != (second < 0.5)
    return are_split and is_clear(first) and is_clear(second) and _are_far(first, second)


def _in_one_notation(first: Pair, second: Pair) -> tuple[Pair, Pair]:
    """Both pairs in the poorer of their notations: AT/A is also T/- and I/D."""
    if {"I", "D"} in (set(first), set(second)):
        return _as_codes(first), _as_codes(second)
    if "-" in first + second:
        return _without_anchor(first), _without_anchor(second)
    return first, second


def _as_codes(pair: Pair) -> Pair:
    effect, other = (len(allele.strip("-")) for allele in pair)
    return pair if effect == other else ("I", "D") if effect > other else ("D", "I")


def _without_anchor(pair: Pair) -> Pair:
    differing = (place for place, (a, b) in enumerate(zip(*pair, strict=False)) if a != b)
    shared = next(differing, min(map(len, pair)))
    return pair[0][shared:].strip("-"), pair[1][shared:].strip("-")


def _is_indel(pair: Pair) -> bool:
    return set(pair) == {"I", "D"} or "-" in pair or max(map(len, pair)) > 1


def other_strand(allele: str) -> str:
    return allele.translate(_COMPLEMENT)[::-1]


def _order(first: Pair, second: Pair) -> int:
    return 1 if first == second else -1 if first == second[::-1] else 0


def _frequencies(first: Variant, second: Variant, sign: int) -> str:
    return f"{first.eaf:.3g} and {aligned_frequency(second.eaf, sign):.3g}"


def _mismatch(first: Variant, second: Variant) -> Alignment:
    own, theirs = ("/".join(a[:20] or "?" for a in row.alleles) for row in (first, second))
    return _refuse(Fate.ALLELE_MISMATCH, f"alleles {own} do not match {theirs}")


def _refuse(fate: Fate, reason: str) -> Alignment:
    return Alignment(0, fate, reason)
