"""RAPS under overlap beside R, and the methods that take 100,000 unselected SNPs."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np

import mrjax as mr
from experiments.benchmarks import measure
from experiments.benchmarks.ratios import Row

GRAPPLE = partial(mr.raps, loss="tukey", dispersion_weights="loss", overlap=0.3)
# The title, the peer, the method, SNPs, data sets in a batch, and how many of them the peer fits.
TASKS = (
    ("RAPS with overlap", "GRAPPLE", GRAPPLE, 160, 1000, 1),
    ("Rerandomised IVW", "MR.Rerand", mr.rivw, 100_000, 50, 1),
)


def simulate(snps: int, sets: int) -> mr.SummaryData:
    """Unselected SNPs: a tenth have true z-scores with SD 5, and the rest with SD 0.5."""
    rng = np.random.default_rng(snps)
    sx, sy = rng.uniform(0.003, 0.008, snps), rng.uniform(0.005, 0.012, snps)
    gamma = sx * rng.normal(0, np.where(np.arange(snps) % 10, 0.5, 5), (sets, snps))
    bx, by = rng.normal(gamma, sx), rng.normal(0.3 * gamma, np.hypot(sy, 0.003))
    return mr.SummaryData(bx, sx, by, sy, n_exposure=100_000)


def rows(
    title: str, peer: str, method: Callable, snps: int, sets: int, few: int
) -> tuple[Row, Row]:
    data, theirs = simulate(snps, sets), None
    if measure.has_peer(peer):
        with tempfile.TemporaryDirectory() as folder:
            path = measure.write_table(jax.tree.map(lambda x: x[:few], data), Path(folder))
            script = Path(__file__).with_suffix(".R")
            theirs = measure.r_seconds(script, peer, path)
    one = jax.tree.map(lambda leaf: leaf[0], data)
    single = measure.first_and_warm(lambda: method(one), 0.5)
    first, warm = measure.first_and_warm(lambda: mr.batch(method, data), 1)
    return (
        Row(f"{title}, {snps:,} SNPs", peer, 2, *single, theirs),
        Row(f"{title}, per data set of {sets:,}", peer, 20, first, warm / sets, theirs),
    )


def large() -> tuple[float, float]:
    """Seconds and peak bytes for 100,000 SNPs, in a process of its own."""
    seconds, peak = measure.command([sys.executable, "-m", __name__]).split()
    return float(seconds), float(peak)


def jobs() -> Iterator[tuple[str, Callable[[], Row]]]:
    for task in TASKS:
        both = cache(partial(rows, *task))
        yield "genome-wide", lambda both=both: both()[0]
        yield "genome-wide", lambda both=both: both()[1]


if __name__ == "__main__":
    genome = jax.tree.map(lambda leaf: leaf[0], simulate(100_000, 1))
    print(measure.first_and_warm(lambda: mr.genome_wide_raps(genome), 0)[1], measure.peak_bytes())
