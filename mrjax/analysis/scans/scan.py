"""Every exposure with every outcome."""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Annotated, Any, NamedTuple

import pandas as pd

from mrjax.analysis.checkpoint import RESULTS, Checkpoint, add_file, resumed
from mrjax.analysis.executors import ChunkSize, Executor, executor_for
from mrjax.analysis.fit import Choices, Seed, labelled
from mrjax.analysis.registry import DEFAULT_METHODS, METHODS, as_estimator
from mrjax.analysis.scans import results
from mrjax.analysis.scans.files import (
    INSTRUMENTS,
    FilePairs,
    Sources,
    as_traits,
    instruments_schema,
)
from mrjax.analysis.scans.fitting import SHARING_DRAWS, Method, Plan, can_be_batched, fit_chunk
from mrjax.analysis.scans.matrices import MatrixPairs, TraitMatrix
from mrjax.analysis.scans.pairs import Pairing, Sizes
from mrjax.analysis.scans.tables import LongTable, TablePairs
from mrjax.analysis.signatures import file_signature, signature
from mrjax.analysis.study import note_loose_clumping, refuse_preselected_rivw
from mrjax.core.batching import count_cores, divide_up, on_cpu
from mrjax.core.checks import InputError
from mrjax.core.contract import require_x64
from mrjax.core.options import Between, checked
from mrjax.core.progress import progress_bar
from mrjax.gwas.fates import warn_of
from mrjax.gwas.instruments import Rules, open_panel
from mrjax.gwas.panel import PanelSource

SampleSize = Annotated[float | None, Between(1, math.inf)]

# Pairs in a chunk, on a CPU: some milliseconds of quick methods, or some seconds of the others.
_QUICK_CHUNK, _SLOW_CHUNK = 2**14, 2**9
_LEAST_QUICK_CHUNK = 2**10
_ACCELERATOR_FACTOR = 8
_PAIRS_WORTH_SHORT_PROGRAMS = 2000
_MAX_WARNINGS = 20


class _Inputs(NamedTuple):
    directions: list[Pairing]
    describe: Callable[[], dict[str, Any]]
    notes: list[str]


def scan(
    exposures: Sources | TraitMatrix,
    outcomes: Sources | TraitMatrix | None = None,
    methods: Choices | None = None,
    seed: int = 0,
    *,
    out: str | os.PathLike[str] | None = None,
    both_directions: bool = False,
    screen: bool | None = None,
    ld: PanelSource | None = None,
    n_exposure: float | None = None,
    n_outcome: float | None = None,
    exposure_columns: Mapping[str, str] | None = None,
    outcome_columns: Mapping[str, str] | None = None,
    cluster: Any = None,
    chunk_size: int | None = None,
    progress: bool | None = None,
    **rules: Any,
) -> pd.DataFrame:
    """`fit` for every pair: its columns after `exposure` and `outcome`, and then `q_value`.

    The traits are GWAS files or tables (lists, or mappings from names), with `ld` and the `rules`
    of `select_instruments`; or two `TraitMatrix`; or, with no `outcomes`, one long harmonised
    table. In the last two every SNP is an instrument unless `p_threshold` is given. A bad file or a
    failed pair gets rows that say why. One SNP gives the Wald ratio, as "ivw" or else "wald_ratio".

    `both_directions` adds each pair the other way round, and a column `direction`; `p_threshold` is
    then 5e-8 by default, and `screen` is on: a SNP that is significant for the outcome too, and
    correlates more strongly with it, is no instrument (Xue and Pan 2022).

    With `out`, parts are written to `out/results` as they finish, and the same call resumes after a
    kill. `cluster` is a Dask client or scheduler address. Neither it nor `chunk_size`, the pairs in
    a part, changes a result.
    """
    require_x64()
    seed, chunk_size = checked("seed", Seed, seed), checked("chunk_size", ChunkSize, chunk_size)
    both_directions = checked("both_directions", bool, both_directions)
    screen = both_directions if screen is None else checked("screen", bool, screen)
    sizes = (
        checked("n_exposure (--exposure-n)", SampleSize, n_exposure),
        checked("n_outcome (--outcome-n)", SampleSize, n_outcome),
    )
    named, chosen_by = _methods(DEFAULT_METHODS if methods is None else methods), Rules(**rules)
    if _are_methods(outcomes):
        raise InputError("The second argument is the outcomes. Give the methods as methods=.")
    if outcomes is None or isinstance(exposures, TraitMatrix):
        _refuse_options_of_files(ld, exposure_columns, outcome_columns, rules)
        selects = both_directions or "p_threshold" in rules
        threshold = chosen_by.p_threshold if selects else None
        inputs = _harmonised(exposures, outcomes, sizes, threshold, both_directions)
    else:
        refuse_preselected_rivw(named, chosen_by, on_exposure=True)
        traits = (
            as_traits(exposures, "exposure", exposure_columns, sizes[0]),
            as_traits(outcomes, "outcome", outcome_columns, sizes[1]),  # type: ignore[arg-type]
        )
        inputs = _files(traits, ld, chosen_by, both_directions)
    chosen = [Method(label, method, can_be_batched(method)) for label, method in named.items()]
    contested_below = chosen_by.p_threshold if screen else None

    with executor_for(cluster, count_cores()) as executor:
        layout = _layout(inputs.directions, chosen, screen, chunk_size, executor)
        checkpoint = None
        if out is not None:
            settings = {"methods": list(named), "seed": seed, "both_directions": both_directions}
            settings |= {f"method {label}": signature(method) for label, method in named.items()}
            settings |= {"screen": contested_below, "sample sizes": sizes} | inputs.describe()
            data_sets = {RESULTS: results.schema(both_directions)}
            if isinstance(inputs.directions[0], FilePairs):
                data_sets[INSTRUMENTS] = instruments_schema()
            checkpoint = Checkpoint(out, results.JOB, settings, layout, data_sets)
            layout = checkpoint.layout
        plan = Plan(chosen, seed, Sizes(0), 0, contested_below, None)
        parts = _parts(inputs, plan, layout["pairs_per_part"], checkpoint, executor, progress)
        table = results.as_frame(parts, both_directions)
    _report(list(dict.fromkeys(inputs.notes)), checkpoint)
    return table


