"""`mrjax simulate`."""

import contextlib
import inspect
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import mrjax as mr
from mrjax.analysis.bidirectional import ALL_METHODS, DIRECTION_METHODS
from mrjax.analysis.fit import labelled
from mrjax.cli import shared
from mrjax.cli.printing import Format, render, with_errors_in_brackets


def simulate(
    designs: Annotated[list[str], typer.Argument(help=f"From: {', '.join(mr.simulate.DESIGNS)}.")],
    methods: Annotated[
        str | None,
        typer.Option(
            help=f"Comma-separated: any of fit's, or {', '.join(DIRECTION_METHODS)}. "
            "Default: ivw,egger,raps,cml, or mr_cml,cd_cml for a design with a reverse effect."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=A,B", help="A parameter's values. May be repeated."),
    ] = None,
    replicates: Annotated[int, typer.Option(help="For each combination of values.")] = 500,
    p_threshold: shared.ThresholdOption = 5e-8,
    screen: shared.ScreenOption = True,
    level: shared.LevelOption = 0.05,
    memory: Annotated[float, typer.Option(help="Gigabytes for one chunk of replicates.")] = 1.0,
    out: Annotated[
        Path | None,
        typer.Option(help="Keep every fit in DIR/results, and resume from there.", metavar="DIR"),
    ] = None,
    scheduler: shared.SchedulerOption = None,
    chunk_size: Annotated[int | None, typer.Option(help="Replicates in one part.")] = None,
    form: shared.FormatOption = Format.TABLE,
    seed: shared.SeedOption = 0,
) -> None:
    """Measure bias, coverage and power on simulated data.

    The threshold and screening are for direction methods.
    """
    shared.enable_cache()
    names = [name for name, _ in labelled(",".join(designs), mr.simulate.DESIGNS, "design")]
    if methods is None:
        two_way = all(
            "reverse" in inspect.signature(mr.simulate.DESIGNS[n]).parameters for n in names
        )
        methods = "mr_cml,cd_cml" if two_way else "ivw,egger,raps,cml"
    both_ways = partial(mr.bidirectional, p_threshold=p_threshold, screen=screen)
    chosen = {
        name: partial(both_ways, method=name) if name in DIRECTION_METHODS else name
        for name, _ in labelled(methods, ALL_METHODS)
    }
    if (p_threshold, screen) != (5e-8, True) and not chosen.keys() & DIRECTION_METHODS:
        raise mr.InputError(
            "--p-threshold and --no-screen apply only to direction methods. "
            "For a design's own threshold, use --set p_threshold=P."
        )
    grid: dict[str, list[Any]] = {}
    for setting in settings or []:
        name, _, values = setting.partition("=")
        if not values:
            raise mr.InputError(f"--set takes NAME=VALUE or NAME=A,B; got {setting!r}.")
        grid.setdefault(name.strip().replace("-", "_"), []).extend(map(_value, values.split(",")))
    table = mr.simulation_study(
        names,
        chosen,
        grid,
        replicates,
        seed,
        level=level,
        memory=memory * 1e9,
        out=out,
        cluster=scheduler,
        chunk_size=chunk_size,
    )
    print(render(with_errors_in_brackets(table) if form is Format.TABLE else table, form))


def _value(text: str) -> Any:
    with contextlib.suppress(ValueError):
        number = float(text)
        return int(number) if number.is_integer() else number
    return None if text.strip().lower() == "none" else text.strip()
