"""The results table as text."""

import json
import math
from enum import StrEnum

import pandas as pd

from mrjax.analysis.registry import credible_note
from mrjax.core.estimate import format_p_value


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def render(results: pd.DataFrame, form: Format) -> str:
    """CSV and JSON keep every digit; the table is rounded for reading."""
    if form is Format.CSV:
        return results.to_csv(index=False, lineterminator="\n").rstrip("\n")
    records = results.to_dict("records")
    if form is Format.JSON:
        finite = results.replace([math.inf, -math.inf], math.nan).to_dict("records")
        rows = [{key: None if pd.isna(cell) else cell for key, cell in r.items()} for r in finite]
        return json.dumps(rows, indent=2)

    lines = [list(results.columns)]
    for record in records:
        cells = {key: _round(cell) for key, cell in record.items()}
        if not math.isnan(record.get("neg_log10_p", math.nan)):
            cells["p_value"] = format_p_value(record["neg_log10_p"])
        lines.append(list(cells.values()))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = [">" if column.kind in "fiu" else "<" for column in results.dtypes]
    text = ["  ".join(map("{:{}{}}".format, line, sides, widths)).rstrip() for line in lines]
    note = credible_note(results.get("method", ()) if "ci_low" in results else ())
    return "\n".join([*text, "", note] if note else text)


def with_errors_in_brackets(study: pd.DataFrame) -> pd.DataFrame:
    """A simulation study with each `_mcse` column folded into its measure's."""
    errors = [column for column in study.columns if column.endswith("_mcse")]
    folded = {
        column.removesuffix("_mcse"): [
            "-" if math.isnan(value) else f"{value:.3g} ({error:.1g})"
            for value, error in zip(study[column.removesuffix("_mcse")], study[column], strict=True)
        ]
        for column in errors
    }
    return study.drop(columns=errors).assign(**folded)


def _round(cell: object) -> str:
    if isinstance(cell, float):
        return "-" if math.isnan(cell) else f"{cell:#.4g}".rstrip(".")
    return str(cell)
