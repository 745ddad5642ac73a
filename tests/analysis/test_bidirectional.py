import json
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import mrjax as mr
from experiments.cml_accuracy import scan
from mrjax.core.profile import Profile
from mrjax.estimators.bayesian.posterior import Posterior
from mrjax.estimators.direction.instruments import on_instruments
from tests.helpers import DATA, member, padded, table

FRAME = table("synthetic/bidirectional")
SIZE = 48  # as fit_bidirectional pads it
BOTH = padded(mr.SummaryData.from_frame(FRAME), SIZE)
CUTOFF = 0.05 / 35
RECORDS = {r["method"]: r for r in json.loads((DATA / "expected/bidirectional.json").read_text())}
FIELDS = [
    (way, part, tag) for tag in ("NoS", "S") for way in ("XtoY", "YtoX") for part in ("est", "se")
]


def as_r_reports(method, **options):
    fits = {
        tag: mr.bidirectional(BOTH, method, CUTOFF, tag == "S", **options) for tag in ("NoS", "S")
    }
    ends = {
        (way, tag): fit.forward if way == "XtoY" else fit.reverse
        for way, _, tag in FIELDS
        for fit in [fits[tag]]
    }
    return [
        ends[way, tag].beta if part == "est" else ends[way, tag].se for way, part, tag in FIELDS
    ]


def recorded(name, pattern="{}.{}.{}"):
    record = RECORDS[f"bidirectional {name}"]
    return [record["values"][pattern.format(*field)] for field in FIELDS], record["tolerance"]


@pytest.mark.parametrize(("method", "name"), [("mr_cml", "MR-cML"), ("cd_cml", "CD-cML")])
def test_cml_matches_bidirectcausal(method, name):
    values, tolerance = recorded(f"{name}, BIC")
    assert_allclose(as_r_reports(method, perturbations=0), values, **tolerance)

    values, tolerance = recorded(f"{name}, data perturbation", "{}.{}.{}.DP")
    mean, sd = np.transpose([(value["mean"], value["sd"]) for value in values])
    allowed = np.maximum(tolerance["n_sd"] * sd, tolerance["rtol"] * mean)
    # R's are means over seeds. With screening, K = 3 and 4 nearly tie, so one seed's SE may jump,
    # as R's does: from 0.014 to 0.021 over 12 seeds.
    seeds = np.array([as_r_reports(method, key=seed) for seed in range(20)])
    ours, one_start = seeds.mean(axis=0), FIELDS.index(("YtoX", "se", "NoS"))
    ours[one_start] = np.median(seeds[:, one_start])  # see the next test
    assert (abs(ours - mean) <= allowed).all()


def test_without_screening_a_rare_draw_has_its_optimum_where_one_start_never_looks():
    fits = [mr.bidirectional(BOTH, "mr_cml", CUTOFF, False, key=seed) for seed in range(20)]
    seed = int(np.argmax([fit.reverse.se for fit in fits]))
    fit, mask = fits[seed].reverse, np.asarray(fits[seed].reverse_instruments)
    draws = np.asarray(mr.perturb(BOTH.swap().replace(mask=mask), 200, seed).effects)[..., mask]
    slopes = np.array([scan(draws[:, t])[0][int(fit.details.weights.argmax())] for t in range(200)])

    assert 0 < np.mean(abs(slopes - 0.08) > 0.5) < 0.03
    assert_allclose(fit.se, slopes.std(ddof=1), rtol=0.03)


def test_cd_ratio_matches_bidirectcausal():
    values, tolerance = recorded("CD-Ratio and CD-Egger", "CDRatio.{}.{}.{}")

    assert_allclose(as_r_reports("cd_ratio"), values, **tolerance)


def test_cd_egger_matches_bidirectcausal_without_its_random_ld():
    """R draws random genotypes and uses their LD, so that its record holds the noise of seed 1."""
    with_identity = [0.25933474283, 0.13268681189, 0.30020112418, 0.15034646375]
    with_identity += [0.13484443913, 0.05427287948, 0.24745095805, 0.10589170122]
    sd_over_40_seeds = [0.0189, 0.0051, 0.0276, 0.0046, 0.0083, 0.0021, 0.0172, 0.0043]
    values, _ = recorded("CD-Ratio and CD-Egger", "CDEgger.{}.{}.{}")
    ours = np.array(as_r_reports("cd_egger", orient=False))

    assert_allclose(ours, with_identity, rtol=1e-8)
    assert (abs(ours - values) < 2 * np.array(sd_over_40_seeds)).all()


def test_cd_methods_give_the_published_lipid_values():
    lipids = mr.SummaryData.from_frame(mr.example()).replace(n_outcome=60_000)
    fits = [
        mr.bidirectional(padded(lipids, SIZE), m, 1, False).forward
        for m in ("cd_ratio", "cd_egger")
    ]

    assert_allclose(
        [(f.beta, f.se) for f in fits], [(0.183535, 0.02107), (0.254321, 0.056225)], atol=1e-6
    )


