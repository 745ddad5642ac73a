"""CAUSE from two whole GWAS: the nuisance from the genome, and the posteriors from its hits."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

import numpy as np
import pandas as pd

from mrjax.analysis import record
from mrjax.analysis.fit import in_standard_size
from mrjax.analysis.study import Study, describe_traits, note_loose_clumping
from mrjax.core.checks import EFFECTS, MAX_GENOME_WIDE_ROWS, InputError
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Status
from mrjax.core.genome_wide import MIN_SNPS
from mrjax.core.options import Count, checked
from mrjax.estimators.cause.cause import (
    MAX_INSTRUMENTS,
    MIN_INSTRUMENTS,
    P_THRESHOLD,
    Q_BETAS,
    PriorSd,
    Shape,
    cause,
    cause_sensitivity,
)
from mrjax.estimators.cause.nuisance import CauseNuisance, cause_nuisance
from mrjax.estimators.cause.result import Cause
from mrjax.gwas.fates import warn_of
from mrjax.gwas.genome_wide import read_genome_wide
from mrjax.gwas.instruments import Instruments, Rules, choose_instruments
from mrjax.gwas.panel import PanelSource
from mrjax.gwas.reading import Gwas, Source

CLUMP_R2 = 0.01
NUISANCE_SNPS = 1_000_000

_ADVISED_SNPS = 100_000

NuisanceSnps = Annotated[int, Count(MIN_SNPS, MAX_GENOME_WIDE_ROWS)]


@dataclass(frozen=True, eq=False, repr=False)
class CauseStudy(Study):
    """The outcome of `cause_study`, which `save_cause_study` writes to a folder."""

    data: SummaryData = field(kw_only=True)  # the instruments, and then masked rows
    fit: Cause = field(kw_only=True)


def cause_study(
    exposure: Source | Gwas,
    outcome: Source | Gwas,
    *,
    ld: PanelSource | None = None,
    nuisance_snps: int = NUISANCE_SNPS,
    q_alpha: float = 1.0,
    q_beta: float = 10.0,
    prior_sd: float | None = None,
    exposure_name: str | None = None,
    outcome_name: str | None = None,
    **rules: Any,
) -> CauseStudy:
    """`cause` and `cause_sensitivity` on two whole GWAS.

    The nuisance parameters come from at most `nuisance_snps` variants, evenly spaced along the
    genome. Instruments are those of `select_instruments` with `ld` and `rules`, but with no
    proxies, and by default with p below 0.001 and r² below 0.01. The variants gain each model's
    P(Z = 1), as `shared.sharing` and `shared.causal`, and `delta_elpd` between the two.
    """
    most = checked("nuisance_snps (--nuisance-snps)", NuisanceSnps, nuisance_snps)
    priors = {
        "q_alpha": checked("q_alpha (--q-alpha)", Shape, q_alpha),
        "q_beta": checked("q_beta (--q-beta)", Shape, q_beta),
        "prior_sd": checked("prior_sd (--prior-sd)", PriorSd, prior_sd),
    }
    rules = {"p_threshold": P_THRESHOLD, "clump_r2": CLUMP_R2} | rules | {"proxies": False}
    chosen_by = Rules(**rules, both_directions=False)
    chosen = choose_instruments(exposure, outcome, None, ld, chosen_by)
    chosen.notes.extend(note_loose_clumping(chosen.panel, chosen_by))
    nuisance, genome = _nuisance(chosen, chosen_by.action, most)

    variants, is_used = chosen.variants, chosen.variants["mr_keep"]
    data = SummaryData(**in_standard_size(SummaryData.from_frame(variants[is_used])))
    options = {"nuisance": nuisance, "p_threshold": 1.0, **priors}
    fit = cause(data, **options)
    _require_success(fit, chosen)
    q_betas = sorted({*Q_BETAS, options.pop("q_beta")})
    sensitivity = cause_sensitivity(data, q_betas=q_betas, **options)
    sharing, causal = fit.details.sharing, fit.details.causal
    for name, values in {
        "shared.sharing": sharing.shared,
        "shared.causal": causal.shared,
        "delta_elpd": sharing.elpd - causal.elpd,
    }.items():
        variants.loc[is_used, name] = np.asarray(values)[: is_used.sum()]

    results = fit.to_frame()
    results.insert(0, "method", "cause")
    files, notes = record.input_files(chosen), list(dict.fromkeys(chosen.notes))
    warn_of(notes)
    account = {
        "format_version": record.FORMAT_VERSION,
        "traits": describe_traits(chosen, (exposure_name, outcome_name), (None, None)),
        "settings": {"nuisance_snps": most, **priors, **asdict(chosen_by)},
        "inputs": record.describe_inputs(chosen),
        "versions": record.versions(),
        "genome": genome,
        "flow": record.flow(variants),
        "prior_sd": float(fit.details.prior_sd),
        "posteriors": fit.posteriors().to_dict("records"),
        "comparisons": fit.comparisons().to_dict("records"),
        "sensitivity": sensitivity.to_dict("records"),
        "notes": record.without_folders(notes, files),
    }
    used = {"forward": variants[is_used]}
    return CauseStudy(results, variants, used, account, files, data=data, fit=fit)


def _nuisance(chosen: Instruments, action: int, most: int) -> tuple[CauseNuisance, dict[str, Any]]:
    """The parameters, and an account of them. The notes go to `chosen`."""
    genome = read_genome_wide(chosen.sources["exposure"], chosen.sources["outcome"], action)
    total = len(genome.variants)
    rows = np.linspace(0, total - 1, min(total, most)).round().astype(int)
    columns = (genome.variants[name.replace("_", ".")].to_numpy()[rows] for name in EFFECTS)
    try:
        nuisance = cause_nuisance(SummaryData(*columns))
    except InputError as error:
        raise InputError(f"{_names(chosen)}: {genome.account()} {error}") from None
    chosen.notes.extend(genome.notes)
    if len(rows) < _ADVISED_SNPS:
        chosen.notes.append(
            f"The nuisance parameters rest on only {len(rows):,} variants. CAUSE treats them as "
            f"known, so its intervals may be too narrow with fewer than {_ADVISED_SNPS:,}."
        )
    mixture = pd.DataFrame(
        {
            name: np.asarray(getattr(nuisance, name))
            for name in ("sd_exposure", "sd_outcome", "weights")
        }
    )
    return nuisance, {
        "harmonised": total,
        "left_out": {fate.value: count for fate, count in genome.left_out.items()},
        "used": len(rows),
        "overlap": float(nuisance.overlap),
        "mixture": mixture[mixture["weights"] > 0].to_dict("list"),
    }


def _require_success(fit: Cause, chosen: Instruments) -> None:
    status = Status(int(fit.status))
    reasons = {
        Status.TOO_FEW_SNPS: f"it needs {MIN_INSTRUMENTS} instruments with p below {P_THRESHOLD:g}"
        f", and {chosen.variants['mr_keep'].sum():,} were chosen in all",
        Status.TOO_MANY_SNPS: f"it takes {MAX_INSTRUMENTS:,} instruments at most; use --ld",
    }
    if fit.details.nuisance.status == Status.NOT_CONVERGED:
        reasons[status] = "its nuisance parameters did not converge, as when both traits are one"
    if status != Status.OK:
        raise InputError(
            f"{_names(chosen)}: CAUSE gave no result: {reasons.get(status, status.words)}."
        )


def _names(chosen: Instruments) -> str:
    return " and ".join(source.name for source in chosen.sources.values())
