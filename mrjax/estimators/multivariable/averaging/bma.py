"""MVMR-BMA (Zuber et al. 2020)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from mrjax.core.batching import one_at_a_time, spread
from mrjax.core.checks import InputError
from mrjax.core.data import is_traced
from mrjax.core.display import Tabular, frame_of
from mrjax.core.estimate import Status, first_failure, in_words
from mrjax.core.multi import MultiData
from mrjax.core.multi_contract import mv_estimator
from mrjax.core.options import Count, bind_options
from mrjax.core.resampling import Key, as_key
from mrjax.estimators.multivariable.averaging.enumeration import (
    count_models,
    enumerate_models,
    enumeration_work,
)
from mrjax.estimators.multivariable.averaging.evidence import (
    Evidence,
    Posterior,
    PriorScale,
    fit_models,
)
from mrjax.estimators.multivariable.averaging.search import MAX_STEPS, search_models

MaxSize = Annotated[int, Count(1, 64)]
Steps = Annotated[int, Count(200, MAX_STEPS)]
Strategy = Literal["auto", "enumerate", "search"]

AGREEMENT = 0.02  # between two halves, each with 1.4 times the error of the whole
_WORK_PER_STEP = 10**5  # enumeration is preferred while it costs at most several searches
_MAX_WORK = 10**12


class Models(NamedTuple):
    """The best models, in order. Rows beyond those that were found have probability 0."""

    members: Array  # (top, exposures): whether the model holds each
    probability: Array
    beta: Array  # (top, exposures): the model's own effects
    log10_bayes_factor: Array  # against the empty model


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class ModelAverage(Tabular):
    """Probabilities are among the models that are not empty, but for `empty_probability`."""

    inclusion: Array  # each exposure's marginal inclusion probability
    beta: Array  # its model-averaged effect, counting 0 where it is left out
    se: Array  # the posterior standard deviation of that effect
    models: Models
    size_probability: Array  # of 1, 2, ... exposures
    largest_size_probability: Array  # of the largest size allowed
    empty_probability: Array  # were the empty model a candidate
    is_exact: Array  # whether every model was enumerated
    disagreement: Array  # the largest difference in inclusion between two independent searches
    n_snps: Array
    status: Array

    @property
    def conditional_beta(self) -> Array:
        """Each exposure's effect, given that it is in the model."""
        return self.beta / self.inclusion

    @property
    def converged(self) -> Array:
        return self.disagreement <= AGREEMENT

    def to_frame(self) -> pd.DataFrame:
        """A row for each exposure."""
        columns = {name: getattr(self, name) for name in ("inclusion", "beta", "se", "n_snps")}
        columns |= {"converged": self.converged, "status": in_words(self.status)}
        return frame_of(columns, self.beta.shape, ["exposure"])

    def _caption(self) -> str:
        return "ModelAverage"

    def __repr__(self) -> str:
        if is_traced(self) or np.ndim(self.status):
            return f"ModelAverage(inclusion={self.inclusion!r})"
        if self.status != Status.OK:
            return f"ModelAverage(failed: {in_words(self.status)})"
        show: Any = partial(np.array2string, precision=3, suppress_small=True, threshold=60)
        how = "exact" if self.is_exact else f"searches agree to {self.disagreement:.2g}"
        how += "" if self.converged else ", not converged: raise steps"
        return f"ModelAverage(inclusion={show(self.inclusion)}, beta={show(self.beta)}, {how})"


def prepare_averaging(data: MultiData, options: dict[str, Any]) -> dict[str, Any]:
    """The prior as an array, the size capped, and the strategy decided."""
    count, prior = data.n_exposures, options["prior_probability"]
    if not is_traced(prior):
        prior = np.asarray(prior)
        if prior.dtype.kind != "f" or not ((prior > 0) & (prior < 1)).all():
            raise InputError(f"prior_probability must be above 0 and below 1; got {prior}.")
    if prior.shape not in ((), (count,)):
        raise InputError(
            f"prior_probability must be one number, or one for each of {count} exposures."
        )
    max_size, strategy = min(options["max_size"], count), options["strategy"]
    work = enumeration_work(count, max_size)
    if strategy == "enumerate" and work > _MAX_WORK:
        raise InputError(
            f"{count} exposures make {count_models(count, max_size):.2g} models of up to "
            f"{max_size}, too many to enumerate. Lower max_size, or search."
        )
    if strategy == "auto" or count == 1:
        strategy = "enumerate" if work <= _WORK_PER_STEP * options["steps"] else "search"
    return {"prior_probability": prior, "max_size": max_size, "strategy": strategy}


