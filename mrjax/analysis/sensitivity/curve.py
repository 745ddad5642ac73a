"""An estimate as a function of one option."""

import contextlib
import functools
import inspect
from collections.abc import Sequence
from numbers import Real
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from mrjax.analysis.fit import Choice
from mrjax.analysis.registry import Estimator
from mrjax.analysis.sensitivity.subject import Fits, Source, Subject, summary
from mrjax.core.checks import InputError
from mrjax.core.data import SummaryData
from mrjax.core.options import Static, checked
from mrjax.diagnostics.sensitivity import sweep

_MAX_VALUES = 10_000
_MAX_PROGRAMS = 50


def sensitivity_curve(estimator: Choice, data: Source, **options: Any) -> pd.DataFrame:
    """The fit at each value of the one option that is given as a list, as in `overlap=[0, 0.2]`.

    The table has the option, the columns of `mrjax.fit`, and the derivatives of the estimate and
    its standard error in the option, `slope` and `se_slope`. Real values run as one program.
    Counts, names and flags each compile their own, and have no slopes.
    """
    lists = [name for name, value in options.items() if name != "key" and np.ndim(value) == 1]
    if len(lists) != 1:
        raise InputError(
            "Give exactly one option as a list of values, as in overlap=[0, 0.1, 0.2]. "
            "Fix any other option that is an array with functools.partial."
        )
    name, given = lists[0], options.pop(lists[0])
    if not 0 < len(given) <= _MAX_VALUES:
        raise InputError(f"{name} needs from 1 to {_MAX_VALUES:,} values; got {len(given):,}.")
    subject = Subject(estimator, data, options)
    values = _checked(subject, name, given if isinstance(given, Sequence) else given.tolist())

    rows = slopes = None
    if name != "n" and all(isinstance(value, float) for value in values):
        subject.check(**{name: values[0]})
        traced, static = subject.split_options()
        arguments = (subject.function, static, name, subject.fields, traced, np.array(values))
        with contextlib.suppress(TypeError):  # the function needs the value itself, as to branch
            rows, slopes = map(np.asarray, _sweep(*arguments))
    if rows is None or slopes is None:
        if len(values) > _MAX_PROGRAMS:
            raise InputError(f"Each value of {name} compiles anew: give at most {_MAX_PROGRAMS}.")
        each = (Subject(estimator, data, options | {name: value}) for value in values)
        rows = np.array([one.attempt() for one in each])
        slopes = np.full_like(rows, np.nan)

    table = Fits(*rows.T).to_frame()
    table.insert(0, f"{name}_option" if name in table else name, values)
    slope, se_slope = np.where(np.isnan(rows), np.nan, slopes).T[:2]
    return table.assign(slope=slope, se_slope=se_slope)


def _checked(subject: Subject, name: str, values: Sequence[Any]) -> list[Any]:
    """Each value as its annotation allows; without one, as floats if it or the default is one."""
    parameter = inspect.signature(subject.function).parameters.get(name)
    annotation, default = (parameter.annotation, parameter.default) if parameter else (None, None)
    values = [checked(name, annotation, value) for value in values]
    is_real = annotation is float or any(isinstance(value, float) for value in (default, *values))
    if is_real and all(isinstance(value, Real) for value in values):
        return list(map(float, values))
    return values


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _sweep(
    function: Estimator, static: Static, name: str, fields: Any, traced: Any, values: Array
) -> tuple[Array, Array]:
    def numbers(value: Array) -> Array:
        options = traced | dict(static) | {name: value}
        return summary(function, options, 0.95, SummaryData(**fields))

    return sweep(numbers, values)
