"""Constrained maximum likelihood (Xue, Shen and Pan 2021; Lin, Xue and Pan 2023)."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.core.batching import one_at_a_time
from mrjax.core.checks import InputError
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.options import Count, Overlap
from mrjax.core.resampling import Key, add_noise, as_key, canonical_order, normal_noise
from mrjax.core.residuals import Residuals, rescale
from mrjax.core.tails import log_p_value
from mrjax.estimators.trimmed import NEGLIGIBLE_GAP, Path, trimmed_path, valid_set

MAX_ROWS = 2**14
MAX_PATH_WORK = 2**24  # SNPs × values of K
MaxInvalid = Annotated[int | None, Count(0, MAX_ROWS)]

# How far above its global minimum a deviance may be before the exact refit.
_OBSERVED_TOLERANCE = 1e-7
_PERTURBED_PROBES = 200_000
_perturbed_path = partial(trimmed_path, tolerance=1e-2, exact_gap=4.0, max_probes=_PERTURBED_PROBES)


class Perturbation(NamedTuple):
    """Whether the model-based and perturbation variances agree; if not, trust the latter."""

    gof1_p_value: Array
    gof2_p_value: Array


class CMLDetails(NamedTuple):
    invalid: Array  # for each row, whether the best model of the observed data calls it invalid
    n_invalid: Array  # that model's K
    criterion: Array  # its BIC or AIC
    selected: Estimate[None]  # its estimate
    averaged: Estimate[None]  # the model average on the observed data
    weights: Array  # the share of each K = 0, 1, ... in the reported estimate
    perturbation: Perturbation | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CMLPath:
    """The fit for K = 0, 1, ... invalid SNPs, along the last axis; NaN beyond K = m − 2."""

    beta: Array
    se: Array
    deviance: Array  # twice the negative log-likelihood; add K log n for the BIC
    status: Array


@estimator(min_snps=3)
def cml(
    data: SummaryData,
    *,
    perturbations: Annotated[int, Count(0, 10_000)] = 200,
    average: bool = True,
    criterion: Literal["bic", "aic"] = "bic",
    select: Literal["once", "each"] = "once",
    max_invalid: MaxInvalid = None,
    overlap: Overlap = None,
    key: Key = None,
) -> Estimate[CMLDetails]:
    """Maximum likelihood with K of the SNPs free to be invalid (Xue, Shen and Pan 2021).

        D_K = min over θ of the sum of the m − K smallest (by − θ bx)²/(sy² + θ² sx²)

    Each minimum is global. K = 0, ..., m − 2 is chosen by BIC = D_K + K log n, with n the smaller
    sample size, or by AIC = D_K + 2K. With `average`, the fits are averaged with weights
    w ∝ exp(−BIC/2), and the standard error is Σ w √(se_K² + (θ_K − θ)²).

    With `perturbations`, the fit is repeated on draws bx* ~ N(bx, sx²), by* ~ N(by, sy²), whose
    mean and standard deviation then carry the uncertainty of the selection. `select="once"` takes
    these, and the mean deviance, at each K and then selects, as in the 2021 paper;
    `select="each"` selects within each draw (Lin, Xue and Pan 2023).

    If the samples `overlap`, so that the errors of bx and by have correlation ρ, the denominator
    gains −2 ρ θ sx sy and the draws have that correlation (Lin, Xue and Pan 2023).

    Assumes that the valid SNPs are the largest group with one ratio. The invalid ones may act
    through a confounder.
    """
    if perturbations == 1:
        raise InputError("perturbations must be 0, or at least 2 to give a standard deviation.")
    price = log_sample_size(data) if criterion == "bic" else jnp.asarray(2.0)
    penalties = penalties_of(data, price, max_invalid)
    noise = normal_noise(as_key(key), data, 2, perturbations) if perturbations else None
    kernel = partial(_fit, average=average, select=select)
    return one_at_a_time(kernel)(data, penalties, noise, overlap)


@estimator(min_snps=2)
def cml_path(
    data: SummaryData, *, max_invalid: MaxInvalid = None, overlap: Overlap = None
) -> CMLPath:
    """The global minimum D_K of `cml` at every K; `cml` solves only those with weight.

    The model and its assumptions are those of `cml` (Xue, Shen and Pan 2021).
    """
    gap = penalties_of(data, jnp.zeros(()), max_invalid)
    rows = data.shape[0]
    if rows * min(rows, rows if max_invalid is None else max_invalid) > MAX_PATH_WORK:
        raise InputError(f"With {rows:,} SNPs, set max_invalid to at most {MAX_PATH_WORK // rows}.")
    data, unit_x, unit_y = rescale(data)
    residuals = _one_lane(data, overlap)
    path, complete = trimmed_path(
        residuals,
        residuals.rough_slope(),
        lambda _: gap,
        _OBSERVED_TOLERANCE / 10,
        max_probes=500_000 + 2_000 * len(gap),
    )
    slope, variance, deviance = (jnp.where(gap == 0, column, jnp.nan)[:-1, 0] for column in path)
    unit = unit_y / unit_x
    return CMLPath(
        slope * unit, jnp.sqrt(variance) * unit, deviance, Status.NOT_CONVERGED.unless(complete)
    )


@estimator(min_snps=3)
def cml_refits(
    data: SummaryData, *, errors: Any = None, overlap: Overlap = None
) -> Estimate[Array]:
    """cML-BIC on the caller's own perturbations: `errors`, in SEs, of shape (2, snps, draws).

    `details` holds the estimate from each draw.
    """

    def kernel(data: SummaryData, penalties: Array, errors: Array, overlap: Any) -> Estimate[Array]:
        data, unit_x, unit_y = rescale(data)
        bx, sx, by, sy = (column[:, None] for column in data.effects)
        lanes = _lanes(data, overlap, bx + sx * errors[0], by + sy * errors[1])
        draws, complete = _perturbed_path(lanes, lanes.rough_slope(), partial(gap_of, penalties))
        slopes = combine(draws, penalties, average=False).slope * unit_y / unit_x
        status = Status.NOT_CONVERGED.unless(complete)
        return Estimate(slopes.mean(), slopes.std(ddof=1), data.n_snps, slopes, status)

    penalties = penalties_of(data, log_sample_size(data), None)
    return one_at_a_time(kernel)(data, penalties, errors, overlap)


def _fit(
    data: SummaryData,
    penalties: Array,
    noise: Array | None,
    overlap: Overlap,
    *,
    average: bool,
    select: str,
) -> Estimate[CMLDetails]:
    data, unit_x, unit_y = rescale(data)

    def estimate(slope: Array, se: Array) -> Estimate[None]:
        return Estimate(slope[0] * unit_y / unit_x, se[0] * unit_y / unit_x, data.n_snps, None)

    gap, residuals = partial(gap_of, penalties), _one_lane(data, overlap)
    path, complete = trimmed_path(residuals, residuals.rough_slope(), gap, _OBSERVED_TOLERANCE)
    selected, averaged = (combine(path, penalties, flag) for flag in (False, True))
    k = jnp.argmax(selected.weights[:, 0])
    reported, goodness = averaged if average else selected, None

    if noise is not None:

        def perturbed_gap(deviance: Array) -> Array:
            own = gap(deviance.mean(axis=1, keepdims=True) if select == "once" else deviance)
            return jnp.where(jnp.arange(len(own))[:, None] == k, 0, own)  # the tests need this K

        ordered = canonical_order(data)
        draws, all_complete = _perturbed_path(
            _lanes(ordered, overlap, *add_noise(ordered, noise, residuals.overlap)),
            selected.slope,
            perturbed_gap,
            max_probes=jnp.where(complete, _PERTURBED_PROBES, 0),  # spare a lost cause the time
        )
        complete &= all_complete
        reported = (select_once if select == "once" else select_each)(draws, penalties, average)
        goodness = goodness_of_fit(path.variance[k, 0], draws.slope[k], draws.variance[k])

    details = CMLDetails(
        invalid=~valid_set(residuals, selected.slope, k)[:, 0] & data.included,
        n_invalid=k,
        criterion=(path.deviance + penalties)[k, 0],
        selected=estimate(selected.slope, selected.se),
        averaged=estimate(averaged.slope, averaged.se),
        weights=reported.weights[:-1, 0],
        perturbation=goodness,
    )
    status = first_failure(
        Status.NO_SAMPLE_SIZE.unless(~jnp.isnan(penalties[0, 0])),
        Status.NOT_CONVERGED.unless(complete),
    )
    result = estimate(reported.slope, reported.se)
    return Estimate(result.beta, result.se, data.n_snps, details, status)


class _Combined(NamedTuple):
    slope: Array
    se: Array
    weights: Array


def combine(path: Path, penalties: Array, average: bool) -> _Combined:
    """Select or average over K in each lane. A K without a standard error gets no weight."""
    usable = jnp.isfinite(path.variance)
    criterion = jnp.where(usable, path.deviance + penalties, jnp.inf)
    gap = criterion - jax.lax.stop_gradient(criterion.min(axis=0, keepdims=True))
    if average:
        weights = jnp.where(gap <= NEGLIGIBLE_GAP, jnp.exp(-gap / 2), 0)
    else:
        weights = (jnp.arange(len(gap))[:, None] == gap.argmin(axis=0)[None]) * usable
    weights = weights.astype(gap.dtype) / weights.sum(axis=0, keepdims=True)
    slope = (weights * path.slope).sum(axis=0)
    spread = jnp.where(usable, path.variance, 1) + (path.slope - slope[None]) ** 2
    return _Combined(slope, (weights * jnp.sqrt(spread)).sum(axis=0), weights)


def select_once(draws: Path, penalties: Array, average: bool) -> _Combined:
    deviance = draws.deviance.mean(axis=1, keepdims=True)
    variance = jnp.where(jnp.isinf(deviance), 1, draws.slope.var(axis=1, ddof=1, keepdims=True))
    pooled = Path(draws.slope.mean(axis=1, keepdims=True), variance, deviance)
    return combine(pooled, penalties, average)


def select_each(draws: Path, penalties: Array, average: bool) -> _Combined:
    slope, _, weights = combine(draws, penalties, average)
    return _Combined(
        slope.mean(keepdims=True),
        slope.std(ddof=1, keepdims=True),
        weights.mean(axis=1, keepdims=True),
    )


def goodness_of_fit(model_variance: Array, slopes: Array, variances: Array) -> Perturbation:
    """z-tests of model variance − perturbation variance; the second assumes normal estimates."""
    count, variance = len(slopes), slopes.var(ddof=1)
    kurtosis = (((slopes - slopes.mean()) ** 2 / variance) ** 2).mean()
    sampling = jnp.stack([(kurtosis - (count - 3) / (count - 1)) / count, 2 / (count - 1)])
    z = (model_variance / variance - 1) / jnp.sqrt(sampling + (variances / variance).var(ddof=1))
    return Perturbation(*jnp.exp(log_p_value(z)))


def _lanes(data: SummaryData, overlap: Overlap, bx: Array, by: Array) -> Residuals:
    """The residuals of `data` with a column of `bx` and `by` for each lane."""
    bx, by = (jnp.where(data.included[:, None], effects, 0) for effects in (bx, by))
    rho = None if overlap is None else jnp.asarray(overlap, bx.dtype)
    return Residuals(bx, data.se_exposure[:, None] ** 2, by, data.se_outcome[:, None] ** 2, rho)


def _one_lane(data: SummaryData, overlap: Overlap) -> Residuals:
    return _lanes(data, overlap, data.beta_exposure[:, None], data.beta_outcome[:, None])


def gap_of(penalties: Array, deviance: Array) -> Array:
    """How far each K's criterion lies above the best in its lane."""
    criterion = deviance + jax.lax.stop_gradient(penalties)
    return criterion - criterion.min(axis=0, keepdims=True)


