from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import mrjax as mr
from mrjax.core.profile import Profile
from tests.scans.helpers import SNPS, assert_same, long_table, matrices, single_fits

X, Y = matrices()
TABLE = long_table(X, Y)
QUICK = ["ivw", "egger"]


def rows_of(results, exposure, outcome):
    return results[(results["exposure"] == exposure) & (results["outcome"] == outcome)]


@pytest.mark.parametrize("chunk_size", [None, 1, 5])
def test_matrices_and_a_shuffled_table_give_the_single_fits_in_any_chunks(chunk_size):
    methods = [*QUICK, "weighted_median"]
    expected = single_fits(TABLE, methods, seed=3)
    from_matrices = mr.scan(X, Y, methods, 3, chunk_size=chunk_size)
    shuffled = TABLE.sample(frac=1, random_state=0)

    assert list(from_matrices.columns) == [*expected.columns, "q_value"]
    assert list(from_matrices["outcome"]) == list(expected["outcome"])
    assert_same(from_matrices, expected)
    assert_same(mr.scan(shuffled, methods=methods, seed=3, chunk_size=chunk_size), expected)


def test_pairs_of_very_different_lengths_keep_their_own_rows():
    long = pd.concat([rows_of(TABLE, "x1", y) for y in Y.names[:4]]).assign(outcome="y")
    table = pd.concat([TABLE[:40], long.assign(SNP=None), TABLE[-2:]])

    assert_same(mr.scan(table, methods="ivw"), single_fits(table, "ivw"))


def test_q_values_are_benjamini_and_hochbergs_for_each_method():
    results = mr.scan(TABLE[:-20], methods=QUICK)
    ok = results[results["status"] == "ok"]

    assert results["q_value"].isna().sum() == len(results) - len(ok) > 0
    for _, own in ok.groupby("method", observed=True):
        assert_allclose(own["q_value"], stats.false_discovery_control(own["p_value"]))


def test_a_trait_on_itself_is_no_test():
    itself = rows_of(TABLE, "x1", "y0").assign(outcome="x1")
    itself[["beta.outcome", "se.outcome"]] = itself[["beta.exposure", "se.exposure"]].to_numpy()
    namesakes = TABLE.replace({"outcome": {"y0": "x0"}})
    results = mr.scan(pd.concat([namesakes, itself]), methods=QUICK)

    assert_allclose(rows_of(results, "x1", "x1")[["beta", "q_value"]], [[1, np.nan]] * 2)
    assert_allclose(results["q_value"].dropna(), mr.scan(namesakes, methods=QUICK)["q_value"])
    ax = mr.plots.scan_overview(results, ax=Figure().subplots())
    shown = {label.get_text() for label in ax.get_yticklabels()}
    assert shown & {"x0 → x0", "x1 → x1"} == {"x0 → x0"}


def test_critical_values_of_a_large_batch_are_those_of_t():
    df = np.random.default_rng(0).integers(1, 40, 300)
    fits = mr.Estimate(jnp.zeros(300), jnp.ones(300), df, None, df=jnp.asarray(df))

    assert_allclose(fits.ci(0.9)[1], stats.t.ppf(0.95, df), rtol=1e-8)


@pytest.mark.parametrize("kind", ["normal", "df", "profile"])
def test_the_failed_fits_of_a_large_batch_have_no_p_value_or_limits(kind):
    blank, knots = np.full((16, 341), np.nan), np.full((16, 341, 3), np.nan)
    tests = {"df": np.full(blank.shape, 5), "profile": Profile(knots, knots, knots[..., 1:], blank)}
    fits = mr.Estimate(blank, blank, 1, None, **{k: v for k, v in tests.items() if k == kind})

    assert np.isnan(fits.numbers()).all()


def test_sodium_is_no_missing_name(tmp_path):
    table = long_table(*matrices()).replace({"exposure": {"x0": "Na"}})
    table.to_csv(tmp_path / "long.csv", index=False)

    assert set(mr.scan(tmp_path / "long.csv", methods="ivw")["exposure"]) == {"Na", "x1", "x2"}


