"""The estimator contract for several exposures."""

import warnings
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from mrjax.core.batching import differentiable_if
from mrjax.core.checks import InputError, listed
from mrjax.core.contract import Method, conclude, published, require_x64
from mrjax.core.data import is_traced
from mrjax.core.estimate import Status, first_failure
from mrjax.core.gram import MAX_INFLATION, regress
from mrjax.core.multi import MultiData
from mrjax.core.options import Options, bind_options
from mrjax.core.precision import in_precision

# The correlation of the errors: of the exposures, or of the exposures and then the outcome.
Correlation = Any

NO_OVERLAP = (
    "No overlap was given, so conditional F and Q_A take the exposures to come from separate "
    "samples. If they share one, give their correlation."
)


class OverlapWarning(UserWarning):
    """Some traits' errors were taken to be uncorrelated, for want of their correlation."""


def mv_estimator(
    *,
    spare_snps: int | None,
    needs_errors: bool = False,
    prepare: Callable[[MultiData, dict[str, Any]], dict[str, Any]] | None = None,
) -> Callable[[Method], Method]:
    """`estimator` for a `MultiData`.

    The method needs exposures that are not collinear and `spare_snps` more SNPs than exposures,
    unless that is None. Concrete data that fall short get an error that names the exposures, and
    others a status. `prepare(data, options)` may check and replace options while names are known.

    The method sees effects of 0 and standard errors of 1 in masked rows. It always works in
    float64, which correlated exposures need; the result has the precision of the data.
    """

    def decorate(method: Method) -> Method:
        def receive(data: MultiData, **options: Any) -> tuple[MultiData, Options]:
            _require(data, method.__name__, needs_errors)
            options = bind_options(method, options)
            if options.get("overlap") is not None:
                options["overlap"] = as_overlap(options["overlap"], data)
            options |= prepare(data, options) if prepare else {}
            if spare_snps is not None and len(data.shape) == 1 and not is_traced(data):
                check_identified(data, spare_snps, method.__name__)
            return data.unnamed(), options

        def fit(data: MultiData, traced: Options, static: Options) -> Any:
            clean, status = _admit(data, spare_snps)
            options = differentiable_if(status == Status.OK, traced) | static
            result = conclude(method(clean, **options), data.n_snps, status)
            return in_precision(result, data.beta_outcome.dtype)

        return published(method, receive, fit)

    return decorate


def check_identified(data: MultiData, spare_snps: int, caller: str) -> None:
    """Refuse too few SNPs, or collinear exposures, by name."""
    rows = np.ones(data.shape, bool) if data.mask is None else np.asarray(data.mask)
    x = np.asarray(data.beta_exposure, float)[rows] / np.asarray(data.se_outcome)[rows, None]
    if len(x) < data.n_exposures + spare_snps:
        raise InputError(
            f"{caller} needs at least {data.n_exposures + spare_snps} SNPs for "
            f"{data.n_exposures} exposures ({listed(data.labels)}), but has {len(x)}. "
            "Use fewer exposures, or rank them with mv_bma."
        )
    length = np.linalg.norm(x, axis=0)
    if not np.isfinite(length).all():
        return  # not a matter of rank: the status says so
    if not length.all():
        absent = [label for label, own in zip(data.labels, length, strict=True) if not own]
        raise InputError(f"Every SNP has an effect of 0 on {listed(absent)}. Leave it out.")
    values, vectors = np.linalg.eigh(x.T @ x / np.outer(length, length))
    inflation = vectors**2 @ (1 / np.maximum(values, np.finfo(float).eps))
    if collinear := [data.labels[place] for place in np.flatnonzero(inflation >= MAX_INFLATION)]:
        raise InputError(
            f"These exposures are collinear across the SNPs: {listed(collinear)}. Their direct "
            "effects cannot be told apart: leave out the redundant ones, or rank them with mv_bma."
        )


def as_overlap(overlap: Correlation, data: MultiData) -> Any:
    """The correlation of the errors, with the outcome last. A DataFrame goes by its labels."""
    count = data.n_exposures
    if isinstance(overlap, pd.DataFrame):
        overlap = _by_name(overlap, data.labels)
    xp: Any = jnp if is_traced(overlap) else np
    try:
        matrix = xp.asarray(overlap, float)
    except (TypeError, ValueError):
        raise InputError("overlap must be a matrix of numbers.") from None
    if matrix.ndim == 0 and count == 1:
        matrix = xp.where(np.eye(2, dtype=bool), 1, matrix)
    if matrix.shape == (count, count):
        matrix = xp.pad(matrix, (0, 1)) + np.diag(np.arange(count + 1) == count)
    if matrix.shape != (count + 1, count + 1):
        raise InputError(
            f"overlap must be {count} x {count} for the exposures, or {count + 1} x {count + 1} "
            f"with the outcome last; got shape {matrix.shape}."
        )
    if not is_traced(matrix):
        _check_correlation(matrix)
    return matrix


