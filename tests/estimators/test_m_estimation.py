"""Estimators made from a user's score or log-likelihood."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import mrjax as mr
from experiments.benchmarks.own_estimators import my_raps
from tests.helpers import arrays, padded, simulate

SIZE = 32
DATA = padded(simulate(0, 25, invalid=0.2, tau=0.01), SIZE)


@mr.m_estimator
def weighted(beta, data, shape={"sign": 1.0, "curve": 0.0, "jump": 0.0}):  # noqa: B006
    """IVW's score; with a `curve` it has no root, and with a `jump` no slope."""
    bx, _, by, sy = data.effects
    t = (by - beta * bx) / sy
    smooth = shape["sign"] * t * bx / sy + shape["curve"] * (1 + t**2)
    return smooth + shape["jump"] * jnp.sign(t) * bx / sy


def closeness(xp, beta, effects, width, order, trim):
    """A normal kernel or a trimmed square, with first- (0) or second-order (1) errors."""
    bx, sx, by, sy = effects
    square = (by - beta * bx) ** 2 / (sy**2 + order * beta**2 * sx**2) / width**2
    return xp.where(trim > 0, -xp.minimum(square, 1), xp.exp(-square / 2))


@mr.likelihood_estimator
def kernel(beta, data, *, width=1.0, order=1.0, trim=0.0):
    return closeness(jnp, beta, data.effects, width, order, trim)


def clusters(seed):
    """Three slopes, on scales and with strengths that vary by orders of magnitude."""
    rng = np.random.default_rng(seed)
    m = rng.integers(8, SIZE)
    sx, sy = rng.uniform(0.2, 2, (2, m)) * 10 ** rng.uniform(-6, 3, (2, 1))
    true = rng.normal(size=m) * rng.choice([1.5, 5, 30, 200]) * sx
    slopes = rng.normal(size=3) * rng.choice([0.1, 1, 5]) * sy.mean() / sx.mean()
    bx, by = rng.normal(true, sx), rng.normal(rng.choice(slopes, m) * true, sy)
    return padded(mr.SummaryData(bx, sx, by, sy, 1e5, 1e5), SIZE)


@pytest.mark.parametrize("sign", [1.0, -1.0, 1e-20])
@pytest.mark.parametrize("unit", [1, 1e-8, -1e8])
def test_a_linear_score_of_any_sign_and_units_gives_least_squares(sign, unit):
    data = DATA.replace(
        beta_exposure=DATA.beta_exposure * unit, se_exposure=DATA.se_exposure * abs(unit)
    )
    bx, _, by, sy = arrays(data)
    x, y = bx / sy, by / sy
    beta = x @ y / (x @ x)
    fit = weighted(data, shape={"sign": sign, "curve": 0.0, "jump": 0.0})

    assert (fit.status, fit.n_snps) == (0, 25)
    assert_allclose([fit.beta, fit.se], [beta, np.linalg.norm(x * (y - beta * x)) / (x @ x)], 1e-10)


def test_the_degrees_of_freedom_count_the_snps_that_carry_the_estimate():
    bx, _, _, sy = arrays(DATA)
    weight = (bx / sy) ** 2

    assert weighted(DATA).df == round(weight.sum() ** 2 / (weight**2).sum()) - 1 < 20


def test_intervals_cover_with_ten_snps():
    fits = [weighted(padded(simulate(seed, 10, z=(1, 30)), SIZE)) for seed in range(300)]
    p_values = [2 * stats.t.sf(abs(float(f.beta) - 0.3) / float(f.se), int(f.df)) for f in fits]

    assert 0.02 < np.mean(np.less(p_values, 0.05)) < 0.08


def test_the_small_sample_error_sums_the_squared_leave_one_out_changes():
    bx, _, by, sy = arrays(DATA)
    x, y = bx / sy, by / sy
    changes = (x @ y - x * y) / (x @ x - x**2) - x @ y / (x @ x)
    fit = weighted(DATA, small_sample=True)

    assert_allclose([fit.se, fit.df], [np.linalg.norm(changes), 24])


@pytest.mark.parametrize("part", ["curve", "jump"])
def test_a_score_with_no_root_or_no_slope_fails_and_says_so(part):
    fit = weighted(DATA, shape={"sign": 0.0, "curve": 0.0, "jump": 0.0} | {part: 1.0})

    assert fit.status == mr.Status.NO_ROOT
    assert np.isnan(fit.beta)
    assert fit.to_frame()["status"].item().startswith("no smooth root")


@pytest.mark.parametrize("slope", [0, 0.3, 1, -1])
def test_snps_exactly_on_a_line_give_its_slope(slope):
    fit = weighted(DATA.replace(beta_outcome=slope * DATA.beta_exposure))

    assert_allclose([fit.status, fit.beta, fit.se], [0, slope, 0], atol=1e-14)


