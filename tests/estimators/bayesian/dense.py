"""Each model's posterior on dense grids, from the joint density of the data. NumPy only."""

import numpy as np
from scipy import special, stats
from scipy.interpolate import CubicSpline

from tests.helpers import arrays


def summary(effects, log_density):
    """The mean, the SD, the quantile function and log P(θ < 0), for a grid that has 0 on it."""
    index = np.linspace(0, len(effects) - 1, 64 * (len(effects) - 1) + 1)
    edges = CubicSpline(np.arange(len(effects)), effects)(index)
    middles = (edges[1:] + edges[:-1]) / 2
    log_mass = CubicSpline(effects, log_density)(middles) + np.log(np.diff(edges))
    log_mass -= special.logsumexp(log_mass)
    mass = np.exp(log_mass)
    mean = mass @ middles
    return (
        mean,
        np.sqrt(mass @ (middles - mean) ** 2),
        lambda levels: np.interp(levels, np.cumsum(mass), edges[1:]),
        special.logsumexp(log_mass[middles < 0]),
    )


def effect_grid(fit, points=161):
    """Close at the estimate and spreading outwards, with 0 on it."""
    centre, width = float(fit.details.posterior.median), float(np.diff(fit.ci(0.5))[0]) / 2
    far = np.arcsinh(8 * float(fit.details.priors.effect_sd) / width)
    steps, zero = np.linspace(-far, far, points), np.arcsinh(-centre / width)
    return centre + width * np.sinh(steps + zero - steps[np.abs(steps - zero).argmin()])


def regression(data, effects, variances, intercept_sd):
    """log N(by; θ bx, diag(variances) + intercept_sd²) for each row of `variances`, and each θ."""
    bx, _, by, _ = arrays(data)
    residuals = np.sign(bx) * (by - effects[:, None] * bx)
    normals = (stats.multivariate_normal(cov=np.diag(v) + intercept_sd**2) for v in variances)
    return np.array([normal.logpdf(residuals) for normal in normals])


def bayesian_egger(data, effects, scale):
    log_f = (np.arange(1500) + 0.5) / 100
    variances = np.exp(log_f)[:, None] * arrays(data)[3] ** 2
    return special.logsumexp(regression(data, effects, variances, scale), axis=0), None


def pleiotropy_average(data, effects, scale):
    """The log likelihood, and each model's share of it."""
    sy, tau = arrays(data)[3], (np.arange(100) + 0.5) * scale / 10
    prior = stats.halfnorm.pdf(tau, scale=scale)[:, None] * scale / 10
    models = [regression(data, effects, [sy**2], 0)[0]] + [
        special.logsumexp(regression(data, effects, sy**2 + tau[:, None] ** 2, sd), 0, prior)
        for sd in (0, scale)
    ]
    return special.logsumexp(models, axis=0), special.softmax(models, axis=0).T


def pair_density(columns, effect, sigma, t, c=0):
    """The density of (bx, by) when γ has SD σ, α has SD t, and their correlation is c."""
    bx, sx, by, sy = columns
    xx, xy = sigma**2 + sx**2, effect * sigma**2 + c * sigma * t
    yy = (effect * sigma) ** 2 + 2 * effect * c * sigma * t + t**2 + sy**2
    determinant = xx * yy - xy**2
    distance = (yy * bx**2 - 2 * xy * bx * by + xx * by**2) / determinant
    return np.exp(-distance / 2) / np.sqrt(determinant)


def direct(name, data, effects, scale, sigmas=14):
    """The log likelihood, and each SNP's mean shrinkage or probability of pleiotropy given θ."""
    columns = bx, sx, _, sy = [column[:, None] for column in arrays(data)]
    spread = 7 / np.sqrt(2 * len(bx))
    steps = np.linspace(-spread, spread, sigmas) + np.arcsinh(np.sqrt(np.mean(bx**2)) / sx.mean())
    steps -= min(steps[0] - (steps[1] - steps[0]) / 2, 0)  # the density is even in σ
    sigma = sx.mean() * np.sinh(steps)
    t = np.median(sy) * np.exp(np.arange(-12, 12, 0.25))
    tau = t[16:-8]
    log_prior = np.log(tau * stats.halfcauchy.pdf(tau, scale=scale))
    ratio = t[:, None] / tau
    mixing = ratio**2 * np.exp(-(ratio**2) / 2) if name == "laplace" else 1 / (ratio + 1 / ratio)
    mixing *= 0.25 if name == "laplace" else 0.5 / np.pi
    mixing[0] += np.maximum(1 - mixing.sum(axis=0), 0) * (tau < np.median(sy))
    correlations = np.linspace(-0.8, 0.8, 9) if name == "horse" else np.zeros(1)
    chances = special.softmax(9 * np.log1p(-(correlations**2)))
    shares, weights = special.roots_sh_legendre(len(bx) // 2 + 1)

    def given(effect, sigma):
        if name == "spike_and_slab":
            slab = shares * pair_density(columns, effect, sigma, tau)[..., None]
            density = slab + (1 - shares) * pair_density(columns, effect, sigma, 0)[..., None]
            logs = np.log(density + 1e-300).sum(axis=0) + log_prior[:, None] + np.log(weights)
            return logs.ravel() + np.log(np.hypot(sigma, sx.mean())), (
                slab / (density + 1e-300)
            ).reshape(len(bx), -1)
        each = pair_density(columns, effect, sigma, t, correlations[:, None, None])
        each = np.tensordot(chances, each, 1)
        v = sy**2 + effect**2 / (1 / sigma**2 + 1 / sx**2)
        density = each @ mixing + 1e-300
        logs = np.log(density).sum(axis=0) + log_prior + np.log(np.hypot(sigma, sx.mean()))
        return logs, (each * v / (v + t**2)) @ mixing / density

    def at(effect):
        logs, means = (np.hstack(x) for x in zip(*(given(effect, s) for s in sigma), strict=True))
        return special.logsumexp(logs), means @ special.softmax(logs)

    return map(np.array, zip(*map(at, effects), strict=True))


def strong_spike_and_slab(data, effects, scale):
    """The log likelihood when k = 1 and few residuals are small, quickly enough for fine grids."""
    bx, sx, by, sy = (column[:, None] for column in arrays(data))
    tau = np.std(by - effects.mean() * bx) * np.exp(np.linspace(-0.5, 0.6, 16))
    shares, weights = special.roots_sh_legendre(len(bx) // 2 + 1)

    def at(effect):
        squares, v = (by - effect * bx) ** 2, sy**2 + (effect * sx) ** 2
        spike, slab = (-(squares / s + np.log(s)) / 2 for s in (v, v + tau**2))
        odds = np.exp(spike - slab)[(spike > slab - 30).any(axis=1), :, None]
        mixed = weights * shares ** len(bx) * (1 + (1 / shares - 1) * odds).prod(axis=0)
        return np.logaddexp.reduce(slab.sum(axis=0) + np.log(mixed.sum(1) / (tau + scale**2 / tau)))

    return np.array([at(effect) for effect in effects])


def posterior(name, data, fit, points=161, **options):
    """`summary` under the fit's own priors, and the posterior means of what comes with it."""
    effects, priors = effect_grid(fit, points), fit.details.priors
    if name in ("bayesian_egger", "pleiotropy_average"):
        log_density, means = globals()[name](data, effects, float(priors.scale))
    else:
        log_density, means = direct(name, data, effects, float(priors.scale), **options)
    log_density = log_density - (effects / float(priors.effect_sd)) ** 2 / 2
    weights = special.softmax(log_density + np.log(np.gradient(effects)))
    return *summary(effects, log_density), None if means is None else weights @ means
