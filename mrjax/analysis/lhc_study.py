"""LHC-MR from two whole GWAS and a description of their LD."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from mrjax.analysis import record
from mrjax.analysis.fit import Seed
from mrjax.analysis.fit_bidirectional import direction_rows
from mrjax.analysis.study import Study, name_traits
from mrjax.core.checks import EFFECTS, InputError
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Status
from mrjax.core.options import Level, checked
from mrjax.estimators.lhc.fit import Blocks, Confounder, Starts, ZRange, lhc_mr
from mrjax.estimators.lhc.local_ld import PANEL_SNPS, LocalLD, PanelSnps
from mrjax.estimators.lhc.results import LhcFit
from mrjax.gwas.fates import warn_of
from mrjax.gwas.genome_wide import GenomeWide, read_genome_wide
from mrjax.gwas.local_ld import File, find_names, measure_local_ld, read_local_ld
from mrjax.gwas.panel import PanelSource, as_panel
from mrjax.gwas.reading import Gwas, Source

# What can become of a harmonised variant, in the order in which it is decided.
STEPS = {
    "no_local_ld": "No description of its LD",
    "hla": "In the HLA region",
    "small_sample": "Under two thirds of the usual sample size",
    "used": "Used",
}

_HLA = "6", 28_500_000, 33_500_000
_UNPLACED = (
    "Neither the GWAS nor the LD files give positions, so the HLA region could not be left out, "
    "and the jackknife takes the SNPs in the order of --rho, which must be that of the genome."
)
_RIVAL = 3.0  # the log-likelihood within which another optimum is about as good
_MOST_WRAPPED = 1e-4  # the share of SNPs beyond `z_range` that passes without a note


@dataclass(frozen=True, eq=False, repr=False)
class LhcStudy(Study):
    """The outcome of `lhc_study`, which `save_lhc_study` writes to a folder."""

    fit: LhcFit = field(kw_only=True)


def lhc_study(
    exposure: Source | Gwas,
    outcome: Source | Gwas,
    *,
    rho: File | None = None,
    ld_scores: File | None = None,
    ld: PanelSource | None = None,
    independent: bool = False,
    panel_snps: float | None = None,
    confounder: Confounder = "estimated",
    starts: int = 50,
    blocks: int = 200,
    z_range: int = 32,
    level: float = 0.05,
    action: int = 2,
    seed: int = 0,
    exposure_name: str | None = None,
    outcome_name: str | None = None,
) -> LhcStudy:
    """`lhc_mr` on two whole GWAS, which are harmonised as by `harmonise_genome_wide`.

    The SNPs' LD is in lhcMR's files `rho` and `ld_scores`, or is measured in the PLINK panel `ld`,
    or they are `independent`. Left out, and counted, are the SNPs whose LD is not described, those
    in the HLA region unless they are independent, and those measured in far fewer people.
    """
    if (rho is not None) + (ld is not None) + bool(independent) != 1 or (ld_scores and not rho):
        raise InputError(
            "LHC-MR needs to know the SNPs' LD. Give just one of: lhcMR's file of local LD (--rho, "
            "to which --ld-scores adds weights), a PLINK panel (--ld), or --independent."
        )
    if panel_snps is not None and independent:
        raise InputError("--panel-snps goes with --rho or --ld, not with --independent.")
    panel_snps = checked("panel_snps (--panel-snps)", PanelSnps, panel_snps)
    options = {
        "confounder": checked("confounder (--confounder)", Confounder, confounder),
        "starts": checked("starts (--starts)", Starts, starts),
        "blocks": checked("blocks (--blocks)", Blocks, blocks),
        "z_range": checked("z_range (--z-range)", ZRange, z_range),
        "level": checked("level (--level)", Level, level),
    }
    seed, panel = checked("seed", Seed, seed), None if ld is None else as_panel(ld)
    local = None if rho is None else read_local_ld(rho, ld_scores)
    genome = read_genome_wide(exposure, outcome, action)
    local = local if panel is None else measure_local_ld(panel, genome.variants["SNP"])

    places = None if local is None else find_names(genome.variants["SNP"], local["SNP"])
    order, notes = np.arange(len(genome.variants)), list(genome.notes)
    if local is not None and places is not None and genome.variants["pos"].isna().mean() > 0.5:
        order = _place(genome.variants, local, places)
        notes += [] if "pos" in local else [_UNPLACED]
    fates = _fates(genome, places)
    rows = order[(fates == "used")[order]]
    flow = {"candidates": len(fates)} | {
        step: n for step in STEPS if (n := int((fates == step).sum()))
    }
    try:
        data, described = _data(genome, rows), None
        if local is not None and places is not None:
            panel_snps = panel_snps or local.attrs.get("panel_snps", PANEL_SNPS)
            own = local.iloc[places[rows]]
            described = LocalLD(own["tagged"], own["sd"], own.get("weight"), panel_snps=panel_snps)
        fit = lhc_mr(data, local_ld=described, key=seed, **options)
    except InputError as error:
        lost = "".join(f" {STEPS[step]}: {flow[step]:,}." for step in STEPS if step in flow)
        raise InputError(f"{genome.account()}{lost} {error}") from None

    fit = jax.device_get(fit)
    files, inputs = _inputs(genome, rows, {"rho": rho, "ld_scores": ld_scores})
    if panel is not None:
        files, inputs["ld"] = (*files, *panel.files), record.describe_panel(panel)
    notes += _notes(fit, options["z_range"])
    warn_of(notes)
    names = name_traits(genome.sources, genome.facts, (exposure_name, outcome_name))
    account = {
        "format_version": record.FORMAT_VERSION,
        "traits": {role: {"name": name} for role, name in names.items()},
        "seed": seed,
        "settings": options
        | {"independent": independent, "panel_snps": panel_snps, "action": action},
        "inputs": inputs,
        "versions": record.versions(),
        "not_harmonised": {fate.value: count for fate, count in genome.left_out.items()},
        "flow": flow,
        "log_likelihood": float(fit.log_likelihood),
        "notes": record.without_folders(notes, files),
    }
    results = pd.DataFrame(direction_rows("lhc_mr", fit, level))
    variants = genome.variants[["SNP", "chr", "pos"]].assign(fate=fates)
    return LhcStudy(results, variants, {}, account, files, fit=fit)


def _place(variants: pd.DataFrame, local: pd.DataFrame, places: np.ndarray) -> np.ndarray:
    """Give `variants` the LD's positions. Returns their order, which keeps SNPs in LD together."""
    if "pos" not in local:
        return np.argsort(places)
    variants["chr"] = local["chr"].array.take(places, allow_fill=True)
    variants["pos"] = local["pos"].astype("Int64").array.take(places, allow_fill=True)
    return variants[["chr", "pos"]].sort_values(["chr", "pos"]).index.to_numpy()


