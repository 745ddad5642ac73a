"""SNPs in LD, drawn from the model of LHC-MR without its characteristic function."""

import numpy as np

import mrjax as mr

NEIGHBOURS = 5000
PANEL_SNPS = 1e7
SAMPLE_SIZES = 300_000.0, 200_000.0
TRUTH = mr.LhcParameters(0.3, -0.2, 0.25, 0.2, 0.3, 0.2, 2e-4, 4e-4, 0.1, 1.05, 1.0, 0.1)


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

    on_u = tagged_effect(truth.confounder_share, 1)
    x = tagged_effect(truth.exposure_share, truth.exposure_heritability)
    y = tagged_effect(truth.outcome_share, truth.outcome_heritability)
    own = [x + truth.confounder_on_exposure * on_u, y + truth.confounder_on_outcome * on_u]
    true = np.linalg.solve([[1, -truth.reverse], [-truth.forward, 1]], own)

    ix, iy, ixy = truth[-3:]
    noise = random.multivariate_normal([0, 0], [[ix, ixy], [ixy, iy]], snps).T
    sx, sy = np.power(SAMPLE_SIZES, -0.5)
    return mr.SummaryData(true[0] + sx * noise[0], sx, true[1] + sy * noise[1], sy, *SAMPLE_SIZES)
