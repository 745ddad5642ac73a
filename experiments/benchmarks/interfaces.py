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

import jax
import numpy as np

import mrjax as mr
from experiments.benchmarks import measure
from experiments.benchmarks.families import METHODS, Family
from experiments.benchmarks.measure import duration, times

HEADER = ("Method", "SNPs", "Peer", "Function", "Batch", "float32", "Table", "Command")
HEADER += ("Ratio", "In a batch")
PEER_LIMIT = 3  # seconds
BATCH_SECONDS = 0.2  # roughly, on a CPU
SLOW = 4  # seconds: a method that takes longer is timed only as a function, and on no more SNPs

_OF_PACKAGE = {
    "TwoSampleMR": "ivw egger rucker",
    "fastMR": "simple_median weighted_median penalised_median simple_mode weighted_mode",
    "MendelianRandomization": "divw pivw robust_ivw robust_egger conmix hetpen lasso "
    "ivw+ld egger+ld ld_likelihood pc_gmm "
    "mv_ivw mv_robust_ivw mv_egger mv_median mv_lasso mv_gmm mv_cml",
    "mr.raps": "profile_likelihood aps raps genome_wide_raps",
    "RadialMR": "radial_egger",  # its IVW always bootstraps the exact weights: see variants.py
    "simex": "simex_egger",
    "MRPRESSO": "presso mv_presso",
    "MRMix": "mrmix",
    "MR.Rerand": "rivw",
    "MRcML": "cml",
    "gsmr2": "gsmr gsmr+ld",
    "GRAPPLE": "mv_raps",
}
PEERS = {method: package for package, names in _OF_PACKAGE.items() for method in names.split()}


def targets(label: str) -> tuple[int, int]:
    """Alone, and in a batch."""
    return 2, 20 if PEERS[label] != "fastMR" else 10 if label.endswith("mode") else 2


def one(family: Family, snps: int) -> tuple[mr.SummaryData | mr.MultiData, dict]:
    stacked, shared = family.replicates(snps, 1)
    return jax.tree.map(lambda leaf: leaf[0], stacked), shared


def first_and_warm(work: Callable[[], object]) -> tuple[float, float]:
    """A long call is timed once more, and a very long one not at all."""
    first = measure.seconds(work)
    second = first if first > 5 * SLOW else measure.seconds(work)
    return first, second if second > 0.1 else measure.first_and_warm(work, budget=0.1)[1]


def batch_size(alone: float, snps: int) -> int:
    """An accelerator needs a far larger batch than a CPU to reach its throughput."""
    scale = 1 if jax.default_backend() == "cpu" else 32
    return int(np.clip(scale * BATCH_SECONDS / alone, measure.CORES, scale * 2_000_000 // snps))


def time_in_python(label: str, snps: int) -> list[tuple[float, float]] | str:
    """First and warm seconds for each column from "Function" to "Table"; or why there are none."""
    name, family = METHODS[label]
    method, (data, shared), fits = family.methods[name], one(family, snps), []
    whole = data.replace(**shared)
    try:
        alone = first_and_warm(lambda: fits.append(method(whole)) or fits[-1])
    except mr.InputError:
        return "refused"
    if status := mr.Status(int(fits[0].status)):
        return status.words
    if alone[1] > SLOW:
        return [alone]

    def in_batch(stacked: mr.SummaryData | mr.MultiData) -> tuple[float, float]:
        first, warm = first_and_warm(lambda: mr.batch(method, stacked, **shared))
        return first, warm / stacked.shape[0]

    stacked, table = family.replicates(snps, batch_size(alone[1], snps))[0], data.to_frame()
    batches = map(in_batch, [stacked, jax.tree.map(lambda leaf: leaf.astype("float32"), stacked)])
    return [alone, *batches, first_and_warm(lambda: family.fit(table, name, **shared))]


def time_command(label: str, snps: int) -> tuple[float, float]:
    """The whole process, with an empty cache and then with the one that it left."""
    name, family = METHODS[label]
    with tempfile.TemporaryDirectory() as folder:
        one(family, snps)[0].to_frame().to_csv(table := Path(folder, "table.csv"), index=False)
        words = [sys.executable, "-m", "mrjax", family.command, table, "--methods", name]
        work = partial(measure.command, words, XDG_CACHE_HOME=folder)
        return measure.seconds(work), measure.seconds(work)


def compared(label: str, peer: float | None, ours: Sequence[float]) -> list[str]:
    """The peer's cell and the ratios. A peer that was stopped gives only a lower bound."""
    if peer is None or math.isnan(peer):
        return ["" if peer is None else "fails"]
    ratios = [min(peer, PEER_LIMIT) / own if math.isinf(peer) else peer / own for own in ours]
    if math.isinf(peer):
        return [f"> {PEER_LIMIT} s", *(f"> {times(r)}" * (r >= 1) for r in ratios)]
    pairs = zip(ratios, targets(label), strict=False)
    return [duration(peer), *(times(r) if r >= aim else f"**{times(r)}**" for r, aim in pairs)]


def rows(labels: Sequence[str]) -> Iterator[list[str]]:
    def filled(cells: Sequence[str], length: int) -> list[str]:
        return [*cells, *[""] * (length - len(cells))]

    for label in labels:
        family = METHODS[label][1]
        results = json.loads(measure.command([sys.executable, "-m", __name__, label]))
        fitted = {s: r for s, r in zip(family.sizes, results, strict=True) if isinstance(r, list)}
        data_sets = [one(family, snps)[0] for snps in fitted]
        peers = measure.method_seconds(label, PEERS.get(label), data_sets, PEER_LIMIT)
        for snps, result in zip(family.sizes, results, strict=True):
            start = [f"`{label}`" * (snps == family.sizes[0]), f"{snps:,}"]
            if snps not in fitted:
                yield filled([*start, "", result], len(HEADER))
                continue
            theirs, *ratios = compared(label, peers.pop(0), [warm for _, warm in result[:2]])
            if family.command and len(result) > 1:
                result.append(time_command(label, snps))
            ours = [f"{duration(warm)} ({first:.1f})" for first, warm in result]
            yield [*start, theirs, *filled(ours, 5), *filled(ratios, 2)]


if __name__ == "__main__":
    results, is_slow = [], False
    for snps in METHODS[sys.argv[1]][1].sizes:
        results.append("not timed" if is_slow else time_in_python(sys.argv[1], snps))
        is_slow |= len(results[-1]) == 1
    print(json.dumps(results))
