"""Bias, coverage and type I error of every univariable method under five designs."""

import argparse
from functools import partial

import mrjax as mr
from experiments.markdown import print_header, print_row

EFFECT = 0.3
SNPS = 80
HETPEN_SNPS = 16  # its time doubles with each SNP

# Arguments of `mr.simulate.polygenic`. Each SNP explains `heritability` of the exposure on average.
STRONG = {"heritability": 0.001, "p_threshold": 5e-8}
SETTINGS = {
    "Valid": STRONG,
    "Weak": {"heritability": 0.00004},
    "Balanced": STRONG | {"balanced": 0.2},
    "Directional": STRONG | {"invalid_share": 0.3, "balanced": 0.2, "directional": 0.5},
    "Correlated": STRONG | {"invalid_share": 0.3, "balanced": 0.1, "correlated": 0.8},
}
METHODS = mr.METHODS | {"rivw": partial(mr.rivw, unselected=True)}


def cell(name: str, setting: dict[str, float], replicates: int) -> str:
    snps = HETPEN_SNPS if name == "hetpen" else SNPS
    design = partial(mr.simulate.polygenic, snps=snps, select_on="third_sample")
    grid = setting | {"heritability": snps * setting["heritability"], "effect": [0, EFFECT]}
    null, effect = mr.simulation_study(design, METHODS[name], grid, replicates).itertuples()
    failed = max(null.failure_rate, effect.failure_rate)
    text = f"{effect.bias:+.3f}, {100 * effect.coverage:.0f}, {100 * null.rejection_rate:.0f}"
    return text + f" ({failed:.0%} fail)" * (failed >= 0.005)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="50 replicates instead of 500")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    arguments = parser.parse_args()
    replicates = 50 if arguments.quick else 500
    print(f"Bias, coverage (%) and type I error (%) in {replicates:,} replicates")
    print_header("Method", *SETTINGS)
    for name in arguments.methods:
        print_row(f"`{name}`", *(cell(name, setting, replicates) for setting in SETTINGS.values()))


if __name__ == "__main__":
    main()
