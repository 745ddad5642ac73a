"""The Bayesian estimators against dense grids, NUTS, their limits and simulated data.

Every data set is padded to one size and every prior is given, so each method compiles once.
"""

from functools import cache, partial

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special, stats

import mrjax as mr
from experiments.bayesian import calibration, nuts
from mrjax.cli.printing import Format, render
from mrjax.estimators.bayesian.marginal import Peaks, marginalise
from mrjax.report.page import templates
from tests.estimators.bayesian import dense
from tests.helpers import arrays, member, padded, simulate

SIZE = 32
PLAIN = simulate(1, 14, invalid=0.2, tau=0.012)
CLEAN = simulate(2, 20)


def fit_of(name, data, scale=0.01, effect_sd=3.0, **options):
    options |= {calibration.OPTIONS[name]: scale, "effect_sd": effect_sd}
    return mr.METHODS[name](padded(data.replace(n_exposure=None, n_outcome=None), SIZE), **options)


def assert_matches_grids(name, data, **grids):
    fit = fit_of(name, data)
    mean, sd, quantile, log_negative, means = dense.posterior(name, data, fit, **grids)
    posterior = fit.details.posterior

    assert_allclose([fit.beta, fit.se], [mean, sd], atol=1e-3 * sd)
    assert_allclose(posterior.median, quantile(0.5), atol=1e-3 * sd)
    for level, error in [(0.3, 1e-3), (0.95, 2e-3), (0.999, 0.01)]:
        expected = quantile([(1 - level) / 2, (1 + level) / 2])
        assert_allclose(fit.ci(level), expected, atol=error * sd)
    assert_allclose(fit.p_value, 2 * np.exp(log_negative), rtol=3e-3)
    assert_allclose(posterior.probability_positive, 1 - fit.p_value / 2, rtol=1e-9)
    return fit, means


@pytest.mark.parametrize("name", calibration.OPTIONS)
def test_the_posterior_matches_dense_grids(name):
    fit, means = assert_matches_grids(name, PLAIN, points=101)

    if name == "pleiotropy_average":
        assert_allclose(fit.details.probabilities, means, atol=1e-3)
    elif means is not None:
        each = fit.details.pleiotropy if name == "spike_and_slab" else fit.details.shrinkage
        assert_allclose(each, np.pad(means, (0, SIZE - len(means))), atol=1e-3)
        chance = means if name == "spike_and_slab" else 1 - means
        assert_allclose(fit.details.pleiotropy, np.pad(chance, (0, SIZE - len(means))), atol=1e-3)


def test_three_snps_and_weak_instruments_match_dense_grids():
    assert_matches_grids("laplace", simulate(3, 3), sigmas=24, points=101)
    assert_matches_grids("horseshoe", simulate(4, 20, effect=2, z=(1, 2.5)), sigmas=30, points=101)


def test_quadrature_agrees_with_nuts():
    fit = fit_of("spike_and_slab", PLAIN)
    chains = nuts.sampler("spike_and_slab", PLAIN, fit.details.priors, 500, 200)(jax.random.key(0))

    assert chains.r_hat < 1.01 and chains.ess > 500 and chains.divergences == 0
    errors = np.array([1, 1, 3, 3]) / np.sqrt(chains.ess)
    assert (np.abs(nuts.differences(fit, chains)) < 3 * errors).all()


@pytest.mark.parametrize("name", ["bayesian_egger", "pleiotropy_average"])
def test_the_truth_is_uniform_in_the_posterior(name):
    data, truth = calibration.replicates(name, 150, np.random.default_rng(0), from_prior=True)
    data, priors = jax.device_get(data), (calibration.SCALE, calibration.EFFECT_SD)
    fits = [fit_of(name, member(data, row), *priors) for row in range(len(truth))]
    fits = jax.tree.map(lambda *rows: np.stack(rows), *fits)

    assert stats.chisquare(calibration.tenths(fits, truth)).pvalue > 0.01
    assert calibration.covered(fits, truth) > 0.9


def test_the_limits_of_bayesian_egger_are_ivw_and_egger():
    bx, _, by, sy = arrays(PLAIN)
    design = np.c_[bx, np.sign(bx)] / sy[:, None]
    (slope, intercept), (q,), *_ = np.linalg.lstsq(design, by / sy)
    f, information = q / (len(bx) - 2), design.T @ design
    ivw = (bx * by / sy**2).sum() / information[0, 0]
    tight, vague = (
        fit_of("bayesian_egger", PLAIN, sd, 1e4, dispersion="plug_in") for sd in (0, 99)
    )

    assert_allclose([tight.beta, tight.se], [ivw, np.sqrt(f / information[0, 0])], rtol=2e-4)
    assert_allclose([vague.beta, vague.details.intercept], [slope, intercept], rtol=1e-3)
    assert_allclose(vague.se, np.sqrt(f * np.linalg.inv(information)[0, 0]), rtol=2e-4)
    assert_allclose(fit_of("bayesian_egger", PLAIN, 99, 1e4).beta, slope, rtol=2e-4)


