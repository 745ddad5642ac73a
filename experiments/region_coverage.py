"""Bias and coverage of the methods for one gene region, with exact and with estimated LD.

    python -m experiments.region_coverage [--quick]

The region has 100 variants, of which three raise the exposure, and the true effect is 0.3. Each
replicate has its own summary statistics, and its own panel of 500 people. A method gets all
the variants, or the significant ones after clumping.
"""

import argparse

import numpy as np
from scipy.stats import norm

import mrjax as mr
from experiments.markdown import print_header, print_row

SNPS, PANEL, POPULATION, EFFECT = 100, 500, 20_000, 0.3
N_EXPOSURE, N_OUTCOME = 30_000, 30_000
CAUSAL = {15: 25.0, 48: -14.0, 80: 10.0}  # each variant's z, were it alone


def genotypes(rng):
    """Each haplotype thresholds an autoregressive normal, so LD decays along the region."""
    distance = np.abs(np.subtract.outer(np.arange(SNPS), np.arange(SNPS)))
    latent = rng.multivariate_normal(np.zeros(SNPS), 0.98**distance, (2, POPULATION))
    return (latent < norm.ppf(rng.uniform(0.1, 0.5, SNPS))).sum(axis=0)


def clumped(z, ld, r2):
    kept, waiting = np.zeros(SNPS, bool), np.abs(z) > norm.isf(2.5e-8)
    while waiting.any():
        lead = np.where(waiting, np.abs(z), 0).argmax()
        kept[lead], waiting = True, waiting & (ld[lead] ** 2 < r2)
    return kept


def main(replicates):
    rng = np.random.default_rng(0)
    counts = genotypes(rng)
    exact, spread = np.corrcoef(counts.T), counts.std(axis=0)
    sx, sy = 1 / (spread * N_EXPOSURE**0.5), 1 / (spread * N_OUTCOME**0.5)
    gamma = sx * (exact[:, list(CAUSAL)] @ list(CAUSAL.values()))
    noise = rng.multivariate_normal(np.zeros(SNPS), exact, (2, replicates))
    bx, by = gamma + sx * noise[0], EFFECT * gamma + sy * noise[1]
    panels = [np.corrcoef(rng.choice(counts, PANEL).T) for _ in range(replicates)]

    strength = np.mean((bx / sx) * np.linalg.solve(exact, (bx / sx).T).T)
    print(f"The mean F of all the variants, given their LD, is {strength:.1f}")
    print_header("LD", "Method", "Variants", "Fitted", "Bias", "SD", "Mean SE", "95% coverage")
    for source, matrices in {"exact": [exact] * replicates, "panel": panels}.items():
        data = mr.SummaryData(bx, sx, by, sy, N_EXPOSURE, N_OUTCOME, ld=np.array(matrices))
        runs = [
            (name, None) for name in ("ivw", "ld_likelihood", "pc_ivw", "pc_gmm", "stepwise_ivw")
        ]
        runs += [("ivw", 0.5), ("egger", 0.5), ("ivw", 0.1), ("ld_likelihood", 0.1)]
        for name, r2 in runs:
            masks = [clumped(z, ld, r2) for z, ld in zip(bx / sx, matrices, strict=True) if r2]
            fits = mr.LD_METHODS[name](data.replace(mask=np.array(masks) if r2 else bx != 0))
            ok = np.asarray(fits.status == 0)
            beta, se, low, high = (np.asarray(v)[ok] for v in (fits.beta, fits.se, *fits.ci()))
            numbers = (f"{value:.4f}" for value in (beta.mean() - EFFECT, beta.std(), se.mean()))
            covered = np.mean((low < EFFECT) & (high > EFFECT))
            variants = f"r² < {r2}" if r2 else "all"
            print_row(source, name, variants, f"{ok.mean():.0%}", *numbers, f"{covered:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="200 replicates in place of 1,000")
    main(200 if parser.parse_args().quick else 1000)
