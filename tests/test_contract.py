"""The contract that every registered estimator keeps. A new registry entry joins by itself."""

import re
from dataclasses import replace
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mrjax as mr
from tests.helpers import member, padded, simulate

FIELDS = ("beta_exposure", "se_exposure", "beta_outcome", "se_outcome")
SNPS, SIZE = 14, 20
DATA = simulate(1, SNPS, invalid=0.2, tau=0.012)
PADDED = padded(DATA, SIZE)
# Every SNP here is significant, which RIVW would take for the winner's curse.
METHODS = mr.METHODS | {"rivw": partial(mr.rivw, unselected=True)}


@pytest.fixture(params=METHODS.values(), ids=METHODS, scope="module")
def method(request):
    return request.param


def pair(fit):
    return np.array([fit.beta, fit.se])


def in_units(data, x, y):
    bx, sx, by, sy = data.effects
    return data.replace(
        **dict(zip(FIELDS, (bx * x, sx * abs(x), by * y, sy * abs(y)), strict=True))
    )


@cache
def jacobian(method):
    """Compiled: the derivatives of (beta, se) in the four effect arrays, and (beta, se) itself."""

    def outputs(effects, data):
        fit = method(data.replace(**dict(zip(FIELDS, effects, strict=True))))
        return (jnp.stack([fit.beta, fit.se]),) * 2

    return jax.jit(lambda data: jax.jacrev(outputs, has_aux=True)(jnp.stack(data.effects), data))


def test_it_gives_a_consistent_estimate(method):
    fit = method(PADDED)
    low, high = fit.ci(0.9)
    at_the_limit = replace(fit, beta=(high - low) / 2)

    assert (fit.status, fit.n_snps, fit.beta.dtype) == (0, SNPS, np.float64)
    assert abs(fit.beta - 0.3) < 4 * fit.se
    if fit.profile is None:
        assert_allclose([(low + high) / 2, at_the_limit.p_value], [fit.beta, 0.1], rtol=1e-9)
    else:  # a likelihood interval is lopsided, but it too reaches 0 at the level 1 − p
        assert_allclose(fit.ci(1 - fit.p_value)[0], 0, atol=0.02 * fit.se)
    assert_allclose(10**-fit.neg_log10_p, fit.p_value, rtol=1e-12)


def test_jit_changes_nothing(method):
    assert_allclose(jacobian(method)(PADDED)[1], pair(method(PADDED)), rtol=1e-10)


def test_nan_padding_changes_nothing(method):
    scattered = member(PADDED, np.random.default_rng(0).permutation(SIZE))

    assert np.isnan(PADDED.beta_outcome[-1])
    assert_allclose(pair(method(PADDED)), pair(method(DATA)), rtol=1e-9)
    assert_allclose(pair(method(scattered)), pair(method(DATA)), rtol=1e-9)


def test_row_order_changes_nothing(method):
    backwards = member(PADDED, np.r_[SNPS - 1 : -1 : -1, SNPS:SIZE])

    assert_allclose(pair(method(backwards)), pair(method(PADDED)), rtol=1e-9)


def test_allele_flips_change_nothing(method):
    sign = np.random.default_rng(0).choice([-1, 1], SIZE)
    flipped = PADDED.replace(
        beta_exposure=PADDED.beta_exposure * sign, beta_outcome=PADDED.beta_outcome * sign
    )

    assert_allclose(pair(method(flipped)), pair(method(PADDED)), rtol=1e-9)


@pytest.mark.parametrize(("x", "y"), [(1e-4, 1), (1, 1e-4), (1e4, 1e-4), (1e-4, 1e4), (-1, 1)])
def test_units_only_rescale(method, x, y):
    beta, se = pair(method(PADDED))

    assert_allclose(
        pair(method(in_units(PADDED, x, y))), [beta * y / x, se * y / abs(x)], rtol=1e-8
    )


def test_gradients_match_finite_differences_and_ignore_padding(method):
    derivatives = np.asarray(jacobian(method)(PADDED)[0])
    rng = np.random.default_rng(0)

    assert_array_equal(derivatives[..., SNPS:], 0)
    for index, field in enumerate(FIELDS):
        step = 1e-9 * rng.normal(size=SIZE)
        up, down = (PADDED.replace(**{field: getattr(PADDED, field) + s}) for s in (step, -step))
        change = (pair(method(up)) - pair(method(down))) / 2
        assert_allclose(derivatives[:, index] @ step, change, rtol=1e-4, atol=1e-14)


def test_failed_members_leave_the_rest_of_a_batch_alone(method):
    other = simulate(2, SIZE)
    stacked = mr.stack([DATA, other, other, other])
    stacked = stacked.replace(
        se_outcome=stacked.se_outcome.at[2, 3].set(0), mask=stacked.mask.at[3].set(False)
    )
    fits = jax.vmap(method)(stacked)

    assert_array_equal(fits.status, [0, 0, mr.Status.INVALID_INPUT, mr.Status.TOO_FEW_SNPS])
    assert_allclose(pair(fits)[:, 0], pair(method(PADDED)), rtol=1e-9)
    assert_allclose(pair(fits)[:, 1], pair(method(member(stacked, 1))), rtol=1e-9)
    assert np.isnan(pair(fits)[:, 2:]).all()
    assert_array_equal(jacobian(method)(member(stacked, 2))[0], 0)


@pytest.mark.parametrize(("x", "y"), [(1, 1), (1e-4, 1e4), (1e4, 1e-4)])
def test_float32_stays_float32_and_agrees(method, x, y):
    double = in_units(PADDED, x, y)
    single = double.replace(**{field: getattr(double, field).astype("float32") for field in FIELDS})
    fit, exact = method(single), method(double)

    assert {fit.beta.dtype, fit.se.dtype, fit.p_value.dtype, fit.ci()[0].dtype} == {np.dtype("f4")}
    assert_allclose(pair(fit), pair(exact), atol=2e-3 * exact.se)


def test_degenerate_data_give_numbers_or_a_status_but_never_a_silent_nan(method):
    bx, by = PADDED.beta_exposure, PADDED.beta_outcome
    cases = [PADDED.replace(mask=np.arange(SIZE) < count) for count in (1, 2, 3)] + [
        PADDED.replace(beta_exposure=bx.at[0].set(0)),
        PADDED.replace(beta_exposure=0 * bx),
        PADDED.replace(beta_outcome=0 * by),
        PADDED.replace(beta_exposure=0 * bx, beta_outcome=0 * by),
        PADDED.replace(beta_outcome=0.5 * bx),
        PADDED.replace(beta_exposure=bx.at[0].set(1e-12)),
        PADDED.replace(beta_outcome=by.at[0].set(30)),
        member(PADDED, np.zeros(SIZE, int)),
    ]
    fits = [method(case) for case in cases]

    for fit in fits:
        assert np.isfinite(pair(fit)).all() if fit.status == 0 else np.isnan(pair(fit)).all()
    assert [int(fits[index].status) for index in (3, 5, 7, 8, 9)] == [0] * 5
    assert fits[4].status != 0
    assert_allclose(fits[7].beta, 0.5, atol=0.1)


def test_it_needs_no_host_and_no_array_holds_snps_squared(method):
    snps = 5000
    text = jax.jit(method).lower(simulate(0, snps)).as_text()
    shapes = {tuple(map(int, dims.split("x"))) for dims in re.findall(r"tensor<([\dx]+)x\D", text)}

    assert "callback" not in text
    assert max(map(np.prod, shapes)) <= 1000 * snps
