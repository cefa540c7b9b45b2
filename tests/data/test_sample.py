"""Awkward and bad samples, given to every model and job."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from examples import Gauss, blobs

import uqgof
from uqgof import (
    FlowEnsemble,
    GaussianMixture,
    GeneratedSample,
    InputError,
    LikelihoodMixture,
    Measurements,
)
from uqgof.datasets import toy2d

pytestmark = pytest.mark.usefixtures("small_constants")

# Multiples of 2⁻¹², which single precision keeps
TRAIN, DATA = (pd.DataFrame(toy2d(n, n), columns=["a", "b"]).mul(4096).round() / 4096 for n in (400, 200))
QUICK = {"kernels": uqgof.Kernels(10), "reference_size": 1000, "n_jobs": 1}
STUDY = {"n_fits": 2, "n_datasets": 1, "n_test": 100, "calibrations": "asymptotic", **QUICK}
DENSITIES = {
    "mixture": partial(GaussianMixture, 2),
    "flows": partial(FlowEnsemble, 2, n_layers=1, n_bins=4, width=4, max_epochs=1),
    "tilted": partial(uqgof.Tilted, GaussianMixture(2), n_kernels=10),
    "subclass": Gauss,
}
MODELS = {name: lambda train, new=new: new().fit(train) for name, new in DENSITIES.items()}
MODELS["generated"] = partial(GeneratedSample, n_train=300)
PAIR = partial(GaussianMixture, 2, n_starts=1, tol=1e-4)  # a quick one, for the jobs that fit their own


def statistic(fit, train, data):
    return uqgof.goodness_of_fit(fit(train), data, calibration="asymptotic", **QUICK).statistic


def validate(train, data):
    return uqgof.validate(train, data, PAIR(), calibration="asymptotic", **QUICK).result.statistic


def embedded(train, data):
    return uqgof.Embedding(2, n_steps=10).fit({"a": train, "b": data}).transform(train)


# Each gives one figure from two samples.
TESTS = {name: partial(statistic, fit) for name, fit in MODELS.items()} | {
    "validate": validate,
    "compare_samples": lambda train, data: uqgof.compare_samples(train, data, n_permutations=19).statistic,
}
JOBS = TESTS | {
    "closure": lambda train, _: uqgof.closure(train, PAIR(), **STUDY).table["median_p"].sum(),
    "embedding": lambda *both: embedded(*both).std().sum(),
    "power": lambda *both: uqgof.power(*both, PAIR(), shares=0.1, **STUDY).table["median_p"].sum(),
}


def each(table):
    return pytest.mark.parametrize("job", table.values(), ids=table)


@each(JOBS)
def test_units_the_order_of_columns_and_the_kind_of_array_do_not_matter(job):
    expected = pytest.approx(job(TRAIN, DATA), rel=1e-3)
    train, data = (frame * [2**-20, 1000] + [0, 1e9] for frame in (TRAIN, DATA))
    assert job(train, data[["b", "a"]]) == expected
    integers = (4096 * TRAIN).to_numpy().astype(">i4")[::-1].copy()[::-1]
    assert job(integers, torch.tensor(4096 * DATA.to_numpy(), dtype=torch.float32, requires_grad=True)) == expected


@each(JOBS)
def test_a_bad_training_sample_is_refused_by_name(job):
    for train, message in [
        (TRAIN.assign(b=TRAIN.b.mask(TRAIN.index > 4, np.inf)), r"column 'b' .* in row 6"),
        (TRAIN.assign(b="text"), "column 'b'"),
        (TRAIN.assign(b=1), "column 'b' .* constant"),
        (TRAIN[:0], "at least|too small"),
        (TRAIN[:1], "at least|too small"),
        (np.ones((2, 20_000)), "must be rows"),
    ]:
        with pytest.raises(InputError, match=message):
            job(train, DATA.assign(b=1) if "constant" in message else DATA)


@each(TESTS)
def test_bad_data_are_refused(job):
    for data, message in [
        (DATA.assign(a=DATA.a.mask(DATA.index > 4)), r"column 'a' .* in row 6"),
        (DATA.rename(columns={"b": "c"}), "'a', 'c'"),
        (DATA.a.to_numpy(), "data have 1"),
        (DATA[:1], "at least 2"),
        (pd.concat([DATA, TRAIN[:200]]), "independent"),
    ]:
        with pytest.raises(InputError, match=message):
            job(TRAIN, data)


DISCRETE = [
    (lambda frame: frame.assign(b=frame.a), "'a', 'b' are identical"),
    (lambda frame: frame.assign(b=frame.b * (frame.index % 3 == 0)), "'b' is not continuous"),
    (lambda frame: frame.assign(b=frame.index % 2 * 2 - 1), "'b' is not continuous"),
]


@each({name: JOBS[name] for name in ("mixture", "flows", "tilted", "validate", "closure", "power")})
def test_a_column_on_which_a_density_would_collapse_is_refused(job):
    for change, message in DISCRETE if job is JOBS["flows"] else DISCRETE[:1]:  # a mixture takes spikes and flags
        with pytest.raises(InputError, match=message):
            job(change(TRAIN), change(DATA))


@pytest.mark.parametrize("change", [change for change, _ in DISCRETE])
@pytest.mark.usefixtures("coarse")
def test_what_needs_no_density_handles_such_a_column(change):
    model, same, moved = GeneratedSample(change(TRAIN), 300), change(DATA), change(DATA + 0.3)
    test = uqgof.GoodnessOfFit(model, calibration="asymptotic", **QUICK)
    assert test(same).pvalue > 0.01 > test(moved).pvalue
    compare = partial(uqgof.compare_samples, change(TRAIN), n_permutations=199)
    assert compare(same).pvalue > 0.01 > compare(moved).pvalue


def test_one_wild_value_does_not_blind_what_needs_no_density():
    wild = TRAIN.assign(b=TRAIN.b.mask(TRAIN.index == 5, 1000 * TRAIN.b.std()))
    test = uqgof.GoodnessOfFit(GeneratedSample(wild, 300), calibration="asymptotic", **QUICK)
    assert test(DATA).pvalue > 0.01 > test(DATA + np.array([0, 0.5])).pvalue
    assert uqgof.compare_samples(wild, DATA + np.array([0, 0.5]), n_permutations=199).pvalue < 0.01


@each(MODELS | {"likelihood": lambda _: LikelihoodMixture(n_components=2).fit(Measurements(None, [0, 0, 9, 9], 1))})
def test_sampling(job):
    model = job(TRAIN.sort_values("a").a)  # in one dimension, and sorted
    assert not torch.equal(model.sample(5), model.sample(5))
    assert torch.equal(model.sample(5, seed=1), model.sample(np.int64(5), seed=1))
    assert model.sample(0).shape == (0, 1)
    first, second = model.sample(2000, seed=0).view(2, -1)
    assert abs(first.mean() - second.mean()) < 4 * first.std() * (2 / 1000) ** 0.5


@each({name: new for name, new in DENSITIES.items() if name != "subclass"})
def test_weights(job):
    def density(*arguments):
        return job().fit(*arguments).log_prob(DATA)

    weights = 1 + TRAIN.b.to_numpy()
    torch.testing.assert_close(density(TRAIN[1:], None), density(TRAIN, np.sign(TRAIN.index)))
    torch.testing.assert_close(density(TRAIN, weights), density(TRAIN, 1000 * weights), atol=1e-4, rtol=0)
    with pytest.raises(InputError, match="each of the 400 events"):
        density(TRAIN, weights[1:])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gauss().fit(TRAIN).sample(1e12), "at most 500,000,000 events"),
        (lambda: GeneratedSample(TRAIN, 300).sample(1e12), "at most 500,000,000 events"),
        (lambda: GaussianMixture(1e9), "n_components"),
        (lambda: GaussianMixture(n_starts=1e9), "n_starts"),
        (lambda: FlowEnsemble(width=1e9), "width"),
        (lambda: FlowEnsemble(n_layers=1e9), "n_layers"),
        (lambda: FlowEnsemble(16, width=4096).fit(TRAIN), "width"),
        (lambda: uqgof.Tilted(n_kernels=1e9), "kernels"),
        (lambda: uqgof.Embedding(n_steps=1e12), "n_steps"),
        (lambda: uqgof.validate(TRAIN, DATA, n_jobs=1e6), "n_jobs"),
        (lambda: uqgof.validate(TRAIN, DATA, expected=1e300), "expected"),
        (lambda: uqgof.closure(TRAIN, alpha=1e-12), "alpha"),
        (lambda: uqgof.compare_samples(TRAIN.to_numpy().T, TRAIN.to_numpy().T + 1), "are rows"),
        (lambda: GaussianMixture().fit(np.random.default_rng(0).normal(size=(600, 500))), "at most 32 columns"),
        (lambda: statistic(Gauss().fit, TRAIN[:3], DATA), "need more than 3 training events"),
        (lambda: uqgof.compare_samples(TRAIN.b + 1e6, TRAIN.b + 1e6), "independent"),
    ],
)
def test_what_is_past_a_limit_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_measurements_take_every_kind_of_array():
    x, y = np.arange(4), np.array([1, 3, 4, 8])
    fit = LikelihoodMixture(uqgof.theories.polynomial, [0, 0], 1).fit
    odd = Measurements(x.astype(">i2"), y[::-1].copy()[::-1], torch.ones(4, requires_grad=True))
    np.testing.assert_allclose(fit(odd).mean, np.polyfit(x, y, 1)[::-1], rtol=1e-6)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(">f8"),
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.tolist(),
        lambda x: x.astype(np.int32),
        lambda x: torch.tensor(x, dtype=torch.float32, requires_grad=True),
        lambda x: pd.DataFrame(x, columns=["a", "b"]).astype("Int64"),
        lambda x: np.rec.fromarrays(x.T, names="a,b"),
    ],
)
def test_every_kind_of_array_is_accepted(convert):
    events = (1000 * blobs(200, 0)).round()
    assert torch.equal(GaussianMixture(1).fit(convert(events)).means, GaussianMixture(1).fit(events).means)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(blobs(200, 0), columns=["a", "b"])
    model = GaussianMixture(1).fit(frame)
    assert torch.equal(model.log_prob(frame[["b", "a"]]), model.log_prob(frame.to_numpy()))
    for wrong, message in [
        (frame.rename(columns={"b": "c"}), "'a', 'c'"),
        (frame.a.to_numpy(), "events have 1"),
        (frame.assign(b="text"), "column 'b'"),
        (frame.assign(b=frame.b.mask(frame.index > 4)), r"'b' .* nan in row 6 \(index 5\)"),
        ("events.csv", "not str"),
    ]:
        with pytest.raises(InputError, match=message):
            model.log_prob(wrong)