def _fates(genome: GenomeWide, places: np.ndarray | None) -> "pd.Categorical[str]":
    variants, (chromosome, start, end) = genome.variants, _HLA
    sizes = variants[["samplesize.exposure", "samplesize.outcome"]]
    for role, gwas in genome.sources.items():
        if sizes[f"samplesize.{role}"].isna().all():
            raise InputError(f"{gwas.name}: LHC-MR needs its sample size; give --{role}-n.")
    is_hla = (variants["chr"] == chromosome) & variants["pos"].between(start, end)
    reasons = [
        np.zeros(len(variants), bool) if places is None else places < 0,
        is_hla.to_numpy(bool, na_value=False) & (places is not None),
        (sizes < sizes.quantile(0.9) * 2 / 3).any(axis=1).to_numpy(),
    ]
    codes = np.select(reasons, range(len(reasons)), len(reasons))
    return pd.Categorical.from_codes(codes, pd.Index(list(STEPS)))


def _data(genome: GenomeWide, rows: np.ndarray) -> SummaryData:
    if not len(rows):
        raise InputError("No variant is left. Check that the LD's source has the same rsIDs.")
    titles = [name.replace("_", ".") for name in EFFECTS]
    titles += ["samplesize.exposure", "samplesize.outcome"]
    return SummaryData(*(genome.variants[title].to_numpy()[rows] for title in titles))


def _inputs(
    genome: GenomeWide, rows: np.ndarray, ld_files: dict[str, File | None]
) -> tuple[tuple[Path, ...], dict[str, Any]]:
    given = {role: path for role, path in ld_files.items() if path is not None}
    inputs = record.describe_sources(genome.sources, genome.facts, genome.variants.iloc[rows])
    inputs |= {role: record.fingerprint(path) for role, path in given.items()}
    sources = *(gwas.source for gwas in genome.sources.values()), *given.values()
    return record.paths_among(sources), inputs


def _notes(fit: LhcFit, z_range: int) -> list[str]:
    """What a reader must know before trusting the estimates."""
    optima, notes = fit.optima(), []
    rivals = optima[optima["log_likelihood"] >= fit.log_likelihood - _RIVAL]
    for way, (estimate, _) in fit.directions.items():
        if estimate.status != Status.OK:
            continue
        others = rivals[(rivals[way] - float(estimate.beta)).abs() > 2 * float(estimate.se)]
        for other in others[others[way].abs() < 1].drop_duplicates("labels").to_dict("records"):
            reason = (
                "The estimate assumes that the confounder is weaker than the trait's own SNPs, "
                "or far more polygenic."
                if other["labels"] == "exchanged"
                else "The interval does not allow for this other optimum."
            )
            notes.append(f"A {way} effect of {other[way]:.3g} fits about as well. {reason}")
        if jumps := int(estimate.details.jumps):
            notes.append(
                f"{jumps} of the jackknife's {way} refits lie apart from the rest: they moved to "
                "another optimum, or a few loci carry the estimate. Its interval is unreliable."
            )
    if fit.wrapped_snps > _MOST_WRAPPED * fit.forward.n_snps:
        notes.append(
            f"{fit.wrapped_snps:,} SNPs have z-scores beyond {z_range}, and count only modulo "
            f"{2 * z_range}. A larger z_range (--z-range) uses them in full."
        )
    return notes
