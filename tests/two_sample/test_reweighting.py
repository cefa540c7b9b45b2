import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from simulated_gpu import simulated_gpu

import uqgof
from uqgof.data.sample import as_sample
from uqgof.two_sample.marks import was_fitted_to
from uqgof.two_sample.reweighting import checks
from uqgof.two_sample.reweighting.terms import Bend, Factor, JointKernels, Product, restored


def normal(n, seed, dimension=2):
    return np.random.default_rng(seed).normal(size=(n, dimension))


def accepted(events, log_weights, seed=0):
    return events[np.random.default_rng(seed).random(len(events)) < np.exp(log_weights - np.max(log_weights))]


def ntuple(n, seed):
    rng = np.random.default_rng(seed)
    n_jets = 1 + rng.poisson(1.2, n)
    pt2 = np.where(n_jets > 1, 20 + rng.exponential(15, n), -999.0)
    isolation = np.where(rng.random(n) < 0.6, 0.0, rng.exponential(2, n))
    return pd.DataFrame({"n_jets": n_jets, "is_tagged": rng.random(n) < 0.3, "pt2": pt2, "isolation": isolation})


@pytest.fixture(scope="module")
def shifted():
    """The true log-weight is x / 2."""
    train, data = (pd.DataFrame(normal(2000, seed), columns=["x", "<y>"]) for seed in (0, 1))
    data["x"] += 0.5
    return train, data, uqgof.reweight(train, data)


def test_it_finds_a_known_weight_for_fresh_events(shifted):
    train, _, reweighter = shifted
    fresh = normal(2000, 2)
    assert np.std(np.log(reweighter(fresh)) - fresh[:, 0] / 2) < 0.1
    assert np.array_equal(reweighter(train), reweighter.weights)
    assert reweighter.weights.sum() == pytest.approx(2000)
    assert reweighter.effective_size == pytest.approx(2000 * np.exp(-0.25), rel=0.1)
    assert reweighter.warnings == []


@pytest.mark.parametrize("dimension", [3, 30])
def test_alike_samples_keep_flat_weights(dimension):
    assert uqgof.reweight(normal(1000, 0, dimension), normal(1000, 1, dimension)).weights.std() < 0.02


@pytest.mark.parametrize(
    "truth",
    [
        lambda x: 0.8 * (x[:, 0] > 0.3),
        lambda x: np.log(0.2 + expit(2 * x[:, 0] - 2 * x[:, 1])),
        lambda x: 0.7 * np.tanh(x[:, 0] * x[:, 1]),
    ],
    ids=["step", "efficiency", "interaction"],
)
def test_it_follows_other_shapes(truth):
    pool, fresh = normal(16_000, 1), normal(2000, 2)
    reweighter = uqgof.reweight(normal(8000, 0), accepted(pool, truth(pool)))
    assert np.std(np.log(reweighter(fresh)) - truth(fresh)) < 0.25 * truth(fresh).std()


def test_counts_flags_spikes_and_markers():
    def truth(events):
        on_pt = np.where(events.pt2 < 0, 0.5, -0.03 * (events.pt2.clip(20, 80) - 35))
        return (0.5 * events.is_tagged - 0.6 * (events.isolation == 0) + on_pt).to_numpy(float)

    pool, fresh = ntuple(25_000, 1), ntuple(2000, 2)
    reweighter = uqgof.reweight(ntuple(8000, 0), accepted(pool, truth(pool)))
    assert np.std(np.log(reweighter(fresh)) - truth(fresh)) < 0.2 * truth(fresh).std()
    assert reweighter(fresh.astype(np.float32)) == pytest.approx(reweighter(fresh), rel=1e-4)


