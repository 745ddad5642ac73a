"""LHC-MR's estimates, errors, optima and refusals, and `mrjax lhc`, which shares their program."""

import json
from functools import partial
from importlib import import_module

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import mrjax as mr
from experiments.darrous_2021.genomes import TRUTH, draw_genome, draw_ld
from mrjax.cli import shared
from mrjax.cli.app import app
from tests.estimators.lhc.genome import (
    DESIGN,
    QUICK,
    SNPS,
    as_read,
    fitted,
    genome,
    names,
    write_gwas,
)

LINKED_SNPS, USED_SNPS = 45_000, 39_949

quick = partial(mr.lhc_mr, **QUICK)


def linked(data, ld):
    return mr.lhc_mr(data, local_ld=ld, starts=4, blocks=20, z_range=16)


def linked_genome(**changes):
    """As many SNPs as the command uses, so that one program serves every fit with LD."""
    tagged, sd = (column[:USED_SNPS] for column in draw_ld(LINKED_SNPS))
    return as_read(draw_genome(tagged, sd, TRUTH._replace(**changes))), mr.LocalLD(tagged, sd)


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setattr(shared, "enable_cache", lambda: None)
    return lambda *words: CliRunner().invoke(app, ["lhc", *map(str, words)], catch_exceptions=False)


def effects(fit):
    return np.array([fit.forward.beta, fit.reverse.beta])


def errors(fit):
    return np.array([fit.forward.se, fit.reverse.se])


def test_every_parameter_of_independent_snps_is_recovered():
    scale = np.sqrt(SNPS * DESIGN["confounder_share"] * DESIGN["confounder_variance"])
    truth = [0.3, -0.2, 0.2, 0.3, 0.3 * scale, 0.25 * scale, 0.01, 0.015, 0.01, 1, 1, 0]

    table = fitted().parameter_table()

    assert (abs(table["estimate"] - truth) < 3 * table["se"]).all()
    assert (errors(fitted()) < 0.02).all()
    assert fitted().forward_causal
    assert fitted().reverse_causal


def test_the_estimate_and_its_refits_are_maxima_of_the_likelihood_of_every_snp():
    data, fit = genome(), fitted()

    @jax.jit
    def scores(parameters):
        each = partial(mr.lhc_log_density, data)
        return jnp.array(jax.jacfwd(each)(parameters)), each(parameters).sum()

    each, height = jax.device_get(scores(fit.parameters))
    covariance = np.linalg.inv(each @ each.T)
    sds = np.sqrt(covariance.diagonal())
    shifts = -covariance @ each.reshape(12, QUICK["blocks"], -1).sum(axis=2)

    distance = abs(covariance @ each.sum(axis=1)) / sds
    assert (distance[:2] < 0.02).all()
    assert (distance < 0.1).all()
    assert fit.log_likelihood == pytest.approx(height, abs=3)  # what the cells lose
    for way, estimate in enumerate((fit.forward, fit.reverse)):
        assert np.corrcoef(estimate.details.refits, shifts[way])[0, 1] > 0.95
        assert estimate.se == pytest.approx(np.sqrt(39 * estimate.details.refits.var()))
        assert estimate.se == pytest.approx(sds[way], rel=0.3)
        assert estimate.details.jumps == 0


def test_the_confounder_can_change_places_with_a_trait_at_no_cost():
    data, optima = genome(), fitted().optima()
    first, twin = (mr.LhcParameters(*row) for row in optima.to_numpy()[:2, -12:])

    assert optima["labels"][:2].tolist() == ["preferred", "exchanged"]
    assert optima["starts"][optima["labels"] == "preferred"].sum() == QUICK["starts"]
    assert optima["log_likelihood"].is_monotonic_decreasing
    np.testing.assert_allclose(first, fitted().parameters)
    assert max(abs(twin.forward - first.forward), abs(twin.reverse - first.reverse)) > 0.3
    np.testing.assert_allclose(*(mr.lhc_log_density(data, one) for one in (first, twin)))


def test_units_and_allele_coding_change_nothing_and_swapping_the_traits_swaps_the_effects():
    data = genome()
    bx, sx, by, sy = map(np.asarray, data.effects)
    signs = np.random.default_rng(0).choice([-1, 1], SNPS)
    recoded = mr.SummaryData(1e4 * signs * bx, 1e4 * sx, signs * by / 50, sy / 50, 8e4, 5e4)

    np.testing.assert_allclose(effects(quick(as_read(recoded))), effects(fitted()), atol=1e-5)
    np.testing.assert_allclose(effects(quick(data.swap()))[::-1], effects(fitted()), atol=1e-4)


