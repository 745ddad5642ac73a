"""Every method on every pair of a chunk."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax import Array

from mrjax.analysis.examples import example
from mrjax.analysis.fit import concluded, fit
from mrjax.analysis.registry import METHODS, Estimator
from mrjax.analysis.scans.matrices import Crossed
from mrjax.analysis.scans.pairs import Arrays, Chunk, Pairs, Places, Sizes
from mrjax.analysis.scans.results import Rows, as_status
from mrjax.core.batching import divide_up, even_share, on_cpu
from mrjax.core.checks import EFFECTS, SAMPLE_SIZES
from mrjax.core.contract import conclude
from mrjax.core.data import SummaryData, pad
from mrjax.core.estimate import NUMBERS, Estimate, Status, first_failure
from mrjax.core.options import Static, split_options, takes_key, unwrap
from mrjax.core.tiling import Tiling, map_tiles
from mrjax.estimators.direction.correlations import sample_size_status, with_sample_sizes_filled
from mrjax.estimators.direction.instruments import is_significant, screened

if TYPE_CHECKING:
    import pyarrow as pa

WALD_RATIO = "wald_ratio"
SHARING_DRAWS = 32  # pairs that a random method fits at once on a CPU, with one set of draws

# SNPs, summed over pairs, in one `vmap`: what fits a core's cache, or fills an accelerator.
_CPU_SNPS, _ACCELERATOR_SNPS = 2**13, 2**18
_STEPS = 4
_MAX_CROSSED_STEPS = 64
_NO_SIZE_TO_SCREEN = (
    "no sample size, which screening the SNPs of both traits needs: give both, or use --no-screen"
)


class Method(NamedTuple):
    label: str
    estimator: Estimator
    is_batched: bool  # or else it runs on each pair alone

    @property
    def is_quick(self) -> bool:
        """Whether a fit takes microseconds, as a rule, and not milliseconds."""
        return self.is_batched and not takes_key(unwrap(self.estimator, {})[0])


class Plan(NamedTuple):
    methods: list[Method]
    seed: int
    sizes: Sizes
    chunk_size: int
    screen: float | None  # the p-value below which a SNP is an instrument of the outcome too
    direction: str | None


def fit_chunk(numbered: tuple[int, Chunk], plan: Plan) -> pa.Table:
    """The chunk's rows of the results."""
    number, chunk = numbered
    methods = plan.methods
    if adds_wald := all(method.estimator is not METHODS["ivw"] for method in methods):
        methods = [*methods, Method(WALD_RATIO, METHODS["ivw"], True)]
    rows = Rows(chunk.exposures, chunk.outcomes, [method.label for method in methods])

    @functools.cache
    def groups() -> list[tuple[Places, Arrays]]:
        return _groups(chunk.listed(), plan, rows)

    crossed = None
    if isinstance(chunk, Crossed) and plan.screen is None:
        crossed = chunk.members(int(plan.sizes.of(chunk.causes.usable.shape[1])))
    # Each chunk starts at another method, so that threads compile different ones side by side.
    for column in np.roll(np.arange(len(plan.methods)), -number).tolist():
        method = methods[column]
        if isinstance(chunk, Crossed) and crossed and method.is_quick:
            _fit_crossed(chunk, crossed, method, plan, rows, column)
            continue
        for places, members in groups():
            run = _fit_batch if method.is_batched else _fit_each
            run(members, method, plan, rows, (places, column))
    if adds_wald:
        rows.shown[:, -1] = False
        for places, members in groups() if (rows.n_snps[:, :-1] <= 1).any() else ():
            if (single := members["mask"].sum(axis=1) == 1).any():
                own = {name: values[single] for name, values in members.items()}
                _fit_batch(own, methods[-1], plan, rows, (places[single], -1))
                rows.shown[places[single], -1] = True
    return rows.table(plan.direction)


def can_be_batched(estimator: Estimator) -> bool:
    """Whether a user's function compiles, and gives padded data the result of the plain ones."""
    if unwrap(estimator, {})[0] in METHODS.values():
        return True
    data = SummaryData.from_frame(example(), n=1e5)
    members = {name: values[None, None] for name, values in pad(data, 64).items()}
    try:
        padded = map_tiles(*_kernel(estimator, members, 0), Tiling(1, 2))[2:]
        plain = fit(data, estimator)[list(NUMBERS)].to_numpy()
        return bool(np.allclose(np.ravel(padded), plain, rtol=1e-6, atol=0))
    except Exception:
        return False


def _groups(pairs: Pairs, plan: Plan, rows: Rows) -> list[tuple[Places, Arrays]]:
    """The pairs that can be fitted. The others' rows say why not."""
    for place in np.flatnonzero(pairs.counts == 0):
        rows.status[place] = Status.TOO_FEW_SNPS
    for at, problem in pairs.problems.items():
        rows.fail(at, pairs.counts[at], problem)
    groups = []
    for places, members in pairs.groups(plan.sizes):
        if plan.screen is not None:
            tiling = _tiling(members, plan, is_quick=True)
            tiled = _screen, tuple, _in_lanes(members, tiling), plan.screen, tiling
            members["mask"], is_known = _flat(map_tiles(*tiled), len(places))
            rows.fail(places[~is_known], pairs.counts[places[~is_known], None], _NO_SIZE_TO_SCREEN)
            places, members = places[is_known], {f: v[is_known] for f, v in members.items()}
        groups += [(places, members)] if len(places) else []
    return groups


