"""An estimator with free parameters, as a function of one vector, and its derivatives in it."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mrjax.analysis.performance import Values
from mrjax.core.checks import InputError
from mrjax.core.contract import estimator
from mrjax.core.data import SummaryData
from mrjax.core.estimate import Estimate
from mrjax.core.options import Count, takes_key
from mrjax.core.resampling import Key, as_key
from mrjax.core.tails import critical_value
from mrjax.core.tracing import tracing
from mrjax.estimators.direction.instruments import on_instruments

_MAX_PARAMETERS = 100_000
_MOST_FOR_FORWARD_MODE = 4


class Tunable(NamedTuple):
    """`function(data, parameters)`, and how its parameters lie in a vector."""

    function: Callable[..., Estimate[Any]]
    structure: Any
    shapes: tuple[tuple[int, ...], ...]
    as_options: bool  # whether the call is function(data, **parameters) instead
    positive: bool  # whether the vector holds their logarithms

    @classmethod
    def of(cls, function: Callable[..., Any], start: Any, positive: bool) -> tuple[Self, Values]:
        """With the vector that stands for the `start`."""
        leaves, structure = jax.tree.flatten(start)
        arrays = [np.asarray(leaf) for leaf in leaves]
        if not arrays or any(array.dtype.kind not in "fiu" for array in arrays):
            raise InputError(
                "parameters must give the starting values: a number, an array, or a pytree of them."
            )
        vector = np.concatenate([array.ravel() for array in arrays]).astype(float)
        if not 0 < len(vector) <= _MAX_PARAMETERS:
            raise InputError(
                f"There may be 1 to {_MAX_PARAMETERS:,} parameters, not {len(vector):,}."
            )
        if not np.isfinite(vector).all() or (positive and vector.min() <= 0):
            raise InputError(f"parameters must be finite{' and positive' if positive else ''}.")
        shapes = tuple(array.shape for array in arrays)
        own = cls(function, structure, shapes, _takes_options(function, start), positive)
        return own, np.log(vector) if positive else vector

    def fit(self, data: SummaryData, vector: Array, key: Key) -> Any:
        parameters = self.parameters(vector)
        random = {"key": as_key(key)} if takes_key(self.function) else {}
        if self.as_options:
            return self.function(data, **parameters, **random)
        return self.function(data, parameters, **random)

    def parameters(self, vector: Any) -> Any:
        xp: Any = np if isinstance(vector, np.ndarray) else jnp
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])
        parts = xp.split(xp.exp(vector) if self.positive else vector, ends[:-1])
        leaves = [part.reshape(shape)[()] for part, shape in zip(parts, self.shapes, strict=True)]
        return jax.tree.unflatten(self.structure, leaves)


def _takes_options(function: Callable[..., Any], start: Any) -> bool:
    """Whether the parameters are named as options of `function`, and not its second argument."""
    signature = inspect.signature(function)
    others = list(signature.parameters.values())[1:]
    if isinstance(start, Mapping) and start.keys() <= {other.name for other in others}:
        for name in start:
            kind = signature.parameters[name].annotation
            if kind in (bool, int) or any(isinstance(rule, Count) for rule in get_args(kind)):
                raise InputError(f"{name} is not a real number, so no gradient can tune it.")
        return True
    if not others or others[0].kind in (others[0].KEYWORD_ONLY, others[0].VAR_KEYWORD):
        raise InputError(
            "The family must be estimator(data, parameters), or else parameters must map some of "
            f"its options to their starting values. Its options: "
            f"{', '.join(other.name for other in others) or 'none'}."
        )
    return False


class Slopes(NamedTuple):
    """One fit, and its derivatives in the vector."""

    beta: Any
    se: Any
    margin: Any  # half the interval's width
    n_snps: Any
    status: Any
    beta_slope: Any
    margin_slope: Any


@estimator(min_snps=1, ld="allowed")
def tuned(
    data: SummaryData,
    *,
    tunable: Any = None,
    vector: Any = None,
    widening: Any = 1.0,
    key: Key = None,
) -> Estimate[Any]:
    """The estimator at one vector, with a Wald interval that is `widening` times its own."""
    with tracing("the estimator"):
        fit = tunable.fit(data, vector.astype(data.beta_exposure.dtype), key)
    if not isinstance(fit, Estimate) or jnp.shape(fit.beta) or jnp.shape(fit.se):
        raise InputError("estimator(data, parameters) must return an Estimate of one effect.")
    return dataclasses.replace(fit, se=fit.se * jnp.asarray(widening, fit.se.dtype), profile=None)


def differentiated(data: SummaryData, *, vector: Array, coverage: Array, **options: Any) -> Slopes:
    """Each data set has derivatives of its own, so that a NaN among them spoils no other's."""

    def ends(vector: Array) -> tuple[Array, tuple[Array, Estimate[Any]]]:
        fit = on_instruments(data, method=tuned, vector=vector, **options)
        both = jnp.stack([fit.beta, fit.se * critical_value(coverage, fit.df)])
        return both, (both[1], fit)

    jacobian = jax.jacfwd if len(vector) <= _MOST_FOR_FORWARD_MODE else jax.jacrev
    slopes, (margin, fit) = jacobian(ends, has_aux=True)(vector)
    return Slopes(fit.beta, fit.se, margin, fit.n_snps, fit.status, *slopes)
