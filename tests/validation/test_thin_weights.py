import numpy as np

import uqgof


def test_weights_that_change_across_a_thin_direction_get_their_whole_noise(coarse):
    """With w = exp(−z), the weighted mean of z has the variance 2e / N, and not e / N. The data are 3 of those off."""
    rng, n = np.random.default_rng(0), 3000
    x, z = rng.normal(size=n), rng.normal(1, 1, n)
    train, weights = np.c_[x, x + 0.1 * z], np.exp(-z)
    model = uqgof.GaussianMixture(1).fit(train, weights)
    data = model.sample(20_000, seed=1).numpy() + np.array([0, 0.1 * 3 * (2 * np.e / n) ** 0.5])
    kernels = uqgof.Kernels(centers=[[0, 0.01], [0, -0.01]], width=0.02)
    options = {"kernels": kernels, "calibration": "computed", "n_toys": 2, "n_jobs": 1}
    options["kernels"] = uqgof.Kernels(24)
    alone = uqgof.goodness_of_fit(model, data, **options)
    beside = uqgof.validate(train, data, model, train_weight=weights, **options)
    print(alone.significance, beside.significance)
    assert False
