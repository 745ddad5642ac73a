import itertools
import json
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.optimize import least_squares, linprog

import mrjax as mr
from tests.helpers import DATA, table
from tests.multivariable.helpers import arrays, hard_case, padded, simulate


def one_exposure(name):
    return mr.MultiData.from_frame(table(name), n=100_000)


def recorded(method):
    records = json.loads((DATA / "expected" / "correlated_pleiotropy.json").read_text())
    return next(record["values"] for record in records if record["method"].startswith(method))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(mr.mv_ivw, mr.ivw), (mr.mv_egger, mr.egger), (mr.conditional_f, mr.strength)],
)
def test_one_exposure_gives_the_univariable_answer(ours, theirs):
    data = one_exposure("synthetic/correlated_pleiotropy")
    fit, single = ours(data), theirs(data.exposure(0))

    if ours is mr.conditional_f:
        assert_allclose(fit.f, [single.mean_f])
    else:
        assert_allclose([fit.beta[0], fit.se[0]], [single.beta, single.se], rtol=1e-12)
        assert (fit.df is None) == (single.df is None)


def test_one_exposure_gives_the_known_lasso_raps_and_cml():
    lasso, values = mr.mv_lasso(one_exposure("synthetic/correlated_pleiotropy")), recorded("lasso")
    raps = mr.mv_raps(one_exposure("hard_cases/raps_pooled_variance"))
    cml = mr.mv_cml(one_exposure("hard_cases/cml_local"), perturbations=0, average=False)

    assert_allclose([lasso.beta, lasso.se], [[values["beta"]], [values["se"]]])
    assert_allclose([raps.beta, raps.se], [[0.429], [0.070]], atol=0.005)
    assert_allclose([cml.beta, cml.details.selected.se], [[2.473], [0.055]], atol=0.001)


def test_one_exposure_gives_the_weighted_median():
    data = one_exposure("synthetic/correlated_pleiotropy")
    fit, single = mr.mv_median(data, draws=20), mr.weighted_median(data.exposure(0), draws=20)

    assert_allclose([fit.beta, fit.se], [[single.beta], [single.se]], rtol=1e-12)


def test_many_exposures_get_only_ivw_by_default():
    results = mr.mv_fit(simulate(0, 5, np.zeros(11)))

    assert set(results["method"]) == {"mv_ivw"}
    assert "at least 11 SNPs" in results["status"][0]


def test_egger_says_that_it_left_out_a_snp_with_no_coding():
    data = padded(simulate(0))
    bx = np.array(data.beta_exposure)
    bx[3, 0] = 0
    with pytest.warns(mr.ExclusionWarning, match="mv_egger left out 1 of 30 SNPs.* exposure1 is"):
        mr.mv_fit(data.replace(beta_exposure=bx), "mv_egger")


def test_presso_finds_the_outlier_with_two_exposures():
    fit = mr.mv_presso(hard_case("presso_two_exposures"))

    assert np.flatnonzero(fit.details.snps.outlier).tolist() == [0]
    assert_allclose(fit.details.snps.adjusted_p_value[0], 1.508093413e-11, rtol=1e-6)
    assert_allclose(fit.beta, [0.7815362534, -0.5097150413], atol=1e-9)


def test_the_median_solves_its_linear_programme():
    for seed in range(4):
        data = padded(simulate(seed, 4 + 50 * seed, invalid=15 * seed))
        bx, _, by, sy = arrays(data)
        dual = linprog(-by, A_eq=bx.T, b_eq=np.zeros(3), bounds=np.outer(sy**-2, [-1, 1]))

        assert_allclose(mr.mv_median(data).beta, -dual.eqlin.marginals, atol=1e-8)


def test_cml_finds_the_best_of_all_subsets():
    for seed in range(2):
        data = padded(simulate(seed, 9, invalid=2 + seed, z=5))
        bx, sx, by, sy = arrays(data)

        def bic(rows, bx=bx, sx=sx, by=by, sy=sy):
            def t(beta):
                return ((by - bx @ beta) / np.sqrt(sy**2 + sx**2 @ beta**2))[rows]

            fit = least_squares(t, np.linalg.lstsq(bx[rows], by[rows])[0], method="lm")
            return 2 * fit.cost + (9 - len(rows)) * np.log(1e5)

        subsets = [list(s) for size in range(4, 10) for s in itertools.combinations(range(9), size)]
        fit = mr.mv_cml(data, perturbations=0, average=False, max_invalid=12, overlap=np.eye(4))

        assert_allclose(fit.details.criterion, min(map(bic, subsets)), rtol=1e-6)


def test_raps_covers_the_truth_with_weak_instruments_and_overlap():
    overlap = toeplitz([1, 0.5, 0.3, 0.4])
    truth = np.array([0.4, 0, -0.25])
    sets = [simulate(seed, 192, tau=0.005, z=2.5, overlap=overlap) for seed in range(60)]
    fits = [mr.mv_raps(one.replace(mask=np.ones(192, bool)), overlap=overlap) for one in sets]
    z = np.array([(fit.beta - truth) / fit.se for fit in fits])

    assert (abs(z.mean(axis=0)) < 0.4).all()
    assert 0.85 < z.std() < 1.15