def test_one_snp_gives_the_wald_ratio_with_or_without_ivw():
    table = pd.concat([rows_of(TABLE, "x0", "y0")[:1], TABLE[TABLE["exposure"] == "x1"]])
    bx, by, sy = table.iloc[0][["beta.exposure", "beta.outcome", "se.outcome"]]
    with_ivw, without = mr.scan(table, methods=QUICK), mr.scan(table, methods="egger")

    assert list(without["method"]) == ["egger", "wald_ratio", *["egger"] * 8]
    assert without["status"][0] == "too few SNPs"
    for row in (with_ivw.iloc[0], without.iloc[1]):
        assert_allclose([row["beta"], row["se"]], [by / bx, sy / abs(bx)])


def test_a_faulty_pair_says_why_and_leaves_the_others_alone():
    table = TABLE.astype({"beta.outcome": object}).assign(mr_keep=True)
    first = {y: rows_of(table, "x0", y).index[0] for y in Y.names}
    table.loc[first["y0"], "se.exposure"] = -1
    table.loc[first["y1"], "beta.outcome"] = "0.1 (ns)"
    table.loc[first["y2"], "SNP"] = table["SNP"][first["y2"] + 1].upper()
    table.loc[rows_of(table, "x0", "y3").index, "mr_keep"] = False
    table.loc[first["y4"], "beta.outcome"] = None

    with pytest.warns(mr.ExclusionWarning, match=f"row {first['y4']}.*'beta.outcome' is missing"):
        results = mr.scan(table, methods="ivw")

    causes = ["invalid input", "invalid input", "listed twice", "too few SNPs"]
    assert all(cause in status for cause, status in zip(causes, results["status"], strict=False))
    assert results["beta"][:4].isna().all()
    assert_same(results[4:], single_fits(table[first["y4"] :], "ivw"))


def test_a_method_that_cannot_run_gives_fits_own_reason():
    table = TABLE.drop(columns=["samplesize.exposure", "samplesize.outcome"])[:40]

    assert_same(mr.scan(table, methods="cml"), single_fits(table, "cml"))


def ignores_the_mask(data):
    ratios = data.beta_outcome / (data.beta_exposure + 1)
    return mr.Estimate(ratios.mean(), ratios.std(), data.n_snps, None)


def in_numpy(data):
    if len(data.beta_exposure) % 2:
        raise ValueError("odd")
    return mr.Estimate(np.median(data.beta_outcome), np.float64(1), data.n_snps, None)


def score(data):
    beta = data.sum(data.beta_outcome) / data.sum(data.beta_exposure)
    return mr.Estimate(beta, data.mean(data.se_outcome), data.n_snps, None)


def test_any_callable_gives_what_fit_gives():
    methods = [partial(mr.ivw, model="fixed"), score, ignores_the_mask, in_numpy]
    table = TABLE[TABLE["exposure"] == "x0"]
    results = mr.scan(table, methods=methods)

    assert set(results["status"]) == {"ok", "ValueError('odd')"}
    assert_same(results, single_fits(table, methods))


def test_both_directions_are_those_of_bidirectional():
    rng = np.random.default_rng(1)
    own = np.arange(SNPS) < SNPS // 2
    bx = np.where(own, rng.uniform(0.05, 0.1, SNPS), 0) + rng.normal(0, 0.004, SNPS)
    by = 0.6 * bx + np.where(own, 0, rng.uniform(0.05, 0.1, SNPS)) + rng.normal(0, 0.004, SNPS)
    x, y = mr.TraitMatrix(bx, 0.004, 1e5, names="x"), mr.TraitMatrix(by, 0.004, 1e5, names="y")
    expected = mr.bidirectional(mr.SummaryData(bx, 0.004, by, 0.004, 1e5, 1e5), "ivw")
    run = partial(mr.scan, methods="ivw", both_directions=True)
    results, table = run(x, y), long_table(x, y)

    assert list(results["exposure"]) == ["x", "y"]
    assert list(results["direction"]) == ["forward", "reverse"]
    assert_allclose(results["beta"], [expected.forward.beta, expected.reverse.beta])
    assert_same(run(table), results)
    assert list(results["n_snps"]) == [12, 12]
    assert run(x, y, screen=False)["n_snps"][1] > 20
    assert "--no-screen" in run(table.assign(**{"samplesize.outcome": np.nan}))["status"][1]


