"""`mr.scan`, table included, beside fastMR's grid. As a script, its growth in time and memory:

python -m experiments.benchmarks.scan [--quick]
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import mrjax as mr
from experiments.benchmarks import measure
from experiments.benchmarks.data import simulate
from experiments.benchmarks.ratios import Row
from experiments.markdown import print_header, print_row

FIVE = "ivw,egger,weighted_median,simple_mode,weighted_mode"  # fastMR's default
DEFAULT = "ivw,egger,weighted_median,weighted_mode,raps,cml"
GROWTH = [("ivw,egger", layout, traits) for layout in ("shared", "own") for traits in (500, 1000)]
GROWTH += [(DEFAULT, "own", traits) for traits in (50, 100)]


def grid(task: str, title: str, methods: str, traits: int, target: float, repeats: int) -> Row:
    data, count = simulate(100, traits), traits**2
    bx, sx, by, sy = map(np.asarray, data.effects)
    first, warm = measure.first_and_warm(
        lambda: mr.scan(mr.TraitMatrix(bx, sx), mr.TraitMatrix(by, sy), methods, progress=False)
    )
    peer = measure.peer_seconds(task, data, repeats) / count if measure.has_peer("fastMR") else None
    work = f"Scan, {title}, per pair of {count:,}, 100 SNPs"
    return Row(work, "fastMR", target, first, warm / count, peer)


def jobs() -> Iterator[tuple[str, Callable[[], Row]]]:
    yield "scan", partial(grid, "ivw_egger", "IVW and Egger", "ivw,egger", 317, 2, 5)
    yield "scan", partial(grid, "weighted_median", "weighted median", "weighted_median", 20, 2, 3)
    yield "scan", partial(grid, "five_methods", "fastMR's five methods", FIVE, 16, 10, 1)


def phenome(layout: str, traits: int) -> tuple[mr.TraitMatrix, mr.TraitMatrix]:
    """Exposures that all use 100 SNPs, or that each have their own 1 to 100 of 2,000."""
    bx, sx, by, sy = map(np.asarray, simulate(100 if layout == "shared" else 2000, traits).effects)
    rng, marked = np.random.default_rng(0), None
    if layout == "own":
        counts = rng.permutation(np.geomspace(1, 100, traits))
        marked = rng.permuted(np.arange(2000) < counts[:, None], axis=1)
    return mr.TraitMatrix(bx, sx, 1e5, instruments=marked), mr.TraitMatrix(by, sy, 1e5)


def time_and_memory(methods: str, layout: str, traits: int) -> tuple[float, float]:
    """Of a scan that is written to a folder, compilation included."""
    sides = phenome(layout, traits)
    with tempfile.TemporaryDirectory() as folder:
        seconds = measure.seconds(lambda: mr.scan(*sides, methods, out=folder, progress=False))
    return seconds, measure.peak_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description="The growth of scans in time and memory.")
    parser.add_argument("--quick", action="store_true", help="only IVW and Egger")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        print(*time_and_memory(*arguments.one[:2], int(arguments.one[2])))
        return
    print_header("Methods", "Instruments", "Pairs", "Time", "Peak memory")
    for methods, layout, traits in GROWTH[:4] if arguments.quick else GROWTH:
        words = [sys.executable, "-m", __spec__.name, "--one", methods, layout, traits]
        seconds, peak = map(float, measure.command(words).split())
        name = "default" if methods == DEFAULT else methods
        print_row(name, layout, f"{traits**2:,}", f"{seconds:.1f} s", f"{peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
