"""Columns and rows keep their identity, and training events are known again."""

import numpy as np
import pandas as pd
import pytest
import torch
from examples import SMALL, Gauss, blobs, normal

import uqgof
from uqgof import GaussianMixture, InputError, Systematic

pytestmark = pytest.mark.usefixtures("coarse")

TRAIN, DATA = (pd.DataFrame(blobs(600, seed), columns=["x", "y"]) for seed in (0, 1))
QUICK = SMALL | {"calibration": "asymptotic"}


def statistic(model, data, **options):
    return uqgof.goodness_of_fit(model, data, **QUICK | options).statistic


def test_a_saved_model_remembers_the_order_of_numbered_columns(tmp_path):
    np.save(tmp_path / "train.npy", TRAIN)
    np.save(tmp_path / "data.npy", DATA)
    GaussianMixture(3).fit(uqgof.read_events(tmp_path / "train.npy", [1, 0])).save(tmp_path / "model")
    model = uqgof.load(tmp_path / "model")
    expected = model.log_prob(DATA.to_numpy()[:, ::-1])
    assert torch.equal(model.log_prob(uqgof.read_events(tmp_path / "data.npy")), expected)
    assert torch.equal(model.log_prob(uqgof.read_events(tmp_path / "data.npy", [1, 0])), expected)


def test_bounds_name_numbered_columns_by_their_numbers():
    events = pd.DataFrame({1: np.random.default_rng(0).uniform(5, 6, 300), 0: normal(300, 0)})
    assert GaussianMixture(1, bounds={1: (5, 6)}).fit(events).sample(1000, seed=0)[:, 0].min() >= 5


def test_letter_case_matters_only_where_it_tells_columns_apart():
    model = GaussianMixture(3, bounds={"X": (-20, 20)}).fit(TRAIN)
    assert torch.equal(model.log_prob(DATA.set_axis(["X", "Y"], axis=1)[["Y", "X"]]), model.log_prob(DATA))
    twins = GaussianMixture(1).fit(TRAIN.set_axis(["m", "M"], axis=1))
    assert torch.equal(twins.log_prob(DATA.set_axis(["m", "M"], axis=1)[["M", "m"]]), twins.log_prob(DATA.to_numpy()))
    with pytest.raises(InputError, match="has the columns"):
        twins.log_prob(DATA.set_axis(["m", "z"], axis=1))


def mean_of_fit(weights):
    return GaussianMixture(1).fit(TRAIN, weights).means.tolist()


def model_test(weights):
    return uqgof.GoodnessOfFit(GaussianMixture(1).fit(DATA), **SMALL).statistic(TRAIN, weights)


def sample_test(weights):
    return uqgof.compare_samples(TRAIN, DATA, train_weight=weights, n_permutations=9).statistic


def verdict(weights):
    return uqgof.validate(TRAIN, DATA, GaussianMixture(1), train_weight=weights, **QUICK).result.statistic


def pull(weights):
    return uqgof.compare_samples(TRAIN, DATA, systematics={"s": Systematic(up_weight=weights)}, n_permutations=9).pulls


@pytest.mark.parametrize("job", [mean_of_fit, model_test, sample_test, verdict, pull])
def test_a_series_of_weights_is_paired_by_its_index(job):
    weights = np.exp(TRAIN["x"] / 8)
    assert job(weights.sort_values()) == job(weights.to_numpy())
    with pytest.raises(InputError, match="to_numpy"):
        job(weights.set_axis(weights.index + 1))
    with pytest.raises(InputError, match="one value for each"):
        job(pd.concat([weights, weights], ignore_index=True))


def test_a_function_may_give_its_series_in_any_order():
    model = GaussianMixture(1).fit(TRAIN)
    found = uqgof.propagate(model, lambda events: events["x"].sort_values(), method="gaussian")
    assert found.error == pytest.approx(TRAIN["x"].std() / 600**0.5, rel=0.02)


def rounded(values, digits=6):
    return np.char.mod(f"%.{digits}g", values).astype(float)


@pytest.mark.parametrize(("n", "dimension", "offset"), [(300, 1, 0), (20_000, 1, 91), (2000, 2, 0), (500, 20, 10)])
def test_rounded_training_events_are_refused_and_others_are_not(n, dimension, offset, tmp_path):
    train, data = np.random.default_rng(0).normal(offset, 2, (2, n, dimension))
    Gauss().fit(train).save(tmp_path / "model")
    model = uqgof.load(tmp_path / "model")
    for copy in (rounded(train), np.vstack([rounded(train[: n // 2]), data[n // 2 :]])):
        with pytest.raises(InputError, match="independent events"):
            uqgof.GoodnessOfFit(model, **SMALL).statistic(copy)
    assert len(model.events_to_test(rounded(data))) == len(model.events_to_test(rounded(data, 2))) == n


def test_an_encoder_knows_its_rounded_events_and_pairs_labels_by_index(tmp_path):
    events = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 4)), columns=list("abcd"))
    labels = (events["a"] > 1).sort_values()
    uqgof.Embedding(1, n_steps=10).fit(events, labels).save(tmp_path / "encoder")
    encoder = uqgof.load(tmp_path / "encoder")
    seen = encoder.seen(events)
    assert (seen & (events["a"] > 1)).sum() == encoder.classes["True"]
    assert (encoder.seen(pd.DataFrame(rounded(events), columns=list("ABCD"))) == seen).mean() > 0.99


def test_the_manuals_modules_are_found_after_a_plain_import(monkeypatch):
    monkeypatch.delattr(uqgof, "null_model")
    assert issubclass(uqgof.DensityModel, uqgof.null_model.NullModel)
    assert not hasattr(uqgof, "nothing")


def test_a_model_refuses_the_events_of_another_encoder(tmp_path):
    classes = {"a": TRAIN, "b": TRAIN + 3}
    ours, other = (uqgof.Embedding(1, n_steps=10, seed=seed).fit(classes) for seed in (0, 1))
    GaussianMixture(1).fit(ours.transform(ours.unseen(TRAIN))).save(tmp_path / "model")
    ours.save(tmp_path / "encoder")
    model = uqgof.load(tmp_path / "model")
    assert uqgof.validate(None, DATA, model, embedding=uqgof.load(tmp_path / "encoder"), **QUICK).result.n_test == 600
    with pytest.raises(InputError, match="different encoders"):
        uqgof.validate(None, DATA, model, embedding=other, **QUICK)


def test_training_events_are_refused_as_data_but_rounding_is_not():
    train, fresh = normal(5000, 0).round(3), normal(5000, 1).round(3)
    test = uqgof.GoodnessOfFit(GaussianMixture(1).fit(train), calibration="asymptotic", **SMALL)
    assert np.isin(fresh, train).mean() > 0.5
    assert test(fresh).pvalue > 0
    for data in (train[::-1], np.r_[train[:2500], fresh[:2500]], train.astype(np.float32)):
        with pytest.raises(InputError, match="independent"):
            test(data)
