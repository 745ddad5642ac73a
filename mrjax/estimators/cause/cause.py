"""CAUSE's posteriors, and the comparison of its three models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jax.scipy.special import ndtri

from mrjax.core.batching import one_at_a_time, spread
from mrjax.core.checks import InputError
from mrjax.core.contract import conclude, estimator, require_data
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Status, first_failure
from mrjax.core.options import Between, bind_options
from mrjax.core.profile import Profile
from mrjax.core.tails import Z_95
from mrjax.estimators.cause.grid import CAUSAL_CELLS, SHARING_CELLS, Priors, posterior
from mrjax.estimators.cause.likelihood import GROUP, Instruments
from mrjax.estimators.cause.model import Scores
from mrjax.estimators.cause.nuisance import COMPONENTS, CauseNuisance, as_arrays, cause_nuisance
from mrjax.estimators.cause.result import Cause, CauseDetails, Comparison, Model

P_THRESHOLD = 1e-3
MIN_INSTRUMENTS, MAX_INSTRUMENTS = 5, 50_000
Q_BETAS = (2.0, 10.0, 100.0)

_STRONG = -NormalDist().inv_cdf(P_THRESHOLD / 2)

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
    causal model neither; they are compared by exact leave-one-out prediction, and CAUSE's test of
    a causal effect is the result's `elpd_p_value`.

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
    own = as_arrays(nuisance, data.shape[:-1])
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
    return table


def _cause(data: SummaryData, **options: Any) -> Cause:
    """Three programs, so that the large one has one shape, and is compiled once for all data."""
    chosen = _choose(data, **options)
    return cast(Cause, _report(chosen, _fit(chosen.instruments, chosen.priors)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Chosen:
    selected: Array
    places: Array  # the row of each instrument
    instruments: Instruments
    priors: Priors
    nuisance: CauseNuisance
    status: Array


@estimator(min_snps=MIN_INSTRUMENTS)
def _choose(
    data: SummaryData,
    *,
    mixture: Any,
    overlap: Any,
    status: Any,
    p_threshold: Any,
    q_alpha: Any,
    q_beta: Any,
    prior_sd: Any,
) -> _Chosen:
    snps = Scores.of(data)
    selected = data.included & (jnp.abs(snps.x) >= -ndtri(p_threshold / 2))
    is_strong = selected & (jnp.abs(snps.x) >= _STRONG)
    if prior_sd is None:
        ratios = data.beta_outcome / jnp.where(is_strong, data.beta_exposure, jnp.inf)
        prior_sd = jnp.abs(ratios).max() / Z_95
    priors = Priors(*(jnp.asarray(value, float) for value in (prior_sd, q_alpha, q_beta)))

    places = jnp.nonzero(selected, size=MAX_INSTRUMENTS, fill_value=jnp.argmax(selected))[0]
    counts = (jnp.arange(MAX_INSTRUMENTS) < selected.sum()).astype(float)
    room = max(COMPONENTS - mixture.shape[1], -mixture.shape[1] % GROUP)
    instruments = Instruments(
        snps.take(places)._replace(counts=counts).in_blocks(GROUP),
        jnp.pad(mixture, [(0, 0), (0, room)]).reshape(3, -1, GROUP).swapaxes(0, 1),
        overlap,
    )
    verdict = first_failure(
        status,
        Status.TOO_FEW_SNPS.unless(is_strong.sum() >= MIN_INSTRUMENTS),
        Status.TOO_MANY_SNPS.unless(selected.sum() <= MAX_INSTRUMENTS),
        Status.NOT_IDENTIFIED.unless(prior_sd > 0),
    )
    nuisance = CauseNuisance(mixture[0], mixture[1], mixture[2], overlap, status)
    return _Chosen(selected, places, instruments, priors, nuisance, verdict)


class _Fitted(NamedTuple):
    models: list[Model]  # null, sharing and causal, with values for each instrument
    profile: Profile  # of θ in the last
    is_resolved: Array


@jax.jit
@one_at_a_time
def _fit(instruments: Instruments, priors: Priors) -> _Fitted:
    elpd = instruments.predict_null()
    models, is_resolved = [Model(None, None, None, elpd, jnp.zeros_like(elpd))], jnp.array(True)
    for cells in (SHARING_CELLS, CAUSAL_CELLS):
        grid, resolved = posterior(instruments, priors, cells)
        theta, eta, q = grid.marginals()
        elpd, shared = instruments.predict(*grid.nodes, grid.log_mass)
        models.append(Model(theta if cells is CAUSAL_CELLS else None, eta, q, elpd, shared))
        is_resolved &= resolved
    return _Fitted(models, grid.profile(), is_resolved)


@jax.jit
def _report(chosen: _Chosen, fitted: _Fitted) -> Any:
    selected, count = chosen.selected, chosen.selected.sum()

    def by_row(values: Array) -> Array:
        values = jnp.where(jnp.arange(MAX_INSTRUMENTS) < count, values, 0)
        return jnp.zeros(selected.shape).at[chosen.places].add(values)

    null, sharing, causal = (
        model._replace(elpd=by_row(model.elpd - math.log(2 * math.pi)), shared=by_row(model.shared))
        for model in fitted.models
    )
    gaps = jnp.stack(
        [null.elpd - sharing.elpd, null.elpd - causal.elpd, sharing.elpd - causal.elpd]
    )
    delta = gaps.sum(axis=1)
    squares = (gaps - delta[:, None] / count) ** 2 @ selected
    comparison = Comparison(delta, jnp.sqrt(squares * count / (count - 1)))
    details = CauseDetails(
        null, sharing, causal, comparison, selected, chosen.priors.sd, chosen.nuisance
    )
    assert causal.theta is not None
    status = Status.NOT_CONVERGED.unless(fitted.is_resolved)
    fit = Cause(causal.theta.median, causal.theta.sd, count, details, status, None, fitted.profile)
    return conclude(fit, count, chosen.status)
