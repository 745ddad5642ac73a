from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mrjax as mr
from tests.helpers import table

LIPIDS = mr.example("ldl_chd")


def test_the_default_table_holds_each_methods_own_result():
    results, data = mr.fit(LIPIDS), mr.SummaryData.from_frame(LIPIDS)

    assert " ".join(results) == "method n_snps beta se ci_low ci_high p_value neg_log10_p status"
    assert " ".join(results["method"]) == "ivw egger weighted_median weighted_mode raps cml"
    for name, n_snps, *numbers, status in results.itertuples(index=False):
        fit = getattr(mr, name)(data)
        assert (n_snps, status) == (28, "ok")
        assert_allclose(numbers, [fit.beta, fit.se, *fit.ci(), fit.p_value, fit.neg_log10_p], 1e-8)


def test_the_seed_moves_only_what_is_random():
    first, again, other = (mr.fit(LIPIDS, "ivw, Weighted-Median", seed) for seed in (0, 0, 1))

    assert first.equals(again)
    assert first["beta"].equals(other["beta"])
    assert list(first["se"] == other["se"]) == [True, False]


def test_callables_are_named_and_a_broken_one_gets_a_row():
    def broken(data):
        raise ZeroDivisionError("oops")

    results = mr.fit(LIPIDS, [partial(mr.ivw, model="fixed"), broken, mr.egger])

    assert list(results["method"]) == ["ivw(model='fixed')", "broken", "egger"]
    assert list(results["status"]) == ["ok", "ZeroDivisionError('oops')", "ok"]
    assert results.loc[0, "se"] == pytest.approx(0.275941, abs=1e-6)
    assert list(mr.fit(LIPIDS, {"mine": "ivw"})["method"]) == ["mine"]


def test_a_method_that_cannot_run_says_why():
    bare = LIPIDS.drop(columns="samplesize.exposure")
    few = mr.fit(LIPIDS.assign(mr_keep=LIPIDS.index < 2), ["ivw", "egger"])

    assert "needs a sample size" in mr.fit(bare, "cml").loc[0, "status"]
    assert list(few["status"]) == ["ok", "too few SNPs"]
    assert list(few["n_snps"]) == [2, 2]
    assert np.isnan(few.loc[1, "beta"])


def test_snps_without_a_ratio_are_named():
    with pytest.warns(mr.ExclusionWarning, match="^egger left out 1 of 30 rows \\(snp11\\)"):
        results = mr.fit(table("hard_cases/zero_exposure"), ["ivw", "egger"])

    assert list(results["n_snps"]) == [30, 29]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((LIPIDS, ["ivw", "magic"]), "no method 'magic'; choose from ivw"),
        ((LIPIDS, "mr_egger"), "Did you mean egger"),
        (
            (
                LIPIDS.rename(columns={"beta.exposure": "beta.exposure.a"}).assign(
                    beta_exposure_b=1
                ),
            ),
            "mv_fit",
        ),
        ((LIPIDS, []), "No method"),
        ((LIPIDS, None, -1), "seed"),
        (("table.csv",), "read_harmonised"),
        ((mr.stack([mr.SummaryData.from_frame(LIPIDS)]),), "batch"),
    ],
)
def test_misuse_is_refused(arguments, message):
    with pytest.raises(mr.InputError, match=message):
        mr.fit(*arguments)


def test_every_registry_name_is_the_public_name():
    assert all(getattr(mr, name) is method for name, method in mr.METHODS.items())


def test_a_subclass_of_estimate_keeps_its_own_interval():
    @jax.tree_util.register_dataclass
    class Bounded(mr.Estimate):
        def ci(self, level=0.95):
            return self.details

    results = mr.fit(LIPIDS, lambda data: Bounded(1.0, 0.1, data.n_snps, (-7.0, 7.0)))

    assert results.loc[0, ["ci_low", "ci_high", "status"]].tolist() == [-7, 7, "ok"]
