from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import uproot
from examples import blobs

import uqgof
from uqgof.data.files import write_events

from .commands import ONE, QUICK, result, sizes, write_config


def test_odd_paths_work(run):
    Path("a.csv").rename("été 1,x=[2].csv")
    assert run("fit", "train=été 1,x=[2].csv", "output=l'été")[0] == 0
    assert result("l'été")["model"]["n_train"] == 1000


def write_arrays(*names):
    """Of 100, 101, ... events."""
    np.savez("arrays.npz", **{name: blobs(100 + i, i) for i, name in enumerate(names)})


def test_a_path_may_name_its_table(run):
    for name, n in (("g.h5", 100), ("g.npz", 101), ("g.root", 102)):
        write_events(name, pd.DataFrame(blobs(n, 0)))
    assert run("fit", ONE, "output=scan", "-m", "train=g.h5:events,g.npz:events,g.root:events")[0] == 0
    assert sizes("scan/0", "scan/1", "scan/2") == [100, 101, 102]
    assert "h.h5:events: no such file" in run("fit", "train=h.h5:events")[2]


def test_a_data_key_of_zero_is_read(run):
    write_arrays("0", "train")
    run("validate", "train=arrays.npz", "data=arrays.npz", "key=train", "data_key=0", *QUICK, "output=o")
    assert (result("o")["n_train"], result("o")["n_test"]) == (101, 100)


@pytest.mark.parametrize("keys", ["1.10,2016_1,TRUE", "choice(1.10, '2016_1', TRUE)"])
def test_keys_and_folders_keep_their_spelling(run, keys):
    write_arrays("1.10", "2016_1", "TRUE", "1.1", "20161", "True")
    assert run("fit", "train=arrays.npz", ONE, "hydra.sweep.dir=1e5", "-m", f"key={keys}")[0] == 0
    assert sizes("1e5/0", "1e5/1", "1e5/2") == [100, 101, 102]


def test_columns_keep_their_spelling(run):
    names = ["2018_01", "1.10", "1e3", "201801", "1.1", "1000.0"]
    table = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (200, 6)), columns=names)
    Path("2018_1").mkdir()
    write_events("2018_1/part.npz", table)
    given = (
        "++train=2018_1",
        "columns=[2018_01, 1.10]",
        "train_weight=1e3",
        "model.bounds={2018_01:[0,3], 1.10:[0,4]}",
    )
    assert run("fit", *given, ONE, "output=out", "-m")[0] == 0
    expected = uqgof.GaussianMixture(1, bounds={"2018_01": (0, 3), "1.10": (0, 4)}).fit(table[names[:2]], table["1e3"])
    torch.testing.assert_close(uqgof.load("out/0/model.safetensors").sample(5, 0), expected.sample(5, 0))


@pytest.mark.parametrize(("spelling", "size"), [("0", 100), ("'1.10'", 101), ("1.10", None), ("2016_1", None)])
def test_a_number_in_a_config_file_selects_what_was_written_or_nothing(run, spelling, size):
    write_arrays("0", "1.10", "1.1", "20161")
    write_config("experiment/mine.yaml", f"# @package _global_\nkey: {spelling}\ncolumns: [1, 0]")
    error = run("fit", "-cd", "conf", "+experiment=mine", "train=arrays.npz", ONE, "output=out")[2]
    assert sizes("out") == [size] if size else "put it in quotes" in error


def test_a_tree_is_named_after_its_file(run):
    with uproot.recreate("two.root") as file:
        file["one"], file["two"] = ({"x": blobs(n, 0)[:, 0]} for n in (100, 200))
    run("fit", "train=two.root:two", ONE, "output=out")
    assert sizes("out") == [200]


def test_a_folder_can_be_called_null(run):
    """The manual keeps a null distribution there."""
    assert run("fit", "train=a.csv", ONE, "output=null")[0] == 0
    assert sizes("null") == [1000]
