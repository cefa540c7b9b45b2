"""`fit=True` beside scipy.stats.goodness_of_fit with Anderson-Darling.

python experiments/trained/refitted.py [rates] [rounded] [smooth] [bumps] [speed] [columns]

The rates come from whole runs of the test. For power, where many samples are needed, each test takes its critical
value from one null distribution that all trials share, with as many toys for one test as for the other. That is
exact for the normal family and the Weibull family with loc = 0, and nearly so for the others.
"""

import os
import sys
import time
import warnings

import numpy as np
from scipy import stats

import uqgof
from uqgof.data.sample import as_sample
from uqgof.engine.refitted.bootstrap import combined
from uqgof.engine.refitted.scipy_family import ScipyFamily

ALPHA, SEED, AT_ZERO = 0.05, int(os.environ.get("SEED", 1)), {"loc": 0}
NULLS = {
    "normal": (stats.norm(3, 2), {}),
    "gamma, loc = 0": (stats.gamma(2, scale=3), AT_ZERO),
    "gamma": (stats.gamma(4, 1, 3), {}),
    "Weibull, loc = 0": (stats.weibull_min(1.5, scale=2), AT_ZERO),
    "Weibull": (stats.weibull_min(2, 1, 2), {}),
    "Student": (stats.t(5, 1, 2), {}),
}
SMOOTH = [
    ("normal", 20, stats.expon()),
    ("normal", 20, stats.t(2)),
    ("normal", 50, stats.uniform()),
    ("normal", 50, stats.laplace()),
    ("normal", 50, stats.gamma(5)),
    ("normal", 50, stats.dgamma(1.8)),
    ("normal", 200, stats.t(8)),
    ("normal", 200, stats.skewnorm(2)),
    ("normal", 200, stats.gennorm(1.4)),
    ("normal", 1000, stats.gennorm(2.3)),
    ("gamma, loc = 0", 100, stats.lognorm(0.7)),
    ("gamma, loc = 0", 100, stats.weibull_min(4)),
    ("Weibull, loc = 0", 30, stats.lognorm(0.7)),
    ("Weibull, loc = 0", 200, stats.gamma(3)),
    ("Student", 100, stats.skewnorm(3)),
    ("Student", 200, stats.laplace()),
]
BUMPS = [(n, place, width) for n in (1000, 4000) for width in (0.01, 0.02, 0.05) for place in (0.5, 1.5)]


def rates(n=100, n_trials=200, n_toys=99):
    for name, (truth, known) in NULLS.items():
        samples = truth.rvs((n_trials, n), random_state=SEED)
        options = {"fit": True, "known_params": known, "n_toys": n_toys, "n_jobs": 1}
        p = np.array([uqgof.goodness_of_fit(truth.dist, x, seed=i, **options).pvalue for i, x in enumerate(samples)])
        print(f"{name}: {(p <= ALPHA).sum()} of {n_trials}, median p {np.median(p):.2f}; {time.process_time():.0f} s")


def rounded(n=1000, n_trials=100, n_toys=39):
    """Whole numbers, of which the last two cases do not come from the family."""
    cases = {
        "normal, sigma = 1": (stats.norm, stats.norm(), {}),
        "normal, all known": (stats.norm, stats.norm(), {"loc": 0, "scale": 1}),
        "exponential, a whole first cell": (stats.expon, stats.expon(0.5, 4), {}),
        "exponential, half a first cell": (stats.expon, stats.expon(0, 4), {}),
        "uniform": (stats.uniform, stats.uniform(0.5, 20), {}),
        "log-normal": (stats.lognorm, stats.lognorm(0.8, scale=4.5), AT_ZERO),
        "normal on Student": (stats.norm, stats.t(8, scale=2), {}),
        "exponential on gamma": (stats.expon, stats.gamma(1.3, scale=4), {}),
    }
    for name, (family, truth, known) in cases.items():
        options = {"fit": True, "known_params": known, "n_toys": n_toys, "n_jobs": 1}
        samples = truth.rvs((n_trials, n), random_state=SEED).round()
        p = np.array([uqgof.goodness_of_fit(family, x, seed=i, **options).pvalue for i, x in enumerate(samples)])
        print(f"{name}: {(p <= ALPHA).sum()} of {n_trials}, median p {np.median(p):.2f}; {time.process_time():.0f} s")


