"""`learn` on problems whose best parameters are known."""

import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mrjax as mr
from mrjax.analysis.learning.trial import Trial
from mrjax.analysis.learning.tunable import Slopes
from mrjax.analysis.performance import rmse_ratio
from tests.helpers import padded

SY = np.geomspace(0.2, 3, 8)
EFFORT = {"steps": 40, "replicates": 512, "check_replicates": 2048}
FEW = {"steps": 20, "check_replicates": 512}


def ratios(key, *, effect, tau):
    by = effect + jnp.sqrt(SY**2 + tau**2) * jax.random.normal(key, (8,))
    data = mr.SummaryData(np.ones(8), np.full(8, 1e-3), by, SY)
    return mr.simulate.Replicate(data, mr.simulate.Truth(forward=jnp.asarray(effect)))


def shrunken_mean(data, parameters):
    """With weights for a variance τ², which the standard error believes."""
    weight = 1 / (data.se_outcome**2 + parameters["tau2"])
    beta, se = data.sum(weight * data.beta_outcome) / data.sum(weight), data.sum(weight) ** -0.5
    return mr.Estimate(parameters["shrink"] * beta, parameters["shrink"] * se, data.n_snps, None)


def exact(parameters, effects):
    """The RMSE in each design, and the widening that the worst needs."""
    tau2, shrink = parameters
    weight = 1 / (SY**2 + tau2)
    sd, se = shrink * np.sqrt(weight**2 @ (SY**2 + 1)) / weight.sum(), shrink / weight.sum() ** 0.5
    bias = np.abs((shrink - 1) * np.array(effects))
    return np.hypot(bias, sd), stats.foldnorm.ppf(0.95, bias.max() / sd) * sd / se / 1.959964


def exact_objective(parameters, effects):
    rmse, widening = exact(parameters, effects)
    return np.log(rmse).mean() + np.log(max(1, widening, 2 / 3 / widening))


EFFECTS = [0.5, 1.0]


@pytest.fixture(scope="module")
def learned():
    start, grid = {"tau2": 0.05, "shrink": 1.0}, {"effect": EFFECTS, "tau": 1.0}
    return mr.learn(
        ratios, shrunken_mean, start, grid=grid, positive=True, **EFFORT, learning_rate=0.2
    )


def test_the_optimum_is_the_exact_one_and_coverage_is_what_holds_it_back(learned):
    found = [learned.parameters[name] for name in ("tau2", "shrink")]
    search = partial(
        optimize.minimize, x0=[1, 0.9], method="Nelder-Mead", bounds=[(0, 9), (0.1, 2)]
    )
    best = search(exact_objective, args=(EFFECTS,))
    careless = search(lambda parameters: np.log(exact(parameters, EFFECTS)[0]).mean())

    assert exact_objective(found, EFFECTS) < best.fun + 0.025
    assert exact_objective(careless.x, EFFECTS) > best.fun + 0.15
    assert learned.widening == pytest.approx(max(1, exact(found, EFFECTS)[1]), rel=0.04)


def test_the_check_and_a_later_study_give_the_exact_error_and_coverage(learned):
    rmse = exact([learned.parameters[name] for name in ("tau2", "shrink")], EFFECTS)[0]
    check = learned.check.query("method == 'learned'")
    grid = {"effect": EFFECTS, "tau": 1.0}
    fits = mr.simulation_study(ratios, learned, grid, 512, summarise=False)
    study = mr.compare_methods(fits, "learned_shrunken_mean")

    for table in (check, study):
        assert (abs(table["rmse"] - rmse) < 3 * table["rmse_mcse"]).all()
        assert (table["coverage"] + 3 * table["coverage_mcse"] > 0.95).all()
    ratio = rmse / exact([0.05, 1.0], EFFECTS)[0]
    assert (abs(check["rmse_ratio"] - ratio) < 3 * check["rmse_ratio_mcse"]).all()
    assert not np.isin(study["rmse"], [*check["rmse"], *learned.history["rmse"]]).any()
    assert learned.history["coverage"].iloc[0] < 0.6
    assert len(mr.plots.learning_curve(learned, ax=Figure().subplots()).get_lines()) == 3


def test_it_is_an_estimator_like_any_other(learned):
    data = mr.SummaryData(np.ones(8), np.full(8, 1e-3), np.arange(8.0), SY)
    weight = 1 / (SY**2 + learned.parameters["tau2"])
    beta = learned.parameters["shrink"] * np.average(np.arange(8), weights=weight)
    row = mr.fit(padded(data, 12), pickle.loads(pickle.dumps(learned))).iloc[0]

    assert_allclose(row["beta"], beta)
    assert_allclose(
        row["se"], learned.widening * learned.parameters["shrink"] / weight.sum() ** 0.5
    )
    with pytest.raises(mr.InputError, match="assumes independent SNPs"):
        learned(data.replace(ld=np.eye(8)))


