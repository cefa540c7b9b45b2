"""The paper's closure ladders on the 2-D toy: ensembles drawn ten times from one pool of flows, and their power.

python experiments/flows_ladder.py [laptop|paper] [--members M ...] [--seed S] [--device D] [--output FOLDER]

The seed picks the training sample. A pool that the folder holds already is used again.
"""

import argparse
from pathlib import Path

import pandas as pd

import uqgof
from uqgof.datasets import bump, toy2d
from uqgof.report.figures import save_figure
from uqgof.report.study_plots import rates

N_TRAIN = 100_000
SIZES = {  # the pool, the ensembles drawn from it, and N_test
    "laptop": (64, [1, 8, 32], [2000, 10_000, 20_000, 50_000]),
    "paper": (512, [1, 8, 32, 128], [2000, 10_000, 20_000, 50_000, 100_000, 200_000]),
}
POWER = {"n_test": 20_000, "shares": [0.005, 0.01]}


class OnOneSample(uqgof.FlowEnsemble):
    """A study gives each fit new training events. The paper keeps one sample, and draws only the members anew."""

    events = None

    def fit(self, train, sample_weight=None):
        return super().fit(self.events)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", nargs="?", choices=SIZES, default="laptop")
    parser.add_argument("--members", type=int, nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ridge", type=float, default=1.0)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--output", type=Path, default=Path("outputs/flows"))
    options = parser.parse_args()
    pool_size, ensembles, n_test = SIZES[options.size]
    train, folder = toy2d(N_TRAIN, options.seed), options.output / f"{options.size}-{options.seed}"
    pool = folder / "pool.safetensors"
    if not pool.exists():
        uqgof.FlowEnsemble(pool_size, device=options.device, checkpoint=folder / "checkpoint").fit(train).save(pool)

    study = {"n_train": N_TRAIN, "n_fits": 10, "n_datasets": 5, "n_toys": 10, "seed": options.seed}
    study |= {
        "kernels": uqgof.Kernels(width=0.4, ridge=options.ridge),
        "n_jobs": options.jobs,
        "checkpoint": folder / "checkpoint",
    }
    for n_members in ensembles if options.members is None else options.members:
        model = OnOneSample(n_members, members=pool, device=options.device)
        model.events = train
        calibrations = ["point", model.default_calibration]
        closure = uqgof.closure(toy2d, model, n_test=n_test, calibrations=calibrations, **study)
        print(closure, flush=True)
        print(uqgof.power(toy2d, bump, model, **POWER, **study), flush=True)
        closure.table.to_csv(folder / f"ridge{options.ridge:g}-{n_members:04}.csv")
    if files := sorted(folder.glob(f"ridge{options.ridge:g}-*.csv")):  # also those of other jobs
        save_figure(rates({f"M = {int(file.stem[-4:])}": pd.read_csv(file) for file in files}), folder / "ladder")
