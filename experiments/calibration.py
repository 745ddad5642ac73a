"""Bias, coverage and type I error of every univariable method under five designs."""

import argparse
from collections.abc import Callable
from functools import partial

import pandas as pd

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

# The options that give each method's published form, and then its mended one.
FORMS = {
    "ivw": [{}],
    "conmix": [{}, {"prior": 0.9}],
    "lasso": [{}, {"exposure_error": True}],
    "egger": [{}],
    "robust_egger": [{"floor": False}, {}],
    "gsmr": [{"published": True}, {}],
    "rucker": [{"exposure_error": False}, {}],
    "polygenic_score": [{"exposure_error": False}, {}],
}


def study(
    methods: list[Callable], setting: dict, effects: list[float], replicates: int, snps: int = SNPS
) -> pd.DataFrame:
    design = partial(mr.simulate.polygenic, snps=snps, select_on="third_sample")
    grid = setting | {"heritability": snps * setting["heritability"], "effect": effects}
    return mr.simulation_study(design, methods, grid, replicates)


def cell(name: str, setting: dict[str, float], replicates: int) -> str:
    snps = HETPEN_SNPS if name == "hetpen" else SNPS
    null, effect = study([METHODS[name]], setting, [0, EFFECT], replicates, snps).itertuples()
    failed = max(null.failure_rate, effect.failure_rate)
    text = f"{effect.bias:+.3f}, {100 * effect.coverage:.0f}, {100 * null.rejection_rate:.0f}"
    return text + f" ({failed:.0%} fail)" * (failed >= 0.005)


def print_forms(names: list[str], replicates: int) -> None:
    effects = [0, EFFECT, 1]
    print(f"Bias and coverage (%) on valid SNPs in {replicates:,} replicates")
    print_header("Method", *(f"Effect {effect}" for effect in effects))
    for name in (name for name in FORMS if name in names):
        forms = [partial(METHODS[name], **options) for options in FORMS[name]]
        for label, rows in study(forms, STRONG, effects, replicates).groupby("method", sort=False):
            cells = (f"{row.bias:+.3f}, {100 * row.coverage:.1f}" for row in rows.itertuples())
            print_row(f"`{label.removesuffix('()')}`", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="50 replicates instead of 500")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument(
        "--forms", action="store_true", help="published and mended forms, in 8 times the replicates"
    )
    arguments = parser.parse_args()
    replicates = 50 if arguments.quick else 500
    if arguments.forms:
        return print_forms(arguments.methods, 8 * replicates)
    print(f"Bias, coverage (%) and type I error (%) in {replicates:,} replicates")
    print_header("Method", *SETTINGS)
    for name in arguments.methods:
        print_row(f"`{name}`", *(cell(name, setting, replicates) for setting in SETTINGS.values()))


if __name__ == "__main__":
    main()
