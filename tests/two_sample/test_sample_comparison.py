from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from examples import normal, with_bump
from scipy import stats

from uqgof import InputError, compare_samples
from uqgof.data.sample import Sample
from uqgof.datasets import toy2d
from uqgof.engine.nuisances import Nuisances
from uqgof.numerics.counting import excess_significance
from uqgof.two_sample.pool import thinned
from uqgof.two_sample.regions import find_boxes

counted = partial(compare_samples, min_pvalue=0.5)


def awkward(n, seed):
    """A heavy tail, rounded, with an atom at 0."""
    rng = np.random.default_rng(seed)
    return rng.standard_cauchy(n).round(1) * (rng.random(n) < 0.6)


def test_the_pvalue_is_uniform_on_an_awkward_column():
    n_train, n_test = 400, 25
    halves = (np.split(awkward(n_train + n_test, seed), [n_train]) for seed in range(120))
    pvalues = [counted(*each, n_permutations=19, seed=seed).pvalue for seed, each in enumerate(halves)]
    assert stats.chisquare(np.histogram(pvalues, np.linspace(0.01, 1.01, 6))[0]).pvalue > 0.01
    assert counted(awkward(n_train, 0), awkward(n_test, 1) + 3, n_permutations=19).pvalue == 0.05


def test_a_sample_that_dwarfs_the_other_is_thinned_at_random(monkeypatch):
    monkeypatch.setattr("uqgof.two_sample.pool.ALWAYS_KEPT", 100)
    data = np.sort(normal(20_000, 1))  # its first rows alone would differ
    kept = thinned(Sample(torch.tensor(data)[:, None]), enough=3200).values[:, 0]
    assert len(kept) == len(kept.unique()) == pytest.approx(3200, abs=200)
    assert stats.kstest(kept, "norm").pvalue > 0.01
    assert counted(normal(50, 0), data).pvalue > 0.01 > counted(normal(50, 0) + 1, data).pvalue


def test_the_significance_of_a_count_is_the_g_test():
    g, _ = stats.power_divergence([30, 40], [70 / 4, 3 * 70 / 4], lambda_="log-likelihood")
    assert excess_significance(torch.tensor(30.0), torch.tensor(40 / 3), 3.0) == pytest.approx(g**0.5)
    assert excess_significance(torch.tensor(0.0), torch.tensor(5.0), 3.0) < 0


def two_clusters(n, seed):
    return normal(n, seed) + np.random.default_rng(seed).choice([-8, 8], n)


def uniform(n, seed):
    return np.random.default_rng(seed).random((n, 3))


@pytest.mark.parametrize(
    ("source", "place", "width", "count"),
    [
        (toy2d, [-0.5, 2.8], 0.08, 90),
        (two_clusters, [0], 0.2, 25),  # in a gap, which ranks alone would close
        (uniform, [1.002, 0.5, 0.5], [0.0005, 0.2, 0.2], 25),  # just beyond an edge
    ],
)
def test_a_signal_is_found_and_located(source, place, width, count):
    train, data = (source(4000, seed).reshape(4000, -1) for seed in (0, 1))
    data = with_bump(data, count / 4000, place, width)
    assert counted(train, data).pvalue < 0.025
    box = find_boxes(Sample(torch.tensor(train)), Sample(torch.tensor(data)), Nuisances())[0]
    assert box.holds(torch.tensor([place], dtype=torch.float64))
    assert box.significance > 3


def test_a_change_of_correlation_alone_is_found():
    train, data = np.random.default_rng(0).normal(size=(2, 2000, 2))
    assert counted(train, data @ [[1, 0.3], [0, 0.91**0.5]]).pvalue < 0.01


def test_units_and_the_order_of_columns_and_rows_do_not_matter():
    train, data = (pd.DataFrame(toy2d(1000, seed), columns=["a", "b"]) for seed in (0, 1))
    plain = counted(train, data)
    other = counted(1e-3 * train + 5, (1e-3 * data + 5).iloc[::-1, ::-1])
    assert other.pvalue == plain.pvalue


def test_the_training_sample_is_refused_as_data():
    with pytest.raises(InputError, match="independent"):
        counted(toy2d(1000, 0), toy2d(1000, 0))


def shifted(data):
    data[:, 3] += 0.3


def widened(data):
    data[:, 1] *= 1.25


def correlated(data):
    data[:, 4] = 0.3 * data[:, 0] + 0.91**0.5 * data[:, 4]


def stuck(data):
    data[:30, 2] = 0.123


@pytest.mark.parametrize(
    ("change", "columns", "kind", "size"),
    [
        (shifted, ("d",), "shift", 3),
        (widened, ("b",), "width", 2.5),
        (correlated, ("a", "e"), "correlation", 0.3),
        (stuck, ("c",), "local excess", 30),
    ],
)
def test_the_ranking_names_the_difference_in_the_users_units(change, columns, kind, size):
    train, data = np.random.default_rng(0).normal(size=(2, 1000, 5))
    change(data)
    comparison = counted(*(pd.DataFrame(10 * each, columns=[*"abcde"]) for each in (train, data)))
    first, second = comparison.ranking.head(2).to_dict("records")
    assert (first["columns"], first["kind"], first["size"]) == (columns, kind, pytest.approx(size, rel=0.4))
    assert comparison.significance >= first["significance"] > 2.5 > second["significance"]
    assert first["description"] in str(comparison)


def test_shifts_in_a_few_data_are_not_taken_for_a_correlation():
    rng = np.random.default_rng(0)
    ranking = counted(rng.normal(size=(3000, 2)), rng.normal(1, 1, (50, 2))).ranking
    assert [*ranking.kind[:2]] == ["shift", "shift"]
    assert ranking.significance[2] < 2


def test_a_poorer_resolution_is_found_in_the_thin_direction():
    true, noise = np.random.default_rng(0).normal(size=(2, 2, 700))
    train, data = (np.c_[x, x + size * each] for x, each, size in zip(true, noise, (0.01, 0.013), strict=True))
    first = counted(train, data).ranking.iloc[0]
    assert (first["columns"], first.kind, first["size"]) == (("x1", "x2"), "width", pytest.approx(0.003, rel=0.4))
    assert first.significance > 2.5


def test_there_may_be_more_columns_than_events():
    train, data = np.random.default_rng(0).normal(size=(2, 60, 100))
    data[:, 70] += 1.5
    first = counted(train, data).ranking.iloc[0]
    assert (first["columns"], first.significance > 2.5) == (("x71",), True)
