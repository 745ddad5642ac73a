"""What several commands have in common."""

import sys
from typing import Annotated, Any

import pandas as pd
import typer
from typer.core import TyperCommand

import mrjax as mr
from mrjax.analysis import registry
from mrjax.cli.printing import Format, render

DEFAULT_METHODS = ", ".join(registry.DEFAULT_METHODS)  # the help wraps only at spaces

MethodsOption = Annotated[str, typer.Option(help=f"From: {', '.join(mr.METHODS)}.", metavar="A,B")]
FormatOption = Annotated[
    Format,
    typer.Option("--format", case_sensitive=False, help="csv and json keep every digit."),
]
SeedOption = Annotated[int, typer.Option(help="Seed for everything random.")]
ThresholdOption = Annotated[float, typer.Option(help="An instrument's p-value must be below this.")]
SCREEN_HELP = "Give a SNP that qualifies for both traits only to the one that it explains more of."
ScreenOption = Annotated[bool, typer.Option(help=SCREEN_HELP)]
LevelOption = Annotated[float, typer.Option(help="The level of each test.")]
SchedulerOption = Annotated[
    str | None, typer.Option(help="Run on the Dask cluster at this address.", metavar="ADDRESS")
]


class ManyFilesCommand(TyperCommand):
    """Lets an option that may be repeated take the many files that a shell's `*` gives."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = {name for one in self.params if one.metavar == "FILE..." for name in one.opts}
        words, option = list[str](), ""
        for word in args:
            if word.startswith("-"):
                option = word.partition("=")[0]
            elif option in lists and words[-1] != option:
                words.append(option)
            words.append(word)
        return super().parse_args(ctx, words)


def tell(*lines: str) -> None:
    """Print what is not a result, in its place among the results."""
    sys.stdout.flush()
    print(*lines, sep="\n", file=sys.stderr)


def warn(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"warning: {message}")


def enable_cache() -> None:
    try:
        is_first = not any(mr.enable_cache().glob("*-*"))
    except OSError as error:
        warn(f"compiled programs cannot be kept for the next run: {error}")
    else:
        if is_first and sys.stderr.isatty():
            tell("The first run compiles the methods. Later runs reuse them, and are faster.")


def print_results(results: pd.DataFrame, form: Format) -> None:
    """Print a table of estimates, warn of each failure, and stop if nothing else is left."""
    print(render(results, form), flush=True)
    failed = results[results["status"] != mr.Status.OK.words]
    for row in failed.drop_duplicates(
        list(failed.filter(["method", "direction", "status"]))
    ).to_dict("records"):
        name = ", ".join(row[column] for column in ("method", "direction") if column in row)
        warn(f"{name} gave no estimate: {row['status']}")
    if len(failed) == len(results):
        raise mr.InputError("No method gave an estimate.")
