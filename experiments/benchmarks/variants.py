"""Options and diagnostics that the registry lacks, and the two methods with their own targets."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import mrjax as mr
from experiments.benchmarks import measure
from experiments.benchmarks.data import simulate
from experiments.benchmarks.ratios import Row


class Task(NamedTuple):
    title: str
    peer: str
    method: Callable
    sets: int = 2000
    snps: int = 100
    targets: tuple[int, int] = (2, 20)  # for one data set, and in a batch


_MR = "MendelianRandomization"
_COLOC = partial(mr.coloc, exposure_sd=1.0, binary_outcome=True)
TASKS = {
    "mrmix": Task("MRMix", "MRMix", mr.mrmix, 20, 160, (100, 100)),
    "presso": Task("MR-PRESSO, 1,000 draws", "MRPRESSO", mr.presso, 100, 25, (2000, 2000)),
    "radial_ivw": Task(
        "Radial IVW, exact weights", "RadialMR", partial(mr.radial_ivw, weights="exact"), 8
    ),
    "influence": Task("Cook's distance", "stats", mr.snp_influence),
    "penalised_ivw": Task("IVW, penalised weights", _MR, partial(mr.ivw, penalised=True)),
    "penalised_egger": Task("Egger, penalised weights", _MR, partial(mr.egger, penalised=True)),
    "coloc": Task("Colocalisation", "coloc", _COLOC, snps=1000),
    "fieller": Task("pIVW, Fieller's set", _MR, partial(mr.pivw, fieller=True), 100),
}


@cache
def peer_time(name: str) -> float | None:
    task = TASKS[name]
    return measure.method_seconds(name, task.peer, [simulate(task.snps)], limit=300)[0]


def row(name: str, *, batched: bool) -> Row:
    task = TASKS[name]
    data = simulate(task.snps, task.sets if batched else None)
    first, warm = measure.first_and_warm(lambda: task.method(data), budget=0.2)
    work = f"{task.title}, {task.snps:,} SNPs" + batched * f", per data set of {task.sets:,}"
    warm /= task.sets if batched else 1
    return Row(work, task.peer, task.targets[batched], first, warm, peer_time(name))


def jobs() -> Iterator[tuple[str, Callable[[], Row]]]:
    for name in TASKS:
        for batched in (False, True):
            yield "variants", partial(row, name, batched=batched)
