import numpy as np
import pytest

from uqgof import compare_samples


def steep(rng, width=0.7):
    train = rng.normal(0, width, 800)
    return {"train": train, "data": rng.normal(size=800), "train_weight": np.exp(train**2 * (width**-2 - 1) / 2)}


def wild_in_one_half(rng):
    train, sigma = rng.normal(size=(2, 800))
    weights = np.where(train > 0, np.exp(1.3 * sigma - 1.3**2 / 2), 1)
    return {"train": train, "data": rng.normal(size=800), "train_weight": weights}


def prescaled(rng):
    train = rng.normal(size=1500)
    train = train[(train < 1) | (rng.random(1500) < 0.02)]
    return {"train": train, "data": rng.normal(size=1500), "train_weight": np.where(train < 1, 1, 50)}


def subtracted(rng):
    data = np.r_[rng.normal(size=500), rng.uniform(-5, 5, 800)]
    return {"train": rng.normal(size=800), "data": data, "data_weight": np.repeat([1, -1], [900, 400])}


@pytest.mark.parametrize("case", [steep, wild_in_one_half, prescaled, subtracted])
def test_honest_weights_raise_few_alarms_and_hide_no_shift(case):
    def pvalue(seed, shift=0.0):
        pair = case(np.random.default_rng(seed))
        return compare_samples(**pair | {"data": pair["data"] + shift}, n_permutations=59, min_pvalue=0.5).pvalue

    assert sum(pvalue(seed) <= 0.05 for seed in range(40)) <= 6  # chance exceeds it once in 300
    assert all(pvalue(seed, shift=0.7) <= 0.05 for seed in range(3))


def test_a_region_that_the_simulation_does_not_reach_is_named():
    comparison = compare_samples(**steep(np.random.default_rng(0), 0.6), min_pvalue=0.5)
    assert "too steep" in comparison.notes[0]
    assert (comparison.is_inconclusive, comparison.pvalue > 0.01) == (False, True)


def test_data_where_evenly_weighted_events_are_missing_do_differ():
    rng = np.random.default_rng(0)
    data = np.r_[rng.normal(size=800), rng.normal(6, 0.2, 25)]
    assert (
        compare_samples(rng.normal(size=800), data, train_weight=rng.uniform(1, 2, 800), min_pvalue=0.5).pvalue < 0.01
    )


@pytest.mark.parametrize(
    "pair",
    [
        steep(np.random.default_rng(0), 0.2),
        steep(np.random.default_rng(0)) | {"train_weight": np.r_[1e6, np.ones(799)]},
    ],
)
def test_weights_that_leave_too_little_are_inconclusive(pair):
    comparison = compare_samples(**pair)
    assert (comparison.is_inconclusive, comparison.pvalue, comparison.ranking.significance.max()) == (True, 1, 0)


def test_a_few_data_far_from_a_signed_simulation_are_not_left_out():
    rng = np.random.default_rng(0)
    weights = np.where(rng.random(3000) < 0.15, -1, 1)
    comparison = compare_samples(rng.normal(size=3000), rng.normal(5, 0.1, 50), train_weight=weights, min_pvalue=0.5)
    assert (comparison.pvalue, comparison.notes) == (1 / 400, [])


def test_steep_weights_do_not_hide_a_marker():
    train, data = np.random.default_rng(0).normal(size=(2, 1500))
    data[:150] = -999
    assert compare_samples(train, data - 0.5, train_weight=np.exp(-train / 2), min_pvalue=0.5).pvalue < 0.01
