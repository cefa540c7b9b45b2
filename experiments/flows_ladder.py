"""The paper's closure ladders on the 2-D toy: ensembles drawn again and again from one pool of flows, and their power.

python experiments/flows_ladder.py [laptop|paper] [--members M ...] [--seed S] [--device D] [--output FOLDER]

The seed picks the training sample. A pool that the folder holds already is used again.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import uqgof
from uqgof.datasets import bump, toy2d
from uqgof.report.figures import save_figure
from uqgof.studies.plots import rates


class Size(NamedTuple):
    n_parts: int  # of the pool
    part: int  # flows in each
    ensembles: list[int]
    n_draws: int
    n_test: list[int]
    further_calibrations: list[str]


N_TRAIN, SIGNAL_SHARE = 100_000, 0.01
SIZES = {
    "laptop": Size(2, 32, [1, 8, 32], 5, [5000, 10_000, 20_000, 30_000], []),
    "paper": Size(1, 512, [1, 8, 32, 128], 10, [2000, 10_000, 20_000, 50_000, 100_000, 200_000], ["point"]),
}


class OnOneSample(uqgof.FlowEnsemble):
    """A study gives each fit new training events. The paper keeps one sample, and draws only the members anew."""

    events = None

    def fit(self, train, sample_weight=None):
        return super().fit(self.events)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", nargs="?", choices=SIZES, default="laptop")
    parser.add_argument("--members", type=int, nargs="*")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--output", type=Path, default=Path("outputs/flows"))
    options = parser.parse_args()
    size, train = SIZES[options.size], toy2d(N_TRAIN, options.seed)
    folder = options.output / f"{options.size}-{options.seed}"
    for seed in range(size.n_parts):
        if not (file := folder / f"pool/{seed}.safetensors").exists():
            part = uqgof.FlowEnsemble(size.part, seed=seed, device=options.device, checkpoint=folder / "checkpoint")
            part.fit(train).save(file)

    settings = {"n_train": N_TRAIN, "n_test": size.n_test, "n_fits": size.n_draws, "n_datasets": 40 // size.n_draws}
    settings |= {"kernels": uqgof.Kernels(width=0.4), "seed": options.seed}
    settings |= {"n_jobs": options.jobs, "checkpoint": folder / "checkpoint"}
    for n_members in size.ensembles if options.members is None else options.members:
        model = OnOneSample(n_members, members=folder / "pool", device=options.device)
        model.events = train
        calibrations = [*size.further_calibrations, "gaussian" if model.n_members > 1 else "point"]
        study = uqgof.power(toy2d, bump, model, shares=SIGNAL_SHARE, calibrations=calibrations, **settings)
        print(study, flush=True)
        study.table.query("share == 0").to_csv(folder / f"{n_members:04}.csv")
    if files := sorted(folder.glob("*.csv")):  # also those of other jobs
        save_figure(rates({f"M = {int(file.stem)}": pd.read_csv(file) for file in files}), folder / "ladder")
