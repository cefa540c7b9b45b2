import numpy as np
import pytest
import torch

from uqgof.data.sample import as_sample
from uqgof.data.training import TrainingSample
from uqgof.generators.copying import CopyCheck, nearest


def check_of(train, data):
    check = CopyCheck(as_sample(train), as_sample(data), TrainingSample.of(as_sample(train)))
    return lambda events: check(as_sample(events).values)


def events(rng, n, kind):
    if kind == "counts":
        return rng.poisson(4, (n, 8)).astype(float)
    if kind == "mixed":
        return np.c_[rng.normal(size=(n, 5)), rng.poisson(2, n), rng.random(n) < 0.2, rng.normal(size=n).round(1)]
    return rng.normal(size=(n, kind))


@pytest.mark.parametrize(("n", "dimension"), [(3, 1), (1000, 1), (300, 9)])
def test_the_nearest_points_are_those_of_a_full_search(n, dimension):
    queries, points = torch.from_numpy(np.random.default_rng(0).normal(size=(n + 300, dimension))).split([300, n])
    expected = (queries[:, None] - points).norm(dim=2).topk(3, largest=False)
    distances, rows = nearest(queries, points, 3)
    assert torch.allclose(distances, expected.values)
    assert torch.equal(rows, expected.indices)


@pytest.mark.parametrize(
    ("kind", "n_train", "n_data"),
    [(8, 3000, 100), (8, 500, 2000), (100, 400, 300), ("counts", 1000, 500), ("mixed", 1000, 500)],
)
def test_copies_are_flagged_and_honest_or_bad_generators_are_not(kind, n_train, n_data):
    rng = np.random.default_rng(1)
    train, data, fresh = (events(rng, n, kind) for n in (n_train, n_data, 1000))
    check, copies = check_of(train, data), train[rng.integers(n_train, size=1000)]
    noisy = copies + 0.03 * train.std(0) * rng.normal(size=copies.shape)
    assert check(copies).share > 0.95
    assert check(noisy.astype(np.float32)).share > 0.9
    for part in (copies, noisy):
        assert check(np.r_[part[:50], fresh[50:]]).share == pytest.approx(0.05, abs=0.015)
    fitted = rng.multivariate_normal(train.mean(0), np.cov(train.T), 1000)
    for honest in (fresh, fitted, fresh / 3, fresh + 1e200, fresh[np.arange(1000) % 7]):
        assert check(honest)[:2] == (0, 0)


@pytest.mark.parametrize(("n_marked", "noise"), [(5, 0.01), (1, 0.01 * 450)])
def test_a_noisy_copy_is_flagged_beside_markers(n_marked, noise):
    """The second noise is 1% of the scatter that the marker causes."""
    rng = np.random.default_rng(4)
    events = rng.normal(size=(1000, 6))
    events[rng.random(1000) < 0.3, :n_marked] = -999
    train, data = events[:500], events[500:]
    blur = rng.normal(size=train.shape) * np.where(np.arange(6) < n_marked, noise, 0.02)
    assert check_of(train, data)(train + blur).share > (0.6 if n_marked == 5 else 0.9)


def test_ties_in_two_precisions_are_no_copies():
    train, data, fresh = np.random.default_rng(2).normal(size=(3, 2000, 2)).round(1)
    assert check_of(train.astype(np.float32), data)(fresh.astype(np.float32))[:2] == (0, 0)


def test_the_training_sample_itself_is_flagged_where_all_rows_tie():
    train, data, fresh = np.random.default_rng(3).integers(6, size=(3, 1000, 2))
    check = check_of(train, data)
    assert (check(train[::-1]).share, check(fresh).share) == (1, 0)
