"""CAUSE against R and brute force. The command is here too, to share compiled programs."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from scipy import special, stats
from threadpoolctl import threadpool_info
from typer.testing import CliRunner

import mrjax as mr
from mrjax.cli import shared
from mrjax.cli.app import app
from mrjax.core.refits import checked_fit
from mrjax.estimators.cause.nuisance import COMPONENTS
from mrjax.estimators.direction.decisions import is_causal
from tests.helpers import DATA, arrays, member, padded

RECORDS = json.loads((DATA / "cause.json").read_text())
FIRST = RECORDS["Causal effect"]
KNOWN = mr.CauseNuisance([0, 0.08, 0.08], [0, 0, 0.05], [0.9, 0.08, 0.02], overlap=0.3)
ROWS = 64


def genome(record):
    return mr.simulate.shared_factor(**record["design"]).data


def instruments(seed, slopes, snps=24):
    rng = np.random.default_rng(seed)
    sx, sy = rng.uniform(0.005, 0.015, (2, snps))
    gamma = rng.uniform(0.08, 0.15, snps) * rng.choice([-1, 1], snps)
    by = rng.normal(np.resize(slopes, snps) * gamma, sy)
    return padded(mr.SummaryData(rng.normal(gamma, sx), sx, by, sy), ROWS)


def density(data, slopes):
    """f(slope) of each SNP's z-scores, from the covariance matrices themselves."""
    bx, sx, by, sy = (column[:, None] for column in arrays(data))
    total = 0
    for sd_x, sd_y, weight in zip(KNOWN.sd_exposure, KNOWN.sd_outcome, KNOWN.weights, strict=True):
        var_x, var_y = sd_x**2 + sx**2, (slopes * sd_x) ** 2 + sd_y**2 + sy**2
        covariance = slopes * sd_x**2 + KNOWN.overlap * sx * sy
        given_x = stats.norm.pdf(
            by, bx * covariance / var_x, np.sqrt(var_y - covariance**2 / var_x)
        )
        total += weight * stats.norm.pdf(bx, 0, np.sqrt(var_x)) * given_x
    return total * sx * sy


def even_grid(data, prior_sd, q_beta):
    """Slopes, q, each SNP's density at those slopes, and the posterior of (q, θ, θ + η)."""
    b, q = np.linspace(-1.4, 1.6, 201), (np.arange(30)[:, None, None] + 0.5) / 30
    q, jacobian, f = q**2, q, density(data, b)
    prior = stats.norm.pdf(b[:, None], 0, prior_sd) * stats.norm.pdf(b, b[:, None], prior_sd)
    mass = prior * stats.beta.pdf(q, 1, q_beta) * jacobian
    for own in f:
        mass *= (1 - q) * own[:, None] + q * own
    return b, q, f, mass / mass.sum()


def limits(values, mass, level):
    """The equal-tailed interval of masses on an even grid."""
    scores = special.ndtri(np.clip(mass.cumsum(), 1e-12, 1 - 1e-12))
    return np.interp(stats.norm.interval(level), scores, values + (values[1] - values[0]) / 2)


@pytest.mark.parametrize("name", RECORDS)
def test_posteriors_and_comparisons_agree_with_r_at_its_nuisance_parameters(name):
    record = RECORDS[name]
    *mixture, overlap = record["nuisance"].values()
    mixture = [np.pad(column, (0, COMPONENTS - len(column))) for column in mixture]

    fit = mr.cause(genome(record), nuisance=mr.CauseNuisance(*mixture, overlap))

    ours, theirs = fit.posteriors(), np.array(record["quantiles"])
    assert fit.n_snps == record["n_snps"]
    np.testing.assert_allclose(fit.details.prior_sd, record["prior_sd"], rtol=1e-3)
    np.testing.assert_array_less(abs(ours["median"] - theirs[:, 1]), 0.1 * ours["sd"])
    np.testing.assert_allclose(fit.comparisons()["z"], record["z"], atol=0.2)
    np.testing.assert_allclose(fit.elpd_p_value, stats.norm.cdf(fit.comparisons()["z"][2]))


def test_the_nuisance_parameters_are_those_of_r_in_any_units():
    data, theirs = genome(FIRST), pd.DataFrame(FIRST["nuisance"]).sort_values("weights")[::-1]
    bx, sx, by, sy = arrays(data)

    ours = mr.cause_nuisance(mr.SummaryData(1e4 * bx, 1e4 * sx, -1e-3 * by, 1e-3 * sy))

    np.testing.assert_allclose(ours.overlap, -theirs["overlap"][0], atol=1e-4)
    found = np.c_[ours.sd_exposure / 1e4, ours.sd_outcome / 1e-3, ours.weights]
    np.testing.assert_allclose(found[found[:, 2] > 0], theirs.iloc[:, :3], atol=1e-4)