def _check_correlation(matrix: Any) -> None:
    if not (np.allclose(matrix, matrix.T, atol=1e-6) and np.allclose(np.diag(matrix), 1)):
        raise InputError("overlap must be a correlation matrix: symmetric, with 1 on its diagonal.")
    if not (least := np.linalg.eigvalsh(matrix)[0]) > 0:
        raise InputError(
            f"overlap must be positive definite, but has the eigenvalue {least:.2g}. "
            "Remove duplicates, or shrink it a little towards the identity."
        )


def warn_without_overlap(data: MultiData, options: dict[str, Any]) -> dict[str, Any]:
    if options["overlap"] is None and data.n_exposures > 1:
        warnings.warn(NO_OVERLAP, OverlapWarning, stacklevel=4)
    return {}


def _by_name(table: pd.DataFrame, labels: tuple[str, ...]) -> Any:
    """Rows are in the order of the columns, unless they have the same labels."""
    table = table.select_dtypes("number").rename(index=_trimmed, columns=_trimmed)
    columns = list(table.columns)
    if set(table.index) == set(columns):
        table = table.loc[columns]
    if missing := [label for label in labels if label not in columns]:
        raise InputError(f"overlap has no column of numbers for {listed(missing)}.")
    if len(table) != len(columns):
        raise InputError(f"overlap has {len(table)} rows but {len(columns)} columns of numbers.")
    others = [column for column in columns if column not in labels]
    outcome = [column for column in others if column.lower() == "outcome"][:1]
    if others and not outcome:
        warnings.warn(
            f"overlap's columns for {listed(others, 10)} were not used. If one is the outcome's, "
            "call it 'outcome'.",
            OverlapWarning,
            stacklevel=5,
        )
    places = [columns.index(label) for label in (*labels, *outcome)]
    return table.to_numpy()[np.ix_(places, places)]


def _trimmed(label: object) -> str:
    return str(label).strip()


def _require(data: MultiData, caller: str, needs_errors: bool) -> None:
    if not isinstance(data, MultiData):
        raise InputError(
            f"{caller} takes a MultiData, not a {type(data).__name__}. "
            "For a table, use MultiData.from_frame(table) or mrjax.mv_fit(table)."
        )
    require_x64()
    if needs_errors and data.se_exposure is None:
        raise InputError(f"{caller} needs the exposures' standard errors (se.exposure.NAME).")


def _admit(data: MultiData, spare_snps: int | None) -> tuple[MultiData, Array]:
    def cleaned(mask: Array) -> MultiData:
        def own(values: Array | None, filler: float) -> Array | None:
            if values is None:
                return None
            kept = mask[:, None] if values.ndim > 1 else mask
            return jnp.where(kept, values, filler).astype(float)

        exposures = own(data.beta_exposure, 0), own(data.se_exposure, 1)
        outcome = own(data.beta_outcome, 0), own(data.se_outcome, 1)
        sizes = own(data.n_exposure, jnp.nan), own(data.n_outcome, jnp.nan)
        return MultiData.tree_unflatten(None, (*exposures, *outcome, *sizes, mask))

    given = cleaned(data.included)
    errors = [se for se in (given.se_exposure, given.se_outcome) if se is not None]
    sizes = [n for n in (given.n_exposure, given.n_outcome) if n is not None]
    sound = [jnp.isfinite(values) for values in (given.beta_exposure, given.beta_outcome, *errors)]
    sound += [se > 0 for se in errors] + [~((n <= 1) | jnp.isinf(n)) for n in sizes]
    status = Status.INVALID_INPUT.unless(jnp.stack([fine.all() for fine in sound]).all())
    if spare_snps is not None:
        status = first_failure(
            status,
            Status.TOO_FEW_SNPS.unless(data.n_snps >= data.n_exposures + spare_snps),
            Status.NOT_IDENTIFIED.unless(regress(*given.weighted).identified),
        )
    return cleaned(data.included & (status == Status.OK)), status
