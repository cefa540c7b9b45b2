"""What the tests of the flows share."""

from functools import cache

import torch
from nflows import distributions, flows, transforms
from scipy import stats
from torch.distributions import Normal

import uqgof
from uqgof import FlowEnsemble
from uqgof.datasets import toy2d

TINY = {"n_layers": 2, "n_bins": 6, "width": 8, "max_epochs": 3, "batch_size": 100, "learning_rate": 0.03}
QUICK_TEST = {"kernels": uqgof.Kernels(20), "reference_size": 2048, "n_jobs": 1}
TRAIN = toy2d(1000, seed=1)


def tiny(n_members=3, **changes):
    return FlowEnsemble(n_members, **TINY | changes)


def array(tensor):
    return tensor.detach().cpu().numpy()


def normal(mean, width):
    return Normal(*torch.tensor([mean, width], dtype=torch.float64))


def nflows_flow(layers, dimension):
    steps = [step for layer in layers for step in (layer, transforms.ReversePermutation(dimension))]
    return flows.Flow(transforms.CompositeTransform(steps), distributions.StandardNormal([dimension]))


class InNumpy:
    def log_prob(self, x):
        return stats.laplace.logpdf(x).sum(axis=1)

    def sample(self, n):
        return stats.laplace.rvs(size=(n, 2))


@cache
def tiny_fit():
    return tiny().fit(TRAIN)
