"""`mrjax lhc`."""

from pathlib import Path
from typing import Annotated, cast, get_args

import typer

import mrjax as mr
from mrjax.analysis.lhc_study import STEPS
from mrjax.cli import files, shared
from mrjax.cli.pair import Pair, with_pair
from mrjax.cli.printing import Format, render
from mrjax.estimators.lhc.fit import Confounder
from mrjax.gwas.fates import Fate
from mrjax.report.lhc_saving import LHC_OUTPUTS
from mrjax.report.saving import check_folder


@with_pair
def lhc(
    exposure: Annotated[Path, typer.Option(help="The first trait's whole GWAS.")],
    outcome: Annotated[Path, typer.Option(help="The second trait's whole GWAS.")],
    out: Annotated[
        Path, typer.Option(help=f"The folder for {', '.join(LHC_OUTPUTS)}.", metavar="DIR")
    ],
    rho: Annotated[
        Path | None, typer.Option(help="lhcMR's file of local LD, with piK, sigK and m_local.")
    ] = None,
    ld_scores: Annotated[
        Path | None, typer.Option(help="With --rho: lhcMR's file of LD scores, for its weights.")
    ] = None,
    ld: Annotated[
        Path | None, typer.Option(help="A PLINK panel to measure local LD in.", metavar="PREFIX")
    ] = None,
    independent: Annotated[
        bool, typer.Option("--independent", help="The SNPs were pruned, whatever their p-values.")
    ] = False,
    panel_snps: Annotated[
        float | None,
        typer.Option(help="The variants behind the LD.", show_default="1e7, or those of --ld"),
    ] = None,
    confounder: Annotated[
        str, typer.Option(help=f"Its share of the SNPs: {', '.join(get_args(Confounder))}.")
    ] = "estimated",
    starts: Annotated[int, typer.Option(help="Random starts of the search.")] = 50,
    blocks: Annotated[int, typer.Option(help="Blocks of the jackknife.")] = 200,
    z_range: Annotated[int, typer.Option(help="With LD: the largest z to use in full.")] = 32,
    level: shared.LevelOption = 0.05,
    *,
    pair: Pair,
    form: shared.FormatOption = Format.TABLE,
    seed: shared.SeedOption = 0,
) -> None:
    """Estimate both directions beside a heritable confounder, from two genome-wide GWAS files."""
    check_folder(out, outputs=LHC_OUTPUTS)
    shared.enable_cache()
    study = mr.lhc_study(
        pair.open("exposure", exposure),
        pair.open("outcome", outcome),
        rho=rho,
        ld_scores=ld_scores,
        ld=ld,
        independent=independent,
        panel_snps=panel_snps,
        confounder=cast(Confounder, confounder),
        starts=starts,
        blocks=blocks,
        z_range=z_range,
        level=level,
        seed=seed,
        **pair.settings,
    )
    counts = {Fate(fate).words: count for fate, count in study.record["not_harmonised"].items()}
    counts |= {STEPS.get(step, "Harmonised"): count for step, count in study.record["flow"].items()}
    lines = [f"{count:>11,}  {words}" for words, count in counts.items()]
    shared.tell(*files.how_read(study.record["inputs"]), *lines)
    shared.print_results(study.results, form)
    if form is Format.TABLE:
        print(f"\n{render(study.fit.parameter_table(), form)}")
    shared.tell(f"Report: {mr.save_lhc_study(study, out)}")