def test_a_peak_that_rests_on_one_snp_is_not_identified():
    data = padded(mr.SummaryData([1.0, 1, 1], 0.01, [1.0, 2, 3], 0.01, 1e5, 1e5), SIZE)

    assert kernel(data, width=3.0, trim=1.0).status == mr.Status.NOT_IDENTIFIED


def test_masked_rows_reach_no_gradient_and_no_scale_unnoticed():
    @mr.m_estimator
    def scaled(beta, data, counted):
        t = (data.beta_outcome - beta * data.beta_exposure) / data.se_outcome
        scale = jnp.sqrt((counted * t**2).sum() / counted.sum())
        return jnp.tanh(t / scale) * data.beta_exposure * data.n_outcome * data.mask

    @jax.jit
    @partial(jax.grad, has_aux=True)
    def slopes(by, counted):
        fit = scaled(DATA.replace(beta_outcome=by), counted=counted)
        return fit.beta, fit

    gradient, fit = slopes(DATA.beta_outcome, np.array(DATA.mask, float))

    assert_allclose(gradient[:25] @ DATA.beta_outcome[:25], fit.beta, equal_nan=False)
    assert slopes(DATA.beta_outcome, np.ones(SIZE))[1].status == mr.Status.USES_MASKED_ROWS


@pytest.mark.parametrize(
    ("width", "order", "trim"), [(2.0, 1.0, 0.0), (0.2, 1.0, 0.0), (1.0, 0.0, 0.0), (3.0, 1.0, 1.0)]
)
def test_the_optimum_is_global(width, order, trim):
    for seed in range(25):
        data = clusters(seed)
        bx, sx, by, sy = effects = arrays(data)
        near = (by / bx)[:, None] + (sy / bx)[:, None] * np.linspace(-3, 3, 61)[None]
        anywhere = np.tan(np.linspace(-1.57, 1.57, 1000)) * sy.mean() / sx.mean()
        fit = kernel(data, width=width, order=order, trim=trim)
        slopes = np.r_[float(fit.beta), near.ravel(), anywhere][:, None]
        heights = closeness(np, slopes, effects, width, order, trim).sum(axis=1)

        assert heights[0] >= heights[1:].max() - 1e-6, seed
        assert_allclose(fit.details.log_likelihood, heights[0])


@pytest.mark.parametrize(("seed", "tau"), [(0, 0.02), (1, 0.005), (4, 0.0)])
def test_raps_rewritten_solves_the_same_equations_with_their_sandwich(seed, tau):
    data = padded(simulate(seed, 25, tau=tau), SIZE)
    fit, built_in = my_raps(data), mr.raps(data)
    tau2 = fit.details.nuisance["tau2"]
    bx, sx, by, sy = arrays(data)

    def scores(x):
        v = sy**2 + x[1] + x[0] ** 2 * sx**2
        t, g = (by - x[0] * bx) / v**0.5, ((sy**2 + x[1]) * bx + x[0] * sx**2 * by) / v
        psi = t.clip(-1.345, 1.345)
        return np.array([g * psi / v**0.5, (t * psi - special.erf(1.345 / 2**0.5)) / v])

    at, free = np.array([fit.beta, tau2.beta]), slice(2 if tau else 1)
    bread = optimize.approx_fprime(at, lambda x: scores(x).sum(axis=1), [1e-8, 1e-12])
    errors = np.linalg.norm(np.linalg.solve(bread[free, free], scores(at)[free]), axis=1)

    assert (built_in.details.tau2 > 0) == (tau > 0)
    assert_allclose(at, [built_in.beta, built_in.details.tau2], rtol=1e-6)
    assert_allclose([fit.se, tau2.se][free], errors, rtol=1e-5)


def test_a_mixture_likelihood_reaches_the_best_of_many_starts():
    def mixture(xp, density, beta, effects, share, tau2):
        bx, _, by, sy = effects
        valid, other = (density(by, beta * bx, xp.sqrt(sy**2 + v)) for v in (0, tau2))
        return xp.logaddexp(xp.log(share) + valid, xp.log1p(-share) + other)

    estimator = mr.likelihood_estimator(
        lambda beta, data, share, tau2: mixture(jnp, norm.logpdf, beta, data.effects, share, tau2),
        nuisance={"share": "share", "tau2": "variance"},
    )
    rng = np.random.default_rng(0)
    for seed, invalid in enumerate([0, 0, 0.3, 0.6, 0.6]):
        data = padded(simulate(seed, 25, invalid=invalid), SIZE)
        fit, effects = estimator(data), arrays(data)

        def loss(x, effects=effects):
            return -mixture(np, stats.norm.logpdf, x[0], effects, x[1], x[2] ** 2).sum()

        bounds = [(-1, 2), (1e-9, 1 - 1e-9), (0, 0.1)]
        starts = rng.uniform(*np.transpose(bounds), (4, 3))
        best = min(optimize.minimize(loss, start, bounds=bounds).fun for start in starts)
        share, tau2 = (fit.details.nuisance[name].beta for name in ("share", "tau2"))
        assert loss(np.array([fit.beta, share, tau2**0.5])) <= best + 1e-5


