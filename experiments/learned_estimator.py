"""Learned estimators beside Huber and Tukey RAPS, on their own design and on others."""

import argparse
from functools import partial

import pandas as pd

import mrjax as mr
from experiments.markdown import print_header, print_row

# 100 SNPs with a mean F of 51, of which 30% have direct effects of 3.5 ± 1.4 standard errors.
OWN = "directional"
MIXTURE = ["polygenic", "balanced", "directional", "weak"]
_own = mr.simulate.DESIGNS[OWN]
DESIGNS = {
    name: name for name in [OWN, "polygenic", "balanced", "weak", "outliers", "correlated"]
} | {
    "directional, no effect": partial(_own, effect=0.0),
    "directional, 10% invalid": partial(_own, invalid_share=0.1),
    "directional, half the size": partial(_own, directional=0.25, balanced=0.1),
    "directional, 25 SNPs": partial(_own, snps=25, heritability=0.0125),
}
STANDARD = {
    "Huber": mr.raps,
    "Tukey": partial(mr.raps, loss="tukey"),
    "Tukey, τ² = 0": partial(mr.raps, loss="tukey", overdispersion=False),
}
TRAINING = {
    "Learned constant": partial(mr.learn, OWN, "tukey"),
    "Learned loss": partial(mr.learn, OWN, "loss"),
    "Learned weights": partial(mr.learn, OWN, "weights"),
    "Learned on the mixture": partial(
        mr.learn, MIXTURE, "weights", replicates=128, check_replicates=1024
    ),
}


def report(fits: pd.DataFrame) -> None:
    table = mr.compare_methods(fits, "Tukey")
    against_huber = mr.compare_methods(fits, "Huber")
    for design, rows in table.groupby("design", sort=False):
        print_header(
            design, "Bias", "RMSE", "÷ Huber's", "÷ Tukey's", "Coverage", "Mean SE", "Failures"
        )
        for index, row in rows.iterrows():
            print_row(
                row["method"],
                f"{row['bias']:+.4f}",
                with_error(row, "rmse", ".4f"),
                with_error(against_huber.loc[index], "rmse_ratio", ".3f"),
                with_error(row, "rmse_ratio", ".3f"),
                with_error(row, "coverage", ".1%"),
                f"{row['mean_se']:.4f}",
                f"{row['failure_rate']:.1%}",
            )


def with_error(row: pd.Series, measure: str, form: str) -> str:
    return f"{row[measure]:{form}} ({row[f'{measure}_mcse']:{form}})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one family, few steps and replicates")
    quick = parser.parse_args().quick
    effort = {"steps": 40, "replicates": 64, "check_replicates": 256} if quick else {}
    replicates, methods = 256 if quick else 4096, dict(STANDARD)
    for name in ["Learned weights"] if quick else TRAINING:
        methods[name] = learned = TRAINING[name](**effort)
        print(f"{name}: {learned.parameters}, standard errors × {learned.widening:.3f}", flush=True)
    designs = dict(list(DESIGNS.items())[: 3 if quick else None])
    print(f"\n{replicates} fresh replicates of each design; Monte Carlo errors are in brackets")
    report(mr.simulation_study(designs, methods, replicates=replicates, seed=1, summarise=False))


if __name__ == "__main__":
    main()
