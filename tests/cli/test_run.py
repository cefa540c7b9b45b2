from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from uqgof.data.files import write_events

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


def test_columns_that_are_no_whole_file_are_sampled_in_the_models_order(run):
    np.save("a.npy", np.random.default_rng(0).normal([0, 50, 9], 1, (500, 3)))
    run("fit", "train=a.npy", "columns=[2,1]", ONE, "output=fit")
    run("sample", "model_file=fit/model.safetensors", "n=100", "format=npy", "output=new")
    assert np.load("new/events.npy").mean(0) == pytest.approx([9, 50], abs=0.5)


@pytest.mark.parametrize("task", ["validate", "marginals"])
def test_a_file_that_is_wider_than_a_model_without_names_asks_for_columns(run, task):
    np.save("a.npy", np.random.default_rng(0).normal(size=(500, 3)))
    run("fit", "train=a.npy", "columns=[0,1]", ONE, "output=fit")
    error = run(task, "model_file=fit/model.safetensors", "data=a.npy")[2]
    assert all(part in error for part in ("data= has 3 columns", "columns=[0,1]"))


def test_a_weight_column_matches_in_any_letter_case(run):
    pd.read_csv("a.csv").eval("w = 1 + x * x").to_csv("a.csv", index=False)
    assert run("fit", "train=a.csv", "train_weight=W", ONE, "output=out")[0] == 0
    assert result("out")["model"]["columns"] == ["x", "[red]"]
    assert "has the weights 'W' too" in run("validate", "train=a.csv", "data=a.csv", "train_weight=W")[2]


def test_a_feature_is_not_taken_for_the_weights_in_another_letter_case(run):
    train, data = (pd.read_csv(name).rename(columns={"x": "W"}) for name in ("a.csv", "b.csv"))
    write_events("a.npz", train.assign(w=1 + train["W"] ** 2 / 99))
    write_events("b.npz", data)
    assert run("validate", "train=a.npz", "data=b.npz", "train_weight=w", *QUICK, "output=out")[0] == 0
    assert set(result("out")["model"]["columns"]) == {"W", "[red]"}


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
