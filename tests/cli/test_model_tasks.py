from pathlib import Path

import numpy as np
import pandas as pd

import uqgof

from .commands import FEW_TOYS, ONE, result


def test_fit_then_sample_then_validate(run):
    assert run("fit", "train=a.csv", ONE, "output=fit")[0] == 0
    saved = "model_file=fit/model.safetensors"
    assert run("sample", saved, "n=1e3", "format=parquet", "output=new")[0] == 0
    expected = uqgof.load("fit/model.safetensors").sample(1000, seed=0).cpu()
    np.testing.assert_array_equal(uqgof.read_events("new/events.parquet", ["x", "[red]"]), expected)
    assert run("validate", saved, "data=new/events.parquet", *FEW_TOYS, "output=out")[0] == 0
    assert (result("out")["n_train"], result("out")["n_toys"]) == (1000, 5)
    assert "already fitted" in run("validate", saved, "data=b.csv", "model.n_components=2")[2]
    assert "other events" in run("validate", saved, "train=b.csv", "data=new/events.parquet")[2]


def test_marginals_of_a_saved_model(run):
    run("fit", "train=a.csv", ONE, "output=fit")
    given = ("model_file=fit/model.safetensors", "data=b.csv", "bands=[gaussian]")
    assert run("marginals", *given, "output=out", draws=True)[0] == 0
    first = result("out")["marginals"][0]
    assert first["counts"] == np.histogram(pd.read_csv("b.csv")["x"], first["edges"])[0].tolist()
    assert Path("out/marginals.pdf").exists()