@pytest.mark.parametrize(("slopes", "q_beta"), [([0.2], 10), ([0.1, 0.1, 0.6], 2)])
def test_the_causal_model_agrees_with_a_fine_even_grid(slopes, q_beta):
    data, prior_sd = instruments(0, slopes), 0.3
    b, q, f, mass = even_grid(data, prior_sd, q_beta)
    left_out = (mass / ((1 - q) * own[:, None] + q * own) for own in f)
    elpd, shared = np.transpose(
        [(-np.log(w.sum()), (w * q).sum((0, 1)) @ own) for w, own in zip(left_out, f, strict=True)]
    )

    fit = mr.cause(data, nuisance=KNOWN, prior_sd=prior_sd, q_beta=q_beta)

    model = fit.details.causal
    for found, values in ((model.theta, b[:, None]), (model.eta, b - b[:, None]), (model.q, q)):
        mean = (mass * values).sum()
        sd = np.sqrt((mass * (values - mean) ** 2).sum())
        np.testing.assert_allclose([found.mean, found.sd], [mean, sd], atol=0.03 * sd)
    pairs, step, offsets = mass.sum(0), b[1] - b[0], np.arange(1 - len(b), len(b))
    of_eta = np.array([pairs.trace(offset) for offset in offsets])
    np.testing.assert_allclose(fit.ci(), limits(b, pairs.sum(1), 0.95), atol=0.05 * fit.se)
    far = limits(step * offsets, of_eta, 0.998)
    np.testing.assert_allclose(model.eta.interval(0.998), far, atol=0.1 * model.eta.sd)
    np.testing.assert_allclose(model.elpd[: len(f)], elpd, atol=0.01)
    np.testing.assert_allclose(model.shared[: len(f)], shared, atol=0.005)
    null = np.log(density(data, np.zeros(1))[:, 0])
    np.testing.assert_allclose(fit.details.null.elpd[: len(f)], null)


def test_a_remote_light_mode_has_its_share_of_the_variance():
    data = instruments(9, [0, 0, 0, 0.6, -0.5], snps=60)
    b, _, _, mass = even_grid(data, 0.3, 10)
    variance = np.cov((b - b[:, None]).ravel(), aweights=mass.sum(0).ravel(), bias=True)

    eta = mr.cause(data, nuisance=KNOWN, prior_sd=0.3).details.causal.eta

    assert np.ptp(np.array(eta.interval())) < 1.5 * eta.sd
    np.testing.assert_allclose(eta.sd, np.sqrt(variance), rtol=0.005)


def test_the_p_value_is_the_posterior_tail_that_the_interval_comes_from():
    data = instruments(0, [0.06], snps=6)
    b, _, _, mass = even_grid(data, 0.3, 10)
    below = np.interp(0, b + (b[1] - b[0]) / 2, mass.sum((0, 2)).cumsum())

    fit = mr.cause(data, nuisance=KNOWN, prior_sd=0.3)

    np.testing.assert_allclose(fit.p_value, 2 * below, rtol=0.1)
    np.testing.assert_allclose(fit.ci(1 - float(fit.p_value))[0], 0, atol=1e-9)
    np.testing.assert_allclose(fit.ci(), fit.details.causal.theta.interval())
    refit = checked_fit(lambda _: fit, data, {})  # as `leave_one_out` makes it, with no details
    np.testing.assert_allclose(refit.to_frame()["ci_low"], fit.ci()[0])


def test_decisions_follow_the_comparison_of_models_and_displays_say_so():
    fit = mr.cause(instruments(0, [0.2], snps=6), nuisance=KNOWN)
    (row,) = fit.to_frame().itertuples()
    level = row.elpd_p_value / 1.01
    assert fit.ci(1 - level)[0] > 0

    assert not is_causal(fit, "effect", level)
    assert is_causal(fit, "effect", 1.01 * row.elpd_p_value)
    np.testing.assert_allclose(stats.norm.cdf(row.elpd_z), row.elpd_p_value)
    np.testing.assert_allclose(10**-row.elpd_neg_log10_p, row.elpd_p_value)
    assert "credible interval" in repr(fit)
    assert "one-sided ELPD p=" in repr(fit)
    assert "assume the causal model" in fit._repr_html_()


def test_units_allele_codings_and_order_change_only_what_they_should():
    data = instruments(1, [0.1, 0.1, 0.6])
    bx, sx, by, sy = (column[::-1] for column in arrays(data))
    flip = np.resize([1, -1], len(bx))
    changed = padded(mr.SummaryData(1e-3 * flip * bx, 1e-3 * sx, 50 * flip * by, 50 * sy), ROWS)
    sds = 1e-3 * np.array(KNOWN.sd_exposure), 50 * np.array(KNOWN.sd_outcome)

    fit = mr.cause(data, nuisance=KNOWN)
    other = mr.cause(changed, nuisance=mr.CauseNuisance(*sds, KNOWN.weights, KNOWN.overlap))

    np.testing.assert_allclose(np.array(other.ci()) / 5e4, fit.ci(), rtol=1e-6)
    np.testing.assert_allclose(other.p_value, fit.p_value, rtol=1e-6)


