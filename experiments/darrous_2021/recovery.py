"""Whether LHC-MR recovers each parameter from SNPs in LD, and its jackknife the errors."""

import argparse

import numpy as np

import mrjax as mr
from experiments.darrous_2021.genomes import TRUTH, draw_genome, draw_ld
from experiments.markdown import print_header, print_row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer replicates, starts and blocks")
    is_quick = parser.parse_args().quick
    replicates, options = (10, {"starts": 6, "blocks": 40}) if is_quick else (200, {})

    tagged, sd = draw_ld(100_000)
    ld = mr.LocalLD(tagged, sd)
    genomes = (draw_genome(tagged, sd, seed=seed) for seed in range(replicates))
    fits = [mr.lhc_mr(genome, local_ld=ld, **options) for genome in genomes]
    estimates = np.array([fit.parameters for fit in fits])
    errors = np.array([fit.standard_errors for fit in fits])

    print_header("Parameter", "Truth", "Mean", "SD", "Mean SE", "95% coverage")
    for name, truth, own, se in zip(TRUTH._fields, TRUTH, estimates.T, errors.T, strict=True):
        if name != "confounder_share":  # which is fixed
            cells = truth, np.nanmean(own), np.nanstd(own, ddof=1), np.nanmean(se)
            covered = np.mean(abs(own - truth) < 1.96 * se)
            print_row(f"`{name}`", *(f"{cell:.3g}" for cell in cells), f"{covered:.2f}")
    print(f"\n{replicates} replicates; {np.isnan(estimates).any(axis=1).sum()} failed")


if __name__ == "__main__":
    main()
