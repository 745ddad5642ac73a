"""MRMix, the contamination mixture and heterogeneity-penalised averaging."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import chi2, norm

import mrjax as mr
from mrjax.cli.printing import Format, render
from tests.helpers import arrays, padded, simulate, table
from tests.test_hard_cases import check, load
from tests.test_reference import every_record

ROWS = 160


def uniform(data):
    """One shape for all, so that each method is compiled once."""
    return padded(mr.SummaryData(*arrays(data)), ROWS)


def records(method):
    for name, path, _, record in every_record():
        if record["method"] == method:
            yield pytest.param(path, record, id=name)


def recorded(path, record):
    frame = pd.read_csv(path).query(record["subset"] or "SNP == SNP")
    data = mr.SummaryData.from_frame(frame.drop(columns="mr_keep", errors="ignore"))
    return frame["SNP"].to_numpy(), uniform(data), record["values"], record["options"]


def assert_on_the_grid(fit, values, options):
    """R reports the best grid point, and the outermost ones inside the interval."""
    step, (low, high) = options["CIStep"], np.clip(fit.ci(), options["CIMin"], options["CIMax"])
    assert abs(fit.beta - values["beta"]) <= step / 2
    assert_allclose(
        [np.ceil(low / step - 1e-9) * step, np.floor(high / step + 1e-9) * step],
        [values["ci_low"], values["ci_high"]],
    )


def rivals(seed, snps):
    """Groups with different ratios, and strengths over three orders of magnitude."""
    rng = np.random.default_rng(seed)
    sx, sy = rng.uniform(0.003, 0.01, (2, snps))
    bx = sx * np.exp(rng.uniform(*[(1, 2.5), (-2, 5), (3, 5)][seed % 3], snps))
    bx[0] *= 1e-10 if seed % 4 == 0 else 1
    return mr.SummaryData(bx, sx, rng.normal(bx * rng.choice([0.3, 1], snps), sy), sy)


def assert_matches_the_statistic(fit, statistic, grid, tolerance):
    """The estimate, p-value and confidence sets are those of a χ²(1) `statistic`."""
    least = statistic(np.array([float(fit.beta)]))[0]
    values = statistic(grid) - least
    assert values.min() > -1e-8
    z = np.sqrt(statistic(np.zeros(1))[0] - least)
    assert_allclose(fit.neg_log10_p, -(norm.logsf(z) + np.log(2)) / np.log(10), atol=1e-7)
    for level in (0.6, 0.95, 0.99):
        pieces, cut = fit.confidence_set(level), chi2.ppf(level, 1)
        inside = np.any([(low <= grid) & (grid <= high) for low, high in pieces], axis=0)
        assert values[inside].max() < cut + tolerance
        assert values[~inside].min(initial=np.inf) > cut - tolerance
        assert_allclose([pieces[0][0], pieces[-1][1]], fit.ci(level))
        assert (np.diff(np.ravel(pieces)) > 0).all()


def around_ratios(data):
    bx, _, by, sy = arrays(data)
    return ((by + sy * np.sinh(np.linspace(-3, 3, 400))[:, None]) / bx).ravel()


@pytest.mark.parametrize(("path", "record"), list(records("contamination mixture")))
def test_conmix_matches_r(path, record):
    snps, data, values, options = recorded(path, record)
    fit = mr.conmix(data)
    assert_on_the_grid(fit, values, options)
    assert_allclose(fit.details.psi, values["psi"], rtol=1e-6)
    assert set(snps[np.asarray(fit.details.invalid)[: len(snps)]]) == set(values["invalid"])
    # R multiplies the statistic by the dispersion, and its maximum is up to half a step off.
    statistic = fit.profile.at_zero * fit.details.dispersion**2
    assert 0 <= statistic - chi2.isf(values["pval"], 1) < 1e-3


@pytest.mark.parametrize("name", ["allele_coding", "small_effect", "pvalue"])
def test_conmix_hard_cases(name):
    fit = mr.conmix(uniform(load(f"conmix_{name}")))
    found = {"p": fit.p_value} if name == "pvalue" else {}
    found = found or dict(zip(("ci_low", "ci_high"), fit.ci(), strict=True))
    check(f"conmix_{name}", beta=fit.beta, **found)


@pytest.mark.parametrize(
    "data",
    [rivals(seed, 12) for seed in range(9)]
    + [load(name) for name in ("mode_weak_instrument", "zero_exposure", "tied_ratios")],
)
def test_conmix_matches_a_scan(data):
    fit = mr.conmix(uniform(data))
    data = data.replace(mask=data.beta_exposure != 0)
    bx, _, by, sy = arrays(data)
    ratio, se = by / bx, np.abs(sy / bx)
    invalid = norm.logpdf(ratio, 0, np.hypot(fit.details.psi, se))

    def statistic(slopes):
        likelihood = np.maximum(norm.logpdf(ratio, slopes[:, None], se), invalid).sum(axis=1)
        return -2 * likelihood / float(fit.details.dispersion)

    assert fit.n_snps == len(bx)
    assert_matches_the_statistic(fit, statistic, around_ratios(data), 1e-6)


def test_a_high_prior_stops_conmix_from_trimming_valid_snps():
    sets = [uniform(simulate(seed, 60)) for seed in range(60)]

    def errors(prior):
        fits = [mr.conmix(data, prior=prior) for data in sets]
        return np.array([(float(fit.beta) - 0.3) / float(fit.se) for fit in fits])

    assert errors(0.5).mean() > 0.7
    assert_allclose([errors(0.9).mean(), errors(0.9).std()], [0, 1], atol=0.3)


def test_two_equal_groups_give_a_set_in_two_pieces():
    data = uniform(mr.SummaryData(np.full(8, 0.1), 0.005, np.repeat([-0.05, 0.0501], 4), 0.005))
    for fit in (mr.conmix(data), mr.hetpen(data, unit=1.0)):
        assert_allclose(np.mean(fit.confidence_set(), axis=1), [-0.5, 0.501], atol=1e-3)
        assert fit.p_value < 0.05
        assert fit.ci()[0] < 0 < fit.ci()[1]


def test_an_unbounded_interval_is_printed_and_drawn():
    from matplotlib.figure import Figure

    results = mr.fit(table("synthetic/three_snps"), "conmix")
    ax = mr.plots.forest(results, ax=Figure().subplots())

    assert results.loc[0, ["ci_low", "ci_high", "status"]].tolist() == [-np.inf, np.inf, "ok"]
    assert json.loads(render(results, Format.JSON))[0]["ci_low"] is None
    assert ax.texts[0].get_text() == "−0.474 (unbounded)"


def test_without_a_profile_the_confidence_set_is_the_interval():
    fit = replace(mr.conmix(uniform(simulate(0))), profile=None)
    assert_allclose(fit.confidence_set(), [fit.beta + np.array([-1, 1]) * norm.isf(0.025) * fit.se])


@pytest.mark.parametrize(
    ("path", "record"), list(records("heterogeneity-penalised model averaging"))
)
def test_hetpen_matches_r(path, record):
    _, data, values, options = recorded(path, record)
    assert_on_the_grid(mr.hetpen(data, unit=1.0), values, options)


@pytest.mark.parametrize("seed", range(9))
def test_hetpen_matches_a_sum_over_subsets(seed):
    data, prior = rivals(seed, 3 + seed % 8), 0.3 + 0.05 * seed
    bx, _, by, sy = arrays(data)
    ratio, weight = by / bx, (bx / sy) ** 2
    chosen = np.array([s for s in itertools.product([0, 1], repeat=len(bx)) if sum(s) > 1])
    slope = chosen @ (weight * ratio) / (chosen @ weight)
    q = (chosen * weight * (ratio - slope[:, None]) ** 2).sum(axis=1)
    se = np.sqrt(np.maximum(q / (chosen.sum(axis=1) - 1), 1) / (chosen @ weight))
    log_weight = chosen @ np.log(2 * np.sqrt(weight) * prior / (1 - prior)) - q / 2

    def statistic(slopes):
        logs = log_weight - np.log(se) - ((slopes[:, None] - slope) / se) ** 2 / 2
        return -2 * logsumexp(logs, axis=1)

    fit = mr.hetpen(uniform(data), prior=prior, unit=2.0)
    assert_matches_the_statistic(fit, statistic, around_ratios(data), 0.03)


def test_hetpen_refuses_more_snps_than_its_limit():
    fit = mr.hetpen(uniform(simulate(0, 26)), unit=1.0)
    assert (fit.status, fit.n_snps) == (mr.Status.TOO_MANY_SNPS, 26)
    with pytest.raises(mr.InputError, match="3 to 30"):
        mr.hetpen(simulate(0, 31), max_instruments=31)


@pytest.mark.parametrize(("path", "record"), list(records("MRMix")))
def test_mrmix_is_within_half_a_step_of_r(path, record):
    _, data, values, options = recorded(path, record)
    fit = mr.mrmix(data)
    assert abs(fit.beta - values["beta"]) < options["theta_step"] / 2
    assert_allclose(fit.details.pi0, values["pi0"], rtol=record["tolerance"]["rtol"])


@pytest.mark.parametrize(
    ("name", "from_r"),
    [
        ("synthetic/correlated_pleiotropy", [0.19581, 0.029356855, 0.5932643, 0.0017076888]),
        ("hard_cases/mrmix_large_effect", [1.79301, 0.027542698, 0.62165528, 0.0029488658]),
    ],
)
def test_mrmix_matches_r_on_a_fine_grid(name, from_r):
    """MRMix 0.1.0, with `theta_temp_vec` in steps of 1e-5 about the peak."""
    fit = mr.mrmix(uniform(mr.SummaryData.from_frame(table(name))))
    assert_allclose([fit.beta, fit.se, fit.details.pi0, fit.details.sigma2], from_r, rtol=5e-5)
    assert_allclose(fit.details.valid.sum() / fit.n_snps, fit.details.pi0)


def test_mrmix_finds_an_effect_beyond_one():
    fit = mr.mrmix(uniform(load("mrmix_large_effect")))
    check("mrmix_large_effect", beta=fit.beta, pi0=fit.details.pi0)


@pytest.mark.parametrize(("effect", "z"), [(0.3, (4, 12)), (-40, (4, 12)), (2, (100, 900))])
def test_mrmix_is_at_least_as_high_as_em_on_a_grid(effect, z):
    bx, sx, by, sy = arrays(simulate(3, 60, effect, z=z))
    by[:20] += np.random.default_rng(0).normal(0, 8, 20) * np.hypot(sy, effect * sx)[:20]
    fit = mr.mrmix(uniform(mr.SummaryData(bx, sx, by, sy)))
    slopes = float(fit.beta) + float(fit.se) * np.linspace(-6, 6, 41)[:, None]
    e, sd = by - slopes * bx, np.hypot(sy, slopes * sx)
    share, wide, narrow = 0.6, e.std(axis=1, keepdims=True), norm.pdf(e, 0, sd)
    for _ in range(1000):
        other = (1 - share) * np.exp(-((e / wide) ** 2) / 2) / (wide * np.sqrt(2 * np.pi))
        invalid = other / (other + share * narrow)
        share = 1 - invalid.mean(axis=1, keepdims=True)
        wide = np.sqrt((invalid * e**2).mean(axis=1, keepdims=True) / (1 - share))

    assert share.argmax() == 20
    assert_allclose(fit.details.pi0, share.max(), rtol=1e-8)
    assert abs(fit.beta - effect) < 3 * fit.se


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_mrmix_has_the_delta_method_error_at_its_bounds(seed):
    """With no invalid SNPs, π is at its bound or σ² at its floor."""
    bx, sx, by, sy = arrays(simulate(seed, 10))
    fit, change = mr.mrmix(uniform(mr.SummaryData(bx, sx, by, sy))), []
    for step in 1e-6 * np.eye(20):
        moved = mr.SummaryData(bx + step[:10] * sx, sx, by + step[10:] * sy, sy)
        change.append((mr.mrmix(uniform(moved)).beta - fit.beta) / 1e-6)
    assert_allclose(fit.se, np.linalg.norm(change), rtol=1e-3)


def test_mrmix_fails_if_no_slope_has_valid_snps():
    bx = np.repeat([1.0, -1, 1, -1], 5)
    angles = np.linspace(0, np.pi, 20, endpoint=False)
    data = mr.SummaryData(2.5 * np.cos(angles) * bx, 1.0, 2.5 * np.sin(angles) * bx, 1.0)
    assert mr.mrmix(uniform(data)).status == mr.Status.NOT_IDENTIFIED


def test_a_polygenic_score_weighted_by_the_exposure_effects_is_ivw():
    data = simulate(0, 8)
    bx, _, by, sy = arrays(data)
    fit = mr.polygenic_score(data, weights=list(bx), exposure_error=False)
    information = (bx**2 / sy**2).sum()
    assert_allclose([fit.beta, fit.se], [(bx * by / sy**2).sum() / information, information**-0.5])
    with pytest.raises(mr.InputError, match="each of the 8 SNPs"):
        mr.polygenic_score(data, weights=[1, 2])


def test_a_polygenic_score_covers_under_ld_and_error_in_the_exposure():
    rng = np.random.default_rng(0)
    ld = 0.7 ** np.abs(np.subtract.outer(range(8), range(8)))
    bx, sy = rng.uniform(0.05, 0.1, 8), rng.uniform(0.01, 0.03, 8)
    noise = rng.multivariate_normal(np.zeros(8), ld, (2, 4000))
    data = mr.SummaryData(bx + 0.002 * noise[0], 0.002, 8 * bx + sy * noise[1], sy)
    fits = mr.polygenic_score(data, ld=ld)
    errors = np.asarray((fits.beta - 8) / fits.se)
    assert_allclose([errors.mean(), errors.std()], [0, 1], atol=0.04)
