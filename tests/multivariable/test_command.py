import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import mrjax as mr
from mrjax.analysis import ranking as workflow
from mrjax.cli import shared
from mrjax.cli.app import app
from mrjax.gwas.instruments import Rules
from mrjax.gwas.pooled import choose_pooled_instruments
from tests.cli.test_run import Page
from tests.helpers import DATA
from tests.multivariable.helpers import TABLE, arrays, simulate, squared_residuals

pytestmark = pytest.mark.filterwarnings("ignore::mrjax.DataWarning")
GWAS = mr.example_files()[0]
NAMES = ["ldl", "=<b>$x$", "tg"]


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setattr(shared, "enable_cache", lambda: None)


def command(*words):
    return CliRunner().invoke(app, ["multivariable", *map(str, words)], catch_exceptions=False)


def gwas(beta, se, seed):
    """With its own allele coding and row order."""
    rng, rows = np.random.default_rng(seed), np.arange(len(beta))
    flip = rng.random(len(beta)) < 0.5
    table = pd.DataFrame(
        {"rsid": [f"rs{row + 1}" for row in rows], "chromosome": rows // 2 % 22 + 1}
    )
    table["base_pair_location"] = 1000 + rows // 44 * 30_000_000 + rows % 2
    table["effect_allele"], table["other_allele"] = np.where(flip, [["G"], ["A"]], [["A"], ["G"]])
    table = table.assign(beta=np.where(flip, -beta, beta), standard_error=se, n=100_000)
    return table.sample(frac=1, random_state=seed)


def test_instruments_are_pooled_aligned_and_thinned_together(tmp_path):
    """Rows 2i and 2i + 1 are neighbours. One file lacks the stronger of the first pair."""
    bx, sx, by, sy = arrays(simulate(0, 100, z=6))
    bx[:2, 2], bx[99] = (0.5, 0.3), 0.4
    tables = [gwas(bx[:, k], sx[:, k], k) for k in range(3)] + [gwas(by, sy, 3)]
    tables[1] = tables[1].drop(index=0).replace({"A": "T", "G": "C"})  # on the other strand
    tables[0] = tables[0].drop(index=99)
    paths = [tmp_path / f"{name}.tsv.gz" for name in "abcy"]
    for path, table in zip(paths, tables, strict=True):
        table.to_csv(path, sep="\t", index=False)
    words = ["--outcome", paths[3], "--out", tmp_path / "out", "--methods", "mv_ivw"]
    done = command("--exposures", *paths[:2], "--exposures", paths[2], *words, "--format", "json")

    z = np.abs(bx / sx).max(axis=1) * (np.arange(100) % 99 > 0)
    leads = np.arange(0, 100, 2) + z.reshape(-1, 2).argmax(axis=1)
    leads = leads[z[leads] > 5.4513]
    expected = np.linalg.lstsq(bx[leads] / sy[leads, None], by[leads] / sy[leads])[0]
    variants = mr.read_harmonised(tmp_path / "out" / "variants.csv")
    fates = variants.set_index("SNP")
    assert [row["exposure"] for row in json.loads(done.stdout)] == ["a", "b", "c"]
    assert_allclose([row["beta"] for row in json.loads(done.stdout)], expected)
    assert set(fates.index[fates["fate"] == "used"]) == {f"rs{row + 1}" for row in leads}
    assert fates.index.is_unique
    assert fates.loc["rs1", ["fate", "selected_for"]].tolist() == ["not_in_exposure", "c"]
    assert_allclose(mr.mv_fit(variants, "mv_ivw")["beta"], expected)
    assert "Too close to a chosen variant" in Page(tmp_path / "out").text


def test_pooling_with_a_panel_and_one_exposure_is_the_univariable_selection():
    exposure, outcome, panel = mr.example_files()
    single = mr.select_instruments(exposure, outcome, ld=panel, proxies=False).query("mr_keep")
    pooled = choose_pooled_instruments({"a": exposure, "b": exposure}, outcome, panel, Rules())
    both = single.merge(pooled.variants.query("mr_keep"), on="SNP", how="outer")

    assert_allclose(both["beta.exposure.b"], both["beta.exposure"])
    assert_allclose(both["beta.outcome_x"], both["beta.outcome_y"])


def test_the_whole_workflow_from_a_table(tmp_path):
    bx, sx, by, sy = arrays(simulate(2, 60))
    by[7] += 7 * sy[7]
    table = pd.DataFrame(
        {"SNP": [f"rs{row}" for row in range(60)], "beta.outcome": by, "se.outcome": sy}
    )
    for name, beta, se in [*zip(NAMES, bx.T, sx.T, strict=True), ("apob", -bx[:, 0], 2 * sx[:, 0])]:
        table[f"beta.exposure.{name}"], table[f"se.exposure.{name}"] = beta, se
    table.to_csv(tmp_path / "table.csv", index=False, sep=";", decimal=",")
    words = ["--out", tmp_path, "--methods", "mv_ivw,mv_bma", "--permutations", 99]
    done = command(tmp_path / "table.csv", *words)
    exposures, snps, duplicates, priors, strength = (
        pd.read_csv(tmp_path / f"bma_{name}.csv")
        for name in ("exposures", "snps", "duplicates", "priors", "strength")
    )
    page, record = Page(tmp_path), json.loads((tmp_path / "run.json").read_text())

    assert done.stderr.count("collinear across the SNPs: ldl, apob.") == 1
    assert exposures["exposure"].tolist() == ["ldl", "tg", "'=<b>$x$"]
    assert (exposures["fdr"] < 0.05).tolist() == [True, True, False]
    assert "refit_inclusion" in done.stdout
    assert snps.query("outlier")["SNP"].tolist() == ["rs7"]
    assert_allclose(exposures["refit_beta"], [0.4, -0.25, 0], atol=0.06)
    assert duplicates[["dropped", "kept", "swapped_best_model"]].to_numpy().tolist() == [
        ["apob", "ldl", priors["best_model"][0].replace("ldl", "apob")]
    ]
    assert_allclose(duplicates["swapped_inclusion"], exposures["inclusion"][0])
    rises = priors.query("prior_sd == 0.5 and rank == 3").sort_values("prior_probability")
    assert len(priors) == 18 and (np.diff(rises["inclusion"]) > 0).all()
    best = strength.query("model == 1")
    assert (best["own_conditional_f"] > best["conditional_f"]).all()
    assert (record["format_version"], record["averaging"]["is_exact"]) == (1, True)
    assert NAMES[1] in page.text and len(page.links) == 5


def test_the_outcome_is_not_taken_for_an_exposure():
    table = pd.read_csv(TABLE)
    with pytest.raises(mr.InputError, match="'x2' has the outcome's own effects"):
        mr.mv_study(table.assign(**{"beta.exposure.x2": table["beta.outcome"]}))


def test_the_overlap_may_call_the_outcome_by_its_name():
    names, matrix = ["chd", "x1", "x2", "x3"], np.where(np.eye(4), 1, 0.4)
    overlap = pd.DataFrame(matrix, names, names)
    study = mr.mv_study(TABLE, methods="mv_ivw", overlap=overlap, outcome_name="chd")
    effects = arrays(study.data)
    expected = squared_residuals(effects, study.results["beta"].to_numpy(), matrix).sum()

    assert_allclose(study.record["diagnostics"]["q_a"]["q"], expected)


def test_exposures_in_different_units_are_standardised():
    data, units = simulate(2, 60), np.array([1, 1, 1e-3])
    bx, sx, *_ = arrays(data)
    mixed = data.replace(beta_exposure=bx * units, se_exposure=sx * units)
    ranking, plain = (mr.rank_exposures(one, permutations=0) for one in (mixed, data))
    found, expected = (one.exposures.sort_values("exposure") for one in (ranking, plain))

    assert_allclose(found["beta"] * units, [0.4, 0, -0.25], atol=0.04)
    assert_allclose(found["inclusion"], expected["inclusion"], atol=0.05)
    assert "times that of exposure3. They share one prior, so they were stand" in ranking.notes[-1]
    assert not plain.summary["standardised"]


@pytest.mark.parametrize(("needed", "taken"), [(1000, 1000), (3000, 4000), (10**6, 16_000)])
def test_a_search_is_lengthened_until_it_converges(needed, taken, monkeypatch):
    def search(data, *, steps=200):
        return SimpleNamespace(steps=steps, converged=steps >= needed, status=0)

    monkeypatch.setattr(workflow, "mv_bma", search)

    assert workflow._search(None, {"steps": 1000}).steps == taken


def test_there_are_enough_permutations_for_one_discovery(monkeypatch):
    monkeypatch.setattr(workflow, "_LEAST_PERMUTATIONS", 10)
    ranking = mr.rank_exposures(simulate(2, 60, np.array([0.4, 0, 0])))

    assert ranking.summary["permutations"] == 60
    assert (ranking.exposures["fdr"] <= 0.05).tolist() == [True, False, False]


def test_noise_gets_plain_warnings():
    data = simulate(5, 60, np.zeros(10), z=0)
    data = data.replace(beta_exposure=data.beta_exposure / 100)
    with pytest.warns(mr.DataWarning, match="No model stands out"):
        ranking = mr.rank_exposures(data, permutations=0, prior_probability=0.05, max_size=2)

    assert "no exposure would have probability" in ranking.notes[1]
    assert "Models of 2 exposures, the most allowed, hold 19%" in ranking.notes[2]

    wild = data.replace(beta_outcome=np.resize([1.0, -1.0], 60))
    ranking = mr.rank_exposures(wild, permutations=0, prior_probability=0.05, max_size=2)
    assert any("60 of 60 SNPs are outlying" in note for note in ranking.notes)
    assert ranking.refit_models.empty


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ([], "Give one harmonised TABLE"),
        (["a.tsv", "b.tsv"], "Give one harmonised TABLE"),
        ([GWAS, GWAS, "--outcome", GWAS], "Several exposures are called 'biomarker'"),
        ([GWAS, "--outcome", GWAS, "--names", "a,b"], "--names needs 1"),
        ([DATA / "hard_cases" / "collinear_exposures.csv", "--names", "ldl"], "no exposure 'ldl'"),
        (["a.csv", "--thresholds", "none"], "thresholds must be one of"),
        (["a.csv", "--exposures", "b", "--outcome", "y"], "Give one harmonised TABLE"),
        (["a.csv", "--overlap", "none.csv"], "cannot read the correlations"),
    ],
)
def test_a_wrong_command_is_refused(words, error):
    with pytest.raises(mr.InputError, match=error):
        command(*words)
