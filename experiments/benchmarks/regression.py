"""The radial, robust and penalised regressions and MR-PRESSO beside their R packages."""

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
TASKS = {
    "presso": Task("MR-PRESSO, 1,000 draws", "MRPRESSO", mr.presso, 100, 25, (2000, 2000)),
    "radial_ivw": Task(
        "Radial IVW, exact weights", "RadialMR", partial(mr.radial_ivw, weights="exact"), 8
    ),
    "radial_egger": Task("Radial Egger", "RadialMR", mr.radial_egger),
    "simex_egger": Task("SIMEX Egger, 1,000 draws", "simex", mr.simex_egger, 40),
    "rucker": Task("Rücker's framework", "TwoSampleMR", mr.rucker),
    "influence": Task("Cook's distance", "stats", mr.snp_influence),
    "robust_ivw": Task("Robust IVW", _MR, mr.robust_ivw, 1000),
    "robust_egger": Task("Robust Egger", _MR, mr.robust_egger, 1000),
    "penalised_ivw": Task("IVW, penalised weights", _MR, partial(mr.ivw, penalised=True)),
    "penalised_egger": Task("Egger, penalised weights", _MR, partial(mr.egger, penalised=True)),
    "pivw": Task("pIVW", _MR, mr.pivw, 20_000),
    "fieller": Task("pIVW, Fieller's set", _MR, partial(mr.pivw, fieller=True), 100),
}


@cache
def peer_times(snps: int) -> dict[str, float]:
    """Seconds for one data set, from one R process, for the tasks whose package is installed."""
    peers = {name: task.peer for name, task in TASKS.items() if task.snps == snps}
    return measure.method_seconds(peers, simulate(snps), limit=300)


def row(name: str, *, batched: bool) -> Row:
    task = TASKS[name]
    data = simulate(task.snps, task.sets if batched else None)
    first, warm = measure.first_and_warm(lambda: task.method(data), budget=0.2)
    work = f"{task.title}, {task.snps} SNPs" + batched * f", per data set of {task.sets:,}"
    warm /= task.sets if batched else 1
    return Row(work, task.peer, task.targets[batched], first, warm, peer_times(task.snps).get(name))


def jobs() -> Iterator[tuple[str, Callable[[], Row]]]:
    for name in TASKS:
        for batched in (False, True):
            yield "regression", partial(row, name, batched=batched)
