import copy
import json
import logging
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import flows_span as span
import numpy as np
import pandas as pd
import pytest
import torch
from nflows import distributions, flows, transforms
from scipy import optimize, stats
from torch.distributions import Normal, Uniform

import uqgof
from uqgof import FlowEnsemble, InputError, cli
from uqgof.datasets import toy2d
from uqgof.models.flows import stacking, training
from uqgof.models.flows.members import SplineMembers

TINY = {"n_layers": 2, "n_bins": 6, "width": 8, "max_epochs": 3, "batch_size": 100, "learning_rate": 0.03}
QUICK_TEST = {"kernels": uqgof.Kernels(20), "reference_size": 2048, "n_jobs": 1}
TRAIN = toy2d(1000, seed=1)
SAVED = Path(__file__).parents[1] / "saved/flow-format-1.safetensors"


def tiny(n_members=3, **changes):
    return FlowEnsemble(n_members, **TINY | changes)


def array(tensor):
    return tensor.detach().cpu().numpy()


def normal(mean, width):
    return Normal(*torch.tensor([mean, width], dtype=torch.float64))


def nflows_flow(layers, dimension):
    steps = [step for layer in layers for step in (layer, transforms.ReversePermutation(dimension))]
    return flows.Flow(transforms.CompositeTransform(steps), distributions.StandardNormal([dimension]))


@pytest.fixture(scope="module")
def model():
    return tiny().fit(TRAIN)


@pytest.fixture(scope="module")
def dipping():
    """1.5 N(0, 1) − 0.5 N(0, 0.2²), which is negative around 0."""
    fit = FlowEnsemble(members=[normal(0, 1), normal(0, 0.2)]).fit(uqgof.datasets.normal(500, seed=0))
    return fit.shifted(1.5 - fit.weights[:1])


def dipping_density(x):
    return 1.5 * stats.norm.pdf(x) - 0.5 * stats.norm.pdf(x, scale=0.2)


# The network


@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_the_batched_network_computes_what_nflows_does(dimension):
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        members = [stacking.new_layers(tiny(n_blocks=2).recipe, dimension) for _ in range(3)]
        references = [nflows_flow(layers, dimension).double() for layers in members]
        for parameter in (parameter for flow in references for parameter in flow.parameters()):
            parameter.normal_(0, 0.3)
        x = 3 * torch.randn(3, 200, dimension, dtype=torch.float64)  # a tenth of them in the tails
        x[:, :2] = torch.tensor([[-5.0], [5.0]])
        network = stacking.stacked(members)
        for flow, events, ours, inverted in zip(
            references, x, network.log_prob(x.mT), network.invert(x.mT), strict=True
        ):
            torch.testing.assert_close(ours, flow.log_prob(events), atol=1e-6, rtol=0)
            torch.testing.assert_close(inverted.T, flow._transform.inverse(events)[0])


@pytest.mark.parametrize("dimension", [1, 3])
def test_trained_flows_are_normalised_and_sample_their_density(dimension):
    """With heavy tails, which are drawn in, and with masks that matter."""
    rng = np.random.default_rng(0)
    events = rng.standard_t(4, (1000, dimension)).cumsum(1)
    fit, wide = tiny(2).fit(events), stats.multivariate_t(np.zeros(dimension), np.cov(events.T), df=2, seed=rng)
    points = wide.rvs(20_000).reshape(-1, dimension)
    importance = np.exp(array(fit.log_prob(points)) - wide.logpdf(points))
    assert importance.mean() == pytest.approx(1, abs=4 * stats.sem(importance))
    sample = array(fit.sample(20_000, seed=0))
    for region in (lambda x: x[:, 0] > 0.5, lambda x: x[:, 0] * x[:, -1] > 2, lambda x: abs(x[:, -1]) > 5):
        expected, seen = importance * region(points), region(sample)
        assert seen.mean() == pytest.approx(expected.mean(), abs=4 * np.hypot(stats.sem(expected), stats.sem(seen)))


def test_an_ensemble_keeps_the_contract(model):
    checked = uqgof.testing.check_density_model(model, TRAIN, n_draws=10_000)
    assert checked.integral == pytest.approx(1, abs=0.02)


# Training


def test_the_default_flow_learns_the_toy():
    from flows_paper_recipe import HELD_OUT, shortfall

    fit = FlowEnsemble(1).fit(toy2d(5000, seed=0))
    assert shortfall(array(fit.log_prob(HELD_OUT))) < 0.03  # the best Gaussian is 0.2 short
    assert (fit.default_calibration, fit.n_parameters, fit.negative_mass) == ("point", 0, 0)
    assert uqgof.goodness_of_fit(fit, toy2d(500, seed=1) + 0.1, n_toys=3, **QUICK_TEST).is_upper_limit


def test_a_member_does_not_feel_the_others(model):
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
        inner = fit.member_log_prob(events)[:, member] - fit.members.coordinates.inner(events)[1]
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