def _methods(methods: Choices) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for label, method in labelled(methods, METHODS):
        method = as_estimator(method)
        if named.setdefault(str(label), method) is not method:
            raise InputError(f"Two methods are called {label!r}. Give a mapping from labels.")
    return named


def _are_methods(outcomes: Any) -> bool:
    first = outcomes[0] if isinstance(outcomes, list | tuple) and outcomes else outcomes
    return callable(first) or (isinstance(first, str) and first.split(",")[0] in METHODS)


def _refuse_options_of_files(ld: Any, first: Any, second: Any, rules: dict[str, Any]) -> None:
    given = {"ld": ld, "exposure_columns": first, "outcome_columns": second} | rules
    for name in given.keys() - {"p_threshold", "independent"}:
        if given[name] is not None:
            raise InputError(
                f"{name} (--{name.replace('_', '-')}) is for GWAS files, given as both exposures "
                "and outcomes. The SNPs of a table or matrix must be harmonised and independent."
            )


def _harmonised(
    exposures: Any,
    outcomes: Any,
    sizes: tuple[float | None, float | None],
    p_threshold: float | None,
    both_directions: bool,
) -> _Inputs:
    directions: list[Pairing]
    if isinstance(exposures, TraitMatrix) and isinstance(outcomes, TraitMatrix):
        directions = [MatrixPairs(exposures, outcomes, sizes, p_threshold)]
        if both_directions:
            directions.append(MatrixPairs(outcomes, exposures, sizes[::-1], p_threshold))
        contents = {"exposures": vars(exposures), "outcomes": vars(outcomes)}
    elif isinstance(exposures, pd.DataFrame | str | os.PathLike):
        table, ways = LongTable(exposures), [False, True][: 1 + both_directions]
        directions = [TablePairs(table, sizes, p_threshold, is_reverse) for is_reverse in ways]
        contents = {"table": table.contents()}  # type: ignore[dict-item]
    else:
        raise InputError(
            "scan takes exposures and outcomes that are both GWAS files or both a TraitMatrix, or "
            "else one long harmonised table."
        )

    def describe() -> dict[str, Any]:
        return {"p_threshold": p_threshold} | {name: signature(x) for name, x in contents.items()}

    return _Inputs(directions, describe, [])


