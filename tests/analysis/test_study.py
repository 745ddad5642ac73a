import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mrjax as mr
from mrjax.analysis.study import file_stem
from tests.test_reference import REAL

EXPOSURE, OUTCOME, PANEL = mr.example_files()


@pytest.fixture(scope="module")
def study():
    return mr.study(EXPOSURE, OUTCOME, "ivw", ld=PANEL)


@pytest.mark.filterwarnings("ignore::mrjax.DataWarning")
@pytest.mark.skipif(not (REAL / "public").exists(), reason="the real data are absent")
def test_raw_bmi_and_chd_give_two_sample_mrs_table_and_estimates():
    files = [REAL / "public" / f"bmi_chd.{role}.csv" for role in ("exposure", "outcome")]
    expected = pd.read_csv(REAL / "public" / "bmi_chd.csv").set_index("SNP")
    records = json.loads((REAL / "expected" / "bmi_chd.json").read_text())
    peer = {record["peer"].rpartition("::")[2]: record["values"] for record in records[::-1]}

    study = mr.study(*files, "ivw,egger", independent=True)

    table = study.variants.set_index("SNP").loc[expected.index]
    fields = ["beta", "se", "effect_allele", "other_allele", "eaf", "samplesize", "pval"]
    columns = ["mr_keep", *(f"{f}.{role}" for f in fields for role in ("exposure", "outcome"))]
    pd.testing.assert_frame_equal(
        table[columns], expected[columns], check_dtype=False, check_index_type=False, atol=0
    )
    for row, name in zip(
        study.results.itertuples(), ["mr_ivw", "mr_egger_regression"], strict=True
    ):
        wanted = [peer[name][field] for field in ("beta", "se", "pval")]
        np.testing.assert_allclose([row.beta, row.se, row.p_value], wanted, rtol=1e-8)


def test_diagnostics_are_those_of_the_instruments(study):
    used, found = study.variants.query("mr_keep"), study.record["diagnostics"]["forward"]
    bx, sx, by, sy = (used[f"{f}.{r}"] for r in ("exposure", "outcome") for f in ("beta", "se"))
    slope, se = study.results.loc[0, ["beta", "se"]]
    line = np.polyfit(bx.abs(), by * np.sign(bx), 1, w=1 / sy)
    detectable = found["power"][1]["detectable_effect"]

    assert (len(used), used["proxy"].notna().sum()) == (40, 2)
    assert found["strength"]["mean_f"] == pytest.approx(np.mean((bx / sx) ** 2))
    assert found["cochran_q"]["q"] == pytest.approx(np.sum(((by - slope * bx) / sy) ** 2))
    assert found["egger_intercept"]["beta"] == pytest.approx(line[1])
    assert found["steiger"]["r2_exposure"] == pytest.approx(
        np.sum(bx**2 / (bx**2 + 199_998 * sx**2))
    )
    assert stats.norm.sf(stats.norm.isf(0.025) - detectable / se) == pytest.approx(0.8)
    assert 2 * study.record["flow"]["candidates"] == sum(study.record["flow"].values())


def test_dataframes_give_what_their_files_give(study):
    frames = mr.read_gwas(EXPOSURE), mr.read_gwas(OUTCOME)

    from_frames = mr.study(*frames, "ivw", ld=mr.Panel(PANEL))

    pd.testing.assert_frame_equal(from_frames.variants, study.variants)
    assert from_frames.record["traits"]["outcome"] == {"name": "outcome", "log_odds": True}


def test_odds_ratios_follow_the_scale_that_the_standard_errors_show():
    logistic = mr.read_gwas(OUTCOME).assign(n_cases=60_000)
    logistic.attrs.clear()  # only "beta" now names the scale
    linear = logistic.assign(beta=logistic["beta"] * 2 / 9, se=logistic["se"] * 2 / 9)

    unstated = mr.study(EXPOSURE, logistic, "ivw", ld=PANEL)
    with pytest.warns(mr.DataWarning, match="too small for log odds ratios"):
        misstated = mr.study(EXPOSURE, linear, "ivw", ld=PANEL, binary_outcome=True)

    assert unstated.record["traits"]["outcome"]["log_odds"] is True
    assert misstated.record["traits"]["outcome"]["log_odds"] is False


def test_loose_clumping_outside_a_region_is_noted():
    with pytest.warns(mr.DataWarning, match="r² < 0.2 leaves correlated instruments"):
        mr.study(EXPOSURE, OUTCOME, "ivw", ld=PANEL, clump_r2=0.2)
    with pytest.warns(mr.DataWarning, match=r"too narrow\. Lower --clump-r2\.$"):
        mr.bidirectional_study(EXPOSURE, OUTCOME, "ivw", ld=PANEL, clump_r2=0.2)


def test_the_record_hides_a_folder_that_was_given_from_home(monkeypatch):
    monkeypatch.setenv("HOME", str(EXPOSURE.parents[1]))
    with pytest.warns(mr.DataWarning):
        gwas = mr.Gwas(f"~/data/{EXPOSURE.name}", columns={"other_allele": ""})
        notes = mr.study(gwas, OUTCOME, "ivw", ld=PANEL).record["notes"]

    assert notes[0].startswith(f"{EXPOSURE.name}: It has no column for the other allele")


def test_a_trait_keeps_the_dots_of_its_name():
    names = ["a/XL.HDL.C.gz", "ldl.v2.TXT", "t2d.RData", "chd.tsv.bgz"]

    assert list(map(file_stem, names)) == ["XL.HDL.C", "ldl.v2", "t2d", "chd"]


def test_the_same_gwas_on_both_sides_is_noted():
    with pytest.warns(mr.DataWarning, match="same GWAS twice"):
        mr.study(EXPOSURE, EXPOSURE, "ivw", ld=PANEL)
