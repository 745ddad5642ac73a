"""What several commands have in common."""

import sys
from typing import Annotated, Any

import pandas as pd
import typer

import mrjax as mr
from mrjax.cli.printing import Format, render

FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False)]
SeedOption = Annotated[int, typer.Option(help="Seed for everything random.")]
ThresholdOption = Annotated[float, typer.Option(help="An instrument's p-value must be below this.")]
ScreenOption = Annotated[
    bool, typer.Option(help="Give a SNP that qualifies for both traits only to the nearer one.")
]
LevelOption = Annotated[float, typer.Option(help="The level of each test.")]
SchedulerOption = Annotated[
    str | None, typer.Option(help="Run on the Dask cluster at this address.", metavar="ADDRESS")
]


def warn(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def enable_cache() -> None:
    try:
        mr.enable_cache()
    except OSError as error:
        warn(f"compiled programs cannot be kept for the next run: {error}")


def print_results(results: pd.DataFrame, form: Format) -> None:
    """Print a table of estimates, warn of each failure, and stop if nothing else is left."""
    print(render(results, form))
    failed = results[results["status"] != mr.Status.OK.words]
    for row in failed.drop_duplicates(
        list(failed.filter(["method", "direction", "status"]))
    ).to_dict("records"):
        name = ", ".join(row[column] for column in ("method", "direction") if column in row)
        warn(f"{name} gave no estimate: {row['status']}")
    if len(failed) == len(results):
        raise mr.InputError("No method gave an estimate.")
