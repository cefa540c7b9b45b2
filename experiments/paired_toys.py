"""Bootstrap toys of two versions of uqgof on the same events: is the faster one's calibration and power the same?

    PYTHONPATH=OLD_VERSION python experiments/paired_toys.py before FOLDER --toys 30 [--jets qcd.parquet]
    python experiments/paired_toys.py after FOLDER --toys 30 [--jets qcd.parquet]

The cases are those of `benchmark.py`. Each toy is a refit, and its statistic on clean events and on events with a bump.
"""

import argparse
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch

import uqgof
from uqgof.engine import calibrations

BUMPS = {2: ((-0.5, 2.8), 0.08, 0.003), 4: ((1.0, -1.0, 0.0, 0.0), 0.3, 0.012)}  # centre, width and share


def fitted(path, jets):
    if not path.exists():
        events = uqgof.datasets.toy2d(100_000, seed=2027)
        if jets:
            events = uqgof.read_events(jets, ["log_mass", "tau21", "ptd", "log_mult"]).to_numpy()[:30_000]
            events = (events - events.mean(0)) / events.std(0)
        uqgof.GaussianMixture(64, device="cpu").fit(events).save(path)
    return uqgof.load(path, "cpu")


def toy(experiment, seed):
    model, n = experiment.model, experiment.model.n_train
    center, width, share = BUMPS[model.means.shape[1]]

    def with_bump(size, seed):
        events, bump = model.sample(size, seed), np.random.default_rng(seed).normal(center, width, (size, len(center)))
        return torch.cat([torch.from_numpy(bump[: round(share * size)]), events[round(share * size) :]])

    start, train = time.process_time(), model.sample(n, seed)
    refit = model.refit(train, seed)
    statistic = calibrations.statistics_for(experiment, refit, seed)[n]
    clean = calibrations._evaluate(experiment, statistic, model, n, seed).t
    seconds, signal = time.process_time() - start, SimpleNamespace(pseudo_data=with_bump, largest_draw=n)
    others = model.sample(n, seed + 10**6)
    return {
        "seconds": seconds,
        "t": clean,
        "t with the bump": calibrations._evaluate(experiment, statistic, signal, n, seed).t,
        "nats gained on its own events": float((refit.log_prob(train) - model.log_prob(train)).sum()),
        "nats lost on others": float((model.log_prob(others) - refit.log_prob(others)).sum()),
    }


def compare(before, after):
    change = after - before
    columns = {"before": before.mean(), "spread": before.std(), "after": after.mean(), "its spread": after.std()}
    print(pd.DataFrame(columns | {"change": change.mean(), "±": change.sem()}).round(2).to_string())
    for each in (before, after):
        print(f"bumps beyond 95% of the toys: {(each['t with the bump'] > each.t.quantile(0.95)).sum()} of {len(each)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", choices=["before", "after"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--toys", type=int, default=30)
    parser.add_argument("--jets", help="for the 4-D case")
    options = parser.parse_args()
    torch.set_num_threads(1)
    options.folder.mkdir(parents=True, exist_ok=True)
    model = fitted(options.folder / "model.safetensors", options.jets)
    settings = uqgof.GoodnessOfFit(model, kernels=uqgof.Kernels(width=1.0 if options.jets else 0.4)).settings
    experiment = calibrations.Experiment(model, settings, (model.n_train,), 0)
    table = pd.DataFrame([toy(experiment, seed) for seed in range(options.toys)])
    table.to_csv(options.folder / f"{options.version}.csv", index=False)
    if options.version == "after":
        compare(pd.read_csv(options.folder / "before.csv"), table)
