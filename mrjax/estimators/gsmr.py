"""Generalised summary-data MR, with the HEIDI-outlier test."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from mrjax.core import order
from mrjax.core.checks import InputError
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate, Status, first_failure
from mrjax.core.ld import restricted
from mrjax.core.options import PanelSize, Share
from mrjax.core.whitening import whiten

_MIN_SNPS = 3
_LD_FALSE_DISCOVERY_RATE = 0.05


class GSMRDetails(NamedTuple):
    used: Array  # the rows behind the estimate
    outliers: Array  # the rows that HEIDI removed
    heidi_p_value: Array  # NaN for rows that were not tested
    reference: Array  # the row that the others were compared with
    q: Array  # heterogeneity among the rows used


@estimator(min_snps=_MIN_SNPS, needs_ratios=True, ld="allowed")
def gsmr(
    data: SummaryData,
    *,
    heidi: Share = 0.01,
    p_threshold: Share = 1.0,
    max_r2: Share = 0.1,
    n_reference: PanelSize = None,
    published: bool = False,
) -> Estimate[GSMRDetails]:
    """The GLS mean of the ratios r = by/bx, without those that HEIDI rejects (Zhu et al. 2018).

        θ = 1ᵀV⁻¹r/1ᵀV⁻¹1,   V_jk = R_jk (sy_j sy_k + t_j t_k sx_j sx_k)/(bx_j bx_k)

    The `published` recipe has t = r, which favours the ratios that err towards 0. Here that serves
    HEIDI and a first weighted mean, which is then every SNP's t.

    SNPs whose exposure p-value is above `p_threshold` are left out, and so is one whose r² with a
    stronger, kept SNP exceeds `max_r2`; `n_snps` counts the rest. Given `n_reference`, the size of
    the LD panel, correlations that are not significant at a 5% false discovery rate become 0.

    HEIDI-outlier takes the strongest SNP in the middle fifth of the ratios as the reference, and
    removes those whose ratios differ from its ratio with p < `heidi`. Assumes that the reference
    is valid, that pleiotropy is confined to detectable outliers, and that instruments are strong.
    """
    bx, sx, by, _ = data.effects
    strength, ld = jax.lax.stop_gradient(jnp.abs(bx) / sx), data.ld
    tested = data.included & (strength >= -ndtri(p_threshold / 2))
    if ld is not None:
        tested = _clump(jax.lax.stop_gradient(ld), strength, tested, max_r2)
        ld = ld if n_reference is None else _without_noise(ld, tested, n_reference)
    elif n_reference is not None:
        raise InputError("n_reference has no effect without an LD matrix.")

    ratio = by / bx
    from_x, from_y, se = _errors(data, ratio)
    first = _reference(ratio, strength, tested)
    linkage = 0 if ld is None else ld[first] * (from_x * from_x[first] + from_y * from_y[first])
    relative = se / se[first]
    variance = jnp.where(jnp.arange(len(bx)) == first, 1, 1 + relative * (relative - 2 * linkage))
    z = jax.lax.stop_gradient((ratio - ratio[first]) / se[first] * jax.lax.rsqrt(variance))
    p_value = jax.lax.erfc(jnp.abs(z) / math.sqrt(2))
    outliers = tested & (p_value < heidi)
    used = tested & ~outliers

    unit = jax.lax.stop_gradient(jnp.abs(se).min())
    if not published:
        weight = jnp.where(used, (unit / se) ** 2, 0)
        from_x, from_y, se = _errors(data, weight @ ratio / weight.sum())
    x, y = jnp.where(used, unit / se, 0), jnp.where(used, ratio / se, 0)
    status = Status.TOO_FEW_SNPS.unless(used.sum() >= _MIN_SNPS)
    if ld is not None:
        correlation = ld * (jnp.outer(from_x, from_x) + jnp.outer(from_y, from_y))
        (x, y), regular = whiten(restricted(correlation, used), used, x, y)
        status = first_failure(status, regular)
    information = (x**2).sum()
    slope = (x * y).sum() / information
    q = ((y - slope * x) ** 2).sum()
    details = GSMRDetails(used, outliers, jnp.where(tested, p_value, jnp.nan), first, q)
    return Estimate(slope * unit, unit * information**-0.5, tested.sum(), details, status)


def _errors(data: SummaryData, slope: Array) -> tuple[Array, Array, Array]:
    """Each ratio's error as a unit vector of the exposure's and the outcome's, and a signed SE."""
    bx, sx, _, sy = data.effects
    from_x = slope * (sx / sy)
    inflation = jnp.sqrt(1 + from_x**2)
    return from_x / inflation, 1 / inflation, sy * inflation / bx


def _reference(ratio: Array, strength: Array, tested: Array) -> Array:
    """The strongest row between the 40% and 60% quantiles, or else of the two in the middle."""
    last = tested.sum() - 1
    rank = jnp.minimum((2 * last + 4) // 5, last // 2)
    ranked = order.sort(jnp.where(tested, ratio, jnp.inf))
    is_central = tested & (ratio >= ranked[rank]) & (ratio <= ranked[last - rank])
    return jnp.where(is_central, strength, -1).argmax()


def _clump(ld: Array, strength: Array, candidates: Array, max_r2: float) -> Array:
    """Keep the strongest candidate, drop those in LD with it, and repeat."""
    rows = jnp.arange(len(strength))

    def keep_next(state: tuple[Array, Array]) -> tuple[Array, Array]:
        kept, waiting = state
        lead = jnp.where(waiting, strength, -1).argmax()
        return kept | (rows == lead), waiting & (rows != lead) & (ld[lead] ** 2 <= max_r2)

    start = (jnp.zeros_like(candidates), candidates)
    return jax.lax.while_loop(lambda state: state[1].any(), keep_next, start)[0]


def _without_noise(ld: Array, tested: Array, people: float) -> Array:
    """R without the entries that Benjamini and Hochberg's test of n r² ~ χ²(1) does not reject.

    Their rule's count of discoveries is the largest fixed point of a recount, so nothing is sorted.
    """
    chi2 = jax.lax.stop_gradient(people * restricted(ld, tested) ** 2)
    diagonal = jnp.eye(len(ld), dtype=bool)
    pairs = tested.sum() * (tested.sum() - 1)

    def discoveries(count: Array) -> Array:
        return ~diagonal & (chi2 > ndtri(_LD_FALSE_DISCOVERY_RATE * count / pairs / 2) ** 2)

    count, _ = jax.lax.while_loop(
        lambda counts: counts[0] < counts[1],
        lambda counts: (discoveries(counts[0]).sum(), counts[0]),
        (pairs, pairs + 1),
    )
    return jnp.where(diagonal | discoveries(count), ld, 0)