def _files(traits: Any, ld: PanelSource | None, rules: Rules, both_directions: bool) -> _Inputs:
    panel = open_panel(ld, rules)
    ways = [traits, traits[::-1]][: 1 + both_directions]

    def describe() -> dict[str, Any]:
        settings = {k: v for k, v in asdict(rules).items() if k != "both_directions"}
        settings["LD panel"] = panel and list(map(file_signature, panel.files))
        for role, own in zip(("exposure", "outcome"), traits, strict=True):
            settings |= {f"{role} {trait.name}": trait.signature() for trait in own}
            settings[f"list of {role}s"] = signature([trait.name for trait in own])
        return settings

    directions: list[Pairing] = [
        FilePairs(x, y, panel, rules, is_reverse=at > 0) for at, (x, y) in enumerate(ways)
    ]
    return _Inputs(directions, describe, note_loose_clumping(panel, rules))


def _layout(
    directions: list[Pairing],
    methods: list[Method],
    screen: bool,
    chunk_size: int | None,
    executor: Executor,
) -> dict[str, Any]:
    """By default, parts are short enough to lose little in a kill, and share out evenly."""
    are_quick = all(method.is_quick for method in methods)
    threads, most = executor.threads(), _QUICK_CHUNK if are_quick else _SLOW_CHUNK
    sizes = []
    for pairs in directions:
        if not on_cpu():
            share = _ACCELERATOR_FACTOR * most
        elif are_quick:
            rounds = divide_up(pairs.count, threads * most)
            share = max(divide_up(pairs.count, threads * rounds), _LEAST_QUICK_CHUNK)
        else:
            share = min(most, SHARING_DRAWS * divide_up(pairs.count, 8 * threads * SHARING_DRAWS))
        sizes.append(chunk_size or pairs.chunk_size(share, are_quick and not screen))
    parts = sum(divide_up(pairs.count, size) for pairs, size in zip(directions, sizes, strict=True))
    return {"pairs_per_part": sizes, "parts": parts}


def _parts(
    inputs: _Inputs,
    plan: Plan,
    chunk_sizes: list[int],
    checkpoint: Checkpoint | None,
    executor: Executor,
    progress: bool | None,
) -> Iterator[Any]:
    directions, first = inputs.directions, 0
    total = sum(pairs.count for pairs in directions)
    names = ["forward", "reverse"] if len(directions) > 1 else [None]
    with progress_bar(total, "pair", progress) as bar:
        for pairs, size, name in zip(directions, chunk_sizes, names, strict=True):
            edges = list(itertools.pairwise([*range(0, pairs.count, size), pairs.count]))
            least = 16 if total > _PAIRS_WORTH_SHORT_PROGRAMS else 64
            lengths = Sizes(least, pairs.longest and 4 * divide_up(pairs.longest, 4))
            own = plan._replace(sizes=lengths, chunk_size=min(size, pairs.count), direction=name)
            if isinstance(pairs, FilePairs):
                if checkpoint is not None:
                    pairs.retry(checkpoint, executor, range(first, first + len(edges)), size)
                pairs.start(checkpoint, executor, progress)
            tables = _fitted(pairs, edges, first, own, checkpoint, executor)
            for (start, stop), table in zip(edges, tables, strict=True):
                bar.update(stop - start)
                yield table
            if isinstance(pairs, FilePairs):
                pairs.finish()
                inputs.notes.extend(pairs.notes)
            first += len(edges)


def _fitted(
    pairs: Pairing,
    edges: list[tuple[int, int]],
    first: int,
    plan: Plan,
    checkpoint: Checkpoint | None,
    executor: Executor,
) -> Iterator[Any]:
    def chunk(at: int) -> Any:
        return at, pairs.chunk(*edges[at])

    return resumed(checkpoint, RESULTS, executor, fit_chunk, lambda: plan, chunk, len(edges), first)


def _report(notes: list[str], checkpoint: Checkpoint | None) -> None:
    warn_of(notes[:_MAX_WARNINGS], depth=2)
    where = "Give out= to keep them all."
    if notes and checkpoint is not None:
        text = "".join(f"{note}\n" for note in notes).encode(errors="replace")
        where = f"All are in {add_file(checkpoint.folder, 'warnings.txt', text)}."
    if len(notes) > _MAX_WARNINGS:
        warn_of([f"There are {len(notes) - _MAX_WARNINGS:,} more warnings. {where}"], depth=2)
