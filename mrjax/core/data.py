"""SummaryData: the SNP associations that every estimator takes."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from mrjax.core.checks import EFFECTS, SAMPLE_SIZES, InputError, check_values
from mrjax.core.columns import NAMES
from mrjax.core.display import Tabular, frame_of
from mrjax.core.frames import frame_to_arrays, row_labels
from mrjax.core.ld import check_ld, conform_ld, in_table_order

Shape = tuple[int, ...]

_FIELDS = (*EFFECTS, *SAMPLE_SIZES, "mask", "ld")
# Finite, so that a user's own arithmetic on padded data puts no NaN into a gradient.
_PADDING = {"mask": False, "beta_exposure": 0, "beta_outcome": 0}


def is_traced(tree: Any) -> bool:
    """Whether any leaf stands for an unknown value, as under `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


class MaskedRows(Tabular):
    """Data with a row for each SNP, of which a mask may leave some out."""

    beta_outcome: Array
    mask: Array | None

    @property
    def shape(self) -> Shape:
        """The batch axes, then the number of rows, masked ones included."""
        return self.beta_outcome.shape

    @property
    def included(self) -> Array:
        """The mask, all true if there is none."""
        return jnp.ones(self.shape, bool) if self.mask is None else self.mask

    @property
    def n_snps(self) -> Array:
        """The number of rows that are not masked."""
        return self.included.sum(axis=-1)


@jax.tree_util.register_pytree_with_keys_class
@dataclass(frozen=True, init=False, eq=False, repr=False)
class SummaryData(MaskedRows):
    """Associations of SNPs with an exposure and an outcome, for the same alleles.

    SNPs are on the last axis and any axes before it are a batch of data sets. A sample size is one
    number for each data set or for each SNP, NaN where unknown. A row whose `mask` is false may
    hold anything: it changes no estimate and no gradient. The SNPs are independent unless `ld`
    holds the signed correlations between the counts of their effect alleles.

    The values of a single concrete data set are checked here. In a batch, or under a JAX
    transformation, a bad value fails that data set's fit with `Status.INVALID_INPUT`.
    Numbers are float64 unless all four arrays are given as float32.
    """

    beta_exposure: Array
    se_exposure: Array
    beta_outcome: Array
    se_outcome: Array
    n_exposure: Array | None
    n_outcome: Array | None
    mask: Array | None
    ld: Array | None

    def __init__(
        self,
        beta_exposure: Any,
        se_exposure: Any,
        beta_outcome: Any,
        se_outcome: Any,
        n_exposure: Any = None,
        n_outcome: Any = None,
        mask: Any = None,
        ld: Any = None,
    ) -> None:
        values = (beta_exposure, se_exposure, beta_outcome, se_outcome, n_exposure, n_outcome, mask)
        arrays = _conform(dict(zip(_FIELDS[:-1], values, strict=True)))
        bx, traced = arrays["beta_exposure"], is_traced((values, ld))
        if ld is not None:
            arrays["ld"] = conform_ld(ld, bx.shape, bx.dtype, jnp if traced else np)
        if not traced:
            if bx.ndim == 1:
                included = arrays.get("mask", np.ones(bx.shape, bool))
                check_values({k: v for k, v in arrays.items() if k not in ("mask", "ld")}, included)
                if ld is not None:
                    check_ld(arrays["ld"], included)
            arrays = jax.device_put(jax.tree.map(np.array, arrays))  # the caller's may change
        vars(self).update({field: arrays.get(field) for field in _FIELDS})

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        n: float | None = None,
        ld: Any = None,
        genome_wide: bool = False,
    ) -> Self:
        """Read a harmonised table, in TwoSampleMR's column names or plain ones.

        Rows keep their places. Those with `mr_keep` false are masked, and so are those with a
        missing effect or standard error, with an `ExclusionWarning`. `n` replaces the table's
        sample sizes. `ld` is in the table's order, or is a DataFrame labelled with its SNPs.
        `genome_wide` raises the limit of 200,000 rows to 100 million, for the methods that model a
        whole genome.
        """
        arrays = frame_to_arrays(frame, n, genome_wide=genome_wide)
        if ld is not None:
            names, included = row_labels(frame), arrays["mask"]
            ld = conform_ld(in_table_order(ld, names, included), included.shape, float, np)
            check_ld(ld, included, names)
        return cls(**arrays, ld=ld)

    def to_frame(self) -> pd.DataFrame:
        """The table that `from_frame` reads, with the mask as `mr_keep`. It has no `ld`."""
        columns = {NAMES[field][0]: vars(self)[field] for field in (*EFFECTS, *SAMPLE_SIZES)}
        return frame_of(columns | {"mr_keep": self.mask}, self.shape, ["row"])

    def replace(self, **changes: Any) -> Self:
        """A copy with the named fields changed."""
        fields = vars(self) | changes
        rank = max(np.ndim(fields[field]) for field in (*EFFECTS, "mask"))
        for field in set(SAMPLE_SIZES) - changes.keys():
            if np.ndim(n := fields[field]):  # spell out its axes, which new batch axes would blur
                n = n if n.ndim == len(self.shape) else n[..., None]
                fields[field] = n.reshape(*[1] * (rank - n.ndim), *n.shape)
        return type(self)(**fields)

    @property
    def effects(self) -> tuple[Array, Array, Array, Array]:
        """(bx, sx, by, sy), as the equations call them."""
        return self.beta_exposure, self.se_exposure, self.beta_outcome, self.se_outcome

    @property
    def sound(self) -> Array:
        """Whether each row holds possible values."""
        bx, sx, by, sy = self.effects
        sound = jnp.isfinite(bx + sx + by + sy) & (sx > 0) & (sy > 0)
        for n in (self.n_exposure, self.n_outcome):
            sound &= True if n is None else ~self.per_snp((n <= 1) | jnp.isinf(n))
        return sound

    def per_snp(self, values: Array) -> Array:
        """A field, repeated for each row if it is one number for the data set."""
        has_rows = values.ndim == len(self.shape)
        return jnp.broadcast_to(values if has_rows else values[..., None], self.shape)

    def mean_sample_size(self, n: Array) -> Array:
        """The mean of `n` over the included rows where it is known, or else NaN."""
        n = self.per_snp(n)
        known = self.included & (n > 1)
        mean = jnp.where(known, n, 0).sum(axis=-1) / jnp.maximum(known.sum(axis=-1), 1)
        return jnp.where(known.any(axis=-1), mean, jnp.nan).astype(n.dtype)

    def swap(self) -> Self:
        """The same SNPs with the outcome as the exposure."""
        bx, sx, by, sy = self.effects
        fields = (by, sy, bx, sx, self.n_outcome, self.n_exposure, self.mask, self.ld)
        return self.tree_unflatten(None, fields)

    def singles(self) -> Self:
        """A batch in which each row is a data set of its own."""
        fields = (vars(self)[field] for field in _FIELDS if field != "ld")
        return self.tree_unflatten(
            None, [None if x is None else self.per_snp(x)[..., None] for x in fields]
        )

    def sum(self, terms: Array) -> Array:
        """Σ of per-SNP terms over the rows that are not masked."""
        return jnp.where(self.included, terms, 0).sum(axis=-1)

    def mean(self, terms: Array) -> Array:
        """The mean of per-SNP terms over the rows that are not masked."""
        return self.sum(terms) / self.n_snps

    def __repr__(self) -> str:
        if not isinstance(self.beta_exposure, jax.Array):
            return f"SummaryData({vars(self)})"
        given = "".join(f", {field}" for field in _FIELDS[4:] if vars(self)[field] is not None)
        return f"SummaryData(shape={self.shape}, {self.beta_exposure.dtype}{given})"

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], None]:
        return [(jax.tree_util.GetAttrKey(field), vars(self)[field]) for field in _FIELDS], None

    def tree_flatten(self) -> tuple[list[Any], None]:
        return [vars(self)[field] for field in _FIELDS], None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: Iterable[Any]) -> Self:
        data = object.__new__(cls)  # unchecked: the leaves may be gradients or axis numbers
        vars(data).update(zip_longest(_FIELDS, leaves))
        return data


def stack(data_sets: Iterable[SummaryData], *, size: int | None = None) -> SummaryData:
    """Join data sets into a batch, padding each with masked rows to `size` or to the longest."""
    members = list(data_sets)
    if not members or any(not isinstance(one, SummaryData) or one.shape[1:] for one in members):
        raise InputError("stack needs a list of one or more SummaryData, each a single data set.")
    longest = max(member.shape[0] for member in members)
    size = longest if size is None else size
    if size < longest:
        raise InputError(f"size is {size}, but the longest data set has {longest} rows.")
    xp: Any = jnp if is_traced(members) else np
    padded = [pad(member, size) for member in members]
    absent = {f: np.eye(size) if f == "ld" else np.full(size, np.nan) for f in set().union(*padded)}
    return SummaryData(**{f: xp.stack([one.get(f, absent[f]) for one in padded]) for f in absent})


def pad(data: SummaryData, size: int) -> dict[str, Any]:
    """The fields of one data set, each with `size` rows; the new rows are masked."""
    xp: Any = jnp if is_traced(data) else np
    rows = data.shape[0]
    fields = {"mask": True} | {f: v for f, v in vars(data).items() if v is not None}

    def lengthened(values: Any, padding: float) -> Any:
        values = xp.broadcast_to(xp.asarray(values), (rows,))
        return xp.concatenate([values, xp.full(size - rows, padding, values.dtype)])

    ld = {"ld": xp.asarray(fields.pop("ld"))} if "ld" in fields else {}
    ld = {"ld": xp.pad(ld["ld"], (0, size - rows))} if ld and size > rows else ld
    return {f: lengthened(values, _PADDING.get(f, 1)) for f, values in fields.items()} | ld


def standard_size(rows: int) -> int:
    """The least of 16, 24, 32, 48, 64, 96, ... that holds `rows`."""
    rows = max(rows, 16)
    step = 1 << ((rows - 1).bit_length() - 2)
    return -(-rows // step) * step


def _conform(fields: dict[str, Any]) -> dict[str, Any]:
    """The given fields as arrays of one precision and one shape."""
    xp: Any = jnp if is_traced(list(fields.values())) else np
    arrays = {
        field: (jnp if is_traced(values) else np).asarray(values)
        for field, values in fields.items()
        if values is not None or field in EFFECTS
    }
    for field, array in arrays.items():
        if array.dtype.kind not in ("b" if field == "mask" else "fiu"):
            content = "true or false for each SNP" if field == "mask" else "numbers"
            raise InputError(f"{field!r} must hold {content}, not {array.dtype} values.")

    shapes = {field: array.shape for field, array in arrays.items()}
    shape = max((shapes[field] for field in shapes if field not in SAMPLE_SIZES), key=len) or (1,)
    targets = {field: _target_shape(field, own, shape) for field, own in shapes.items()}
    if 0 in shape or None in targets.values():
        raise InputError(
            f"Every array needs the same SNPs, at least one, on its last axis; got shapes {shapes}."
        )

    precisions = {arrays[field].dtype.name for field in EFFECTS if shapes[field]}
    precision = np.float32 if precisions == {"float32"} else np.float64
    for field, array in arrays.items():
        array = xp.asarray(array, bool if field == "mask" else precision)
        is_column = array.ndim == len(shape) and targets[field] != shape
        arrays[field] = xp.broadcast_to(array[..., 0] if is_column else array, targets[field])
    return arrays


def _target_shape(field: str, own: Shape, shape: Shape) -> Shape | None:
    """`shape` for values of each SNP, `shape[:-1]` for those of each data set, else None."""
    is_per_snp = own == shape[len(shape) - len(own) :]
    if field not in SAMPLE_SIZES:
        return shape if is_per_snp else None
    if len(own) == len(shape) and all(a in (1, b) for a, b in zip(own, shape, strict=True)):
        return shape if own[-1] == shape[-1] else shape[:-1]
    if own and own == shape[:-1] and is_per_snp and shape[-1] > 1:
        raise InputError(
            f"{field!r} has shape {own}, which could mean one for each data set or for each SNP. "
            f"Give it shape {(*own, 1)} or {(1, *own)}."
        )
    return shape[:-1] if own in ((), shape[:-1]) else shape if is_per_snp else None
