"""From an estimate in each direction to a conclusion about each."""

from dataclasses import dataclass, field
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from mrjax.core.data import is_traced
from mrjax.core.display import Tabular
from mrjax.core.estimate import Estimate, Status
from mrjax.estimators.cause.result import Cause

Scale = Literal["effect", "correlation", "steiger"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Bidirectional(Tabular):
    """Exposure on outcome (forward) and outcome on exposure (reverse); a pytree.

    A direction whose `status` is not OK is not estimable. Its `_causal` flag is then false, which
    is no evidence against an effect. `scale` says what the estimates are: θ, κ, or Steiger's
    difference.
    """

    forward: Estimate[Any]
    reverse: Estimate[Any]
    forward_causal: Array
    reverse_causal: Array
    forward_instruments: Array  # a mask over the rows of the data
    reverse_instruments: Array
    scale: Scale = field(metadata={"static": True})

    @property
    def directions(self) -> dict[str, tuple[Estimate[Any], Array]]:
        """Each direction's estimate and flag, by name."""
        return {
            "forward": (self.forward, self.forward_causal),
            "reverse": (self.reverse, self.reverse_causal),
        }

    def to_frame(self) -> pd.DataFrame:
        """The rows of `Estimate.to_frame` for each direction, with its flag as `causal`."""
        parts = {
            name: fit.to_frame().assign(causal=np.ravel(causal))
            for name, (fit, causal) in self.directions.items()
        }
        frame = pd.concat(parts, names=["direction"])
        return frame if np.ndim(self.forward_causal) else frame.droplevel(1)

    def __repr__(self) -> str:
        is_single = not is_traced(self) and jnp.ndim(self.forward_causal) == 0
        lines = [
            f"  {name}: {f'{decision(fit.status, causal)}, ' if is_single else ''}{fit!r}"
            for name, (fit, causal) in self.directions.items()
        ]
        return "\n".join([f"Bidirectional, on the {self.scale} scale", *lines])


def decision(status: Array | int, causal: Array) -> str:
    """One direction's conclusion, in words."""
    if status != Status.OK:
        return "not estimable"
    if jnp.issubdtype(causal.dtype, jnp.floating):
        return f"{float(causal):.0%} of SNPs"
    return "causal" if causal else "no evidence"


def is_causal(fit: Estimate[Any], scale: Scale, level: Array | float) -> Array:
    """The rules of Xue and Pan (2022): the 1 − level interval must exclude 0.

    For κ it must also lie inside (−1, 1), since a slope beyond ±1 is the inverse of an effect the
    other way. For Steiger's difference it must lie above 0. CAUSE decides by its own test.
    """
    if isinstance(fit, Cause):
        return fit.elpd_p_value < level
    low, high = fit.ci(1 - level)
    excludes_zero = (low > 0) | ((high < 0) & (scale != "steiger"))
    return excludes_zero & ((jnp.maximum(-low, high) < 1) | (scale != "correlation"))
