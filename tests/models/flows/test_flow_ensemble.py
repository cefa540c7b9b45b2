from pathlib import Path

import numpy as np
import pytest
import torch
from flow_examples import QUICK_TEST, TINY, TRAIN, InNumpy, normal, tiny, tiny_fit
from shortcuts import (
    imported_afresh,
    small_chunks,  # noqa: F401
)
from torch.distributions import Normal, Uniform

import uqgof
from uqgof import FlowEnsemble, InputError
from uqgof.datasets import toy2d
from uqgof.models.flows import training

SAVED = Path(__file__).parents[2] / "saved/flow-format-1.safetensors"


@pytest.mark.usefixtures("coarse", "small_probes")
def test_an_ensemble_keeps_the_contract():
    model = tiny_fit()
    checked = uqgof.testing.check_density_model(model, TRAIN, n_draws=10_000)
    assert checked.integral == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "events", "message"),
    [
        ({"n_members": 0}, TRAIN, "n_members must be"),
        ({"schedule": "linear"}, TRAIN, "one_cycle, cosine"),
        ({"width": 10**9}, TRAIN, "width must be"),
        ({"width": 4096}, TRAIN, "fewer members"),
        ({"dropout": 1}, TRAIN, "dropout must be"),
        ({"toy_pool": 2}, TRAIN, "toy_pool"),
        ({"checkpoint": 3}, TRAIN, "must name a folder"),
        ({}, TRAIN[:50], "at least 100 training events"),
        ({}, TRAIN[:200], "use n_members=11 or fewer"),
        ({}, np.sign(TRAIN + 0.5)[:, 0], "on which a flow collapses"),
        ({}, TRAIN[:, [0, 0]], "identical"),
        ({"n_members": 1, **TINY, "learning_rate": 1e30}, TRAIN, "diverged"),
        ({"members": []}, TRAIN, "members is empty"),
        ({"members": [3]}, TRAIN, "member 0 must have the methods"),
        ({"members": "no such file"}, TRAIN, "no model file"),
        ({"members": SAVED.with_name("mixture-format-1.safetensors")}, TRAIN, "holds a GaussianMixture"),
        ({"members": [tiny()]}, TRAIN, "not fitted"),
        ({"members": [InNumpy()], "n_members": 2}, TRAIN, "from 1 to 1"),
        ({"members": [normal(0, 1)]}, TRAIN, "has 1 column"),
        ({"members": [Normal(torch.zeros(2), 1)]}, TRAIN, r"gave shape \(1000, 2\)"),
        ({"members": [Uniform(0, 1)]}, TRAIN[:, 0], "member 0 failed in log_prob"),
        ({"members": [Uniform(0, 1, validate_args=False)]}, TRAIN[:, 0], "no member has any density"),
    ],
)
def test_mistakes_get_one_line(arguments, events, message):
    with pytest.raises(InputError, match=message) as caught:
        FlowEnsemble(**arguments).fit(events)
    assert "\n" not in str(caught.value)


def test_a_file_of_the_first_format_opens_without_the_training_libraries():
    with imported_afresh(without=("nflows", "pytorch_lightning")) as package:
        model = package.load(SAVED, "cpu")
        assert isinstance(model, package.FlowEnsemble)
        model.sample(5)
        assert model.log_prob([[-0.3, 1.5]]).item() == pytest.approx(0.137888, abs=1e-5)  # as when it was written


@pytest.mark.usefixtures("coarse")
def test_validate_reports_on_an_ensemble_without_training_it_again(monkeypatch):
    model = tiny_fit()
    monkeypatch.delattr(training, "train")
    report = uqgof.validate(TRAIN, toy2d(300, seed=2) + np.array([0.2, 0]), model, **QUICK_TEST)
    assert (report.verdict, report.result.calibration) == ("data_differ", "computed")
    assert report.result.n_toys == 0
    assert report.significance > 5
    assert "negative_mass" in str(report)
