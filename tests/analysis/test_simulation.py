from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mrjax as mr
from experiments.xue_pan_2022.methods import paper_methods

pytestmark = pytest.mark.optimised

SMALL = partial(mr.simulate.polygenic, snps=12)
MEDIAN = partial(mr.simple_median, draws=20)


def test_a_replicate_is_its_design_at_its_own_key_whatever_the_chunk():
    run = partial(
        mr.simulation_study, SMALL, ["ivw", MEDIAN], {"effect": 0.1}, 7, 5, summarise=False
    )
    whole, chunked = run(), run(memory=15_000)
    sixth = SMALL(jax.random.fold_in(jax.random.key(5), 6), effect=0.1)

    pd.testing.assert_frame_equal(whole, chunked, rtol=1e-12)
    assert list(whole["replicate"]) == [*range(7)] * 2
    assert_allclose(whole["beta"][6], mr.ivw(sixth.data).beta)


def test_new_parameter_values_compile_nothing(caplog):
    run = partial(mr.simulation_study, SMALL, ["ivw", MEDIAN], replicates=7)
    run({"effect": 0.1, "n_outcome": 1e4})

    with jax.log_compiles():
        run({"effect": [0, 1, -0.5], "n_outcome": np.array([1000, 5000])}, seed=3)

    assert "Compiling" not in caplog.text


def test_the_summary_follows_from_the_replicates_that_succeeded():
    grid = {"p_threshold": 1e-200, "effect": 0.02}
    run = partial(mr.simulation_study, SMALL, "egger", grid | {"heritability": 0.08}, 400)
    row, each = run().iloc[0], run(summarise=False)
    ok = each[each["status"] == 0]
    error = ok["beta"] - 0.02

    assert 0.1 < row["failure_rate"] == pytest.approx(1 - len(ok) / 400)
    assert_allclose(
        row[["bias", "bias_mcse", "sd", "mean_se", "rmse", "coverage", "rejection_rate"]].astype(
            float
        ),
        [
            error.mean(),
            error.sem(),
            error.std(),
            ok["se"].mean(),
            np.sqrt((error**2).mean()),
            ok["covered"].mean(),
            ok["rejected"].mean(),
        ],
    )


def test_monte_carlo_errors_are_the_spread_between_studies():
    studies = pd.concat(
        mr.simulation_study(SMALL, "ivw", {"effect": 0.03}, 200, seed) for seed in range(150)
    )

    for measure in ("bias", "sd", "mean_se", "rmse", "coverage", "rejection_rate"):
        assert_allclose(studies[f"{measure}_mcse"].mean(), studies[measure].std(), rtol=0.2)
    assert 0.95 < studies["coverage"].mean() < 0.97  # its errors are floored


def test_the_findings_of_xue_and_pan():
    names = ["MR-cML-DP-S", "CD-cML-DP-S", "CD-Ratio-S"]
    methods = {name: paper_methods(0.05 / 35)[name] for name in names}
    grid = {"forward": 0.3, "confounding": 0.2}
    rows = mr.simulation_study("bidirectional", methods, grid, 200).set_index(
        ["direction", "method"]
    )
    forward, reverse = rows.loc["forward"], rows.loc["reverse"]

    for name in names[:2]:
        assert forward["rejection_rate"][name] == 1
        assert reverse["rejection_rate"][name] < 0.09
        assert abs(forward["bias"][name]) < forward["sd"][name] / 2
    assert forward["truth"]["CD-cML-DP-S"] < 0.28  # κ, not θ
    assert reverse["rejection_rate"]["CD-Ratio-S"] > 0.5


def test_your_own_design_and_method_join_in(capsys):
    def doubled(key, *, scale):
        data, truth = SMALL(key).data, mr.simulate.Truth(forward=0.3)
        return mr.simulate.Replicate(data.replace(beta_outcome=scale * data.beta_outcome), truth)

    rows = mr.simulation_study(
        doubled, {"mine": lambda data: mr.ivw(data)}, {"scale": [1.0, 2.0]}, 50, progress=True
    )

    assert_allclose(rows["bias"][1] + 0.3, 2 * (rows["bias"][0] + 0.3))
    assert "100/100" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"designs": "nope"}, "no design 'nope'; choose from polygenic"),
        ({"grid": {"theta": [1]}}, "'theta'. Its parameters: effect"),
        ({"grid": {"heritability": [0.1, 2]}}, "heritability must be"),
        ({"grid": 0.8}, "grid maps parameters"),
        ({"grid": {"effect": []}}, "combinations"),
        ({"grid": {"snps": 15, "ld": 0.5}}, "multiple of block"),
        ({"replicates": 0}, "replicates must be"),
    ],
)
def test_misuse_is_refused(options, message):
    with pytest.raises(mr.InputError, match=message):
        mr.simulation_study(**{"designs": "polygenic", "methods": "ivw"} | options)
