"""`mrjax run` and `mrjax demo`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import mrjax as mr
from mrjax.analysis.examples import DEMO_STUDY, EXAMPLES, example_files
from mrjax.analysis.registry import DEFAULT_LD_METHODS
from mrjax.cli import files, shared
from mrjax.cli.pair import Pair, with_pair
from mrjax.cli.printing import Format, render
from mrjax.gwas.instruments import Rules
from mrjax.report.saving import check_folder


@with_pair
def run(
    exposure: Annotated[Path, typer.Option(help="The exposure's GWAS summary statistics.")],
    outcome: Annotated[Path, typer.Option(help="The outcome's GWAS summary statistics.")],
    out: files.Out,
    ld: files.Ld = None,
    independent: files.Independent = False,
    region: Annotated[
        str | None,
        typer.Option(
            help="Analyse one gene region, allowing for the LD in --ld, and test colocalisation.",
            metavar="CHR:START-END",
        ),
    ] = None,
    methods: Annotated[
        str | None,
        typer.Option(
            help=f"Any of fit's; in a region, any of {', '.join(mr.LD_METHODS)}.",
            show_default=f"{shared.DEFAULT_METHODS}; in a region {', '.join(DEFAULT_LD_METHODS)}",
            metavar="A,B",
        ),
    ] = None,
    selection: Annotated[
        Path | None, typer.Option(help="A third GWAS, of the exposure, to select instruments in.")
    ] = None,
    p_threshold: shared.ThresholdOption = Rules.p_threshold,
    clump_r2: files.RunClumpR2 = None,
    clump_kb: files.ClumpKb = Rules.clump_kb,
    proxies: files.Proxies = Rules.proxies,
    proxy_r2: files.ProxyR2 = Rules.proxy_r2,
    *,
    pair: Pair,
    selection_n: files.Size = None,
    selection_columns: files.Columns = None,
    selection_trait: files.Trait = None,
    binary_outcome: files.Binary = None,
    form: shared.FormatOption = Format.TABLE,
    seed: shared.SeedOption = 0,
) -> None:
    """From two GWAS files to estimates, the fate of every variant, and a report."""
    check_folder(out)
    shared.enable_cache()
    clumping: dict[str, Any] = {} if clump_r2 is None else {"clump_r2": clump_r2}
    study = mr.study(
        pair.open("exposure", exposure),
        pair.open("outcome", outcome),
        methods,
        seed,
        selection=None
        if selection is None
        else files.open_gwas(
            "selection", selection, selection_columns, selection_n, selection_trait
        ),
        ld=ld,
        region=region,
        independent=independent,
        p_threshold=p_threshold,
        clump_kb=clump_kb,
        proxies=proxies,
        proxy_r2=proxy_r2,
        binary_outcome=binary_outcome,
        **pair.settings,
        **clumping,
    )
    files.finish(study, out, form)


def demo(out: files.Out = Path("mrjax-demo")) -> None:
    """Analyse a bundled table of real data, then run a whole study on simulated GWAS files."""
    check_folder(out)
    shared.enable_cache()
    print(f"{EXAMPLES['ldl_chd']}\n", flush=True)
    table = mr.example()
    # With both sample sizes, which changes no estimate, the two fits share compiled programs.
    results = mr.fit(table, n=table["samplesize.exposure"].mean())
    exposure, outcome, panel = example_files()
    words = ["--exposure", exposure, "--outcome", outcome, "--ld", panel, "--out", out]
    print(f"{render(results, Format.TABLE)}\n\n{DEMO_STUDY}\n")
    print(f"$ mrjax run {shlex.join(map(str, words))}", flush=True)
    study = mr.study(
        exposure,
        outcome,
        ld=panel,
        exposure_name="Simulated biomarker",
        outcome_name="simulated disease",
    )
    print(f"{files.account(study)}\n\n{render(study.results, Format.TABLE)}\n", flush=True)
    print(f"Report: {mr.save_study(study, out)}")
