"""Estimators on people's own data, against textbook formulas and simulated coverage."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.linalg import inv, lstsq
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2, ttest_ind

import mrjax as mr
from experiments import heterogeneous_samples as designs

PEOPLE, SNPS = 1102, 3  # the last of three blocks overlaps the second
KEEP = np.arange(PEOPLE) % 7 > 0


def cohort(seed, frequencies):
    """With a covariate far from 0, unequal error variances, and masked people who hold NaN."""
    rng = np.random.default_rng(seed)
    z = rng.binomial(2, frequencies, (PEOPLE, SNPS)).astype("i1")
    age, confounder = rng.normal(size=(2, PEOPLE))
    x = z @ [0.5, 0.8, -0.4] + age + confounder + rng.normal(size=PEOPLE)
    y = 0.7 * x - age + confounder + rng.normal(size=PEOPLE) * (1 + z[:, 0])
    return mr.Sample(z, np.where(KEEP, x, np.nan), y, np.where(KEEP, age + 1e6, np.nan), KEEP)


A, B = cohort(0, [0.1, 0.3, 0.5]), cohort(1, [0.5, 0.3, 0.2])


def columns(sample):
    z, x, y, c = (np.asarray(v)[KEEP] for v in list(vars(sample).values())[:4])
    return z, x, y, np.c_[np.ones(len(x)), c - 1e6]


def covariance(design, residual, robust):
    bread, (n, k) = inv(design.T @ design), design.shape
    meat = (design.T * residual**2) @ design if robust else design.T @ design * np.mean(residual**2)
    return bread @ meat @ bread * n / (n - k)


def residuals(design, trait):
    return trait - design @ lstsq(design, trait)[0]


def textbook_tsls(z, x, y, c, robust):
    second = np.c_[c, x - residuals(np.c_[c, z], x)]
    coefficients = lstsq(second, y)[0]
    error = y - np.c_[c, x] @ coefficients
    return coefficients[-1], covariance(second, error, robust)[-1, -1] ** 0.5, error


@pytest.mark.parametrize("robust", [False, True])
def test_tsls_matches_the_two_regressions(robust):
    z, x, y, c = columns(A)
    fit, (beta, se, error) = mr.tsls(A, robust=robust), textbook_tsls(z, x, y, c, robust)
    full, reduced = (np.sum(residuals(d, x) ** 2) for d in (np.c_[c, z], c))
    sargan = len(x) * (1 - np.sum(residuals(np.c_[c, z], error) ** 2) / (error @ error))
    f = (reduced - full) / SNPS / (full / (len(x) - SNPS - 2))

    assert_allclose([fit.beta, fit.se], [beta, se], rtol=1e-8)
    assert_allclose(fit.details, [f, sargan, chi2.sf(sargan, SNPS - 1), len(x)], rtol=1e-8)


@pytest.mark.parametrize("robust", [False, True])
def test_two_sample_estimators_match_their_formulas(robust):
    (za, x, _, ca), (zb, _, y, cb) = columns(A), columns(B)
    stages = [(np.c_[za, ca], x), (np.c_[zb, cb], y)]
    small, big = (lstsq(*stage)[0][:SNPS] for stage in stages)
    va, vb = (covariance(d, residuals(d, t), robust)[:SNPS, :SNPS] for d, t in stages)
    beta = lstsq(np.c_[zb @ small, cb], y)[0][0]
    omega, weighted = vb + beta**2 * va, residuals(cb, zb).T @ residuals(cb, zb) @ small
    se = np.sqrt(weighted @ omega @ weighted) / (weighted @ small)
    information = small @ inv(omega) @ small
    best = small @ inv(omega) @ big / information
    q = (big - best * small) @ inv(omega) @ (big - best * small)

    plain, gmm = mr.two_sample_tsls(A, B, robust=robust), mr.two_sample_gmm(A, B, robust=robust)
    assert_allclose([plain.beta, plain.se], [beta, se], rtol=1e-8)
    assert_allclose([gmm.beta, gmm.se, gmm.details.q], [best, information**-0.5, q], rtol=1e-8)


def test_a_score_is_one_instrument():
    z, x, y, c = columns(A)
    fit = mr.score_iv(A, weights=[1, 2, -1])
    assert_allclose([fit.beta, fit.se], textbook_tsls(z @ [1, 2, -1], x, y, c, False)[:2])

    zb, _, yb, cb = columns(B)
    slopes = [lstsq(np.c_[g @ [1, 2, -1], k], t)[0][0] for g, k, t in [(z, c, x), (zb, cb, yb)]]
    two = mr.score_iv(A, B, weights=[1, 2, -1])
    assert_allclose([two.beta, two.n_snps], [slopes[1] / slopes[0], SNPS])


def test_cross_validated_weights_come_from_the_other_folds():
    z, x, y, c = columns(A)
    fold, score = np.arange(len(x)) % 4, np.zeros(len(x))
    for own in (fold == number for number in range(4)):
        score[own] = z[own] @ [np.polyfit(snp, x[~own], 1)[0] for snp in z[~own].T]
        score[own] -= score[own].mean()
    fit = mr.score_iv(A, folds=4)
    assert_allclose([fit.beta, fit.se], textbook_tsls(score, x, y, c, False)[:2])


def test_the_frequency_check_is_welchs_test():
    za, zb = columns(A)[0], columns(B)[0]
    found = mr.compare_frequencies(A, B)
    assert_allclose([found.first, found.second], [za.mean(axis=0) / 2, zb.mean(axis=0) / 2])
    assert_allclose(found.z, ttest_ind(za, zb, equal_var=False).statistic)
    assert_allclose(found.p_value, SNPS * chi2.sf(found.z**2, 1).min())
    assert mr.compare_frequencies(A, A).p_value == 1


def test_matching_pairs_as_many_as_each_genotype_allows():
    first, second = (sample.replace(covariates=None) for sample in (A, B))
    counts = [np.bincount(columns(s)[0] @ [1, 3, 9], minlength=27) for s in (A, B)]
    assert mr.matched_tsls(first, second).details.n_people == np.minimum(*counts).sum()
    apart = second.replace(genotypes=second.genotypes + np.int8(3))
    assert mr.matched_tsls(first, apart).status == mr.Status.NO_COMMON_SUPPORT


def test_gradients_match_finite_differences_and_ignore_masked_people():
    def beta(exposure):
        return mr.two_sample_gmm(A.replace(exposure=exposure), B).beta

    gradient = jax.jit(jax.grad(beta))(A.exposure)
    step = 1e-5 * np.random.default_rng(0).normal(size=PEOPLE)
    assert_array_equal(gradient[~KEEP], 0)
    assert_allclose(gradient @ step, (beta(A.exposure + step) - beta(A.exposure - step)) / 2, 1e-5)


def test_failures_have_a_status_and_leave_a_batch_alone():
    z = np.asarray(A.genotypes)
    members = [
        A,
        A.replace(genotypes=z[:, [0, 1, 0]]),
        A.replace(mask=KEEP & (KEEP.cumsum() < 6)),
        A,
    ]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *members)
    stacked.outcome[3, 1] = np.inf
    fits = mr.tsls(stacked)

    causes = mr.Status.NOT_IDENTIFIED, mr.Status.TOO_FEW_PEOPLE, mr.Status.INVALID_INPUT
    assert_array_equal(fits.status, [0, *causes])
    assert_allclose(fits.beta, [mr.tsls(A).beta, np.nan, np.nan, np.nan])
    assert_array_equal(mr.batch(mr.tsls, stacked).beta, fits.beta)
    assert mr.late(*[mr.Sample(z[:, 0], z[:, 1], z[:, 2])] * 2).status == mr.Status.NOT_BINARY


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: A.replace(mask=None), r"'exposure' is missing .* \(index 0, index 7"),
        (lambda: mr.Sample(np.int8([0, -127, 1])), "'genotypes' is missing"),
        (lambda: mr.Sample([[0, 1], [1, 1], [2, 1]]), "same for everyone .* index 1"),
        (lambda: mr.Sample([0, 1, 2], [1, 2]), "one row for each person"),
        (lambda: mr.Sample(pd.Series([0, 1]), pd.Series([1, 2], [1, 0])), "different indexes"),
        (lambda: mr.Sample(["AA", "AG"]), "must hold numbers"),
        (lambda: mr.tsls(A.replace(outcome=None)), "has no outcome"),
        (lambda: mr.tsls(A.genotypes), "takes a Sample"),
        (lambda: mr.two_sample_tsls(A, B.replace(genotypes=B.genotypes[:, :2])), "same SNPs"),
        (lambda: mr.matched_tsls(A, B.replace(covariates=None)), "same covariates"),
        (lambda: mr.score_iv(A, B), "needs weights"),
        (lambda: mr.score_iv(A, weights="abc"), "array of numbers"),
        (lambda: mr.late(A, B), "one instrument"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(mr.InputError, match=message):
        misuse()


def simulated(title, *names):
    design, methods = designs.DESIGNS[title]
    chosen = {name: methods[name] for name in names}
    return [found for _, found in designs.performance(design, chosen, (300, 2000))]


def assert_centred_and_covering(found):
    assert abs(found["mean"] - 1) < 0.25 * found["sd"]
    assert 0.91 < found["cover"] < 0.985


def test_gmm_is_more_precise_than_two_sample_tsls_and_both_cover():
    plain, gmm = simulated("Linear, different frequencies", "2SLS", "GMM")
    assert_centred_and_covering(plain)
    assert_centred_and_covering(gmm)
    # 0.795 is the ratio of the asymptotic standard deviations in this design.
    assert gmm["se"] / plain["se"] == pytest.approx(0.795, abs=0.02)
    assert gmm["sd"] / plain["sd"] == pytest.approx(0.795, abs=0.06)


def test_matching_removes_the_bias_of_a_non_linear_exposure():
    plain, matched = simulated("Quadratic, different means", "2SLS", "Matched 2SLS")
    assert plain["mean"] == pytest.approx(3, abs=0.1)
    assert_centred_and_covering(matched)


def test_scaling_by_compliance_recovers_the_late():
    wald, scaled = simulated("Different compliance", "Wald ratio", "Scaled LATE")
    assert wald["mean"] == pytest.approx(0.5, abs=0.02)
    assert_centred_and_covering(scaled)


def test_a_cross_validated_score_avoids_weak_instrument_bias():
    assert_centred_and_covering(*simulated("One sample, weak SNPs", "Cross-validated score"))
