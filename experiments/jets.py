"""Embed simulated jets for the jet ladders, and draw the embedding, the marginals and the finished ladders.

    python experiments/jets.py embed FOLDER      it holds qcd.parquet, and likewise w, z, higgs and top
    python experiments/jets.py marginals
    python experiments/jets.py ladders RUN ...   the output folders of `uqgof closure experiment=jets...`

All goes to outputs/jets. To use another embedding, put its .npz files into outputs/jets/qcd, and skip the first step.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import uqgof
from uqgof.report.figures import save_figure
from uqgof.studies.plots import rates

OUTPUT = Path("outputs/jets")
CLASSES = ("qcd", "w", "z", "higgs", "top")
N_TRAIN = 30_000


def embedded(name):
    return uqgof.read_events(OUTPUT / name, key="embeddings").to_numpy()


def embed(folder):
    tables = {name: uqgof.read_events(Path(folder, f"{name}.parquet")) for name in CLASSES}
    embedding = uqgof.Embedding(4, n_per_class=7500, seed=0).fit(tables)
    embedding.save(OUTPUT / "embedding.safetensors")
    for name, table in tables.items():
        unseen = embedding.unseen(table)
        (OUTPUT / name).mkdir(exist_ok=True)
        np.savez(OUTPUT / name / "jets.npz", embeddings=embedding.transform(unseen), features=unseen)
    save_figure(uqgof.plot_classes({name: embedded(name) for name in CLASSES}), OUTPUT / "embedding")


def marginals():
    train, data = np.split(embedded("qcd")[: 2 * N_TRAIN], 2)
    model = uqgof.Tilted(uqgof.GaussianMixture(64)).fit(train)
    save_figure(uqgof.plot_marginals(model, data, bands="gaussian"), OUTPUT / "marginals")


def ladders(*runs):
    tables = {Path(run).name: pd.read_csv(Path(run, "table.csv")).query("share == 0") for run in runs}
    save_figure(rates(tables), OUTPUT / "ladders")


if __name__ == "__main__":
    {step.__name__: step for step in (embed, marginals, ladders)}[sys.argv[1]](*sys.argv[2:])
