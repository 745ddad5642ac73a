"""Two whole GWAS as one harmonised table, for the methods that model every SNP."""

from dataclasses import dataclass

import pandas as pd

from mrjax.core.checks import InputError
from mrjax.gwas.alleles import check_action
from mrjax.gwas.fates import Fate, warn_of
from mrjax.gwas.reading import Gwas, GwasFacts, Source
from mrjax.gwas.variants import as_gwas, notes_of


@dataclass(frozen=True, eq=False, repr=False)
class GenomeWide:
    """The outcome of `harmonise_genome_wide`.

    `variants` has SNP, chr, pos, effect_allele.exposure and other_allele.exposure, and then eaf,
    beta, se and samplesize for each of .exposure and .outcome.
    """

    variants: pd.DataFrame  # the usable ones, in genome order
    left_out: dict[Fate, int]  # the exposure's other rows, and the outcome's that it lacks
    sources: dict[str, Gwas]  # by role
    facts: dict[str, GwasFacts]
    notes: list[str]

    def account(self) -> str:
        counts = "".join(f"; {fate.words}: {count:,}" for fate, count in self.left_out.items())
        return f"{len(self.variants):,} variants were harmonised{counts}."

    def __repr__(self) -> str:
        return f"GenomeWide({self.account()})"


def harmonise_genome_wide(
    exposure: Source | Gwas, outcome: Source | Gwas, *, action: int = 2
) -> GenomeWide:
    """`harmonise` for two whole GWAS, of up to 100 million rows each.

    Variants that cannot be used are counted rather than listed. Of several at one site the one with
    the smallest standard error is kept, so that no choice depends on significance. The order is
    that of the exposure's positions, or else the outcome's, or else the exposure's rows.
    `SummaryData.from_frame(result.variants, genome_wide=True)` gives the arrays.
    """
    merged = read_genome_wide(exposure, outcome, action)
    warn_of(merged.notes)
    return merged


def read_genome_wide(exposure: Source | Gwas, outcome: Source | Gwas, action: int) -> GenomeWide:
    """`harmonise_genome_wide` without its warnings."""
    from mrjax.gwas.merging import merge  # keeps pyarrow out of `import mrjax`

    check_action(action)
    sources = {"exposure": as_gwas(exposure, "exposure"), "outcome": as_gwas(outcome, "outcome")}
    variants, left_out, facts, notes = merge(sources, action)
    notes = [*notes_of(facts["exposure"]), *notes_of(facts["outcome"]), *notes]
    merged = GenomeWide(variants, left_out, sources, facts, list(dict.fromkeys(notes)))
    if variants.empty:
        names = " and ".join(source.name for source in sources.values())
        raise InputError(f"{names} leave no usable variant: {merged.account()}")
    return merged
