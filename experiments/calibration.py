"""Closure, power and numerical noise under default settings.

python experiments/calibration.py [normal] [nulls] [reference] [single_fits] [gaussian_toys]
"""

import sys

import numpy as np
import paper_recipe
import torch
from joblib import Parallel, delayed
from scipy import stats

import uqgof
from uqgof.datasets import bump, toy2d

CALIBRATIONS = ("bootstrap", "gaussian", "asymptotic", "point")


def normal():
    """N(μ, σ) fitted to 1,000 events and tested on 100,000."""
    sizes = {"n_train": 1000, "n_test": 100_000, "n_fits": 200, "n_datasets": 1, "n_toys": 1}
    print(uqgof.closure(uqgof.datasets.normal, uqgof.GaussianMixture(1), calibrations=CALIBRATIONS, **sizes))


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
    for n_train, k in ((20_000, 32), (100_000, 64)):

        def one(index, n_train=n_train, k=k):
            train, data = np.split(toy2d(11 * n_train, index), [n_train])
            model = uqgof.GaussianMixture(k, seed=index).fit(train)
            a, b = (uqgof.goodness_of_fit(model, data, calibration="asymptotic", seed=seed) for seed in (0, 1))
            return abs(a.statistic - b.statistic) / a.null_distribution.std()

        moves = Parallel(-1)(delayed(one)(index) for index in range(10))
        print(f"N_train {n_train:,}, K = {k}: median {np.median(moves):.2f}, largest of 10 {max(moves):.2f}")


def single_fits():
    """Too few components, and a 1% bump, each fit with its own toys."""
    sizes = {"n_train": 20_000, "n_fits": 10, "n_datasets": 1, "pooled": False, "n_toys": 39}
    for k in (4, 32):
        print(uqgof.power(toy2d, bump, uqgof.GaussianMixture(k), shares=0.01, **sizes))


class ScikitLearnFit(uqgof.GaussianMixture):
    """The same model, with the parameters at which the paper's EM stops."""

    def _fit(self, events):
        fit = paper_recipe.Mixture.fit(events.numpy(), self.requested_components, self.seed)
        factors, (row, column) = np.linalg.cholesky(fit.covariances), np.tril_indices(events.shape[1])
        shapes = factors[:, row, column]
        shapes[:, row == column] = np.log(shapes[:, row == column])
        values = np.log(fit.weights[:-1] / fit.weights[-1]), fit.means, shapes
        self.logits, self.locations, self.shapes = (torch.nn.Parameter(torch.tensor(each)) for each in values)


def gaussian_toys():
    """Where the gaussian null stands at the paper's settings and N_test = 2 N_train, for our EM and the paper's."""
    sizes = {"n_train": 100_000, "n_test": 200_000, "n_fits": 4, "n_datasets": 8, "n_toys": 12}
    test = {"calibrations": ["gaussian", "asymptotic"], "kernels": uqgof.Kernels(width=0.4), "lambda_max": 0.008}
    for kind in (uqgof.GaussianMixture, ScikitLearnFit):
        study = uqgof.closure(toy2d, kind(64, n_starts=1, tol=1e-6, covariance_floor=1e-8), **sizes, **test)
        outcomes = study.outcomes("gaussian", 200_000)
        print(
            study,
            f"median t: observed {np.median(outcomes.observed):.0f}, toys {np.median(outcomes.toys):.0f}",
            sep="\n",
        )


if __name__ == "__main__":
    studies = {study.__name__: study for study in (normal, nulls, reference, single_fits, gaussian_toys)}
    for name in sys.argv[1:] or studies:
        studies[name]()
        sys.stdout.flush()
