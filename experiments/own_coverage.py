"""Coverage of 95% intervals from the sandwich of `m_estimator`, and from the wrappers."""

import argparse
from functools import partial

import mrjax as mr
from experiments.markdown import print_header, print_row

SNPS = (10, 30, 100)


@mr.m_estimator
def debiased(beta, data):
    bx, sx, by, sy = data.effects
    return (bx * by - beta * (bx**2 - sx**2)) / sy**2


# The built-in has the same estimate, and its refits need no search.
METHODS = {
    "`m_estimator`": debiased,
    "`m_estimator`, `small_sample=True`": partial(debiased, small_sample=True),
    "`with_jackknife`": mr.with_jackknife(mr.divw),
    "`with_bootstrap`": mr.with_bootstrap(mr.divw, 200),
    "`with_perturbation`": mr.with_perturbation(mr.divw),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="100 replicates instead of 2,000")
    replicates = 100 if parser.parse_args().quick else 2000
    tables = []
    for snps in SNPS:
        design = partial(mr.simulate.polygenic, snps=snps, heritability=0.001 * snps)
        tables.append(mr.simulation_study(design, METHODS, {"balanced": [0, 0.2]}, replicates))
    print(f"Coverage (%) without and with balanced pleiotropy, in {replicates:,} replicates")
    print_header("Standard error", *(f"{snps} SNPs" for snps in SNPS))
    for name in METHODS:
        cells = (100 * table["coverage"][table["method"] == name] for table in tables)
        print_row(name, *("{:.0f}, {:.0f}".format(*cell) for cell in cells))


if __name__ == "__main__":
    main()
