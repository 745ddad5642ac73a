import io
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import mrjax as mr
from mrjax.cli import shared
from tests.helpers import DATA

HARD = DATA / "hard_cases"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def run(cache):
    def command(*words):
        environment = os.environ | {"XDG_CACHE_HOME": str(cache), "JAX_COMPILATION_CACHE_DIR": ""}
        words = [sys.executable, "-m", "mrjax", *map(str, words)]
        done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
        assert "Traceback" not in done.stderr
        return done

    return command


def test_csv_is_the_python_table_on_fresh_cached_and_damaged_caches(run, cache):
    path = HARD / "cml_local.csv"
    expected = mr.fit(pd.read_csv(path), "egger,cml", seed=4, n=100_000)

    for damage in (False, False, True):
        for trace in cache.glob("mrjax/traces/egger-*") if damage else []:
            trace.write_bytes(trace.read_bytes()[:1000])
        done = run(
            "fit", path, "--methods", "egger,cml", "--n", 1e5, "--seed", 4, "--format", "csv"
        )
        pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(done.stdout)), expected, rtol=1e-9)
        assert any(cache.glob("mrjax/traces/egger-*"))


def test_only_a_first_run_at_a_terminal_is_told_of_compiling(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(mr, "enable_cache", lambda: tmp_path)
    shared.enable_cache()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shared.enable_cache()
    (tmp_path / "jit_row-0f-cache").touch()
    shared.enable_cache()

    assert capsys.readouterr().err.count("compiles") == 1


def test_warnings_go_to_stderr_and_json_stays_valid(run):
    done = run("fit", HARD / "missing_value.csv", "--methods", "ivw,cml", "--format", "json")
    ivw, cml = json.loads(done.stdout, parse_constant=pytest.fail)

    assert done.returncode == 0
    assert (ivw["n_snps"], cml["beta"]) == (29, None)
    assert "snp11" in done.stderr
    assert "--n" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([HARD / "zero_se.csv"], "snp11"),
        ([HARD / "absent.csv"], "No such file"),
        ([HARD / "single_snp.csv", "--methods", "egger"], "too few SNPs"),
        ([HARD / "single_snp.csv", "--methods", "magic"], "choose from"),
        ([HARD / "single_snp.csv", "--n", "-5"], "sample size"),
    ],
)
def test_bad_input_exits_with_a_message(run, words, message):
    done = run("fit", *words)

    assert done.returncode == 1
    assert message in done.stderr
