"""Simulation-based calibration of the Bayesian estimators, and the coverage of their intervals.

    python -m experiments.bayesian.calibration [--quick]

Calibration (Talts et al. 2018) draws every parameter from its prior, so the true effect should fall
equally often in each tenth of the posterior; p is from a χ² test of that. The two improper priors
are cut off: σ is uniform up to 10 sx, and log f up to 8. Coverage fixes the effect at 0.3, σ at
6 sx, f at 2 and the scale of the pleiotropy at 1.5 sy, and uses the default priors. There are
30 SNPs.
"""

import argparse

import numpy as np
from scipy import stats

import mrjax as mr
from experiments.markdown import print_header, print_row

# Each method's option for the prior scale of the pleiotropy.
OPTIONS = {"bayesian_egger": "intercept_sd"} | dict.fromkeys(
    ("pleiotropy_average", "laplace", "spike_and_slab", "horseshoe", "horse"), "scale"
)
SNPS, SX, SY = 30, 0.005, 0.008
EFFECT_SD, SCALE = 0.5, SY


def replicates(name, count, rng, from_prior):
    """Data under the method's own model, and the true effects."""
    one, each = (count, 1), (count, SNPS)
    sx, sy = (se * rng.uniform(0.6, 1.4, each) for se in (SX, SY))
    effect, sigma, f, tau, share = np.full(one, 0.3), 6 * SX, 2, 1.5 * SY, 0.3
    if from_prior:
        effect, sigma = rng.normal(0, EFFECT_SD, one), rng.uniform(0, 10 * SX, one)
        f, share = np.exp(rng.uniform(0, 8, one)), rng.uniform(size=one)
        prior = rng.standard_normal if name == "pleiotropy_average" else rng.standard_cauchy
        tau = SCALE * np.abs(prior(one))
    score, noise, intercept = (
        rng.normal(size=each),
        rng.normal(size=each),
        rng.normal(0, SCALE, one),
    )
    gamma = sigma * score

    if name == "bayesian_egger":  # the regressions take the exposure effects as exact
        by = effect * gamma + np.sign(gamma) * intercept + np.sqrt(f) * sy * noise
        return mr.SummaryData(gamma, sx, by, sy), effect[:, 0]
    if name == "pleiotropy_average":
        model = rng.integers(3, size=one)
        direct = (model == 2) * np.sign(gamma) * intercept + (model > 0) * tau * noise
        return mr.SummaryData(gamma, sx, rng.normal(effect * gamma + direct, sy), sy), effect[:, 0]
    c = 2 * rng.beta(10, 10, each) - 1 if name == "horse" else 0
    direct = np.abs(rng.standard_cauchy(each)) * (c * score + np.sqrt(1 - c**2) * noise)
    if name == "laplace":
        direct = rng.laplace(size=each)
    elif name == "spike_and_slab":
        direct = noise * (rng.uniform(size=each) < share)
    bx, by = rng.normal(gamma, sx), rng.normal(effect * gamma + tau * direct, sy)
    return mr.SummaryData(bx, sx, by, sy), effect[:, 0]


def covered(fits, truth):
    low, high = fits.ci()
    return np.mean((low < truth) & (truth < high))


def tenths(fits, truth):
    """How often the truth is in each tenth of the posterior."""
    deciles = [limit for level in (0.2, 0.4, 0.6, 0.8) for limit in fits.ci(level)]
    ranks = (np.array([fits.details.posterior.median, *deciles]) < truth).sum(axis=0)
    return np.bincount(ranks, minlength=10)


def main(names, count):
    print_header("Method", "Calibration p", "Coverage, from the prior", "Coverage, fixed", "Failed")
    for name in names:
        rng, method = np.random.default_rng(list(OPTIONS).index(name)), mr.METHODS[name]
        data, drawn = replicates(name, count, rng, from_prior=True)
        informed = method(data, effect_sd=EFFECT_SD, **{OPTIONS[name]: SCALE})
        data, fixed = replicates(name, count, rng, from_prior=False)
        default = method(data)
        print_row(
            name,
            f"{stats.chisquare(tenths(informed, drawn)).pvalue:.2f}",
            f"{covered(informed, drawn):.1%}",
            f"{covered(default, fixed):.1%}",
            np.count_nonzero([informed.status, default.status]),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="200 replicates in place of 1,000")
    parser.add_argument("--only", nargs="+", choices=OPTIONS, default=OPTIONS)
    arguments = parser.parse_args()
    main(arguments.only, 200 if arguments.quick else 1000)
