"""What a reader needs to repeat a study: its inputs, its software and the flow of variants."""

import hashlib
import os
import platform
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from mrjax.core.checks import ExclusionWarning
from mrjax.core.multi_contract import OverlapWarning
from mrjax.gwas.fates import DataWarning, Fate
from mrjax.gwas.instruments import Instruments
from mrjax.gwas.panel import Panel
from mrjax.gwas.reading import Gwas, GwasFacts, Source

FORMAT_VERSION = 1

_NOT_RECORDED = ("name", "notes", "assumption")
_PACKAGES = ("mrjax", "jax", "jaxlib", "numpy", "pandas", "pyarrow", "scipy", "bed-reader")


def versions() -> dict[str, str]:
    installed = {
        name: package.version for name in _PACKAGES for package in metadata.distributions(name=name)
    }
    return installed | {"python": platform.python_version()}


def input_files(chosen: Instruments) -> tuple[Path, ...]:
    paths = paths_among(gwas.source for gwas in chosen.sources.values())
    return (*paths, *(chosen.panel.files if chosen.panel else ()))


def paths_among(sources: Iterable[Source]) -> tuple[Path, ...]:
    return tuple(Path(one).expanduser() for one in sources if not isinstance(one, pd.DataFrame))


def describe_inputs(chosen: Instruments) -> dict[str, Any]:
    used = chosen.variants[chosen.variants["mr_keep"]]
    panel = {"ld": describe_panel(chosen.panel)} if chosen.panel else {}
    return describe_sources(chosen.sources, chosen.facts, used) | panel


def describe_sources(
    sources: Mapping[str, Gwas], facts: Mapping[str, GwasFacts], used: pd.DataFrame
) -> dict[str, Any]:
    """Files go by their names alone, so that a shared report shows none of the user's folders."""
    inputs: dict[str, Any] = {}
    for role, gwas in sources.items():
        sizes = used.get(f"samplesize.{role}", pd.Series(dtype=float)).dropna()
        inputs[role] = (
            fingerprint(gwas.source)
            | {name: fact for name, fact in vars(facts[role]).items() if name not in _NOT_RECORDED}
            | {"median_n": float(sizes.median()) if len(sizes) else None}
        )
    return inputs


def describe_panel(panel: Panel) -> dict[str, Any]:
    files = list(map(fingerprint, panel.files))
    return {"files": files, "founders": panel.people, "variants": len(panel.positions)}


@contextmanager
def noting(notes: list[str]) -> Iterator[None]:
    """Add the block's warnings to `notes`, in place of showing them."""
    with warnings.catch_warnings(record=True) as caught:
        for category in (ExclusionWarning, DataWarning, OverlapWarning):
            warnings.simplefilter("always", category)
        yield
    notes += [str(warning.message) for warning in caught]


def without_folders(notes: list[str], files: tuple[Path, ...]) -> list[str]:
    """A note names a file as the user did, perhaps from `~`."""
    home = os.path.expanduser("~")  # noqa: PTH111  (Path.home raises for a user without one)
    folders = {f"{file.parent}{os.sep}" for file in files}
    folders |= {folder.replace(home, "~", 1) for folder in folders}
    for folder in sorted(folders, key=len, reverse=True):
        notes = [note.replace(folder, "") if len(folder) > 2 else note for note in notes]
    return notes


def flow(variants: pd.DataFrame) -> dict[str, int]:
    """The number of candidates, then the number with each later fate that occurs."""
    counts = variants["fate"].value_counts().drop(Fate.NOT_SIGNIFICANT.value, errors="ignore")
    fates = {fate.value: int(counts[fate.value]) for fate in Fate if fate.value in counts}
    return {"candidates": sum(fates.values()), **fates}


def fingerprint(source: str | os.PathLike[str] | pd.DataFrame) -> dict[str, Any]:
    if isinstance(source, pd.DataFrame):
        rows = pd.util.hash_pandas_object(source, index=False).to_numpy().tobytes()
        content = repr(list(source.columns)).encode() + rows
        return {"file": None, "bytes": None, "sha256": hashlib.sha256(content).hexdigest()}
    path = Path(source).expanduser()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"file": path.name, "bytes": path.stat().st_size, "sha256": digest}
