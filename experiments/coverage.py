"""How often a propagated 68% interval holds the 2-D toy's truth, over fits to 20,000 events.

python experiments/coverage.py [gaussian|bootstrap] [K] [fits]
"""

import sys

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

import uqgof

SKEWED = stats.skewnorm(8, 1, 0.75)
TRUTH = {"mean of x1": -0.5, "mean of x2": SKEWED.mean(), "x2 > 2.5": SKEWED.sf(2.5), "x2 > 3": SKEWED.sf(3)}


def quantities(x):
    return np.column_stack([x, x[:, 1] > 2.5, x[:, 1] > 3])


def pulls(index, method, k):
    model = uqgof.GaussianMixture(k, seed=index).fit(uqgof.datasets.toy2d(20_000, index))
    estimate = uqgof.propagate(model, quantities, method=method, n_toys=20, seed=index)
    return (estimate.value - list(TRUTH.values())) / estimate.error


def main(method="gaussian", k="auto", n_fits=200):
    k = k if k == "auto" else int(k)
    found = np.array(Parallel(-1)(delayed(pulls)(index, method, k) for index in range(int(n_fits))))
    for name, pull in zip(TRUTH, found.T, strict=True):
        print(f"{name:11} covered in {np.mean(abs(pull) < 1):.1%}; pull {pull.mean():+.2f}, spread {pull.std():.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