@mv_estimator(spare_snps=None, prepare=prepare_averaging)
def mv_bma(
    data: MultiData,
    *,
    prior_probability: Any = 0.1,
    prior_sd: PriorScale = 0.5,
    max_size: MaxSize = 12,
    strategy: Strategy = "auto",
    steps: Steps = 100_000,
    standardise: bool = False,
    top: Annotated[int, Count(1, 200)] = 50,
    key: Key = None,
) -> ModelAverage:
    """Which exposures are causal, by Bayesian model averaging (Zuber et al. 2020).

    For X = bx/sy and y = by/sy, a model A has y ~ N(X_A θ, f I) and θ ~ N(0, f prior_sd² I), with a
    prior ∝ 1/f. Each exposure is in it with `prior_probability`, one number or one for each. Models
    have 1 to `max_size` exposures, and fewer than there are SNPs. All are enumerated if that is
    affordable, and otherwise two independent searches share `steps` steps.

    The effects are shrunk towards 0, and one `prior_sd` serves every exposure, so they need
    comparable units; `standardise` gives X's columns equal length and converts the effects back.
    Assumes what `mv_ivw` does, but exposures may be collinear and outnumber the SNPs.
    """
    x, y = data.weighted
    scale = prior_scales(x, prior_sd, standardise)
    evidence = Evidence.of(x * scale[:, None], y, prior_probability, data.n_snps, max_size)
    top = min(top, count_models(data.n_exposures, max_size))
    found = _posterior(evidence, max_size, top, strategy, steps, as_key(key))
    unit = scale * jnp.linalg.norm(y)

    best = fit_models(evidence, found.leaders)
    log_bayes_factor = best.log_weight - evidence.log_odds[best.members].sum(axis=0)
    models = Models(
        best.holds(),
        jnp.where(best.size > 0, jnp.exp(best.log_weight - found.log_total), 0),
        best.by_exposure(best.beta, jnp.zeros((top, len(x)))) * unit[None],
        log_bayes_factor / math.log(10),
    )
    ranking = jnp.argsort(jnp.where(best.size > 0, -best.log_weight, jnp.inf))
    return ModelAverage(
        inclusion=jnp.minimum(found.inclusion, 1),
        beta=found.beta * unit,
        se=jnp.sqrt(jnp.maximum(found.beta_squared - found.beta**2, 0)) * unit,
        models=jax.tree.map(lambda leaf: leaf[ranking], models),
        size_probability=found.by_size,
        largest_size_probability=found.by_size[evidence.largest - 1],
        empty_probability=jax.nn.sigmoid(-found.log_total),
        is_exact=jnp.array(strategy == "enumerate"),
        disagreement=found.disagreement,
        n_snps=data.n_snps,
        status=_status_of(data, found.inclusion),
    )


def mv_bma_priors(
    data: MultiData, priors: Iterable[tuple[float, float]], **options: Any
) -> ModelAverage:
    """`mv_bma` for each (prior_probability, prior_sd), as one batch along a new first axis."""
    if not isinstance(data, MultiData) or data.shape[:-1]:
        raise InputError("mv_bma_priors takes one MultiData.")
    pairs = np.array(list(priors), float)
    if pairs.shape[1:] != (2,) or options.keys() & {"prior_probability", "prior_sd"}:
        raise InputError("Give the priors as one or more pairs (prior_probability, prior_sd).")
    for probability, sd in pairs.tolist():
        prior = {"prior_probability": probability, "prior_sd": sd}
        prepare_averaging(data, bind_options(mv_bma, options | prior))
    x, y = data.weighted
    shared = options | {"x": x, "y": y, "mask": data.included}
    return spread(_with_prior, jnp.asarray(pairs), {}, shared, 1)


def _with_prior(prior: Any, *, x: Array, y: Array, mask: Array, **options: Any) -> ModelAverage:
    data = MultiData(x.T, None, y, 1, mask=mask)
    return mv_bma(data, prior_probability=prior[0], prior_sd=prior[1], **options)


def prior_scales(x: Array, prior_sd: Array | float, standardise: bool) -> Array:
    """The prior SD of each exposure's effect; standardised columns have the median length."""
    if not standardise:
        return jnp.full(len(x), prior_sd)
    squares = (x**2).sum(axis=1)
    usual = jnp.nanmedian(jnp.where(squares > 0, squares, jnp.nan))
    return prior_sd * jnp.sqrt(usual / jnp.where(squares > 0, squares, usual))


def _posterior(
    evidence: Evidence, max_size: int, top: int, strategy: str, steps: int, key: Array
) -> Posterior:
    def search(evidence: Evidence, bits: Array) -> Posterior:
        return search_models(evidence, max_size, top, steps, jax.random.wrap_key_data(bits))

    if strategy == "enumerate":
        return one_at_a_time(partial(enumerate_models, max_size=max_size, top=top))(evidence)
    return one_at_a_time(search)(evidence, jax.random.key_data(key))


def _status_of(data: MultiData, inclusion: Array) -> Array:
    return first_failure(
        Status.TOO_FEW_SNPS.unless(data.n_snps >= 3),
        Status.NOT_IDENTIFIED.unless(jnp.isfinite(inclusion).all() & data.beta_exposure.any()),
    )
