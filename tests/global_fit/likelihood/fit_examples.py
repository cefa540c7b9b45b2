"""Fits and measurements that the tests of the likelihood share."""

import numpy as np
import torch

from uqgof import LikelihoodMixture, Measurements
from uqgof.datasets import tension_example

X = np.linspace(0, 1, 12)


def fitted(case, k, **options):
    sets, arguments = tension_example(case, **options)
    return LikelihoodMixture(n_components=k, **arguments).fit(sets)


def decay(x, theta):
    return theta[0] * torch.exp(-theta[1] * x)


def decay_sets(rates=(1.0, 1.0, 1.6), seed=0, scale=1.0):
    """Correlated sets of unequal errors."""
    rng, sets = np.random.default_rng(seed), []
    for number, rate in enumerate(rates, 1):
        covariance = np.diag(np.full(len(X), 0.02 * number) ** 2) + 0.03**2 * np.outer(1 + X, 1 + X)
        y = rng.multivariate_normal(3 * np.exp(-rate * X), covariance)
        sets.append(Measurements(X, scale * y, covariance=scale**2 * covariance, name=f"E{number}"))
    return sets