def test_instruments_are_those_below_the_threshold_and_nearer_their_trait():
    zx, zy = (
        abs(FRAME[f"beta.{t}"] / FRAME[f"se.{t}"]).to_numpy() for t in ("exposure", "outcome")
    )
    for_x, for_y = 2 * norm.sf([zx, zy]) < CUTOFF
    nearer_x = zx**2 / (zx**2 + 49_998) >= zy**2 / (zy**2 + 59_998)
    result = mr.bidirectional(BOTH.replace(n_outcome=60_000), "cd_ratio", CUTOFF)

    assert_array_equal(result.forward_instruments[:35], for_x & (nearer_x | ~for_y))
    assert_array_equal(result.reverse_instruments[:35], for_y & (~nearer_x | ~for_x))
    assert result.forward.n_snps == result.forward_instruments.sum()


@pytest.mark.parametrize("method", ["mr_cml", "cd_cml", "cd_ratio", "cd_egger", "steiger", mr.ivw])
def test_units_alleles_order_and_swapping_change_only_what_they_should(method):
    rng = np.random.default_rng(0)
    bx, sx, by, sy = BOTH.effects
    sign = rng.choice([-1, 1], SIZE)
    changed = mr.SummaryData(
        by * sign, sy, 1e3 * bx * sign, 1e3 * sx, BOTH.n_outcome, BOTH.n_exposure, BOTH.mask
    )
    first, second = (
        mr.bidirectional(d, method) for d in (BOTH, member(changed, rng.permutation(SIZE)))
    )
    unit = 1e3 if first.scale == "effect" else 1

    assert_allclose(
        [second.forward.beta, second.forward.se],
        np.multiply([first.reverse.beta, first.reverse.se], unit),
    )
    assert_allclose(second.reverse.beta, first.forward.beta / unit)
    assert (second.forward_causal, second.reverse_causal) == (
        first.reverse_causal,
        first.forward_causal,
    )


def test_only_the_cd_rule_rejects_a_slope_beyond_one():
    one_way = BOTH.replace(beta_outcome=0.5 * BOTH.beta_exposure)
    mr_fit, cd_fit = (mr.bidirectional(one_way, m, screen=False) for m in ("mr_cml", "cd_cml"))

    assert_allclose(mr_fit.reverse.beta, 2, rtol=0.02)
    assert (mr_fit.forward_causal, mr_fit.reverse_causal) == (True, True)
    assert (cd_fit.forward_causal, cd_fit.reverse_causal) == (True, False)


def test_a_direction_without_instruments_is_not_estimable():
    rows = mr.fit_bidirectional(FRAME.assign(**{"beta.outcome": 0.2 * FRAME["beta.exposure"]}))

    assert list(rows["decision"]) == ["causal", "not estimable"] * 2
    assert list(rows["status"]) == ["ok", "too few SNPs"] * 2
    assert rows["p_value"][1::2].isna().all()


def test_the_table_holds_the_functions_results():
    rows = mr.fit_bidirectional(FRAME, "cd-cml", 3, level=0.01, n_outcome=60_000)
    result = mr.bidirectional(BOTH.replace(n_outcome=60_000), "cd_cml", key=3)

    assert_allclose(rows["beta"], [result.forward.beta, result.reverse.beta])
    assert_allclose(rows["ci_low"][0], result.forward.ci(0.99)[0])
    assert "forward: causal, Estimate(beta=0.17" in repr(result)


def test_steiger_votes_follow_from_the_tests_of_each_snp():
    shares, vote = (mr.bidirectional(BOTH, m, level=1e-6) for m in ("steiger_prop", "steiger_mv"))
    tests = member(jax.device_get(mr.steiger_per_snp(BOTH)), np.asarray(vote.forward_instruments))
    outcomes = np.sign(tests.beta) * (tests.p_value < 1e-6)
    expected = [np.mean(outcomes == outcome) for outcome in (1, -1, 0)]

    assert_allclose(vote.forward.details, expected)
    assert_allclose([shares.forward_causal, shares.reverse_causal], expected[:2])
    assert [vote.forward_causal, vote.reverse_causal] == [np.argmax(expected) == k for k in (0, 1)]


def test_a_tied_vote_is_broken_at_random_and_never_both_ways():
    tied = mr.stack([mr.SummaryData([0.3, 0], 0.01, [0, 0.3], 0.01, 1e4, 1e4)] * 200)
    result = mr.bidirectional(tied, "steiger_mv", keys=np.arange(200))

    assert (result.forward_causal ^ result.reverse_causal).all()
    assert 0.4 < result.forward_causal.mean() < 0.6


def test_the_steiger_filter_masks_snps_nearer_the_outcome():
    tests = jax.device_get(mr.steiger_per_snp(BOTH))
    right_way = tests.details.correct_direction & BOTH.mask

    assert_array_equal(mr.steiger_filter(BOTH).mask, right_way)
    assert_array_equal(mr.steiger_filter(BOTH, level=1e-9).mask, right_way & (tests.p_value < 1e-9))


