"""Is a computed significance right? Against the seed, an exact tail and 10⁶ counted permutations.

python experiments/sample_test/far_tail.py [seeds] [exact] [counted]
"""

import sys

import numpy as np
from cases import DIFFERENT
from scipy import stats

import uqgof

NEAR_FIVE_SIGMA = {"bump": 2.0, "ripple": 1.4, "w_jets": 2.0, "exponential_tail": 1.6, "weighted_shift": 1.3}
SEEDS = 10


def seeds():
    for case, strength in NEAR_FIVE_SIGMA.items():
        pair = DIFFERENT[case](np.random.default_rng(1), strength)
        found = [uqgof.compare_samples(**pair, seed=seed) for seed in range(SEEDS)]
        z, error = np.transpose([(each.significance, each.significance_error) for each in found])
        print(f"{case}: Z = {z.mean():.2f}, scatter {z.std(ddof=1):.3f}, stated {error.mean():.3f}", flush=True)


def exact():
    """A flag in two samples of one size, for which the test is Fisher's, on both sides."""
    for n, in_train, in_data in [(100, 30, 55), (200, 20, 65), (200, 1, 45), (2000, 900, 1120), (50_000, 500, 720)]:
        truth = stats.norm.isf(2 * stats.hypergeom.sf(in_data - 1, 2 * n, in_train + in_data, n))
        samples = [np.random.default_rng(0).permutation(n) < each for each in (in_train, in_data)]
        z = [uqgof.compare_samples(*samples, seed=seed).significance for seed in range(SEEDS)]
        print(f"{in_train} and {in_data} of {n}: exact {truth:.2f}, found {np.mean(z):.2f} ± {np.std(z, ddof=1):.2f}")


def counted():
    rng = np.random.default_rng(0)
    train, data = rng.normal(size=(2, 150, 2))
    scattered = rng.lognormal(0, 0.7, 150)
    for weights, shift in [(None, 0.25), (None, 0.33), (scattered, 0.35), (scattered, 0.45)]:
        pair = {"train": train, "data": data + np.array([shift, 0]), "train_weight": weights}
        truth = uqgof.compare_samples(**pair, n_permutations=10**6, min_pvalue=0.5)
        z = [uqgof.compare_samples(**pair, seed=seed).significance for seed in range(SEEDS)]
        found = f"computed {np.mean(z):.2f} ± {np.std(z, ddof=1):.2f}"
        print(f"counted {truth.strength}; {found}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("seeds", "exact", "counted"):
        globals()[part]()
