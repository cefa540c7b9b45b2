import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from flow_examples import TRAIN, InNumpy, array, nflows_flow, tiny, tiny_fit
from nflows import transforms

import uqgof
from uqgof import FlowEnsemble, InputError, cli
from uqgof.datasets import toy2d


def test_users_bring_their_own_members():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layer = transforms.MaskedAffineAutoregressiveTransform(2, 8, dropout_probability=0.5)
    flow, mixture = nflows_flow([layer], 2), uqgof.GaussianMixture(2).fit(TRAIN)
    others = np.random.default_rng(0).normal(size=(300, 2))  # for the other two members to explain
    fit = FlowEnsemble(members=[flow, mixture, InNumpy()]).fit(np.vstack([TRAIN, others]))
    assert flow.training
    assert next(flow.parameters()).dtype == torch.float32
    own = flow.eval().log_prob(torch.from_numpy(TRAIN).float()), mixture.log_prob(TRAIN)
    expected = np.column_stack([*map(array, own), InNumpy().log_prob(TRAIN)])
    assert array(fit.member_log_prob(TRAIN)) == pytest.approx(expected, rel=1e-4)
    even = fit.shifted(1 / 3 - fit.weights[:-1])
    assert torch.equal(even.sample(50, seed=0), even.sample(50, seed=0))
    assert not torch.equal(fit.cold_refit(0).weights, fit.weights)
    assert FlowEnsemble(members=[flow]).digest() != FlowEnsemble(members=[mixture]).digest()
    with pytest.raises(InputError, match="save them yourself"):
        fit.save("unwritten")


def test_ensembles_are_gathered_and_drawn_from(tmp_path):
    model = tiny_fit()
    other = tiny(2, seed=1).fit(TRAIN)
    for job, each in enumerate([model, other, model]):  # the repeat counts once
        each.save(tmp_path / str(job) / "model.safetensors")
    gathered = FlowEnsemble(members=tmp_path).fit(TRAIN[::-1])
    everyone = torch.cat([model.member_log_prob(TRAIN), other.member_log_prob(TRAIN)], 1)
    torch.testing.assert_close(gathered.member_log_prob(TRAIN), everyone, atol=1e-4, rtol=0)
    assert gathered.log_prob(TRAIN).mean() > model.log_prob(TRAIN).mean()
    draws = [FlowEnsemble(2, members=gathered, seed=seed).fit(TRAIN) for seed in range(4)]
    assert len({tuple(each.members.seeds.tolist()) for each in draws}) > 1
    draws[0].save(tmp_path / "drawn.safetensors")
    assert uqgof.load(tmp_path / "drawn.safetensors").digest() == draws[0].digest()
    refit = draws[0].cold_refit(0)
    assert (refit.n_members, refit.hyperparameters) == (2, model.hyperparameters)
    with pytest.raises(InputError, match="trained on other events"):
        FlowEnsemble(members=model).fit(toy2d(1000, seed=2))
    with pytest.raises(InputError, match="fitted to different events"):
        FlowEnsemble(members=[model, refit])
    with pytest.raises(InputError, match="trained with max_epochs=1"):
        FlowEnsemble(members=[model, tiny(1, max_epochs=1).fit(TRAIN)])


@pytest.mark.usefixtures("quick_hydra", "no_plots", "rough_plots")
def test_jobs_of_a_sweep_are_gathered_by_the_command(tmp_path, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["uqgof", "fit", "train=a.csv", *arguments])
        cli.main()

    monkeypatch.chdir(tmp_path)
    pd.DataFrame(TRAIN, columns=["x", "y"]).to_csv("a.csv", index=False)
    small = "model.n_members=2", "model.max_epochs=1", "model.width=4", "model.n_blocks=1"
    run("preset=paper_flows_4d", *small, "-m", "seed=0,1", "output=pool")
    run("model=flow_ensemble", "model.members=pool", "output=all")
    assert len(list(Path("pool").glob("*/checkpoint/flows-*"))) == 2
    assert "model.checkpoint" not in pd.read_csv("pool/sweep.csv")
    arguments = json.loads(Path("all/result.json").read_text())["model"]["arguments"]
    assert arguments.items() >= {"n_members": 4, "n_layers": 6, "n_bins": 10, "learning_rate": 1e-5}.items()


def test_members_that_do_not_suit_the_fit_are_refused():
    x = np.random.default_rng(0).normal(size=(400, 2))
    with pytest.raises(InputError, match="other events or weights"):
        uqgof.FlowEnsemble(members=tiny(2).fit(x, np.exp(x[:, 0]))).fit(x)
    wide = [torch.distributions.MultivariateNormal(torch.zeros(2), variance * torch.eye(2)) for variance in (9, 16)]
    with pytest.raises(InputError, match="density negative"):
        uqgof.FlowEnsemble(members=wide).fit(x)
    named = pd.DataFrame(x, columns=["a", "b"])
    with pytest.raises(InputError, match="in that order"):
        uqgof.FlowEnsemble(members=[uqgof.GaussianMixture(1).fit(named)]).fit(named[["b", "a"]])
