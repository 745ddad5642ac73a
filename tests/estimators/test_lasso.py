import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import mrjax as mr
from tests import test_reference as reference
from tests.helpers import DATA, arrays, padded, simulate, table


def records():
    for path in [*(DATA / "synthetic").glob("*.csv"), *reference.REAL.glob("public/*.csv")]:
        expected = path.parents[1] / "expected" / f"{path.stem}.json"
        for record in json.loads(expected.read_text()) if expected.exists() else []:
            if record["method"] == "lasso":
                yield pytest.param(path, record, id=f"{path.stem}-{record['n_snps']}")


@pytest.mark.parametrize(("path", "record"), sorted(records(), key=lambda case: case.id))
def test_record_is_matched(path, record):
    snps, data = reference.load(path, record["subset"], None)
    fit, values = mr.lasso(data), record["values"]
    found = reference.wald_fields(fit) | {"invalid": fit.details.invalid}

    assert not reference.misses(found, values, record, snps)
    assert_allclose(fit.details.penalty, values["lambda"], rtol=1e-6)
    assert_allclose(fit.details.penalised, values["beta_penalised"], atol=0.02 * values["se"])


def test_valid_instruments_on_which_r_crashes_give_ivw():
    fit = mr.lasso(padded(mr.SummaryData.from_frame(table("hard_cases/lasso_crash")), 160))

    assert_allclose([fit.beta, fit.se], [0.3379399087, 0.02987583392], atol=1e-9)
    assert fit.details.n_valid == 20


def test_one_snp_is_refused():
    data = padded(mr.SummaryData.from_frame(table("hard_cases/single_snp")), 160)

    assert mr.lasso(data).status == mr.Status.TOO_FEW_SNPS


def test_a_given_penalty_solves_the_lasso():
    data = padded(simulate(3, 40, invalid=0.3), 160)
    bx, _, by, sy = arrays(data)
    x, y = np.abs(bx) / sy, np.sign(bx) * by / sy
    limit = 40 * 0.3 * (np.eye(40) - np.outer(x, x) / (x @ x)).std(axis=0)
    slope = brentq(lambda b: x @ np.clip(y - b * x, -limit, limit), -9, 9, xtol=1e-14)
    details = mr.lasso(data, penalty=0.3).details

    assert_allclose(details.penalised, slope, rtol=1e-10)
    assert (details.invalid[:40] == (np.abs(y - slope * x) > limit)).all()
    assert mr.lasso(data, penalty=1e-9).status == mr.Status.TOO_FEW_SNPS


def test_allowing_for_exposure_error_keeps_valid_snps_under_a_large_effect():
    data = padded(simulate(0, 40, 5.0), 160)
    plain, allowing = mr.lasso(data), mr.lasso(data, exposure_error=True)

    assert plain.details.n_valid < 30 < 37 < allowing.details.n_valid
    assert abs(allowing.beta - 5) < 2 * allowing.se


def test_a_gross_outlier_hides_no_lesser_one():
    data = padded(simulate(4, 40), 160)
    shift = np.r_[1e5, 9, -9, np.zeros(157)] * data.se_outcome
    fit = mr.lasso(data.replace(beta_outcome=data.beta_outcome + shift))

    assert fit.details.invalid[:3].all()
    assert abs(fit.beta - 0.3) < 3 * fit.se < 0.1