def _fit_crossed(
    chunk: Crossed, members: Arrays, method: Method, plan: Plan, rows: Rows, column: int
) -> None:
    size, width = members["mask"].shape[-1], len(chunk.effects.names)
    tiling = Tiling(even_share(chunk.height, _MAX_CROSSED_STEPS), even_share(width, _lanes(size)))
    place = (slice(None), column)
    try:
        results = map_tiles(*_kernel(method.estimator, members, plan.seed), tiling)
        rows.fill(place, *_flat(results, len(rows.status)))
    except Exception as error:
        rows.fail(place, chunk.listed().counts, as_status(error))


def _fit_batch(members: Arrays, method: Method, plan: Plan, rows: Rows, place: Any) -> None:
    tiling = _tiling(members, plan, method.is_quick)
    try:
        kernel = _kernel(method.estimator, _in_lanes(members, tiling), plan.seed)
        rows.fill(place, *_flat(map_tiles(*kernel, tiling), len(members["mask"])))
    except Exception as error:
        rows.fail(place, members["mask"].sum(axis=1), as_status(error))


def _fit_each(members: Arrays, method: Method, plan: Plan, rows: Rows, place: Any) -> None:
    for at, (pair, mask) in enumerate(zip(place[0], members["mask"], strict=True)):
        try:
            data = SummaryData(**{name: values[at, mask] for name, values in members.items()})
            row = fit(data, method.estimator, plan.seed).iloc[0]
            rows.fill(
                (pair, place[1]), row["n_snps"], rows.code(row["status"]), *row[list(NUMBERS)]
            )
        except Exception as error:
            rows.fail((pair, place[1]), mask.sum(), as_status(error))


class _Fit(NamedTuple):
    """One pair's fit, as a function that is equal to another for the same method."""

    estimator: Estimator
    static: Static

    def __call__(self, member: dict[str, Array], shared: Any) -> Any:
        data, (options, seed) = _as_data(member), shared
        method = functools.partial(self.estimator, **options, **dict(self.static))
        result = concluded(method, data, seed)
        if self.estimator not in METHODS.values():  # which check their own input
            admission = first_failure(
                Status.INVALID_INPUT.unless((data.sound | ~data.included).all()),
                Status.TOO_FEW_SNPS.unless(data.n_snps > 0),
            )
            result = conclude(result, data.n_snps, admission)
        return dataclasses.replace(result, details=None)


def _kernel(
    estimator: Estimator, members: Arrays, seed: int
) -> tuple[Any, Callable[..., Any], Arrays, Any]:
    """The arguments of `map_tiles` before the tiling."""
    function, options = unwrap(estimator, {})
    traced, static = split_options(options)
    return _Fit(function, static), _row, members, (traced, np.int64(seed))


def _row(fits: Estimate[None]) -> tuple[Any, ...]:
    return fits.n_snps, fits.status, *fits.numbers()


def _screen(member: dict[str, Array], p_threshold: Array) -> tuple[Array, Array]:
    """The instruments that `bidirectional` would keep, and whether that could be decided."""
    data = with_sample_sizes_filled(_as_data(member))
    contested = is_significant(*data.effects[2:], p_threshold) & data.included & data.sound
    is_known = (sample_size_status(data) == Status.OK) | ~contested.any()
    return screened(data, data.included, contested)[0], is_known


def _as_data(member: dict[str, Array]) -> SummaryData:
    mask = member["mask"] & member.get("present", True)
    return SummaryData.tree_unflatten(None, [*map(member.get, (*EFFECTS, *SAMPLE_SIZES)), mask])


def _lanes(size: int) -> int:
    return max(1, (_CPU_SNPS if on_cpu() else _ACCELERATOR_SNPS) // size)


def _tiling(members: Arrays, plan: Plan, is_quick: bool) -> Tiling:
    size = members["mask"].shape[1]
    if not on_cpu():
        each = divide_up(plan.chunk_size, jax.local_device_count())
        return Tiling(1, even_share(each, _lanes(size)))
    if is_quick:
        return Tiling(_STEPS, _lanes(size))
    return Tiling(1, min(SHARING_DRAWS, _lanes(size)))


def _in_lanes(members: Arrays, tiling: Tiling) -> Arrays:
    extra = ((0, -len(members["mask"]) % tiling.lanes), (0, 0))
    return {
        name: np.pad(values, extra).reshape(-1, tiling.lanes, values.shape[1])
        for name, values in members.items()
    }


def _flat(results: Any, count: int) -> Any:
    return [leaf.reshape(-1, *leaf.shape[2:])[:count] for leaf in results]
