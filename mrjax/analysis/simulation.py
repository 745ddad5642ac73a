"""Simulation studies: designs × parameter grid × methods × replicates."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import itemgetter
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from mrjax.analysis.bidirectional import ALL_METHODS, as_bidirectional, bidirectional
from mrjax.analysis.fit import Choices, Seed, labelled
from mrjax.analysis.performance import Outcomes, performance
from mrjax.analysis.registry import LD_METHODS, METHODS
from mrjax.core.batching import batch, on_cpu, spread
from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.core.options import Between, Count, Level, checked, takes_key, unwrap
from mrjax.estimators.direction.decisions import Bidirectional, is_causal
from mrjax.estimators.direction.instruments import on_instruments, rows_needed
from mrjax.estimators.direction.steiger import steiger
from mrjax.estimators.lhc.fit import lhc_mr
from mrjax.simulate import DESIGNS, Replicate, Truth

Design = Callable[..., Replicate]

_MAX_CHUNK = 2**10, 2**14  # replicates on a CPU and on an accelerator
_MAX_CELLS = 100_000
_COPIES = 6  # of a chunk's data alive at once: on the device, on the host, and in both directions


def simulation_study(
    designs: Choices,
    methods: Choices,
    grid: Mapping[str, Any] | None = None,
    replicates: int = 500,
    seed: int = 0,
    *,
    level: float = 0.05,
    memory: float = 1e9,
    summarise: bool = True,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Run `methods` on `replicates` of each design, at every combination of the values in `grid`.

    Returns a row for each design, combination, method and direction, with the bias, SD, mean SE,
    RMSE, coverage, rejection rate and failure rate, each followed by its Monte Carlo error.
    Without `summarise` there is a row for every replicate.

    Designs are names in `simulate.DESIGNS` or functions of a key. Methods are registry names,
    estimators, direction methods, or partials of `bidirectional`. Replicate r always has the key
    `fold_in(key(seed), r)`, so no result depends on what else is run, or on the chunks that keep
    the data within `memory` bytes. By default `progress` shows in a terminal or notebook.
    """
    from tqdm.auto import tqdm

    seed, level = checked("seed", Seed, seed), checked("level", Level, level)
    replicates = checked("replicates", Annotated[int, Count(1, 10_000_000)], replicates)
    memory = checked("memory", Annotated[float, Between(0, math.inf)], memory)
    runners = [(name, _runner(m, level)) for name, m in labelled(methods, ALL_METHODS)]
    chosen = list(cells(designs, grid or {}))

    tables = []
    hidden = None if progress is None else not progress
    with tqdm(total=len(chosen) * replicates * len(runners), unit="fit", disable=hidden) as bar:
        for labels, model, parameters in chosen:
            found: list[list[dict[str, Outcomes]]] = [[] for _ in runners]
            key, size = jax.random.key(seed), chunk_length(model, parameters, replicates, memory)
            for count, keys, (data, truth) in chunks(model, parameters, key, replicates, size):
                for (_, run), parts in zip(runners, found, strict=True):
                    outcomes = jax.device_get(_score(run(data, keys), truth, level))
                    parts.append(jax.tree.map(itemgetter(slice(count)), outcomes))
                    bar.update(count)
            for (name, _), parts in zip(runners, found, strict=True):
                for way, whole in jax.tree.map(lambda *p: np.concatenate(p), *parts).items():
                    tables.append(
                        _table(labels | {"method": name, "direction": way}, whole, summarise)
                    )
    return pd.concat(tables, ignore_index=True)


def cells(
    designs: Choices, grid: Mapping[str, Any]
) -> Iterator[tuple[dict[str, Any], Design, dict[str, Any]]]:
    """Each cell's labels in the table, its design, and its parameters, all checked beforehand."""
    axes = {
        name: list(values) if np.iterable(values) and not isinstance(values, str) else [values]
        for name, values in grid.items()
    }
    if not 0 < math.prod(map(len, axes.values())) <= _MAX_CELLS:
        raise InputError(f"grid needs from 1 to {_MAX_CELLS:,} combinations of values.")
    for label, chosen in labelled(designs, DESIGNS, "design"):
        for values in itertools.product(*axes.values()):
            point = {
                name: np.asarray(value).item() for name, value in zip(axes, values, strict=True)
            }
            model, parameters = unwrap(chosen if callable(chosen) else DESIGNS[chosen], point)
            yield {"design": label} | point, model, _checked_parameters(label, model, parameters)


