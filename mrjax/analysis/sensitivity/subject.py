"""One estimator on one data set, ready to be refitted and differentiated many times."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray

from mrjax.analysis.fit import Choice, as_data, in_standard_size, label_of
from mrjax.analysis.registry import LD_METHODS, METHODS, Estimator, as_estimator
from mrjax.core.cache import persistent
from mrjax.core.checks import EFFECTS, InputError
from mrjax.core.data import SummaryData, pad
from mrjax.core.estimate import NUMBERS, Status, in_words
from mrjax.core.frames import snp_names
from mrjax.core.options import Static, split_options, unwrap
from mrjax.core.refits import checked_fit
from mrjax.core.resampling import as_key
from mrjax.diagnostics import sensitivity

Source = pd.DataFrame | SummaryData
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_CELLS_PER_CALL = 2**13  # refits × SNPs
_LIGHT_WORK = 1000  # independent SNPs


class Fits(NamedTuple):
    """The columns of `mrjax.fit`, for one fit or for many."""

    beta: Any
    se: Any
    ci_low: Any
    ci_high: Any
    p_value: Any
    neg_log10_p: Any
    n_snps: Any
    status: Any

    def row(self, at: int) -> "Fits":
        *numbers, n_snps, status = (column[at].item() for column in self)
        return Fits._make([*numbers, int(n_snps), int(status)])

    def to_frame(self) -> pd.DataFrame:
        table = pd.DataFrame(self._asdict()).astype({"n_snps": int, "status": int})
        return table[["n_snps", *NUMBERS]].assign(status=in_words(table["status"]))


class Subject:
    """An estimator with its options and data. Its arrays hold the included SNPs alone."""

    def __init__(
        self, estimator: Choice, source: Source, options: dict[str, Any], level: float = 0.05
    ) -> None:
        if isinstance(estimator, Source) or not isinstance(source, Source):
            raise InputError("Give the estimator first, and then a DataFrame or a SummaryData.")
        own = {name: _array_if_list(value) for name, value in options.items() if name != "n"}
        self.function, self.options = unwrap(as_estimator(estimator), own)
        self.method, self.level = label_of(self.function), level
        data = jax.device_get(as_data(source, options.get("n"), self.options.pop("ld", None)))
        data = jax.tree.map(lambda x: x if x.dtype == bool else x.astype(float), data)
        included = np.ones(data.shape, bool) if data.mask is None else np.asarray(data.mask)
        rows = np.flatnonzero(included)
        self.index, self.names = rows, snp_names(source, len(included))[rows]
        self.bx, self.sx, self.by, self.sy = (np.asarray(x)[rows] for x in data.effects)
        self.ld = None if data.ld is None else np.asarray(data.ld)[np.ix_(rows, rows)]
        self.everything = np.ones(len(rows), bool)

        self.is_built_in = _is_built_in(self.function)
        if self.is_built_in and not any(map(np.ndim, self.options.values())):
            self.fields = in_standard_size(data)
        else:  # the function may hold a value for each row, so the rows keep their places
            self.fields = pad(data, len(included))
            for field in EFFECTS:
                harmless = int(field.startswith("se_"))
                self.fields[field] = np.where(included, self.fields[field], harmless)
        self._rows = np.flatnonzero(self.fields["mask"])
        key = inspect.signature(self.function).parameters.get("key")
        self.resamples = key is not None
        if key is not None and key.default is key.empty:
            self.options.setdefault("key", as_key(None))
        self.refits_made = 0

    @property
    def default_refits(self) -> int:
        """How many refits a search may spend: fewer where each takes longer."""
        work = len(self.by) * (1 if self.ld is None else max(len(self.by) // 16, 1))
        return (500 if self.resamples else 5000) * _LIGHT_WORK // max(work, _LIGHT_WORK)

    def check(self, **changes: Any) -> None:
        """Refuse bad options, which a program sees only as tracers, and untraceable functions."""
        options = self.options | changes
        fit = jax.eval_shape(
            lambda fields: checked_fit(self.function, SummaryData(**fields), options), self.fields
        )
        if np.shape(fit.beta):
            raise InputError(f"{self.method} must return an mrjax.Estimate of one effect.")

    def attempt(self) -> Fits:
        """The fit to all the SNPs."""
        if self.options or not self.is_built_in:
            self.check()
        return self.refit([self.everything]).row(0)

    @functools.cached_property
    def whole(self) -> Fits:
        """The same, which must succeed."""
        fit = self.attempt()
        if fit.status != Status.OK:
            raise InputError(f"{self.method} gives no estimate here: {Status(fit.status).words}.")
        return fit

    def require_masking(self) -> None:
        """Refuse a function that uses a masked row, as removing a SNP would not remove it."""
        if self.is_built_in:
            return
        moved = np.arange(len(self.by)) == np.abs(self.derivatives()[0, 2] * self.sy).argmax()
        first, second = self.refit([~moved] * 2, [self.by, self.by + moved * self.sy]).beta
        if abs(first - second) > 1e-6 * self.whole.se:
            raise InputError(
                f"{self.method} uses SNPs that are masked. Take its sums with data.sum or "
                "data.mean, or over data.included."
            )

    def refit(self, kept: Sequence[Mask], outcomes: Sequence[Floats] | None = None) -> Fits:
        """The fits to these sets of SNPs, each perhaps with other outcome effects."""
        lanes = max(1, _CELLS_PER_CALL // len(self.fields["mask"]))
        parts = [np.empty((0, len(Fits._fields)))]
        for start in range(0, len(kept), lanes):
            part, count = slice(start, start + lanes), min(lanes, len(kept) - start)
            masks, by = (np.tile(self.fields[f], (lanes, 1)) for f in ("mask", "beta_outcome"))
            masks[:count, self._rows] = kept[part]
            if outcomes is not None:
                by[:count, self._rows] = outcomes[part]
            table = self._run(_refits, self.fields, 1 - self.level, masks, by, count)
            parts.append(table[:count])
        self.refits_made += len(kept)
        return Fits(*np.concatenate(parts).T)

    def derivatives(self, kept: Mask | None = None, outcome: Floats | None = None) -> Floats:
        """∂(beta, se)/∂(bx, sx, by, sy), of shape (2, 4, snps)."""
        fields = dict(self.fields)
        for field, values in (("mask", kept), ("beta_outcome", outcome)):
            if values is not None:
                fields[field] = fields[field].copy()
                fields[field][self._rows] = values
        return self._run(_derivatives, fields)[..., self._rows]

    def split_options(self) -> tuple[dict[str, Any], Static]:
        """A user's function may branch on a number, so only its arrays are traced."""
        traced, static = split_options(self.options)
        fixed = {k: v for k, v in traced.items() if isinstance(v, float) and not self.is_built_in}
        return {k: v for k, v in traced.items() if k not in fixed}, (*static, *fixed.items())

    def _run(self, job: Callable[..., Array], *arguments: Any) -> Floats:
        traced, static = self.split_options()
        is_kept = self.is_built_in and not self.options
        return np.asarray(_program(job, self.function, static, is_kept)(traced, *arguments), float)

    def table(self, **columns: Any) -> pd.DataFrame:
        """A row for each SNP, indexed by its position in the data."""
        return pd.DataFrame({"SNP": self.names, **columns}, self.index)


