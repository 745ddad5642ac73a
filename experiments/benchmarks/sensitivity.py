"""Every SNP's influence on RAPS, beside the refits that R needs for it."""

from collections.abc import Callable, Iterator

import mrjax as mr
from experiments.benchmarks import measure
from experiments.benchmarks.data import copies, simulate
from experiments.benchmarks.ratios import Row

SNPS = 160


def influence() -> Row:
    """The peer fits as many data sets as there are SNPs to leave out."""
    data = simulate(SNPS)
    first, warm = measure.first_and_warm(lambda: mr.influence(mr.raps, data))
    peer = None
    if measure.has_peer("mr.raps"):
        peer = measure.peer_seconds("raps", copies(simulate(SNPS - 1), SNPS), 3)
    return Row(f"Influence on RAPS, {SNPS} SNPs", "mr.raps, refitted", 20, first, warm, peer)


def jobs() -> Iterator[tuple[str, Callable[[], Row]]]:
    yield "sensitivity", influence
