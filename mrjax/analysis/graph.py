"""A causal graph of several traits from their tables of associations."""

import warnings
from dataclasses import dataclass, field
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from mrjax.core.checks import ExclusionWarning, InputError, check_size, check_values, name_rows
from mrjax.core.data import is_traced, standard_size
from mrjax.core.display import Tabular
from mrjax.core.estimate import NUMBERS, Estimate, in_words
from mrjax.core.options import Count, Level, Share, checked
from mrjax.core.resampling import Key, as_key
from mrjax.estimators.direction.graph import Traits, fit_graph
from mrjax.estimators.direction.instruments import is_significant

_MAX_TRAITS = 50
_MAX_R2 = 0.1  # between instruments of one trait
_MAX_DRAWN = 2 * 10**8  # SNPs × traits × perturbations


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Graph(Tabular):
    """Effects among several traits; entry [i, k] is that of trait i on trait k. A pytree."""

    total: Estimate[None]
    direct: Estimate[None]  # not through any other of the traits
    effective_tests: Array
    discarded: Array  # perturbations whose feedback loops would diverge
    threshold: Array  # level/effective_tests
    traits: tuple[str, ...] = field(metadata={"static": True})

    def to_frame(self) -> pd.DataFrame:
        """A row for each direct and each total effect; `significant` means p < `threshold`."""
        if jnp.ndim(self.threshold):
            raise InputError("to_frame takes one graph; for a batch, use total and direct.")
        edges = np.nonzero(~np.eye(len(self.traits), dtype=bool))
        causes, effects = (np.array(self.traits)[ends] for ends in edges)
        tables = [
            {"effect": kind, "exposure": causes, "outcome": effects, "n_snps": fit.n_snps[edges]}
            | {name: values[edges] for name, values in zip(NUMBERS, fit.numbers(), strict=True)}
            | {"significant": fit.p_value[edges] < self.threshold}
            | {"status": in_words(fit.status)[edges]}
            for kind, fit in (("direct", self.direct), ("total", self.total))
        ]
        return pd.concat(map(pd.DataFrame, jax.device_get(tables)), ignore_index=True)[
            list(tables[0])
        ]

    def _caption(self) -> str:
        return f"threshold {self.threshold:.3g}; {self.discarded} draws discarded"

    def __repr__(self) -> str:
        if is_traced(self) or jnp.ndim(self.threshold):
            return f"Graph(traits={self.traits})"
        return f"{self.to_frame()}\n{self._caption()}"


def graph_cml(
    beta: Any,
    se: Any,
    n: Any,
    *,
    correlation: Any = None,
    ld: Any = None,
    instruments: Any = None,
    p_threshold: float = 5e-8,
    perturbations: int = 200,
    level: float = 0.05,
    key: Key = None,
) -> Graph:
    """Total and direct effects among traits, by cML for each ordered pair (Lin, Xue and Pan 2023).

    `beta` and `se` have a row for each SNP and a column for each trait, for the same alleles; `n`
    is one sample size, one for each trait, or one for each cell. `correlation` is that of the
    traits' errors, where samples overlap. A trait's instruments are the SNPs with p < `p_threshold`
    or those flagged in `instruments`, and are screened in each pair. They must be independent; `ld`
    holds the signed correlations of all the SNPs, if those of different traits are not.

    Estimates are means over joint perturbations of all the data, and their errors are the SDs.
    Assumes linear effects, stable feedback, and cML's plurality for every pair.
    """
    draws = checked("perturbations", Annotated[int, Count(2, 10_000)], perturbations)
    level, p_threshold = checked("level", Level, level), checked("p_threshold", Share, p_threshold)
    if np.ndim(beta) != 2 or not 2 <= np.shape(beta)[1] <= _MAX_TRAITS:
        raise InputError(
            f"beta needs a row for each SNP and from 2 to {_MAX_TRAITS} traits' columns."
        )
    snps, count = shape = np.shape(beta)
    check_size(snps)
    if snps * count * draws > _MAX_DRAWN:
        raise InputError(
            "There are too many SNPs: keep only those that are instruments of a trait."
        )
    is_table = isinstance(beta, pd.DataFrame)
    rows, columns = (beta.index, beta.columns) if is_table else (None, None)
    names = tuple(map(str, range(count) if columns is None else columns))

    traits = Traits(
        _aligned("beta", beta, (rows, columns), [shape]),
        _aligned("se", se, (rows, columns), [shape]),
        jnp.broadcast_to(_aligned("n", n, (rows, columns), [shape, (count,), ()]), shape),
    )
    if not is_traced(traits):
        _check(traits, names, None if rows is None else list(map(str, rows)))
    if instruments is None:
        chosen = is_significant(traits.beta, traits.se, p_threshold)
    else:
        flags = _aligned("instruments", instruments, (rows, columns), [shape])
        if not is_traced(flags) and not np.isin(flags, (0, 1)).all():
            raise InputError("instruments must hold true or false for each SNP and trait.")
        chosen = flags > 0
    between_traits = (
        jnp.eye(count)
        if correlation is None
        else _correlations("correlation", correlation, columns, count)
    )
    ld_root = None if ld is None else _ld_root(_correlations("ld", ld, rows, snps), chosen, names)
    size = snps if is_traced(chosen) else min(snps, standard_size(int(chosen.sum(axis=0).max())))

    edges = fit_graph(traits, chosen, between_traits, ld_root, as_key(key), draws, size)
    return Graph(**edges._asdict(), threshold=level / edges.effective_tests, traits=names)