def test_shared_participants_go_to_the_cross_intercept_and_not_to_the_effects():
    data, truth = mr.simulate.heritable_confounder(1, **DESIGN | {"forward": 0.0})
    bx, sx, by, sy = map(np.asarray, data.effects)
    error_x, error_y = (bx - truth.beta_exposure) / sx, (by - truth.beta_outcome) / sy
    shared = truth.beta_outcome + sy * (0.8 * error_x + 0.6 * error_y)

    fit = quick(as_read(data.replace(beta_outcome=shared)))

    assert (abs(effects(fit) - [0, -0.2]) < 3 * errors(fit)).all()
    assert fit.parameters.cross_intercept == pytest.approx(0.8, abs=0.03)


def test_a_trait_with_no_snps_of_its_own_has_no_identified_effect():
    fit = quick(genome(outcome_variance=0.0, confounder_variance=0.0))

    assert abs(fit.forward.beta - 0.3) < 3 * fit.forward.se
    assert fit.reverse.status == mr.Status.NOT_IDENTIFIED
    assert np.isnan([fit.reverse.beta, fit.parameters.reverse]).all()
    assert not fit.reverse_causal


def test_one_gwas_given_twice_is_not_identified():
    data = genome()

    fit = quick(data.replace(beta_outcome=data.beta_exposure, se_outcome=data.se_exposure))

    assert fit.forward.status == fit.reverse.status == mr.Status.NOT_IDENTIFIED


def test_leaving_out_the_confounder_biases_the_effects_and_lowers_the_likelihood():
    fit = quick(genome(), confounder="none")

    assert fit.parameters.confounder_on_exposure == fit.parameters.confounder_on_outcome == 0
    assert fit.log_likelihood < fitted().log_likelihood - 20
    assert fit.forward.beta > 0.3 + 2 * fit.forward.se
    assert set(fit.optima()["labels"]) == {"preferred"}


def test_bidirectional_runs_it_on_every_snp():
    fit = mr.bidirectional(genome(), "lhc_mr", **QUICK)

    np.testing.assert_array_equal(effects(fit), effects(fitted()))
    assert fit.forward.n_snps == SNPS


def test_in_a_batch_padding_changes_nothing_and_a_failure_stays_alone():
    whole, few = genome(), jax.tree.map(lambda x: x[:500] if x.ndim else x, genome())
    stacked = mr.stack([whole, few, whole, whole.replace(n_outcome=np.nan)], size=SNPS + 100)
    spoilt = np.where(stacked.mask, stacked.beta_outcome, np.nan)
    spoilt[2, 7] = np.inf

    keys = jnp.stack([jax.random.key(0)] * 4)
    fits = mr.bidirectional(stacked.replace(beta_outcome=spoilt), "lhc_mr", keys=keys, **QUICK)

    failures = [mr.Status.TOO_FEW_SNPS, mr.Status.INVALID_INPUT, mr.Status.NO_SAMPLE_SIZE]
    assert fits.reverse.status.tolist() == [0, *failures]
    assert np.isnan(np.array(fits.parameters)[:, 1:]).all()
    np.testing.assert_allclose(effects(fits)[:, 0], effects(fitted()), atol=1e-4)
    np.testing.assert_allclose(errors(fits)[:, 0], errors(fitted()), rtol=0.01)


def test_the_command_gives_the_python_fit_and_says_what_else_fits(command, tmp_path):
    words = *write_gwas(tmp_path, genome()), "--independent", "--starts", 10, "--blocks", 40

    with pytest.warns(mr.DataWarning, match="fits about as well.*confounder is weaker"):
        printed = command(*words, "--format", "json", "--exposure-name", "<b>x").stdout

    np.testing.assert_allclose([row["beta"] for row in json.loads(printed)], effects(fitted()))
    optima = pd.read_csv(tmp_path / "out/optima.csv")
    pd.testing.assert_frame_equal(optima[:2], fitted().optima()[:2], check_dtype=False)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "&lt;b&gt;x → y" in page
    assert f"{fitted().forward.beta:.3f}" in page


def write_rho(folder, rows=slice(None)):
    tagged, sd = draw_ld(LINKED_SNPS)
    rho = {"rs": names(LINKED_SNPS), "piK": tagged / 5000, "sigK": sd, "m_local": 5000}
    pd.DataFrame(rho).iloc[rows].to_csv(folder / "rho.csv", index=False)
    return "--rho", folder / "rho.csv", "--starts", 4, "--blocks", 20, "--z-range", 16


def test_every_parameter_is_recovered_from_lhcmrs_ld_files(command, tmp_path):
    tagged, sd = draw_ld(LINKED_SNPS)
    data = as_read(draw_genome(tagged, sd))
    data = data.replace(n_outcome=np.where(np.arange(LINKED_SNPS) < 30, 1000, data.n_outcome))
    words = write_rho(tmp_path, np.random.default_rng(0).permutation(LINKED_SNPS - 20))
    weights = pd.DataFrame({"SNP": names(LINKED_SNPS), "weight": 1 / (tagged * sd**2)})
    weights.to_csv(tmp_path / "scores.txt.gz", sep=" ", index=False)
    words += "--ld-scores", tmp_path / "scores.txt.gz", "--confounder", "polygenic"

    command(*write_gwas(tmp_path, data, 6), *words)

    table = pd.read_csv(tmp_path / "out/parameters.csv")
    assert (abs(table["estimate"] - np.array(TRUTH)) < 3 * table["se"] + 1e-12).all()
    assert (table["se"][:2] < 0.05).all()
    flow = {"no_local_ld": 20, "hla": 5001, "small_sample": 30, "used": USED_SNPS}
    record = json.loads((tmp_path / "out/run.json").read_text("utf-8"))
    assert record["flow"] == {"candidates": LINKED_SNPS} | flow


