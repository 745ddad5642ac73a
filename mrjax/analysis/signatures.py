"""Short digests of inputs and methods, by which a resumed job knows that they are the same."""

import functools
import hashlib
import inspect
import os
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from enum import Enum
from numbers import Number
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from mrjax.analysis.record import fingerprint

_LARGEST_HASHED = 2**25  # bytes; hashing every GWAS of a scan would be a second reading of them
_DEEPEST = 20
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[1]),
)


def file_signature(path: str | os.PathLike[str]) -> str:
    """A file's content, or a large one's size and time of change."""
    try:
        stat = (path := Path(path).expanduser()).stat()
        if path.is_file() and stat.st_size <= _LARGEST_HASHED:
            return f"sha256 {fingerprint(path)['sha256']}"
    except OSError:
        return "unreadable"
    return f"{stat.st_size} bytes, changed at {stat.st_mtime_ns}" if path.is_file() else "no file"


def signature(value: Any) -> str:
    """Of data, or of a function: its code, its options and the values that it refers to."""
    digest = hashlib.sha256()
    for piece in _pieces(value, {}, 0):
        digest.update(repr(piece).encode() if isinstance(piece, str) else piece)
    return digest.hexdigest()[:32]


def _pieces(value: Any, seen: dict[int, Any], depth: int) -> Iterator[Any]:
    if isinstance(value, str | bytes | Number | Enum | Path | np.generic | None):
        yield repr(value)
    elif isinstance(value, jax.Array | np.ndarray) and value.dtype != object:
        is_key = jax.numpy.issubdtype(value.dtype, jax.dtypes.prng_key)
        yield f"{value.dtype}{value.shape}"
        yield np.ascontiguousarray(jax.random.key_data(value) if is_key else value).data
    elif isinstance(value, pd.DataFrame | pd.Series):
        yield fingerprint(pd.DataFrame(value).reset_index(allow_duplicates=True))["sha256"]
    elif id(value) in seen:
        yield f"the same as number {seen[id(value)][0]}"
    elif depth < _DEEPEST:
        if not isinstance(value, Mapping | list | tuple | pd.Index):
            seen[id(value)] = len(seen), value  # held, so that nothing else gets its id
        yield type(value).__name__
        for part in _parts(value):
            yield from _pieces(part, seen, depth + 1)
        yield "end"


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(signature, value))
    if isinstance(value, list | tuple | range | np.ndarray | pd.Index):
        return list(value)
    if isinstance(value, functools.partial):
        return [value.func, value.args, sorted(value.keywords.items())]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, types.ModuleType | type) or _is_in_a_library(value):
        return [getattr(value, "__module__", None), value.__name__]
    if isinstance(value, types.FunctionType):
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        named = [value.__globals__.get(name) for name in _names(value.__code__)]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, closure, named]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    return [inspect.getattr_static(type(value), "__call__", None), getattr(value, "__dict__", None)]


def _is_in_a_library(value: Any) -> bool:
    """Whether its name says all, as it does not for what a library's factory made."""
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    is_named = getattr(module, str(getattr(value, "__name__", "")), None) is value
    return is_named and (getattr(module, "__file__", None) or "").startswith(_LIBRARIES)


def _names(code: types.CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return [*code.co_names, *(name for own in inner for name in _names(own))]
