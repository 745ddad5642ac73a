"""LHC-MR beside lhcMR, and on a million SNPs. LHCMR_SOURCE may name a checkout of lhcMR."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import mrjax as mr
from experiments.benchmarks import measure
from experiments.benchmarks.ratios import Row
from experiments.darrous_2021.genomes import TRUTH, draw_genome, draw_ld

SNPS, STARTS = 200_000, 50
PEER_EVALUATIONS = 100  # in place of its limit of 5,000
_FROM_STEP_ONE = ("exposure_share", "outcome_share", "exposure_intercept", "outcome_intercept")


def ask_peer(
    data: mr.SummaryData, ld: pd.DataFrame, points: pd.DataFrame, *arguments: int
) -> list[float]:
    """What lhc.R prints. `ld` has the columns tagged, sd and weight."""
    bx, _, by, _ = map(np.asarray, data.effects)
    snps = ld.assign(bx=bx, by=by, nx=float(data.n_exposure), ny=float(data.n_outcome))
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "snps.csv"), Path(folder, "points.csv")
        for table, path in zip((snps, points), paths, strict=True):
            table.to_csv(path, index=False)
        script = Path(__file__).with_suffix(".R")
        return list(map(float, measure.command(["Rscript", script, *paths, *arguments]).split()))


def with_ld() -> Row:
    """The whole fit, jackknife included, against less than lhcMR's search alone.

    lhcMR is given the true values in place of its first step. The first of mrjax's starts is timed
    there, cut short, and counted once for each start, as if they shared the cores perfectly.
    """
    tagged, sd = draw_ld(SNPS)
    data = draw_genome(tagged, sd)
    fit = partial(mr.lhc_mr, data, local_ld=mr.LocalLD(tagged, sd), starts=STARTS)
    fits = []
    first, warm = (measure.seconds(lambda: fits.append(fit()) or fits) for _ in range(2))
    peer = None
    if os.environ.get("LHCMR_SOURCE") or measure.has_peer("lhcMR"):
        starts = pd.DataFrame(fits[0].starts._asdict())
        starts = starts.assign(**{name: getattr(TRUTH, name) for name in _FROM_STEP_ONE})
        ld = pd.DataFrame({"tagged": tagged, "sd": sd, "weight": 1 / (tagged * sd**2).clip(1)})
        peer = ask_peer(data, ld, starts, PEER_EVALUATIONS)[-1] * STARTS / measure.CORES
    work = f"LHC-MR, {SNPS:,} SNPs in LD, {STARTS} starts"
    return Row(work, f"lhcMR, stopped at {PEER_EVALUATIONS} evaluations", 50, first, warm, peer)


def jobs() -> Iterator[tuple[str, Callable[[], Row]]]:
    yield "lhc", with_ld


def large(kind: str) -> tuple[float, float]:
    """Seconds, with compiling, and bytes for a million SNPs, in a process of its own."""
    seconds, peak = measure.command([sys.executable, "-m", __name__, kind]).split()
    return float(seconds), float(peak)


if __name__ == "__main__":
    tagged, sd = draw_ld(1_000_000)
    if sys.argv[1] == "in LD":
        work = partial(mr.lhc_mr, draw_genome(tagged, sd), local_ld=mr.LocalLD(tagged, sd))
    else:
        genome = mr.simulate.heritable_confounder(forward=0.3, snps=len(tagged)).data
        work = partial(mr.lhc_mr, genome)
    print(measure.seconds(work), measure.peak_bytes())
