"""CAUSE's posteriors, and the comparison of its three models."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jax.scipy.special import ndtri

from mrjax.core.batching import one_at_a_time, spread
from mrjax.core.checks import InputError
from mrjax.core.contract import estimator, require_data
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Status, first_failure
from mrjax.core.options import Between, bind_options
from mrjax.core.tails import Z_95
from mrjax.estimators.cause.grid import CAUSAL_CELLS, SHARING_CELLS, Priors, posterior
from mrjax.estimators.cause.likelihood import GROUP, Instruments
from mrjax.estimators.cause.model import Scores
from mrjax.estimators.cause.nuisance import CauseNuisance, cause_nuisance, checked_nuisance
from mrjax.estimators.cause.result import Cause, CauseDetails, Comparison, Model

P_THRESHOLD = 1e-3
MIN_INSTRUMENTS, MAX_INSTRUMENTS = 5, 50_000
Q_BETAS = (2.0, 10.0, 100.0)

Threshold = Annotated[float, Between(1e-300, 1, closed=True)]
Shape = Annotated[float, Between(0.5, 10_000, closed=True)]
PriorSd = Annotated[float | None, Between(0, math.inf)]


def cause(
    data: SummaryData,
    *,
    nuisance: CauseNuisance | None = None,
    p_threshold: Threshold = P_THRESHOLD,
    q_alpha: Shape = 1.0,
    q_beta: Shape = 10.0,
    prior_sd: PriorSd = None,
) -> Cause:
    """Causal Analysis Using Summary Effect estimates (Morrison et al. 2020).

    A share q of the SNPs, marked Z = 1, act on the exposure through a factor that also acts on the
    outcome, so a SNP with the effect γ on the exposure has (θ + Zη) γ + α on the outcome. (γ, α)
    follow the mixture in `nuisance`. The null model has θ = η = 0, the sharing model θ = 0, and the
    causal model neither; they are compared by exact leave-one-out prediction.

    The posteriors use the SNPs with exposure p below `p_threshold`, which must be independent.
    Without `nuisance`, `cause_nuisance` finds it from all the SNPs, which must then be genome-wide.
    q ~ Beta(q_alpha, q_beta). θ and η ~ N(0, prior_sd²), by default such that the largest Wald
    ratio among SNPs with p < 0.001 is at the prior's 95% limit.

    Assumes one shared factor, through which a minority of the SNPs act. Derivatives hold the
    nuisance parameters fixed unless they are given.
    """
    require_data(data, "cause")
    given = {"p_threshold": p_threshold, "q_alpha": q_alpha, "q_beta": q_beta, "prior_sd": prior_sd}
    options = bind_options(cause, given)
    del options["nuisance"]
    if len(data.shape) > 2:
        raise InputError(f"cause takes one data set or one stack of them; got shape {data.shape}.")
    nuisance = cause_nuisance(data) if nuisance is None else nuisance
    own = vars(checked_nuisance(nuisance, data.shape[:-1]))
    if len(data.shape) == 1:
        return _cause(data, **own, **options)
    return spread(_cause, data, own, options, chunk_size=1)


def cause_sensitivity(
    data: SummaryData,
    *,
    nuisance: CauseNuisance | None = None,
    q_betas: Sequence[float] = Q_BETAS,
    **options: Any,
) -> pd.DataFrame:
    """`cause` under each prior q ~ Beta(q_alpha, b) for b in `q_betas`, as one table.

    Only this prior tells a causal effect from a factor shared by nearly every SNP, so a conclusion
    should survive the first of the defaults, under which q is a third on average.
    """
    require_data(data, "cause_sensitivity")
    if len(data.shape) > 1 or not len(q_betas):
        raise InputError("cause_sensitivity takes one data set, and one or more q_betas.")
    nuisance = cause_nuisance(data) if nuisance is None else nuisance
    fits = [cause(data, nuisance=nuisance, q_beta=q_beta, **options) for q_beta in q_betas]
    table = pd.concat([fit.to_frame() for fit in fits], ignore_index=True)
    table.insert(0, "q_beta", np.array(q_betas, float))
    table.insert(6, "z", [float(fit.details.comparison.z[-1]) for fit in fits])
    return table


@estimator(min_snps=MIN_INSTRUMENTS)
def _cause(
    data: SummaryData,
    *,
    sd_exposure: Any,
    sd_outcome: Any,
    weights: Any,
    overlap: Any,
    status: Any,
    p_threshold: Any,
    q_alpha: Any,
    q_beta: Any,
    prior_sd: Any,
) -> Cause:
    size = jnp.abs(data.beta_exposure / data.se_exposure)
    selected = data.included & (size >= -ndtri(p_threshold / 2))
    is_strong = selected & (size >= -ndtri(P_THRESHOLD / 2))
    if prior_sd is None:
        ratios = data.beta_outcome / jnp.where(is_strong, data.beta_exposure, jnp.inf)
        prior_sd = jnp.abs(ratios).max() / Z_95
    status = first_failure(
        status,
        Status.TOO_FEW_SNPS.unless(is_strong.sum() >= MIN_INSTRUMENTS),
        Status.TOO_MANY_SNPS.unless(selected.sum() <= MAX_INSTRUMENTS),
        Status.NOT_IDENTIFIED.unless(prior_sd > 0),
    )
    nuisance = CauseNuisance(sd_exposure, sd_outcome, weights, overlap, status)
    priors = Priors(*(jnp.asarray(value, float) for value in (prior_sd, q_alpha, q_beta)))
    return one_at_a_time(_fit)(Scores.of(data), selected, nuisance, priors)


def _fit(snps: Scores, selected: Array, nuisance: CauseNuisance, priors: Priors) -> Cause:
    count, rows = selected.sum(), len(selected)
    places = jnp.nonzero(
        selected, size=min(rows, MAX_INSTRUMENTS), fill_value=jnp.argmax(selected)
    )[0]
    counts = (jnp.arange(len(places)) < count) & (nuisance.status == Status.OK)
    mixture = jnp.stack([nuisance.sd_exposure, nuisance.sd_outcome, nuisance.weights])
    mixture = jnp.pad(mixture, [(0, 0), (0, -mixture.shape[1] % GROUP)])
    instruments = Instruments(
        snps.take(places)._replace(counts=counts.astype(float)).in_blocks(GROUP),
        mixture.reshape(3, -1, GROUP).swapaxes(0, 1),
        jnp.asarray(nuisance.overlap),
    )

    def by_row(values: Array) -> Array:
        return jnp.zeros(rows).at[places].add(jnp.where(counts, values[: len(places)], 0))

    def fit(cells: tuple[int, int, int]) -> tuple[Model, Array]:
        grid, is_resolved = posterior(instruments, priors, cells)
        elpd, shared = instruments.predict(*grid.nodes, grid.log_mass)
        return Model(
            *grid.marginals(), by_row(elpd - math.log(2 * math.pi)), by_row(shared)
        ), is_resolved

    null = Model(
        None,
        None,
        None,
        by_row(instruments.predict_null() - math.log(2 * math.pi)),
        jnp.zeros(rows),
    )
    (sharing, first), (causal, second) = fit(SHARING_CELLS), fit(CAUSAL_CELLS)
    gaps = jnp.stack(
        [null.elpd - sharing.elpd, null.elpd - causal.elpd, sharing.elpd - causal.elpd]
    )
    delta = gaps.sum(axis=1)
    squares = (gaps - delta[:, None] / count) ** 2 @ selected
    comparison = Comparison(delta, jnp.sqrt(squares * count / (count - 1)))
    details = CauseDetails(
        null, sharing._replace(theta=None), causal, comparison, selected, priors.sd, nuisance
    )
    status = first_failure(nuisance.status, Status.NOT_CONVERGED.unless(first & second))
    assert causal.theta is not None
    return Cause(causal.theta.median, causal.theta.sd, count, details, status)
