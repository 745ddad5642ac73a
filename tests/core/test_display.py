import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mrjax as mr
from tests.helpers import padded, simulate, table

DATA = padded(simulate(0, 10), 12)
MULTI = mr.MultiData.from_frame(table("multivariable/multivariable"))


@pytest.mark.parametrize("data", [DATA, MULTI.replace(n_exposure=[1e3, 2e3, 3e3], n_outcome=50)])
def test_data_come_back_from_their_table(data):
    again = type(data).from_frame(data.to_frame())

    pd.testing.assert_frame_equal(
        again.to_frame().query("mr_keep"), data.to_frame().query("mr_keep")
    )
    assert_array_equal(again.included, data.included)


def test_a_batch_of_data_has_a_row_for_each_snp_of_each_member():
    frame = mr.stack([DATA, simulate(1, 5, n=77)]).to_frame()

    assert frame.index.names == ["data_set", "row"]
    assert list(frame.loc[1].query("mr_keep")["samplesize.outcome"]) == [77] * 5


def test_an_estimate_has_the_row_that_fit_gives():
    expected = mr.fit(DATA, "egger").drop(columns="method")

    pd.testing.assert_frame_equal(mr.egger(DATA).to_frame(), expected, check_dtype=False)


def test_a_batch_names_its_failures():
    fits = mr.egger(mr.stack([DATA, simulate(1, 2)]))
    frame = fits.to_frame(level=0.5)

    assert list(frame["status"]) == ["ok", "too few SNPs"]
    assert_allclose(frame["ci_low"], fits.ci(0.5)[0])


def test_exposures_and_directions_have_a_row_each():
    several = mr.mv_ivw(mr.stack([MULTI] * 3)).to_frame()
    both = mr.bidirectional(DATA, mr.ivw, 0.01, screen=False)

    assert several.index.names == ["data_set", "exposure"]
    assert_allclose(several.loc[2, "beta"], mr.mv_ivw(MULTI).beta)
    assert both.to_frame().loc["reverse", "beta"] == both.reverse.beta


def test_names_are_shown_as_text():
    shown = MULTI.replace(names=["<script>", "b", "c"])._repr_html_()

    assert "<table" in shown
    assert "&lt;script&gt;" in shown
    assert "<script>" not in shown


def test_what_has_no_table_is_left_to_repr():
    assert jax.tree.map(np.shape, DATA)._repr_html_() is None
