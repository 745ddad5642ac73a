"""The options and steps of the commands that start from GWAS files."""

from pathlib import Path
from typing import Annotated, Any

import typer

import mrjax as mr
from mrjax.cli import shared
from mrjax.cli.printing import Format
from mrjax.gwas import clumping, region
from mrjax.gwas.fates import Fate
from mrjax.report.saving import OUTPUTS

_READING = "Reading the files"
_CHOOSING = "Choosing instruments"
_REPORT = "The report"

Out = Annotated[Path, typer.Option(help=f"The folder for {', '.join(OUTPUTS)}.", metavar="DIR")]
OptionalOut = Annotated[
    Path | None,
    typer.Option(help="Also write an HTML report and its tables to this folder.", metavar="DIR"),
]
Columns = Annotated[
    str | None,
    typer.Option(
        help="Columns that are not recognised, as in beta=EFF,se=ERR.",
        metavar="FIELD=COL,...",
        rich_help_panel=_READING,
    ),
]
Trait = Annotated[
    str | None,
    typer.Option(help="Which trait or sheet, in a file of several.", rich_help_panel=_READING),
]
_SIZE = "Sample size, in place of the file's."
ExposureSize = Annotated[
    float | None, typer.Option("--exposure-n", "--n-exposure", help=_SIZE, rich_help_panel=_READING)
]
OutcomeSize = Annotated[
    float | None, typer.Option("--outcome-n", "--n-outcome", help=_SIZE, rich_help_panel=_READING)
]
Size = Annotated[float | None, typer.Option(help=_SIZE, rich_help_panel=_READING)]
BothSizes = Annotated[
    float | None, typer.Option("--n", help="Sample size of both traits.", rich_help_panel=_READING)
]
Ld = Annotated[
    Path | None,
    typer.Option(
        help="A PLINK panel, PREFIX.bed/.bim/.fam, to clump with. Without one, variants are pruned "
        "by distance.",
        metavar="PREFIX",
    ),
]
Independent = Annotated[
    bool, typer.Option("--independent", help="The variants are already clumped: do not thin them.")
]
_CLUMPED = "Variants with this r² or more are clumped."
ClumpR2 = Annotated[float, typer.Option(help=_CLUMPED, rich_help_panel=_CHOOSING)]
RunClumpR2 = Annotated[
    float | None,
    typer.Option(
        help=_CLUMPED,
        show_default=f"{clumping.CLUMP_R2}; in a region {region.CLUMP_R2}",
        rich_help_panel=_CHOOSING,
    ),
]
ClumpKb = Annotated[
    float,
    typer.Option(help="The clumping or pruning window, in kb.", rich_help_panel=_CHOOSING),
]
Proxies = Annotated[
    bool,
    typer.Option(help="Use proxies where the outcome lacks a locus.", rich_help_panel=_CHOOSING),
]
ProxyR2 = Annotated[float, typer.Option(help="A proxy's least r².", rich_help_panel=_CHOOSING)]
Action = Annotated[
    int,
    typer.Option(
        help="Palindromes: 1 trusts the strand, 2 infers it from frequency, 3 drops them.",
        rich_help_panel=_CHOOSING,
    ),
]
Name = Annotated[str | None, typer.Option(help="The trait's name.", rich_help_panel=_REPORT)]
Binary = Annotated[
    bool | None,
    typer.Option(help="Its effects are log odds, so report odds ratios.", rich_help_panel=_REPORT),
]


def open_gwas(
    role: str, path: Path, columns: str | None, n: float | None, trait: str | None
) -> mr.Gwas:
    return mr.Gwas(path, columns=named_columns(role, columns), n=n, trait=trait, role=role)


def named_columns(role: str, columns: str | None) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in (columns or "").split(",") if pair.strip()]
    if not all(field and sign for field, sign, _ in pairs):
        raise mr.InputError(
            f"--{role}-columns takes FIELD=COLUMN pairs, as in effect_allele=A2,other_allele=A1; "
            f"got {columns!r}."
        )
    return {field.strip(): column.strip() for field, _, column in pairs}


def how_read(inputs: dict[str, Any]) -> list[str]:
    return [
        f"{role[0].upper()}{role[1:]}: "
        f"{source['file']} ({source['layout']}, {source['rows']:,} rows). "
        f"The effect allele is {source['effect_allele']!r}; {source['derivation']}."
        for role, source in inputs.items()
        if "layout" in source
    ]


def account(study: mr.Study | mr.MultiStudy) -> str:
    """How each file was read, and what became of the candidates."""
    lines = how_read(study.record["inputs"])
    if weak := (study.variants["fate"] == Fate.NOT_SIGNIFICANT).sum():
        threshold = study.record["settings"]["p_threshold"]
        lines.append(f"{weak:>9,}  {Fate.NOT_SIGNIFICANT.words} (--p-threshold {threshold:g})")
    for step, count in study.record["flow"].items():
        lines.append(f"{count:>9,}  {'Candidates' if step == 'candidates' else Fate(step).words}")
    if coloc := study.record.get("region", {}).get("coloc"):
        chances = [f"H{at} {chance:.3f}" for at, chance in enumerate(coloc.get("posterior", []))]
        meaning = f"{', '.join(chances)} (H3 is different causal variants, H4 a shared one)"
        lines.append(f"Colocalisation: {meaning if chances else coloc['status']}.")
    return "\n".join(lines)


def finish(study: mr.Study, out: Path | None, form: Format) -> None:
    shared.tell(account(study))
    shared.print_results(study.results, form)
    if out is not None:
        shared.tell(f"Report: {mr.save_study(study, out)}")
