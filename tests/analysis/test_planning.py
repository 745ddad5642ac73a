"""Power and sample size against the closed form for IVW."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import norm

import mrjax as mr

GAMMA = np.linspace(0.03, 0.09, 8)
FIXED = partial(mr.ivw, model="fixed")


def known_instruments(key, *, effect=0.1, n_outcome=1e4, lost=0.0, bias=0.0):
    """A share of the replicates is `lost`: it has no SNPs."""
    noise, sy = jax.random.normal(key, (9,)), jnp.full(8, n_outcome**-0.5)
    kept = jnp.full(8, jax.scipy.special.ndtr(noise[8]) >= lost)
    by = (effect + bias) * GAMMA + sy * noise[:8]
    data = mr.SummaryData(GAMMA, np.full(8, 1e-6), by, sy, mask=kept)
    return mr.simulate.Replicate(data, mr.simulate.Truth(forward=jnp.asarray(effect)))


def design(**changes):
    usual = {"effect": 0.1, "n_outcome": 1e4, "lost": 0.0, "bias": 0.0}
    return {"known": partial(known_instruments, **usual | changes)}


def exact_power(effect, n, level=0.05):
    shift, z = effect * np.sqrt(n * GAMMA @ GAMMA), norm.isf(level / 2)
    return norm.sf(z - shift) + norm.sf(z + shift)


def test_power_is_the_closed_form_and_a_failed_fit_finds_nothing():
    grid = {"effect": [0.0, 0.05, 0.15], "lost": [0.0, 0.3]}
    table = mr.power(design(), FIXED, grid, level=0.1)
    expected = (1 - table["lost"]) * exact_power(table["effect"], 1e4, 0.1)

    assert (abs(table["power"] - expected) < 3 * table["power_mcse"]).all()
    assert_allclose(table["power_mcse"], np.sqrt(expected * (1 - expected) / 2000), rtol=0.1)
    lines = mr.plots.power_curve(table, ax=Figure().subplots()).get_lines()
    assert_allclose([line.get_ydata() for line in lines], table["power"].values.reshape(3, 2).T)


@pytest.mark.parametrize(("power", "level", "effect"), [(0.8, 0.05, 0.1), (0.95, 0.001, -0.02)])
def test_the_sample_size_and_its_error_are_the_closed_form(power, level, effect):
    plan = mr.sample_size(design(effect=effect), FIXED, power, level=level)
    shift = norm.isf(level / 2) + norm.ppf(power)
    n = shift**2 / (effect**2 * GAMMA @ GAMMA)
    error = 2 * n / shift * math.sqrt(power * (1 - power) / 2000) / norm.pdf(norm.ppf(power))

    assert plan.n == pytest.approx(n, abs=3 * error)
    assert plan.n_mcse == pytest.approx(error, rel=0.25)
    assert list(plan.curve["power"] >= power) == list(plan.curve["n"] >= plan.n)
    assert mr.plots.power_curve(plan, ax=Figure().subplots()).get_xlabel() == "n_outcome"


def test_the_answer_says_when_the_power_is_out_of_reach_or_met_at_once_or_spurious():
    capped = mr.sample_size(design(lost=0.3), FIXED)
    easy = mr.sample_size(design(effect=5.0), FIXED)
    biased = mr.sample_size(design(effect=0.01, bias=0.1), FIXED)

    assert capped.n is None
    assert capped.curve["power"].max() == pytest.approx(0.7, abs=0.03)
    assert "No n_outcome up to 1,000,000,000 gives 80% power" in repr(capped)
    assert "of the fits fail" in repr(capped)
    assert repr(easy).startswith("n_outcome = 100 or less gives")
    assert "the test is not valid" in repr(biased)
    assert "not valid" not in repr(easy)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"design": design(effect=0.0)}, "effect is 0"),
        ({"design": ["weak", "balanced"]}, "one design"),
        ({"direction": "reverse"}, "a direction method"),
        ({"power": 80}, "power must be"),
        ({"power": 0.9999}, "needs 50,000 replicates"),
        ({"vary": "people"}, "has n_outcome, not 'people'"),
        ({"vary": "effect"}, "must name a sample size"),
        ({"limits": (1e5, 1e3)}, "two rising sizes"),
        ({"limits": (None, 1e6)}, "two rising sizes"),
    ],
)
def test_a_plan_that_makes_no_sense_is_refused(changes, message):
    with pytest.raises(mr.InputError, match=message):
        mr.sample_size(**{"design": design(), "method": FIXED} | changes)