def test_a_batch_gives_each_members_own_fit_and_a_failure_stays_alone():
    members = [instruments(2, [0.3]), instruments(3, [0.3], snps=4)]

    fits = mr.cause(mr.stack(members), nuisance=KNOWN)

    assert list(fits.status) == [mr.Status.OK, mr.Status.TOO_FEW_SNPS]
    assert np.isnan(fits.p_value[1])
    alone = jax.tree.leaves(mr.cause(members[0], nuisance=KNOWN))
    for found, expected in zip(jax.tree.leaves(member(jax.device_get(fits))), alone, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def test_a_batch_of_genomes_runs_beside_one_blas_thread():
    def threads(data):
        return max(own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas")

    assert list(mr.batch(threads, mr.SummaryData(*np.ones((4, 2, 10_000))))) == [1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "at least 10,000 SNPs from across the genome, but has 24"),
        ({"nuisance": {"overlap": 0}}, "must be a CauseNuisance"),
        ({"nuisance": mr.CauseNuisance([0, 1], [0, 1], [0.5, 0.2])}, "sum to 1"),
        ({"nuisance": mr.CauseNuisance([0, 1], [0], [0.5, 0.5])}, "for each component"),
        ({"nuisance": KNOWN, "q_beta": 0}, "q_beta must be a number at least 0.5"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(mr.InputError, match=message):
        mr.cause(instruments(0, [0.2]), **options)


def test_the_manuals_example_runs(capsys):
    page = (DATA.parents[1] / "docs" / "cause.md").read_text("utf-8")
    exec(page.split("```py\n")[1].split("```")[0], {})
    assert "nan" not in capsys.readouterr().out.lower().split("delta_elpd")[1]


def run_command(folder, bx, sx, by, sy, options=("--independent",)):
    """The outcome's file has its rows reversed and its alleles swapped."""
    names = pd.DataFrame({"snp": [f"rs{row + 1}" for row in range(len(bx))]})
    exposure, outcome = folder / "x.csv", folder / "y.csv"
    names.assign(effect_allele="A", other_allele="G", beta=bx, se=sx).to_csv(exposure, index=False)
    swapped = names.assign(effect_allele="G", other_allele="A", beta=-by, se=sy)
    swapped[::-1].to_csv(outcome, index=False)
    words = ["--exposure", exposure, "--outcome", outcome, "--out", folder / "out", *options]
    words += ["--exposure-name", "<b>LDL", "--format", "json"]
    return CliRunner().invoke(app, ["cause", *map(str, words)], catch_exceptions=False)


@pytest.fixture
def no_cache(monkeypatch):
    monkeypatch.setattr(shared, "enable_cache", lambda: None)


def panel_of_twins(prefix, snps):
    """Rows 2k and 2k + 1 are in perfect LD, and others in none."""
    rows = np.arange(snps)
    counts = np.random.default_rng(0).integers(0, 3, (100, snps), "int8")[:, rows // 2]
    properties = {"sid": [f"rs{row + 1}" for row in rows], "bp_position": rows + 1}
    properties |= {"chromosome": ["1"] * snps, "allele_1": ["A"] * snps, "allele_2": ["G"] * snps}
    to_bed(f"{prefix}.bed", counts, properties)
    return prefix


@pytest.mark.usefixtures("no_cache")
def test_the_command_goes_from_two_files_to_the_answer_of_r(tmp_path):
    twice = np.repeat(arrays(genome(FIRST)), 2, axis=1)
    options = ["--ld", panel_of_twins(tmp_path / "panel", twice.shape[1]), "--clump-r2", 0.5]
    with pytest.warns(mr.DataWarning) as caught:
        done = run_command(tmp_path, *twice, [*options, "--nuisance-snps", 10_000])

    notes = " ".join(str(warning.message) for warning in caught)
    assert "only 10,000 variants" in notes
    assert "leaves correlated instruments" in notes
    (row,) = json.loads(done.stdout)
    assert row["n_snps"] == FIRST["n_snps"]
    np.testing.assert_allclose(row["beta"], FIRST["quantiles"][2][1], atol=0.1 * row["se"])
    record = json.loads((tmp_path / "out" / "run.json").read_text("utf-8"))
    sceptical, usual, trusting = (one["elpd_z"] for one in record["sensitivity"])
    assert sceptical > usual > trusting
    np.testing.assert_allclose(usual, FIRST["z"][2], atol=0.2)
    used = pd.read_csv(tmp_path / "out" / "variants.csv").query("mr_keep")
    np.testing.assert_allclose(used["delta_elpd"].sum(), record["comparisons"][2]["delta_elpd"])
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert page.count("<img") == 5
    assert "&lt;b&gt;LDL" in page


@pytest.mark.usefixtures("no_cache")
def test_the_command_refuses_files_of_top_hits(tmp_path):
    bx, sx, by, sy = arrays(genome(FIRST))
    with pytest.raises(mr.InputError, match=r"y\.csv: 10,000 variants .* already selected"):
        run_command(tmp_path, bx + 2 * np.sign(bx) * sx, sx, by, sy)
    assert not (tmp_path / "out").exists()
