"""The R packages' records for several exposures; see tests/test_reference.py."""

import json
import warnings

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import chi2

import mrjax as mr
from tests.multivariable.helpers import (
    EFFECTS,
    SEPARATE,
    TABLE,
    arrays,
    load,
    simulate,
    squared_residuals,
)
from tests.test_reference import REAL, misses, wald_fields


def overlap_of(record):
    given = [value for name, value in record["options"].items() if "cor" in name or "rho" in name]
    return given[0] if given and isinstance(given[0], list) else SEPARATE


def regression(fit, df):
    q = fit.details.q
    return wald_fields(fit) | {
        "residual_se": fit.details.residual_se,
        "Q": q,
        "Q_pval": chi2.sf(q, df),
    }


def ivw(data, record, **options):
    # MendelianRandomization's conditional F is where its optimiser happens to stop.
    record["values"].pop("conditional_F", None)
    return regression(mr.mv_ivw(data, **options), record["n_snps"] - 3)


def egger(data, record):
    fit = mr.mv_egger(data, orient=record["options"]["orientate"] - 1, distribution="normal")
    own = fit.details.intercept
    intercept = {"intercept": own.beta, "intercept_se": own.se, "intercept_pval": own.p_value}
    return regression(fit, record["n_snps"] - 4) | intercept


def with_details(fit):
    return wald_fields(fit) | fit.details._asdict()


def cml(data, record):
    options = {"perturbations": 0, "average": False, "max_invalid": 12}
    return with_details(mr.mv_cml(data, overlap=overlap_of(record), **options))


def raps(data, record):
    loss = record["options"]["loss.function"]
    return with_details(mr.mv_raps(data, loss=loss, overlap=overlap_of(record)))


def conditional_f(data, record):  # MVMR divides by m
    return {
        "conditional_F": mr.conditional_f(data, overlap=overlap_of(record)).q / record["n_snps"]
    }


def q_a(data, record):  # MVMR takes one more degree of freedom
    test = mr.q_a(data, overlap=overlap_of(record))
    assert test.p_value == pytest.approx(chi2.sf(test.q, test.df))
    return {"Q": test.q, "Q_df": test.df - 1, "Q_pval": chi2.sf(test.q, test.df - 1)}


RUNNERS = {
    "multivariable IVW, fixed": lambda data, record: ivw(data, record, model="fixed"),
    "multivariable IVW, random": ivw,
    "multivariable IVW, no floor": lambda *given: ivw(*given, floor=False, distribution="t"),
    "multivariable IVW, robust regression": lambda data, _: wald_fields(
        mr.mv_robust_ivw(data, floor=False)
    ),
    "multivariable Egger": egger,
    "multivariable median": lambda data, _: wald_fields(mr.mv_median(data)),
    "multivariable lasso": lambda data, _: with_details(mr.mv_lasso(data)),
    "multivariable cML, BIC": cml,
    "multivariable RAPS": raps,
    "conditional F": conditional_f,
    "heterogeneity Q_A": q_a,
}


def cases(methods):
    sources = [(TABLE, TABLE.with_name("expected.json"))] + [
        (REAL / "public" / f"{name}.csv", REAL / "expected" / f"{name}.json")
        for name in ("lipids_chd", "lipids_sbp")
    ]
    return [
        pytest.param(path, record, id=f"{record['method']}-{path.stem}-{number}")
        for path, expected in sources
        if path.exists()
        for number, record in enumerate(json.loads(expected.read_text()))
        if record["method"] in methods
    ]


@pytest.mark.parametrize(("path", "record"), cases(RUNNERS))
def test_record_is_matched(path, record):
    data = load(path, n=record["options"].get("n", 1e5))
    with warnings.catch_warnings(action="error"):
        found = jax.device_get(RUNNERS[record["method"]](data, record))
    values = record["values"]
    if record["kind"] == "monte_carlo":
        allowed = np.maximum(5 * np.array(values["se"]["sd"]), 0.1 * np.array(values["se"]["mean"]))
        assert (abs(found["se"] - values["se"]["mean"]) <= allowed).all()
    else:
        assert not misses(found, values, record, pd.read_csv(path)["SNP"].to_numpy())


@pytest.mark.parametrize(("path", "record"), cases(["multivariable GMM"]))
def test_gmm_reaches_the_minimum_that_r_stops_short_of(path, record):
    data, values, overlap = load(path), record["values"], np.eye(4)
    overlap[:3, :3] = np.array(overlap_of(record))[:3, :3]
    is_robust = record["options"]["robust"]
    variance = "gmm" if is_robust else "sandwich"  # only the robust errors are compared
    fit = mr.mv_gmm(data, overdispersion=is_robust, overlap=overlap, variance=variance)
    effects, tau2 = arrays(data), float(fit.details.tau2)

    def q(beta):
        return squared_residuals(effects, np.asarray(beta), overlap, tau2).sum()

    assert_allclose(fit.beta, minimize(q, values["beta"], tol=1e-12).x, atol=1e-5)
    assert q(fit.beta) < q(values["beta"])
    if is_robust:
        assert_allclose(fit.details.q, record["n_snps"] - 3)
        assert_allclose(fit.se, values["se"], rtol=0.01)
    if path == TABLE:  # R returns its starting value
        assert_allclose(values["beta"], np.linalg.lstsq(effects[0], effects[2])[0], atol=1e-6)


@pytest.mark.skipif(not REAL.exists(), reason="no real data")
def test_perturbed_cml_agrees_with_r_from_many_starts():
    """R with 100 perturbations and 10 starts in (−5, 5). From one start, HDL's SE is only 0.74."""
    data = load(REAL / "public" / "lipids_chd.csv", 28, n=17723)
    fit = mr.mv_cml(data, average=False, select="each", max_invalid=5)

    assert (abs(fit.beta - np.array([2.088, -0.916, 0.596])) < 0.3 * fit.se).all()
    assert_allclose(fit.se, [0.478, 1.492, 0.515], rtol=0.25)


def test_gmm_has_the_right_errors_by_default_with_weak_instruments():
    sets = (simulate(seed, 192, z=1.5).replace(mask=np.ones(192, bool)) for seed in range(60))
    fits = jax.device_get([mr.mv_gmm(one, overdispersion=False, overlap=np.eye(4)) for one in sets])

    assert 0.85 < np.std([(fit.beta - EFFECTS) / fit.se for fit in fits]) < 1.15
