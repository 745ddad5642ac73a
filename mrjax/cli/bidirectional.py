"""`mrjax bidirectional`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import mrjax as mr
from mrjax.analysis.bidirectional import DIRECTION_METHODS
from mrjax.analysis.fit_bidirectional import DEFAULT_DIRECTION_METHODS
from mrjax.cli import files, shared
from mrjax.cli.pair import Pair, with_pair
from mrjax.cli.printing import Format
from mrjax.gwas.instruments import Rules
from mrjax.report.saving import check_folder

GwasFile = Annotated[Path | None, typer.Option(help="GWAS summary statistics, in place of TABLE.")]


@with_pair
def bidirectional(
    table: Annotated[
        Path | None, typer.Argument(help="A harmonised table of independent SNPs for either trait.")
    ] = None,
    exposure: GwasFile = None,
    outcome: GwasFile = None,
    out: Annotated[
        Path | None, typer.Option(help="With GWAS files: a folder for the report.", metavar="DIR")
    ] = None,
    ld: files.Ld = None,
    independent: files.Independent = False,
    methods: Annotated[
        str,
        typer.Option(help=f"Comma-separated: {', '.join(DIRECTION_METHODS)}, or any of fit's."),
    ] = ",".join(DEFAULT_DIRECTION_METHODS),
    p_threshold: shared.ThresholdOption = 5e-8,
    screen: shared.ScreenOption = True,
    level: shared.LevelOption = 0.05,
    clump_r2: files.ClumpR2 = Rules.clump_r2,
    clump_kb: files.ClumpKb = Rules.clump_kb,
    *,
    pair: Pair,
    binary_exposure: files.Binary = None,
    binary_outcome: files.Binary = None,
    form: shared.FormatOption = Format.TABLE,
    seed: shared.SeedOption = 0,
) -> None:
    """Ask which of two traits causes the other, or whether both do."""
    shared.enable_cache()
    tests: dict[str, Any] = {"p_threshold": p_threshold, "screen": screen, "level": level}
    if table is not None:
        if exposure or outcome or out or ld:
            raise mr.InputError(
                "--exposure, --outcome, --ld and --out go with two GWAS files, not with a TABLE. "
                "For a report on a table with alleles, give it as both --exposure and --outcome."
            )
        frame = mr.read_harmonised(table)
        n_exposure, n_outcome = pair.size("exposure"), pair.size("outcome")
        results = mr.fit_bidirectional(
            frame, methods, seed, n_exposure=n_exposure, n_outcome=n_outcome, **tests
        )
        shared.print_results(results, form)
        return

    if exposure is None or outcome is None:
        raise mr.InputError("Give a harmonised TABLE, or GWAS files as --exposure and --outcome.")
    if out is not None:
        check_folder(out)
    study = mr.bidirectional_study(
        pair.open("exposure", exposure),
        pair.open("outcome", outcome),
        methods,
        seed,
        ld=ld,
        independent=independent,
        clump_r2=clump_r2,
        clump_kb=clump_kb,
        binary_exposure=binary_exposure,
        binary_outcome=binary_outcome,
        **pair.settings,
        **tests,
    )
    files.finish(study, out, form)