def test_a_column_of_text_works_after_saving_too(tmp_path):
    rng, names = np.random.default_rng(0), np.array(["ee", "emu", "mumu"])
    train, data = (
        pd.DataFrame({"x": rng.normal(size=3000), "channel": rng.choice(names, 3000, p=shares)})
        for shares in ([0.4, 0.2, 0.4], [0.2, 0.4, 0.4])
    )
    uqgof.reweight(train, data).save(tmp_path / "text.safetensors")
    weights = uqgof.load(tmp_path / "text.safetensors")(pd.DataFrame({"channel": ["mumu", "emu", "tau"], "x": 0.0}))
    assert weights[:2] == pytest.approx([1, 2], rel=0.15)
    assert 0.4 < weights[2] < 2.3


def test_a_cut_in_the_data_takes_the_weight_away():
    pool = normal(4000, 1)
    reweighter = uqgof.reweight(normal(3000, 0), pool[pool[:, 0] < 0.5])
    fresh = normal(2000, 2)
    assert reweighter(fresh[fresh[:, 0] > 0.55]).max() < 0.02
    assert reweighter(fresh[fresh[:, 0] < 0.45]) == pytest.approx(1 / 0.69, rel=0.15)


def test_existing_weights_are_included_and_keep_their_sum():
    rng, train = np.random.default_rng(3), normal(6000, 0, 1)
    given = 7 * np.exp(-train[:, 0] / 2) * rng.choice([1, -1, 0], 6000, p=[0.8, 0.1, 0.1])  # it stands for a mean of −½
    data = np.append(rng.normal(size=4000), rng.uniform(1, 3, 2000))  # less a second sample of the background
    reweighter = uqgof.reweight(train, data, train_weight=given, data_weight=np.repeat([1, -1], [5000, 1000]))
    assert np.std(np.log(reweighter(train)) - train[:, 0] / 2) < 0.15
    assert reweighter.weights == pytest.approx(given * reweighter(train), rel=2e-6)
    assert np.array_equal(reweighter(train, given), reweighter.weights)
    assert reweighter.weights.sum() == pytest.approx(given.sum())


def test_weights_stay_within_those_of_the_training_events(shifted):
    reweighter = shifted[2]
    far = reweighter([[1e9, 0], [-1e9, 1e300], [50, -50]])
    assert (far <= reweighter.weights.max() * 1.00001).all()
    assert (far >= reweighter.weights.min() / 1.00001).all()
    assert reweighter(np.empty((0, 2))).shape == (0,)


def test_data_outside_the_simulation_are_named_and_fail_the_closure():
    rng = np.random.default_rng(0)
    reweighter = uqgof.reweight(rng.random((1500, 2)), rng.random((1500, 2)) * [1, 1.25])
    (warning,) = reweighter.warnings
    assert "outside the training sample in x2" in warning
    assert float(warning.partition("%")[0]) == pytest.approx(20, abs=3)
    assert reweighter.weights.max() < 3
    assert "do not close" in reweighter.meaning


def test_the_closure_is_on_events_that_were_not_fitted(shifted, monkeypatch):
    fitted, fit = [], checks.fit_log_ratio
    monkeypatch.setattr(checks, "fit_log_ratio", lambda *given: fitted.extend(given[:2]) or fit(*given))
    reweighter = uqgof.reweight(*shifted[:2])
    closure = reweighter.closure
    assert (reweighter.before.pvalue < 0.01, closure.pvalue > 0.01, closure.is_circular) == (True, True, False)
    for used, tested in zip(fitted, (closure.train, closure.data), strict=True):
        assert (len(used), len(tested), torch.isin(tested.values[:, 0], used.values[:, 0]).any()) == (1600, 400, False)


def test_a_test_against_the_fitted_data_is_no_closure_test(shifted, small_constants):
    train, data, reweighter = shifted
    options = {"calibration": "asymptotic", "kernels": uqgof.Kernels(20), "reference_size": 2048}
    report = uqgof.validate(train, data, uqgof.GaussianMixture(1), train_weight=reweighter.weights, **options)
    assert (report.verdict, report.samples.is_circular) == ("inconclusive", True)
    assert "no closure test" in report.meaning
    assert "proves nothing" in str(report.samples)


