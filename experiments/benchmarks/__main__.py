"""Benchmark mrjax beside the R packages that are installed, and print Markdown tables."""

import argparse
import itertools
import platform
import tempfile
from functools import partial
from pathlib import Path

import jax

from experiments.benchmarks import (
    bayesian,
    bma,
    cause,
    families,
    genome_wide,
    growth,
    individual,
    interfaces,
    learning,
    lhc,
    measure,
    own_estimators,
    ratios,
    reading,
    scan,
    sensitivity,
    simulation,
    variants,
)
from experiments.benchmarks.measure import duration, times
from experiments.markdown import print_header, print_row

TABLES = ("growth", "genomes", "reading", "interfaces")  # parts that print a table of their own
PARTS = ("cml", "raps", "median", "mode", "ivw", "process", "simulation", "genome-wide")
PARTS += ("variants", "individual", "bma", "scan", "own")
PARTS += ("learning", "sensitivity", "cause", "lhc", "bayesian", *TABLES)
FAMILIES = (simulation, genome_wide, variants, individual, bma, scan)
FAMILIES += (own_estimators, learning, sensitivity, cause, lhc, bayesian)


def print_growth() -> None:
    print_header("Method", *(f"{snps:,} SNPs" for snps in growth.SIZES))
    for method in growth.METHODS:
        print_row(method, *(f"{growth.peak(method, snps) / 1e9:.2f} GB" for snps in growth.SIZES))
    print_header("Replicates in a study", *(f"{count:,}" for count in simulation.MEMORY_REPLICATES))
    peaks = map(simulation.peak_memory, simulation.MEMORY_REPLICATES)
    print_row("Peak memory", *(f"{peak / 1e9:.2f} GB" for peak in peaks))


def print_genomes() -> None:
    work = {
        "Genome-wide RAPS, 100,000 SNPs, warm": genome_wide.large,
        "CAUSE, 1,000,000 SNPs, first call": cause.large,
        "LHC-MR, 1,000,000 independent SNPs, first call": partial(lhc.large, "independent"),
        "LHC-MR, 1,000,000 SNPs in LD, first call": partial(lhc.large, "in LD"),
    }
    print_header("Work", "Time", "Peak memory")
    for name, run in work.items():
        time, peak = run()
        print_row(name, duration(time), f"{peak / 1e9:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--tables", nargs="+", type=Path, default=[], help="your own, with samplesize.exposure"
    )
    parser.add_argument("--methods", nargs="+", choices=families.METHODS, default=families.METHODS)
    parser.add_argument("--genal", type=Path, help="a Python that has genal-python")
    parser.add_argument("--files", type=Path, help="where to keep the generated GWAS files (3 GB)")
    arguments = parser.parse_args()

    if "growth" in arguments.only and not arguments.tables:
        print_growth()  # first, while this process holds no accelerator memory
    if "genomes" in arguments.only and not arguments.tables:
        print_genomes()
    if "interfaces" in arguments.only and not arguments.tables:
        print_header(*interfaces.HEADER)
        for cells in interfaces.rows(arguments.methods):
            print_row(*cells)
    if "reading" in arguments.only and not arguments.tables:
        print_header(*reading.HEADER)
        with tempfile.TemporaryDirectory() as scratch:
            for cells in reading.table(arguments.files or Path(scratch), arguments.genal):
                print_row(*cells)
    if set(arguments.only) - set(TABLES):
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
                "-" if ratio is None else times(ratio),
                f"{target:,}x" + (", missed" if ratio is not None and ratio < target else ""),
                duration(first),
            )
    print(
        f"\n{jax.devices()[0].device_kind}, {measure.CORES} cores, {platform.machine()}, "
        f"Python {platform.python_version()}, jax {jax.__version__}"
    )


main()
