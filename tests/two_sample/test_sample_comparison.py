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
from uqgof.two_sample import labels
from uqgof.two_sample.differences import differences
from uqgof.two_sample.grid import Grid, thinned
from uqgof.two_sample.regions import find_boxes


def awkward(n, seed):
    """A heavy tail, rounded, with an atom at 0."""
    rng = np.random.default_rng(seed)
    return rng.standard_cauchy(n).round(1) * (rng.random(n) < 0.6)


@pytest.mark.parametrize(("n_train", "n_test"), [(150, 150), (400, 25)])
@pytest.mark.usefixtures("few_centers")
def test_the_pvalue_is_uniform_on_an_awkward_column(n_train, n_test):
    halves = (np.split(awkward(n_train + n_test, seed), [n_train]) for seed in range(120))
    pvalues = [compare_samples(*each, n_permutations=19, seed=seed).pvalue for seed, each in enumerate(halves)]
    assert stats.chisquare(np.histogram(pvalues, np.linspace(0.01, 1.01, 6))[0]).pvalue > 0.01
    assert compare_samples(awkward(n_train, 0), awkward(n_test, 1) + 3, n_permutations=19).pvalue == 0.05


def test_relabellings_have_the_variance_of_a_draw_without_replacement(monkeypatch):
    monkeypatch.setattr(labels, "BLOCK", 40 * 1500)
    pool = Grid(torch.tensor(normal(900, 0))[:, None], torch.tensor(normal(300, 1))[:, None], seed=0)
    found = differences(pool, labels.Permutations(pool, 1500, seed=0))[0]
    values = found.family.kernels(pool.points).repeat_interleave(pool.counts, dim=1)
    expected = 300 * 900 / 1200 * values.var(1)
    bulk = expected > 5
    assert len(pool.counts) > 3 * 40
    torch.testing.assert_close(found.excess[1:].square().mean(0)[bulk], expected[bulk], rtol=0.15, atol=0)


def test_a_sample_that_dwarfs_the_other_is_thinned_at_random(monkeypatch):
    monkeypatch.setattr("uqgof.two_sample.grid.ALWAYS_KEPT", 100)
    data = np.sort(normal(20_000, 1))  # its first rows alone would differ
    kept = thinned(Sample(torch.tensor(data)[:, None]), enough=3200, seed=0).values[:, 0]
    assert len(kept) == len(kept.unique()) == 3200
    assert stats.kstest(kept, "norm").pvalue > 0.01
    assert compare_samples(normal(200, 0), data).pvalue > 0.01 > compare_samples(normal(200, 0) + 0.5, data).pvalue


def test_kernels_along_one_column_sum_over_slabs_what_they_do_over_events():
    train, data = torch.tensor(toy2d(3000, 0)), torch.tensor(toy2d(3000, 1) + 0.05)
    pool = Grid(train, data, seed=0)
    surplus = (pool.by_cell(1, None) - pool.by_cell(0, None)).double() / 2
    for found in differences(pool, labels.Permutations(pool, 9, seed=0))[-6:]:
        expected = found.family.kernels(pool.points[:, [found.family.column]]) @ surplus
        torch.testing.assert_close(found.excess[0], expected, rtol=0, atol=0.05 * float(expected.abs().max()))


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
    assert compare_samples(train, data).pvalue < 0.025
    box = find_boxes(Sample(torch.tensor(train)), Sample(torch.tensor(data)), Nuisances(), seed=0)[0]
    assert box.holds(torch.tensor([place], dtype=torch.float64))
    assert box.significance > 3


def test_a_change_of_correlation_alone_is_found():
    train, data = np.random.default_rng(0).normal(size=(2, 2000, 2))
    assert compare_samples(train, data @ [[1, 0.3], [0, 0.91**0.5]]).pvalue < 0.01


def test_units_and_the_order_of_columns_and_rows_do_not_matter():
    train, data = (pd.DataFrame(toy2d(1000, seed), columns=["a", "b"]) for seed in (0, 1))
    plain = compare_samples(train, data)
    other = compare_samples(1e-3 * train + 5, (1e-3 * data + 5).iloc[::-1, ::-1])
    assert other.pvalue == plain.pvalue


def test_the_training_sample_is_refused_as_data():
    with pytest.raises(InputError, match="independent"):
        compare_samples(toy2d(1000, 0), toy2d(1000, 0))
