"""How often CAUSE finds a causal effect, by its test and by its interval, beside IVW."""

import argparse
from functools import partial

import mrjax as mr
from experiments.markdown import print_header, print_row

SCENARIOS = {
    "Neither": {},
    "Shared factor, q = 0.3, η = 0.5": {"eta": 0.5, "q": 0.3},
    "θ = 0.1": {"theta": 0.1},
    "θ = 0.2, overlap 0.2": {"theta": 0.2, "overlap": 0.2},
}


def ivw(data: mr.SummaryData) -> mr.Estimate:
    """On the SNPs with p < 5e-8."""
    return mr.ivw(data.replace(mask=abs(data.beta_exposure) > 5.45 * data.se_exposure))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.cause_errors", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="40 replicates, not 500")
    replicates = 40 if parser.parse_args().quick else 500

    print(f"Percentages of {replicates} replicates")
    print_header("Truth", "ELPD p < 0.05", "Interval covers θ", "Failed", "IVW's p < 0.05")
    for name, truth in SCENARIOS.items():
        design = partial(mr.simulate.shared_factor, snps=10_000, acting_share=0.02, **truth)
        table = mr.simulation_study(design, [mr.cause, ivw], replicates=replicates)
        own = table.iloc[0][["rejection_rate", "coverage", "failure_rate"]]
        print_row(name, *(f"{100 * rate:.0f}" for rate in (*own, table["rejection_rate"][1])))


if __name__ == "__main__":
    main()
