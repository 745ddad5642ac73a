"""The peak memory of one method at one size. Each runs in a process of its own."""

import sys

import mrjax as mr
from experiments.benchmarks import measure
from experiments.benchmarks.data import simulate

SIZES = (100, 1_000, 10_000)
METHODS = ("ivw", "egger", "weighted_median", "weighted_mode", "raps", "cml")


def peak(method: str, snps: int) -> float:
    """The peak bytes of the whole process, or of the accelerator."""
    return float(measure.command([sys.executable, "-m", __name__, method, snps]))


if __name__ == "__main__":
    if mr.METHODS[sys.argv[1]](simulate(int(sys.argv[2]))).status != mr.Status.OK:
        sys.exit("The fit failed.")
    print(measure.peak_bytes())
