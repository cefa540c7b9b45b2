import numpy as np
import pytest
from scipy import stats

from uqgof.data.bounds import edges_of
from uqgof.data.sample import as_sample


@pytest.mark.parametrize("n", [500, 20_000])
def test_edges_are_seen_where_they_are_and_seldom_elsewhere(n):
    def edges(values):
        return edges_of(as_sample(values), None, infer=True)[0][:2]

    flat = np.array([edges(stats.uniform(9, 0.7).rvs(n, random_state=seed)) for seed in range(50)])
    smooth = np.array([edges(np.random.default_rng(seed).normal(size=n)) for seed in range(50)])
    assert np.mean(np.abs(flat - [9, 9.7]) < 20 * 0.7 / n) > 0.95
    assert np.mean((flat[:, 0] < 9) & (flat[:, 1] > 9.7)) > 0.9
    assert np.isfinite(smooth).mean() < 0.05