def penalties_of(data: SummaryData, price: Array, max_invalid: int | None) -> Array:
    """K · price as a column, infinite for a K that is not allowed."""
    if data.shape[0] > MAX_ROWS:
        raise InputError(
            f"cML takes at most {MAX_ROWS:,} rows, masked ones included. Select fewer, use raps, "
            "or in a traced mrjax.bidirectional set max_instruments."
        )
    k = jnp.arange(data.shape[0])[:, None]
    most = data.n_snps - 2 if max_invalid is None else jnp.minimum(data.n_snps - 2, max_invalid)
    return jnp.where(k <= most, k * price.astype(data.beta_exposure.dtype), jnp.inf)


def log_sample_size(data: SummaryData) -> Array:
    """log n for the smaller of the known sample sizes, each averaged over the SNPs."""
    sizes = [n for n in (data.n_exposure, data.n_outcome) if n is not None]
    if not sizes:
        raise InputError(
            "cML needs a sample size: add a samplesize.exposure or samplesize.outcome column, "
            "or give n (--n on the command line)."
        )
    means = jnp.stack([data.mean_sample_size(n) for n in sizes])
    smallest = jnp.where(jnp.isnan(means), jnp.inf, means).min()
    return jnp.where(jnp.isinf(smallest), jnp.nan, jnp.log(smallest))
