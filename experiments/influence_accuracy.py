"""How much of exact leave-one-out `mrjax.influence` predicts, as a Markdown table.

Each cell is the median over data sets of 1 − Σ (predicted − exact)²/Σ exact².
"""

import argparse

import numpy as np

import mrjax as mr
from experiments.benchmarks.data import simulate
from experiments.markdown import print_header, print_row

METHODS = ("ivw", "egger", "divw", "raps", "cml", "weighted_mode", "weighted_median")
SNPS = 60


def explained(method: str, data: mr.SummaryData) -> tuple[float, float]:
    """Over all the SNPs, and over those that took no part in the calibration."""
    table = mr.influence(method, data)
    exact = mr.influence(method, data, refits=SNPS)["exact_change"]
    error, unseen = (table["change"] - exact) ** 2, table["exact_change"].isna()
    return 1 - error.sum() / (exact**2).sum(), 1 - error[unseen].sum() / (exact[unseen] ** 2).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="3 methods and 3 data sets")
    quick = parser.parse_args().quick
    sets = [simulate(SNPS, seed=seed) for seed in range(3 if quick else 15)]
    print_header("Method", "All SNPs", "SNPs that were not refitted")
    for method in METHODS[: 3 if quick else None]:
        shares = np.median([explained(method, data) for data in sets], axis=0)
        print_row(f"`{method}`", *(f"{share:.3f}" for share in shares))


if __name__ == "__main__":
    main()
