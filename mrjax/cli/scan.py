"""`mrjax scan`."""

from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

import mrjax as mr
from mrjax.analysis.checkpoint import RESULTS, add_file
from mrjax.cli import files, shared
from mrjax.cli.printing import Format, render
from mrjax.gwas.instruments import Rules
from mrjax.report.saving import as_csv

_MAX_ROWS_SHOWN = 40
_MAX_FAILURES_SHOWN = 10

Files = Annotated[list[Path] | None, typer.Option(help="GWAS files.", metavar="FILE...")]


def scan(
    out: Annotated[
        Path, typer.Option(help="The folder for results/; a killed scan resumes.", metavar="DIR")
    ],
    exposures: Files = None,
    outcomes: Files = None,
    table: Annotated[
        Path | None, typer.Option(help="In place of GWAS files, a harmonised table of many pairs.")
    ] = None,
    ld: files.Ld = None,
    independent: files.Independent = False,
    methods: shared.MethodsOption = shared.DEFAULT_METHODS,
    both_directions: Annotated[
        bool, typer.Option("--both-directions", help="Also each outcome's effect on each exposure.")
    ] = False,
    screen: Annotated[
        bool | None, typer.Option(help=shared.SCREEN_HELP, show_default="with --both-directions")
    ] = None,
    p_threshold: Annotated[
        float | None,
        typer.Option(
            help="An instrument's p-value must be below this.",
            show_default=f"{Rules.p_threshold}; none for one direction of a --table",
        ),
    ] = None,
    clump_r2: files.ClumpR2 = Rules.clump_r2,
    clump_kb: files.ClumpKb = Rules.clump_kb,
    proxies: files.Proxies = Rules.proxies,
    proxy_r2: files.ProxyR2 = Rules.proxy_r2,
    action: files.Action = Rules.action,
    n: files.BothSizes = None,
    exposure_n: files.ExposureSize = None,
    outcome_n: files.OutcomeSize = None,
    exposure_columns: files.Columns = None,
    outcome_columns: files.Columns = None,
    fdr: Annotated[float, typer.Option(help="Print the rows with a q-value up to this.")] = 0.05,
    scheduler: shared.SchedulerOption = None,
    chunk_size: Annotated[int | None, typer.Option(help="Pairs in one part.")] = None,
    form: shared.FormatOption = Format.TABLE,
    seed: shared.SeedOption = 0,
) -> None:
    """Every exposure against every outcome, to a Parquet data set, with false-discovery rates."""
    if (bool(exposures), bool(outcomes)) != (table is None,) * 2:
        raise mr.InputError("Give both --exposures and --outcomes, or else --table.")
    if not 0 < fdr <= 1:
        raise mr.InputError(f"--fdr must be above 0 and at most 1; got {fdr:g}.")
    given = {"independent": independent, "clump_r2": clump_r2, "clump_kb": clump_kb}
    given |= {"proxies": proxies, "proxy_r2": proxy_r2, "action": action}
    rules: dict[str, Any] = {name: x for name, x in given.items() if x != getattr(Rules, name)}
    rules |= {} if p_threshold is None else {"p_threshold": p_threshold}
    shared.enable_cache()
    results = mr.scan(
        table or exposures or [],
        outcomes or None,
        methods,
        seed,
        out=out,
        both_directions=both_directions,
        screen=screen,
        ld=ld,
        n_exposure=n if exposure_n is None else exposure_n,
        n_outcome=n if outcome_n is None else outcome_n,
        exposure_columns=files.named_columns("exposure", exposure_columns) or None,
        outcome_columns=files.named_columns("outcome", outcome_columns) or None,
        cluster=scheduler,
        chunk_size=chunk_size,
        **rules,
    )
    _report_failures(results)
    _print_discoveries(results, fdr, form)
    from mrjax.report.figures import overview_image  # keeps matplotlib out of other commands

    overview = add_file(out.expanduser(), "overview.png", overview_image(results))
    shared.tell(f"Results: {out / RESULTS}", f"Overview: {overview}")


def _report_failures(results: pd.DataFrame) -> None:
    counts = results["status"].value_counts().drop(mr.Status.OK.words, errors="ignore")
    for status, count in counts.head(_MAX_FAILURES_SHOWN).items():
        shared.warn(f"{count:,} of {len(results):,} rows have no estimate: {status}")
    if others := counts.iloc[_MAX_FAILURES_SHOWN:].sum():
        shared.warn(f"{others:,} more have none for other reasons; see the column status.")
    if counts.sum() == len(results):
        raise mr.InputError("No pair gave an estimate. With other inputs, use another --out.")


def _print_discoveries(results: pd.DataFrame, fdr: float, form: Format) -> None:
    found = results[results["q_value"] <= fdr]
    found = found.sort_values("neg_log10_p", ascending=False, kind="stable")
    shown = found.head(_MAX_ROWS_SHOWN) if form is Format.TABLE else found
    print(as_csv(shown).rstrip("\n") if form is Format.CSV else render(shown, form))
    count = f"{len(found):,} of {results['q_value'].count():,} estimates have q ≤ {fdr:g}"
    more = f"; {len(shown)} are shown, and --format csv gives all" * (len(shown) < len(found))
    shared.tell(f"{count}{more}.")
