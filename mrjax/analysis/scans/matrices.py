"""Scans of traits whose effects are known at one set of SNPs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.analysis.scans.pairs import (
    Arrays,
    Chunk,
    Pairs,
    filling,
    ranges,
    reaches,
    within_memory,
)
from mrjax.core.batching import divide_up
from mrjax.core.checks import InputError, check_size

_FEWEST_TO_CROSS = 8  # outcomes


class TraitMatrix:
    """The effects of the same SNPs, for the same alleles, on many traits: a row for each trait.

    NaN in `beta` or `se` means that a trait lacks a SNP. `n` is one sample size, one for each
    trait, or a matrix. `instruments` marks the SNPs that each trait may use as an exposure.
    DataFrames give the traits' `names` by their index, and the SNPs' by their columns, by which two
    matrices are then matched.
    """

    def __init__(
        self,
        beta: Any,
        se: Any,
        n: Any = None,
        *,
        names: Iterable[object] | None = None,
        instruments: Any = None,
    ) -> None:
        frames = [one for one in (beta, se, n, instruments) if isinstance(one, pd.DataFrame)]
        self.beta = np.atleast_2d(_numbers("beta", beta))
        if self.beta.ndim > 2 or not self.beta.size:
            raise InputError(f"beta must be traits by SNPs; its shape is {self.beta.shape}.")
        if frames and isinstance(n, pd.Series):
            frames.append(pd.DataFrame(index=n.index, columns=frames[0].columns[:0]))
        for frame in frames[1:]:
            same_snps = frame.columns.empty or frame.columns.equals(frames[0].columns)
            if not (same_snps and frame.index.equals(frames[0].index)):
                raise InputError("A TraitMatrix's tables need the same labels, in the same order.")
        self.se = self._spread("se", _numbers("se", se))
        self.n = None
        if n is not None:
            n = _numbers("n", n)
            self.n = self._spread("n", n[:, None] if n.ndim == 1 else n)
        self.instruments = None
        if instruments is not None:
            if np.asarray(instruments).dtype != bool:
                raise InputError("instruments must hold True or False for each trait and SNP.")
            self.instruments = self._spread("instruments", np.array(instruments))
        names = names if names is not None else frames[0].index if frames else range(len(self.beta))
        self.names = _distinct("trait", names, len(self.beta))
        self.snps = _distinct("SNP", frames[0].columns, self.beta.shape[1]) if frames else None

    def _spread(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        try:
            return np.broadcast_to(values, self.beta.shape)
        except ValueError:
            raise InputError(
                f"{name} has shape {values.shape}, but beta has {len(self.beta):,} traits (rows) "
                f"by {self.beta.shape[1]:,} SNPs (columns)."
            ) from None

    def __repr__(self) -> str:
        return f"TraitMatrix({len(self.beta):,} traits by {self.beta.shape[1]:,} SNPs)"


class Side(NamedTuple):
    """The exposures or the outcomes, at the SNPs that some exposure uses."""

    names: pd.Categorical
    fields: Arrays
    usable: NDArray[np.bool_]

    def rows(self, rows: slice) -> "Side":
        fields = {name: values[rows] for name, values in self.fields.items()}
        return Side(self.names[rows], fields, self.usable[rows])


@dataclass(frozen=True)
class Crossed:
    """Some exposures with every outcome. The program itself forms the pairs."""

    causes: Side
    effects: Side
    height: int  # the exposures in a full chunk

    @property
    def exposures(self) -> pd.Categorical:
        return self.causes.names.repeat(len(self.effects.names))

    @property
    def outcomes(self) -> pd.Categorical:
        names = self.effects.names
        return names[np.tile(np.arange(len(names)), len(self.causes.names))]

    def listed(self) -> Pairs:
        return _listed(self.causes, self.effects, 0, len(self.exposures))

    def members(self, size: int) -> Arrays:
        """Exposures down the first axis and outcomes along the second, padded to `size` SNPs."""
        members = {}
        for side, mask, axis in ((self.causes, "mask", 1), (self.effects, "present", 0)):
            extra = ((0, 0), (0, size - side.usable.shape[1]))
            members[mask] = np.expand_dims(np.pad(side.usable, extra), axis)
            for name, values in side.fields.items():
                whole = np.full((len(values), size), filling(name))
                np.copyto(whole[:, : values.shape[1]], values, where=side.usable)
                members[name] = np.expand_dims(whole, axis)
        if self.effects.usable.all():  # the mask is then one for all outcomes, which is quicker
            del members["present"]
        return members


class MatrixPairs:
    """Each exposure with every outcome in turn."""

    def __init__(
        self,
        exposures: TraitMatrix,
        outcomes: TraitMatrix,
        sizes: tuple[float | None, float | None],
        p_threshold: float | None,
    ) -> None:
        chosen = ~np.isnan(exposures.beta) & ~np.isnan(exposures.se)
        if exposures.instruments is not None:
            chosen &= exposures.instruments
        if p_threshold is not None:
            chosen &= reaches(exposures.beta, exposures.se, p_threshold)
        theirs = _columns_in(outcomes, exposures)
        own = np.flatnonzero(chosen.any(axis=0) & (theirs >= 0))
        self.causes = _side(exposures, own, "exposure", sizes[0])._replace(usable=chosen[:, own])
        self.effects = _side(outcomes, theirs[own], "outcome", sizes[1])
        self.count, self._height = len(exposures.beta) * len(outcomes.beta), 1

        counts = self.causes.usable.sum(axis=1)
        check_size(counts.max())
        self._snps = counts.mean()
        self._is_dense = (
            2 * self._snps > len(own)
            and len(outcomes.beta) >= _FEWEST_TO_CROSS
            and all(map(_knows_every_size_or_none, (self.causes, self.effects)))
        )
        self.longest: int | None = len(own) if self._is_dense else int(counts.max())

    def chunk_size(self, most: int, may_cross: bool) -> int:
        width = len(self.effects.names)
        if not (may_cross and self._is_dense) or most < width:
            return within_memory(most, self._snps)
        return width * divide_up(most, width)

    def chunk(self, start: int, stop: int) -> Chunk:
        width = len(self.effects.names)
        causes = self.causes.rows(slice(start // width, divide_up(stop, width)))
        if self._is_dense and not start % width and not stop % width:
            self._height = max(self._height, len(causes.names))
            return Crossed(causes, self.effects, self._height)
        return _listed(causes, self.effects, start % width, start % width + stop - start)


def _listed(causes: Side, effects: Side, start: int, stop: int) -> Pairs:
    exposure, outcome = np.divmod(np.arange(start, stop), len(effects.names))
    counts = causes.usable.sum(axis=1)
    snp = np.nonzero(causes.usable)[1][
        ranges((counts.cumsum() - counts)[exposure], counts[exposure])
    ]
    pair = np.repeat(np.arange(stop - start), counts[exposure])
    is_shared = effects.usable[outcome[pair], snp]
    pair, snp = pair[is_shared], snp[is_shared]
    columns: Arrays = {}
    for side, trait in ((causes, exposure), (effects, outcome)):
        cells = trait[pair] * side.usable.shape[1] + snp
        columns |= {name: values.take(cells) for name, values in side.fields.items()}
    counts = np.bincount(pair, minlength=stop - start)
    return Pairs(causes.names[exposure], effects.names[outcome], counts, columns)


def _side(matrix: TraitMatrix, columns: NDArray[np.intp], role: str, n: float | None) -> Side:
    sizes = matrix.n if n is None else np.broadcast_to(n, matrix.beta.shape)
    given = {"beta": matrix.beta, "se": matrix.se} | ({} if sizes is None else {"n": sizes})
    fields = {f"{name}_{role}": values.take(columns, axis=1) for name, values in given.items()}
    usable = ~np.isnan(fields[f"beta_{role}"]) & ~np.isnan(fields[f"se_{role}"])
    return Side(pd.Categorical(matrix.names, matrix.names), fields, usable)


def _knows_every_size_or_none(side: Side) -> bool:
    sizes = [values for name, values in side.fields.items() if name.startswith("n_")]
    return not any((np.isnan(values) & side.usable).any() for values in sizes)


def _columns_in(other: TraitMatrix, own: TraitMatrix) -> NDArray[np.intp]:
    """For each of `own`'s SNPs its column in `other`, or −1."""
    if own.snps is not None and other.snps is not None:
        columns = other.snps.get_indexer(own.snps)
        if columns.max() < 0:
            raise InputError("The two matrices have no SNP name in common among their columns.")
        return columns
    if own.beta.shape[1] != other.beta.shape[1]:
        raise InputError(
            f"The matrices have {own.beta.shape[1]:,} and {other.beta.shape[1]:,} columns. Each "
            "needs a row for each trait and a column for each SNP, in one order or named."
        )
    return np.arange(own.beta.shape[1])


def _numbers(name: str, values: Any) -> NDArray[np.float64]:
    try:
        if isinstance(values, pd.DataFrame | pd.Series):
            return values.to_numpy(float, na_value=np.nan)
        return np.ma.filled(np.ma.asarray(values, float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only: {error}.") from None


def _distinct(kind: str, labels: Iterable[object], count: int) -> pd.Index:
    names = pd.Index([str(label) for label in labels])
    if len(names) != count:
        raise InputError(f"There are {len(names):,} {kind} names for {count:,} {kind}s.")
    if names.has_duplicates:
        raise InputError(f"The {kind} {names[names.duplicated()][0]!r} is named twice.")
    return names
