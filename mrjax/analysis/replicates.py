"""A simulation study's fits as Arrow tables, which can be stored and sent between processes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mrjax.analysis.performance import Outcomes

if TYPE_CHECKING:
    import pyarrow as pa

Block = tuple[str, str, Outcomes]  # a method's label, a direction, and the fits of some replicates

_TYPES = Outcomes("float64", "float64", "float64", "bool", "bool", "int64", "int32")


def schema(labels: Sequence[dict[str, Any]]) -> pa.Schema:
    """One for every cell: a parameter whose values are of several kinds becomes text."""
    import pyarrow as pa

    def common_type(values: list[Any]) -> pa.DataType:
        try:
            return pa.array(values).type
        except (pa.ArrowException, OverflowError):
            return pa.string()

    types = {name: common_type([own[name] for own in labels]) for name in labels[0]}
    types |= {"method": "string", "direction": "string", "replicate": "int64"}
    return pa.schema(types | _TYPES._asdict())


def as_table(
    blocks: Sequence[Block], labels: dict[str, Any], replicates: range, types: pa.Schema
) -> pa.Table:
    import pyarrow as pa

    count = len(replicates)
    columns = {}
    for name, value in labels.items():
        kind = types.field(name).type
        value = str(value) if kind == pa.string() and value is not None else value
        columns[name] = pa.repeat(pa.scalar(value, kind), count * len(blocks))
    methods, directions, fits = zip(*blocks, strict=True)
    columns |= {"method": np.repeat(list(map(str, methods)), count)}
    columns |= {"direction": np.repeat(directions, count)}
    columns |= {"replicate": np.tile(replicates, len(blocks))}
    columns |= dict(
        zip(Outcomes._fields, map(np.concatenate, zip(*fits, strict=True)), strict=True)
    )
    return pa.table(columns, schema=types)


def joined_blocks(parts: Iterable[pa.Table]) -> Iterator[Block]:
    """Each method and direction over all the replicates of one cell's parts."""
    found = []
    for part in parts:
        numbers = part["replicate"].to_numpy()
        starts = np.flatnonzero(numbers == numbers[0])
        names = [part[name].take(starts).to_pylist() for name in ("method", "direction")]
        found.append([part[name].to_numpy().reshape(len(starts), -1) for name in Outcomes._fields])
    fields = list(map(np.hstack, zip(*found, strict=True)))
    for at, (method, direction) in enumerate(zip(*names, strict=True)):
        yield method, direction, Outcomes(*(field[at] for field in fields))