def _aligned(name: str, values: Any, axes: tuple[Any, Any], shapes: list[tuple[int, ...]]) -> Array:
    """`values` as an array. Where it and `beta` both have labels, they decide the order."""
    values = pd.Series(values) if isinstance(values, dict) else values
    if hasattr(values, "axes"):
        for axis, labels in enumerate(axes[-values.ndim :]):
            own = values.axes[axis]
            if labels is not None and (own.has_duplicates or set(own) != set(labels)):
                raise InputError(f"{name} needs the labels that beta has, once each.")
            values = values if labels is None else values.take(own.get_indexer(labels), axis)
    try:
        values = values.to_numpy(float, na_value=np.nan) if hasattr(values, "axes") else values
        array = jnp.asarray(values if is_traced(values) else np.asarray(values, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if array.shape not in shapes:
        raise InputError(
            f"{name} must have shape {' or '.join(map(str, shapes))}, not {array.shape}."
        )
    return array


def _check(traits: Traits, names: tuple[str, ...], labels: list[str] | None) -> None:
    for name, beta, se, n in zip(names, *(np.asarray(part).T for part in traits), strict=True):
        fields = {"beta_exposure": beta, "se_exposure": se, "n_exposure": n}
        titles = dict(zip(fields, (f"{part} of {name}" for part in Traits._fields), strict=True))
        missing = np.isnan(beta + se)
        check_values(fields, ~missing, titles, labels)
        if np.isnan(n).all():
            raise InputError(f"The sample size of {name} is missing.")
        if missing.any():
            message = (
                f"Pairs with {name} leave out {name_rows(missing, labels)}: a value is missing."
            )
            warnings.warn(message, ExclusionWarning, stacklevel=3)


def _correlations(name: str, values: Any, labels: Any, size: int) -> Array:
    matrix = _aligned(name, values, (labels, labels), [(size, size)])
    if not is_traced(matrix):
        is_shaped = np.allclose(matrix, matrix.T, atol=1e-6) and np.allclose(np.diag(matrix), 1)
        least = -0.01 if name == "ld" else 1e-6  # a panel's LD is often singular, and rounded
        if not is_shaped or np.linalg.eigvalsh(matrix)[0] < least:
            raise InputError(
                f"{name} must be symmetric and positive definite, with a diagonal of 1."
            )
    return matrix


def _ld_root(ld: Array, instruments: Array, names: tuple[str, ...]) -> Array:
    if not is_traced((ld, instruments)):
        for name, own in zip(names, np.asarray(instruments).T, strict=True):
            if (r2 := np.triu(np.asarray(ld)[np.ix_(own, own)] ** 2, 1).max(initial=0)) > _MAX_R2:
                raise InputError(
                    f"Instruments of {name} are in LD (r² = {r2:.2f}). "
                    "Flag an independent set for each trait in instruments."
                )
    values, vectors = jnp.linalg.eigh(ld)
    return jnp.asarray(vectors * jnp.sqrt(jnp.maximum(values, 0))[None, :] @ vectors.T)
