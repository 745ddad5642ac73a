"""Local LD from lhcMR's files and from a panel."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

import mrjax as mr


def test_a_panel_gives_the_sums_of_squared_and_fourth_power_correlations(tmp_path):
    # In each block of 30, an allele copies the block's with probability 0.7: r = 0.49.
    random, shape = np.random.default_rng(0), (2, 300, 150, 30)
    copies = random.random(shape) < 0.7
    alleles = np.where(copies, random.random((*shape[:3], 1)), random.random(shape)) < 0.4
    counts = alleles.sum(axis=0).reshape(300, -1).astype("int8")
    counts[:, 0] = 0
    names = [f"rs{number}" for number in range(4500)]
    places = {"sid": names, "chromosome": ["1"] * 4200 + ["2"] * 300, "bp_position": range(1, 4501)}
    to_bed(tmp_path / "panel.bed", counts, properties=places)

    table = mr.measure_local_ld(
        tmp_path / "panel", pd.Series([name.upper() for name in names[::2]])
    )

    assert table["SNP"].tolist() == names[2::2]
    assert table[["chr", "pos"]].iloc[[0, -1]].to_numpy().tolist() == [["1", 3], ["2", 4499]]
    assert table.attrs["panel_snps"] == 4499
    second, fourth = table["tagged"] * table["sd"] ** 2, 3 * table["tagged"] * table["sd"] ** 4
    assert second.mean() == pytest.approx(1 + 29 * 0.49**2, rel=0.02)
    assert fourth.mean() == pytest.approx(1 + 29 * 0.49**4, rel=0.03)


@pytest.mark.parametrize(
    "text",
    [
        "chr, pos, rs, piK, sigK, m_local\n6, 752566, rs1, 0.01, 0.2, 5000\n",
        "LD\r\nCHR;BP;SNP;piK;sigK;M local\r\nchr6;752 566; rs1 ;0,01;0,2;5000\r\n;;;;;\r\n",
    ],
)
def test_a_file_of_local_ld_is_read_as_people_save_it(text, tmp_path):
    (tmp_path / "rho.csv").write_bytes(text.encode())

    assert mr.read_local_ld(tmp_path / "rho.csv").to_dict("records") == [
        {"SNP": "rs1", "tagged": 50, "sd": 0.2, "chr": "6", "pos": 752566}
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rs,piK,sigK\nrs1,0.1,0.2\n", "no column 'm_local'"),
        ("rs,piK,sigK,m_local\nrs1,0.1,NA,5000\n", r"sigK must be a positive number.*\(rs1\)"),
        ("rs,piK,sigK,m_local\nrs1,0.1,high,5000\n", "sigK must be a positive number"),
        ("rs,piK,sigK,m_local\nrs1,12,0.2,5000\n", "cannot be above 1"),
        ("rs;piK;sigK;m_local\nrs1;0,1;0,2;5.000\n", "decimals or thousands"),
        ("", "The file is empty"),
        ("rs,piK,sigK,m_local\n", "a header but no rows"),
    ],
)
def test_a_faulty_file_of_local_ld_is_refused(text, message, tmp_path):
    (tmp_path / "rho.csv").write_text(text)

    with pytest.raises(mr.InputError, match=message):
        mr.read_local_ld(tmp_path / "rho.csv")
