"""Perturbation, bootstrap, jackknife and leave-one-out, around a plain function and a built-in."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mrjax as mr
from tests.helpers import arrays, member, padded, simulate

SNPS, SIZE = 14, 16
DATA = padded(simulate(0, SNPS, tau=0.01), SIZE)
WEIGHTS = np.linspace(1, 2, SIZE)


def mean_ratio(data, *, weights=WEIGHTS, limit=np.inf):
    """A weighted mean, which is NaN above the `limit`."""
    beta = data.sum(weights * data.beta_outcome / data.beta_exposure) / data.sum(weights)
    return mr.Estimate(jnp.where(beta < limit, beta, jnp.nan), jnp.ones(()), data.n_snps, None)


BOOTSTRAP = mr.with_bootstrap(mean_ratio, 4000)
JACKKNIFE = mr.with_jackknife(mean_ratio)
PERTURBATION = mr.with_perturbation(mean_ratio, 50)
RATIOS = np.divide(*arrays(DATA)[2::-2])


def test_leave_one_out_is_the_fit_without_each_row():
    fits = mr.leave_one_out("ivw", DATA, model="fixed")
    bx, _, by, sy = arrays(DATA)
    top, bottom = (x.sum() - np.r_[x, 0, 0] for x in (bx * by / sy**2, bx**2 / sy**2))

    assert_allclose([fits.beta, fits.se], [top / bottom, bottom**-0.5])
    assert_array_equal(fits.n_snps, [SNPS - 1] * SNPS + [SNPS] * 2)


def test_the_jackknife_of_a_mean_is_its_standard_error():
    fit = JACKKNIFE(DATA, weights=np.ones(SIZE))

    assert_allclose([fit.beta, fit.se], [RATIOS.mean(), RATIOS.std(ddof=1) / SNPS**0.5])
    assert fit.df == SNPS - 1
    assert JACKKNIFE(DATA, limit=float(mean_ratio(DATA).beta) + 1e-9).status != 0


def test_the_bootstrap_draws_snps_with_their_options():
    share = np.where(np.median(RATIOS) < RATIOS, 1.0, 0.01)
    fit = BOOTSTRAP(DATA, weights=np.r_[share, np.nan, np.nan])
    rows = np.random.default_rng(0).integers(0, SNPS, (50_000, SNPS))
    draws = np.average(RATIOS[rows], axis=1, weights=share[rows])

    assert_allclose(fit.beta, np.average(RATIOS, weights=share))
    assert_allclose(fit.se, draws.std(), rtol=0.06)
    assert_allclose(fit.details.replicates.mean(), draws.mean(), atol=0.06 * draws.std())


def test_failed_draws_are_counted_and_too_many_fail_the_fit():
    replicates = np.sort(BOOTSTRAP(DATA).details.replicates)
    few, many = (BOOTSTRAP(DATA, limit=replicates[at - 1 : at + 1].mean()) for at in (3900, 3000))

    assert (few.status, few.details.failed, many.details.failed) == (0, 100, 1000)
    assert_allclose(few.se, replicates[:3900].std(ddof=1))
    assert many.status != 0


def test_perturbation_refits_the_draws_of_perturb():
    fit = PERTURBATION(DATA, key=3, overlap=0.5)
    bx, _, by, _ = jax.jit(partial(mr.perturb, draws=50, key=3, overlap=0.5))(DATA).effects
    draws = np.average(np.divide(by, bx)[:, :SNPS], axis=1, weights=WEIGHTS[:SNPS])

    assert_allclose([fit.beta, fit.se], [draws.mean(), draws.std(ddof=1)])
    assert_allclose(fit.details.original_beta, np.average(RATIOS, weights=WEIGHTS[:SNPS]))


@pytest.mark.parametrize(
    "wrapped", [BOOTSTRAP, JACKKNIFE, partial(PERTURBATION, key=3, overlap=0.5)]
)
def test_order_alleles_and_units_change_no_draw(wrapped):
    rng = np.random.default_rng(0)
    rows, sign = rng.permutation(SIZE), rng.choice([-1e3, 1e3], SIZE)
    bx, sx, by, sy = (np.asarray(column)[rows] for column in DATA.effects)
    moved = mr.SummaryData(
        bx * sign, sx * 1e3, by * sign * 2, sy * 2e3, *[np.full(SIZE, 1e5)] * 2, rows < SNPS
    )
    fit, same = wrapped(DATA), wrapped(moved, weights=WEIGHTS[rows])

    assert_allclose([same.beta, same.se], [2 * fit.beta, 2 * fit.se], rtol=1e-9)


def test_a_batch_has_gradients_and_its_failures_stay_apart():
    stacked = mr.stack([DATA, DATA.replace(mask=np.arange(SIZE) < 1)])

    def total(by):
        fits = JACKKNIFE(stacked.replace(beta_outcome=by))
        return jnp.nansum(fits.se), fits

    slopes, fits = jax.jit(jax.grad(total, has_aux=True))(stacked.beta_outcome)
    in_scale = np.vdot(slopes, np.nan_to_num(stacked.beta_outcome))  # the SE is of degree 1

    assert_array_equal(fits.status, [0, mr.Status.TOO_FEW_SNPS])
    assert_allclose([in_scale, member(fits).se], JACKKNIFE(DATA).se)


def test_not_even_a_gradient_holds_snps_squared():
    data, jackknife = simulate(0, 5000), mr.with_jackknife(mr.divw)
    gradient = jax.grad(lambda by: jackknife(data.replace(beta_outcome=by)).se)
    text = jax.jit(gradient).lower(data.beta_outcome).as_text()
    shapes = [map(int, dims.split("x")) for dims in re.findall(r"tensor<([\dx]+)x\D", text)]

    assert max(np.prod(list(shape)) for shape in shapes) <= 10 * 5000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mr.with_bootstrap(mr.ivw, 1), "whole number from 2"),
        (lambda: mr.with_jackknife("ivv"), "no method 'ivv'"),
        (lambda: mr.leave_one_out(DATA, mr.ivw), "estimator comes first"),
        (lambda: mr.leave_one_out(mr.raps, DATA, overlap=2.0), "below 1"),
        (lambda: mr.with_jackknife(mr.cochran_q)(DATA), "must return an Estimate"),
        (lambda: JACKKNIFE(DATA, ld=np.eye(SIZE)), "independent SNPs"),
        (lambda: mr.leave_one_out(mr.ivw, simulate(0, 60_000)), "limited to 50,000"),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises(mr.InputError, match=message):
        call()