def test_ld_gives_generalised_least_squares():
    data, ld = simulate(0, 12), toeplitz(0.6 ** np.arange(12))
    data = data.replace(mask=np.arange(12) != 4)
    bx, _, by, sy = arrays(data)
    precision = np.linalg.inv(np.delete(np.delete(ld, 4, 0), 4, 1) * np.outer(sy, sy))
    design = np.column_stack([bx, np.sign(bx[:, 1])])
    covariance = np.linalg.inv(design.T @ precision @ design)
    ld[4] = ld[:, 4] = np.nan  # as for a SNP that the panel lacks
    egger = partial(mr.mv_egger, data, orient="exposure2", model="fixed")
    fit, repeated = egger(ld=ld), np.r_[0, 0, 2:12]

    assert_allclose(fit.beta, (covariance @ design.T @ precision @ by)[:3])
    assert_allclose(fit.se, np.diag(covariance)[:3] ** 0.5)
    assert egger(ld=ld[np.ix_(repeated, repeated)]).status == mr.Status.SINGULAR_LD
    with pytest.raises(mr.InputError, match="symmetric matrix of signed correlations"):
        egger(ld=np.triu(ld))
    with pytest.raises(mr.InputError, match="is labelled"):
        egger(ld=pd.DataFrame(ld).add_prefix("rs"))


def test_a_float32_batch_keeps_its_precision_and_its_neighbours():
    first, second = simulate(0, 20), simulate(1, 2)
    stacked = jax.tree.map(
        lambda x: x.astype("f4") if x.dtype == float else x, mr.stack([first, second])
    )
    fits = mr.mv_ivw(stacked)

    assert (fits.beta.dtype, fits.status.tolist()) == (np.float32, [0, mr.Status.TOO_FEW_SNPS])
    assert_allclose(fits.beta[0], mr.mv_ivw(padded(first)).beta, atol=1e-6)


@pytest.mark.parametrize("method", mr.MV_METHODS.values(), ids=mr.MV_METHODS)
def test_unidentified_exposures_are_named(method):
    with pytest.raises(mr.InputError, match=r"collinear across the SNPs: exposure, exposure2\. "):
        method(hard_case("collinear_exposures"))
    with pytest.raises(mr.InputError, match=r"3 exposures \(a, b, c\), but has 2"):
        method(simulate(0, 2).replace(names="abc"))


@pytest.mark.parametrize(
    ("overlap", "words"),
    [
        (np.eye(2), "3 x 3"),
        (np.ones((3, 3)) * 0.5, "1 on its diagonal"),
        (toeplitz([1, 0.9, -0.9]), "positive definite"),
        (pd.DataFrame(np.eye(2), columns=["exposure1", "exposure3"]), "for exposure2"),
    ],
)
def test_an_impossible_overlap_is_refused(overlap, words):
    with pytest.raises(mr.InputError, match=words):
        mr.mv_raps(simulate(0), overlap=overlap)


def test_an_overlap_table_goes_by_its_labels_and_none_gives_a_warning():
    data, matrix = padded(simulate(0)), np.array([[1, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 1]])
    shuffled = pd.DataFrame(matrix, data.labels, data.labels).iloc[[2, 0, 1], [1, 0, 2]]

    assert_allclose(mr.q_a(data, overlap=shuffled).q, mr.q_a(data, overlap=matrix).q)
    with pytest.warns(mr.OverlapWarning):
        mr.conditional_f(data)
    with pytest.warns(mr.OverlapWarning, match="columns for chd were not used"):
        mr.q_a(data, overlap=pd.DataFrame(np.eye(4), columns=[*data.labels, "chd"]))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda t: t.assign(**{"se.exposure.x2": 0.0}),
            r"'se\.exposure\.x2' must be positive.*s001",
        ),
        (lambda t: t.assign(**{"beta.exposure.x3": "high"}), r"'beta\.exposure\.x3' must hold num"),
        (lambda t: t.drop(columns="se.exposure.x3"), "no se.exposure column for x3"),
        (lambda t: t.drop(columns="beta.exposure.x1"), "has no column of effects"),
        (lambda t: t.drop(columns="se.outcome"), r"columns are: 'SNP', 'beta\.exposure\.x1'"),
        (lambda t: t.filter(like="outcome"), "no column beta.exposure.NAME"),
    ],
)
def test_a_faulty_table_is_refused_in_its_own_names(change, words):
    with pytest.raises(mr.InputError, match=words):
        mr.MultiData.from_frame(change(table("multivariable/multivariable")))


def test_a_row_that_lacks_one_exposure_is_masked_with_a_warning():
    frame = table("multivariable/multivariable")
    frame.loc[4, "beta.exposure.x2"] = np.nan
    with pytest.warns(mr.ExclusionWarning, match=r"s005.*beta\.exposure\.x2"):
        assert mr.MultiData.from_frame(frame).n_snps == 59
    assert mr.MultiData.from_frame(frame, ["x3", "x1"]).n_snps == 60
    frame.loc[frame.index != 4, "beta.exposure.x1"] = np.nan
    with pytest.warns(mr.ExclusionWarning), pytest.raises(mr.InputError, match="No row has eff"):
        mr.MultiData.from_frame(frame)


def test_any_punctuation_may_precede_a_name():
    frame = table("multivariable/multivariable")
    frame.columns = frame.columns.str.replace(".x2", "-2").str.replace(".x3", "3")

    assert mr.MultiData.from_frame(frame).labels == ("x1", "2", "exposure3")
