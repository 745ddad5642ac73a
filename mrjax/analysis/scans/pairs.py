"""A chunk of a scan: the instruments of some pairs of traits, on the host."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.core.batching import on_cpu
from mrjax.core.checks import EFFECTS, SAMPLE_SIZES

Arrays = dict[str, NDArray[Any]]
Places = NDArray[np.intp]

_FILLING = {"beta_exposure": 0.0, "beta_outcome": 0.0}  # and 1 for the rest, as `stack` pads


class Sizes(NamedTuple):
    """The lengths to which pairs are padded: `least` doubled as needed, and at most `most`."""

    least: int
    most: int | None = None

    def of(self, counts: Any) -> Any:
        sizes = 2 ** np.ceil(np.log2(np.maximum(counts, self.least))).astype(int)
        return sizes if self.most is None else np.minimum(sizes, self.most)


@dataclass(frozen=True)
class Pairs:
    """The fields of a SummaryData, one pair's rows after another's."""

    exposures: pd.Categorical
    outcomes: pd.Categorical
    counts: Places
    columns: Arrays
    problems: dict[int, str] = field(default_factory=dict)  # why a pair cannot be fitted

    def listed(self) -> "Pairs":
        return self

    def groups(self, sizes: Sizes) -> Iterator[tuple[Places, Arrays]]:
        """The pairs that share a compiled program: one length, and the same known sample sizes."""
        owner = np.repeat(np.arange(len(self.counts)), self.counts)
        optional = [name for name in SAMPLE_SIZES if name in self.columns]
        known = [
            np.bincount(owner, ~np.isnan(self.columns[name]), len(self.counts)) > 0
            for name in optional
        ]
        lengths = sizes.of(self.counts)
        kinds = 4 * lengths + sum(flags << bit for bit, flags in enumerate(known))
        kinds[[*self.problems, *np.flatnonzero(self.counts == 0)]] = 0
        for kind in np.unique(kinds[kinds > 0]):
            places, rows = np.flatnonzero(kinds == kind), (kinds == kind)[owner]
            mask = np.arange(kind // 4)[None] < self.counts[places, None]
            members = {"mask": mask}
            for name in (*EFFECTS, *(n for bit, n in enumerate(optional) if kind >> bit & 1)):
                members[name] = np.full(mask.shape, filling(name))
                members[name][mask] = self.columns[name][rows]
            yield places, members

    def cut(self, start: int, stop: int) -> "Pairs":
        rows = slice(self.counts[:start].sum(), self.counts[:stop].sum())
        return Pairs(
            self.exposures[start:stop],
            self.outcomes[start:stop],
            self.counts[start:stop],
            {name: column[rows] for name, column in self.columns.items()},
            {at - start: why for at, why in self.problems.items() if start <= at < stop},
        )


class Chunk(Protocol):
    @property
    def exposures(self) -> pd.Categorical: ...
    @property
    def outcomes(self) -> pd.Categorical: ...
    def listed(self) -> Pairs: ...


class Pairing(Protocol):
    """All the pairs of one direction, in a fixed order."""

    count: int
    longest: int | None  # the most instruments that a pair has, if that is known beforehand

    def chunk_size(self, most: int, may_cross: bool) -> int:
        """About `most` pairs. With `may_cross`, no method needs a copy of each pair's SNPs."""

    def chunk(self, start: int, stop: int) -> Chunk:
        """Chunks are asked for in rising order."""


def joined(parts: Sequence[Pairs]) -> Pairs:
    """Of chunks that have the same categories."""
    offsets = np.cumsum([0, *(len(part.counts) for part in parts[:-1])]).tolist()
    return Pairs(
        pd.api.types.union_categoricals([part.exposures for part in parts]),
        pd.api.types.union_categoricals([part.outcomes for part in parts]),
        np.concatenate([part.counts for part in parts]),
        {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns},
        {
            offset + at: why
            for offset, part in zip(offsets, parts, strict=True)
            for at, why in part.problems.items()
        },
    )


def filling(name: str) -> float:
    return _FILLING.get(name, 1.0)


def within_memory(most: int, snps: float) -> int:
    """Up to `most` pairs of about so many SNPs: 6 MB for a core, or what fills an accelerator."""
    return int(np.clip((2**17 if on_cpu() else 2**21) // max(snps, 1), 1, most))


def ranges(starts: Places, counts: Places) -> Places:
    """The numbers from each start up to start + count, joined."""
    shifts: Places = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    return shifts + np.arange(len(shifts))


def reaches(beta: NDArray[Any], se: NDArray[Any], p_threshold: float) -> NDArray[np.bool_]:
    """Whether p is below the threshold. Impossible values pass, to fail their pair's fit."""
    return np.asarray((np.abs(beta) > -NormalDist().inv_cdf(p_threshold / 2) * se) | np.isinf(se))
