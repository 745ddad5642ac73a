"""Which of 49 metabolites cause age-related macular degeneration? (Zuber et al. 2020)

The data are the file `amd_example` of github.com/verena-zuber/demo_AMD; reading it needs
the extra `r`. A table `metabolites_amd.csv` with a column `gene` will do instead.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import mrjax as mr
from experiments.markdown import print_header, print_row

REMOVED_BY_THE_AUTHORS = ("LIPC", "FUT2", "APOE")


def load(folder: Path) -> pd.DataFrame:
    if (folder / "metabolites_amd.csv").is_file():
        return pd.read_csv(folder / "metabolites_amd.csv")
    if not (folder / "amd_example").is_file():
        raise SystemExit(f"{folder} holds neither amd_example nor metabolites_amd.csv.")
    import rdata

    data = rdata.read_rda(folder / "amd_example")["amd_example"]
    notes = np.asarray(data["annotate"])
    table = data["betaX"].reset_index(drop=True)
    table.columns = table.columns.str.replace("beta_", "beta.exposure.")
    outcome = {"beta.outcome": data["amd_beta"], "se.outcome": data["amd_se"]}
    return table.assign(SNP=notes[:, 0], gene=notes[:, 6], **outcome)


def show(title: str, table: pd.DataFrame, permutations: int, steps: int) -> None:
    ranking = mr.rank_exposures(table, max_correlation=1, permutations=permutations, steps=steps)
    print(f"\n## {title}")
    print_header("Metabolite", "Inclusion", "Averaged effect", "p", "FDR")
    for row in ranking.exposures.head(10).itertuples():
        print_row(
            row.exposure, *(f"{x:.3f}" for x in (row.inclusion, row.beta, row.p_value, row.fdr))
        )
    print_header("Model", "Probability", "Effects")
    for _, rows in ranking.models.query("model <= 5").groupby("model"):
        effects = ", ".join(f"{beta:.3f}" for beta in rows["beta"])
        print_row(" + ".join(rows["exposure"]), f"{rows['probability'].iloc[0]:.3f}", effects)
    flagged = ranking.snps.query("outlier or influential").merge(table[["SNP", "gene"]])
    print_header("Flagged SNP", "Gene", "Q", "Cook's distance")
    for row in flagged.itertuples():
        print_row(row.SNP, row.gene, f"{row.q:.1f}", f"{row.cooks_distance:.2f}")
    print("", *ranking.notes, sep="\n")


def compare(table: pd.DataFrame, max_size: int, steps: int) -> None:
    data = mr.MultiData.from_frame(table)
    exact, found = (
        np.asarray(mr.mv_bma(data, max_size=max_size, strategy=way, steps=steps).inclusion)
        for way in ("enumerate", "search")
    )
    print(f"\n## Every model of up to {max_size} metabolites, beside the search")
    print_header("Metabolite", "Exact inclusion", "Search")
    for place in np.argsort(-exact)[:5]:
        print_row(data.labels[place], f"{exact[place]:.6f}", f"{found[place]:.3f}")
    print(f"\nThe largest difference is {np.abs(exact - found).max():.4f}; the target is 0.01.")


def main() -> None:
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds the data")
    parser.add_argument("--quick", action="store_true", help="fewer steps and permutations")
    arguments = parser.parse_args()
    effort = (100, 10_000) if arguments.quick else (1000, 100_000)
    warnings.simplefilter("ignore", mr.DataWarning)  # they are printed as notes
    table = load(arguments.data)
    show("All SNPs", table, *effort)
    kept = table[~table["gene"].isin(REMOVED_BY_THE_AUTHORS)]
    show(f"Without {', '.join(REMOVED_BY_THE_AUTHORS)}", kept, *effort)
    compare(kept, 3 if arguments.quick else 6, effort[1])


if __name__ == "__main__":
    main()
