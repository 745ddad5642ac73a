"""Compare CAUSE with the R package cause on simulated genomes, at R's nuisance parameters."""

import argparse
import json
from pathlib import Path

import numpy as np

import mrjax as mr
from experiments.benchmarks.cause import run_peer
from experiments.markdown import print_header, print_row

SCENARIOS = {
    "Causal effect": {"theta": 0.2, "overlap": 0.2},
    "Shared factor": {"eta": 0.5, "q": 0.3},
    "Both": {"theta": -0.15, "eta": 0.6, "q": 0.15, "overlap": -0.1},
    "Neither": {},
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m experiments.cause_agreement", description=__doc__
    )
    parser.add_argument("--quick", action="store_true", help="10,000 SNPs, not 200,000")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument("--record", type=Path, help="a file to add R's results to, for the tests")
    arguments = parser.parse_args()
    size = {"snps": 10_000, "acting_share": 0.02} if arguments.quick else {"snps": 200_000}

    print_header(
        "Scenario", "Instruments", "Medians, in SDs", "z", "R's z", "Largest gap in z", "Gap in ρ"
    )
    for name in arguments.only:
        design = {"key": list(SCENARIOS).index(name), **size, **SCENARIOS[name]}
        data = mr.simulate.shared_factor(**design).data
        theirs = run_peer(data)
        fit = mr.cause(data, nuisance=mr.CauseNuisance(**theirs["nuisance"]))
        ours, z = fit.posteriors(), fit.comparisons()["z"].to_numpy()
        medians = (ours["median"] - np.array(theirs["quantiles"])[:, 1]).abs() / ours["sd"]
        overlap = abs(mr.cause_nuisance(data).overlap - theirs["nuisance"]["overlap"])
        gaps = medians.max(), z[-1], theirs["z"][-1], np.abs(z - theirs["z"]).max()
        print_row(name, f"{fit.n_snps}", *(f"{gap:.2f}" for gap in gaps), f"{overlap:.0e}")
        if path := arguments.record:
            del theirs["seconds"]
            records = json.loads(path.read_text()) if path.exists() else {}
            records[name] = {"design": design, **theirs}
            lines = ",\n".join(
                f"{json.dumps(key)}: {json.dumps(one)}" for key, one in records.items()
            )
            path.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
