"""The estimator contract with an LD matrix, and the refusal of methods that allow for none."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mrjax as mr
from tests.estimators.region.helpers import EFFECTS, LD, SIZE, TABLE, pair, region
from tests.helpers import arrays, member

R = LD.to_numpy()
FIELDS = ("beta_exposure", "se_exposure", "beta_outcome", "se_outcome")
REPLICATES, TRUTH = 1000, 0.35


@pytest.fixture(params=mr.LD_METHODS.values(), ids=mr.LD_METHODS, scope="module")
def method(request):
    return request.param


def test_order_coding_padding_and_units_change_nothing(method):
    rng, data = np.random.default_rng(0), region()
    rows, sign = rng.permutation(SIZE), rng.choice([-1, 1], SIZE)
    bx, sx, by, sy = (np.asarray(column)[rows] for column in data.effects)
    ld = np.asarray(data.ld)[np.ix_(rows, rows)] * np.outer(sign, sign)
    effects = (-1e4 * sign * bx, 1e4 * sx, 1e-4 * sign * by, 1e-4 * sy)
    fit = method(data.replace(**dict(zip(FIELDS, effects, strict=True)), mask=rows < 20, ld=ld))

    assert fit.status == 0
    assert_allclose(pair(fit), pair(method(data)) * [-1e-8, 1e-8], rtol=1e-8)


def test_gradients_match_finite_differences_and_ignore_padding(method):
    noisy = EFFECTS.copy()
    noisy[2] += 3 * noisy[3] * np.sin(np.arange(20))  # so that τ² > 0
    data, rng = region(noisy), np.random.default_rng(0)

    def output(effects, ld):
        fit = method(data.replace(**dict(zip(FIELDS, effects, strict=True)), ld=ld))
        return fit.beta + 3 * fit.se

    effects = np.array(data.effects)
    by_effects, by_ld = jax.jit(jax.grad(output, (0, 1)))(effects, data.ld)
    step, turn = 1e-9 * rng.normal(size=effects.shape), 1e-8 * rng.normal(size=(SIZE, SIZE))
    turn = np.triu(turn, 1) + np.triu(turn, 1).T
    change = output(effects + step, data.ld + turn) - output(effects - step, data.ld - turn)

    assert_array_equal(by_effects[:, 20:], 0)
    assert_array_equal(by_ld[20:], 0)
    assert_allclose(jnp.vdot(by_effects, step) + jnp.vdot(by_ld, turn), change / 2, rtol=1e-4)


@cache
def replicates():
    """Four causal SNPs, and errors that follow the LD. The last data set is impossible."""
    rng, (_, sx, _, sy) = np.random.default_rng(1), EFFECTS
    z = R[:, [1, 7, 13, 18]] @ [22, -18, 20, 16]
    noise = rng.multivariate_normal(np.zeros(20), R, (2, REPLICATES))
    bx, by = sx * (z + noise[0]), TRUTH * sx * z + sy * noise[1]
    by[-1, 3] = np.inf
    return mr.SummaryData(bx, sx, by, sy, 50_000, 60_000)


def test_a_batch_is_unbiased_covers_the_truth_and_fails_one_member_alone(method):
    fits = jax.device_get(mr.batch(method, replicates(), ld=R))
    first = method(region(member(replicates()).effects))
    beta, se = pair(fits)[:, fits.status == 0]
    covered = np.mean(np.abs(beta - TRUTH) < 1.96 * se)

    assert_allclose(pair(fits)[:, 0], pair(first), rtol=1e-8)
    assert fits.status[-1] == mr.Status.INVALID_INPUT
    assert len(beta) > 0.99 * REPLICATES
    assert abs(beta.mean() - TRUTH) < 0.25 * beta.std()
    assert 0.925 < covered < 0.98


def test_a_repeated_snp_is_refused_or_counted_once(method):
    rows = [*range(20), 1]
    fit, once = method(region(EFFECTS[:, rows], R[np.ix_(rows, rows)])), method(region())

    if method in (mr.ivw, mr.egger, mr.ld_likelihood):
        assert fit.status == mr.Status.SINGULAR_LD
        assert np.isnan(pair(fit)).all()
    elif method in (mr.pc_ivw, mr.pc_gmm, mr.polygenic_score):
        assert abs(fit.beta - once.beta) < once.se
    else:
        assert_allclose(pair(fit), pair(once), rtol=1e-9)


def test_degenerate_data_give_numbers_or_a_status(method):
    bx, sx, by, sy = EFFECTS
    indefinite = np.where(np.eye(20), 1, -0.3)
    cases = [region((bx, sx, 0.5 * bx, sy)), region((bx, sx, 0 * by, sy))]
    cases += [region((0 * bx, sx, by, sy)), region(ld=indefinite)]
    cases += [region(EFFECTS[:, :count], R[:count, :count]) for count in (1, 2)]
    fits = [method(case) for case in cases]

    for fit in fits:
        assert np.isfinite(pair(fit)).all() if fit.status == 0 else np.isnan(pair(fit)).all()
    assert_allclose([fits[0].beta, fits[1].beta], [0.5, 0], atol=0.01)
    assert fits[2].status != 0


def test_every_other_method_refuses_correlated_data():
    others = [method for name, method in mr.METHODS.items() if name not in mr.LD_METHODS]
    own = mr.estimator(min_snps=1)(lambda data: mr.ivw(data))

    for method in [
        *others,
        own,
        mr.steiger,
        mr.bidirectional,
        mr.plots.radial,
        mr.raps_modes,
        lambda data: mr.perturb(data, 2),
    ]:
        with pytest.raises(mr.InputError, match="assumes independent SNPs"):
            method(region())
    for method in (mr.ivw, mr.egger):
        with pytest.raises(mr.InputError, match="With LD"):
            method(region(), penalised=True)
    with pytest.raises(mr.InputError, match="needs the SNPs' LD matrix"):
        mr.pc_ivw(mr.SummaryData(*EFFECTS))


def test_fit_aligns_a_labelled_matrix_and_gives_a_row_to_a_method_that_refuses():
    shuffled = LD.sample(frac=1, random_state=0).iloc[:, ::-1]
    table = TABLE.assign(mr_keep=np.arange(20) != 4)
    results = mr.fit(table, ["ivw", "raps"], ld=shuffled.drop(index="s005", columns="s005"))
    expected = mr.ivw(region().replace(mask=region().mask.at[4].set(False)))

    assert_allclose(results.loc[0, ["beta", "se"]].to_numpy(float), pair(expected), rtol=1e-10)
    assert "assumes independent SNPs" in results["status"][1]


def test_by_default_unclumped_snps_get_only_the_methods_that_suit_them(monkeypatch):
    monkeypatch.setattr("mrjax.analysis.fit._program", None)  # no fit is needed
    clumped, dense = (list(mr.fit(TABLE, ld=ld)["method"]) for ld in (np.eye(20), LD))

    assert dense == ["stepwise_ivw", "pc_ivw", "pc_gmm"]
    assert clumped == ["ivw", "egger", *dense]


def test_labels_on_one_axis_serve_for_both():
    shuffled = LD.iloc[::-1, ::-1]
    for ld in (shuffled.reset_index(drop=True), shuffled.set_axis(range(20), axis=1)):
        assert_array_equal(mr.SummaryData.from_frame(TABLE, ld=ld).ld, R)


def test_labels_are_refused_where_there_are_no_names_to_check_them_by():
    data = mr.SummaryData(*EFFECTS)
    for call in (data.replace, partial(mr.fit, data), partial(mr.batch, mr.ivw, replicates())):
        with pytest.raises(mr.InputError, match="no SNP names to align"):
            call(ld=LD)


def test_fit_warns_of_a_matrix_for_other_alleles():
    table = TABLE.assign(**{"beta.exposure": 8 * TABLE["se.exposure"]})
    with pytest.warns(mr.DataWarning, match="s001 and s002 contradict the sign"):
        mr.fit(table, "ivw", ld=LD)


def test_a_simulation_study_gives_the_methods_the_ld_of_the_selected_snps():
    grid = {"snps": 1010, "heritability": 0.2, "p_threshold": 1e-20, "select_on": "third_sample"}
    row = mr.simulation_study("known_ld", "polygenic_score", grid, 1, summarise=False).iloc[0]
    data = mr.simulate.DESIGNS["known_ld"](jax.random.fold_in(jax.random.key(0), 0), **grid).data
    (bx, sx, _, sy), kept = arrays(data), np.ix_(*[np.asarray(data.mask)] * 2)
    u = np.sign(bx) / sy
    variance = sum(v @ np.asarray(data.ld)[kept] @ v for v in (u, row["beta"] * u * sx / sy))

    assert_allclose(row["se"], variance**0.5 / (u @ (bx / sy)))


def test_fit_warns_of_a_nearly_singular_matrix():
    signs = np.sign(EFFECTS[0])
    with pytest.warns(mr.DataWarning, match="nearly singular.*decide mine"):
        mr.fit(TABLE, {"mine": "ivw"}, ld=0.999 * np.outer(signs, signs) + 0.001 * np.eye(20))


@pytest.mark.parametrize(
    ("ld", "message"),
    [
        (R[:5, :5], "each of the 20 SNPs"),
        (LD.iloc[1:, 1:], "lacks 1 of the table's SNPs, such as 's001'"),
        (LD.reset_index(), "same SNPs, once each"),
        (np.triu(R), "-0.75 for s001 with s002, and 0 the other way"),
        (R / 2, "0.5 for s001 with s001"),
        (np.where(np.eye(20), 1, np.nan), "nan for s001 with s002"),
    ],
)
def test_an_impossible_matrix_is_refused_at_the_door(ld, message):
    with pytest.raises(mr.InputError, match=message):
        mr.SummaryData.from_frame(TABLE, ld=ld)


def test_stacking_pads_matrices_and_takes_an_absent_one_as_independence():
    few = mr.SummaryData(*EFFECTS[:, :5])
    stacked = mr.stack([region(), few, few.replace(ld=R[:5, :5])])
    broken = stacked.replace(ld=stacked.ld.at[0, 0, 1].set(2))
    fits = mr.ivw(broken)

    assert fits.status[0] == mr.Status.INVALID_INPUT
    assert_allclose(pair(fits)[:, 1], pair(mr.ivw(few)))
    assert_allclose(pair(fits)[:, 2], pair(mr.ivw(region(EFFECTS[:, :5], R[:5, :5]))))