def test_units_do_not_matter(model):
    scale, offset = np.array([1e3, 1e-6]), np.array([1e6, 0])
    other = tiny().fit(TRAIN * scale + offset)
    moved = array(other.log_prob(TRAIN * scale + offset)) + np.log(scale).sum()
    assert abs(moved - array(model.log_prob(TRAIN))).mean() < 1e-3


def test_an_outlier_is_covered_and_spares_the_bulk(model):
    events = np.vstack([TRAIN[1:], [[-0.5, 500]]])
    fit, data = tiny().fit(events), toy2d(2000, seed=2)
    assert fit.member_log_prob(events[-1:]).min() > -30  # a normal tail gives −600,000
    assert fit.member_log_prob(data).mean() > model.member_log_prob(data).mean() - 0.05
    assert not fit.log_prob([[1e30, -1e30]]).isnan().any()


def test_weighted_events_are_learnt():
    x = np.random.default_rng(0).normal(size=2000)
    fit = tiny(2, max_epochs=5).fit(x, sample_weight=np.exp(x / 2))  # N(0.5, 1)
    assert fit.sample(10_000, seed=0).mean().item() == pytest.approx(0.5, abs=0.1)


# The weights


def test_the_weights_maximise_the_likelihood_and_the_scores_are_its_slopes():
    events = span.target(5000, seed=0)
    fit, densities = span.ensemble().fit(events), stats.norm.pdf(events[:, None], span.MEANS, span.WIDTHS[:, None])

    def log_g(free):
        return np.log(densities.prod(2) @ [*free, 1 - free.sum()])

    best = optimize.minimize(lambda free: -log_g(free).sum(), span.WEIGHTS[:-1], method="Nelder-Mead", tol=1e-7).x
    assert fit.converged
    assert fit.weights[-1] < 0
    assert array(fit.weights[:-1]) == pytest.approx(best, abs=1e-5)
    assert array(fit.log_prob(events)) == pytest.approx(log_g(best), abs=1e-4)
    assert array(fit.scores(events)) == pytest.approx(optimize.approx_fprime(best, log_g), abs=1e-3)


@pytest.mark.parametrize("weighted", [False, True])
def test_disjoint_members_give_the_binomial_covariance_and_band(weighted):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 400) + (rng.random(400) < 0.02)  # Newton's first step overshoots
    weights = 1 + x**2 * weighted
    fit = FlowEnsemble(members=[Uniform(low, low + 1.0, validate_args=False) for low in (0, 1)]).fit(x, weights)
    share = np.average(x < 1, weights=weights)
    variance = np.sum((weights * ((x < 1) - share)) ** 2) / weights.sum() ** 2
    assert fit.parameter_covariance().item() == pytest.approx(variance, rel=1e-3)
    density, error = map(array, fit.band([0.5, 1.5, 3]))
    assert density == pytest.approx([share, 1 - share, 0], abs=1e-5)
    assert error == pytest.approx([variance**0.5, variance**0.5, 0], rel=1e-3)


def test_the_covariance_matches_the_spread_of_fits():
    errors, covariances = span.weight_errors(60)
    distances = np.einsum("ni,nij,nj->n", errors, np.linalg.inv(covariances), errors)
    assert distances.mean() == pytest.approx(4, abs=3 * np.sqrt(8 / 60))


def test_identical_members_share_their_weight():
    fit = FlowEnsemble(members=[normal(0, 1), normal(0, 1), normal(2, 1)]).fit(uqgof.datasets.normal(1000, seed=0))
    assert fit.converged
    assert array(fit.weights) == pytest.approx([0.5, 0.5, 0], abs=0.03)


# Sampling, and where g dips below zero


@pytest.mark.parametrize("method", ["sample", "pseudo_data"])
def test_events_follow_the_positive_part(dipping, method):
    grid = np.linspace(-7, 7, 14_001)
    cdf = dipping_density(grid).clip(0).cumsum()
    events = array(getattr(dipping, method)(20_000, seed=0))[:, 0]
    assert len(np.unique(events)) == 20_000
    assert dipping_density(events).min() > 0
    for part in (events, events[:2000]):
        assert stats.kstest(part, lambda x: np.interp(x, grid, cdf / cdf[-1])).pvalue > 0.001


def test_toys_share_only_their_part_of_the_pool():
    fit = span.ensemble().fit(span.target(1000, seed=0))
    first, second = (set(fit.pseudo_data(4096, seed)[:, 0].tolist()) for seed in (1, 2))
    assert 0 < len(first & second) < 2 * 4096 / 16
    assert set(copy.deepcopy(fit).to(fit.device).pseudo_data(4096, 2)[:, 0].tolist()) == second  # made anew, alike
    fit.toy_pool = 0
    assert not set(fit.pseudo_data(4096, 1)[:, 0].tolist()) & set(fit.pseudo_data(4096, 2)[:, 0].tolist())


