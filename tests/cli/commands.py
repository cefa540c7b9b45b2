"""Arguments and files that the tests of the command share."""

import json
from pathlib import Path

import pytest

FILES = ("train=a.csv", "data=b.csv")
ONE = "model.n_components=1"
SMALL_TEST = ("test.kernels.n=30", "test.reference_size=2048", "test.n_jobs=1")
QUICK = (ONE, "test.calibration=asymptotic", *SMALL_TEST)
FEW_TOYS = (*SMALL_TEST, "test.n_toys=5")


def result(folder):
    return json.loads(Path(folder, "result.json").read_text(), parse_constant=pytest.fail)


def sizes(*folders):
    return [result(folder)["model"]["n_train"] for folder in folders]


def write_config(name, text):
    Path("conf", name).parent.mkdir(parents=True, exist_ok=True)
    Path("conf", name).write_text(text)
