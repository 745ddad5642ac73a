"""MVMR-BMA with its checks and sensitivity analyses: a table in, tables out."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from operator import itemgetter
from typing import Annotated, Any

import jax
import numpy as np
import pandas as pd

from mrjax.analysis import model_checks as checks
from mrjax.analysis.fit import Seed
from mrjax.analysis.mv_fit import as_multi_data
from mrjax.core.batching import count_cores
from mrjax.core.checks import InputError, listed
from mrjax.core.display import Tabular
from mrjax.core.estimate import Status
from mrjax.core.multi import MultiData, in_standard_size
from mrjax.core.multi_contract import NO_OVERLAP, Correlation, as_overlap
from mrjax.core.multi_frames import multi_row_labels
from mrjax.core.options import Between, Count, Level, Share, bind_options, checked
from mrjax.core.resampling import as_key
from mrjax.estimators.multivariable.averaging.bma import ModelAverage, mv_bma, mv_bma_priors
from mrjax.estimators.multivariable.averaging.evidence import PriorScale
from mrjax.estimators.multivariable.averaging.permutations import mv_bma_permutations
from mrjax.estimators.multivariable.averaging.search import MAX_STEPS
from mrjax.gwas.fates import warn_of

FDR = 0.05
WEAK_F = 10

_PRIOR_PROBABILITIES = (0.01, 0.05, 0.1, 0.2)
_PRIOR_SDS = (0.3, 0.5, 0.7)
_LEADING = 0.02  # the probability from which a model is examined
_MAX_SWAPS = 20
_MAX_DOUBLINGS = 4  # of a search's steps
_LEAST_PERMUTATIONS = 1000
_Permutations = Annotated[int | None, Count(0, 1_000_000)]


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Tabular):
    """The outcome of `rank_exposures`."""

    exposures: pd.DataFrame  # by inclusion probability, with the refit's beside it
    models: pd.DataFrame  # a row for each exposure of each of the best models
    refit_models: pd.DataFrame  # the same without the flagged SNPs; empty if there is no refit
    snps: pd.DataFrame  # Q, Cook's distance and the flags
    strength: pd.DataFrame  # conditional F in the leading models
    priors: pd.DataFrame  # a row for each prior and exposure
    duplicates: pd.DataFrame  # the exposures that were pruned, and what swapping each back gives
    summary: dict[str, Any]
    notes: list[str]

    def to_frame(self) -> pd.DataFrame:
        """A copy of `exposures`."""
        return self.exposures.copy()

    def _caption(self) -> str:
        return " ".join(["Exposures by inclusion probability.", *self.notes])

    def __repr__(self) -> str:
        return "\n".join([self.exposures.head(10).to_string(), *self.notes])


def rank_exposures(
    frame_or_data: pd.DataFrame | MultiData,
    seed: int = 0,
    *,
    exposures: Sequence[str] | None = None,
    prior_probability: Level = 0.1,
    prior_sd: PriorScale = 0.5,
    max_correlation: Share = 0.985,
    permutations: _Permutations = None,
    standardise: bool | None = None,
    thresholds: checks.Thresholds = "model",
    overlap: Correlation = None,
    p_threshold: float = 5e-8,
    **options: Any,
) -> Ranking:
    """`mv_bma(data, **options)` inside the workflow of Zuber et al. (2020, 2021).

    Of exposures correlated above `max_correlation` one is kept, and the others are swapped back in
    turn. SNPs that are outliers or influential in a leading model, by `thresholds`, are left out
    of a refit. The priors are varied one at a time. `overlap` and `p_threshold`, which says what an
    exposure's own SNPs are, serve the conditional F.

    By default there are 1,000 `permutations`, or 20 for each exposure if that is more, and
    `standardise` is on if the exposures' scales are over 10 times apart. A search that has not
    converged is repeated with twice the `steps`, up to four times.
    """
    checked("prior_probability", Level, prior_probability)
    checked("prior_sd", PriorScale, prior_sd)
    checked("max_correlation", Share, max_correlation)
    checked("p_threshold", Annotated[float, Between(1e-300, 1, closed=True)], p_threshold)
    checked("permutations", _Permutations, permutations)
    checked("standardise", bool | None, standardise)
    checked("thresholds", checks.Thresholds, thresholds)
    options["key"] = as_key(checked("seed", Seed, seed))
    whole = in_standard_size(as_multi_data(frame_or_data, exposures))
    duplicates = checks.near_duplicates(whole, max_correlation)
    kept = np.flatnonzero(~np.isin(whole.labels, duplicates["dropped"])).tolist()
    data = whole.select(kept)
    overlap = None if overlap is None else as_overlap(overlap, whole)[np.ix_(kept, kept)]
    options["standardise"], unit_notes = checks.settle_units(data, standardise)
    if permutations is None:
        permutations = max(_LEAST_PERMUTATIONS, round(len(kept) / FDR))

    by_prior = _under_each_prior(data, prior_probability, prior_sd, options)
    main = by_prior[prior_probability, prior_sd]
    options |= {"prior_probability": prior_probability, "prior_sd": prior_sd}
    table, models = _exposure_table(main, data), _model_table(main, data)
    if permutations:
        short = {name: options[name] for name in options.keys() - {"steps", "strategy"}}
        test = mv_bma_permutations(data, permutations=permutations, **short)
        table = table.assign(p_value=np.asarray(test.p_value), fdr=np.asarray(test.fdr))
    if data.se_exposure is not None:
        table["instruments"] = checks.is_instrument(data, p_threshold).sum(axis=0)

    count = max((main.models.probability >= _LEADING).sum(), 1)
    leading = [np.flatnonzero(members).tolist() for members in main.models.members[:count]]
    snps = checks.snp_checks(data, leading, prior_sd, options["standardise"], thresholds)
    snps.insert(0, "SNP", pd.Series(_row_names(frame_or_data)))
    included, refit_models = np.asarray(data.included), models.head(0)
    if (flagged := (snps["outlier"] | snps["influential"]).to_numpy()).any():
        refit = _search(data.replace(mask=included & ~flagged), options)
        if refit.status == Status.OK:
            table[["refit_inclusion", "refit_beta"]] = np.transpose([refit.inclusion, refit.beta])
            refit_models = _model_table(refit, data)

    ranking = Ranking(
        exposures=table.sort_values("inclusion", ascending=False, kind="stable", ignore_index=True),
        models=models,
        refit_models=refit_models,
        snps=snps[included].reset_index(drop=True),
        strength=checks.model_strength(data, leading, overlap, p_threshold),
        priors=_prior_table(by_prior, data),
        duplicates=_swapped_back(duplicates, table, whole, options),
        summary=_summary(main, len(leading))
        | {"permutations": permutations, "standardised": options["standardise"]},
        notes=[],
    )
    converged = all(fit.converged for fit in by_prior.values())
    ranking.notes.extend(_notes(ranking, permutations, converged, overlap is not None) + unit_notes)
    warn_of(ranking.notes)
    return ranking


def _under_each_prior(
    data: MultiData, probability: float, sd: float, options: dict[str, Any]
) -> dict[tuple[float, float], ModelAverage]:
    varied = [(p, sd) for p in _PRIOR_PROBABILITIES] + [(probability, s) for s in _PRIOR_SDS]
    priors = list(dict.fromkeys([(probability, sd), *varied]))
    grid = jax.device_get(mv_bma_priors(data, priors, **options))
    if grid.status.any():
        raise InputError(f"mv_bma gave no result: {Status(grid.status.max()).words}.")

    def settled(at: int) -> ModelAverage:
        prior = dict(zip(("prior_probability", "prior_sd"), priors[at], strict=True))
        return _search(data, options | prior, jax.tree.map(itemgetter(at), grid))

    with ThreadPoolExecutor(count_cores()) as pool:
        return dict(zip(priors, pool.map(settled, range(len(priors))), strict=True))


def _search(
    data: MultiData, options: dict[str, Any], first: ModelAverage | None = None
) -> ModelAverage:
    """`mv_bma`, unless its result is given as `first`, and again for longer until it converges."""
    fit: ModelAverage = jax.device_get(mv_bma(data, **options)) if first is None else first
    steps = bind_options(mv_bma, options)["steps"]
    for _ in range(_MAX_DOUBLINGS):
        if fit.converged or fit.status != Status.OK or (steps := 2 * steps) > MAX_STEPS:
            break
        fit = jax.device_get(mv_bma(data, **options | {"steps": steps}))
    return fit


def _swapped_back(
    duplicates: pd.DataFrame, table: pd.DataFrame, whole: MultiData, options: dict[str, Any]
) -> pd.DataFrame:
    """`duplicates`, with the result of putting each in the place of the one that was kept."""

    def swap(kept: str, dropped: str) -> tuple[float, str]:
        data = whole.select(table["exposure"].replace(kept, dropped))
        fit = _search(data, options)
        return float(fit.inclusion[data.place(dropped)]), _best(fit, data)

    inclusion = table.set_index("exposure")["inclusion"][duplicates["kept"]]
    ranked = duplicates.assign(inclusion=inclusion.to_numpy())
    ranked = ranked.sort_values("inclusion", ascending=False, ignore_index=True)
    with ThreadPoolExecutor(count_cores()) as pool:
        swaps = list(pool.map(swap, ranked["kept"].head(_MAX_SWAPS), ranked["dropped"]))
    return ranked.join(pd.DataFrame(swaps, columns=["swapped_inclusion", "swapped_best_model"]))


def _row_names(source: pd.DataFrame | MultiData) -> list[str]:
    if isinstance(source, pd.DataFrame):
        return multi_row_labels(source)
    return [f"index {row}" for row in range(source.shape[0])]


def _best(fit: ModelAverage, data: MultiData) -> str:
    return " + ".join(np.array(data.labels)[fit.models.members[0]])


def _exposure_table(fit: ModelAverage, data: MultiData) -> pd.DataFrame:
    table = pd.DataFrame(
        {"exposure": data.labels, "inclusion": fit.inclusion, "beta": fit.beta, "se": fit.se}
    )
    return table.assign(conditional_beta=table["beta"] / table["inclusion"])


def _model_table(fit: ModelAverage, data: MultiData) -> pd.DataFrame:
    model, place = np.nonzero(fit.models.members)
    return pd.DataFrame(
        {
            "model": model + 1,
            "probability": fit.models.probability[model],
            "log10_bayes_factor": fit.models.log10_bayes_factor[model],
            "exposure": np.array(data.labels)[place],
            "beta": fit.models.beta[model, place],
        }
    )


def _prior_table(
    by_prior: dict[tuple[float, float], ModelAverage], data: MultiData
) -> pd.DataFrame:
    parts = [
        pd.DataFrame({"prior_probability": p, "prior_sd": sd, "exposure": data.labels}).assign(
            inclusion=np.asarray(fit.inclusion),
            rank=pd.Series(fit.inclusion).rank(method="min", ascending=False).astype(int),
            best_model=_best(fit, data),
            best_probability=float(fit.models.probability[0]),
        )
        for (p, sd), fit in by_prior.items()
    ]
    return pd.concat(parts, ignore_index=True)


def _summary(fit: ModelAverage, leading: int) -> dict[str, Any]:
    fields = ("n_snps", "is_exact", "disagreement", "empty_probability", "largest_size_probability")
    return {field: getattr(fit, field).item() for field in fields} | {
        "largest_size": min(len(fit.size_probability), int(fit.n_snps) - 1),
        "size_probability": fit.size_probability.tolist(),
        "leading_models": leading,
    }


def _notes(ranking: Ranking, permutations: int, converged: bool, has_overlap: bool) -> list[str]:
    summary, count, snps = ranking.summary, len(ranking.exposures), ranking.snps
    best = ranking.models.groupby("model")["probability"].first().tolist()
    flagged = snps["SNP"][snps["outlier"] | snps["influential"]].tolist()
    strength, duplicates = ranking.strength, ranking.duplicates
    weak = strength["exposure"][~(strength["conditional_f"] >= WEAK_F)].unique().tolist()
    pruned = [f"{row.dropped} (for {row.kept})" for row in duplicates.itertuples()]
    leaders = ", ".join(f"{probability:.2g}" for probability in best[:5])
    concerns = [
        (
            best[0] < 0.1 or (len(best) > 4 and best[0] < 2 * best[4]),
            f"No model stands out: the best have probabilities {leaders}. "
            "A ranking comes out even from noise, so go by the inclusion probabilities and their "
            "FDR, or narrow the exposures.",
        ),
        (
            summary["empty_probability"] > 0.5,
            f"The model with no exposure would have probability {summary['empty_probability']:.2g}"
            ". The other probabilities assume that at least one exposure is causal.",
        ),
        (
            summary["largest_size"] < count and summary["largest_size_probability"] > 0.05,
            f"Models of {summary['largest_size']} exposures, the most allowed, hold "
            f"{summary['largest_size_probability']:.0%} of the probability. Raise max_size or "
            "lower prior_probability.",
        ),
        (not converged, "Under some prior, even longer searches disagree. Raise steps."),
        (
            0 < permutations < count / FDR - 1,
            f"With {permutations:,} permutations, one causal exposure of {count} cannot reach an "
            f"FDR of {FDR}. That takes {count / FDR:,.0f}.",
        ),
        (bool(pruned), f"Near duplicates were left out: {listed(pruned, 10)}."),
        (
            len(duplicates) > _MAX_SWAPS,
            f"Only the {_MAX_SWAPS} duplicates of the likeliest exposures were swapped back in.",
        ),
        (
            bool(flagged) and ranking.refit_models.empty,
            f"{len(flagged)} of {len(snps)} SNPs are outlying or influential, too many for a refit "
            "without them. The models fit badly: check the outcome's standard errors.",
        ),
        (
            not ranking.refit_models.empty,
            f"Outlying or influential SNPs are in the main fit, and left out of the refit: "
            f"{listed(flagged, 10)}. Compare the two.",
        ),
        (
            bool(weak),
            f"In a leading model, conditional F is below {WEAK_F} for {listed(weak, 10)}. Weak "
            "instruments lower a model's probability and bias its effects.",
        ),
        (not has_overlap and strength["model"].duplicated().any(), NO_OVERLAP),
    ]
    return [note for applies, note in concerns if applies]