def test_two_derivatives_in_an_option_and_the_data_match_finite_differences():
    def gradient(x):
        def result(x):
            fit = kernel(DATA.replace(beta_outcome=DATA.beta_outcome + 0.01 * x[1]), width=x[0])
            return (fit.beta + fit.se,) * 2

        slope, value = jax.grad(result, has_aux=True)(x)
        return slope, jnp.append(slope, value)

    program, at = jax.jit(jax.jacfwd(gradient, has_aux=True)), np.array([2.0, 0.0])
    hessian, first = program(at)
    changes = [(program(at + h)[1] - program(at - h)[1]) / 2e-6 for h in 1e-6 * np.eye(2)]

    assert_allclose(np.c_[hessian, first[:2]], changes, rtol=1e-5, atol=1e-9)


def test_it_runs_wherever_a_built_in_does():
    study = mr.simulation_study("bidirectional", [weighted], {"forward": 0.2}, 2, summarise=False)
    both = mr.bidirectional(DATA, weighted, p_threshold=0.01, screen=False)
    bx, sx, _, _ = DATA.effects
    table = mr.fit(DATA, weighted)

    assert_array_equal(study["status"], [0, 0])
    assert both.forward.beta == pytest.approx(
        weighted(DATA.replace(mask=abs(bx) > 2.576 * sx)).beta
    )
    assert (table["method"][0], table["beta"][0]) == ("weighted", weighted(DATA).beta)


def assigning(beta, data):
    terms = data.beta_outcome - beta
    terms[0] = 0
    return terms


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (
            lambda b, d: (d.beta_outcome - b).sum(),
            r"shape \(32,\), but returned shape \(\). Do not",
        ),
        (lambda b, d: (d.beta_outcome - b)[:, None], r"shape \(32, 1\).*stray axis"),
        (lambda b, d: (d.beta_outcome - b,) * 2, "one for each parameter in nuisance="),
        (lambda b, d: None, "returned a NoneType"),
        (lambda b, d: d.beta_outcome > b, "real numbers"),
        (lambda b, d: np.tanh(d.beta_outcome - b), r"line \d+: .*np\.tanh.*Use jax.numpy"),
        (lambda b, d: d.beta_outcome if b > 0 else -b, "jnp.where"),
        (lambda b, d: d.beta_outcome - float(b), "Leave it an array"),
        (lambda b, d: d.beta_outcome - math.exp(b), "math module"),
        (lambda b, d: d.beta_outcome[d.beta_outcome > b], "Keep every row"),
        (jax.grad(lambda b, d: d.beta_outcome * b), "use jax.jacfwd"),
        (lambda b, d: d.by - b, "data.effects"),
        (lambda b, d: d["beta_outcome"] - b, "not a table"),
        (assigning, "assigns into an array"),
        (lambda b, d, k: d.beta_outcome - b * k, "needs a value for 'k'"),
    ],
)
def test_a_faulty_function_gets_an_error_that_says_how_to_mend_it(score, message):
    with pytest.raises(mr.InputError, match=message):
        mr.likelihood_estimator(score)(DATA) if "jnp" in message else mr.m_estimator(score)(DATA)


def test_a_table_of_fits_gives_the_remedy_too():
    table = mr.fit(DATA, mr.m_estimator(lambda beta, data: np.tanh(data.beta_outcome - beta)))

    assert "Use jax.numpy" in table["status"][0]


@pytest.mark.parametrize(
    ("score", "nuisance", "message"),
    [
        (lambda data, beta: 0, None, r"score\(beta, data\)"),
        (lambda beta, data: 0, {"tau2": "variance"}, r"score\(beta, data, tau2\)"),
        (lambda beta, data, tau2: 0, {"tau2": 0.1}, "one of 'variance'"),
        (lambda beta, data, tau2: 0, ["tau2"], "names to their kinds"),
        ("ivw", None, "must be a function"),
    ],
)
def test_a_wrong_declaration_is_refused_at_once(score, nuisance, message):
    with pytest.raises(mr.InputError, match=message):
        mr.m_estimator(score, nuisance=nuisance)
