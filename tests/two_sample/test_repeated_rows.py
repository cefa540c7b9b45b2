from functools import partial

import numpy as np
import pytest
from examples import normal

from uqgof import compare_samples

counted = partial(compare_samples, min_pvalue=0.5)


@pytest.mark.parametrize(
    "form", [np.float32, lambda x: (10 * x).round() * 0.1, lambda x: np.float32(10 * x) * np.float32(0.1)]
)
def test_values_rounded_in_two_precisions_are_the_same(form):
    train, data = normal(3000, 0).round(1), normal(3000, 1).round(1)
    comparison = counted(train, form(data))
    assert comparison.statistic == pytest.approx(counted(train, data).statistic, abs=0.01)
    assert comparison.notes == []


@pytest.mark.parametrize(("in_train", "in_data"), [(3, 1), (1, 2), (2, 2)])
def test_repeated_rows_count_once(in_train, in_data):
    train, data = normal(300, 0), normal(300, 1)
    comparison = counted(train.repeat(in_train), data.repeat(in_data))
    assert comparison.pvalue == counted(train, data).pvalue
    assert len(comparison.notes) == (in_train > 1) + (in_data > 1)


def test_uneven_copies_become_weights():
    train, copies = normal(500, 0), np.random.default_rng(0).integers(1, 6, 500)
    assert (
        counted(train.repeat(copies), normal(500, 1)).pvalue
        == counted(train, normal(500, 1), train_weight=copies).pvalue
    )


@pytest.mark.parametrize("copies", [1, 3])
def test_a_stuck_value_is_a_difference_even_among_copies(copies):
    data = np.r_[normal(500, 1).repeat(copies), [0.3] * 100]
    assert counted(normal(500, 0), data).pvalue < 0.01


def test_counts_that_differ_are_not_taken_for_copies():
    train, data = np.random.default_rng(0).poisson([[50], [65]], (2, 2000))
    comparison = counted(train, data)
    assert (comparison.notes, comparison.is_exact, comparison.pvalue) == ([], True, 1 / 400)


@pytest.mark.parametrize("decimals", [1, 3])
def test_copies_of_rounded_values_count_once(decimals):
    train, data = normal(500, 0).round(decimals), normal(1500, 1).round(decimals)
    assert counted(train.repeat(4), data).pvalue == counted(train, data).pvalue


@pytest.mark.parametrize("form", [lambda x: [float(f"{each:.2g}") for each in x], lambda x: np.exp(x.round(1))])
def test_values_on_an_uneven_lattice_are_not_taken_for_copies(form):
    comparison = counted(normal(1500, 0), form(normal(1500, 1) + 0.2))
    assert (comparison.notes, comparison.pvalue) == ([], 1 / 400)


def test_many_stuck_values_are_a_difference():
    assert counted(normal(1500, 0), np.r_[normal(1050, 1), normal(15, 2).repeat(30)]).pvalue == 1 / 400


def test_ties_among_codes_and_spikes_are_no_copies():
    """A real difference leaves many such rows in one sample alone."""
    rng = np.random.default_rng(0)

    def events(mean):
        spiked = np.where(rng.random(3000) < 0.9, 0, rng.exponential(size=3000))
        return np.c_[rng.poisson(mean, 3000), rng.poisson(mean / 3, 3000), rng.choice([11, 13, 22], 3000), spiked]

    comparison = compare_samples(events(1), events(6), n_permutations=19, min_pvalue=0.5)
    assert (comparison.notes, len(comparison.data)) == ([], 3000)
