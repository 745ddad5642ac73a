"""SNPs and parameters for lhcMR's likelihood. As a script, it records lhcMR's answers:

python -m tests.estimators.lhc.lhcmr_record
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import mrjax as mr

RECORD = Path(__file__).parents[2] / "data" / "lhcmr_likelihood.json"
SIZES = 300_000.0, 200_000.0
POINTS = [
    mr.LhcParameters(0.3, -0.2, 0.25, 0.2, 0.3, 0.2, 2e-5, 4e-5, 0.1, 1.05, 1.0, 0.0),
    mr.LhcParameters(0.0, 0.5, 0.4, 0.3, 0.5, -0.4, 5e-5, 2e-5, 0.1, 1.2, 1.1, 0.0),
    mr.LhcParameters(-0.3, -0.2, 0.5, 0.6, 0.6, 0.6, 5e-3, 5e-3, 0.01, 1.4, 1.3, 0.2),
]


def snps():
    """z-scores of mean 0 and SD 3.2, so that lhcMR's grid spans ±16, and the SNPs' LD."""
    random = np.random.RandomState(0)  # whose stream never changes
    z = random.normal(size=(2, 150))
    z = np.hstack([z, -z])
    ranges = {"tagged": (1000, 2500), "sd": (0.25, 0.45), "weight": (0.01, 1)}
    ld = pd.DataFrame({name: random.uniform(*ends, 300) for name, ends in ranges.items()})
    return 3.2 * z / z.std(axis=1, ddof=1, keepdims=True), ld


def as_data(z):
    sx, sy = np.power(SIZES, -0.5)
    return mr.SummaryData(z[0] * sx, sx, z[1] * sy, sy, *SIZES)


if __name__ == "__main__":
    from experiments.benchmarks.lhc import ask_peer

    z, ld = snps()
    values = ask_peer(as_data(z), ld, pd.DataFrame(POINTS), 0)
    record = {"function": "lhcMR:::pairTrait_twoStep_likelihood", "bn": 128, "bins": 10}
    RECORD.write_text(json.dumps(record | {"values": values}, indent=1) + "\n")
