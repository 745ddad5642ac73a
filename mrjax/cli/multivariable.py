"""`mrjax multivariable`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import mrjax as mr
from mrjax.analysis.mv_fit import FEW_EXPOSURES
from mrjax.analysis.mv_study import STUDY_METHODS
from mrjax.cli import files, shared
from mrjax.cli.printing import Format
from mrjax.gwas.correlations import read_correlations
from mrjax.gwas.instruments import Rules
from mrjax.report.mv_saving import MV_OUTPUTS
from mrjax.report.saving import check_folder

_MODELS_PRINTED = 5


def _averaging(words: str) -> Any:
    return typer.Option(help=words, rich_help_panel="Model averaging (mv_bma)")


def _names(words: str | None) -> list[str] | None:
    return None if words is None else [word.strip() for word in words.split(",") if word.strip()]


def multivariable(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            help="A harmonised table with beta.exposure.NAME and se.exposure.NAME for each "
            "exposure; or, with --outcome, the exposures' GWAS.",
            metavar="TABLE | GWAS...",
        ),
    ] = None,
    exposure: Annotated[
        list[Path] | None,
        typer.Option("--exposures", "--exposure", help="The exposures' GWAS.", metavar="FILE..."),
    ] = None,
    outcome: Annotated[Path | None, typer.Option(help="The outcome's GWAS.")] = None,
    out: files.OptionalOut = None,
    ld: files.Ld = None,
    independent: files.Independent = False,
    methods: Annotated[
        str | None,
        typer.Option(
            help=f"Comma-separated, from: {', '.join(STUDY_METHODS)}. Beyond {FEW_EXPOSURES} "
            "exposures the default is mv_ivw and mv_bma."
        ),
    ] = None,
    names: Annotated[
        str | None,
        typer.Option(help="Comma-separated: the table's exposures to use, or one for each GWAS."),
    ] = None,
    overlap: Annotated[
        Path | None,
        typer.Option(help="A CSV of the errors' correlations, headed by the names and 'outcome'."),
    ] = None,
    prior_probability: Annotated[float, _averaging("That an exposure is causal.")] = 0.1,
    prior_sd: Annotated[float, _averaging("The scale of a causal effect.")] = 0.5,
    max_size: Annotated[int, _averaging("The most exposures in a model.")] = 12,
    steps: Annotated[int, _averaging("Of the search, if there are too many models.")] = 100_000,
    permutations: Annotated[int | None, _averaging("Default: at least 1,000; 0 for none.")] = None,
    max_correlation: Annotated[float, _averaging("Above this, one of a pair is dropped.")] = 0.985,
    thresholds: Annotated[str, _averaging("For flagging SNPs: model or exposures.")] = "model",
    standardise: Annotated[bool | None, _averaging("One scale; default: if units differ.")] = None,
    p_threshold: shared.ThresholdOption = Rules.p_threshold,
    action: files.Action = Rules.action,
    clump_r2: files.ClumpR2 = Rules.clump_r2,
    clump_kb: files.ClumpKb = Rules.clump_kb,
    n: Annotated[float | None, typer.Option("--n", help="Sample size of every trait.")] = None,
    exposure_columns: files.Columns = None,
    outcome_columns: files.Columns = None,
    outcome_name: files.Name = None,
    form: shared.FormatOption = Format.TABLE,
    seed: shared.SeedOption = 0,
) -> None:
    """Estimate the direct effects of several exposures, and ask which are causal."""
    given, chosen = exposure or paths or [], _names(names)
    if not given or (exposure and paths) or (outcome is None and (exposure or len(given) > 1)):
        raise mr.InputError("Give one harmonised TABLE, or GWAS as --exposures and --outcome.")
    if out is not None:
        check_folder(out, (*given, *filter(None, [outcome, overlap])), MV_OUTPUTS)
    shared.enable_cache()
    source: Any = given[0]
    if outcome is not None:
        source = [files.open_gwas("exposure", path, exposure_columns, n, None) for path in given]
        if chosen is not None:
            if not len(chosen) == len(set(chosen)) == len(given):
                raise mr.InputError(f"--names needs {len(given)} different names, one a GWAS.")
            source = dict(zip(chosen, source, strict=True))
    study = mr.mv_study(
        source,
        outcome and files.open_gwas("outcome", outcome, outcome_columns, n, None),
        methods,
        seed,
        exposures=chosen,
        ld=ld,
        overlap=overlap and read_correlations(overlap),
        n=n,
        outcome_name=outcome_name,
        prior_probability=prior_probability,
        prior_sd=prior_sd,
        max_size=max_size,
        steps=steps,
        permutations=permutations,
        max_correlation=max_correlation,
        thresholds=thresholds,
        standardise=standardise,
        independent=independent,
        p_threshold=p_threshold,
        action=action,
        clump_r2=clump_r2,
        clump_kb=clump_kb,
    )
    if outcome is not None:
        shared.tell(files.account(study))
    shared.print_results(study.results, form)
    if study.ranking is not None:
        shared.tell(_best_models(study.ranking))
    if out is not None:
        shared.tell(f"Report: {mr.save_mv_study(study, out)}")


def _best_models(ranking: mr.Ranking) -> str:
    best = ranking.models[ranking.models["model"] <= _MODELS_PRINTED]
    lines = [
        f"{rows['probability'].iloc[0]:9.3f}  {' + '.join(rows['exposure'])}"
        for _, rows in best.groupby("model")
    ]
    return "\n".join(["The best models, by posterior probability:", *lines])
