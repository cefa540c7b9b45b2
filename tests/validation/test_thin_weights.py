import numpy as np
import pytest

import uqgof


def test_weights_that_change_across_a_thin_direction_get_their_whole_noise(coarse):
    """With w = exp(−z), the weighted mean of z has about twice the variance that the effective size suggests."""
    rng, n = np.random.default_rng(0), 4000
    x, z = rng.uniform(-2, 2, n), rng.normal(1, 1, n)
    train, weights = np.c_[x, x + 0.05 * z], np.exp(-z)
    shares = weights / weights.sum()
    squares = (z - shares @ z) ** 2
    noisier = (shares**2 @ squares) / (shares @ shares) / (shares @ squares)

    model = uqgof.GaussianMixture(1).fit(train, weights, given=0)
    data = model.sample(seed=1, given=rng.uniform(-2, 2, 8000)).numpy() - [0, 0.01]
    options = {"kernels": uqgof.Kernels(24), "n_toys": 2, "n_jobs": 1}
    alone = uqgof.goodness_of_fit(model, data, **options)
    beside = uqgof.validate(train, data, model, train_weight=weights, **options)
    assert noisier == pytest.approx(2, abs=0.6)
    assert noisier**-0.5 - 0.1 < beside.significance / alone.significance < 0.95
