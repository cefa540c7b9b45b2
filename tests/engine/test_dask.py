import json
import os
import signal
import sys

import dask
import pandas as pd
import pytest
import torch
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context
from examples import SMALL, blobs
from joblib import parallel_config
from simulated_gpu import simulated_gpu

import uqgof
from uqgof import cli
from uqgof.engine.workers import Workers


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        shared = ["distributed", "uqgof.studies.closure", "uqgof.global_fit.likelihood.model"]
        get_mp_context().set_forkserver_preload(shared)  # imported once for all workers
        with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
            yield client


def test_a_study_on_the_cluster_equals_one_at_home(client):
    def study(**options):
        model = uqgof.GaussianMixture(3, n_starts=2)
        return uqgof.closure(blobs(1500, 0), model, n_test=300, n_fits=4, n_toys=1, alpha=0.2, **SMALL, **options)

    before = executed(client)

    with parallel_config("dask"):
        away = study(n_jobs=2)
    assert away.records == study(n_jobs=1).records
    assert executed(client) > before


def test_a_visible_gpu_does_not_idle_the_cluster(client):
    before = executed(client)
    with parallel_config("dask"):
        with simulated_gpu():
            model = uqgof.GaussianMixture(1)
        assert (model.device.type, Workers.of(-1, torch.device("cuda")).count) == ("cpu", -1)
        uqgof.goodness_of_fit(model.fit(blobs(300, 0)), blobs(300, 1), n_toys=2, **SMALL)
    assert executed(client) > before


def ratio_test(n_jobs):
    return (
        uqgof.LikelihoodMixture(n_components=1, n_jobs=n_jobs).fit(uqgof.Measurements(None, [0, 1, 4], 1)).ratio_test()
    )


def propagated_error(n_jobs):
    return uqgof.propagate(
        uqgof.GaussianMixture(1).fit(blobs(500, 0)), lambda x: x[:, 0], n_toys=6, n_jobs=n_jobs
    ).error


@pytest.mark.parametrize("job", [ratio_test, propagated_error])
def test_other_toys_do_not_depend_on_the_workers(client, job):
    before = executed(client)
    with parallel_config("dask"):
        away = job(n_jobs=2)
    assert away == job(n_jobs=1)
    assert executed(client) > before


@pytest.mark.usefixtures("no_plots", "quick_hydra")
def test_the_command_takes_a_scheduler(client, tmp_path, monkeypatch):
    pd.DataFrame(blobs(1000, 0)).to_csv(tmp_path / "a.csv", index=False, header=False)
    before = executed(client)
    study = [
        "train=a.csv",
        "model.n_components=3",
        "n_fits=2",
        "n_test=100",
        "calibrations=asymptotic",
        "test.n_jobs=2",
        "test.kernels.n=10",
    ]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")  # so that the command's own setting is undone
    monkeypatch.setattr(
        sys, "argv", ["uqgof", "closure", *study, f"scheduler={client.scheduler.address}", "output=out"]
    )
    cli.main()
    assert json.loads((tmp_path / "out/result.json").read_text())["n_fits"] == 2
    assert executed(client) > before


def executed(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_losing_a_worker_changes_no_toy(client):
    model, options = uqgof.GaussianMixture(1).fit(blobs(2000, 0)), {"n_toys": 14, **SMALL}
    (address, victim), _ = client.run(os.getpid).items()

    def progress(done, most):
        if done == 4:
            os.kill(victim, signal.SIGKILL)

    with parallel_config("dask"):
        away = uqgof.GoodnessOfFit(model, n_jobs=2, **options).simulate(1000, progress=progress)
    assert address not in client.nthreads()
    assert away == uqgof.GoodnessOfFit(model, n_jobs=1, **options).simulate(1000)