def summary(
    function: Estimator, options: dict[str, Any], coverage: Any, data: SummaryData
) -> Array:
    """The fields of `Fits`."""
    fit = checked_fit(function, data, options)
    return jnp.array([*fit.numbers(coverage), fit.n_snps, fit.status], float)


def _refits(function: Estimator, traced: Any, fields: Any, coverage: Any, *changes: Any) -> Array:
    numbers = functools.partial(summary, function, traced, coverage)
    return sensitivity.refits(numbers, SummaryData(**fields), *changes)


def _derivatives(function: Estimator, traced: Any, fields: Any) -> Array:
    def numbers(data: SummaryData) -> Array:
        fit = function(data, **traced)
        return jnp.array([fit.beta, fit.se])

    return sensitivity.derivatives(numbers, SummaryData(**fields))


@functools.lru_cache(maxsize=128)
def _program(
    job: Callable[..., Array], function: Estimator, static: Static, is_kept: bool
) -> Callable[..., Any]:
    bound = functools.partial(job, functools.partial(function, **dict(static)))
    return persistent(bound, function.__name__ + job.__name__) if is_kept else jax.jit(bound)


def _is_built_in(function: Estimator) -> bool:
    """Users may add their own functions to the registry."""
    return function in (METHODS | LD_METHODS).values() and function.__module__.startswith("mrjax.")


def _array_if_list(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, list | pd.Series) else value
