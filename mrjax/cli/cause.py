"""`mrjax cause`."""

from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

import mrjax as mr
from mrjax.analysis.cause_study import CLUMP_R2, NUISANCE_SNPS
from mrjax.cli import files, shared
from mrjax.cli.pair import Pair, with_pair
from mrjax.cli.printing import Format, render
from mrjax.estimators.cause.cause import P_THRESHOLD
from mrjax.estimators.cause.result import MEANING
from mrjax.gwas.instruments import Rules
from mrjax.report.saving import check_folder

Shape = Annotated[float, typer.Option(help="A parameter of q's Beta prior.")]

_TITLES = {
    "comparisons": "Which model predicts best? A negative z favours the second.",
    "posteriors": "Posteriors, with 95% credible intervals",
    "sensitivity": "The first table under other priors on q",
}


@with_pair
def cause(
    exposure: Annotated[Path, typer.Option(help="The exposure's whole GWAS.")],
    outcome: Annotated[Path, typer.Option(help="The outcome's whole GWAS.")],
    out: files.Out,
    ld: files.Ld = None,
    independent: files.Independent = False,
    p_threshold: shared.ThresholdOption = P_THRESHOLD,
    q_alpha: Shape = 1.0,
    q_beta: Shape = 10.0,
    prior_sd: Annotated[
        float | None,
        typer.Option(help="The prior SD of θ and η.", show_default="the largest Wald ratio/1.96"),
    ] = None,
    nuisance_snps: Annotated[
        int, typer.Option(help="The most variants to estimate the nuisance parameters from.")
    ] = NUISANCE_SNPS,
    clump_r2: files.ClumpR2 = CLUMP_R2,
    clump_kb: files.ClumpKb = Rules.clump_kb,
    *,
    pair: Pair,
    form: shared.FormatOption = Format.TABLE,
) -> None:
    """Tell a causal effect from a shared heritable factor, from two genome-wide GWAS files."""
    check_folder(out)
    shared.enable_cache()
    study = mr.cause_study(
        pair.open("exposure", exposure),
        pair.open("outcome", outcome),
        ld=ld,
        nuisance_snps=nuisance_snps,
        q_alpha=q_alpha,
        q_beta=q_beta,
        prior_sd=prior_sd,
        independent=independent,
        p_threshold=p_threshold,
        clump_r2=clump_r2,
        clump_kb=clump_kb,
        **pair.settings,
    )
    genome = study.record["genome"]
    shared.tell(
        files.account(study),
        f"The nuisance parameters come from {genome['used']:,} of {genome['harmonised']:,} "
        f"harmonised variants; the overlap is {genome['overlap']:.3f}.",
        MEANING,
    )
    shared.print_results(study.results, form)
    for name, title in _TITLES.items() if form is Format.TABLE else ():
        print(f"\n{title}\n{render(pd.DataFrame(study.record[name]), form)}")
    shared.tell(f"Report: {mr.save_cause_study(study, out)}")