def test_the_negative_mass_is_reported_and_an_event_there_is_evidence():
    x = np.random.default_rng(0).normal(size=9000)
    train, data = np.array_split(x[abs(x) > 0.25], 2)
    fit, grid = FlowEnsemble(members=[normal(0, 1), normal(0, 0.2)]).fit(train), np.linspace(-1, 1, 2001)
    g = stats.norm.pdf(grid[:, None], scale=[1, 0.2]) @ array(fit.weights)
    assert fit.describe()["negative_mass"] == pytest.approx(np.trapezoid((-g).clip(0), grid), rel=0.05)
    assert fit.log_prob([0.0]).item() == -np.inf
    assert fit.band([0.0]).density.item() == pytest.approx(g[1000])
    clean = array(fit.sample(1000, seed=0))[:, 0]
    test = uqgof.GoodnessOfFit(fit, n_toys=9, **QUICK_TEST)
    result = test(np.append(clean[20:], data[:20] / 100))
    assert (result.n_strays, result.is_upper_limit) == (20, True)


def test_the_members_are_evaluated_once_for_each_event(model, monkeypatch):
    sent, counts, log_prob = pickle.dumps(model), [], SplineMembers.log_prob
    pickle.loads(sent).pseudo_data(500, seed=0)
    fit = pickle.loads(sent)  # as a worker gets it for its second toy
    monkeypatch.setattr(SplineMembers, "log_prob", lambda self, x: (counts.append(len(x)), log_prob(self, x))[1])
    toy = fit.shifted(fit.weights[:2] / 10).pseudo_data(500, seed=1)
    assert not counts
    for events in (toy, torch.from_numpy(TRAIN.round(2)).to(fit.device)):
        counts.clear()
        found = fit.plausibility(events), fit.summed_scores(events[::2])
        assert counts == ([] if events is toy else [len(TRAIN)])
        fresh = copy.deepcopy(model)
        expected = fresh.log_prob(events), fresh.scores(events[::2]).sum(0)
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


def test_the_weights_uncertainty_closes_the_test_and_leaves_it_power():
    fit = span.ensemble().fit(span.target(500, seed=0))
    data, test = span.target(10_000, seed=1), uqgof.GoodnessOfFit(fit, n_toys=39, **QUICK_TEST)
    assert test.calibration == "gaussian"
    assert test(data).pvalue > 0.025
    assert test(np.vstack([data[300:], span.bump(300, seed=0)])).is_upper_limit
    assert uqgof.goodness_of_fit(fit, data, calibration="point", n_toys=9, **QUICK_TEST).is_upper_limit


# Members from elsewhere


class InNumpy:
    def log_prob(self, x):
        return stats.laplace.logpdf(x).sum(axis=1)

    def sample(self, n):
        return stats.laplace.rvs(size=(n, 2))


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


def test_ensembles_are_gathered_and_drawn_from(model, tmp_path):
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
    assert (refit.n_members, refit.recipe) == (2, model.recipe)
    with pytest.raises(InputError, match="trained on other events"):
        FlowEnsemble(members=model).fit(toy2d(1000, seed=2))
    with pytest.raises(InputError, match="fitted to different events"):
        FlowEnsemble(members=[model, refit])
    with pytest.raises(InputError, match="trained with max_epochs=1"):
        FlowEnsemble(members=[model, tiny(1, max_epochs=1).fit(TRAIN)])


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


# Files and the command


def test_a_file_of_the_first_format_opens_without_the_training_libraries():
    code = (
        "import sys, uqgof; uqgof.FlowEnsemble; model = uqgof.load(sys.argv[1], 'cpu'); model.sample(5);"
        "assert not {'nflows', 'pytorch_lightning'} & set(sys.modules); print(model.log_prob([[-0.3, 1.5]]).item())"
    )
    printed = subprocess.run([sys.executable, "-c", code, SAVED], capture_output=True, text=True, check=True).stdout
    assert float(printed) == pytest.approx(0.137888, abs=1e-5)  # as when it was written


def test_validate_reports_on_an_ensemble_without_training_it_again(model, monkeypatch):
    monkeypatch.delattr(training, "train")
    report = uqgof.validate(TRAIN, toy2d(300, seed=2) + np.array([0.2, 0]), model, n_toys=5, **QUICK_TEST)
    assert (report.verdict, report.result.calibration) == ("data_differ", "gaussian")
    assert np.median(report.result.null_distribution) < 10  # −2 ln p, which a reference without tails inflates
    assert (report.result.n_failed_toys, report.result.is_upper_limit) == (0, True)
    assert "negative_mass" in str(report)


def test_jobs_of_a_sweep_are_gathered_by_the_command(tmp_path, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["uqgof", "fit", "train=a.csv", *arguments])
        cli.main()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")  # so that the command's own setting is undone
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
