"""Causal inference in both directions between two traits (Xue and Pan 2022)."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mrjax.analysis.registry import LD_METHODS, METHODS, registry_name
from mrjax.core.batching import batch
from mrjax.core.checks import MAX_TABLE_ROWS, InputError
from mrjax.core.contract import fail, require_data
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.core.options import Count, Level, Share, checked, takes_key, unwrap
from mrjax.core.resampling import Key, as_key
from mrjax.estimators.cml import cml
from mrjax.estimators.direction.cd import cd_egger, cd_ratio
from mrjax.estimators.direction.correlations import (
    sample_size_status,
    to_correlations,
    with_sample_sizes_filled,
)
from mrjax.estimators.direction.decisions import Bidirectional, Scale, is_causal
from mrjax.estimators.direction.instruments import choose_instruments, on_instruments, rows_needed
from mrjax.estimators.direction.steiger import majority, steiger, steiger_with_votes
from mrjax.estimators.lhc.fit import lhc_mr


class _Method(NamedTuple):
    estimator: Callable[..., Any]
    scale: Scale = "effect"
    # In place of `is_causal`: both flags, from the forward fit's details and a key.
    vote: Callable[[Any, Array], tuple[Array, Array]] | None = None


DIRECTION_METHODS = {
    "mr_cml": _Method(partial(cml, average=False)),
    "cd_cml": _Method(partial(cml, average=False), "correlation"),
    "cd_ratio": _Method(cd_ratio, "correlation"),
    "cd_egger": _Method(cd_egger, "correlation"),
    "steiger": _Method(steiger, "steiger"),
    "steiger_mv": _Method(steiger_with_votes, "steiger", majority),
    "steiger_prop": _Method(steiger_with_votes, "steiger", lambda votes, _: votes[:2]),
    "lhc_mr": _Method(lhc_mr, "correlation"),
}
ALL_METHODS = (*DIRECTION_METHODS, *(METHODS | LD_METHODS))


def bidirectional(
    data: SummaryData,
    method: str | Callable[..., Any] = "mr_cml",
    p_threshold: float = 5e-8,
    screen: bool = True,
    level: float = 0.05,
    *,
    key: Key = None,
    keys: Array | None = None,
    max_instruments: int | None = None,
    **options: Any,
) -> Bidirectional:
    """Estimate the effect of each trait on the other, and test it at `level`.

    `data` holds independent SNPs associated with either trait. Those with p < `p_threshold` for a
    trait are its instruments; with `screen`, a SNP that qualifies for both stays only with the
    one that it correlates with more strongly. Steiger's methods use all that qualify for either.
    LHC-MR selects nothing, and needs the whole genome.

    `method` is one of `DIRECTION_METHODS`, a registry name or any estimator, and gets `options`.
    Stacked data are batched, with one of `keys` for each if given. Under a JAX transformation,
    set `max_instruments` if few of many rows are instruments; otherwise that is worked out.
    """
    require_data(data, "bidirectional")
    chosen = _choose(method)
    p_threshold, level = checked("p_threshold", Share, p_threshold), checked("level", Level, level)
    screen = checked("screen", bool, screen) and chosen.scale != "steiger"
    lead = data.shape[:-1]
    keys = jnp.broadcast_to(as_key(key), lead) if keys is None else _each_key(keys, lead)
    estimator, options = unwrap(chosen.estimator, options)
    if estimator is lhc_mr:
        options = {"level": level} | options
        if len(lead) == 1 and "key" not in options:
            return batch(lhc_mr, data, keys=keys, **options)
        return lhc_mr(data, key=options.pop("key", key), **options)

    both, both_keys, status = _both_ways(data, keys, p_threshold, screen, chosen.scale)
    if max_instruments is None:
        size = rows_needed(both.included)
    else:
        size = checked("max_instruments", Annotated[int, Count(1, MAX_TABLE_ROWS)], max_instruments)
    if chosen.vote:
        options["level"] = level
    own_keys = both_keys if takes_key(estimator) and "key" not in options else None
    fits = batch(on_instruments, both, keys=own_keys, method=estimator, size=size, **options)
    result: Bidirectional = _decide(fits, both.included, keys, status, level, *chosen[1:])
    return result


def as_bidirectional(method: str | Callable[..., Any]) -> dict[str, Any]:
    """The arguments of `bidirectional` that `method` stands for; it may be a partial of that."""
    function, options = unwrap(method, {}) if callable(method) else (None, {})
    return options if function is bidirectional else {"method": method}


def _choose(method: str | Callable[..., Any]) -> _Method:
    if callable(method):
        return DIRECTION_METHODS["steiger"] if method is steiger else _Method(method)
    name = registry_name(method, DIRECTION_METHODS | METHODS)
    return DIRECTION_METHODS.get(name) or _Method(METHODS[name])


def _each_key(keys: Array, lead: tuple[int, ...]) -> Array:
    keys = jnp.asarray(keys)
    if len(lead) != 1 or keys.shape[:1] != lead:
        raise InputError("keys needs stacked data sets, and one key for each.")
    return jax.vmap(as_key)(keys)


@partial(jax.jit, static_argnames=("screen", "scale"))
def _both_ways(
    data: SummaryData, keys: Array, p_threshold: Array, screen: bool, scale: Scale
) -> tuple[SummaryData, Array, Array]:
    """One flat batch of all the forward problems and then all the reverse ones, with their keys."""
    for_x, for_y = choose_instruments(data, p_threshold, screen)
    if scale == "steiger":
        for_x = for_y = for_x | for_y
    lead = data.shape[:-1]
    status = sample_size_status(data) if screen or scale != "effect" else jnp.zeros(lead, int)
    data = to_correlations(data) if scale == "correlation" else data
    if data.n_exposure is not None or data.n_outcome is not None:
        data = with_sample_sizes_filled(data)

    def join(forward: Array, reverse: Array) -> Array:
        return jnp.stack([data.per_snp(forward), data.per_snp(reverse)]).reshape(-1, data.shape[-1])

    both = jax.tree.map(join, data.replace(mask=for_x), data.swap().replace(mask=for_y))
    return both, jnp.stack([keys, keys]).ravel(), jnp.stack([status, status]).ravel()


@partial(jax.jit, static_argnames=("scale", "vote"))
def _decide(
    fits: Estimate[Any],
    masks: Array,
    keys: Array,
    status: Array,
    level: Array,
    scale: Scale,
    vote: Callable[..., Any] | None,
) -> Bidirectional:
    def one(fits: Estimate[Any], masks: Array, key: Array) -> Bidirectional:
        forward, reverse = (jax.tree.map(itemgetter(at), fits) for at in (0, 1))
        flags = vote(forward.details, key) if vote else is_causal(fits, scale, level)
        return Bidirectional(forward, reverse, flags[0], flags[1], masks[0], masks[1], scale)

    pairs = jax.tree.map(
        lambda leaf: leaf.reshape(2, -1, *leaf.shape[1:]), (jax.vmap(fail)(fits, status), masks)
    )
    results = jax.vmap(one, in_axes=(1, 1, 0))(pairs[0], pairs[1], keys.ravel())
    shaped: Bidirectional = jax.tree.map(
        lambda leaf: leaf.reshape(keys.shape + leaf.shape[1:]), results
    )
    return shaped
