"""Putting a variant's effects on two traits on one effect allele."""

import math
from collections.abc import Sequence

import pandas as pd

from mrjax.core.checks import InputError
from mrjax.gwas.alleles import check_action
from mrjax.gwas.candidates import Candidate, as_candidates, fate_table, in_use, keep_one_per_site
from mrjax.gwas.fates import Fate, warn_of
from mrjax.gwas.matching import Matching, match
from mrjax.gwas.reading import Gwas, GwasFacts, Source
from mrjax.gwas.variants import Catalogue, Variant, as_gwas, look_up, notes_of, read_candidates


def harmonise(exposure: Source | Gwas, outcome: Source | Gwas, *, action: int = 2) -> pd.DataFrame:
    """Every variant of `exposure`, with the outcome's effect for the same allele.

    Variants are matched by ID or by position, and by alleles. `action` settles palindromes (A/T
    and C/G): 1 trusts the strand, 2 infers it from frequency, and 3 drops them. The result has
    TwoSampleMR's column names, with a `fate` and a `reason` for each row; `fit` takes the rows
    whose `mr_keep` is true. Nothing is selected or clumped here: see `select_instruments`.
    """
    check_action(action)
    exposure, outcome = as_gwas(exposure, "exposure"), as_gwas(outcome, "outcome")
    own = read_candidates(exposure)
    listed = Catalogue.of(own, "exposure")
    candidates = as_candidates(listed.variants, listed.title)
    sought = in_use(candidates)
    if not sought:
        raise InputError(f"{listed.name}: no row has a name or position, an effect and an SE.")
    wanted = listed._replace(variants=[candidate.exposure for candidate in sought])
    theirs = look_up(outcome, wanted.variants)
    found = Catalogue.of(theirs, "outcome")
    matching = match(wanted, found, action)
    require_overlap(matching, wanted, found)
    add_outcomes(sought, matching, found)
    keep_one_per_site(candidates)
    rescaled = put_on_one_scale(sought, own.facts, theirs.facts)
    warn_of([*notes_of(own.facts), *notes_of(theirs.facts), *matching.notes, *rescaled])
    return fate_table(candidates)


def add_outcomes(candidates: Sequence[Candidate], matching: Matching, found: Catalogue) -> None:
    for candidate, one in zip(candidates, matching.matches, strict=True):
        candidate.fate, candidate.reason = one.fate, one.reason
        if one.sign:
            candidate.set_outcome(found.variants[one.row], one.sign)
    borrow_identities(candidates, [candidate.outcome for candidate in candidates])


def borrow_identities(candidates: Sequence[Candidate], versions: Sequence[Variant]) -> None:
    """Take IDs from another source's rows, and missing positions unless the builds differ."""
    pairs = list(zip(candidates, versions, strict=True))
    agree = [c.exposure.site == v.site for c, v in pairs if c.exposure.site and v.site]
    is_one_build = 2 * sum(agree) >= len(agree)
    for candidate, version in pairs:
        row = candidate.exposure.also_named(version.snp)
        if is_one_build and version.site and not row.site:
            row = row._replace(chrom=version.chrom, pos=version.pos)
        candidate.exposure = row


def put_on_one_scale(
    candidates: Sequence[Candidate], exposure: GwasFacts, outcome: GwasFacts
) -> list[str]:
    """Make effects per allele where only one trait has them per SD of genotype. Returns notes."""
    if exposure.per_allele == outcome.per_allele:
        return []
    role, facts = ("outcome", outcome) if exposure.per_allele else ("exposure", exposure)
    for candidate in candidates:
        eaf = candidate.frequency
        row, spread = getattr(candidate, role), math.sqrt(2 * eaf * (1 - eaf))
        setattr(candidate, role, row._replace(beta=row.beta / spread, se=row.se / spread))
        if candidate.is_used and math.isnan(eaf):
            reason = f"the {role} GWAS gives only z, and an effect per allele needs a frequency"
            candidate.drop(Fate.MISSING_VALUE, reason)
    return [rescaling_note(facts)]


def rescaling_note(facts: GwasFacts) -> str:
    return (
        f"{facts.name}: Its z-scores became effects per allele with the frequencies of another "
        "GWAS, or else of the LD panel."
    )


def require_overlap(matching: Matching, wanted: Catalogue, found: Catalogue) -> None:
    if any(one.row >= 0 for one in matching.matches):
        return
    first = wanted.variants[0]
    keys = [first.snp, f"position {first.chrom}:{first.pos}" if first.site else ""]
    advice = matching.notes or [
        "Check that both give rsIDs, or both give positions on one genome build."
    ]
    raise InputError(
        f"{found.name} has none of the {len(wanted.variants):,} variants sought from {wanted.name} "
        f"(the first is {' at '.join(filter(None, keys))}), so there is no overlap. "
        + " ".join(advice)
    )
