"""The LD matrix of correlated SNPs: its shape, its checks, and what a mask does to it."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from mrjax.core.checks import InputError

MAX_SNPS = 10_000
LARGE_LD = 1024  # SNPs, beyond which a matrix is not padded, and is left to BLAS's own threads
_MAX_COPIED_NUMBERS = 2**27
_ROUNDING = 1e-5  # what printing a matrix to six digits can do to it


def conform_ld(ld: Any, shape: tuple[int, ...], precision: Any, xp: Any) -> Any:
    """`ld` as one matrix for each data set of this `shape`."""
    ld, snps = xp.asarray(unlabelled(ld)), shape[-1]
    if ld.dtype.kind not in "fiu":
        raise InputError(f"'ld' must hold numbers, not {ld.dtype} values. Put names in its index.")
    if ld.shape not in ((snps, snps), (*shape, snps)):
        raise InputError(
            f"'ld' needs a row and a column for each of the {snps} SNPs, masked ones included; "
            f"got shape {ld.shape}."
        )
    if snps > MAX_SNPS:
        raise InputError(f"'ld' may hold {MAX_SNPS:,} SNPs at most; got {snps:,}. Prune them.")
    if ld.ndim <= len(shape) and math.prod(shape) * snps > _MAX_COPIED_NUMBERS:
        raise InputError(
            f"A copy of 'ld' for each of {math.prod(shape[:-1]):,} data sets is too large. Leave "
            "it out of the data and share it: mrjax.batch(method, data, ld=matrix)."
        )
    return xp.broadcast_to(xp.asarray(ld, precision), (*shape, snps))


def impossible(ld: Any, included: Any, xp: Any = jnp) -> Any:
    """The entries between included SNPs that no correlation matrix could have."""
    is_symmetric = abs(ld - ld.T) <= _ROUNDING
    in_range = (ld <= 1 + _ROUNDING) & (ld >= -1 - _ROUNDING)
    has_unit_diagonal = (ld >= 1 - _ROUNDING) | ~xp.eye(len(ld), dtype=bool)
    return ~(is_symmetric & in_range & has_unit_diagonal) & included[:, None] & included[None, :]


def check_ld(ld: Any, included: Any, labels: Sequence[str] | None = None) -> None:
    """Refuse a concrete matrix that cannot hold correlations. It may be singular."""
    with np.errstate(invalid="ignore"):
        bad = impossible(ld, included, np)
    if bad.any():
        row, column = divmod(int(bad.argmax()), len(ld))
        first, second = (f"index {at}" if labels is None else labels[at] for at in (row, column))
        raise InputError(
            "'ld' must be a symmetric matrix of signed correlations, with 1 on its diagonal, but "
            f"has {ld[row, column]:g} for {first} with {second}"
            + ("." if row == column else f", and {ld[column, row]:g} the other way round.")
            + " Correct it, or remove or mask those SNPs."
        )


def unlabelled(ld: Any) -> Any:
    """`ld`, for data without SNP names: labels could not be checked, and so are refused."""
    if _labels(ld):
        raise InputError(
            "'ld' is labelled, but the data have no SNP names to align it with. Pass "
            "ld.to_numpy() if it is in the order of the rows; or, for one exposure, give it with "
            "the table, as in SummaryData.from_frame(table, ld=ld)."
        )
    return ld


def _labels(ld: Any) -> "list[pd.Index[Any]]":
    """Those of a DataFrame's index and columns that are more than row numbers."""
    axes = ld.axes if isinstance(ld, pd.DataFrame) else []
    return [axis for axis in axes if not axis.equals(pd.RangeIndex(len(axis)))]


def in_table_order(ld: Any, names: Sequence[str], included: Any) -> Any:
    """A DataFrame labelled with SNP names, as a matrix for `names`; anything else as it is."""
    if not (labels := _labels(ld)):
        return ld
    rows, columns = labels[0], labels[-1]
    if len(ld) != ld.shape[1] or set(rows) != set(columns) or not rows.is_unique:
        raise InputError("'ld' must have the same SNPs, once each, as its index and its columns.")
    if lost := [n for n, used in zip(names, included, strict=True) if used and n not in rows]:
        raise InputError(
            f"'ld' lacks {len(lost)} of the table's SNPs, such as {lost[0]!r}. Remove them, or "
            "pass a plain array in the table's order."
        )
    ld = ld.set_axis(rows).set_axis(columns, axis=1)
    return ld.reindex(index=list(names), columns=list(names)).to_numpy()


def restricted(matrix: Array, kept: Array) -> Array:
    """`matrix` between the kept rows, and the identity elsewhere: the others then drop out."""
    return jnp.where(kept[:, None] & kept[None, :], matrix, jnp.eye(len(kept), dtype=matrix.dtype))


def conditioning(ld: Any) -> float:
    """LAPACK's estimate of the condition number, in the 1-norm, of a positive definite matrix."""
    from scipy.linalg import lapack

    norm = np.linalg.norm(ld, 1)
    return 1 / max(float(lapack.dpocon(lapack.dpotrf(ld)[0], norm)[0]), 1e-300)


def contradiction(ld: Any, z: Any) -> tuple[int, int] | None:
    """Two rows in strong LD whose strong z-scores have the signs that it all but rules out.

    If one of them is causal, the other's z lies at least 12 standard errors from its mean.
    """
    rows = np.flatnonzero(np.abs(z) > 5)
    for row in rows:
        if (opposed := ld[row, rows] * np.sign(z[row] * z[rows]) < -0.7).any():
            return int(row), int(rows[opposed.argmax()])
    return None
