"""RAPS written with `m_estimator` beside the built-in one, and the wrappers beside R's loops."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erf

import mrjax as mr
from experiments.benchmarks import measure
from experiments.benchmarks.data import simulate
from experiments.benchmarks.ratios import Row

SNPS = 160
SETS = 2000


@mr.m_estimator(nuisance={"tau2": "variance"})
def my_raps(beta, data, tau2, k=1.345):
    bx, sx, by, sy = data.effects
    v = sy**2 + tau2 + beta**2 * sx**2
    t = (by - beta * bx) / jnp.sqrt(v)
    g = ((sy**2 + tau2) * bx + beta * sx**2 * by) / v
    psi = jnp.clip(t, -k, k)
    return g * psi / jnp.sqrt(v), (t * psi - erf(k / 2**0.5)) / v


def rewritten(sets: int | None) -> Row:
    """The target, 0.5x, is at most twice the built-in's time."""
    data = simulate(SNPS, sets)
    first, warm = measure.first_and_warm(partial(my_raps, data))
    _, built_in = measure.first_and_warm(partial(mr.raps, data))
    np.testing.assert_allclose(my_raps(data).beta, mr.raps(data).beta, rtol=1e-6)
    work = f"RAPS by m_estimator, {SNPS} SNPs" + (", per data set of a batch" if sets else "")
    return Row(work, "mrjax's own raps", 0.5, first, warm / (sets or 1), built_in / (sets or 1))


def wrapped(task: str, work: str, package: str, run: Callable[[mr.SummaryData], object]) -> Row:
    data, peer = simulate(SNPS), None
    first, warm = measure.first_and_warm(partial(run, data))
    if measure.has_peer(package):
        with TemporaryDirectory() as folder:
            table = measure.write_table(data, Path(folder))
            peer = measure.r_seconds(Path(__file__).with_suffix(".R"), task, table)
    return Row(f"{work}, {SNPS} SNPs", package, 2, first, warm, peer)


def jobs() -> Iterator[tuple[str, Callable[[], Row]]]:
    raps = partial(mr.raps, overdispersion=False)
    yield "own", partial(rewritten, None)
    yield "own", partial(rewritten, SETS)
    leave_out, bootstrap = partial(mr.leave_one_out, mr.ivw), mr.with_bootstrap(raps)
    yield "own", partial(wrapped, "leave", "Leave-one-out IVW", "TwoSampleMR", leave_out)
    yield "own", partial(wrapped, "boot", "RAPS, 1,000 SNP bootstraps", "mr.raps", bootstrap)
