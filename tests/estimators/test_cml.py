import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import mrjax as mr
from experiments import cml_accuracy
from mrjax.core import batching, order, resampling
from tests.helpers import member, padded, simulate

LIPIDS = mr.SummaryData.from_frame(mr.example())


def test_the_objective_is_global_at_every_k_on_random_data_sets():
    bic, path = cml_accuracy.objective_errors([cml_accuracy.random_data(s) for s in range(250)])

    assert bic.max() < 1e-6
    assert path.max() < 1e-6


@pytest.mark.parametrize("seed", [2, 7, 12, 19, 32, 47])
def test_perturbation_matches_brute_force_on_the_same_draws(seed):
    errors = cml_accuracy.perturbation_errors(cml_accuracy.random_data(seed))

    assert np.max(list(errors.values())) < 0.03


@pytest.mark.parametrize(("criterion", "price"), [("bic", np.log(17723)), ("aic", 2)])
@pytest.mark.parametrize("most", [None, 1])
def test_selection_and_averaging_follow_from_the_path(criterion, price, most):
    path = jax.device_get(mr.cml_path(LIPIDS))
    score = (path.deviance + price * np.arange(27))[: None if most is None else most + 1]
    weights = np.pad(np.exp(-score / 2) / np.exp(-score / 2).sum(), (0, 27 - len(score)))
    beta, best = weights @ path.beta, score.argmin()

    fit = mr.cml(LIPIDS, perturbations=0, criterion=criterion, max_invalid=most)

    assert_allclose([fit.beta, fit.se], [beta, weights @ np.hypot(path.se, path.beta - beta)], 1e-6)
    assert_allclose(fit.details.weights, weights, atol=1e-6)
    assert_allclose(
        [fit.details.selected.beta, fit.details.criterion], [path.beta[best], score[best]]
    )
    assert fit.details.n_invalid == fit.details.invalid.sum() == best


def test_goodness_of_fit_follows_from_the_perturbed_paths():
    fit = mr.cml(LIPIDS)
    k, model = int(fit.details.n_invalid), float(fit.details.selected.se) ** 2
    paths = jax.device_get(mr.cml_path(mr.perturb(LIPIDS, 200)))
    slopes, spread = paths.beta[:, k], np.var(paths.se[:, k] ** 2, ddof=1)
    variance, fourth = slopes.var(ddof=1), np.mean((slopes - slopes.mean()) ** 4)
    sampling = np.array([(fourth - variance**2 * 197 / 199) / 200, 2 * variance**2 / 199])

    expected = 2 * norm.sf(abs(model - variance) / np.sqrt(sampling + spread))
    assert_allclose(fit.details.perturbation, expected, rtol=0.01)


@pytest.mark.parametrize("overlap", [-0.9, 0.3, 0.95])
def test_the_path_is_global_under_overlap(overlap):
    data_sets = [cml_accuracy.random_data(seed) for seed in range(40)]
    paths = np.asarray(mr.cml_path(mr.stack(data_sets), overlap=overlap).deviance)

    for data, path in zip(data_sets, paths, strict=True):
        least = cml_accuracy.scan(data.effects, overlap)[1]
        assert_allclose(path[: len(least)], least, atol=1e-6, rtol=0)


def test_overlap_gives_the_published_value_and_zero_changes_nothing():
    path = member(mr.cml_path(mr.stack([LIPIDS] * 40, size=30), overlap=0.3))
    plain, zero = mr.cml(LIPIDS), mr.cml(LIPIDS, overlap=0)

    assert_allclose(
        [path.beta[2], path.se[2], path.deviance[2]], [2.708305, 0.279529, 64.34525], 2e-6
    )
    assert_allclose([zero.beta, zero.se], [plain.beta, plain.se], rtol=1e-10)


def test_perturbations_carry_the_overlap():
    copies = mr.perturb(LIPIDS, 200, overlap=-0.6)
    bx, sx, by, sy = np.asarray(copies.effects)
    fit = mr.cml(LIPIDS, overlap=-0.6)
    slopes = np.array([cml_accuracy.scan(one, -0.6)[0] for one in zip(bx, sx, by, sy, strict=True)])
    noise = [((b - b.mean(axis=0)) / s).ravel() for b, s in ((bx, sx), (by, sy))]

    assert_allclose(np.cov(noise), [[1, -0.6], [-0.6, 1]], atol=0.05)
    assert_allclose(fit.beta, fit.details.weights @ slopes.mean(axis=0), atol=0.03 * fit.se)


def test_the_invalid_set_keeps_the_rows_places():
    rows = np.random.default_rng(0).permutation(32)
    invalid = mr.cml(member(padded(LIPIDS, 32), rows), perturbations=0).details.invalid

    assert set(rows[np.asarray(invalid)]) == {11, 13}


def test_the_sample_size_is_the_smaller_known_one():
    stacked = mr.stack(
        LIPIDS.replace(n_exposure=nx, n_outcome=ny)
        for nx, ny in [
            (17723, 1e6),
            (None, 17723),
            (np.r_[np.nan, [17723] * 27], None),
            (None, None),
        ]
    )
    fits = mr.cml(stacked, perturbations=0)

    assert_allclose(fits.details.criterion[:3], 71.4916, atol=1e-4)
    assert_array_equal(fits.status, [0, 0, 0, mr.Status.NO_SAMPLE_SIZE])
    with pytest.raises(mr.InputError, match="needs a sample size"):
        mr.cml(LIPIDS.replace(n_exposure=None))


def test_limits_are_reported():
    absurd = LIPIDS.replace(beta_outcome=LIPIDS.beta_outcome.at[0].set(1e12))

    assert mr.cml(absurd).status == mr.Status.NOT_CONVERGED
    with pytest.raises(mr.InputError, match="at most 16,384"):
        mr.cml(simulate(0, 17_000))
    with pytest.raises(mr.InputError, match="set max_invalid"):
        mr.cml_path(simulate(0, 5000))


@pytest.mark.parametrize("method", [mr.cml, mr.weighted_mode])
def test_the_accelerator_algorithms_give_the_same_answer(method, monkeypatch):
    expected = method(LIPIDS)
    for module in (batching, order, resampling):
        monkeypatch.setattr(module, "on_cpu", lambda: False)

    fits = method(mr.stack([LIPIDS] * 2, size=29))  # a size that nothing has compiled yet

    assert_allclose([fits.beta[1], fits.se[1]], [expected.beta, expected.se], rtol=1e-9)