@pytest.mark.parametrize("name", list(calibration.OPTIONS)[1:])
def test_with_no_room_for_pleiotropy_each_prior_gives_fixed_effect_ivw(name):
    bx, sx, by, sy = arrays(CLEAN)
    information = (bx**2 / sy**2).sum()
    fit = fit_of(name, CLEAN.replace(se_exposure=1e-4 * sx), 1e-8, 1e3)

    assert_allclose(fit.beta, (bx * by / sy**2).sum() / information, rtol=2e-4)
    assert_allclose(fit.se, information**-0.5, rtol=1e-3)


def test_a_vague_scale_favours_the_model_without_pleiotropy():
    data = simulate(2, 20, tau=0.006)
    usual, vague = (fit_of("pleiotropy_average", data, scale).details for scale in (0.01, 1e4))

    assert usual.probabilities[0] < 0.6 and vague.probabilities[0] > 0.99


def test_a_p_value_below_the_smallest_float_is_exact():
    data = simulate(2, 20, z=(400, 900))
    fit = fit_of("bayesian_egger", data, 0, 1e4, dispersion="plug_in")
    log_p = np.log(2) + special.log_ndtr(-float(fit.beta / fit.se))

    assert fit.p_value == 0
    assert_allclose(fit.neg_log10_p, -log_p / np.log(10), rtol=3e-4)
    assert_allclose(fit.ci(1 - 1e-12)[1], fit.beta + stats.norm.isf(5e-13) * fit.se, rtol=1e-5)


@pytest.mark.parametrize("name", ["spike_and_slab", "horseshoe", "horse"])
def test_two_mirrored_clusters_of_very_strong_snps_share_the_posterior(name):
    rng = np.random.default_rng(0)
    bx = rng.uniform(5, 15, 8)
    by = rng.normal(0.5 * bx, 0.01)
    data = mr.SummaryData(np.r_[bx, bx], 0.01, np.r_[by, -by], 0.01)
    fit = fit_of(name, data)

    assert_allclose([fit.beta, fit.details.posterior.probability_positive], [0, 0.5], atol=1e-3)
    assert_allclose(fit.ci(0.8), [-0.5, 0.5], atol=2e-3)


def test_a_narrow_mode_at_each_of_sixty_snps_matches_a_fine_grid():
    rng = np.random.default_rng(32)
    gamma, direct = 30 * rng.uniform(0.5, 1.5, 60), rng.normal(0, 9, 60)
    bx, by = rng.normal(gamma, 0.01), rng.normal(0.3 * gamma + direct, 0.01)
    data, effects = mr.SummaryData(bx, 0.01, by, 0.01), np.arange(-50, 3000) / 5000
    fit = mr.spike_and_slab(data)
    effect_sd, scale = map(float, fit.details.priors)
    log_density = dense.strong_spike_and_slab(data, effects, scale) - (effects / effect_sd) ** 2 / 2
    mean, sd, quantile, _ = dense.summary(effects, log_density)

    assert_allclose(fit.numbers()[:4], [mean, sd, *quantile([0.025, 0.975])], atol=2e-3 * sd)


def test_a_few_valid_snps_are_found_among_many_with_vast_direct_effects():
    rng = np.random.default_rng(0)
    bx, is_valid = rng.uniform(15, 45, SIZE), np.arange(SIZE) < 7
    by = np.where(is_valid, rng.normal(0.6 * bx, 0.01), rng.normal(0.3 * bx, 9))
    fit = fit_of("spike_and_slab", mr.SummaryData(bx, 1e-4, by, 0.01))
    x, y = bx[is_valid], by[is_valid]

    assert_allclose(fit.details.posterior.median, x @ y / (x @ x), atol=2e-6)
    assert_allclose(fit.details.pleiotropy, ~is_valid, atol=0.01)


def test_a_vast_slab_leaves_no_snp_pleiotropic():
    none, vast = (fit_of("spike_and_slab", CLEAN, scale) for scale in (1e-9, 1e6))

    assert_allclose([vast.beta, vast.se], [none.beta, none.se], atol=2e-3 * none.se)
    assert vast.details.pleiotropy.max() < 1e-3 and vast.details.tau > 1e4


