"""Finding, stating and matching the kinds of column."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uqgof import InputError, Systematic
from uqgof.data.sample import as_sample
from uqgof.data.training import TrainingSample

N = 5000


def sometimes(rng, share, value, others):
    return np.where(rng.random(len(others)) < share, value, others)


COLUMNS = [
    (lambda rng: rng.normal(size=N), "continuous"),
    (lambda rng: rng.normal(size=N).clip(-3.14, 3.14) + 1e-9 * rng.normal(size=N), "continuous"),
    (lambda rng: np.arange(N), "continuous"),
    (lambda rng: np.log(rng.poisson(300, N)), "continuous"),
    (lambda rng: rng.poisson(2, N), "count"),
    (lambda rng: rng.poisson(40, N), "count"),
    (lambda rng: rng.choice([-1, 1], N), "flag of -1 and 1"),
    (lambda rng: rng.random(N) < 0.01, "flag of 0 and 1"),
    (lambda rng: rng.choice([-13, -11, 11, 13, 211], N), "category of -13, -11, 11 and 2 more"),
    (lambda rng: rng.choice([-13, -11, 11, 13], N), "category of -13, -11, 11 and 13"),
    (lambda rng: np.r_[[-999] * 6, 20 + rng.exponential(100, N)], "continuous, with a spike at -999"),
    (lambda rng: rng.choice(["mu", "e ", "e"], N), "category of e and mu"),
    (lambda rng: rng.normal(size=N).round(1).astype(np.float32), "rounded to 0.1"),
    (lambda rng: 1e6 + rng.normal(size=N).round(2), "rounded to 0.01"),
    (lambda rng: rng.vonmises(3, 1, N), "periodic from -3.142 to 3.142"),
    (lambda rng: rng.uniform(0, 360, N), "periodic from 0 to 360"),
    (lambda rng: sometimes(rng, 0.7, 0, rng.exponential(size=N)), "continuous, with a spike at 0"),
    (lambda rng: sometimes(rng, 0.01, 0, rng.normal(size=N)), "continuous, with a spike at 0"),
    (lambda rng: np.r_[-999, -999, rng.normal(size=N)], "continuous, with a spike at -999"),
    (lambda rng: sometimes(rng, 0.1, -999, rng.poisson(2, N)), "count, with a spike at -999"),
    (lambda rng: sometimes(rng, 0.02, -999, (100 + 100 * rng.pareto(2, N)).round()), "count, with a spike at -999"),
    (lambda rng: (100 + 100 * rng.pareto(2, N)).round().repeat(2), "count"),
    (lambda rng: sometimes(rng, 0.1, -99, rng.random(N) < 0.5), "flag of 0 and 1, with a spike at -99"),
    (
        lambda rng: sometimes(rng, 0.5, -999, rng.vonmises(0, 0, N)),
        "periodic from -3.142 to 3.142, with a spike at -999",
    ),
]


@pytest.mark.parametrize(("draw", "expected"), COLUMNS)
def test_the_kind_is_found_in_any_order_of_the_rows(draw, expected):
    frame = pd.DataFrame({"x": draw(np.random.default_rng(0))})
    assert str(as_sample(frame).kinds[0]) == expected
    assert as_sample(frame.sort_values("x")).kinds == as_sample(frame).kinds


def test_normal_tails_that_end_near_pi_are_no_period():
    columns = np.random.default_rng(0).normal(size=(600, 300))
    assert all(kind.is_plain for kind in as_sample(columns).kinds)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.integers(0, 3), st.floats(0.3, 30), st.integers(-1000, 1000), st.sampled_from([np.float32, np.float64]))
def test_a_rounded_column_gives_back_its_own_values(decimals, steps_in_a_spread, offset, precision):
    step = 10.0**-decimals
    exact = np.round(step * np.random.default_rng(0).normal(offset, 3 * steps_in_a_spread, N), decimals)
    sample = as_sample(exact.astype(precision))
    assert sample.kinds[0].step == step
    assert sample.kinds[0].on_grid(sample.values[:, 0] + 0.3 * step).tolist() == exact.tolist()


def test_columns_that_are_missing_together_are_tied():
    a, b, c = np.random.default_rng(0).normal(size=(3, N))
    kinds = as_sample(np.c_[np.where(c > 0, -999, a), np.where(a > 0, -999, b), np.where(c > 0, 0, b)]).kinds
    assert [each.follows for each in kinds] == [None, None, 0]


def test_a_marker_does_not_sway_the_scale():
    rng = np.random.default_rng(0)
    training = TrainingSample.of(as_sample(sometimes(rng, 0.6, -999, rng.normal(5, 2, N))))
    assert (float(training.center), float(training.spread)) == pytest.approx((5, 2), abs=0.15)


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ("Category", "category of 0, 1, 2 and 21 more"),
        ("continuous", "continuous"),
        ({"period": [-0.5, 23.5]}, "periodic from -0.5 to 23.5"),
        ({"spikes": 0}, "count, with a spike at 0"),
    ],
)
def test_a_stated_kind_wins(stated, expected):
    hours = pd.DataFrame({"hour": np.arange(N) % 24})
    assert str(as_sample(hours).with_kinds({"HOUR": stated}).kinds[0]) == expected


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"y": "count"}, "no column 'y'"),
        ({"x": "angle"}, "must be one of continuous"),
        ({"x": "count"}, "'x' is no count column"),
        ({"x": "flag"}, "'x' has 5,000 values, and a flag at most 2"),
        ({"x": {"period": [0, 1]}}, "beyond its period 0 to 1"),
        ({"x": {"step": -1}}, "one positive number"),
        ({"x": {"marker": 1}}, "not 'marker'"),
        ({"t": "count"}, "'t' holds text"),
        (["count"], "must map columns"),
    ],
)
def test_a_wrong_statement_is_named(kinds, message):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=N), "t": ["a", "b"] * (N // 2)})
    with pytest.raises(InputError, match=message):
        TrainingSample.of(as_sample(frame).with_kinds(kinds))


def test_text_is_matched_by_what_it_says():
    training = TrainingSample.of(as_sample(pd.DataFrame({"t": [*"bcd"] * 5, "x": np.arange(15.0)})))
    data = training.aligned(as_sample(pd.DataFrame({"x": [1, 2, 3], "t": pd.Categorical([*"dab"])})))
    assert [*map(data.kinds[0].text, data.values[:, 0].tolist())] == [*"dab"]
    assert data.values[:, 0].tolist() == [2, 3, 0]
    assert training.aligned(data).values.equal(data.values)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"id{n}" for n in range(60)], "'t' .* is free text"),
        ([f"id{n}" for n in range(600)], "'t' .* is free text"),
        (["a", "b", None, "a"], "'t' .* in row 3"),
        (["a", "b", 1.5, "a"], "'t' .* real number"),
    ],
)
def test_text_that_is_no_category_is_refused(column, message):
    with pytest.raises(InputError, match=message):
        TrainingSample.of(as_sample(pd.DataFrame({"t": column})))


def test_text_in_one_sample_and_numbers_in_the_other_are_refused():
    text, numbers = (as_sample(pd.DataFrame({"t": each})) for each in ([*"1212"], [1, 2, 1, 1]))
    for train, data in ((text, numbers), (numbers, text)):
        with pytest.raises(InputError, match="'t' holds text in only one"):
            TrainingSample.of(train).aligned(data)


def test_a_systematic_moves_neither_markers_nor_flags_and_turns_an_angle():
    rng = np.random.default_rng(0)
    x, flag, phi = sometimes(rng, 0.3, -999, rng.normal(size=N)), rng.random(N) < 0.5, rng.vonmises(0, 0, N)
    train = as_sample(pd.DataFrame({"x": x, "flag": flag, "phi": phi}))
    training = TrainingSample.of(train)
    up = Systematic(shift=0.5).variation("s", training, train, train).up.values.numpy()
    expected = np.c_[np.where(x == -999, x, x + 0.5), flag, np.angle(np.exp(1j * (phi + 0.5)))]
    assert up == pytest.approx(expected)
    with pytest.raises(InputError, match="'flag' takes only a few values"):
        Systematic(shift={"flag": 0.5}).variation("s", training, train, train)
