"""Losses with parameters, and the forms of RAPS that `learn` tunes."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import mrjax as mr
from mrjax.analysis.learning.tunable import Tunable, differentiated
from mrjax.core.losses import as_loss, huber, tapered, tukey
from mrjax.estimators.families import FAMILIES, KNOTS
from tests.helpers import arrays, simulate

DATA = simulate(3, snps=40, invalid=0.2, tau=0.01)
FALLS = np.array([0.1, 0.05, 0.3, 0.25, 0.2, 0.1])


def flexible_psi(t):
    return t * np.interp(t**2, KNOTS**2, 1 - np.cumsum([0, *FALLS]))


def biweight_loss(t, k):
    return 1 - np.maximum(1 - (t / k) ** 2, 0) ** 3


def expectation(function, kinks):
    return 2 * integrate.quad(lambda z: function(z) * stats.norm.pdf(z), 0, 12, points=kinks)[0]


@pytest.mark.parametrize(
    ("loss", "psi"),
    [
        (huber(0.3), lambda t: min(t, 0.3)),
        (tukey(11.0), lambda t: t * max(1 - t**2 / 121, 0) ** 2),
        (tapered(KNOTS, FALLS), flexible_psi),
    ],
)
def test_a_loss_is_the_integral_of_its_psi_and_its_moments_are_exact(loss, psi):
    moments, mean = loss.moments(), partial(expectation, kinks=loss.kinks)

    assert_allclose(loss.value(np.array(-3.3)), integrate.quad(psi, 0, 3.3, points=loss.kinks)[0])
    assert_allclose(moments.delta, mean(lambda z: z * psi(z)))
    assert_allclose(moments.c1, mean(lambda z: psi(z) ** 2))
    assert_allclose(
        moments.mean_loss, mean(lambda z: psi(z) * stats.norm.sf(z) / stats.norm.pdf(z))
    )


def test_raps_is_differentiable_in_its_constant_and_refuses_one_that_cannot_work():
    @jax.jit
    def fit(constant):
        def numbers(k):
            own = mr.raps(DATA, loss="tukey", constant=k)
            return jnp.stack([own.beta, own.se, own.details.tau2]), own.status

        return jax.jvp(numbers, (constant,), (1.0,), has_aux=True)

    (beta, _, tau2), slopes, _ = fit(3.5)
    bx, sx, by, sy = arrays(DATA)

    def loss(slope):
        return biweight_loss(
            (by - slope * bx) / np.sqrt(sy**2 + tau2 + slope**2 * sx**2), 3.5
        ).sum()

    assert loss(beta) < min(loss(beta - 1e-5), loss(beta + 1e-5))
    assert_allclose(slopes, (fit(3.50001)[0] - fit(3.49999)[0]) / 2e-5, rtol=1e-5)
    assert [fit(-3.5)[2], fit(1.9)[2]] == [mr.Status.INVALID_INPUT, mr.Status.NOT_IDENTIFIED]


def test_the_flexible_fit_solves_its_equations_and_has_exact_derivatives():
    heights = np.array([0.4, 0.8, 2.0, 0.8])
    start = {"falls": FALLS, "scale_constant": 2.2, "strength": heights}
    tunable, vector = Tunable.of(FAMILIES["weights"].estimator, start, positive=True)
    fit = jax.jit(partial(differentiated, tunable=tunable, coverage=0.95, size=None))
    own, way = fit(DATA, vector=vector), 1e-6 * np.random.default_rng(0).normal(size=len(vector))
    above, below = fit(DATA, vector=vector + way), fit(DATA, vector=vector - way)
    (bx, sx, by, sy), beta = arrays(DATA), float(own.beta)

    def residuals(tau2):
        v = sy**2 + tau2 + beta**2 * sx**2
        return (by - beta * bx) / np.sqrt(v), v

    level = 39 * expectation(partial(biweight_loss, k=2.2), [2.2])
    tau2 = optimize.brentq(
        lambda x: biweight_loss(residuals(x)[0], 2.2).sum() - level, 0, 1, xtol=1e-16
    )
    t, v = residuals(tau2)
    g = (bx * (sy**2 + tau2) + beta * by * sx**2) / v
    squares = g**2 * v / (sx**2 * (sy**2 + tau2))
    weight = stats.binom.pmf(np.arange(4)[None], 3, (squares / (squares + 36))[:, None]) @ heights
    terms = weight * g * flexible_psi(t) / np.sqrt(v)

    assert abs(terms.sum()) < 1e-7 * np.abs(terms).sum()
    assert_allclose(own.beta_slope @ way, (above.beta - below.beta) / 2, rtol=1e-5)
    assert_allclose(own.margin_slope @ way, (above.margin - below.margin) / 2, rtol=1e-5)
    signs = np.resize([1, -1], 40)
    other = mr.SummaryData(signs * bx * 1e3, sx * 1e3, -signs * by / 50, sy / 50, 1e5, 1e5)
    assert_allclose(np.array(fit(other, vector=vector)[:2]) * 5e4, [-beta, own.se])


@pytest.mark.parametrize(
    ("loss", "constant", "message"),
    [
        ("l2", 1.0, "take a constant"),
        (lambda t: t**2 + t, None, "finite and even"),
        (lambda t: jnp.stack([t, t]), None, "return one number"),
        (lambda t: np.log1p(t**2), None, "cannot trace the loss"),
    ],
)
def test_a_loss_that_cannot_work_is_refused(loss, constant, message):
    with pytest.raises(mr.InputError, match=message):
        as_loss(loss, constant)
