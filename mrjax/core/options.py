"""Estimator options: checked against their annotations, and split for compilation."""

import functools
import inspect
import math
from collections.abc import Callable, Hashable, Mapping
from numbers import Integral, Real
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import jax
import numpy as np
import pandas as pd

from mrjax.core.checks import InputError

Options = dict[str, Any]
Static = tuple[tuple[str, Hashable], ...]


class Between(NamedTuple):
    """The interval in which an option must lie: `Annotated[float, Between(0, 1)]`."""

    low: float
    high: float
    closed: bool = False  # whether it includes its ends, where they are finite

    def admits(self, value: float) -> bool:
        at_end = self.closed and math.isfinite(value) and value in (self.low, self.high)
        return at_end or self.low < value < self.high

    def __str__(self) -> str:
        words = ("at least", "at most") if self.closed else ("above", "below")
        limits = [
            f"{w} {end:g}" for w, end in zip(words, self[:2], strict=True) if math.isfinite(end)
        ]
        return f"a number {' and '.join(limits)}" if limits else "a finite number"


class Count(NamedTuple):
    """The whole numbers that an option may take: `Annotated[int, Count(2, 1000)]`."""

    least: int
    most: int


Overlap = Annotated[float | None, Between(-1, 1)]  # the correlation of the errors of bx and by
PanelSize = Annotated[float | None, Between(1, math.inf)]  # the people behind an LD matrix
Level = Annotated[float, Between(0, 1)]
Share = Annotated[float, Between(0, 1, closed=True)]


def bind_options(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Every option of `function(data, **options)`, checked, with the defaults filled in."""
    parameters = _options_of(function)
    bound = {parameter.name: parameter.default for parameter in parameters}
    if unknown := options.keys() - bound.keys():
        raise TypeError(
            f"{function.__name__}() has no option {min(unknown)!r}; "
            f"it takes: {', '.join(bound) or 'none'}."
        )
    for parameter in parameters:
        if options.get(parameter.name, parameter.default) is not parameter.default:
            bound[parameter.name] = checked(
                parameter.name, parameter.annotation, options[parameter.name]
            )
    return bound


@functools.lru_cache(maxsize=256)
def _options_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())[1:]


def unwrap(
    function: Callable[..., Any], options: Mapping[str, Any]
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """A `functools.partial` as its function and options: a fresh one need not compile again."""
    if isinstance(function, functools.partial) and not function.args:
        return function.func, {**function.keywords, **options}
    return function, dict(options)


def takes_key(function: Callable[..., Any]) -> bool:
    """Whether `function` has an option `key` that no `functools.partial` has set."""
    has_own_key = "key" in getattr(function, "keywords", {})
    return "key" in inspect.signature(function).parameters and not has_own_key


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], Static]:
    """Reals, arrays and pytrees of them, which may be traced; the rest shape the program."""
    traced = {
        name: value.to_numpy() if isinstance(value, pd.DataFrame) else value
        for name, value in options.items()
        if isinstance(value, float | pd.DataFrame) or _holds_arrays(value)
    }
    return traced, tuple(item for item in sorted(options.items()) if item[0] not in traced)


def _holds_arrays(value: Any) -> bool:
    """A tuple of plain numbers does not count: it can be hashed, and may give a shape."""
    others = [x for x in jax.tree.leaves(value) if not isinstance(x, int | float | np.number)]
    is_numeric = all(isinstance(leaf, jax.Array | np.ndarray) for leaf in others)
    return is_numeric and (bool(others) or isinstance(value, dict | list))


def checked(name: str, annotation: Any, value: Any) -> Any:
    """`value`, if it is what `annotation` allows."""
    kind, arguments = get_origin(annotation), get_args(annotation)
    rule = arguments[1] if kind is Annotated else None
    if value is None and rule is not None and type(None) in get_args(arguments[0]):
        return None
    if kind is Literal and value not in arguments:
        wanted = f"one of {', '.join(map(repr, arguments))}"
    elif annotation is bool:
        if np.ndim(value) == 0 and value in (True, False):
            return bool(value)
        wanted = "True or False"
    elif isinstance(rule, Count):
        is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
        if is_whole and rule.least <= int(value) <= rule.most:
            return int(value)
        wanted = f"a whole number from {rule.least} to {rule.most:,}"
    elif isinstance(rule, Between) and not isinstance(value, jax.core.Tracer):
        is_number = isinstance(value, Real) or getattr(value, "shape", None) == ()
        if is_number and rule.admits(float(value)):
            return float(value)
        wanted = str(rule)
    elif annotation == jax.Array | None and not isinstance(value, jax.Array):
        if np.asarray(value).dtype.kind in "fiub":
            return np.asarray(value, float)
        wanted = "an array of numbers"
    else:
        return value
    raise InputError(f"{name} must be {wanted}; got {value!r}.")
