import pytest
from numpy.testing import assert_array_equal

import mrjax as mr
from mrjax.gwas.correlations import read_correlations


@pytest.mark.parametrize(
    "text",
    [
        "ldl,outcome\n1,-0.25\n-0.25,1\n",
        '"","ldl","outcome"\n"1",1,-0.25\n"2",-0.25,1\n',
        "\ufeffOverlap, 2020\r\n\r\ntrait;ldl;outcome\r\nldl;1;-0,25\r\n;;\r\noutcome;-0,25;1\r\n",
        "ldl outcome\nldl 1 -2.5e-1\noutcome  -.25 1.0\n\n",
    ],
)
def test_a_matrix_is_read_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "r.csv").write_bytes(text.encode())
    table = read_correlations(path)

    assert list(table) == ["ldl", "outcome"]
    assert list(table.index) in ([0, 1], ["ldl", "outcome"])
    assert_array_equal(table, [[1, -0.25], [-0.25, 1]])


@pytest.mark.parametrize(
    "text", ["30780,21\n1,-0.25\n-0.25,1\n", ",30780,21\n30780,1,-0.25\n21,-0.25,1\n"]
)
def test_traits_may_be_named_by_numbers(tmp_path, text):
    (path := tmp_path / "r.csv").write_text(text)
    table = read_correlations(path)

    assert list(table) == ["30780", "21"]
    assert_array_equal(table, [[1, -0.25], [-0.25, 1]])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "1,0,0\n0,1,0\n0,0,1\n",
        "1,0\n0,1\n",
        ",a,b\na,1,\nb,0.2,1\n",
        "a,b,c\n1,0,0\n0,1,0\n",
        "a,b\n-,-\n1,0\n0,1\n",
    ],
)
def test_an_incomplete_matrix_is_refused(tmp_path, text):
    (path := tmp_path / "r.csv").write_text(text)
    with pytest.raises(mr.InputError, match="a full row of numbers for each name"):
        read_correlations(path)
