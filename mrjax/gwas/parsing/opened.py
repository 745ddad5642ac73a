"""A source whose layout has been worked out, and the facts that reading it shows."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from mrjax.core.checks import InputError
from mrjax.core.columns import plain
from mrjax.gwas import layouts
from mrjax.gwas.parsing import scanning, standard
from mrjax.gwas.parsing.cells import Batch, text
from mrjax.gwas.parsing.header import header_score, interpret, stated_build
from mrjax.gwas.parsing.inspection import check_fields, inspect
from mrjax.gwas.parsing.plan import Plan
from mrjax.gwas.parsing.request import Request, listed
from mrjax.gwas.parsing.sources import open_table

_SAMPLE_ROWS = 5000
_MAX_NOTES = 20


@contextmanager
def errors_naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (OSError, csv.Error, pa.ArrowException) as error:
        damage = f"The file is damaged, truncated or not what its name says ({error})"
        raise InputError(f"{name}: {getattr(error, 'strerror', None) or damage}.") from None


class Opened:
    def __init__(self, source: Path | pd.DataFrame, request: Request, bim: Path | None) -> None:
        self.table, chosen = open_table(source, partial(header_score, request=request), request)
        self.header = interpret(self.table.header, self.table.preamble, request)
        suffixes = set(source.suffixes if isinstance(source, Path) else ())
        self._is_logistic = bool({".logistic", ".firth"} & suffixes)  # PLINK's, even with BETA
        self.trait = chosen or self.header.study.trait
        if self.trait is not None and (request.trait or "").lower() == self.trait.lower():
            request = replace(request, trait=None)  # it has done its work
        self.request = request
        check_fields(Plan(self.header.fields, self.header.study, request.n), self.header, request)
        if request.trait is not None and not self.header.fields["trait"]:
            raise InputError(
                f"It has no trait {request.trait!r} to choose. Leave out {request.option('trait')}."
            )
        self.plan, self.notes = inspect(self._sample(), self.header, request)
        if bim is None and isinstance(source, Path) and self.header.layout.title == "PLINK 1.9":
            bim = standard.bim_beside(source)
        self.bim = bim if self.plan.has("snp") and not self.plan.has("other_allele") else None

    def _sample(self) -> Batch:
        """The first rows that have effects."""
        plan, tally = Plan(self.header.fields), scanning.Tally()
        estimates = [c for f in ("beta", "odds_ratio", "z") for c in plan.fields.get(f, [])]
        for parse in self.table.pieces(plan.places):
            batch, own = scanning.associations(parse(), plan, self.table.header, self.request.trait)
            tally.add(own)
            for start in range(0, len(batch), _SAMPLE_ROWS):
                sample = batch.slice(start, _SAMPLE_ROWS)
                if any(text(c.cells(sample)).null_count < len(sample) for c in estimates):
                    return sample
        if tally.rows:
            raise InputError(f"There are no values in {listed(c.title for c in estimates)}.")
        if tally.other_traits:
            raise InputError(
                f"It has no trait {self.request.trait!r}, only {listed(tally.other_traits)}. "
                f"Choose one with {self.request.option('trait')}."
            )
        if tally.other_tests:
            raise InputError("No row has TEST = ADD. Effects must come from an additive model.")
        raise InputError("It has a header but no rows.")

    def read(self, wanted: scanning.Filter, take: Callable[[pd.DataFrame], None]) -> dict[str, Any]:
        """Give `take` the standard table in pieces. Returns the fields of its `GwasFacts`."""
        plan, tally, unreadable = self.plan, scanning.Tally(), standard.UnreadableCells()
        for batch in scanning.scan(self.table, plan, wanted, self.request, tally):
            table = standard.standard_table(batch, plan, wanted.snps)
            if self.bim is not None:
                ids = plan.fields["snp"][-1].cells(batch)
                table["other_allele"] = standard.other_alleles_from_bim(table, ids, self.bim)
            unreadable.add(batch, plan)
            take(table)

        notes = [*self.notes, *self._notes_on_columns(), *unreadable.notes()]
        if tally.commented:
            notes.append(f"Left out {tally.commented:,} rows that start with '#'.")
        notes += sorted(self.table.notes)[:_MAX_NOTES]
        columns = {field: own[0].title for field, own in plan.fields.items() if own}
        return {
            "layout": self.header.layout.title,
            "effect_allele": columns["effect_allele"],
            "columns": columns,
            "derivation": _derivation(plan, columns),
            "log_odds": self._log_odds(columns),
            "standardised": plan.standardised,
            "per_allele": plan.per_allele,
            "build": stated_build(columns.get("pos", ""))
            or stated_build(self.table.preamble)
            or self.header.layout.build,
            "trait": self.trait
            or next(iter(tally.traits), "").split(scanning.TRAIT_JOIN)[0]
            or None,
            "rows": tally.rows,
            "notes": tuple(notes),
            "assumption": self.header.assumption,
        }

    def _log_odds(self, columns: dict[str, str]) -> bool | None:
        if self.plan.standardised or plain(columns.get("odds_ratio")) in layouts.HAZARDS.split():
            return False
        if "odds_ratio" in columns or plain(columns["beta"]) in layouts.LOG_ODDS.split():
            return True
        return self._is_logistic or self.plan.study.log_odds

    def _notes_on_columns(self) -> Iterator[str]:
        if self.plan.standardised:
            yield (
                "It has z-scores but no effect sizes, so the trait's own units are lost: effects "
                "are in standard deviations of the trait, and are not log odds ratios."
            )
        if self.bim is not None:
            yield f"The other alleles come from {self.bim}."
        elif not self.plan.has("other_allele"):
            yield "It has no column for the other allele, so alleles can be checked only in part."


def _derivation(plan: Plan, columns: dict[str, str]) -> str:
    if plan.standardised:
        size = "2f(1 − f)(n + z²)" if plan.per_allele else "n + z²"
        unit = "allele" if plan.per_allele else "standard deviation of genotype"
        return f"se = 1/√({size}) and beta = z × se, per {unit}, with z from {columns['z']!r}"
    beta = repr(columns["beta"]) if "beta" in columns else f"the log of {columns['odds_ratio']!r}"
    if "se" in columns:
        se = repr(columns["se"]) + (", divided by the ratio" if plan.se_of_ratio else "")
    elif "ci_low" in columns and "ci_high" in columns:
        limits = dict.fromkeys([columns["ci_low"], columns["ci_high"]])
        se = f"from the 95% interval in {listed(limits)}"
    else:
        field = next(field for field in ("z", "neg_log10_p", "p") if field in columns)
        se = f"|beta/z|, with z from {columns[field]!r}"
    return f"beta is {beta}; se is {se}"
