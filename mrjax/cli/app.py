"""The `mrjax` command."""

import gc
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

import mrjax as mr
from mrjax.analysis.registry import DEFAULT_METHODS
from mrjax.cli import shared
from mrjax.cli.bidirectional import bidirectional
from mrjax.cli.cause import cause
from mrjax.cli.lhc import lhc
from mrjax.cli.multivariable import multivariable
from mrjax.cli.printing import Format
from mrjax.cli.run import demo, run
from mrjax.cli.scan import ScanCommand, scan
from mrjax.cli.simulate import simulate

app = typer.Typer(
    help="Mendelian randomization on GWAS summary statistics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(run)


@app.command()
def fit(
    table: Annotated[
        Path,
        typer.Argument(help="Columns beta.exposure, se.exposure, beta.outcome and se.outcome."),
    ],
    methods: Annotated[
        str, typer.Option(help=f"Comma-separated, from: {', '.join(mr.METHODS)}.")
    ] = ",".join(DEFAULT_METHODS),
    n: Annotated[
        float | None, typer.Option("--n", help="Sample size for cML, in place of the table's.")
    ] = None,
    form: shared.FormatOption = Format.TABLE,
    seed: shared.SeedOption = 0,
) -> None:
    """Estimate the causal effect from a harmonised table of independent SNPs."""
    shared.enable_cache()
    shared.print_results(mr.fit(mr.read_harmonised(table), methods, seed, n=n), form)


app.command()(bidirectional)
app.command()(cause)
app.command()(lhc)
app.command()(multivariable)
app.command()(simulate)
app.command(cls=ScanCommand)(scan)


def main() -> None:
    # Tracing makes many small, long-lived objects; scanning them is a fifth of a short run.
    gc.freeze()
    gc.set_threshold(500_000)
    warnings.showwarning = shared.warn
    try:
        app()
    except mr.InputError as error:
        sys.exit(f"error: {error}")
    finally:
        gc.freeze()
