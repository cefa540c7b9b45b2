import json
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest
from distributed import Client, LocalCluster
from examples import SMALL, blobs
from joblib import parallel_config

import uqgof


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def test_a_study_on_the_cluster_equals_one_at_home(client):
    def study(**options):
        model = uqgof.GaussianMixture(3)
        return uqgof.closure(blobs(1500, 0), model, n_test=300, n_fits=4, n_toys=1, alpha=0.2, **SMALL, **options)

    before = executed(client)

    with parallel_config("dask"):
        away = study(n_jobs=2)
    assert away.records == study(n_jobs=1).records
    assert executed(client) > before


def test_the_command_takes_a_scheduler(client, tmp_path):
    pd.DataFrame(blobs(1000, 0)).to_csv(tmp_path / "a.csv", index=False, header=False)
    before = executed(client)
    study = [
        "train=a.csv",
        "model.n_components=3",
        "n_fits=2",
        "n_test=100",
        "calibrations=asymptotic",
        "test.n_jobs=2",
    ]
    command = [sys.executable, "-m", "uqgof", "closure", *study, f"scheduler={client.scheduler.address}", "output=out"]
    subprocess.run(command, check=True, cwd=tmp_path, capture_output=True)
    assert json.loads((tmp_path / "out/result.json").read_text())["n_fits"] == 2
    assert executed(client) > before


def executed(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_losing_a_worker_changes_no_toy(client):
    model, options = uqgof.GaussianMixture(3).fit(blobs(2000, 0)), {"n_toys": 30, **SMALL}
    (address, victim), _ = client.run(os.getpid).items()

    def progress(done, most):
        if done == 8:
            os.kill(victim, signal.SIGKILL)

    with parallel_config("dask"):
        away = uqgof.GoodnessOfFit(model, n_jobs=2, **options).simulate(1000, progress=progress)
    assert address not in client.nthreads()
    assert away == uqgof.GoodnessOfFit(model, n_jobs=1, **options).simulate(1000)