def test_it_batches_and_a_failed_member_says_why():
    stacked = mr.stack([BOTH, BOTH.swap(), BOTH.replace(n_outcome=None), BOTH])
    stacked = stacked.replace(se_outcome=stacked.se_outcome.at[3, 0].set(np.nan))
    run = partial(mr.bidirectional, method="cd_egger")
    alone = run(BOTH)

    for result in (run(stacked), jax.jit(jax.vmap(run))(stacked)):
        assert_allclose(result.forward.beta[:2], [alone.forward.beta, alone.reverse.beta])
        assert_array_equal(
            result.reverse.status, [0, 0, mr.Status.NO_SAMPLE_SIZE, mr.Status.INVALID_INPUT]
        )
        assert not result.forward_causal[2:].any()


def test_gradients_match_finite_differences_and_ignore_padding():
    def total(by):
        result = mr.bidirectional(BOTH.replace(beta_outcome=by), "cd_egger")
        return result.forward.beta + result.reverse.se

    gradient = jax.jit(jax.grad(total))(BOTH.beta_outcome)
    step = 1e-7 * np.random.default_rng(0).normal(size=SIZE)

    assert_array_equal(gradient[35:], 0)
    assert_allclose(
        gradient @ step,
        (total(BOTH.beta_outcome + step) - total(BOTH.beta_outcome - step)) / 2,
        1e-5,
    )


def test_one_direction_puts_no_nan_into_the_gradient_of_the_other():
    def forward(by, data):
        return mr.bidirectional(
            data.replace(beta_outcome=by), "cd_cml", perturbations=0
        ).forward.beta

    gradient = jax.jit(jax.grad(forward))
    for seed in range(20):
        data = mr.simulate.bidirectional(seed, forward=0.2).data
        assert np.isfinite(gradient(data.beta_outcome, data)).all()


def test_a_plain_function_that_gives_nan_is_not_estimable():
    def mean_ratio(data):
        ratios = data.beta_outcome / data.beta_exposure
        return mr.Estimate(data.mean(ratios), data.mean(ratios**2), data.n_snps, None)

    rows = mr.fit_bidirectional(BOTH, mean_ratio, p_threshold=0)

    assert list(rows["decision"]) == ["not estimable"] * 2


def test_other_ways_of_naming_a_method_and_missing_sample_sizes():
    methods = [mr.steiger, partial(mr.bidirectional, method="ivw", p_threshold=1), "cd_ratio"]
    rows = mr.fit_bidirectional(BOTH.replace(n_outcome=None), methods, screen=False)
    gaps = BOTH.replace(
        **dict.fromkeys(["n_exposure", "n_outcome"], np.where(np.arange(SIZE) < 5, 5e4, np.nan))
    )

    assert ["sample size of each" in status for status in rows["status"][::2]] == [
        True,
        False,
        True,
    ]
    assert rows["n_snps"][2] == 35
    assert mr.bidirectional(BOTH, mr.steiger).scale == "steiger"
    assert_allclose(mr.bidirectional(gaps).reverse.se, mr.bidirectional(BOTH).reverse.se)
    with pytest.raises(mr.InputError, match="needs both sample sizes"):
        mr.steiger_filter(BOTH.replace(n_exposure=np.nan))


def test_a_long_table_costs_only_its_instruments():
    columns = np.tile([[0.0], [1.0], [0.0], [1.0]], 20_000)
    places = np.sort(np.random.default_rng(0).choice(20_000, 35, replace=False))
    columns[:, places] = np.array(BOTH.effects)[:, :35]
    long = mr.SummaryData(*columns, 50_000, 50_000)
    fit, short = (mr.bidirectional(data, perturbations=0).forward for data in (long, BOTH))

    assert_allclose(fit.beta, short.beta)
    assert_array_equal(np.flatnonzero(fit.details.invalid), places[short.details.invalid[:35]])
    assert (
        mr.bidirectional(long, "ivw", max_instruments=5).forward.status == mr.Status.TOO_MANY_SNPS
    )


def test_a_curve_as_long_as_the_instruments_is_not_taken_for_rows():
    def curved(few):
        curve = few.beta_outcome
        details = Posterior(curve, curve, curve[0], curve[0]), curve
        profile = Profile(curve, curve, curve[1:], curve[0])
        return mr.Estimate(curve[0], few.se_outcome[0], few.n_snps, details, profile=profile)

    data = mr.SummaryData(1, 1, np.arange(4), 1, mask=np.arange(4) % 2 == 1)
    fit = jax.jit(lambda data: on_instruments(data, method=curved, size=2))(data)

    assert_array_equal([fit.profile.knots, fit.details[0].effects], [[1, 3]] * 2)
    assert_array_equal(fit.details[1], [0, 1, 0, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": BOTH.replace(n_outcome=None)}, "sample size of each"),
        ({"data": FRAME}, "from_frame"),
        ({"method": "cd"}, "choose from mr_cml"),
        ({"p_threshold": 8}, "p_threshold must be"),
        ({"level": 5}, "level must be"),
        ({"keys": [1, 2]}, "one key for each"),
    ],
)
def test_misuse_is_refused(options, message):
    with pytest.raises(mr.InputError, match=message):
        mr.bidirectional(**{"data": BOTH} | options)
