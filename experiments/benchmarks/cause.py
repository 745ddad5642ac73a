"""CAUSE beside the R package cause, and the memory that a whole genome takes."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import jax

import mrjax as mr
from experiments.benchmarks import measure
from experiments.benchmarks.ratios import Row

SNPS, SETS = 20_000, 8


def run_peer(data: mr.SummaryData) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        table, output = measure.write_table(data, Path(folder)), Path(folder, "cause.json")
        measure.command(["Rscript", Path(__file__).with_suffix(".R"), table, output])
        return json.loads(output.read_text())


def simulate(key: Any, snps: int = SNPS) -> mr.SummaryData:
    return mr.simulate.shared_factor(
        key, theta=0.2, overlap=0.2, snps=snps, acting_share=500 / snps
    ).data


@cache
def rows() -> tuple[Row, ...]:
    data, many = simulate(0), jax.vmap(simulate)(jax.random.split(jax.random.key(0), SETS))
    theirs = run_peer(data)["seconds"] if measure.has_peer("cause") else [None, None]
    step_one = measure.first_and_warm(lambda: mr.cause_nuisance(data), 1)
    nuisance = mr.cause_nuisance(data)
    step_two = measure.first_and_warm(lambda: mr.cause(data, nuisance=nuisance), 1)
    first, warm = (measure.seconds(lambda: mr.cause(many)) for _ in range(2))
    instruments = int(mr.cause(data, nuisance=nuisance).n_snps)
    return (
        Row(f"CAUSE's nuisance parameters, {SNPS:,} SNPs", "cause", 20, *step_one, theirs[0]),
        Row(f"CAUSE's posteriors, {instruments} SNPs", "cause", 20, *step_two, theirs[1]),
        Row(
            f"CAUSE, both steps, per data set of {SETS}",
            "cause",
            20,
            first,
            warm / SETS,
            theirs[0] and sum(theirs),
        ),
    )


def large() -> tuple[float, float]:
    """Seconds, compilation included, and peak bytes for a million SNPs, in a process of its own."""
    seconds, peak = measure.command([sys.executable, "-m", __name__]).split()
    return float(seconds), float(peak)


def jobs() -> Iterator[tuple[str, Callable[[], Row]]]:
    for row in range(3):
        yield "cause", lambda row=row: rows()[row]


if __name__ == "__main__":
    genome = simulate(0, 1_000_000)
    print(measure.seconds(lambda: mr.cause(genome)), measure.peak_bytes())