def test_gwas_without_positions_take_those_of_the_ld_file(tmp_path, monkeypatch):
    fitted_to = []

    def stop(data, **_):
        fitted_to.append(data)
        raise mr.InputError("Stopped.")

    monkeypatch.setattr(import_module("mrjax.analysis.lhc_study"), "lhc_mr", stop)
    shared = {"SNP": names(5), "EA": "A", "OA": "G", "se": 0.1, "N": 1000}
    gwas = pd.DataFrame(shared | {"beta": [1.0, 2, 3, 4, 5]})
    rho = {"rs": names(4), "chr": [7, 6, 6, 6], "pos": [10, 5e7, 3e7, 20]}
    rho |= {"piK": 0.01, "sigK": 0.2, "m_local": 5000}
    pd.DataFrame(rho).to_csv(tmp_path / "rho.csv", index=False)

    with pytest.raises(mr.InputError, match=r"its LD: 1\. In the HLA region: 1\. Used: 3"):
        mr.lhc_study(gwas, gwas, rho=tmp_path / "rho.csv")
    assert fitted_to[0].beta_exposure.tolist() == [4, 2, 1]


def test_gwas_without_positions_are_jackknifed_in_the_order_of_the_ld_file(command, tmp_path):
    data, ld = linked_genome()
    words = *write_gwas(tmp_path, data), *write_rho(tmp_path), "--format", "json"
    for path in (tmp_path / "x.csv", tmp_path / "y.csv"):
        pd.read_csv(path).drop(columns=["CHR", "BP"]).sort_values("beta").to_csv(path, index=False)

    with pytest.warns(mr.DataWarning) as notes:
        printed = json.loads(command(*words).stdout)

    assert any("HLA region could not be left out" in str(note.message) for note in notes)
    np.testing.assert_allclose([row["se"] for row in printed], errors(linked(data, ld)), rtol=1e-3)


@pytest.mark.parametrize(
    "changes",
    [{"confounder_share": 2e-4}, {"confounder_on_exposure": 0.6, "confounder_on_outcome": 0.4}],
    ids=["sparse", "polygenic and stronger than the exposure"],
)
def test_with_ld_a_confounder_is_not_taken_for_an_effect(changes):
    fit = linked(*linked_genome(forward=0.0, reverse=0.0, **changes))

    assert (abs(effects(fit)) < 3 * errors(fit)).all()
    assert (errors(fit) < 0.06).all()


def test_with_ld_a_polygenic_confounder_is_not_taken_for_a_trait_with_no_snps():
    fit = linked(*linked_genome(reverse=0.0, outcome_heritability=0.0, confounder_on_outcome=0.5))

    assert abs(fit.forward.beta - 0.3) < 3 * fit.forward.se
    assert fit.reverse.status == mr.Status.NOT_IDENTIFIED


def test_the_command_refuses_unknown_ld_and_a_list_of_instruments(command, tmp_path):
    exposure, outcome, panel = mr.example_files()
    words = "--exposure", exposure, "--outcome", outcome, "--out", tmp_path, "--n", 1e5

    for choice in ([], ["--independent", "--ld", panel], ["--ld-scores", panel, "--independent"]):
        with pytest.raises(mr.InputError, match="Give just one of"):
            command(*words, *choice)
    with pytest.raises(mr.InputError, match=r"were harmonised.*Used.*at least 10,000 SNPs"):
        command(*words, "--ld", panel)


def test_too_few_snps_and_selected_snps_are_refused():
    data = genome()
    is_significant = abs(data.beta_exposure / data.se_exposure) > 0.6

    with pytest.raises(mr.InputError, match=r"LHC-MR needs at least 10,000 SNPs.* has 9,000"):
        mr.lhc_mr(data.replace(mask=np.arange(SNPS) < 9000))
    with pytest.raises(mr.InputError, match="already selected on significance"):
        mr.bidirectional(data.replace(mask=is_significant), "lhc_mr")


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"n_outcome": None}, {}, "sample size of each trait"),
        ({}, {"local_ld": mr.LocalLD([1], [1])}, "each of the 20,000 rows"),
        ({}, {"starts": 0}, "starts must be a whole number"),
        ({}, {"confounder": "yes"}, "confounder must be one of"),
    ],
)
def test_bad_arguments_are_refused(changes, options, message):
    with pytest.raises(mr.InputError, match=message):
        mr.lhc_mr(genome().replace(**changes), **options)
