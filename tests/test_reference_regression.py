"""Agreement with R's records for the radial, robust and penalised regressions and MR-PRESSO."""

import jax
import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import mrjax as mr
from tests.helpers import arrays
from tests.test_reference import every_record, load, misses, wald_fields

RADIAL_WEIGHTS = {
    "first-order weights": "first_order",
    "second-order weights": "second_order",
    "modified second-order weights": "modified",
    "iterative weights": "iterative",
    "exact weights, fixed effect": "exact",
}
SEARCH_LIMIT = ("ldl_chd", "radial IVW, exact weights, fixed effect")


def intercept_fields(intercept):
    return {
        "intercept": intercept.beta,
        "intercept_se": intercept.se,
        "intercept_pval": intercept.p_value,
    }


def pivw(data, record):
    fit = mr.pivw(data, overdispersion=record["options"]["over.dispersion"])
    return wald_fields(fit) | {"condition": fit.details.condition, "tau2": fit.details.tau2}


def penalised(data, record):
    if record["method"].startswith("IVW"):
        model = "fixed" if record["n_snps"] <= 3 else "multiplicative"
        fit = mr.ivw(data, penalised=True, model=model)
        own = {"F": mr.strength(data).mean_f}
    else:
        fit = mr.egger(data, penalised=True, distribution="normal")
        own = intercept_fields(fit.details.intercept) | {"I2GX": mr.strength(data).i2gx}
    return wald_fields(fit) | own | {"residual_se": fit.details.residual_se}


def robust(data, record):
    method = mr.robust_ivw if record["method"].startswith("IVW") else mr.robust_egger
    fit = method(data, penalised="penalised" in record["method"], floor=False)
    assert fit.details.residual_se == pytest.approx(record["values"]["residual_se"], rel=0.01)
    return {"beta": fit.beta, "se": fit.se}


def radial(data, record):
    kind, weights = record["method"].split(", ", 1)
    options = {"weights": RADIAL_WEIGHTS[weights]}
    if "fixed" in weights:
        options["model"] = "fixed"
    fit = (mr.radial_ivw if kind == "radial IVW" else mr.radial_egger)(data, **options)
    details = fit.details
    return (
        {"beta": fit.beta, "se": fit.se, "pval": fit.p_value, "Q": details.q}
        | {"Q_per_snp": details.snps.q, "invalid": details.snps.p_value < 0.05}
        | ({} if details.intercept is None else intercept_fields(details.intercept))
    )


def presso(data, record):
    fit = mr.presso(data)
    details = fit.details
    shown = details.raw if "observed" in record["method"] else fit
    return {
        "beta": shown.beta,
        "se": shown.se,
        "pval": shown.p_value,
        "rss_observed": details.rss,
        "invalid": details.snps.outlier,
        "distortion_percent": details.distortion,
        "global_pval": details.global_p_value,
        "distortion_pval": details.distortion_p_value,
        "outlier_pval": details.snps.adjusted_p_value,
    }


RUNNERS = {
    "penalised IVW estimator (pIVW)": pivw,
    "IVW, penalised weights": penalised,
    "Egger, penalised weights": penalised,
    "IVW, robust regression": robust,
    "Egger, robust regression": robust,
    "radial ": radial,
    "MR-PRESSO": presso,
}


def records():
    for name, path, number, record in every_record():
        if record["method"].startswith(tuple(RUNNERS)):
            yield pytest.param(name, path, record, id=f"{record['method']}-{name}-{number}")


def comparable(record, found):
    """The record in the terms of `misses`."""
    values = dict(record["values"])
    if removed := values.pop("outliers", record["options"].get("removed")):
        values["invalid"] = removed
    if "outlier_pval" in values:
        per_snp = values.pop("outlier_pval")
        for row, (mean, sd) in enumerate(zip(per_snp["mean"], per_snp["sd"], strict=True)):
            values[row], found[row] = {"mean": mean, "sd": sd}, found["outlier_pval"][row]
    if "tau2" in values:  # held to the record's own tolerance, as it has no standard error
        values["variance"], found["variance"] = values.pop("tau2"), found["tau2"]
    if "beta_in_se" in record["tolerance"]:
        values.setdefault("se", found["se"])  # R gives none where its robust scale is 0
    return values


@pytest.mark.parametrize(("name", "path", "record"), sorted(records(), key=lambda case: case.id))
def test_record_is_matched(name, path, record):
    snps, data = load(path, record["subset"], None)
    data = data.replace(n_exposure=None, n_outcome=None)  # one compiled program for every table
    runner = next(run for start, run in RUNNERS.items() if record["method"].startswith(start))
    found = jax.device_get(runner(data, record))

    if (name, record["method"]) == SEARCH_LIMIT:  # R searches only from −2 to 2
        bx, sx, by, sy = arrays(data)
        best = minimize_scalar(lambda b: np.sum((by - b * bx) ** 2 / (sy**2 + (b * sx) ** 2)))
        assert record["values"]["beta"] == pytest.approx(2, abs=1e-3)
        assert found["beta"] == pytest.approx(best.x, rel=1e-6)
    else:
        assert not misses(found, comparable(record, found), record, snps)
