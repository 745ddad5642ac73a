import os
import signal
from functools import partial

import pandas as pd
import pytest

import mrjax as mr
from tests.scans.helpers import assert_same, matrices

distributed = pytest.importorskip("distributed")
X, Y = matrices()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Two worker processes on the loopback interface, with no dashboard."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    options |= {"local_directory": str(tmp_path_factory.mktemp("dask")), "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, cluster.get_client() as own:
        yield own


class DiesOnThirdTask(distributed.WorkerPlugin):
    """Kills the first worker to reach that far, and no other."""

    def __init__(self, mark):
        self.mark, self.started = mark, 0

    def transition(self, key, start, finish, **_):
        self.started += finish == "executing" and key.startswith("fit_chunk")
        if self.started == 3:
            try:
                self.mark.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.filterwarnings("ignore::mrjax.DataWarning")
def test_files_are_read_on_the_cluster_at_an_address(client):
    exposure, outcome, panel = mr.example_files()
    run = partial(mr.scan, exposure, {"a": outcome, "b": mr.Gwas(outcome)}, "ivw", ld=panel)
    expected = mr.fit(mr.select_instruments(exposure, outcome, ld=panel), "ivw")

    results = run(cluster=client.scheduler.address)

    assert_same(results[:1], expected)
    assert_same(results[1:], expected)


def test_a_simulation_study_is_the_same_on_a_cluster(client):
    design = partial(mr.simulate.polygenic, snps=12)
    run = partial(mr.simulation_study, design, "ivw", {"effect": 0}, 4, summarise=False)

    pd.testing.assert_frame_equal(run(cluster=client), run(), rtol=1e-10)


def test_every_pair_is_there_once_after_a_worker_is_killed(client, tmp_path):
    client.register_plugin(DiesOnThirdTask(tmp_path / "killed"))
    expected = mr.scan(X, Y, "ivw", chunk_size=5)

    results = mr.scan(X, Y, "ivw", out=tmp_path / "out", cluster=client, chunk_size=2)

    assert (tmp_path / "killed").exists()
    assert_same(results, expected)
    assert_same(pd.read_parquet(tmp_path / "out" / "results"), expected.drop(columns="q_value"))


def test_an_estimator_made_at_run_time_reaches_a_worker(client):
    wrapped = mr.with_jackknife(mr.ivw)

    assert client.submit(getattr, wrapped, "__name__").result() == wrapped.__name__
