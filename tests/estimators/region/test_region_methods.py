"""Each method for correlated SNPs against its definition, worked out directly."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import mrjax as mr
from tests.estimators.region.helpers import EFFECTS, LD, SIZE, gls, pair, region

R = LD.to_numpy()
BX, SX, BY, SY = EFFECTS
PLEIOTROPIC = BY + 4 * SY * np.sin(np.arange(20))


def loadings():
    values, vectors = np.linalg.eigh(np.outer(abs(BX) / SY, abs(BX) / SY) * R)
    count = np.searchsorted(np.cumsum(values[::-1] ** 2) / (values**2).sum(), 0.99) + 1
    return vectors[:, -count:]


def global_minimum(objective):
    grid = np.tan(np.linspace(-1.57, 1.57, 1500))
    at = np.argmin([objective(slope) for slope in grid])
    return optimize.minimize_scalar(objective, grid[at - 1 : at + 2], tol=1e-12).x


def test_pc_ivw_is_gls_on_the_leading_eigenvectors():
    p = loadings()
    slope, se, q = gls(BX @ p, PLEIOTROPIC @ p, p.T @ (np.outer(SY, SY) * R) @ p)
    fit = mr.pc_ivw(region((BX, SX, PLEIOTROPIC, SY)))

    assert fit.details.n_components == p.shape[1]
    assert_allclose(pair(fit), [slope, se * np.sqrt(q / (p.shape[1] - 1))], rtol=1e-9)


def test_the_published_components_depend_on_the_effect_alleles():
    sign = np.sign(BX)
    recoded = region((BX * sign, SX, BY * sign, SY), R * np.outer(sign, sign))
    one, other = (mr.pc_ivw(d, model="fixed", published=True) for d in (region(), recoded))

    assert abs(one.beta - other.beta) > one.se / 2


def test_pc_gmm_refits_with_the_overdispersion_that_balances_q():
    p = loadings()
    count = p.shape[1]

    def joint(beta, se, n):
        a = 1 / (n * se**2 + beta**2)
        inverse, b = np.linalg.inv(p.T @ (np.sqrt(np.outer(a, a)) * R) @ p), (a * beta) @ p
        return inverse @ b, inverse * (1 - b @ inverse @ b) / (n - count + 1)

    (x, cov_x), (y, cov_y) = joint(BX, SX, 50_000), joint(PLEIOTROPIC, SY, 60_000)

    def form(v, slope, tau2):
        return v @ np.linalg.solve(cov_y + tau2 * np.eye(count) + slope**2 * cov_x, v)

    first = global_minimum(lambda b: form(y - b * x, b, 0))
    tau2 = optimize.brentq(lambda t: form(y - first * x, first, t) - count + 1, 0, 1, xtol=1e-16)
    slope = global_minimum(lambda b: form(y - b * x, b, tau2))
    fit = mr.pc_gmm(region((BX, SX, PLEIOTROPIC, SY)))

    assert_allclose(
        [*pair(fit), fit.details.tau2], [slope, form(x, slope, tau2) ** -0.5, tau2], 1e-6
    )


def test_pc_gmm_fails_if_the_components_explain_more_than_the_whole_trait():
    assert mr.pc_gmm(region(n=(100, 100))).status == mr.Status.LD_MISMATCH


@pytest.mark.parametrize("seed", range(5))
def test_the_likelihood_is_maximised_globally_when_two_slopes_compete(seed):
    rng = np.random.default_rng(seed)
    sx, sy = np.exp(rng.normal(-5, 1.2, (2, 20)))
    bx = sx * rng.normal(0, 6, 20)
    by = rng.choice([-4, 3], 20) * bx

    def q(slope):
        omega = (np.outer(sy, sy) + slope**2 * np.outer(sx, sx)) * R
        return (by - slope * bx) @ np.linalg.solve(omega, by - slope * bx)

    assert_allclose(mr.ld_likelihood(region((bx, sx, by, sy))).beta, global_minimum(q), rtol=1e-6)


@pytest.mark.parametrize(
    ("threshold", "max_r2", "people"), [(5e-8, 0.9, None), (0.3, 0.9, 200), (0.3, 0.5, 200)]
)
def test_stepwise_selection_follows_the_conditional_z_scores(threshold, max_r2, people):
    z, chosen, scores = BX / SX, [], []
    while True:
        weights = R[:, chosen] @ np.linalg.inv(R[np.ix_(chosen, chosen)])
        r2 = (weights * R[:, chosen]).sum(axis=1)
        given = (z - weights @ z[chosen]) / np.sqrt(np.where(r2 > max_r2, np.inf, 1 - r2))
        explained = z[chosen] @ np.linalg.solve(R[np.ix_(chosen, chosen)], z[chosen])
        given /= np.sqrt(1 + explained / ((people or np.inf) - len(chosen)))
        if 2 * stats.norm.sf(abs(given).max()) >= threshold:
            break
        chosen.append(abs(given).argmax())
        scores.append(given[chosen[-1]])
    slope, se, q = gls(BX[chosen], BY[chosen], (np.outer(SY, SY) * R)[np.ix_(chosen, chosen)])
    fit = mr.stepwise_ivw(
        region(), p_threshold=threshold, max_r2=max_r2, n_reference=people, max_instruments=16
    )
    found = fit.details.selection

    assert fit.n_snps == len(chosen) > 1
    assert_array_equal(np.asarray(found.step)[chosen], 1 + np.arange(len(chosen)))
    assert_allclose(np.asarray(found.z)[chosen], scores, rtol=1e-9)
    assert_allclose(pair(fit), [slope, se * max(1, q / (len(chosen) - 1)) ** 0.5], rtol=1e-9)


def test_stepwise_selection_says_when_it_finds_nothing_or_too_much():
    loud = region((1000 * SX * np.cos(np.arange(20)), SX, BY, SY))

    assert (
        mr.stepwise_ivw(loud, n_reference=None, max_instruments=16).status
        == mr.Status.TOO_MANY_SNPS
    )
    assert mr.stepwise_ivw(region(), p_threshold=1e-200).status == mr.Status.TOO_FEW_SNPS


def test_stepwise_selection_takes_no_signals_from_the_noise_of_a_panel():
    rng = np.random.default_rng(0)
    panel = np.corrcoef(rng.multivariate_normal(np.zeros(20), R, 500).T)
    data = region((SX * rng.multivariate_normal(150 * R[9], R), SX, BY, SY), panel)

    assert mr.stepwise_ivw(data).n_snps == 1
    assert mr.stepwise_ivw(data, n_reference=None, max_instruments=16).n_snps > 3


def test_gsmr_keeps_the_strongest_of_linked_snps_and_removes_a_planted_outlier():
    kept = []
    for row in np.argsort(-abs(BX / SX)):
        kept += [row] if (R[row, kept] ** 2 <= 0.1).all() else []
    by = 0.3 * BX + 0.1 * SY * np.sin(np.arange(20)) + 9 * SY * (np.arange(20) == kept[1])
    used = [kept[0], *kept[2:]]
    r, z = by / BX, BX / SX
    first = np.average(r[used], weights=(BX**2 / (SY**2 + r**2 * SX**2))[used])
    v = R * (np.outer(SY / BX, SY / BX) + np.outer(first / z, first / z))
    fit = mr.gsmr(region((BX, SX, by, SY)))

    assert (fit.n_snps, *np.flatnonzero(fit.details.outliers)) == (len(kept), kept[1])
    assert_allclose(pair(fit), gls(np.ones(len(used)), r[used], v[np.ix_(used, used)])[:2])


def test_published_gsmr_without_ld_or_heidi_is_second_order_ivw():
    r = BY / BX
    expected = gls(BX, BY, np.diag(SY**2 + r**2 * SX**2))
    fit = mr.gsmr(region().replace(ld=None), heidi=0.0, published=True)

    assert_allclose(pair(fit), expected[:2])


@pytest.mark.parametrize("strength", [0.3, 1, 30])
def test_colocalisation_sums_over_every_pair_of_causal_variants(strength):
    """At the greatest strength the Bayes factors overflow, and H3 is far below their rounding."""
    bx, by = strength * BX, strength * BY
    x, y = (
        stats.norm.logpdf(b, 0, np.hypot(s, sd)) - stats.norm.logpdf(b, 0, s)
        for b, s, sd in ((bx, SX, 0.15 * 2), (by, SY, 0.2))
    )
    pairs = [x[i] + y[j] for i, j in itertools.permutations(range(20), 2)]
    total = np.logaddexp.reduce
    evidence = np.log([1, 1e-4, 1e-4, 1e-8, 1e-5]) + list(map(total, ([0], x, y, pairs, x + y)))
    found = mr.coloc(region((bx, SX, by, SY)), exposure_sd=2, binary_outcome=True)

    assert_allclose(found.posterior, np.exp(evidence - total(evidence)), rtol=1e-8, atol=1e-300)
    assert_allclose(found.variant, np.pad(np.exp(x + y - total(x + y)), (0, SIZE - 20)), atol=1e-10)


def test_one_snp_cannot_be_two_distinct_variants():
    found = mr.coloc(region(EFFECTS[:, :1], R[:1, :1]), exposure_sd=2, binary_outcome=True)

    assert (found.distinct, found.shared) == (0, pytest.approx(1, abs=0.01))


def test_colocalisation_does_not_guess_a_traits_units():
    with pytest.raises(mr.InputError, match="needs the outcome's scale"):
        mr.coloc(region(), exposure_sd=1)
