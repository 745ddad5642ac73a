"""A user's per-SNP function: its name, its options, and errors that say how to mend it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData
from mrjax.core.options import Options
from mrjax.core.tracing import tracing


@dataclass(frozen=True)
class Terms:
    """`function(beta, data, **nuisance, **options)`, which gives `columns` values for each SNP."""

    function: Callable[..., Any]
    role: str  # "score" or "log-likelihood"
    nuisance: tuple[str, ...]
    columns: int

    @property
    def name(self) -> str:
        inner = getattr(self.function, "func", self.function)
        return str(getattr(inner, "__name__", type(inner).__name__))

    def options(self) -> list[inspect.Parameter]:
        """The function's parameters other than beta, the data and the nuisance parameters."""
        form = f"{self.role.replace('-', '_')}({', '.join(['beta', 'data', *self.nuisance])})"
        if not callable(self.function):
            raise InputError(f"The {self.role} must be a function {form}; got {self.function!r}.")
        signature = inspect.signature(self.function)
        try:
            given = signature.bind_partial(0, 0, **dict.fromkeys(self.nuisance)).arguments
        except TypeError:
            given = {}
        if not given or next(iter(given)) == "data":
            raise InputError(f"{self.name}{signature} must take its arguments as {form}.")
        return [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for name, parameter in signature.parameters.items()
            if name not in given
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]

    def __call__(self, options: Options, values: Sequence[Array], data: SummaryData) -> list[Array]:
        """The terms at beta and the nuisance parameters; 0 in masked rows."""
        if unset := [name for name, value in options.items() if value is inspect.Parameter.empty]:
            raise InputError(
                f"{self.name} needs a value for {unset[0]!r}. Pass it as an option, give it a "
                f"default, or estimate it with nuisance={{{unset[0]!r}: ...}}."
            )
        nuisance = dict(zip(self.nuisance, values[1:], strict=True))
        with tracing(f"the {self.role} {self.name}"):
            result = self.function(values[0], data, **nuisance, **options)
        columns = self._columns(result, data.shape[0])
        return [jnp.where(data.included, column, 0).astype(values[0].dtype) for column in columns]

    def _columns(self, result: Any, rows: int) -> list[Array]:
        shape = getattr(result, "shape", () if isinstance(result, int | float) else None)
        if isinstance(result, tuple | list):
            columns = list(result)
        elif self.columns > 1 and shape in ((self.columns, rows), (rows, self.columns)):
            columns = list(result if shape == (self.columns, rows) else result.T)
        else:
            columns = [result]
        shapes = [getattr(column, "shape", shape) for column in columns]
        if shapes != [(rows,)] * self.columns:
            raise InputError(self._misshapen(result, shapes, rows))
        if wrong := [c.dtype for c in columns if not jnp.issubdtype(c.dtype, jnp.floating)]:
            raise InputError(
                f"The {self.role} {self.name} must return real numbers that vary smoothly with "
                f"beta, not {wrong[0]} values."
            )
        return columns

    def _misshapen(self, result: Any, shapes: list[Any], rows: int) -> str:
        wanted = f"one value for each SNP, shape ({rows},)"
        if self.columns > 1:
            wanted = f"a tuple of scores for beta, {', '.join(self.nuisance)}, each with {wanted}"
        if None in shapes or not shapes or len(shapes) == rows > self.columns:
            found, remedy = f"a {type(result).__name__}", "Return an array from jax.numpy."
        else:
            found = f"shape {' and '.join(map(str, shapes))}"
            if () in shapes:
                remedy = "Do not sum or average over the SNPs: the standard error needs each term."
            elif len(shapes) != self.columns and self.role == "score":
                remedy = "Return one score for beta, and one for each parameter in nuisance=."
            else:
                remedy = "Keep one term for each row, and check for a stray axis or slice."
        return f"The {self.role} {self.name} must return {wanted}, but returned {found}. {remedy}"
