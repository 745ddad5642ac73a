"""Errors that say how to mend a user's function that JAX cannot trace."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import jax

from mrjax.core.checks import InputError

_REMEDIES: dict[type[Exception], str] = {
    jax.errors.TracerArrayConversionError: (
        "it passes an array to NumPy, SciPy or pandas. Use jax.numpy and jax.scipy instead, as in "
        "jnp.sqrt for np.sqrt."
    ),
    jax.errors.TracerBoolConversionError: (
        "it branches on a value, with if, and, or, min or max. Use jnp.where(condition, a, b), "
        "& and |, or jnp.minimum and jnp.maximum."
    ),
    jax.errors.NonConcreteBooleanIndexError: (
        "it selects rows by a condition. Keep every row, and use jnp.where(condition, value, 0)."
    ),
    jax.errors.TracerIntegerConversionError: (
        "it uses a value as a Python index or count. Work on whole arrays with jax.numpy."
    ),
    jax.errors.ConcretizationTypeError: (
        "it asks for a value as a Python number, with float(), int(), .item() or the math module. "
        "Leave it an array, and use jax.numpy, as in jnp.log for math.log."
    ),
}


@contextmanager
def tracing(what: str) -> Iterator[None]:
    """Around a call of the user's function, which `what` names."""
    try:
        yield
    except (TypeError, IndexError, ValueError) as error:
        if isinstance(error, InputError) or (remedy := _remedy(error)) is None:
            raise
        raise InputError(f"JAX cannot trace {what}{_place(error)}: {remedy}") from error


def _remedy(error: BaseException) -> str | None:
    for kind, remedy in _REMEDIES.items():
        if isinstance(error, kind):
            return remedy
    if "immutable" in str(error):
        return "it assigns into an array. Use jnp.where(condition, new, old) or x.at[i].set(new)."
    return None if error.__cause__ is None else _remedy(error.__cause__)


def _place(error: Exception) -> str:
    """The last line of the user's own code that ran."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if "site-packages" not in Path(frame.filename).parts]
    return f" (line {own[-1].lineno}{own[-1].line and ': '}{own[-1].line})" if own else ""
