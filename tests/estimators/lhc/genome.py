"""One size of genome and one set of options, so that the tests share a compiled fit."""

import functools

import jax

import mrjax as mr

SNPS = 20_000
QUICK = {"starts": 10, "blocks": 40}
DESIGN = {
    "forward": 0.3,
    "reverse": -0.2,
    "snps": SNPS,
    "n_exposure": 80_000.0,
    "exposure_share": 0.01,
    "outcome_share": 0.015,
    "confounder_share": 0.01,
    "exposure_variance": 0.001,
    "outcome_variance": 0.001,
    "confounder_variance": 0.004,
}


def genome(seed=0, **changes):
    return mr.simulate.heritable_confounder(seed, **DESIGN | changes).data


@functools.cache
def fitted():
    return jax.device_get(mr.lhc_mr(genome(), **QUICK))
