"""SIMEX, Rücker's framework, Fieller's set for pIVW, and each SNP's influence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mrjax as mr
from tests.helpers import arrays, member, padded, simulate


def replicates(snps, z, effect, directional=0.0, count=500):
    rng = np.random.default_rng(0)
    sx, sy = rng.uniform(0.004, 0.006, snps), rng.uniform(0.008, 0.012, snps)
    gamma = 0.005 * rng.uniform(*z, snps)
    bx = rng.normal(gamma, sx, (count, snps))
    return mr.SummaryData(bx, sx, rng.normal(effect * gamma + directional, sy, (count, snps)), sy)


def least_squares(design, y):
    """The coefficients, their fixed-effect variances and the squared residuals; it broadcasts."""
    inverse = np.linalg.inv(design.mT @ design)
    coefficients = (inverse @ (y @ design)[..., None])[..., 0]
    squares = (y - (design @ coefficients[..., None])[..., 0]) ** 2
    return coefficients, np.linalg.diagonal(inverse), squares


def egger_design(x, sy):
    return np.stack(np.broadcast_arrays(x / sy, 1 / sy), axis=-1)


@pytest.fixture(scope="module")
def diluted():
    data = replicates(50, (4, 12), effect=1, directional=0.01)
    return data, mr.simex_egger(data, draws=250)


def test_simex_removes_the_dilution_and_covers(diluted):
    data, fits = diluted
    low, high = fits.ci()
    naive = [
        np.polyfit(x, y, 1, w=1 / data.se_outcome[0])[0]
        for x, y in zip(*map(np.asarray, data.effects[::2]), strict=True)
    ]

    assert np.mean(naive) < 0.88
    assert abs(fits.beta.mean() - 1) < 0.025
    assert abs(fits.details.intercept.beta.mean() - 0.01) < 0.001
    assert 0.92 < ((low < 1) & (high > 1)).mean() < 0.98


def test_simex_agrees_with_a_plain_simulation(diluted):
    data, fits = diluted
    (bx, sx, by, sy), fit = arrays(member(data)), member(fits)
    added, rng, rows = np.arange(5) / 2, np.random.default_rng(1), []
    for size in np.sqrt(added):
        design = egger_design(rng.normal(bx, size * sx, (8000, 50)), sy)
        values, fixed, squares = least_squares(design, by / sy)
        model = fixed[:, 0] * squares.sum(axis=1) / 48
        rows.append([values[:, 0].mean(), model.mean() - values[:, 0].var()])
    beta, variance = np.polyval(np.polyfit(added, rows, 2), -1)

    assert_allclose(fit.beta, beta, atol=0.15 * fit.se)
    assert_allclose(fit.se, variance**0.5, rtol=0.05)


def test_rucker_walks_through_its_four_models():
    cases = []
    for directional, tau in [(0, 0), (0, 0.02), (0.06, 0), (0.15, 0.02)]:
        data = simulate(8)
        bx, _, _, sy = arrays(data)
        scatter, design = (
            np.random.default_rng(0).normal(0, tau, 30) / sy,
            egger_design(abs(bx), sy),
        )
        scatter -= design @ least_squares(design, scatter)[0]  # so that it moves neither line
        shift = (directional + scatter * sy) * np.sign(data.beta_exposure)
        cases.append(data.replace(beta_outcome=data.beta_outcome + shift))

    fits = mr.rucker(mr.stack(cases))

    assert_array_equal(fits.details.model, list(mr.RuckerModel))
    for model, (bx, sx, by, sy) in enumerate(map(arrays, cases)):
        design, y = egger_design(abs(bx), sy), np.sign(bx) * by / sy
        sy = np.hypot(sy, sx * min(abs(least_squares(design[:, :k], y)[0][0]) for k in (1, 2)))
        design, y = egger_design(abs(bx), sy), np.sign(bx) * by / sy
        origin, line = least_squares(design[:, :1], y), least_squares(design, y)
        q, q_line = origin[2].sum(), line[2].sum()
        (beta, fixed, squares), df, law = (
            (origin, 29, stats.norm) if model < 2 else (line, 28, stats.t(28))
        )
        se = np.sqrt(fixed[0] * (squares.sum() / df if model % 2 else 1))
        p_values = stats.chi2.sf([q, q - q_line, q_line], [29, 1, 28])
        assert_allclose(fits.details.p_values[model], p_values, atol=1e-300)
        assert_allclose(
            [fits.beta[model], fits.p_value[model], fits.ci()[1][model]],
            [beta[0], 2 * law.sf(abs(beta[0]) / se), beta[0] + law.isf(0.025) * se],
        )


def test_pivw_is_unbiased_and_its_fieller_set_covers_with_very_weak_instruments():
    fits = mr.pivw(replicates(60, (0, 1.3), effect=1, count=600), fieller=True, draws=250)
    p_value, low, high, inside = map(np.asarray, fits.details.fieller)

    def holds(value):
        return ((low < value) & (value < high)) == inside

    assert abs(fits.beta.mean() - 1) < 0.08
    assert 0 < np.mean(~inside | np.isinf(low)) < 0.5
    assert 0.92 < holds(1).mean() < 0.98
    assert_array_equal(holds(0), p_value > 0.05)


@pytest.mark.parametrize(("method", "terms"), [("ivw", 1), ("egger", 2)])
def test_cooks_distance_is_the_move_on_leaving_a_snp_out(method, terms):
    data = simulate(2, 12, invalid=0.1)
    bx, _, by, sy = arrays(data)
    design, y = egger_design(abs(bx), sy)[:, :terms], np.sign(bx) * by / sy
    whole, _, squares = least_squares(design, y)
    moves = [least_squares(np.delete(design, j, 0), np.delete(y, j))[0] - whole for j in range(12)]
    distance = ((moves @ design.T) ** 2).sum(axis=1) / (terms * squares.sum() / (12 - terms))

    found = mr.snp_influence(padded(data, 13), method=method)

    assert_allclose(found.cooks_distance, [*distance, np.nan])
    assert_allclose(found.snps.q, [*squares, np.nan])
    assert_allclose(found.snps.p_value, [*stats.chi2.sf(squares, 1), np.nan])
    assert_array_equal(found.influential, [*(distance > 4 / 12), False])
    assert_array_equal(found.snps.outlier, [*(squares > stats.chi2.isf(0.05 / 12, 1)), False])
