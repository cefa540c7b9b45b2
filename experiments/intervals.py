"""How often a propagated 68% interval holds the 2-D example's truth, over fits to 20,000 events.

python experiments/intervals.py [tuned|aic] [fits]

"tuned" is the model of `uqgof fit` and `validate`, and "aic" that of `GaussianMixture().fit`.
"""

import sys

import numpy as np
from joblib import Parallel, delayed
from scipy import optimize, stats

import uqgof
from uqgof.studies.bands import METHODS, Propagation
from uqgof.studies.propagation import estimates

N_TRAIN, N_REFITS = 20_000, 12
SKEWED, TAIL = stats.skewnorm(8, 1, 0.75), 10 / N_TRAIN
PEAKS = stats.norm([-0.7, -0.3], 0.12)
EDGE = optimize.brentq(lambda x: PEAKS.sf(x).mean() - TAIL, -1, 1)
LAST, NEXT, FIRST = SKEWED.isf(TAIL), SKEWED.isf(2 * TAIL), SKEWED.ppf(TAIL)
GROUPS = {  # pairs of a function and its true mean
    "the means": [(lambda x: x[:, 0], -0.5), (lambda x: x[:, 1], SKEWED.mean())],
    "bins in the bulk": [
        (lambda x: abs(x[:, 0] + 0.7) < 0.1, (PEAKS.cdf(-0.6) - PEAKS.cdf(-0.8)).mean()),
        (lambda x: abs(x[:, 1] - 1.5) < 0.2, SKEWED.cdf(1.7) - SKEWED.cdf(1.3)),
    ],
    "x2 > 2.5 and x2 > 3": [(lambda x: x[:, 1] > 2.5, SKEWED.sf(2.5)), (lambda x: x[:, 1] > 3, SKEWED.sf(3))],
    "the outermost 10 events": [
        (lambda x: x[:, 1] > LAST, TAIL),
        (lambda x: x[:, 1] < FIRST, TAIL),
        (lambda x: x[:, 0] > EDGE, TAIL),
    ],
    "the next 10 events": [(lambda x: (x[:, 1] > NEXT) & (x[:, 1] <= LAST), TAIL)],
}
FUNCTIONS, TRUTH = zip(*(each for group in GROUPS.values() for each in group), strict=True)


def quantities(x):
    return np.column_stack([each(x) for each in FUNCTIONS])


def pulls(kind, seed):
    train, model = uqgof.datasets.toy2d(N_TRAIN, seed), uqgof.GaussianMixture(seed=seed)
    model = (model.tuned_for(train, N_TRAIN) if kind == "tuned" else model).fit(train)
    ways = [Propagation(method, N_REFITS, seed, n_jobs=1) for method in METHODS]
    return [(each.value - TRUTH) / each.error for each in estimates(model, quantities, ways)]


if __name__ == "__main__":
    kind, n_fits = sys.argv[1] if sys.argv[1:] else "tuned", int(sys.argv[2]) if sys.argv[2:] else 100
    found = np.array(Parallel(-1)(delayed(pulls)(kind, 1000 + index) for index in range(n_fits)))
    ends = np.cumsum([*map(len, GROUPS.values())])[:-1]
    for method, by_fit in zip(METHODS, found.transpose(1, 0, 2), strict=True):
        for name, group in zip(GROUPS, np.split(abs(by_fit) < 1, ends, axis=1), strict=True):
            error, each = stats.sem(group.mean(1)), group.mean(0).round(2)
            print(f"{method:10}{name:25} {group.mean():.1%} ± {error:.1%}; each {each}")
