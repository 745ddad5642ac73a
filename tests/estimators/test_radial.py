from functools import partial

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.optimize import brentq, minimize_scalar
from scipy.stats import chi2

import mrjax as mr
from mrjax.estimators import exact_weights
from tests.helpers import arrays, simulate, table

SNPS = 30


def exact_q(effects, slope, scale=1):
    bx, sx, by, sy = effects
    slope = np.asarray(slope)[..., None]
    return ((by - slope * bx) ** 2 / (scale * sy**2 + (slope * sx) ** 2)).sum(axis=-1)


def least_q(effects, scale):
    grid = np.tan(np.linspace(-1.57, 1.57, 400))
    best = np.clip(exact_q(effects, grid, scale).argmin(), 1, len(grid) - 2)
    around, precise = grid[[best - 1, best + 1]], {"xatol": 1e-10}
    return minimize_scalar(lambda b: exact_q(effects, b, scale), bounds=around, options=precise)


def random_effects(effects):
    def excess(scale):
        return least_q(effects, scale).fun - (SNPS - 1)

    scale = brentq(excess, 1, 1e4) if excess(1) > 0 else 1
    return least_q(effects, scale).x, scale


@pytest.mark.parametrize("setting", [{"tau": 0.03}, {"effect": 5, "tau": 0.05}, {"z": (0, 4)}])
def test_exact_random_effects_bring_q_down_to_its_degrees_of_freedom(setting):
    data = simulate(0, SNPS, **setting)
    fit = mr.radial_ivw(data, weights="exact", draws=500)

    assert_allclose([fit.beta, fit.details.scale], random_effects(arrays(data)), rtol=1e-6)


def test_their_error_is_that_of_resampling_snps():
    data, rng = simulate(0, SNPS, tau=0.03), np.random.default_rng(0)
    effects = np.array(arrays(data))
    slopes = [random_effects(effects[:, rng.integers(0, SNPS, SNPS)])[0] for _ in range(150)]

    assert_allclose(mr.radial_ivw(data, weights="exact", draws=500).se, np.std(slopes), rtol=0.15)


def exact_interval(**setting):
    data = simulate(4, SNPS, **setting)
    fit = mr.radial_ivw(data, weights="exact", model="fixed")
    return arrays(data), fit.beta, np.array(fit.details.exact_interval)


@pytest.mark.parametrize("effect", [0.3, -4])
def test_the_exact_interval_ends_where_q_turns_significant(effect):
    effects, beta, (low, high) = exact_interval(effect=effect)

    assert low < beta < high
    assert_allclose(exact_q(effects, [low, high]), chi2.isf(0.05, SNPS - 1))


def test_the_exact_interval_can_be_empty_or_unbounded():
    effects, _, ends = exact_interval(z=(0, 0.01))

    assert exact_q(effects, 1e9) < chi2.isf(0.05, SNPS - 1)
    assert np.isinf(ends).any()
    assert np.isnan(exact_interval(tau=0.05)[2]).all()


def test_an_empty_exact_interval_stays_empty_in_a_large_batch():
    ends = partial(exact_weights.exact_interval, simulate(4, SNPS, tau=0.05), level=0.05)

    assert np.isnan(jax.jit(jax.vmap(ends))(np.full(5000, 0.3))).all()


def test_iterative_weights_reproduce_their_slope():
    data = simulate(1, SNPS, effect=2, tau=0.02)
    bx, sx, by, sy = arrays(data)
    fit = mr.radial_egger(data, weights="iterative")
    root = abs(bx) / np.hypot(sy, fit.beta * sx)

    assert_allclose(np.polyfit(root, by / bx * root, 1), [fit.beta, fit.details.intercept.beta])


def test_the_plot_puts_each_snp_on_the_ray_of_its_ratio_and_names_outliers():
    frame = table("synthetic/clean")
    frame.loc[3, ["SNP", "beta.outcome"]] = "$odd$", frame["beta.outcome"][3] - 0.05
    frame.loc[0, "beta.exposure"] = 0

    ax = mr.plots.radial(frame, weights="first_order", ax=Figure().subplots())

    *_, plain, outlying = (line.get_xydata() for line in ax.lines)
    ratios = frame["beta.outcome"] / frame["beta.exposure"]
    assert_allclose(plain[:, 1] / plain[:, 0], ratios.drop([0, 3]))
    assert_allclose(outlying[:, 0], abs(frame["beta.exposure"] / frame["se.outcome"])[3])
    assert [text.get_text() for text in ax.texts] == [r"\$odd\$"]
    with pytest.raises(mr.InputError, match="too few SNPs"):
        mr.plots.radial(
            frame.assign(**{"beta.exposure": 1.0 * (frame.index == 1)}), weights="first_order"
        )
