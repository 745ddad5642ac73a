"""Simulation studies: designs × parameter grid × methods × replicates."""

import inspect
import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import itemgetter
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from mrjax.analysis import replicates as stored
from mrjax.analysis.bidirectional import ALL_METHODS, as_bidirectional, bidirectional
from mrjax.analysis.checkpoint import RESULTS, Checkpoint, resumed
from mrjax.analysis.executors import ChunkSize, Executor, executor_for
from mrjax.analysis.fit import Choices, Seed, labelled
from mrjax.analysis.performance import Outcomes, performance
from mrjax.analysis.registry import LD_METHODS, METHODS
from mrjax.analysis.signatures import signature
from mrjax.core.batching import batch, divide_up, even_share, on_cpu, spread
from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.core.options import Between, Count, Level, checked, takes_key, unwrap
from mrjax.core.progress import progress_bar
from mrjax.estimators.direction.decisions import Bidirectional, is_causal
from mrjax.estimators.direction.instruments import on_instruments, rows_needed
from mrjax.estimators.direction.steiger import steiger
from mrjax.estimators.lhc.fit import lhc_mr
from mrjax.simulate import DESIGNS, Replicate, Truth

Design = Callable[..., Replicate]

_MAX_CHUNK = 2**10, 2**14  # replicates on a CPU and on an accelerator
_LEAST_SHARE = 32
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
    out: str | os.PathLike[str] | None = None,
    cluster: Any = None,
    chunk_size: int | None = None,
) -> pd.DataFrame:
    """Run `methods` on `replicates` of each design, at every combination of the values in `grid`.

    Returns a row for each design, combination, method and direction, with the bias, SD, mean SE,
    RMSE, coverage, rejection rate and failure rate, each followed by its Monte Carlo error.
    Without `summarise` there is a row for every replicate.

    Designs are names in `simulate.DESIGNS` or functions of a key. Methods are registry names,
    estimators, direction methods, or partials of `bidirectional`. Replicate r always has the key
    `fold_in(key(seed), r)`, so no result depends on what else is run, or on the chunks that keep
    the data within `memory` bytes. By default `progress` shows in a terminal or notebook.

    With `out`, the rows of every replicate are written to `out/results` in parts of `chunk_size`
    replicates, and the same call resumes after a kill. `cluster` is a Dask client or address.
    """
    seed, level = checked("seed", Seed, seed), checked("level", Level, level)
    count = checked("replicates", Annotated[int, Count(1, 10_000_000)], replicates)
    memory = checked("memory", Annotated[float, Between(0, math.inf)], memory)
    chunk_size = checked("chunk_size", ChunkSize, chunk_size)
    named, chosen = labelled(methods, ALL_METHODS), list(cells(designs, grid or {}))
    types = stored.schema([labels for labels, _, _ in chosen])

    # Locally one part runs at a time, since each is itself spread over every core or device.
    with executor_for(cluster, 1) as executor:
        size = chunk_size or _part_size(count, len(chosen), None if cluster is None else executor)
        checkpoint = None
        if out is not None:
            settings = {"seed": seed, "level": level, "replicates": count}
            settings |= {"methods": signature(named), "designs or grid": signature(chosen)}
            layout = {"replicates_per_part": size}
            checkpoint = Checkpoint(out, "simulation study", settings, layout, {RESULTS: types})
            size = checkpoint.layout["replicates_per_part"]
        size = min(size, count)
        each = divide_up(count, size)

        def part(number: int) -> _Part:
            cell, place = divmod(number, each)
            return _Part(*chosen[cell], range(count)[place * size :][:size], size)

        plan, total = _Plan(named, seed, level, memory, types), each * len(chosen)
        parts = resumed(checkpoint, RESULTS, executor, _run_part, lambda: plan, part, total)
        tables = []
        with progress_bar(len(chosen) * count * len(named), "fit", progress) as bar:
            for labels, _, _ in chosen:
                own = []
                for place, table in enumerate(itertools.islice(parts, each)):
                    own.append(table)
                    bar.update(len(part(place).replicates) * len(named))
                for name, way, whole in stored.joined_blocks(own):
                    row = labels | {"method": name, "direction": way}
                    tables.append(_table(row, whole, summarise))
    return pd.concat(tables, ignore_index=True)


class _Plan(NamedTuple):
    methods: list[tuple[str, Any]]
    seed: int
    level: float
    memory: float
    types: Any


class _Part(NamedTuple):
    labels: dict[str, Any]
    model: Design
    parameters: dict[str, Any]
    replicates: range
    full_length: int  # the last part may be shorter, but shares the others' compiled programs


def _part_size(replicates: int, cell_count: int, cluster: Executor | None) -> int:
    """Equal parts of a cell; on a cluster, enough for each thread to have two."""
    most = _MAX_CHUNK[not on_cpu()]
    if cluster is not None:
        share = divide_up(replicates * cell_count, 2 * cluster.threads())
        most = min(most, max(share, _LEAST_SHARE))
    return even_share(replicates, most)


def _run_part(part: _Part, plan: _Plan) -> Any:
    runners = [_runner(method, plan.level) for _, method in plan.methods]
    size = chunk_length(part.model, part.parameters, part.full_length, plan.memory)
    key, own = jax.random.key(plan.seed), part.replicates
    found = []
    for count, keys, (data, truth) in chunks(*part[1:3], key, own.stop, size, own.start):
        scores = [_score(run(data, keys), truth, plan.level) for run in runners]
        found.append(jax.tree.map(itemgetter(slice(count)), jax.device_get(scores)))
    whole = jax.tree.map(lambda *pieces: np.concatenate(pieces), *found)
    blocks = [
        (name, way, outcomes)
        for (name, _), ways in zip(plan.methods, whole, strict=True)
        for way, outcomes in ways.items()
    ]
    return stored.as_table(blocks, part.labels, own, plan.types)


def cells(
    designs: Choices, grid: Mapping[str, Any]
) -> Iterator[tuple[dict[str, Any], Design, dict[str, Any]]]:
    """Each cell's labels in the table, its design, and its parameters, all checked beforehand."""
    if not isinstance(grid, Mapping):
        raise InputError(
            f"grid maps parameters to values, as in {{'effect': [0, 1]}}; got {grid!r}."
        )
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
    declared = inspect.signature(model)
    try:
        declared.bind(None, **parameters)
    except TypeError as error:
        known = ", ".join(list(declared.parameters)[1:])
        raise InputError(f"The design {label} {error}. Its parameters: {known}.") from None
    kinds = {name: parameter.annotation for name, parameter in declared.parameters.items()}
    return {name: checked(name, kinds.get(name), value) for name, value in parameters.items()}


def chunk_length(model: Design, parameters: dict[str, Any], replicates: int, memory: float) -> int:
    """The replicates in each of as few equal chunks as fit in `memory` bytes."""
    one = jax.jit(partial(model, **parameters)).trace(jax.random.key(0))
    each = _COPIES * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(one.out_info))
    if not on_cpu():  # there a whole chunk is drawn at once, and on a CPU one replicate per core
        each += getattr(one.lower().compile().memory_analysis(), "temp_size_in_bytes", 0)
    most = int(np.clip(memory // each, 1, _MAX_CHUNK[not on_cpu()]))
    return even_share(replicates, most)


def chunks(
    model: Design,
    parameters: dict[str, Any],
    key: Array,
    replicates: int,
    size: int,
    first: int = 0,
) -> Iterator[tuple[int, Array, Replicate]]:
    """Equal chunks of replicates: how many in each count, the methods' keys, and the data."""
    for start in range(first, replicates, size):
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
