"""How often a propagated 68% interval holds the 2-D toy's truth, over fits to 20,000 events.

python experiments/intervals.py [fits]
"""

import sys

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

import uqgof

METHODS = ("bootstrap", "gaussian")
SKEWED = stats.skewnorm(8, 1, 0.75)
TRUTH = {"mean of x1": -0.5, "mean of x2": SKEWED.mean(), "x2 > 2.5": SKEWED.sf(2.5), "x2 > 3": SKEWED.sf(3)}


def quantities(x):
    return np.column_stack([x, x[:, 1] > 2.5, x[:, 1] > 3])


def pulls(index):
    model = uqgof.GaussianMixture(seed=index).fit(uqgof.datasets.toy2d(20_000, index))
    found = (uqgof.propagate(model, quantities, method=method, n_toys=20, seed=index) for method in METHODS)
    return [(estimate.value - list(TRUTH.values())) / estimate.error for estimate in found]


if __name__ == "__main__":
    n_fits = int(sys.argv[1]) if sys.argv[1:] else 200
    by_method = np.array(Parallel(-1)(delayed(pulls)(index) for index in range(n_fits))).transpose(1, 2, 0)
    for method, by_quantity in zip(METHODS, by_method, strict=True):
        for name, pull in zip(TRUTH, by_quantity, strict=True):
            covered = np.mean(abs(pull) < 1)
            print(f"{method:10}{name:11} covered in {covered:.1%}; pull {pull.mean():+.2f} ± {pull.std():.2f}")
