"""A target that lies in the span of fixed members, where the weights' uncertainty is all there is.

python experiments/flows_span.py [N_JOBS]
"""

import sys

import numpy as np
import torch
from scipy import stats
from torch.distributions import MultivariateNormal

import uqgof

N_TRAIN, N_FITS = 2000, 500
MEANS = np.array([[0, 0], [1.5, 0], [0, 1.5], [-1, -1], [0, 0]])
WIDTHS = np.array([1.5, 1, 0.8, 1, 0.7])
WEIGHTS = np.array([0.55, 0.2, 0.15, 0.15, -0.05])


def target(n, seed):
    """By rejection, in NumPy and SciPy alone."""
    rng, positive, size = np.random.default_rng(seed), WEIGHTS.clip(0), 2 * n + 100
    owners = rng.choice(len(WEIGHTS), size, p=positive / positive.sum())
    events = rng.normal(MEANS[owners], WIDTHS[owners, None])
    densities = stats.norm.pdf(events[:, None], MEANS, WIDTHS[:, None]).prod(2)
    return events[rng.random(size) * (densities @ positive) < densities @ WEIGHTS][:n]


def bump(n, seed):
    return np.random.default_rng(seed).normal((1, 1), 0.3, (n, 2))


def ensemble():
    pairs = zip(torch.from_numpy(MEANS), WIDTHS, strict=True)
    members = [MultivariateNormal(mean, width**2 * torch.eye(2).double()) for mean, width in pairs]
    return uqgof.FlowEnsemble(members=members, device="cpu")


def weight_errors(n_fits):
    """Each fit's û − u, and its covariance."""
    fits = [ensemble().fit(target(N_TRAIN, seed)) for seed in range(n_fits)]
    errors = np.array([fit.weights.numpy() - WEIGHTS for fit in fits])[:, :-1]
    return errors, np.array([fit.parameter_covariance().numpy() for fit in fits])


if __name__ == "__main__":
    torch.set_num_threads(1)
    errors, covariances = weight_errors(N_FITS)
    print("Spread over stated error:", np.sqrt(errors.var(0) / covariances.mean(0).diagonal()).round(3))
    distances = np.einsum("ni,nij,nj->n", errors, np.linalg.inv(covariances), errors)
    covered = [np.mean(distances < stats.chi2.ppf(level, 4)).round(3) for level in (0.683, 0.95)]
    print(f"Mean χ² {distances.mean():.2f} for 4 weights; the 68% and 95% regions cover", *covered, flush=True)

    study = {"n_train": N_TRAIN, "n_datasets": 1, "n_toys": 2, "kernels": uqgof.Kernels(100), "reference_size": 2**13}
    study["n_jobs"] = int(sys.argv[1]) if sys.argv[1:] else -1
    sizes = [N_TRAIN // 10, N_TRAIN, 10 * N_TRAIN]
    closure = uqgof.closure(target, ensemble(), n_test=sizes, calibrations="gaussian", n_fits=N_FITS, **study)
    print(closure)
    for n_test in sizes:
        found = closure.outcomes("gaussian", n_test)
        pvalue = stats.ks_2samp(found.observed.ravel(), found.toys.ravel()).pvalue
        print(f"{n_test:,} events: t follows its null, and so p is uniform, with KS p = {pvalue:.2f}", flush=True)
    study |= {"n_test": sizes[-1], "n_fits": 50}
    print(uqgof.closure(target, ensemble(), calibrations="point", **study))
    print(uqgof.power(target, bump, ensemble(), shares=[0.01, 0.02], **study))
