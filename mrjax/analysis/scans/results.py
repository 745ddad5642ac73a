"""The table of a scan: its rows, its false-discovery rates, and reading it back."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrjax.analysis.checkpoint import RESULTS, is_whole, part_path, read_manifest, read_part
from mrjax.analysis.fit import failure_in_words
from mrjax.core.batching import count_cores
from mrjax.core.estimate import NUMBERS, Status
from mrjax.gwas.fates import warn_of

if TYPE_CHECKING:
    import pyarrow as pa

JOB = "scan"


class Rows:
    """A chunk's results as they are filled in: pairs by methods."""

    def __init__(
        self, exposures: pd.Categorical, outcomes: pd.Categorical, methods: list[str]
    ) -> None:
        self.traits, self.methods = (exposures, outcomes), methods
        shape = (len(exposures), len(methods))
        self.numbers = [np.full(shape, np.nan) for _ in NUMBERS]
        self.n_snps, self.status = np.zeros(shape, np.int64), np.zeros(shape, np.int32)
        self.shown = np.ones(shape, bool)
        self._codes = {status.words: status.value for status in Status}

    def code(self, words: str) -> int:
        """The number that stands for a status in this chunk."""
        return self._codes.setdefault(words, max(Status) + 1 + len(self._codes))

    def fill(self, place: Any, n_snps: Any, status: Any, *numbers: Any) -> None:
        self.n_snps[place], self.status[place] = n_snps, status
        for column, values in zip(self.numbers, numbers, strict=True):
            column[place] = values

    def fail(self, place: Any, n_snps: Any, words: str) -> None:
        self.fill(place, n_snps, self.code(words), *[np.nan] * len(NUMBERS))

    def table(self, direction: str | None) -> pa.Table:
        import pyarrow as pa

        pair, method = np.nonzero(self.shown)
        rows = slice(None) if self.shown.all() else self.shown.ravel()
        words = {code: words for words, code in self._codes.items()}
        columns = [
            *(_labels(own.codes[pair], own.categories.to_numpy()) for own in self.traits),
            _labels(method, self.methods),
            *(column.ravel()[rows] for column in (self.n_snps, *self.numbers)),
            _labels(self.status.ravel()[rows], words),
            *([_labels(np.zeros_like(pair), [direction])] if direction else []),
        ]
        return pa.table(columns, schema=schema(direction is not None))


def as_status(error: Exception) -> str:
    """A fault of the machine is no result: it stops the scan, which can then be resumed."""
    if isinstance(error, MemoryError | jax.errors.JaxRuntimeError):
        raise error
    return failure_in_words(error)


def schema(has_directions: bool) -> pa.Schema:
    import pyarrow as pa

    label = pa.dictionary(pa.int32(), pa.string())
    types = dict.fromkeys(("exposure", "outcome", "method"), label) | {"n_snps": pa.int64()}
    types |= dict.fromkeys(NUMBERS, pa.float64()) | {"status": label}
    return pa.schema(types | ({"direction": label} if has_directions else {}))


def read_scan(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """The table of the scan that was written to `folder`, with its q-values; see `scan`."""
    folder = Path(folder).expanduser()
    manifest = read_manifest(folder, JOB)
    paths = [part_path(folder, RESULTS, number) for number in range(manifest["layout"]["parts"])]
    done = list(filter(is_whole, paths))
    if len(done) < len(paths):
        share = f"{len(done):,} of {len(paths):,} parts"
        warn_of([f"The scan in {folder} has only {share}, so its q-values will change."])
    return as_frame(map(read_part, done), manifest["settings"]["both_directions"])


def as_frame(parts: Iterable[pa.Table], has_directions: bool) -> pd.DataFrame:
    import pyarrow as pa

    types = schema(has_directions)
    tables = [part if part.schema == types else part.cast(types) for part in parts]
    frame: pd.DataFrame = pa.concat_tables(tables or [types.empty_table()]).to_pandas()
    return with_q_values(frame)


def with_q_values(frame: pd.DataFrame) -> pd.DataFrame:
    """The tests of each method and direction are one family; failed fits are no tests.

    Nor is a trait on itself, whose certain effect would lower every other pair's q-value.
    """
    family = 2 * pd.Categorical(frame["method"]).codes.astype(np.int32)
    if "direction" in frame:
        family += (frame["direction"] == "reverse").to_numpy()
    p, q = frame["p_value"].to_numpy(), np.full(len(frame), np.nan)
    is_test = ~np.isnan(p) & ~_is_on_itself(frame)

    def fill(one: int) -> None:
        rows = np.flatnonzero((family == one) & is_test)
        q[rows] = _q_values(p[rows])

    with ThreadPoolExecutor(count_cores()) as pool:  # sorting releases the GIL
        list(pool.map(fill, np.flatnonzero(np.bincount(family))))
    return frame.assign(q_value=q)


def _is_on_itself(frame: pd.DataFrame) -> NDArray[np.bool_]:
    """The rows of a pair with one name and an estimate of 1; unnamed traits share their numbers."""
    exposures, outcomes = (pd.Categorical(frame[role]) for role in ("exposure", "outcome"))
    is_namesake = exposures.codes == outcomes.set_categories(exposures.categories).codes
    is_one = is_namesake & (np.abs(frame["beta"].to_numpy() - 1) < 1e-6)
    return np.asarray(is_namesake & np.isin(exposures.codes, exposures.codes[is_one]))


def _q_values(p: NDArray[np.float64]) -> NDArray[np.float64]:
    """q₍ᵢ₎ = min over j ≥ i of m p₍ⱼ₎/j (Benjamini and Hochberg 1995)."""
    falling, q = np.argsort(p)[::-1], np.empty_like(p)
    q[falling] = np.minimum.accumulate(p[falling] * len(p) / np.arange(len(p), 0, -1))
    return q


def _labels(codes: NDArray[Any], names: Sequence[Any] | NDArray[Any] | dict[int, str]) -> pa.Array:
    """Text as categories, in order of appearance. A file name need not be valid Unicode."""
    import pyarrow as pa

    coded = pa.array(codes).dictionary_encode()
    used = [names[code].encode(errors="replace") for code in coded.dictionary.to_pylist()]
    return pa.DictionaryArray.from_arrays(coded.indices, pa.array(used, pa.string()), safe=False)