def gives_up(data, *, shrink=1.0):
    """The error falls with `shrink`, but below 0.8 the fits with the largest errors fail.

    Whatever it is, some fits fail and others have a gradient of NaN.
    """
    fit = shrunken_mean(data, {"tau2": 1.0, "shrink": 1.0})
    first, second = data.beta_outcome[-2:]
    fails = ((shrink < 0.8) & (jnp.abs(fit.beta) > 0.5)) | (first > 4)
    beta = shrink * fit.beta + jnp.sqrt(
        jnp.where(second > 3, 0, 1) * (shrink - shrink) + (second <= 3)
    )
    beta = jnp.where(fails, jnp.nan, beta - (second <= 3))
    return mr.Estimate(beta, shrink * fit.se, data.n_snps, None)


def test_failed_fits_neither_poison_nor_flatter():
    design, optimizer = partial(ratios, effect=0.0, tau=1.0), optax.sgd(0.03)
    learned = mr.learn(design, gives_up, {"shrink": 1.0}, optimizer=optimizer, **EFFORT | FEW)
    start, end = learned.check["failure_rate"]

    assert 0.8 <= learned.parameters["shrink"] < 0.82
    assert end == start > 0.02


def test_giving_up_on_the_worst_replicates_improves_neither_measure():
    error = np.random.default_rng(0).normal(size=1000)

    def trial(failed):
        beta, ones = np.where(failed, np.nan, error), np.where(failed, np.nan, 1)
        return Trial(0 * error, Slopes(beta, ones, 1.96 * ones, ones, failed * 4, None, None))

    start = trial(error > 9)
    for cut in (0.5, 2, 3):
        assert np.all(
            np.array(trial(abs(error) > cut).charged(start, 0.95)) >= start.charged(start, 0.95)
        )


def test_the_error_of_a_ratio_of_rmses_is_its_spread_over_studies():
    shared, own = np.random.default_rng(0).normal(size=(2, 400, 500))
    found = [rmse_ratio(0.6 * a + 0.3 * b, a) for a, b in zip(shared, own, strict=True)]
    ratio, error = np.transpose([list(one.values()) for one in found])

    assert ratio.mean() == pytest.approx(np.hypot(0.6, 0.3), abs=0.002)
    assert error.mean() == pytest.approx(ratio.std(), rel=0.1)


def mean_with(value):
    return lambda data, p: mr.Estimate(
        value(data.beta_outcome[0], p), jnp.ones(()), data.n_snps, None
    )


@pytest.mark.parametrize(
    ("family", "parameters", "message"),
    [
        ("hampel", None, "choose from huber, tukey, loss, weights"),
        ("huber", 1.0, "a mapping with the shapes"),
        ("tukey", {"constant": -1}, "finite and positive"),
        (shrunken_mean, None, "starting values"),
        (mr.raps, {"k": 1.0}, "Its options: loss, constant"),
        (mr.weighted_median, {"draws": 100}, "draws is not a real number"),
        (lambda data, p: p, 1.0, "must return an Estimate"),
        (mean_with(lambda by, p: by if p > 0 else p), 1.0, r"cannot trace.*jnp\.where"),
        (mean_with(lambda by, p: by * (p > 0)), 1.0, "no finite, non-zero gradient"),
        (mean_with(lambda by, p: by * jnp.log(-p)), 1.0, "Every starting fit failed"),
    ],
)
def test_a_family_that_cannot_be_learned_is_refused(family, parameters, message):
    with pytest.raises(mr.InputError, match=message):
        mr.learn(partial(ratios, effect=0.0, tau=1.0), family, parameters, **EFFORT | FEW)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"designs": mr.example()}, "a function or a name, not data"),
        ({"level": 1e-4}, "check_replicates of 10,000 or more"),
        ({"optimizer": optax.adam}, "must come from optax"),
        ({"optimizer": optax.lbfgs()}, "need only gradients"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_fit(changes, message):
    with pytest.raises(mr.InputError, match=message):
        mr.learn(**{"designs": "weak"} | changes)


@pytest.mark.parametrize("plot", ["learning_curve", "learned_weights", "power_curve"])
def test_a_plot_names_the_result_that_it_takes(plot):
    with pytest.raises(mr.InputError, match=r"mrjax\.(learn|power)"):
        getattr(mr.plots, plot)(mr.raps)
