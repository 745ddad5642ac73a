"""Checks on concrete input, made once before anything is compiled."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

EFFECTS = ("beta_exposure", "se_exposure", "beta_outcome", "se_outcome")
SAMPLE_SIZES = ("n_exposure", "n_outcome")
MAX_TABLE_ROWS = 200_000
MAX_GENOME_WIDE_ROWS = 100_000_000


class InputError(ValueError):
    """The input cannot be analysed; the message gives the place and the remedy."""


class ExclusionWarning(UserWarning):
    """Some SNPs were left out of an analysis; the message says which and why."""


def name_rows(flagged: NDArray[np.bool_], labels: Sequence[str] | None = None) -> str:
    """The first few flagged rows, as in "2 of 30 rows (rs1, rs7)"."""
    rows = np.flatnonzero(flagged)
    names = [f"index {row}" if labels is None else labels[row] for row in rows[:5]]
    more = ", ..." if len(rows) > len(names) else ""
    return f"{len(rows)} of {len(flagged)} rows ({', '.join(names)}{more})"


def check_size(rows: int, *, genome_wide: bool = False) -> None:
    if genome_wide and rows > MAX_GENOME_WIDE_ROWS:
        raise InputError(
            f"The table has more than {MAX_GENOME_WIDE_ROWS:,} rows, the limit for genome-wide "
            "data. Leave out the rare variants."
        )
    if not genome_wide and rows > MAX_TABLE_ROWS:
        raise InputError(
            f"The table has more than {MAX_TABLE_ROWS:,} rows, too many to be independent SNPs. "
            "Select and clump the instruments first."
        )


def check_values(
    fields: Mapping[str, NDArray[Any]],
    included: NDArray[np.bool_],
    titles: Mapping[str, str] | None = None,
    labels: Sequence[str] | None = None,
) -> None:
    """Refuse impossible values in the included rows of one data set.

    `titles` and `labels` are the user's own names for the fields and the rows.
    """
    for field, column in fields.items():
        values = np.broadcast_to(column, included.shape)
        if field in SAMPLE_SIZES:
            fine = np.isnan(values) | (np.isfinite(values) & (values > 1))
            rule, content = "above 1 and finite", "sample sizes"
        elif field.startswith("se_"):
            fine = np.isfinite(values) & (values > 0)
            rule, content = "positive and finite", "standard errors"
        else:
            fine = np.isfinite(values)
            rule, content = "finite", "effect estimates"
        bad = included & ~fine
        if bad.any():
            title = field if titles is None else titles[field]
            raise InputError(
                f"{title!r} must be {rule}, but is not in {name_rows(bad, labels)}; the first is "
                f"{values[bad][0]:g}. Check that it holds {content}, or remove or mask those rows."
            )


def listed(names: Sequence[str], most: int = 60) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def how_to_install(extra: str) -> str:
    return f'Run pip install ".[{extra}]" in your clone of mrjax.'
