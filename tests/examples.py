"""Models as a user would write them, and targets with known answers."""

import numpy as np
import torch
from torch import nn
from torch.distributions import Normal, StudentT

import uqgof

SMALL = {"kernels": uqgof.Kernels(30), "reference_size": 4096}
SMALLEST = {"kernels": uqgof.Kernels(10), "reference_size": 1024}


class Student(uqgof.DensityModel):
    def __init__(self, df=4.0):
        super().__init__()
        self.df = df
        self.loc = nn.Parameter(torch.zeros(1))
        self.log_scale = nn.Parameter(torch.zeros(1))

    def _fit(self, events):
        loc, variance = events.median(), events.var()
        for _ in range(50):
            weights = (self.df + 1) / (self.df + (events - loc) ** 2 / variance)
            loc = (weights * events).sum() / weights.sum()
            variance = (weights * (events - loc) ** 2).mean()
        self.loc.data[:], self.log_scale.data[:] = loc, variance.log() / 2

    def _log_prob(self, events):
        return StudentT(self.df, self.loc, self.log_scale.exp()).log_prob(events).sum(1)

    def _sample(self, n):
        return StudentT(self.df, self.loc, self.log_scale.exp()).sample((n,))


class Gauss(uqgof.DensityModel):
    """Its parameters come into being in the fit."""

    def _fit(self, events):
        self.mean = nn.Parameter(events.mean(0))
        self.log_std = nn.Parameter(events.std(0, correction=0).log())

    def _log_prob(self, events):
        return Normal(self.mean, self.log_std.exp()).log_prob(events).sum(1)

    def _sample(self, n):
        return Normal(self.mean, self.log_std.exp()).sample((n,))


class Flaky(Gauss):
    """Its fit fails for one seed in `every`, though not for the default."""

    def __init__(self, every):
        super().__init__()
        self.every = every

    def _fit(self, events):
        if self.seed and self.seed % self.every == 0:
            raise RuntimeError("no luck")
        super()._fit(events)


def blobs(n, seed):
    """Three well-separated, correlated Gaussians."""
    rng = np.random.default_rng(seed)
    means = np.array([[-4.0, 0.0], [4.0, 1.0], [0.0, 6.0]])
    return means[rng.choice(3, n, p=[0.5, 0.3, 0.2])] + rng.normal(size=(n, 2)) @ [[1.0, 0.4], [0.0, 0.7]]


def normal(n, seed):
    return np.random.default_rng(seed).normal(size=n)


def with_bump(events, share, center=(-0.5, 2.8), width=0.08):
    n = round(share * len(events))
    return np.vstack([events[n:], np.random.default_rng(0).normal(center, width, (n, events.shape[1]))])
