import logging
import os
import random

import numpy as np
import pytest
import torch
from flow_examples import QUICK_TEST, TRAIN, array, tiny, tiny_fit
from shortcuts import (
    small_chunks,  # noqa: F401
)

import uqgof
from uqgof import FlowEnsemble, InputError
from uqgof.datasets import toy2d
from uqgof.models.flows import training


def test_the_default_flow_learns_the_toy():
    from flows_paper_recipe import HELD_OUT, shortfall

    fit = FlowEnsemble(1).fit(toy2d(5000, seed=0))
    assert shortfall(array(fit.log_prob(HELD_OUT))) < 0.03  # the best Gaussian is 0.2 short
    assert (fit.default_calibration, fit.n_parameters, fit.negative_mass) == ("point", 0, 0)
    assert uqgof.goodness_of_fit(fit, toy2d(500, seed=1) + 0.1, n_toys=3, **QUICK_TEST).is_upper_limit


def test_a_member_does_not_feel_the_others():
    model = tiny_fit()
    together, alone = array(model.member_log_prob(TRAIN)), array(tiny(1).fit(TRAIN).log_prob(TRAIN))
    assert abs(together[:, 0] - alone).mean() < 1e-3
    assert abs(together[:, 1] - alone).mean() > 0.03


def test_a_replica_validates_on_events_that_it_leaves_out():
    with torch.random.fork_rng([]):
        rows, validation = (set(each.tolist()) for each in training.replica(10_000))
    assert len(rows) == pytest.approx(6321, abs=200)  # 1 − 1/e of them
    assert len(validation) == 2000
    assert not rows & validation


def test_each_member_stops_early_and_keeps_its_best_epoch(monkeypatch):
    runs, end = [], training.Training.on_train_epoch_end
    monkeypatch.setattr(training.Training, "on_train_epoch_end", lambda self: (end(self), runs.append(self)))
    fit = tiny(2, max_epochs=500, patience=2, schedule="cosine", batch_size=50).fit(TRAIN[:100])
    assert len(runs) < 100
    for member, (rows, best) in enumerate(zip(runs[0].validation_rows, runs[0].best_loss, strict=True)):
        events = torch.from_numpy(TRAIN[array(rows)]).to(fit.device)
        inner = fit.member_log_prob(events)[:, member] - fit.members.preprocessing.forward(events)[1].sum(1)
        assert -inner.mean().item() == pytest.approx(best.item(), abs=1e-4)


def test_training_resumes_after_an_interrupt(tmp_path, monkeypatch):
    unbroken, epochs, step = tiny(dropout=0.2).fit(TRAIN), [], training.Training.training_step

    def interrupted(self, batch):
        epochs.append(self.current_epoch)
        if len(epochs) == 25:
            raise KeyboardInterrupt
        return step(self, batch)

    monkeypatch.setattr(training.Training, "training_step", interrupted)
    resumable = tiny(dropout=0.2, checkpoint=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        resumable.fit(TRAIN)
    for _ in range(2):  # the second finds all done
        torch.testing.assert_close(resumable.fit(TRAIN).weights, unbroken.weights, atol=1e-3, rtol=0)
        assert epochs[25:] == [2] * 10
    assert resumable.device.type != "cpu" or resumable.digest() == unbroken.digest()
    next(tmp_path.iterdir()).write_bytes(b"torn")
    with pytest.raises(InputError, match="is damaged"):
        resumable.fit(TRAIN)


def test_training_leaves_no_trace(tmp_path, monkeypatch, capfd, caplog):
    def state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002
        settings = torch.get_default_dtype(), torch.are_deterministic_algorithms_enabled(), torch.is_grad_enabled()
        return generators, settings, dict(os.environ), logging.getLogger("pytorch_lightning").level

    monkeypatch.chdir(tmp_path)
    for name, value in {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "sweep", "SLURM_NTASKS_PER_NODE": "4"}.items():
        monkeypatch.setenv(name, value)
    before = state()
    with torch.no_grad():
        tiny(max_epochs=1).fit(TRAIN).sample(10, seed=0)
    assert state() == before
    assert capfd.readouterr() == ("", "")
    assert not caplog.records
    assert not list(tmp_path.iterdir())


def test_units_do_not_matter():
    model = tiny_fit()
    scale, offset = np.array([1e3, 1e-6]), np.array([1e6, 0])
    other = tiny().fit(TRAIN * scale + offset)
    moved = array(other.log_prob(TRAIN * scale + offset)) + np.log(scale).sum()
    assert abs(moved - array(model.log_prob(TRAIN))).mean() < 1e-3


def test_an_outlier_is_covered_and_spares_the_bulk():
    model = tiny_fit()
    events = np.vstack([TRAIN[1:], [[-0.5, 500]]])
    fit, data = tiny().fit(events), toy2d(2000, seed=2)
    assert fit.member_log_prob(events[-1:]).min() > -30  # a normal tail gives −600,000
    assert fit.member_log_prob(data).mean() > model.member_log_prob(data).mean() - 0.05
    assert not fit.log_prob([[1e30, -1e30]]).isnan().any()


def test_weighted_events_are_learnt():
    x = np.random.default_rng(0).normal(size=2000)
    fit = tiny(2, max_epochs=5).fit(x, sample_weight=np.exp(x / 2))  # N(0.5, 1)
    assert fit.sample(10_000, seed=0).mean().item() == pytest.approx(0.5, abs=0.1)
