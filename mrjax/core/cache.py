"""Shortening first calls: quicker compilation, and programs that are kept between processes."""

import contextlib
import functools
import hashlib
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache
from jax.extend.core import get_opaque_trace_state

_traces: Path | None = None

with jax.core.eval_context():
    _UNTRACED = get_opaque_trace_state()


def quick_jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit`, with XLA's older CPU emitters while it has them: they compile a third faster."""
    nested = jax.jit(function, **options)
    if jax.__version_info__ >= (0, 11):
        return nested
    # JAX takes compiler options only for the outermost program.
    outermost = jax.jit(
        function, compiler_options={"xla_cpu_use_fusion_emitters": False}, **options
    )
    return lambda *given: (outermost if _is_untraced() else nested)(*given)


def _is_untraced() -> bool:
    """The state cannot be pickled, so it must stay out of estimators that go to a cluster."""
    return bool(get_opaque_trace_state() == _UNTRACED)


def enable_cache(directory: str | os.PathLike[str] | None = None) -> Path:
    """Keep programs on disk, so that later processes need not compile them. Returns the folder.

    The default is the folder that JAX is already set to use, or else `mrjax` in the user's cache
    folder. It holds programs, never data, and may be deleted at any time. Keep it where only you
    can write: JAX runs what it finds there.
    """
    global _traces
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(directory or jax.config.values["jax_compilation_cache_dir"] or home / "mrjax")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "traces").mkdir(exist_ok=True)
    _traces = folder / "traces"
    compilation_cache.reset_cache()
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return folder


def persistent(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """`jax.jit(function)`, whose traces are also kept once `enable_cache` has been called.

    JAX's own cache saves compilation but not tracing, which is half of a short run. `function` must
    be mrjax's own code, the only one called `name`, and take and return plain containers of arrays.
    """
    jitted = quick_jit(function)
    loaded: dict[str, Callable[..., Any]] = {}

    def call(*arguments: Any) -> Any:
        if _traces is None:
            return jitted(*arguments)
        types = repr(jax.tree.map(jax.typeof, arguments))
        if types not in loaded:
            setting = (types, _source_digest(), jax.default_backend(), jax.config.values)
            path = _traces / f"{name}-{hashlib.sha256(repr(setting).encode()).hexdigest()}"
            stored = _read(path)
            if stored is None:
                stored = bytes(jax.export.export(jax.jit(function))(*arguments).serialize())
                _write(path, stored)
            program = jax.export.deserialize(bytearray(stored)).call
            loaded[types] = quick_jit(program)
        return loaded[types](*arguments)

    return call


@functools.cache
def _source_digest() -> str:
    """Changes with any change to mrjax or to JAX's version, so that no stale trace is used."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return jax.__version__ + hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


def _read(path: Path) -> bytes | None:
    """What `_write` stored, or None if it is absent or damaged."""
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return content[32:]
    return None


def _write(path: Path, content: bytes) -> None:
    with contextlib.suppress(OSError):  # a full or read-only cache only costs time
        draft = path.with_name(uuid.uuid4().hex)
        draft.write_bytes(hashlib.sha256(content).digest() + content)
        draft.replace(path)
