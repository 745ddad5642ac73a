import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mrjax as mr
from mrjax.analysis.checkpoint import add_file
from mrjax.analysis.signatures import signature
from tests.scans.helpers import assert_same, files_in, long_table, matrices

X, Y = matrices()
scan = partial(mr.scan, X, Y, "ivw", chunk_size=5)
SMALL = partial(mr.simulate.polygenic, snps=12)
study = partial(mr.simulation_study, SMALL, "ivw", {"effect": [0, 0.3]}, 10)

# On three devices, and killed with the third part half written.
KILLED = """
import os, signal, sys, jax
jax.config.update("jax_num_cpu_devices", 3)
import mrjax as mr
from tests.scans.helpers import matrices

def fsync(file, calls=[]):
    calls.append(file)
    if len(calls) == 5:
        os.ftruncate(file, 100)
        os.kill(os.getpid(), signal.SIGKILL)

os.fsync = fsync
mr.scan(*matrices(12), "ivw", out=sys.argv[1], chunk_size=32)
"""


def test_a_scan_killed_while_writing_stays_readable_and_resumes_on_other_devices(tmp_path):
    done = subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=Path(__file__).parents[2])
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "results").iterdir()}

    assert done.returncode == -signal.SIGKILL
    assert len(pd.read_parquet(tmp_path / "results")) == 64
    with pytest.warns(mr.DataWarning, match="only 2 of 3 parts"):
        assert len(mr.read_scan(tmp_path)) == 64

    resumed, expected = (
        mr.scan(*matrices(12), "ivw", out=tmp_path),
        scan.func(*matrices(12), "ivw", chunk_size=5),
    )
    assert_same(resumed, expected)
    assert_same(pd.read_parquet(tmp_path / "results"), expected.drop(columns="q_value"))
    pd.testing.assert_frame_equal(mr.read_scan(tmp_path), resumed)
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert [path.name for path in (tmp_path / "checkpoint").iterdir()] == ["mrjax.json"]


def test_the_columns_are_there_before_any_row(tmp_path):
    columns = scan(out=tmp_path).columns[:-1]
    for part in (tmp_path / "results").glob("part-*"):
        part.unlink()

    assert list(pd.read_parquet(tmp_path / "results").columns) == list(columns)


@pytest.mark.parametrize("name", ["part-0000002.parquet", "columns.parquet"])
def test_a_part_that_was_cut_short_is_made_again(name, tmp_path):
    whole, part = scan(out=tmp_path), tmp_path / "results" / name
    part.write_bytes(part.read_bytes()[:-50])

    pd.testing.assert_frame_equal(scan(out=tmp_path), whole)
    assert len(pd.read_parquet(tmp_path / "results")) == 24


def test_rivals_on_one_folder_leave_every_pair_once(tmp_path):
    expected = scan()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda size: scan(out=tmp_path, chunk_size=size), [1, 2, 3, 5]))

    for table in (*found, pd.read_parquet(tmp_path / "results")):
        assert_same(table, expected.drop(columns="q_value"))
    assert {path.name for path in tmp_path.iterdir()} == {"checkpoint", "results"}


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (partial(scan, seed=1), "seed"),
        (partial(scan, n_outcome=1e4), "sample sizes"),
        (partial(scan, p_threshold=1e-5), "p_threshold"),
        (partial(scan, both_directions=True), "both_directions"),
        (partial(mr.scan, X, Y, {"ivw": partial(mr.ivw, model="fixed")}), "method ivw"),
        (
            partial(mr.scan, X, mr.TraitMatrix(Y.beta, Y.se * 2, Y.n, names=Y.names), "ivw"),
            "outcomes",
        ),
        (partial(mr.scan, long_table(X, Y), methods="ivw"), "table"),
        (study, "holds a scan"),
    ],
)
def test_other_inputs_or_settings_are_refused_and_change_nothing(call, named, tmp_path):
    scan(out=tmp_path)
    before = files_in(tmp_path)

    with pytest.raises(mr.InputError, match=named):
        call(out=tmp_path)
    assert files_in(tmp_path) == before


def test_a_function_is_known_by_its_code_and_the_values_that_it_refers_to():
    def made(scale, source="lambda data: np.log(scale * data)"):
        return eval(source, {"np": np, "scale": scale})

    def decorated(scale):
        return mr.estimator(min_snps=1)(lambda data: scale * data)

    same = [(made(2), made(2)), (decorated(np.ones(2)), decorated(np.ones(2)))]
    other = [
        made(2),
        made(3),
        made(2, "lambda data: np.exp(scale * data)"),
        decorated(2),
        decorated(3),
    ]

    assert all(signature(first) == signature(second) for first, second in same)
    assert len(set(map(signature, other))) == len(other)


def test_a_later_format_is_refused(tmp_path):
    scan(out=tmp_path)
    manifest = tmp_path / "checkpoint" / "mrjax.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))

    for call in (partial(scan, out=tmp_path), partial(mr.read_scan, tmp_path)):
        with pytest.raises(mr.InputError, match="is in format 2"):
            call()


@pytest.mark.parametrize("own", ["results", "results/mine.csv", "checkpoint/model.pt", "notes.txt"])
def test_a_users_files_are_left_alone(own, tmp_path):
    (tmp_path / own).parent.mkdir(exist_ok=True)
    (tmp_path / own).write_text("mine")

    if own == "notes.txt":
        assert len(scan(out=tmp_path)) == 24
    else:
        with pytest.raises(mr.InputError, match="was left alone"):
            scan(out=tmp_path)
        assert list(files_in(tmp_path)) == [tmp_path / own]
    assert (tmp_path / own).read_text() == "mine"


def test_a_file_that_follows_from_the_results_never_replaces_the_users(tmp_path):
    scan(out=tmp_path)
    add_file(tmp_path, "overview.png", b"stale")
    assert add_file(tmp_path, "overview.png", b"fresh").read_text() == "fresh"
    (tmp_path / "overview.png").write_text("mine")

    with pytest.warns(mr.DataWarning, match="was left alone"):
        assert add_file(tmp_path, "overview.png", b"new").read_text() == "mine"


def test_a_simulation_study_resumes_and_keeps_every_replicate(tmp_path):
    whole = study(out=tmp_path, chunk_size=4)
    (tmp_path / "results" / "part-0000004.parquet").unlink()
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "results").iterdir()}
    resumed, stored = study(out=tmp_path), pd.read_parquet(tmp_path / "results")

    pd.testing.assert_frame_equal(resumed, whole)
    pd.testing.assert_frame_equal(stored, study(summarise=False, chunk_size=4))
    assert list(stored["replicate"]) == [*range(10)] * 2
    assert before == {path: path.stat().st_mtime_ns for path in before}
    with pytest.raises(mr.InputError, match="changed: designs or grid"):
        mr.simulation_study(SMALL, "ivw", {"effect": [0, 0.2]}, 10, out=tmp_path)
