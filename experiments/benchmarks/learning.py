"""Learning and power, beside the RAPS fits alone that the same work would need in R."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import jax

import mrjax as mr
from experiments.benchmarks import measure
from experiments.benchmarks.ratios import Row

DESIGN = "outliers"
STEPS, REPLICATES = 50, 256


@cache
def peer_fit() -> float | None:
    data = jax.vmap(mr.simulate.DESIGNS[DESIGN])(jax.random.split(jax.random.key(0), 100)).data
    return measure.peer_seconds("raps", data, 3) / 100 if measure.has_peer("mr.raps") else None


def learning() -> Row:
    """A finite difference takes R two fits. Our time includes the scan and the checks."""
    work = partial(mr.learn, DESIGN, "huber", steps=STEPS, check_replicates=REPLICATES)
    first, warm = measure.first_and_warm(lambda: work(progress=False).vector)
    peer = None if peer_fit() is None else 2 * peer_fit()
    title = "Learning Huber's constant, per training replicate"
    return Row(title, "mr.raps, two fits", 20, first, warm / (STEPS * REPLICATES), peer)


def power() -> Row:
    first, warm = measure.first_and_warm(lambda: mr.power(DESIGN, "raps", progress=False))
    return Row("Power of RAPS, per replicate", "mr.raps", 20, first, warm / 2000, peer_fit())


def jobs() -> Iterator[tuple[str, Callable[[], Row]]]:
    yield "learning", learning
    yield "learning", power
