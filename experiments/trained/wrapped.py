"""False alarms of wrapped models that are right, and their power for a bump: python experiments/trained/wrapped.py"""

import sys
import time

import numpy as np
import torch
from scipy import stats
from sklearn.mixture import GaussianMixture

import uqgof

N_TRAIN, N_FITS, ALPHA = 2000, 60, 0.05
SIGNAL, AT_ONE_PLACE = 100, 40  # events among 5 N_TRAIN


def blobs(n, rng):
    """Three Gaussians that overlap."""
    means, scales = np.array([[0, 0], [3, 1], [0.5, 3.5]]), np.array([[1, 0.7], [0.6, 1], [1, 0.6]])
    which = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return rng.normal(means[which], scales[which]) @ np.array([[1, 0.4], [0, 1]])


def with_bump(events, count, place, rng):
    return np.vstack([events[count:], rng.normal(place, 0.1, (count, 2))])


def mixture(rng):
    train = blobs(N_TRAIN, rng)
    return GaussianMixture(3, random_state=0).fit(train), train, lambda n: blobs(n, rng)


def gamma(rng):
    train = rng.gamma(3, 2, N_TRAIN)
    return stats.gamma(*stats.gamma.fit(train, floc=0)), train, lambda n: rng.gamma(3, 2, n)


def normal(rng):
    def draw(n):
        return rng.multivariate_normal([1, 5], [[1, 1.2], [1.2, 4]], n)

    events = torch.tensor(train := draw(800), dtype=torch.float32)
    return torch.distributions.MultivariateNormal(events.mean(0), events.T.cov()), train, draw


def false_alarms(cases=(mixture, gamma, normal)):
    for case in cases:
        pvalues = []
        for seed in range(N_FITS):
            trained, train, draw = case(np.random.default_rng(seed))
            test = uqgof.GoodnessOfFit(uqgof.wrap(trained, train), n_jobs=1, seed=seed)
            pvalues.append([test(draw(ratio * len(train))).pvalue for ratio in (5, 1)])
        counts, medians = (np.array(pvalues) <= ALPHA).sum(0), np.median(pvalues, 0).round(2)
        print(f"{case.__name__}, at 5 N and N: {counts} of {N_FITS}, median p {medians}; {time.process_time():.0f} s")


def power(n_fits=12, n_draws=5):
    """All three get the computed test, and the same data."""
    found = []
    for seed in range(1000, 1000 + n_fits):
        trained, train, draw = mixture(rng := np.random.default_rng(seed))
        wrapped = uqgof.wrap(trained, train)
        generated = uqgof.GeneratedSample(wrapped.sample(25 * N_TRAIN, seed), N_TRAIN)
        models = wrapped, uqgof.GaussianMixture(3).fit(train), generated
        tests = [uqgof.GoodnessOfFit(each, calibration="computed", n_jobs=1) for each in models]
        for _ in range(n_draws):
            bumps = (SIGNAL, draw(1)[0]), (AT_ONE_PLACE, [-1.5, 0.5])
            sets = [with_bump(draw(5 * N_TRAIN), *each, rng) for each in bumps]
            found.append([[test(data).pvalue <= ALPHA for data in sets] for test in tests])
    for name, counts in zip(("wrapped", "GaussianMixture", "GeneratedSample"), np.sum(found, 0), strict=True):
        print(f"{name}, anywhere and at one place: {counts} of {len(found)}; {time.process_time():.0f} s")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("false_alarms", "power"):
        globals()[name]()
