"""MVMR-BMA beside its authors' code: MRJAX_PEERS names a folder with a clone of demo_AMD."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import mrjax as mr
from experiments.benchmarks import measure
from experiments.benchmarks.ratios import Row
from experiments.zuber_2020.simulation import metabolites

CLONES = Path(os.environ.get("MRJAX_PEERS", "peers"))


@cache
def search_in_r() -> float | None:
    if not (CLONES / "demo_AMD").is_dir() or not all(map(measure.has_peer, ["hash", "combinat"])):
        return None
    with tempfile.TemporaryDirectory() as folder:
        metabolites(0).to_frame().to_csv(path := Path(folder, "table.csv"), index=False)
        return measure.r_seconds(Path(__file__).with_suffix(".R"), path, CLONES / "demo_AMD")


def search(steps: int) -> Row:
    first, warm = measure.first_and_warm(partial(mr.mv_bma, metabolites(0), steps=steps), budget=1)
    work = f"MVMR-BMA, 598 SNPs, 46 exposures, per 1,000 of {steps:,} steps"
    return Row(work, "demo_AMD", 200, first, warm * 1000 / steps, search_in_r())


def permutations() -> Row:
    test = partial(mr.mv_bma_permutations, metabolites(0), permutations=199)
    first, warm = measure.seconds(test), measure.seconds(test)
    work = "MVMR-BMA, the same, per permutation of 1,000 steps"
    return Row(work, "demo_AMD", 200, first, warm / 200, search_in_r())


def jobs() -> Iterator[tuple[str, Callable[[], Row]]]:
    yield "bma", partial(search, 1000)
    yield "bma", partial(search, 100_000)
    yield "bma", permutations
