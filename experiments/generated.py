"""False alarms, power and worth of `GeneratedSample`, at the default kernels and the 5% level.

python experiments/generated.py CASE MEASURE [trials] [JETS_FILE]

CASE is a key of CASES. MEASURE is "t" (as in `goodness_of_fit`), "scan" (with narrower kernels too) or "worth".
"""

import sys
from typing import NamedTuple

import numpy as np
from scipy import stats

import uqgof

N_TOYS = 19  # the data are rejected at exactly 5% if they exceed them all
JET_COLUMNS = ["log_mass", "tau21", "ptd", "charged_frac"]


def resampler(train, n, rng):
    """It knows its training events by heart, and blurs them by 2% of each column's spread."""
    events = train[rng.integers(len(train), size=n)]
    return events + 0.02 * train.std(0) * rng.normal(size=events.shape)


def smooth_fit(train, n, rng):
    return uqgof.GaussianMixture(3).fit(train).sample(n, int(rng.integers(2**31)))


def toy(n, rng):
    return uqgof.datasets.toy2d(n, rng.integers(2**63))


def blobs(n, rng):
    """Three Gaussians, so that `smooth_fit` is well specified."""
    return np.array([[-2.0, 0.0], [2.0, 0.5], [0.0, 3.0]])[rng.choice(3, n, p=[0.5, 0.3, 0.2])] + rng.normal(
        size=(n, 2)
    )


def jets(n, rng):
    return rng.choice(uqgof.read_events(sys.argv[4], JET_COLUMNS).to_numpy(), n, replace=False)


class Case(NamedTuple):
    target: object = toy
    generator: object = resampler
    n_seen: int = 1000
    n_claimed: int = 1000
    n_generated: int = 10_000
    n_test: int = 10_000


CASES = {
    "honest": Case(),
    "tenth": Case(n_seen=100),
    "smooth": Case(blobs, smooth_fit),
    "few_generated": Case(n_seen=10_000, n_claimed=10_000, n_generated=1000, n_test=5000),
    "few_generated_tenth": Case(n_seen=1000, n_claimed=10_000, n_generated=1000, n_test=5000),
    "jets": Case(jets),
    "jets_tenth": Case(jets, n_seen=100),
}


def trial(case, seed):
    rng = np.random.default_rng(seed)
    train, data = np.split(case.target(case.n_seen + case.n_test, rng), [case.n_seen])
    return uqgof.GeneratedSample(case.generator(train, case.n_generated, rng), case.n_claimed), data


def is_rejected(model, data, scan, seed):
    """The toys are made one by one, since the first to reach the statistic settles it."""
    test = uqgof.GoodnessOfFit(model, calibration="bootstrap", scan=scan, n_toys=N_TOYS, seed=seed, n_jobs=1)
    observed = test.statistic(data)
    toys = (test.simulate(len(data), shard=index, n_shards=N_TOYS) for index in range(N_TOYS))
    return all(each.statistics[0] < observed for each in toys)


if __name__ == "__main__":
    name, measure, n_trials = sys.argv[1], sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 100
    trials = ((*trial(CASES[name], seed), seed) for seed in range(n_trials))
    if measure == "worth":
        print(name, *(model.worth(data, seed=seed, n_jobs=1) for model, data, seed in trials), sep="\n  ")
    else:
        count = sum(is_rejected(model, data, measure == "scan", seed) for model, data, seed in trials)
        low, high = stats.binomtest(count, n_trials).proportion_ci(0.68)
        print(f"{name}, {measure}: {count} of {n_trials} rejected ({low:.1%} to {high:.1%})")