def test_named_snps_are_matched_and_instruments_can_be_marked():
    snps = [f"rs{at}" for at in range(SNPS)]
    frames = [pd.DataFrame(v, m.names, snps) for m in (X, Y) for v in (m.beta, m.se)]
    marked = np.arange(SNPS) % 3 == np.arange(3)[:, None]
    marked[0] = True
    x = mr.TraitMatrix(*frames[:2], instruments=marked)
    y = mr.TraitMatrix(*(frame.iloc[:, :0:-1] for frame in frames[2:]))
    snp, row = TABLE["SNP"].str[2:].astype(int), TABLE["exposure"].str[1:].astype(int)

    results = mr.scan(x, y, "ivw", n_exposure=1e5, n_outcome=5e4)

    assert_same(results, single_fits(TABLE[marked[row, snp] & (snp > 0)], "ivw"))


def test_a_text_table_keeps_trait_codes_as_text_and_tells_traits_apart_by_id(tmp_path):
    table = TABLE[TABLE["outcome"] < "y2"].replace({"y0": "250.1", "y1": "250.10"})
    table = table.assign(**{"id.exposure": table["exposure"]}).replace({"exposure": {"x1": "x0"}})
    table.to_csv(tmp_path / "long.csv", index=False)

    results = mr.scan(tmp_path / "long.csv", methods="ivw")

    assert list(results["exposure"].unique()) == ["x0 (x0)", "x0 (x1)", "x2"]
    assert list(results["outcome"]) == ["250.1", "250.10"] * 3


def test_names_that_may_be_one_trait_are_pointed_out():
    with pytest.warns(mr.DataWarning, match="'x0' and 'X0.'"):
        mr.scan(TABLE.replace({"x1": "X0."}), methods="ivw")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mr.scan(X), "both a TraitMatrix"),
        (lambda: mr.scan(X.beta, Y.beta), "make both sides a mrjax.TraitMatrix"),
        (lambda: mr.scan(TABLE, ["ivw"]), "methods="),
        (lambda: mr.scan(X, Y, ld="panel"), "is for GWAS files"),
        (lambda: mr.scan(X, Y, chunk_size=0), "chunk_size must be"),
        (lambda: mr.scan(X, Y, [lambda data: 1, lambda data: 2]), "Two methods are called"),
        (lambda: mr.scan(X, mr.TraitMatrix(Y.beta.T, 1)), "24 and 8 columns"),
        (lambda: mr.TraitMatrix(X.beta, Y.se), r"se has shape \(8, 24\)"),
        (lambda: mr.TraitMatrix(X.beta, X.se, names="aab"), "'a' is named twice"),
        (lambda: mr.scan([], ["a.tsv"]), "No exposure"),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises(mr.InputError, match=message):
        call()


def test_the_overview_marks_each_estimate_in_its_row_and_column():
    results = mr.scan(X, Y, QUICK)
    ax = mr.plots.scan_overview(results.drop(columns="q_value"), most=5, ax=Figure().subplots())
    pairs = [label.get_text().split(" → ") for label in ax.get_yticklabels()]
    shown = [
        (x, y, row)
        for y, p in enumerate(pairs)
        for x, row in enumerate(rows_of(results, *p).itertuples())
    ]
    raises = {(x, y) for x, y, row in shown if row.beta > 0 and row.q_value <= 0.05}

    assert len(pairs) == 5
    assert pairs[0][0] == "x0"
    assert set(map(tuple, ax.collections[0].get_offsets().tolist())) == raises != set()
