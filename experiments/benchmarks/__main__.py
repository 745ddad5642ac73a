"""Benchmark mrjax beside the R packages that are installed, and print Markdown tables."""

import argparse
import itertools
import platform
import tempfile
from pathlib import Path

import jax

from experiments.benchmarks import (
    bayesian,
    cause,
    genome_wide,
    growth,
    lasso,
    learning,
    lhc,
    measure,
    mixtures,
    multivariable,
    own_estimators,
    ratios,
    reading,
    region,
    regression,
    scan,
    sensitivity,
    simulation,
)
from experiments.markdown import print_header, print_row

PARTS = ("cml", "raps", "median", "mode", "ivw", "process", "simulation", "growth", "reading")
PARTS += ("genome-wide", "regression", "region", "mixtures", "lasso", "multivariable", "bma")
FAMILIES = (simulation, genome_wide, regression, region, mixtures, lasso, multivariable)
PARTS += ("scan",)
FAMILIES += (scan,)
PARTS += ("own",)
FAMILIES += (own_estimators,)
PARTS += ("learning",)
FAMILIES += (learning,)
PARTS += ("sensitivity",)
FAMILIES += (sensitivity,)
PARTS += ("cause",)
FAMILIES += (cause,)
PARTS += ("lhc",)
FAMILIES += (lhc,)
PARTS += ("bayesian",)
FAMILIES += (bayesian,)


def duration(seconds: float) -> str:
    scale, unit = next((s, u) for s, u in [(1, "s"), (1e-3, "ms"), (0, "µs")] if seconds >= s)
    return f"{seconds / (scale or 1e-6):.3g} {unit}"


def print_growth() -> None:
    print_header("Method", *(f"{snps:,} SNPs" for snps in growth.SIZES))
    for method in growth.METHODS:
        results = [growth.run(method, snps) for snps in growth.SIZES]
        print_row(method, *(f"{duration(time)}, {peak / 1e9:.2f} GB" for time, peak in results))
    time, peak = genome_wide.large()
    print(f"\nGenome-wide RAPS on 100,000 SNPs: {duration(time)}, {peak / 1e9:.2f} GB")
    time, peak = cause.large()
    print(f"CAUSE on 1,000,000 SNPs, with compilation: {duration(time)}, {peak / 1e9:.2f} GB")
    for kind in ("independent", "in LD"):
        time, peak = lhc.large(kind)
        print(f"LHC-MR on 1,000,000 SNPs, {kind}, compiling: {duration(time)}, {peak / 1e9:.2f} GB")
    print_header("Replicates in a study", *(f"{count:,}" for count in simulation.MEMORY_REPLICATES))
    peaks = map(simulation.peak_memory, simulation.MEMORY_REPLICATES)
    print_row("Peak memory", *(f"{peak / 1e9:.2f} GB" for peak in peaks))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--tables", nargs="+", type=Path, default=[], help="your own, with samplesize.exposure"
    )
    parser.add_argument("--genal", type=Path, help="a Python that has genal-python")
    parser.add_argument("--files", type=Path, help="where to keep the generated GWAS files (3 GB)")
    arguments = parser.parse_args()

    if "growth" in arguments.only and not arguments.tables:
        print_growth()  # first, while this process holds no accelerator memory
    if "reading" in arguments.only and not arguments.tables:
        print_header(*reading.HEADER)
        with tempfile.TemporaryDirectory() as scratch:
            for cells in reading.table(arguments.files or Path(scratch), arguments.genal):
                print_row(*cells)
    if set(arguments.only) - {"growth", "reading"}:
        print_header("Work", "Peer", "Peer's time", "mrjax, warm", "Ratio", "Target", "First call")
    others = [] if arguments.tables else [family.jobs() for family in FAMILIES]
    for part, job in itertools.chain(ratios.jobs(arguments.tables), *others):
        if part in arguments.only:
            work, peer, target, first, warm, theirs = job()
            ratio = None if theirs is None else theirs / warm
            print_row(
                work,
                peer,
                "not installed" if theirs is None else duration(theirs),
                duration(warm),
                "-" if ratio is None else f"{ratio:,.{1 if ratio < 100 else 0}f}x",
                f"{target:,}x" + (", missed" if ratio is not None and ratio < target else ""),
                duration(first),
            )
    print(
        f"\n{jax.devices()[0].device_kind}, {measure.CORES} cores, {platform.machine()}, "
        f"Python {platform.python_version()}, jax {jax.__version__}, float64"
    )


main()
