"""The error of the log-weights on fresh jets and the processor seconds of the fit, beside those of the peers.

python experiments/reweighting/benchmark.py

The sample test compares fresh simulation with fresh data: without weights, with ours, and with the best peer's.
"""

import time

import numpy as np
import pandas as pd
import torch
from distortions import BENCHMARK, draw
from peers import PEERS

import uqgof

N, TRIALS = 30_000, 2


def ours(train, data):
    reweighter = uqgof.reweight(train, data)
    return lambda events: np.log(reweighter(events))


def trial(name, seed):
    train, data, fresh, fresh_data, truth = draw(BENCHMARK[name], N, np.random.default_rng(seed))
    rows, logs = {"None": {"error": truth.std()}}, {"None": np.zeros(N)}
    for method, fit in {"uqgof": ours, **PEERS}.items():
        start = time.process_time()
        function = fit(train, data)
        seconds, logs[method] = time.process_time() - start, function(fresh)
        rows[method] = {"error": np.std(logs[method] - truth), "seconds": seconds}
    for method in ("None", "uqgof", min(PEERS, key=lambda each: rows[each]["error"])):
        weights = np.exp(logs[method])
        rows[method]["p"] = uqgof.compare_samples(fresh, fresh_data, train_weight=weights, min_pvalue=0.01).pvalue
    return pd.DataFrame(rows).T.rename_axis("method").assign(distortion=name).reset_index()


if __name__ == "__main__":
    torch.set_num_threads(1)
    ours(*np.random.default_rng(0).normal(size=(2, 100, 2)))  # imports are not timed
    table = pd.concat(trial(name, TRIALS * number + n) for number, name in enumerate(BENCHMARK) for n in range(TRIALS))
    for quantity in ("error", "seconds"):
        print(table.pivot_table(quantity, "distortion", "method", sort=False).round(3).to_string(), end="\n\n")
    print(table.dropna(subset="p").round(3).to_string(index=False))
