"""Closure, power and numerical noise under default settings.

python experiments/calibration.py [normal] [nulls] [reference] [toy] [power]
"""

import sys

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

import uqgof
from uqgof.datasets import toy2d

CALIBRATIONS = ("bootstrap", "gaussian", "asymptotic", "point")


def over_fits(function, n):
    return Parallel(-1)(delayed(function)(index) for index in range(n))


def print_rates(label, results):
    """P-values against the toys of all fits, pooled; the error resamples the fits."""
    statistics = np.array([result.statistic for result in results])
    nulls = np.array([result.null_distribution for result in results])

    def pvalues(fits):
        if not results[0].n_toys:
            return np.array([result.pvalue for result in results])[fits]
        pool = nulls[fits].ravel()
        return ((pool >= statistics[fits, None]).sum(1) + 1) / (len(pool) + 1)

    p = pvalues(slice(None))
    error = np.std([np.median(pvalues(fits)) for fits in np.random.default_rng(0).choice(len(p), (200, len(p)))])
    print(f"{label:24} median p {np.median(p):.3f} ± {error:.3f}, p ≤ 0.05 in {(p <= 0.05).sum()} of {len(p)}")


def normal():
    """N(μ, σ) fitted to 1,000 events and tested on 100,000."""
    for calibration in CALIBRATIONS:

        def one(index, calibration=calibration):
            train, data = np.split(np.random.default_rng(index).normal(size=101_000), [1000])
            model = uqgof.GaussianMixture(1).fit(train)
            return uqgof.goodness_of_fit(model, data, calibration=calibration, n_toys=3, seed=index)

        print_rates(f"normal, {calibration}", over_fits(one, 200))


def nulls():
    """Three well-separated Gaussians, 5,000 + 10,000 events."""
    rng = np.random.default_rng(0)
    events = rng.choice([[-6, 0], [6, 0], [0, 8]], 15_000, p=[0.5, 0.3, 0.2]) + rng.normal(size=(15_000, 2))
    model = uqgof.GaussianMixture(3).fit(events[:5000])
    found = {
        name: uqgof.goodness_of_fit(model, events[5000:], calibration=name, n_toys=300).null_distribution
        for name in CALIBRATIONS
    }
    for name, null in found.items():
        agreement = stats.ks_2samp(null, found["asymptotic"]).pvalue
        print(f"{name:11} mean {null.mean():.1f}, spread {null.std():.1f}, KS p against asymptotic {agreement:.2g}")


def reference():
    """The move of t under another seed, at N_test = 10 N_train, in spreads of the asymptotic null."""
    for n_train, k in ((20_000, 8), (20_000, 32), (100_000, 64)):

        def one(index, n_train=n_train, k=k):
            train, data = np.split(toy2d(11 * n_train, index), [n_train])
            model = uqgof.GaussianMixture(k, seed=index).fit(train)
            a, b = (uqgof.goodness_of_fit(model, data, calibration="asymptotic", seed=seed) for seed in (0, 1))
            return abs(a.statistic - b.statistic) / a.null_distribution.std()

        moves = over_fits(one, 20)
        print(f"N_train {n_train:,}, K = {k}: median {np.median(moves):.2f}, largest of 20 {max(moves):.2f}")


def toy_trial(index, k, bump=0.0, **options):
    train, data = np.split(toy2d(40_000, index), 2)
    n = round(bump * len(data))
    data[:n] = np.random.default_rng([index, 1]).normal((-0.5, 2.8), 0.08, (n, 2))
    return uqgof.validate(train, data, uqgof.GaussianMixture(k, seed=index), seed=index, **options).result


def toy():
    """Closure on the 2-D toy, 20,000 + 20,000 events."""
    for k in ("auto", 32):
        print_rates(f"toy, K = {k}", over_fits(lambda index, k=k: toy_trial(index, k, n_toys=2), 60))


def power():
    """Too few components, and a 1% bump, on the 2-D toy. Each fit gets its own 59 toys."""
    for k, bump in ((4, 0.0), (32, 0.01)):
        results = over_fits(lambda index, k=k, bump=bump: toy_trial(index, k, bump, n_toys=59), 10)
        print(f"K = {k}, bump {bump:.0%}: p =", *(f"{result.pvalue:.3f}" for result in results))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (normal, nulls, reference, toy, power)}
    for name in sys.argv[1:] or studies:
        studies[name]()
        sys.stdout.flush()
