"""Individual-level IV beside R's `lm`, on every core."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import mrjax as mr
from experiments import heterogeneous_samples as designs
from experiments.benchmarks import measure
from experiments.benchmarks.ratios import Row

SCRIPT = Path(__file__).with_name("individual.R")
PEOPLE, INSTRUMENTS = 10_000, 30
PEER_SETS = 4


def peer_seconds(task: str, write: Callable[[Path], Path]) -> float | None:
    if not measure.has_peer("stats"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        return measure.r_seconds(SCRIPT, task, write(Path(folder)), measure.CORES, 20)


def timed(work: Callable[[], mr.Estimate], sets: int | None) -> tuple[float, float]:
    first, warm = measure.first_and_warm(work, budget=0.5)
    return first, warm / (sets or 1)


def samples(name: str, shape: tuple[int, ...], snps: int) -> list[mr.Sample]:
    rng = np.random.default_rng(0)
    tables = [rng.integers(3, size=(*shape, snps), dtype="i1") for _ in range(1 + (name != "tsls"))]
    return [designs.people(rng, z, 0.1 * z.sum(axis=-1)) for z in tables]


def individual(name: str, sets: int | None, target: int) -> Row:
    def write(folder: Path) -> Path:
        tables = [
            pd.DataFrame(np.asarray(one.genotypes))
            .add_prefix("z")
            .assign(x=one.exposure, y=one.outcome, set=number)
            for number in range(PEER_SETS if sets else 1)
            for one in samples(name, (PEOPLE,), INSTRUMENTS)
        ]
        pd.concat(tables).to_csv(folder / "people.csv", index=False)
        return folder / "people.csv"

    data = samples(name, (sets, PEOPLE) if sets else (PEOPLE,), INSTRUMENTS)
    times = timed(partial(getattr(mr, name), *data), sets)
    work = f"{name}, {PEOPLE:,} people, {INSTRUMENTS} SNPs"
    work += f", per data set of {sets:,}" if sets else ""
    return Row(work, "R's lm", target, *times, peer_seconds(name, write))


def jobs() -> Iterator[tuple[str, Callable[[], Row]]]:
    for name in ("tsls", "two_sample_gmm"):
        yield "individual", partial(individual, name, None, 2)
        yield "individual", partial(individual, name, 100, 20)
