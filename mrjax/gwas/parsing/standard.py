"""The standard table, from the rows that a scan kept."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mrjax.core.checks import InputError
from mrjax.gwas import identity
from mrjax.gwas.parsing import effects
from mrjax.gwas.parsing.bim import read_bim
from mrjax.gwas.parsing.cells import Batch, Cells, Numbers, flags, text
from mrjax.gwas.parsing.plan import Plan

_NO_ALLELE = "the effect allele is missing"
_MARKED = "the source marks it as not to be kept"


def standard_table(batch: Batch, plan: Plan, wanted: list[str]) -> pd.DataFrame:
    def all_of(field: str) -> list[Cells]:
        return [column.cells(batch) for column in plan.fields.get(field, [])]

    absent = pa.nulls(len(batch), pa.string())
    snp, other_ids = identity.names(all_of("snp"), wanted, len(batch))
    effect = identity.alleles(all_of("effect_allele")[0])
    other = identity.other_alleles(effect, list(map(identity.alleles, all_of("other_allele"))))
    beta, se, neg_log10_p = effects.effects(batch, plan)
    problem = _problems(batch, plan, beta, se)
    pos = plan.numbers("pos", batch)
    pos[~((pos > 0) & (pos < 2**53) & (pos == np.floor(pos)))] = np.nan
    counts = {"n_cases": plan.study.n_cases, "n_controls": plan.study.n_controls}
    problem[flags(effect.is_null()) & (problem == "")] = _NO_ALLELE
    is_void = (problem == _MARKED) | (problem == _NO_ALLELE)
    return pd.DataFrame(
        {
            "snp": snp.to_pandas(),
            "chrom": identity.chromosomes([*all_of("chrom"), absent][0]).to_pandas(),
            "pos": pd.Series(pos).astype("Int64"),
            "effect_allele": effect.to_pandas(),
            "other_allele": other.to_pandas(),
            "eaf": _frequency(batch, plan, effect, other),
            "beta": np.where(is_void, np.nan, beta),
            "se": np.where((se > 0) & ~is_void, se, np.nan),
            "neg_log10_p": neg_log10_p,
            "n": effects.sample_size(batch, plan),
            **{
                field: effects.first(plan.numbers(field, batch), np.full(len(batch), n or np.nan))
                for field, n in counts.items()
            },
            "other_ids": other_ids.to_pandas(),
            "problem": pa.array(problem, pa.string()).to_pandas(),
        }
    )


class UnreadableCells:
    """The cells of optional columns that had to be taken as missing."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], tuple[int, str]] = {}  # a count and an example

    def add(self, batch: Batch, plan: Plan) -> None:
        for field, most in (("eaf", 1), ("p", 1), ("n", np.inf), ("pos", np.inf)):
            for column in plan.fields.get(field, []):
                cells, values = text(column.cells(batch)), plan.numbers(field, batch)
                wrong = cells.filter(flags(cells.is_valid()) & ~((values >= 0) & (values <= most)))
                if len(wrong):
                    count, example = self._found.get((field, column.title), (0, wrong[0].as_py()))
                    self._found[field, column.title] = count + len(wrong), example

    def notes(self) -> list[str]:
        return [
            f"{title!r} has no usable value in {count:,} of the rows read, "
            f"such as {example[:40]!r}; it is taken as missing there."
            for (_, title), (count, example) in self._found.items()
        ]


def _frequency(batch: Batch, plan: Plan, effect: Cells, other: Cells) -> Numbers:
    values = plan.numbers("eaf", batch)
    values[(values < 0) | (values > 1)] = np.nan
    for column in plan.fields.get("eaf_allele", []):
        owner = identity.alleles(column.cells(batch))
        sides = [flags(pc.equal(owner, allele)) for allele in (effect, other)]
        values = np.select(sides, [values, 1 - values], np.nan)
    return values


def _problems(batch: Batch, plan: Plan, beta: Numbers, se: Numbers) -> NDArray[Any]:
    problem = np.full(len(batch), "", object)
    lacking = "no standard error can be derived from its values"
    if plan.standardised:
        lacking = "its z-score has no sample size or frequency to give an effect"
    problem[np.isnan(se)] = "the standard error is missing" if plan.has("se") else lacking
    problem[np.isnan(plan.numbers("z", batch) if plan.standardised else beta)] = (
        "the effect is missing"
    )
    for field, wrong, rule in (
        ("se", ~(se > 0), "a positive number"),
        ("beta", np.isnan(beta), "a finite number"),
        ("odds_ratio", np.isnan(beta), "a positive number"),
    ):
        for column in plan.fields.get(field, []):
            cells = text(column.cells(batch))
            own = wrong & flags(cells.is_valid()) & ~(plan.numbers(field, batch) > 0)
            values = cells.filter(own).to_pylist()
            problem[own] = [f"{column.title} is {value[:40]!r}, not {rule}" for value in values]
    for column in plan.fields.get("keep", []):
        marks = pc.ascii_lower(text(column.cells(batch)))
        problem[flags(pc.is_in(marks, pa.array(["false", "f", "0"])))] = _MARKED
    return problem


def bim_beside(path: Path) -> Path | None:
    """For study.assoc.logistic, study.bim."""
    while path.suffix:
        if (candidate := path.with_suffix(".bim")).is_file():
            return candidate
        path = path.with_suffix("")
    return None


def other_alleles_from_bim(table: pd.DataFrame, ids: Cells, bim: Path) -> "pd.Series[Any]":
    """Missing where the .bim has no variant of that ID, place and allele, or has several."""
    table = table.assign(snp=text(ids).to_pandas())  # as PLINK wrote them
    names = ["effect_allele", "other_allele"]
    try:
        rows = read_bim(bim, table["snp"].dropna())
    except (OSError, ValueError) as error:
        raise InputError(f"Its variant list {bim} cannot be read: {error}") from None
    rows["pos"] = rows["pos"].astype("Int64").mask(rows["pos"] == 0)
    for name in names:
        rows[name] = identity.alleles(pa.array(rows[name])).to_pylist()
    swapped = rows.rename(columns=dict(zip(names, names[::-1], strict=True)))
    keys = ["snp", "effect_allele", *["pos"] * bool(table["pos"].notna().any())]
    pairs = pd.concat([rows, swapped])[[*keys, "other_allele"]].drop_duplicates()
    pairs = pairs.drop_duplicates(keys, keep=False).astype(table[keys].dtypes.to_dict())
    return table[keys].merge(pairs, how="left")["other_allele"].astype(table["other_allele"].dtype)
