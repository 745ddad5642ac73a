"""LHC-MR's two likelihoods against independent answers."""

import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import mrjax as mr
from mrjax.estimators.lhc.climbing import Summit
from mrjax.estimators.lhc.maximum import _merge_repeats
from mrjax.estimators.lhc.reading import Reader, count_jumps
from tests.estimators.lhc import lhcmr_record
from tests.estimators.lhc.lhcmr_record import POINTS, SIZES, as_data


def directions(p):
    """Each component's effects on the z-scores, for a whole genome's heritability."""
    direct = np.diag(np.sqrt([p.exposure_heritability, p.outcome_heritability]))
    direct = np.column_stack([direct, [p.confounder_on_exposure, p.confounder_on_outcome]])
    return np.linalg.solve([[1, -p.reverse], [-p.forward, 1]], direct).T * np.sqrt(SIZES)


def noise(p):
    ix, iy, ixy = p[-3:]
    return np.array([[ix, ixy], [ixy, iy]])


def test_independent_snps_have_the_density_of_eight_normals():
    z, _ = lhcmr_record.snps()
    point = POINTS[2]._replace(exposure_heritability=1e-4, exposure_share=0.01, outcome_share=0.15)
    shares = np.array(point[6:9])
    effects = directions(point) / np.sqrt(shares * z.shape[1])[:, None]
    expected = sum(
        np.where(acts, shares, 1 - shares).prod()
        * stats.multivariate_normal(cov=noise(point) + (effects.T * acts) @ effects).pdf(z.T)
        for acts in itertools.product([0, 1], repeat=3)
    )

    np.testing.assert_allclose(mr.lhc_log_density(as_data(z), point), np.log(expected), rtol=1e-7)


@pytest.mark.parametrize("number", range(len(POINTS)))
def test_with_ld_the_likelihood_is_lhcmrs_at_the_points_that_it_reads(number):
    z, ld = lhcmr_record.snps()
    # It picks the nearest of 128 points from −16 to 16, and reads a grid that stops one step short.
    read = -16 + np.round((z + 16) * 127 / 32) * 32 / 128
    low, width = ld.min(), (ld.max() - ld.min()) / 10
    centres = low + width * (((ld - low) // width).clip(upper=9) + 0.5)
    point = POINTS[number]
    delta = 1 - point.forward * point.reverse  # which its heritabilities and t absorb
    scaled = np.array(point) * delta ** np.array([0, 0, 2, 2, 1, 1, 0, 0, 0, 0, 0, 0])

    each = mr.lhc_log_density(
        as_data(read),
        mr.LhcParameters(*scaled),
        local_ld=mr.LocalLD(centres["tagged"], centres["sd"]),
        z_range=16,
    )

    # Its density is of z/√n, and its weights are inside the logarithm.
    ours = -np.sum(each + np.log(np.sqrt(np.prod(SIZES)) * ld["weight"].to_numpy()))
    theirs = json.loads(lhcmr_record.RECORD.read_text())["values"][number]
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_one_component_in_ld_is_a_poisson_mixture_of_normals_far_into_the_tails():
    point = POINTS[0]._replace(outcome_heritability=0.0, confounder_on_exposure=0.0)
    point = point._replace(confounder_on_outcome=0.0, exposure_share=1e-4, cross_intercept=0.9)
    tagged, sd = 1000.0, 0.3
    effect = directions(point)[0] * sd / np.sqrt(point.exposure_share * 1e7)
    z = np.outer(effect / effect[0], np.linspace(0, 14, 300))
    # Given K causal variants, Σ r²/sd² is χ²(K); its root has a smooth density.
    roots, step = np.linspace(0, 12, 600, endpoint=False, retstep=True)
    roots, causal = roots + step / 2, stats.poisson(tagged * point.exposure_share)
    weights = sum(causal.pmf(k) * stats.chi(k).pdf(roots) for k in range(1, 12)) * step
    expected = sum(
        weight
        * stats.multivariate_normal(cov=noise(point) + r**2 * np.outer(effect, effect)).pdf(z.T)
        for weight, r in [(causal.pmf(0), 0), *zip(weights, roots, strict=True)]
    )

    ld = mr.LocalLD(np.full(300, tagged), np.full(300, sd))
    found = mr.lhc_log_density(as_data(z), point, local_ld=ld)

    np.testing.assert_allclose(found, np.log(expected), atol=1e-3)


def test_refits_in_two_clusters_are_counted_and_one_influential_block_is_not():
    refits = np.random.default_rng(0).normal(0.3, 0.001, (3, 200))
    refits[1, 0] += 0.008
    refits[2, :7] += 0.2

    np.testing.assert_array_equal(jax.jit(jax.vmap(count_jumps))(jnp.array(refits)), [0, 0, 7])


def test_ld_classes_keep_the_mean_ld_score_and_repeated_values_exactly():
    random = np.random.default_rng(0)
    tagged, sd, weights = random.uniform(0.1, 1, (3, 5000)) * [[2000], [0.4], [1]]

    varied = jax.device_get(mr.LocalLD(tagged, sd, weights).arrays.for_estimates)
    few = jax.device_get(mr.LocalLD(tagged.round(-3) + 1, sd.round(1) + 0.1).arrays.for_estimates)

    scores = (varied.tagged * varied.variance)[varied.of_snp]
    assert scores @ weights == pytest.approx(tagged * sd**2 @ weights)
    assert np.corrcoef(np.log([scores, tagged * sd**2]))[0, 1] > 0.98
    np.testing.assert_allclose(few.tagged[few.of_snp], tagged.round(-3) + 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([10, 0], [0.1, 0.1]), r"tagged must be positive.*index 1"),
        (([10, 10], [0.1, np.nan]), "sd must be positive"),
        (([10, 10], [0.1]), "sd needs one number for each SNP"),
        (([10, 10], [0.1, 0.1], [1, -1]), "weights must be positive"),
        ((["a"], [0.1]), "tagged needs one number"),
    ],
)
def test_an_impossible_ld_description_is_refused(arguments, message):
    with pytest.raises(mr.InputError, match=message):
        mr.LocalLD(*arguments)


def test_a_spare_component_beyond_every_z_score_takes_no_traits_place_and_fails_no_fit():
    reader = Reader(np.full(2, 0.2), np.ones(2), 100.0, np.full(2, 60.0), np.False_)
    ridge = np.tile([-3.4, 0.7, 0.4, 60, 4, -0.2, 1, 1, 0.3, 0, 0, 0], (2, 1))
    ridge[0, 3:5] *= 70
    climbs = Summit(ridge, np.array([1e-4, 0]), np.array([False, True]))

    @jax.jit
    def read(climbs):
        merged, counts = _merge_repeats(climbs, jnp.ones(2, int), reader.effects)
        return reader.effects(merged.x[0]), merged.converged[0], counts[0]

    effects, converged, count = read(climbs)

    np.testing.assert_allclose(effects, [0.3, -0.2])
    assert (converged, count) == (True, 2)
