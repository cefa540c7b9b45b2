from pathlib import Path

import numpy as np
import pytest

from .commands import FILES, ONE, QUICK, result


def test_a_model_remembers_the_positions_of_its_columns(run):
    for name, seed in (("a.npy", 0), ("b.npy", 1)):
        np.save(name, np.random.default_rng(seed).normal([0, 50, 9], 1, (500, 3)))
    run("fit", "train=a.npy", "columns=[1,0]", "train_weight=2", ONE, "output=fit")
    saved = "model_file=fit/model.safetensors"
    run("validate", saved, "data=b.npy", *QUICK[1:], "output=out")
    assert result("out")["pvalue"] > 1e-3
    run("sample", saved, "n=100", "format=npy", "output=new")
    assert np.load("new/events.npy").mean(0) == pytest.approx([0, 50], abs=0.5)


def test_text_in_another_encoding(run):
    Path("a.csv").write_text(Path("a.csv").read_text().replace("x", "é"), "utf-16")
    assert "encoding=utf-16" in run("fit", "train=a.csv")[2]
    run("fit", "train=a.csv", "encoding=utf-16", "columns=[é]", ONE, "output=out")
    assert result("out")["model"]["columns"] == ["é"]
    Path("masses.csv").write_text("name,mass,error\nZoë,10.0,0.1\nB,10.2,0.1\n", "cp1252")
    assert run("tension", "data=masses.csv", "encoding=cp1252", "n_components=1", "n_replicas=1")[0] == 0


def test_dropped_rows_are_counted(run):
    Path("b.csv").write_text(Path("b.csv").read_text() + "nan,1\n")
    assert "row 801" in run("validate", *FILES, *QUICK)[2]
    assert "1 invalid row" in run("validate", *FILES, *QUICK, "drop_invalid=true", "output=out")[1]
    assert result("out")["dropped_rows"] == {"train": 0, "data": 1}
    assert np.isnan(np.load("out/anomaly_scores.npy")).nonzero()[0].tolist() == [800]


def test_no_run_overwrites_another(run):
    for _ in range(2):
        run("sample", "n=3", "model.n_components=1")
    assert len(list(Path("outputs/sample").glob("*/events.csv"))) == 2
    run("fit", "train=a.csv", ONE, "output=out")
    before = result("out")
    assert "already holds" in run("fit", "train=b.csv", "output=out")[2]
    assert result("out") == before
