import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mrjax as mr
from tests import brute_force
from tests.helpers import arrays, simulate

DATA_SETS = [
    simulate(
        seed,
        snps=[8, 30, 40][seed % 3],
        effect=[0, 0.3, -2.5, 6][seed % 4],
        invalid=[0, 0.1, 0.4, 0.5, 0.2][seed % 5],
        tau=[0, 0.02][seed // 60 % 2],
    )
    for seed in range(120)
]


@pytest.mark.parametrize("overdispersion", [False, True])
@pytest.mark.parametrize("loss", ["l2", "huber", "tukey"])
def test_the_slope_is_a_global_minimum_and_tau2_a_root(loss, overdispersion):
    fits = mr.raps(mr.stack(DATA_SETS), loss=loss, overdispersion=overdispersion)

    assert not fits.status.any()
    for data, beta, tau2 in zip(DATA_SETS, *np.array([fits.beta, fits.details.tau2]), strict=True):
        effects = arrays(data)
        least = brute_force.least_loss(loss, effects, tau2)
        assert brute_force.total_loss(loss, effects, beta, tau2) <= least + 1e-9
        if overdispersion:
            score = brute_force.dispersion_score(loss, effects, beta, tau2)
            assert abs(score) < 1e-6 if tau2 > 0 else score < 0


def test_a_loss_function_of_any_scale_gives_the_built_in_fit():
    def scaled_huber(t):
        return 7 * jnp.where(abs(t) < 1.345, t**2 / 2, 1.345 * (abs(t) - 1.345 / 2))

    data = DATA_SETS[61]
    own, built_in = mr.raps(data, loss=scaled_huber), mr.raps(data)

    assert_allclose(
        [own.beta, own.se, *own.details[:2]], [built_in.beta, built_in.se, *built_in.details[:2]]
    )


@pytest.mark.parametrize(
    ("method", "tau"),
    [(mr.profile_likelihood, 0), (mr.aps, 0.01), (mr.raps, 0.01), (mr.divw, 0.01)],
)
def test_intervals_cover_with_weak_instruments(method, tau):
    stacked = mr.stack([simulate(seed, 100, tau=tau, z=(0, 5)) for seed in range(1000)])
    fits = method(stacked)
    low, high = fits.ci()

    assert np.mean((low < 0.3) & (high > 0.3)) == pytest.approx(0.95, abs=0.02)
    assert np.mean(fits.beta) == pytest.approx(0.3, abs=0.1 * float(fits.se.mean()))


def test_a_loss_may_have_a_corner_at_zero():
    data = mr.SummaryData.from_frame(mr.example())
    bx, sx, by, sy = map(np.asarray, data.effects)
    corners = (by / bx)[:, None]
    losses = (np.abs(by - corners * bx) / np.hypot(sy, corners * sx)).sum(axis=1)

    assert_allclose(
        mr.raps(data, loss=abs, overdispersion=False).beta, corners[losses.argmin()], 1e-6
    )
