"""The `mrjax` command."""

import gc
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

import mrjax as mr
from mrjax.analysis.record import versions
from mrjax.cli import shared
from mrjax.cli.bidirectional import bidirectional
from mrjax.cli.cause import cause
from mrjax.cli.fit import fit
from mrjax.cli.lhc import lhc
from mrjax.cli.multivariable import multivariable
from mrjax.cli.run import demo, run
from mrjax.cli.scan import scan
from mrjax.cli.simulate import simulate

_GWAS = "--exposure bmi.tsv.gz --outcome chd.txt.gz --ld panels/EUR"
_EXAMPLES: dict[Callable[..., None], str] = {
    demo: "",
    run: f"{_GWAS} --out bmi_chd",
    fit: "harmonised.csv --methods ivw,egger,presso --out report",
    bidirectional: f"{_GWAS} --out both_ways",
    multivariable: "--exposures ldl.gz hdl.gz --outcome chd.gz --ld panels/EUR --out lipids",
    scan: "--exposures proteins/*.gz --outcomes diseases/*.gz --ld panels/EUR --out scan",
    cause: f"{_GWAS} --out cause",
    lhc: f"{_GWAS} --out lhc",
    simulate: "weak --methods ivw,divw --set effect=0,0.3",
}

app = typer.Typer(
    help="Mendelian randomization on GWAS summary statistics. To start, try: mrjax demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command, words in _EXAMPLES.items():
    example = f"Example: mrjax {command.__name__} {words}"
    app.command(cls=shared.ManyFilesCommand, epilog=example)(command)


def _print_versions(is_asked: bool) -> None:
    if is_asked:
        print(*(f"{name} {version}" for name, version in versions().items()), sep="\n")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_versions, help="Show the versions in use.")
    ] = False,
) -> None:
    """Declares the options that come before a command."""


def main() -> None:
    # Tracing makes many small, long-lived objects; scanning them is a fifth of a short run.
    gc.freeze()
    gc.set_threshold(500_000)
    warnings.showwarning = shared.warn
    try:
        app(prog_name="mrjax")
    except mr.InputError as error:
        sys.exit(f"error: {error}")
    finally:
        gc.freeze()
