"""`mrjax fit`."""

from pathlib import Path
from typing import Annotated

import typer

import mrjax as mr
from mrjax.cli import files, shared
from mrjax.cli.printing import Format
from mrjax.report.saving import check_folder


def fit(
    table: Annotated[
        Path,
        typer.Argument(help="Columns beta.exposure, se.exposure, beta.outcome and se.outcome."),
    ],
    methods: shared.MethodsOption = shared.DEFAULT_METHODS,
    n: Annotated[
        float | None, typer.Option("--n", help="Sample size for cML, in place of the table's.")
    ] = None,
    out: files.OptionalOut = None,
    exposure_name: files.Name = None,
    outcome_name: files.Name = None,
    binary_outcome: files.Binary = None,
    form: shared.FormatOption = Format.TABLE,
    seed: shared.SeedOption = 0,
) -> None:
    """Estimate the causal effect from a harmonised table of independent SNPs."""
    if out is None and (exposure_name or outcome_name or binary_outcome):
        raise mr.InputError("The traits' names and odds ratios go in the report. Add --out DIR.")
    shared.enable_cache()
    if out is None:
        shared.print_results(mr.fit(mr.read_harmonised(table), methods, seed, n=n), form)
        return
    check_folder(out, (table,))
    study = mr.table_study(
        table,
        methods,
        seed,
        n=n,
        exposure_name=exposure_name,
        outcome_name=outcome_name,
        binary_outcome=binary_outcome,
    )
    shared.print_results(study.results, form)
    shared.tell(f"Report: {mr.save_study(study, out)}")
