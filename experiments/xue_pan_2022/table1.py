"""Table 1: the share of replicates with p < 0.05 under a heritable confounder."""

import argparse

import mrjax as mr
from experiments.markdown import print_header, print_row
from experiments.xue_pan_2022.methods import RECOMMENDED, paper_methods

# (θxy, θyx): X → Y / Y → X for MR-cML-DP-S, CD-cML-DP-S and LHC-MR.
PUBLISHED = {
    (0.0, 0.0): ("0.01 / 0.015", "0.015 / 0.015", "0 / 0"),
    (0.0, 0.3): ("0.015 / 1", "0.015 / 1", "0 / 0.15"),
    (0.3, 0.0): ("1 / 0.02", "1 / 0.02", "0.115 / 0"),
    (0.3, 0.3): ("1 / 1", "1 / 1", "0.3 / 0.165"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="10 replicates in place of 200")
    replicates = 10 if parser.parse_args().quick else 200

    methods = {name: paper_methods(5e-8)[name] for name in RECOMMENDED} | {"LHC-MR": "lhc_mr"}
    grid = {"forward": [0.0, 0.3], "reverse": [0.0, 0.3]}
    table = mr.simulation_study("heritable_confounder", methods, grid, replicates)

    titles = [f"{name}{source}" for name in methods for source in ("", ", paper")]
    print_header("θxy, θyx", "Instruments", *titles)
    for effects, cell in table.groupby(list(grid)):
        rows = [cell[cell["method"] == name] for name in methods]
        rates = [" / ".join(f"{rate:g}" for rate in row["rejection_rate"]) for row in rows]
        counts = " / ".join(f"{count:.0f}" for count in rows[0]["mean_snps"])
        beside = [text for pair in zip(rates, PUBLISHED[effects], strict=True) for text in pair]
        print_row("{:g}, {:g}".format(*effects), counts, *beside)
    print(f"\n{replicates} replicates; largest failure rate {table['failure_rate'].max():g}")


if __name__ == "__main__":
    main()
