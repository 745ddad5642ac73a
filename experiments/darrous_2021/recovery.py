"""Whether LHC-MR recovers each parameter from correlated SNPs, and its jackknife the errors."""

import argparse
from typing import Any

import numpy as np

import mrjax as mr
from experiments.darrous_2021.genomes import TRUTH, describe_chain, draw_chain, draw_chained_genome
from experiments.markdown import print_header, print_row

VARIANTS, EVERY = 1_000_000, 10
LEAN: dict[str, Any] = {"starts": 10, "blocks": 40, "z_range": 16}

_POLYGENIC = TRUTH._replace(exposure_share=2e-3, outcome_share=4e-3)
_SPARSE = _POLYGENIC._replace(forward=0.0, reverse=0.0, confounder_share=2e-3)
_ABSENT = _POLYGENIC._replace(confounder_on_exposure=0.0, confounder_on_outcome=0.0)
# The truth, the option `confounder` and the replicates. A needless confounder is slow to fit.
DESIGNS: dict[str, tuple[mr.LhcParameters, Any, int]] = {
    "polygenic": (_POLYGENIC, "estimated", 100),
    "sparse": (_SPARSE, "estimated", 100),
    "absent": (_ABSENT, "estimated", 40),
    "sparse-fitted-as-polygenic": (_SPARSE, "polygenic", 10),
}


def summarise(truth: mr.LhcParameters, fits: list[mr.LhcFit]) -> None:
    """A table with Monte Carlo errors. A fit without an estimate counts as not covering."""
    estimates = np.array([fit.parameters for fit in fits])
    errors = np.array([fit.standard_errors for fit in fits])
    print_header("Parameter", "Truth", "Mean", "SD", "Mean SE", "95% coverage")
    for name, true, own, se in zip(truth._fields, truth, estimates.T, errors.T, strict=True):
        sd, covered = np.nanstd(own, ddof=1), np.mean(abs(own - true) < 1.96 * se)
        mean = f"{np.nanmean(own):.4g} ± {sd / np.sqrt(np.isfinite(own).sum()):.2g}"
        coverage = f"{covered:.2f} ± {np.sqrt(covered * (1 - covered) / len(fits)):.2f}"
        print_row(f"`{name}`", f"{true:g}", mean, f"{sd:.3g}", f"{np.nanmean(se):.3g}", coverage)
    print(f"\n{len(fits)} replicates; {np.isnan(estimates[:, :2]).any(1).sum()} failed", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="three replicates of each design")
    parser.add_argument("--confounder", choices=DESIGNS, help="only this design")
    given = parser.parse_args()

    links = draw_chain(VARIANTS)
    ld = describe_chain(links, EVERY)
    for name in [given.confounder] if given.confounder else DESIGNS:
        truth, confounder, replicates = DESIGNS[name]
        seeds = range(3 if given.quick else replicates)
        genomes = (draw_chained_genome(links, EVERY, truth, seed) for seed in seeds)
        fits = [mr.lhc_mr(one, local_ld=ld, confounder=confounder, **LEAN) for one in genomes]
        print(f"\nThe confounder is {name.replace('-', ' ')}.\n")
        summarise(truth, fits)


if __name__ == "__main__":
    main()
