from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mrjax as mr
from tests.helpers import arrays, member, simulate

SNPS = 16


def taper(residuals, scale):
    return np.maximum(1 - (residuals / (1.54764 * scale[:, None])) ** 2, 0)


def scales(residuals, half):
    """Each row's M-scale, by bisection."""
    low = np.full(len(residuals), -8.0)
    for step in 16 / 2 ** np.arange(1, 32):
        low += step * ((1 - taper(residuals, np.exp(low + step)) ** 3).sum(axis=1) > half)
    return np.exp(low)


def least_scale(design, y):
    """Descend from the exact fit through every set of k rows."""
    rows = np.array(list(combinations(range(len(y)), design.shape[1])))
    fits = np.linalg.solve(design[rows], y[rows][..., None])[..., 0]
    for _ in range(8):
        scale = scales(y - fits @ design.T, (len(y) - design.shape[1]) / 2)
        for _ in range(8):
            weighted = design.T * taper(y - fits @ design.T, scale)[:, None] ** 2
            fits = np.linalg.solve(weighted @ design, (weighted @ y)[..., None])[..., 0]
    return scale.min()


@pytest.mark.parametrize(("method", "columns"), [(mr.robust_ivw, 1), (mr.robust_egger, 2)])
def test_the_scale_is_the_global_minimum_and_an_exact_majority_wins(method, columns):
    contested = [simulate(seed, SNPS, invalid=0.45, z=(2, 30)) for seed in range(12)]
    bx, _, by, sy = arrays(contested[0])
    exact = contested[0].replace(beta_outcome=np.where(np.arange(SNPS) < 5, by, -2 * bx))

    fits = method(mr.stack([exact, *contested]))

    expected = [
        least_scale(np.c_[abs(bx) / sy, 1 / sy][:, :columns], np.sign(bx) * by / sy)
        for bx, _, by, sy in map(arrays, contested)
    ]
    assert_allclose(fits.details.residual_se, [0, *expected], rtol=1e-5)
    valid = np.c_[abs(bx) / sy, 1 / sy][5:, :columns]
    assert_allclose([fits.beta[0], fits.se[0]], [-2, np.linalg.inv(valid.T @ valid)[0, 0] ** 0.5])
    assert_allclose(fits.details.weights[0], np.arange(SNPS) >= 5, atol=1e-3)


def test_starts_that_are_taken_in_blocks_reach_the_least_scale():
    data = simulate(3, SNPS, invalid=0.45, z=(2, 30))
    bx, _, by, sy = arrays(data)

    fit = mr.robust_ivw(member(mr.stack([data], size=3000), 0))

    expected = least_scale((abs(bx) / sy)[:, None], np.sign(bx) * by / sy)
    assert_allclose(fit.details.residual_se, expected, rtol=1e-5)


def test_the_floor_is_the_error_of_least_squares_with_the_final_weights():
    data = simulate(0, SNPS)
    bx, _, by, sy = arrays(data)
    # Strong SNPs that happen to lie on the line leave the sandwich almost nothing.
    strong = abs(bx / sy) > np.quantile(abs(bx / sy), 0.6)
    fit = mr.robust_ivw(data.replace(beta_outcome=np.where(strong, 0.3 * bx, by)))
    information = fit.details.weights @ (bx / sy) ** 2

    assert_allclose(fit.se, max(fit.details.residual_se, 1) / information**0.5)
