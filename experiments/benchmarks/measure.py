"""Timing mrjax and the R packages."""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import mrjax as mr

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
PEER_SCRIPT = Path(__file__).with_name("peers.R")
_COLUMNS = ("beta.exposure", "se.exposure", "beta.outcome", "se.outcome")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def duration(seconds: float) -> str:
    scale, unit = next((s, u) for s, u in [(1, "s"), (1e-3, "ms"), (0, "µs")] if seconds >= s)
    return f"{float(f'{seconds / (scale or 1e-6):.3g}'):g} {unit}"


def times(ratio: float) -> str:
    return f"{ratio:,.{1 if ratio < 100 else 0}f}x"


def first_and_warm(work: Callable[[], object], budget: float = 2.0) -> tuple[float, float]:
    """The first call, and the median of as many more as fit in `budget` seconds (3 to 50)."""
    first, warm = seconds(work), [seconds(work)]
    warm += [seconds(work) for _ in range(int(np.clip(budget / warm[0], 2, 49)))]
    return first, statistics.median(warm)


def peak_bytes() -> float:
    """The most memory that this process has used, on its accelerator if it has one."""
    unit = 1 if sys.platform == "darwin" else 1024
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", host)


def command(words: Sequence[object], **environment: str) -> str:
    environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # a child shares the accelerator
    done = subprocess.run(
        list(map(str, words)), env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{words[0]} failed:\n{done.stderr}")
    return done.stdout


def r_seconds(script: Path, *arguments: object) -> float:
    """The time that an R script prints last."""
    return float(command(["Rscript", script, *arguments]).split()[-1])


@cache
def has_peer(package: str) -> bool:
    probe = f"cat(nzchar(system.file(package = '{package}')))"
    return shutil.which("Rscript") is not None and command(["Rscript", "-e", probe]) == "TRUE"


def peer_seconds(task: str, data: mr.SummaryData, repeats: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = write_table(data, Path(folder))
        return r_seconds(PEER_SCRIPT, task, path, CORES, repeats)


def method_seconds(
    task: str, package: str | None, data_sets: Sequence[mr.SummaryData | mr.MultiData], limit: float
) -> list[float | None]:
    """A task of methods.R on each data set: inf beyond `limit`, NaN if it fails, None if absent."""
    if package is None or not has_peer(package):
        return [None] * len(data_sets)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.csv") for number in range(len(data_sets))]
        for data, path in zip(data_sets, paths, strict=True):
            data.to_frame().to_csv(path, index=False)
        words = ["Rscript", PEER_SCRIPT.with_name("methods.R"), task, package, CORES, limit, *paths]
        return [float(word) for word in command(words).split()]


def write_table(data: mr.SummaryData, folder: Path) -> Path:
    """One data set or a batch as a long table, with a column `set`."""
    table = pd.DataFrame(dict(zip(_COLUMNS, map(np.ravel, data.effects), strict=True)))
    table["set"] = table.index // data.shape[-1]
    table["SNP"] = [f"s{row}" for row in table.index % data.shape[-1]]
    table["n"] = float(np.min(data.n_exposure))
    table.to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"
