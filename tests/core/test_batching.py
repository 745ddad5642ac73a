import subprocess
import sys
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mrjax as mr
from tests.helpers import member, simulate

STACKED = mr.stack([simulate(seed, 5 + seed) for seed in range(11)])


def singly(method, **options):
    fits = [method(member(STACKED, index), **options) for index in range(11)]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *fits)


@pytest.mark.parametrize("chunk_size", [None, 1, 4, 100])
def test_chunks_do_not_change_results_or_details(chunk_size):
    fits = mr.batch(partial(mr.egger, model="fixed"), STACKED, chunk_size=chunk_size)

    jax.tree.map(partial(assert_allclose, rtol=1e-10), fits, singly(mr.egger, model="fixed"))


def test_a_traced_batch_may_end_in_a_short_chunk():
    fits = jax.jit(partial(mr.batch, mr.ivw, chunk_size=4))(STACKED)

    assert_allclose(fits.beta, singly(mr.ivw).beta)


def test_estimators_map_over_any_batch_axes():
    grid = jax.tree.map(lambda leaf: leaf[:6].reshape(2, 3, -1), STACKED)

    assert_allclose(mr.ivw(grid).se.ravel(), singly(mr.ivw).se[:6])


def test_each_member_can_have_its_own_key():
    keys = jax.random.split(jax.random.key(1), 11)
    fits = mr.batch(mr.simple_median, STACKED, keys=keys, draws=50)
    own, other = (mr.simple_median(member(STACKED, 7), key=keys[i], draws=50).se for i in (7, 0))

    assert_allclose(fits.se[7], own)
    assert own != other


def test_gradients_pass_through_a_batch_of_resampling_estimators():
    def total(scale):
        scaled = STACKED.replace(beta_outcome=STACKED.beta_outcome * scale)
        return mr.batch(mr.simple_median, scaled, draws=10).beta.sum()

    assert_allclose(jax.grad(total)(1.0), total(1.0))


@pytest.mark.parametrize(
    "method", [partial(mr.cml, perturbations=4), partial(mr.weighted_mode, draws=4), mr.raps]
)
def test_two_derivatives_pass_through_a_batch_of_solvers(method):
    some = member(STACKED, slice(2))
    direction = np.random.default_rng(0).normal(0, 0.01, some.shape)

    def total(step):
        return mr.batch(method, some.replace(beta_outcome=some.beta_outcome + step * direction))

    both = jax.value_and_grad(lambda step: total(step).beta.sum())
    at = jax.jit(lambda step: jax.jvp(both, (step,), (1.0,)))
    (up, _), (down, _), (_, derivatives) = at(1e-6), at(-1e-6), at(0.0)

    assert_allclose(derivatives, np.subtract(up, down) / 2e-6, rtol=1e-5)


def test_perturbed_copies_have_the_stated_noise():
    data = simulate(0, 4)
    copies = mr.perturb(data, 20_000, key=3)
    noise = [
        (copies.effects[i] - data.effects[i][None]) / data.effects[i + 1][None] for i in (0, 2)
    ]

    assert_allclose(np.cov(np.hstack(noise).T), np.eye(8), atol=0.04)
    assert_allclose(np.mean(noise, axis=1), 0, atol=0.03)
    assert_array_equal(copies.n_outcome, 100_000)


@pytest.mark.parametrize(
    "call",
    [
        lambda: mr.batch(mr.ivw, member(STACKED)),
        lambda: mr.batch(mr.ivw, STACKED, chunk_size=0),
        lambda: mr.perturb(member(STACKED), -1),
        lambda: mr.perturb(member(STACKED), 2.5),
        lambda: mr.batch(mr.cml, STACKED, keys=jax.random.key(0)),
    ],
)
def test_misuse_is_refused(call):
    with pytest.raises(mr.InputError):
        call()


def test_several_devices_give_the_same_and_import_changes_only_x64():
    script = """
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 3)
before = dict(jax.config.values)
import mrjax as mr
assert {key for key in before if before[key] != jax.config.values[key]} == {"jax_enable_x64"}
copies = mr.perturb(mr.SummaryData.from_frame(mr.example()), 50)
np.testing.assert_allclose(mr.batch(mr.ivw, copies).se, jax.vmap(mr.ivw)(copies).se)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("count", [131, 1001])
def test_overlapping_tasks_return_each_member_once_and_in_order(count):
    data = mr.SummaryData(np.arange(count)[:, None] + np.zeros(3), 1, 1, 1)

    numbers = mr.batch(lambda one: one.beta_exposure[0], data, chunk_size=5)

    assert_array_equal(numbers, np.arange(count))


def test_fixed_data_can_be_fitted_inside_a_compiled_function():
    data = member(STACKED, 0)

    assert_allclose(jax.jit(lambda: mr.ivw(data).beta)(), mr.ivw(data).beta)


def test_an_option_may_have_the_name_of_one_of_batchs_own():
    @mr.estimator(min_snps=1)
    def constant(data, *, chunk_size=1.0):
        return mr.Estimate(chunk_size, chunk_size, data.n_snps, None)

    assert_array_equal(constant(STACKED, chunk_size=0.5).beta, np.full(11, 0.5))