def _checked_parameters(label: str, model: Design, parameters: dict[str, Any]) -> dict[str, Any]:
    signature = inspect.signature(model)
    try:
        signature.bind(None, **parameters)
    except TypeError as error:
        known = ", ".join(list(signature.parameters)[1:])
        raise InputError(f"The design {label} {error}. Its parameters: {known}.") from None
    kinds = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    return {name: checked(name, kinds.get(name), value) for name, value in parameters.items()}


def chunk_length(model: Design, parameters: dict[str, Any], replicates: int, memory: float) -> int:
    """The replicates in each of as few equal chunks as fit in `memory` bytes."""
    one = jax.jit(partial(model, **parameters)).trace(jax.random.key(0))
    each = _COPIES * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(one.out_info))
    if not on_cpu():  # there a whole chunk is drawn at once, and on a CPU one replicate per core
        each += getattr(one.lower().compile().memory_analysis(), "temp_size_in_bytes", 0)
    most = int(np.clip(memory // each, 1, _MAX_CHUNK[not on_cpu()]))
    return math.ceil(replicates / math.ceil(replicates / most))


def chunks(
    model: Design, parameters: dict[str, Any], key: Array, replicates: int, size: int
) -> Iterator[tuple[int, Array, Replicate]]:
    """Equal chunks of replicates: how many in each count, the methods' keys, and the data."""
    for start in range(0, replicates, size):
        design_keys, method_keys = _keys(key, np.arange(start, start + size))
        drawn = spread(model, design_keys, {}, parameters, 1 if on_cpu() else size)
        yield min(size, replicates - start), method_keys, drawn


@jax.jit
def _keys(key: Array, numbers: Array) -> tuple[Array, Array]:
    """Each replicate's key, and one for its methods that the design will not derive from it."""
    own = jax.vmap(jax.random.fold_in, in_axes=(None, 0))(key, numbers)
    return own, jax.vmap(jax.random.fold_in, in_axes=(0, None))(own, 2**32 - 1)


def _runner(method: Any, level: float) -> Callable[[SummaryData, Array], Any]:
    """`method` as a function of stacked data and their keys."""
    method = (METHODS | LD_METHODS).get(method, method)
    function, options = unwrap(method, {})
    if isinstance(method, str) or function in (bidirectional, steiger, lhc_mr):
        options = {"level": level} | as_bidirectional(method)
        return lambda data, keys: bidirectional(data, keys=keys, **options)

    def run(data: SummaryData, keys: Array) -> Any:
        own_keys, size = keys if takes_key(method) else None, rows_needed(data.included)
        return batch(on_instruments, data, keys=own_keys, method=function, size=size, **options)

    return run


@jax.jit
def _score(
    result: Estimate[Any] | Bidirectional, truth: Truth, level: Array
) -> dict[str, Outcomes]:
    if isinstance(result, Estimate):
        directions, scale = {"forward": (result, is_causal(result, "effect", level))}, "effect"
    else:
        directions, scale = result.directions, result.scale

    def outcomes(way: str, fit: Estimate[Any], rejected: Array) -> Outcomes:
        true = getattr(truth, f"{way}_kappa" if scale == "correlation" else way)
        true = (
            jnp.full_like(fit.beta, jnp.nan, float) if true is None or scale == "steiger" else true
        )
        low, high = fit.ci(1 - level)
        covered = (low <= true) & (true <= high)
        return Outcomes(true, fit.beta, fit.se, covered, rejected, fit.n_snps, fit.status)

    return {way: outcomes(way, *pair) for way, pair in directions.items()}


def _table(labels: dict[str, Any], outcomes: Outcomes, summarise: bool) -> pd.DataFrame:
    if summarise:
        return pd.DataFrame([labels | performance(outcomes)])
    return pd.DataFrame(labels | {"replicate": np.arange(len(outcomes.beta))} | outcomes._asdict())
