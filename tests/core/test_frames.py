import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mrjax as mr
from tests.helpers import table

CLEAN = table("synthetic/clean")


def with_cell(column, value, row=2):
    frame = CLEAN.copy() if column in CLEAN else CLEAN.assign(**{column: "TRUE"})
    frame[column] = frame[column].astype(object)
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    "names",
    [
        ["snp", "beta_exposure", "se_exposure", "beta_outcome", "se_outcome", "n_exposure", "ny"],
        ["RSID", "BX", "bxse", "BY", "byse", "nx", "N"],
        ["Variant", "Beta (exposure)", "SE exposure", "Outcome beta", "sy", "n_exp", "n_out"],
    ],
)
def test_plain_names_give_the_same_data(names):
    renamed = mr.SummaryData.from_frame(CLEAN.set_axis(names, axis=1))

    for field, values in vars(mr.SummaryData.from_frame(CLEAN)).items():
        assert_array_equal(getattr(renamed, field), values)


@pytest.mark.parametrize(
    ("columns", "n_outcome"),
    [
        ({"N.outcome": 5}, 80_000),
        ({"N.outcome": 500, "samplesize.outcome": np.nan}, 500),
        ({"by": CLEAN["beta.outcome"].astype(str)}, 80_000),
    ],
)
def test_two_columns_for_a_field_are_read_if_one_is_plainly_right(columns, n_outcome):
    data = mr.SummaryData.from_frame(CLEAN.assign(**columns))

    assert_array_equal(data.n_outcome, n_outcome)
    assert_array_equal(data.beta_outcome, CLEAN["beta.outcome"])


@pytest.mark.parametrize(
    "columns", [{"by": 0.1}, {"samplesize.outcome": None, "n_outcome": 500, "ny": 600}]
)
def test_two_columns_for_a_field_that_differ_are_refused(columns):
    with pytest.raises(mr.InputError, match=r"could each be '\w+.outcome', and they differ"):
        mr.SummaryData.from_frame(CLEAN.assign(**columns))


@pytest.mark.parametrize("no", [False, "FALSE", "f", 0])
def test_mr_keep_masks_a_row_whatever_it_holds(no):
    frame = with_cell("se.outcome", "broken").assign(mr_keep=with_cell("keep", no)["keep"])

    assert_array_equal(np.flatnonzero(~mr.SummaryData.from_frame(frame).mask), [2])


@pytest.mark.parametrize("blank", [np.nan, None, pd.NA, "NA", ".", " "])
@pytest.mark.parametrize("column", ["beta.outcome", "mr_keep"])
def test_a_missing_value_is_a_reported_exclusion(column, blank):
    with pytest.warns(mr.ExclusionWarning, match=f"s003.*{column}"):
        assert mr.SummaryData.from_frame(with_cell(column, blank)).n_snps == 24


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (CLEAN.drop(columns="se.outcome"), r"no column 'se\.outcome'.*'beta\.exposure'"),
        (CLEAN.assign(bx=1.0), r"'beta\.exposure' and 'bx'"),
        (CLEAN.iloc[:0], "no rows"),
        (CLEAN.assign(**{"beta.outcome": np.nan}), r"'beta\.outcome' has no values"),
        (CLEAN.assign(mr_keep=False), "TRUE in no row"),
        (CLEAN.assign(outcome=["a"] * 5 + ["b"] * 20), "2 outcomes"),
        (CLEAN.assign(**{"id.exposure": "x", "exposure": ["a"] * 5 + ["b"] * 20}), "2 exposures"),
        (with_cell("mr_keep", "maybe"), r"TRUE or FALSE.*s003"),
        (with_cell("SNP", " S001"), r"repeats an earlier SNP.*S001"),
        (with_cell("SNP", "Total"), "summary row"),
        (with_cell("se.exposure", -0.1), r"'se\.exposure' must be positive.*s003"),
        (with_cell("beta.exposure", "0.1x"), r"must hold numbers.*s003.*0\.1x"),
        (with_cell("se.outcome", 0).drop(columns="SNP"), "row 2"),
        (CLEAN.iloc[np.zeros(200_001, int)], "more than 200,000 rows"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(frame, message):
    with pytest.raises(mr.InputError, match=message):
        mr.SummaryData.from_frame(frame)


def test_a_given_sample_size_replaces_the_tables():
    data = mr.SummaryData.from_frame(with_cell("samplesize.outcome", "many"), n=500)

    assert data.n_exposure == data.n_outcome == 500
