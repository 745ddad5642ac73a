"""Every registered method through every interface, at four sizes, beside its fastest peer.

Each method runs in a process of its own, so that a first call is a user's first call.
"""

import json
import math
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import mrjax as mr
from experiments.benchmarks import measure
from experiments.benchmarks.measure import duration, times

SIZES = (12, 110, 1_100, 9_000)
HEADER = ("Method", "SNPs", "Peer", "Function", "`mr.batch`, each", "`mr.fit`", "Command")
HEADER += ("Ratio", "In a batch")
PEER_LIMIT = 4  # seconds
TARGETS = (2, 20)  # alone, and in a batch
SLOW = 0.5  # seconds: a call this long is timed once more, and a batch is sized to take about this

_OF_PACKAGE = {
    "TwoSampleMR": "ivw egger rucker",
    "fastMR": "simple_median weighted_median penalised_median simple_mode weighted_mode",
    "MendelianRandomization": "divw pivw robust_ivw robust_egger conmix hetpen lasso",
    "mr.raps": "profile_likelihood aps raps genome_wide_raps",
    "RadialMR": "radial_ivw radial_egger",
    "simex": "simex_egger",
    "MRPRESSO": "presso",
    "MRMix": "mrmix",
    "MR.Rerand": "rivw",
    "MRcML": "cml",
    "gsmr2": "gsmr",
}
PEERS = {method: package for package, names in _OF_PACKAGE.items() for method in names.split()}


def replicates(snps: int, sets: int) -> mr.SummaryData:
    """Unlike the data used for tuning: SNPs of any strength, and correlated pleiotropy in 15%."""
    rng, shape = np.random.default_rng([2027, snps]), (sets, snps)
    sx = 0.0013 / np.sqrt(rng.uniform(0.15, 0.5, snps))
    sy, gamma = 1.7 * sx, rng.normal(0, 8, snps) * sx
    direct = (np.arange(snps) % 7 == 0) * rng.normal(0.5 * gamma, 3 * sx)
    bx, by = rng.normal(gamma, sx, shape), rng.normal(direct - 0.2 * gamma, sy, shape)
    return mr.SummaryData(bx, sx, by, sy, n_exposure=2e5)


def one(snps: int) -> mr.SummaryData:
    return mr.SummaryData(*np.asarray(replicates(snps, 1).effects)[:, 0], n_exposure=2e5)


def first_and_warm(work: Callable[[], object]) -> tuple[float, float]:
    first, second = measure.seconds(work), measure.seconds(work)
    return first, second if second > SLOW else measure.first_and_warm(work, budget=0.1)[1]


def time_in_python(name: str, snps: int) -> list[tuple[float, float]] | str:
    """First and warm seconds as a function, in a batch, and in `mr.fit`; or why there are none."""
    method, data = mr.METHODS[name], one(snps)
    alone = first_and_warm(lambda: method(data))
    if status := mr.Status(int(method(data).status)) if alone[1] < SLOW else None:
        return status.words
    sets = int(np.clip(SLOW / alone[1], measure.CORES, 2_000_000 // snps))
    stacked, table = replicates(snps, sets), data.to_frame()
    first, warm = first_and_warm(lambda: mr.batch(method, stacked))
    return [alone, (first, warm / sets), first_and_warm(lambda: mr.fit(table, name))]


def time_command(name: str, snps: int) -> tuple[float, float]:
    """The whole process, with an empty cache and then with the one that it left."""
    with tempfile.TemporaryDirectory() as folder:
        table = measure.write_table(one(snps), Path(folder))
        words = [sys.executable, "-m", "mrjax", "fit", table, "--methods", name]
        work = partial(measure.command, words, XDG_CACHE_HOME=folder)
        return measure.seconds(work), measure.seconds(work)


def compared(peer: float | None, ours: Sequence[float]) -> list[str]:
    """The peer's cell and the two ratios. A peer that was stopped gives at most a lower bound."""
    if peer is None or math.isnan(peer):
        return ["-" if peer is None else "fails", "-", "-"]
    pairs = [(min(peer, PEER_LIMIT) / own, aim) for own, aim in zip(ours, TARGETS, strict=True)]
    if math.isinf(peer):
        return [f"> {PEER_LIMIT} s", *(f"> {times(r)}" if r >= 1 else "-" for r, _ in pairs)]
    return [duration(peer), *(times(r) if r >= aim else f"**{times(r)}**" for r, aim in pairs)]


def rows(names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        words = [sys.executable, "-m", __name__, name]
        results = json.loads(measure.command(words, XLA_PYTHON_CLIENT_PREALLOCATE="false"))
        peer: float | None = 0 if name in PEERS else None
        for snps, result in zip(SIZES, results, strict=True):
            if isinstance(result, str):
                yield [f"`{name}`", f"{snps:,}", "", result, *[""] * 5]
                continue
            if peer is not None and not math.isinf(peer):
                peer = measure.method_seconds({name: PEERS[name]}, one(snps), PEER_LIMIT).get(name)
            theirs, *ratios = compared(peer, [warm for _, warm in result[:2]])
            ours = [f"{duration(w)} ({f:.1f})" for f, w in [*result, time_command(name, snps)]]
            yield [f"`{name}`", f"{snps:,}", theirs, *ours, *ratios]


if __name__ == "__main__":
    print(json.dumps([time_in_python(sys.argv[1], snps) for snps in SIZES]))