def test_knots_find_narrow_modes_far_apart_and_say_when_they_run_out():
    rng = np.random.default_rng(0)
    means = np.sort(np.r_[-4000, rng.normal(0, 500, 25), 90_000])
    sds, weights = np.where(np.arange(27) == 13, 500, 1.0), rng.dirichlet(np.ones(27))

    def log_density(x):
        terms = np.log(weights / sds) - ((x - means) / sds) ** 2 / 2
        return jax.nn.logsumexp(terms), jax.nn.softmax(terms)

    run = partial(marginalise, log_density, 0.0, Peaks(means + 0.8, sds), 1e6)
    ample, scarce = (jax.jit(partial(run, capacity))() for capacity in (960, 100))

    assert ample.converged and not scarce.converged
    assert_allclose(ample.averages, weights, atol=5e-4)


def test_ten_thousand_snps_under_default_priors_give_the_weighted_regression():
    data = simulate(0, 10_000)
    bx, _, by, sy = arrays(data)
    information = (bx**2 / sy**2).sum()
    fit = mr.bayesian_egger(data, intercept_sd=0)
    slope = (bx * by / sy**2).sum() / information
    f = ((by - slope * bx) ** 2 / sy**2).sum() / (len(bx) - 3)

    assert f > 1.03  # clear of the prior's floor
    assert_allclose(fit.beta, slope, atol=1e-3 * fit.se)
    assert_allclose(fit.se, np.sqrt(f / information), rtol=1e-3)
    assert_allclose(fit.details.priors.effect_sd**2, 100 * (1 + (by / sy) ** 2).sum() / information)


def test_bad_priors_and_too_many_rows_are_refused():
    with pytest.raises(mr.InputError, match="scale must be a number above 0"):
        mr.horseshoe(PLAIN, scale=0)
    with pytest.raises(mr.InputError, match="at most 131,072 rows"):
        mr.horse(simulate(0, 2**17 + 1))
    with pytest.raises(mr.InputError, match="no Bayesian method 'ivw'"):
        mr.prior_curve(PLAIN, "ivw")
    with pytest.raises(mr.InputError, match="scales must be a number above 0"):
        mr.prior_curve(PLAIN, scales=[0.1, -1])
    with pytest.raises(mr.InputError, match="varies intercept_sd itself"):
        mr.prior_curve(PLAIN, intercept_sd=0.1)


@cache
def curve_of(name):
    data = padded(PLAIN.replace(n_exposure=None, n_outcome=None), SIZE)
    return mr.prior_curve(data, name, level=0.99, effect_sd=3.0)


def test_the_curve_finds_where_the_interval_reaches_zero():
    curve, average = curve_of("bayesian_egger"), curve_of("pleiotropy_average").table
    table, at_the_point = curve.table, fit_of("bayesian_egger", PLAIN, curve.tipping_point)

    assert_allclose(table["scale"][12], np.median(PLAIN.se_outcome))
    assert ((table["ci_low"] > 0) == (table["scale"] < curve.tipping_point)).all()
    assert_allclose(at_the_point.ci(0.99)[0], 0, atol=1e-3 * at_the_point.se)
    assert_allclose(average[["none", "balanced", "directional"]].sum(axis=1), 1, atol=1e-6)


def test_the_interval_is_called_credible_wherever_it_is_shown():
    fit = fit_of("horseshoe", PLAIN)
    table = fit.to_frame().iloc[[0, 0]].assign(method=["ivw", "horseshoe(scale=1)"])
    direction = {"rows": table.assign(scale="effect").to_dict("records"), "odds_ratio": False}
    direction |= {role: {"name": "X", "log_odds": False} for role in ("exposure", "outcome")}
    page = templates().get_template("parts.html").module.estimates(direction, {}, None)

    assert "95% credible interval" in repr(fit) and "credible" in fit._repr_html_()
    for text in (page, render(table, Format.TABLE)):
        assert "For horseshoe: the posterior mean and SD, a credible interval" in text
    assert "credible" in mr.plots.forest(table, ax=Figure().subplots()).get_xlabel()
    assert "credible" not in render(table[:1], Format.TABLE) + render(table, Format.CSV)


def test_the_plots_draw_the_posterior_and_the_curve():
    fit, curve = fit_of("horseshoe", PLAIN), curve_of("bayesian_egger")
    x, density = mr.plots.posterior(fit, ax=Figure().subplots()).lines[0].get_data()
    drawn = mr.plots.prior_curve(curve, ax=Figure().subplots()).lines

    assert_allclose(np.trapezoid(density, x), 0.999, atol=2e-3)
    assert_allclose(np.trapezoid(x * density, x), fit.beta, rtol=3e-3)
    assert_allclose(drawn[0].get_xydata(), curve.table[["scale", "beta"]])
    assert drawn[1].get_xdata()[0] == curve.tipping_point
    with pytest.raises(mr.InputError, match="too few SNPs"):
        mr.plots.posterior(fit_of("horseshoe", simulate(0, 2)))
    with pytest.raises(mr.InputError, match="one fit of a Bayesian method"):
        mr.plots.posterior(curve)