def test_fitted_weights_are_recognised_after_ordinary_changes_and_with_those_data_alone(shifted):
    train, data, reweighter = shifted

    def is_recognised(weights, events):
        return was_fitted_to(as_sample(np.zeros(len(weights)), weights=weights), as_sample(events))

    assert is_recognised((0.37 * reweighter.weights).astype(np.float32), data[::-1].astype(np.float32))
    assert is_recognised(reweighter(normal(1500, 5)), data[["<y>"]])
    assert not is_recognised(reweighter.weights, normal(2000, 6))
    assert not is_recognised(np.exp(train["x"].to_numpy() / 2), data)
    even = np.exp(np.arange(300) / 1000)  # which fit a single grid by chance
    assert not any(is_recognised(even, normal(5, seed, 20)) for seed in range(30))


def test_it_saves_opens_and_matches_columns_by_name(shifted, tmp_path):
    train, _, reweighter = shifted
    reweighter.save(tmp_path / "weights.safetensors")
    opened = uqgof.load(tmp_path / "weights.safetensors")
    assert np.array_equal(opened(train.assign(note="text")[["note", "<y>", "x"]]), reweighter.weights)
    with pytest.raises(uqgof.InputError, match="columns"):
        opened(train[["x"]])


def test_every_kind_of_term_comes_back_from_a_file():
    line, bumps = Factor(1), Factor(2, "bump", (0.0, 1.0), 0.5)
    kernels = JointKernels((0, 1), (1, 3), ((1.0, 0.0), (0.0, 1.0)), ((0.5, 0.5),), 2.0)
    terms = [Product((), ()), Product((0, 1), (line, bumps)), kernels, Bend((), (line,), (0.3,), ((0, 0, 0.1),), bumps)]
    assert repr([*map(restored, json.loads(json.dumps(terms)))]) == repr(terms)


def test_copies_count_once():
    reweighter = uqgof.reweight(normal(300, 0).repeat(20, 0), normal(300, 1).repeat(20, 0))
    assert (len(reweighter.weights), len(reweighter.notes)) == (6000, 2)
    assert reweighter.weights.std() < 0.02


def test_a_gpu_gives_the_same_weights(shifted):
    with simulated_gpu():
        weights = uqgof.reweight(*shifted[:2], device="cuda").weights
    assert weights == pytest.approx(shifted[2].weights, rel=1e-3)


@pytest.mark.parametrize(
    ("train", "data", "message"),
    [
        (normal(100, 0), normal(20, 1), "50 effective events in the data, not 20"),
        (normal(100, 0), normal(100, 1, 3), "2 column"),
        (normal(100, 0, 201), normal(100, 1, 201), "at most 200 columns"),
    ],
)
def test_bad_input_is_refused(train, data, message):
    with pytest.raises(uqgof.InputError, match=message):
        uqgof.reweight(train, data)


def test_data_are_taken_on_the_grid_of_a_rounded_simulation():
    train, data = np.random.default_rng(0).normal([[0], [0.3]], size=(2, 4000))
    weights = np.ones(4000)
    result = uqgof.reweight(train.round(1), data, train_weight=weights)
    assert result.warnings == []
    assert np.std(np.log(result.weights) - 0.3 * train.round(1)) < 0.08
    weights[:] = result.weights
    assert (result.train.weights_or_ones == 1).all()  # its closure test must not follow the user's array


def test_weights_are_not_said_to_close_while_data_lie_outside_the_simulation():
    train, data = normal(2000, 0, 1), normal(2000, 1, 1) + 0.5
    data[:20] += 10  # too few for the held-out fifth to show
    result = uqgof.reweight(train, data)
    assert result.closure.pvalue > 0.01 > result.before.pvalue
    assert "outside" in result.warnings[0]
    assert "weights close" not in result.meaning
