"""SNPs in LD: one by one from the model of LHC-MR, or together from correlated variants."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.linalg import lapack

import mrjax as mr

NEIGHBOURS = 5000
PANEL_SNPS = 1e7
SAMPLE_SIZES = 300_000.0, 200_000.0
TRUTH = mr.LhcParameters(0.3, -0.2, 0.25, 0.2, 0.3, 0.2, 2e-4, 4e-4, 0.1, 1.05, 1.0, 0.1)

_SES = np.power(SAMPLE_SIZES, -0.5)


def draw_ld(snps: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """How many variants each SNP tags, and the SD of the correlations: LD scores of about 60."""
    random = np.random.default_rng(seed)
    return NEIGHBOURS * random.beta(3, 12, snps), 0.08 + 0.4 * random.beta(3, 5, snps)


def draw_genome(
    tagged: np.ndarray, sd: np.ndarray, truth: mr.LhcParameters = TRUTH, seed: int = 0
) -> mr.SummaryData:
    """Each SNP tags a Poisson number K of causal variants, whose Σ r² is sd² times a χ²(K)."""
    random, snps = np.random.default_rng([seed, 1]), len(tagged)

    def tagged_effect(share: float, heritability: float) -> np.ndarray:
        squares = random.gamma(random.poisson(tagged * share) / 2, 2)
        return (
            sd * np.sqrt(squares * heritability / (share * PANEL_SNPS)) * random.normal(size=snps)
        )

    return _as_data(_total_effects(tagged_effect, truth) + _noise(random, truth, snps))


def draw_chain(variants: int, seed: int = 0) -> np.ndarray:
    """Each variant's correlation with the one before, in regions of 250: LD scores of about 20."""
    lengths = np.exp(np.random.default_rng(seed).uniform(np.log(4), np.log(60), variants // 250))
    return np.exp(-1 / lengths).repeat(250) * (np.arange(variants) % 250 > 0)


def describe_chain(links: np.ndarray, every: int) -> mr.LocalLD:
    """The LD of `every` so many variants, from their Σ r² and Σ r⁴, as if measured in a panel."""
    ones = np.ones((len(links), 1))
    second, fourth = (
        (_spread(links**power, ones, "N") + _spread(links**power, ones, "T") - 1)[::every, 0]
        for power in (2, 4)
    )
    variance = fourth / (3 * second)
    return mr.LocalLD(second / variance, np.sqrt(variance), panel_snps=len(links))


def draw_chained_genome(
    links: np.ndarray, every: int, truth: mr.LhcParameters, seed: int = 0
) -> mr.SummaryData:
    """z = √n R γ + noise of correlation R, where R = L Lᵀ is that of the Markov chain `links`."""
    random, variants = np.random.default_rng([seed, 2]), len(links)

    def direct_effect(share: float, heritability: float) -> np.ndarray:
        effects, causal = np.zeros(variants), random.binomial(variants, share)
        sd = np.sqrt(heritability / (share * variants))
        effects[random.choice(variants, causal, replace=False)] = random.normal(0, sd, causal)
        return effects

    fresh = np.sqrt(1 - links**2)[:, None]
    rooted = fresh * _spread(links, _total_effects(direct_effect, truth), "T")
    return _as_data(
        _spread(links, fresh * (rooted + _noise(random, truth, variants)), "N")[::every]
    )


def _spread(links: np.ndarray, values: np.ndarray, way: Literal["N", "T"]) -> np.ndarray:
    """Running sums that fade by each link: down the rows for "N", and up them for "T"."""
    bands = np.column_stack([np.ones(len(links)), -np.roll(links, -1)]).T
    return np.asarray(lapack.dtbtrs(bands, values, uplo="L", trans=way, diag="U")[0])


def _total_effects(
    direct: Callable[[float, float], np.ndarray], truth: mr.LhcParameters
) -> np.ndarray:
    """(rows, 2), given each component's `direct` effects for its share and heritability."""
    on_u = direct(truth.confounder_share, 1)
    x = direct(truth.exposure_share, truth.exposure_heritability)
    y = direct(truth.outcome_share, truth.outcome_heritability)
    own = [x + truth.confounder_on_exposure * on_u, y + truth.confounder_on_outcome * on_u]
    return np.asarray((np.linalg.inv([[1, -truth.reverse], [-truth.forward, 1]]) @ own).T)


def _noise(random: np.random.Generator, truth: mr.LhcParameters, rows: int) -> np.ndarray:
    ix, iy, ixy = truth[-3:]
    return random.multivariate_normal([0, 0], [[ix, ixy], [ixy, iy]], rows) * _SES


def _as_data(effects: np.ndarray) -> mr.SummaryData:
    return mr.SummaryData(effects[:, 0], _SES[0], effects[:, 1], _SES[1], *SAMPLE_SIZES)
