"""One compiled program for any number of data sets: tiles of a fixed shape, one on each device."""

import functools
import itertools
import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from mrjax.core.batching import divide_up, on_cpu

Members = Mapping[str, NDArray[Any]]

_ACCELERATORS = threading.Lock()  # a launch takes its memory when it is queued, not when it runs


class Tiling(NamedTuple):
    """A tile is `steps` groups that run in turn, each a `vmap` over `lanes` members."""

    steps: int
    lanes: int


def map_tiles(
    kernel: Callable[[dict[str, Array], Any], Any],
    finish: Callable[[Any], Any],
    members: Members,
    shared: Any,
    tiling: Tiling,
) -> Any:
    """`kernel(member, shared)` over the first two axes of `members`, as NumPy arrays.

    Those axes broadcast, inside the program: rows crossed with columns take no more memory than
    the rows and the columns. `finish` works member by member on a whole tile's results. Both
    functions must be hashable. Tiles are filled with members of zeros, whose results are dropped.
    """
    rows, columns = np.broadcast_shapes(*(leaf.shape[:2] for leaf in members.values()))
    devices = tuple(jax.local_devices())
    stride = min(tiling.steps, divide_up(rows, len(devices)))
    places = [
        (slice(row, min(row + stride, rows)), slice(column, min(column + tiling.lanes, columns)))
        for row, column in itertools.product(
            range(0, rows, stride), range(0, columns, tiling.lanes)
        )
    ]
    program, results = _program(kernel, finish, tiling, devices), None
    for first in range(0, len(places), len(devices)):
        own, steps = places[first : first + len(devices)], np.zeros(len(devices), int)
        steps[: len(own)] = [down.stop - down.start for down, _ in own]
        tiles = {
            name: _tiles(leaf, own, (rows, columns), tiling, len(devices))
            for name, leaf in members.items()
        }
        with nullcontext() if on_cpu() else _ACCELERATORS:
            found, structure = jax.tree.flatten(program(tiles, steps, shared))
            found = list(map(np.asarray, found))
        results = results or [np.empty((rows, columns, *x.shape[3:]), x.dtype) for x in found]
        for whole, part in zip(results, found, strict=True):
            for place, tile in zip(own, part, strict=False):
                height, width = whole[place].shape[:2]
                whole[place] = tile[:height, :width]
    return jax.tree.unflatten(structure, results or [])


def _tiles(
    leaf: NDArray[Any],
    places: list[tuple[slice, slice]],
    extent: tuple[int, int],
    tiling: Tiling,
    devices: int,
) -> NDArray[Any]:
    """A tile for each device. An axis that is broadcast keeps its length of 1."""
    varies = [own == whole for own, whole in zip(leaf.shape, extent, strict=False)]
    shape = [length if flag else 1 for length, flag in zip(tiling, varies, strict=True)]
    tiles = np.zeros((devices, *shape, *leaf.shape[2:]), leaf.dtype)
    for tile, (down, across) in zip(tiles, places, strict=False):
        part = leaf[down if varies[0] else slice(1), across if varies[1] else slice(1)]
        tile[: part.shape[0], : part.shape[1]] = part
    return tiles


@functools.lru_cache(maxsize=256)
def _program(
    kernel: Callable[..., Any], finish: Callable[[Any], Any], tiling: Tiling, devices: Any
) -> Callable[..., Any]:
    @jax.jit  # traced once, for its shapes and for the loop
    def group(step: Array, tile: dict[str, Array], shared: Any) -> Any:
        row = {name: leaf[0, step if leaf.shape[1] > 1 else 0] for name, leaf in tile.items()}
        common = {name: leaf[0] for name, leaf in row.items() if len(leaf) == 1}
        if len(common) == len(row):  # XLA's sums are slower beside a batch axis of length 1
            return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], kernel(common, shared))
        return jax.vmap(lambda own: kernel(own | common, shared))(row | dict.fromkeys(common))

    def on_device(tile: dict[str, Array], steps: Array, shared: Any) -> Any:
        def advance(step: Array, results: Any) -> Any:
            return jax.tree.map(lambda a, b: a.at[step].set(b), results, group(step, tile, shared))

        shapes = jax.eval_shape(group, steps[0], tile, shared)
        blank = jax.tree.map(lambda x: jnp.zeros((tiling.steps, *x.shape), x.dtype), shapes)
        results = jax.lax.fori_loop(jnp.zeros_like(steps[0]), steps[0], advance, blank)
        return jax.tree.map(lambda leaf: leaf[None], finish(results))

    mesh, split = Mesh(np.array(devices), ("tiles",)), PartitionSpec("tiles")
    specs = (split, split, PartitionSpec())
    sharded = jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    return jax.jit(sharded, in_shardings=tuple(NamedSharding(mesh, spec) for spec in specs))
