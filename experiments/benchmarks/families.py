"""The three kinds of summary data, unlike those used for tuning, and the ways to analyse each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import mrjax as mr

SIZES = (12, 110, 1_100, 9_000)
PEOPLE = 2e5
LINK = 0.25  # r between neighbouring SNPs: below every pruning rule. methods.R repeats it


class Family(NamedTuple):
    methods: dict[str, Callable]
    replicates: Callable  # (snps, sets) -> stacked data, and the options that they share
    fit: Callable
    command: str | None  # the one that takes a table
    sizes: tuple[int, ...] = SIZES


def _errors(rng: np.random.Generator, snps: int) -> tuple[np.ndarray, np.ndarray]:
    sx = 0.0013 / np.sqrt(rng.uniform(0.15, 0.5, snps))
    return sx, 1.7 * sx * rng.uniform(0.95, 1.05, snps)


def independent(snps: int, sets: int) -> tuple[mr.SummaryData, dict]:
    """SNPs of any strength, and correlated pleiotropy in a seventh of them."""
    rng, shape = np.random.default_rng([2027, snps]), (sets, snps)
    sx, sy = _errors(rng, snps)
    gamma = rng.normal(0, 8, snps) * sx
    direct = (np.arange(snps) % 7 == 0) * rng.normal(0.5 * gamma, 3 * sx)
    bx, by = rng.normal(gamma, sx, shape), rng.normal(direct - 0.2 * gamma, sy, shape)
    return mr.SummaryData(bx, sx, by, sy, PEOPLE, PEOPLE), {}


def correlated(snps: int, sets: int) -> tuple[mr.SummaryData, dict]:
    """Valid SNPs, whose correlations fall geometrically with distance."""
    rng = np.random.default_rng([2028, snps])
    sx, sy = _errors(rng, snps)
    ld = (LINK ** np.abs(np.subtract.outer(*[np.arange(snps)] * 2))).round(12)
    gamma = sx * (ld @ rng.normal(0, 6, snps))
    noise = rng.normal(size=(sets, 2, snps)) @ np.linalg.cholesky(ld).T
    bx, by = gamma + sx * noise[:, 0], sy * noise[:, 1] - 0.2 * gamma
    return mr.SummaryData(bx, sx, by, sy, PEOPLE, PEOPLE), {"ld": ld}


def three_exposures(snps: int, sets: int) -> tuple[mr.MultiData, dict]:
    """Exposures with correlated effects, and direct effects in a seventh of the SNPs."""
    rng = np.random.default_rng([2029, snps])
    sx, sy = _errors(rng, snps)
    sx = sx[:, None] * [1, 1.2, 0.9]
    gamma = sx * (rng.normal(0, 7, (snps, 3)) + rng.normal(0, 4, (snps, 1)))
    outcome = gamma @ [0.2, 0, -0.1] + (np.arange(snps) % 7 == 0) * rng.normal(0, 5 * sy)
    bx, by = rng.normal(gamma, sx, (sets, snps, 3)), rng.normal(outcome, sy, (sets, snps))
    return mr.MultiData(bx, sx, by, sy, PEOPLE, PEOPLE), {}


# By the suffix of their methods' labels.
FAMILIES = {
    "": Family(mr.METHODS, independent, mr.fit, "fit"),
    "+ld": Family(mr.LD_METHODS, correlated, mr.fit, None, SIZES[:3]),
    "+mv": Family(mr.MV_METHODS, three_exposures, mr.mv_fit, "multivariable"),
}
METHODS = {
    name + suffix * (name in mr.METHODS): (name, family)
    for suffix, family in FAMILIES.items()
    for name in family.methods
}
