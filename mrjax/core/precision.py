"""Working in float64 on data of any precision."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp

from mrjax.core.batching import is_real
from mrjax.core.data import SummaryData

Tree = TypeVar("Tree")


def in_precision(tree: Tree, precision: Any) -> Tree:
    """`tree` with its real leaves cast; counts, flags and statuses stay as they are."""
    return cast(Tree, jax.tree.map(lambda x: x.astype(precision) if is_real(x) else x, tree))


def in_double_precision(fit: Callable[[SummaryData], Tree], data: SummaryData) -> Tree:
    """`fit(data)` worked in float64, with its results in the precision of the data."""
    return in_precision(fit(in_precision(data, jnp.float64)), data.beta_exposure.dtype)