class SharedNull:
    """The toys of a fit to one large sample of the alternative, at the size of the trials."""

    def __init__(self, name, n, large, n_toys=999):
        self.family = ScipyFamily(NULLS[name][0].dist, as_sample(large), NULLS[name][1])
        toys = self.family.fit_result.model.rvs((n_toys, n), random_state=SEED + 100)
        self.toys, self.anderson_darling = self.measures(toys)

    def measures(self, samples):
        found = self.family.refitted(samples).measures.numpy()
        return found, found[:, 0]  # the first is Anderson-Darling's statistic, as the tests check against SciPy

    def power(self, samples):
        found, peer = self.measures(samples)
        statistics = (combined(np.vstack([each, self.toys]), ScipyFamily.shares)[0] for each in found)
        own = [(each >= each[0]).mean() <= ALPHA for each in statistics]
        return np.mean(own), np.mean(peer > np.quantile(self.anderson_darling, 1 - ALPHA))


def smooth():
    for name, n, truth in SMOOTH:
        n_toys, n_trials = (399, 200) if name == "Student" else (999, 400)
        null = SharedNull(name, n, truth.rvs(3000, random_state=SEED), n_toys)
        own, peer = null.power(truth.rvs((n_trials, n), random_state=SEED + 1))
        print(f"{name}, n = {n}, on {truth.dist.name}{truth.args}: {own:.0%} against {peer:.0%} in {n_trials} trials")


def bumps(n_trials=100):
    """The signal that is found in half of the trials, by interpolation."""
    for n, place, width in BUMPS:
        rng = np.random.default_rng(SEED)
        null = SharedNull("normal", n, rng.normal(size=3000))
        counts = np.round(np.sqrt(n) * np.geomspace(0.25, 1.6, 7)).astype(int)
        sets = (
            np.hstack([rng.normal(size=(n_trials, n - k)), rng.normal(place, width, (n_trials, k))]) for k in counts
        )
        own, peer = (np.interp(0.5, np.maximum.accumulate(p), counts) for p in np.array([*map(null.power, sets)]).T)
        print(f"n = {n}, width {width} at {place}: {own:.1f} against {peer:.1f} events, {own / peer:.2f}")


def speed(n_toys=99):
    for name, (truth, known) in NULLS.items():
        for n in (100, 1000):
            x, start = truth.rvs(n, random_state=SEED), time.process_time()
            uqgof.goodness_of_fit(truth.dist, x, fit=True, known_params=known, n_toys=n_toys, n_jobs=1)
            middle = time.process_time()
            stats.goodness_of_fit(truth.dist, x, known_params=known, n_mc_samples=n_toys, rng=0)
            print(f"{name}, n = {n}: {middle - start:.3f} s against {time.process_time() - middle:.3f} s")


def columns(n=300, n_trials=40, n_toys=19):
    """A Gaussian in three columns, on its own events, on Student's with 8 degrees of freedom, and with a bump."""
    rng, options = np.random.default_rng(SEED), {"fit": True, "n_toys": n_toys, "n_jobs": 1}
    cases = {
        "normal": lambda: rng.normal(size=(n, 3)),
        "Student": lambda: stats.multivariate_t(np.zeros(3), df=8).rvs(n, random_state=rng),
        "bump": lambda: np.vstack([rng.normal(size=(n - 15, 3)), rng.normal(0.8, 0.15, (15, 3))]),
    }
    for name, draw in cases.items():
        count = n_trials if name == "normal" else n_trials // 4
        tests = (uqgof.goodness_of_fit(uqgof.GaussianMixture(1), draw(), seed=i, **options) for i in range(count))
        print(f"{name}: {sum(each.pvalue <= ALPHA for each in tests)} of {count}; {time.process_time():.0f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)  # from SciPy's fits
    for study in sys.argv[1:] or ("rates", "rounded", "smooth", "bumps", "speed", "columns"):
        globals()[study]()
