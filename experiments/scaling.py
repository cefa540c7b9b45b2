"""A long bootstrap on one worker and on two, as local processes and as a Dask cluster. Start-up is included."""

import time

import dask
from distributed import Client
from joblib import parallel_config

import uqgof

N_TOYS = 80


def timed(model, n_jobs):
    start = time.perf_counter()
    null = uqgof.GoodnessOfFit(model, n_toys=N_TOYS, n_jobs=n_jobs).simulate(model.n_train)
    return time.perf_counter() - start, null


if __name__ == "__main__":
    model = uqgof.GaussianMixture(32).fit(uqgof.datasets.toy2d(50_000, seed=0))
    alone, expected = timed(model, 1)
    runs = {"two processes": timed(model, 2)}
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})  # it slows every allocation
    with Client(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0"), parallel_config("dask"):
        runs["two Dask workers"] = timed(model, 2)
    for name, (seconds, null) in runs.items():
        print(f"{name}: {alone:.0f} s / {seconds:.0f} s = {alone / seconds:.2f}; same toys: {null == expected}")
