"""MultiData: the associations of SNPs with several exposures and one outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from mrjax.core import data as single
from mrjax.core.checks import EFFECTS, SAMPLE_SIZES, InputError, check_values, listed
from mrjax.core.columns import NAMES
from mrjax.core.data import MaskedRows, SummaryData, is_traced
from mrjax.core.display import frame_of
from mrjax.core.multi_frames import frame_to_multi_arrays

MAX_EXPOSURES = 1000

_FIELDS = (*EFFECTS, *SAMPLE_SIZES, "mask")
_OF_EXPOSURES = ("beta_exposure", "se_exposure", "n_exposure")


@jax.tree_util.register_pytree_with_keys_class
@dataclass(frozen=True, init=False, eq=False, repr=False)
class MultiData(MaskedRows):
    """`SummaryData` with exposure arrays of shape (snps, exposures), after any batch axes.

    `se_exposure` may be None for methods that do not use it. `n_exposure` is one number, one for
    each exposure, or one for each SNP and exposure. `names` label the exposures in tables and
    messages; estimators drop them before compiling.
    """

    beta_exposure: Array
    se_exposure: Array | None
    beta_outcome: Array
    se_outcome: Array
    n_exposure: Array | None
    n_outcome: Array | None
    mask: Array | None
    names: tuple[str, ...] | None

    def __init__(
        self,
        beta_exposure: Any,
        se_exposure: Any,
        beta_outcome: Any,
        se_outcome: Any,
        n_exposure: Any = None,
        n_outcome: Any = None,
        mask: Any = None,
        names: Iterable[str] | None = None,
    ) -> None:
        given = (beta_exposure, se_exposure, beta_outcome, se_outcome, n_exposure, n_outcome, mask)
        arrays = _conform(dict(zip(_FIELDS, given, strict=True)))
        count = arrays["beta_exposure"].shape[-1]
        names = None if names is None else tuple(map(str, names))
        if names is not None and not len(names) == len(set(names)) == count:
            raise InputError(f"names must hold {count} different names; got {', '.join(names)}.")
        vars(self).update({field: arrays.get(field) for field in _FIELDS}, names=names)
        if not is_traced(given):
            if len(self.shape) == 1:
                _check(arrays, self.labels)
            vars(self).update(jax.device_put(jax.tree.map(np.array, arrays)))

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, exposures: Sequence[str] | None = None, *, n: float | None = None
    ) -> Self:
        """Read a harmonised table with columns `beta.exposure.NAME` and `se.exposure.NAME`.

        `exposures` chooses among the names. Rows are masked, and `n` is used, as in `SummaryData`.
        """
        return cls(**frame_to_multi_arrays(frame, exposures, n))

    def to_frame(self) -> pd.DataFrame:
        """The table that `from_frame` reads, with the mask as `mr_keep`."""
        fields = {f: np.asarray(vars(self)[f]) for f in _FIELDS[:-1] if vars(self)[f] is not None}
        columns = {
            f"{NAMES[field][0]}.{label}": fields[field][..., place]
            for place, label in enumerate(self.labels)
            for field in _OF_EXPOSURES
            if field in fields
        } | {NAMES[field][0]: fields[field] for field in fields if field not in _OF_EXPOSURES}
        return frame_of(columns | {"mr_keep": self.mask}, self.shape, ["row"])

    def replace(self, **changes: Any) -> Self:
        """A copy with the named fields changed."""
        return type(self)(**(vars(self) | changes))

    def select(self, exposures: Iterable[int | str]) -> Self:
        """The same SNPs with only these exposures, given by name or position."""
        places = [self.place(exposure) for exposure in exposures]
        own = {f: x for f, x in vars(self).items() if f in _OF_EXPOSURES and x is not None}
        own = own if is_traced(own) else jax.device_get(own)
        chosen = {field: values[..., places] for field, values in own.items()}
        return self.replace(**chosen, names=[self.labels[place] for place in places])

    def exposure(self, which: int | str) -> SummaryData:
        """The univariable data of one exposure."""
        if self.se_exposure is None:
            raise InputError("These data have no standard errors for the exposures.")
        place, fields = self.place(which), [(f, vars(self)[f]) for f in _FIELDS]
        own = [x[..., place] if f in _OF_EXPOSURES and x is not None else x for f, x in fields]
        return SummaryData(*own)

    def place(self, exposure: int | str) -> int:
        """The position of an exposure that is given by name or position."""
        if isinstance(exposure, str) and exposure in self.labels:
            return self.labels.index(exposure)
        if isinstance(exposure, int | np.integer) and 0 <= exposure < self.n_exposures:
            return int(exposure)
        raise InputError(f"There is no exposure {exposure!r}; there are {listed(self.labels)}.")

    @property
    def n_exposures(self) -> int:
        return self.beta_exposure.shape[-1]

    @property
    def labels(self) -> tuple[str, ...]:
        """The names, or else exposure1, exposure2, ..."""
        return self.names or tuple(f"exposure{k + 1}" for k in range(self.n_exposures))

    @property
    def weighted(self) -> tuple[Array, Array]:
        """X = bx/sy as (exposures, snps) and y = by/sy, for one data set; 0 in masked rows."""
        x, y = self.beta_exposure.T / self.se_outcome[None], self.beta_outcome / self.se_outcome
        return jnp.where(self.included[None], x, 0), jnp.where(self.included, y, 0)

    def __repr__(self) -> str:
        if not isinstance(self.beta_exposure, jax.Array):
            return f"MultiData({vars(self)})"
        return f"MultiData(shape={self.shape}, {self.beta_exposure.dtype}, {listed(self.labels)})"

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], tuple[str, ...] | None]:
        return [(jax.tree_util.GetAttrKey(f), vars(self)[f]) for f in _FIELDS], self.names

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...] | None, leaves: Iterable[Any]) -> Self:
        data = object.__new__(cls)
        vars(data).update(zip(_FIELDS, leaves, strict=True), names=names)
        return data

    def unnamed(self) -> Self:
        """The same arrays, so that other names reuse a compiled program."""
        return self.tree_unflatten(None, [vars(self)[field] for field in _FIELDS])


Data = TypeVar("Data", bound=SummaryData | MultiData)


def stack(data_sets: Iterable[Data], *, size: int | None = None) -> Data:
    """Join data sets into a batch, padding each with masked rows to `size` or to the longest."""
    members: list[Any] = list(data_sets)
    if not members or not all(isinstance(one, MultiData) for one in members):
        return cast(Data, single.stack(members, size=size))
    kinds = {(one.shape[:-1], one.n_exposures, one.se_exposure is None) for one in members}
    if len(kinds) > 1 or members[0].shape[:-1]:
        raise InputError("stack needs single data sets with the same exposures and columns.")
    longest = max(one.shape[0] for one in members)
    if size is not None and size < longest:
        raise InputError(f"size is {size}, but a data set has {longest} rows.")
    xp: Any = jnp if is_traced(members) else np
    fields = [field for field in _FIELDS if any(vars(one)[field] is not None for one in members)]

    def padded(one: MultiData, field: str) -> Any:
        values = vars(one)[field]
        if values is None:
            shape = one.beta_exposure.shape if field in _OF_EXPOSURES else one.shape
            values = np.full(shape, True if field == "mask" else np.nan)
        widths = [(0, (size or longest) - len(values))] + [(0, 0)] * (values.ndim - 1)
        return xp.pad(values, widths, constant_values=not field.startswith(("beta", "mask")))

    arrays = {f: xp.stack([padded(one, f) for one in members]) for f in {*fields, "mask"}}
    names = {one.names for one in members}
    shared = names.pop() if len(names) == 1 else None
    return cast(Data, MultiData(**{"se_exposure": None} | arrays, names=shared))


def in_standard_size(data: MultiData) -> MultiData:
    """One concrete data set with masked rows added, so that compiled programs are reused."""
    stacked = stack([data], size=single.standard_size(data.shape[0]))
    padded: MultiData = jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf)[0], stacked))
    return padded


def _conform(fields: dict[str, Any]) -> dict[str, Any]:
    """The given fields as arrays of one precision, with a value for each SNP."""
    xp: Any = jnp if is_traced(list(fields.values())) else np
    required = ("beta_exposure", "beta_outcome", "se_outcome")
    arrays = {
        field: (jnp if is_traced(values) else np).asarray(values)
        for field, values in fields.items()
        if values is not None or field in required
    }
    for field, array in arrays.items():
        if (array.dtype.kind == "b") != (field == "mask") or array.dtype.kind not in "bfiu":
            raise InputError(f"{field!r} cannot hold {array.dtype} values.")
    shapes = {field: array.shape for field, array in arrays.items()}
    own = shapes["beta_exposure"]
    if len(own) < 2 or 0 in own or shapes["beta_outcome"][-1:] != own[-2:-1]:
        raise InputError(
            "beta_exposure must have shape (snps, exposures), and beta_outcome (snps,); "
            f"got {own} and {shapes['beta_outcome']}."
        )
    if own[-1] > MAX_EXPOSURES:
        raise InputError(f"There are {own[-1]:,} exposures; the limit is {MAX_EXPOSURES:,}.")
    rows = max(own[:-1], shapes["beta_outcome"], shapes.get("mask", ()), key=len)
    is_single = all(arrays[f].dtype == np.float32 for f in EFFECTS if shapes.get(f))
    for field, array in arrays.items():
        target = (*rows, own[-1]) if field in _OF_EXPOSURES else rows
        kind = bool if field == "mask" else np.float32 if is_single else np.float64
        try:
            arrays[field] = xp.broadcast_to(xp.asarray(array, kind), target)
        except ValueError:
            raise InputError(f"{field!r} has shape {array.shape}, but needs {target}.") from None
    return arrays


def _check(arrays: dict[str, Any], labels: Sequence[str]) -> None:
    included = arrays.get("mask", np.ones(arrays["beta_outcome"].shape, bool))
    check_values({f: x for f, x in arrays.items() if f.endswith("outcome")}, included)
    for place, label in enumerate(labels):
        own = {field: arrays[field][:, place] for field in _OF_EXPOSURES if field in arrays}
        check_values(own, included, {field: f"{field} of {label}" for field in own})
