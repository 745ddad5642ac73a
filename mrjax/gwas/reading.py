"""Reading GWAS summary statistics into one standard table."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from mrjax.gwas.fates import warn_of
from mrjax.gwas.parsing.request import Request

if TYPE_CHECKING:
    from mrjax.gwas.parsing.scanning import Filter

Source = str | os.PathLike[str] | pd.DataFrame
# What stays true of a table that `read_gwas` gave, when it is read again.
_LASTING = ("derivation", "log_odds", "standardised", "per_allele", "build", "trait")


@dataclass(frozen=True)
class GwasFacts:
    """What reading a source showed about it."""

    name: str  # the path as given, or the name of a DataFrame
    layout: str
    effect_allele: str  # the column that was taken as the effect allele
    columns: dict[str, str]  # the source's column for each field that was used
    derivation: str  # where beta and se came from, in words
    log_odds: bool | None  # whether beta is a log odds ratio; None if the source does not say
    standardised: bool  # beta was made from z, so the trait's own units are lost
    per_allele: bool  # false if beta is per standard deviation of genotype, for want of a frequency
    build: str | None  # "GRCh37" and the like, if the source states it
    trait: str | None
    rows: int  # association rows scanned
    notes: tuple[str, ...]
    assumption: str = ""  # the note, if any, that the effect allele was taken by convention


class Extract(NamedTuple):
    """The rows that passed a filter, in the source's order, and the facts about the source.

    The columns are snp, chrom, pos, effect_allele, other_allele, eaf, beta, se, neg_log10_p, n,
    n_cases, n_controls, other_ids (the row's further names, joined by commas, or "") and problem
    (why beta or se is missing, in words, or "").
    """

    table: pd.DataFrame
    facts: GwasFacts


class Gwas:
    """A file or DataFrame of associations. Opening it reads the header and checks the layout.

    `columns` maps a field (snp, chrom, pos, effect_allele, other_allele, eaf, beta, odds_ratio,
    se, ci_low, ci_high, z, p, neg_log10_p, n, ...) to the source's column for it. `n` replaces the
    source's sample size, and `trait` picks one of several traits, sheets or tables.
    `bim` is a PLINK .bim file with the other alleles of PLINK 1.9 output; by default the one beside
    the file. Messages call the source `name`. With `role`, such as "exposure", they name the
    command-line options `--exposure-columns field=COLUMN`, `--exposure-n` and `--exposure-trait`,
    and a table with both `beta.exposure` and `beta.outcome` gives that side.
    """

    def __init__(
        self,
        source: Source,
        *,
        columns: Mapping[str, str] | None = None,
        n: float | None = None,
        trait: str | None = None,
        bim: str | os.PathLike[str] | None = None,
        name: str | None = None,
        role: str | None = None,
    ) -> None:
        self.source = source
        self.options = {"columns": columns, "n": n, "trait": trait, "bim": bim, "role": role}
        self.name = name or ("DataFrame" if isinstance(source, pd.DataFrame) else str(source))
        # Imported here to keep pyarrow's and scipy's start-up out of `import mrjax`.
        from mrjax.gwas.parsing.opened import Opened, errors_naming

        with errors_naming(self.name):
            self._opened = Opened(
                source if isinstance(source, pd.DataFrame) else Path(source).expanduser(),
                Request(dict(columns or {}), n, trait, role),
                None if bim is None else Path(bim),
            )

    def read(
        self,
        *,
        p_threshold: float | None = None,
        snps: Iterable[str] | None = None,
        positions: Iterable[tuple[str, int]] | None = None,
        limit: int | None = None,
        span: tuple[str, int, int] | None = None,
    ) -> Extract:
        """One pass over the source, keeping the rows that meet any one of the filters given.

        A row that is asked for under one of its several IDs gets that one as its `snp`. Reading
        stops with an error as soon as more than `limit` rows are kept. `span` is a chromosome with
        the first and last positions to keep.
        """
        from mrjax.gwas.parsing.scanning import Filter

        pieces = list[pd.DataFrame]()
        facts = self.stream(pieces.append, Filter(p_threshold, snps, positions, limit, span))
        return Extract(pd.concat(pieces, ignore_index=True), facts)

    def stream(self, take: Callable[[pd.DataFrame], None], wanted: "Filter") -> GwasFacts:
        """`read` for more rows than are worth holding: `take` gets the table piece by piece."""
        from mrjax.gwas.parsing.opened import errors_naming

        with errors_naming(self.name):
            facts = self._opened.read(wanted, take)
        if isinstance(self.source, pd.DataFrame):
            earlier = self.source.attrs.get("facts", {})
            facts |= {fact: earlier[fact] for fact in _LASTING if earlier.get(fact) is not None}
        return GwasFacts(name=self.name, **facts)


def read_gwas(
    source: Source,
    *,
    p_threshold: float | None = None,
    snps: Iterable[str] | None = None,
    positions: Iterable[tuple[str, int]] | None = None,
    columns: Mapping[str, str] | None = None,
    n: float | None = None,
    trait: str | None = None,
    bim: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """The standard table of a source, with its `GwasFacts` as a dict in `.attrs["facts"]`.

    The arguments are those of `Gwas` and `Gwas.read`. Each of the facts' notes is also a warning.
    """
    gwas = Gwas(source, columns=columns, n=n, trait=trait, bim=bim)
    table, facts = gwas.read(p_threshold=p_threshold, snps=snps, positions=positions)
    warn_of(f"{facts.name}: {note}" for note in facts.notes)
    table.attrs["facts"] = asdict(facts)
    return table
