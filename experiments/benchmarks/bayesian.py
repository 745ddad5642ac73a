"""The Bayesian estimators beside NumPyro's NUTS on the same models; MR-Horse beside its own code.

NUTS runs 4 chains of 500 + 1,000 draws, compiled beforehand. MR-Horse is not an R package: set
MRHORSE to the path of its `mr_horse.R`, which needs R2jags.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import jax

import mrjax as mr
from experiments.bayesian.calibration import OPTIONS
from experiments.benchmarks import measure
from experiments.benchmarks.data import simulate
from experiments.benchmarks.ratios import Row

SNPS, SETS = 50, 100


@cache
def peer(name: str) -> tuple[str, float | None]:
    from experiments.bayesian.nuts import sampler

    data = simulate(SNPS)
    if name != "horse":
        priors = mr.METHODS[name](data).details.priors
        run = sampler(name, data, priors, 1000).lower(jax.random.key(0)).compile()
        return "NumPyro NUTS", measure.seconds(lambda: run(jax.random.key(0)))
    if "MRHORSE" not in os.environ or not measure.has_peer("R2jags"):
        return "mrhorse", None
    with tempfile.TemporaryDirectory() as folder:
        table, script = measure.write_table(data, Path(folder)), Path(__file__).with_suffix(".R")
        return "mrhorse", measure.r_seconds(script, table, os.environ["MRHORSE"])


def row(name: str, sets: int | None) -> Row:
    data = simulate(SNPS, sets)
    first, warm = measure.first_and_warm(lambda: mr.METHODS[name](data), budget=0.3)
    work = f"`{name}`, {SNPS} SNPs" + (f", per data set of {sets:,}" if sets else "")
    title, seconds = peer(name)
    return Row(work, title, 20 if sets else 2, first, warm / (sets or 1), seconds)


def jobs() -> Iterator[tuple[str, Callable[[], Row]]]:
    for name in OPTIONS:
        yield "bayesian", partial(row, name, None)
        yield "bayesian", partial(row, name, SETS)
