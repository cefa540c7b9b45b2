import numpy as np
import pytest
from scipy.stats import norm

from uqgof.embedding.separation import neighbour_auc


def test_the_auc_is_that_of_two_gaussians():
    first, second = np.random.default_rng(0).normal(size=(2, 3000, 2))
    assert neighbour_auc(first, second + np.array([2, 0])) == pytest.approx(norm.cdf(2**0.5), abs=0.015)
    assert neighbour_auc(first, second) == pytest.approx(0.5, abs=0.03)
    assert neighbour_auc(first, second[:3]) is None
