"""Speed against the paper's recipe and scikit-learn, with both sides on one thread.

    python experiments/benchmark.py [--jets qcd.parquet]
    python experiments/benchmark.py --jets qcd.parquet --memory

The first takes 20 minutes, nearly all of them in the baseline. The second is a run of its own, as the baseline's
memory would hide ours.
"""

import argparse
import resource
import sys
import time

import numpy as np
import paper_recipe
import torch
from threadpoolctl import threadpool_limits

import uqgof
from uqgof.engine.calibrations import Experiment, bootstrap_toy

SEEDS = (1, 2, 3)
K = 64
JET_COLUMNS = ["log_mass", "tau21", "ptd", "log_mult"]


def timed(function, *arguments):
    start = time.perf_counter()
    value = function(*arguments)
    return time.perf_counter() - start, value


def standardised_jets(path, n):
    jets = uqgof.read_events(path, JET_COLUMNS).to_numpy()[:n]
    return (jets - jets.mean(0)) / jets.std(0)


def fit(events, seed):
    return uqgof.GaussianMixture(K, seed=seed, device="cpu").fit(events)


def compare_fits(events):
    for seed in SEEDS:
        slow, theirs = timed(paper_recipe.Mixture.fit, events, K, seed)
        fast, ours = timed(fit, events, seed)
        parts = [torch.from_numpy(part) for part in (theirs.weights, theirs.means, theirs.covariances)]
        density = torch.distributions.MixtureSameFamily(
            torch.distributions.Categorical(parts[0]), torch.distributions.MultivariateNormal(*parts[1:])
        )
        likelihoods = density.log_prob(torch.from_numpy(events)).mean(), ours.log_prob(events).mean()
        row("2-D fit", seed, slow, fast, "log-likelihood {:.5f} and {:.5f}".format(*likelihoods))


def compare_toys(name, events, width):
    model = fit(events, 0)
    truth = paper_recipe.Mixture(model.weights.numpy(), model.means.numpy(), model.covariances.numpy())
    for seed in SEEDS:
        slow, _ = timed(paper_recipe.bootstrap_toy, truth, len(events), width, seed)
        for rule, lambda_max in (("default", None), ("paper's cut", 0.008)):
            settings = uqgof.GoodnessOfFit(model, kernels=uqgof.Kernels(width=width), lambda_max=lambda_max).settings
            fast, _ = timed(bootstrap_toy, Experiment(model, settings, (len(events),), seed), seed)
            row(f"{name} toy, {rule}", seed, slow, fast)


def row(name, seed, slow, fast, remark=""):
    print(f"{name:22} seed {seed}: {slow:6.1f} s / {fast:4.2f} s = {slow / fast:4.0f}   {remark}", flush=True)


def papers_size(path):
    """The observed statistic and one bootstrap toy at K = 256, with 100,000 + 100,000 events."""
    train, data = np.split(standardised_jets(path, 200_000), 2)
    model = uqgof.GaussianMixture(256, device="cpu")
    seconds, _ = timed(lambda: uqgof.goodness_of_fit(model.fit(train), data, n_toys=1, n_jobs=1))
    print(f"K = 256: {seconds:.0f} s, peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jets", help=f"a table of 200,000 or more jets with the columns {JET_COLUMNS}")
    parser.add_argument("--memory", action="store_true", help="only the memory at the paper's 4-D size")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        if options.memory:
            papers_size(options.jets)
            sys.exit()
        toy = uqgof.datasets.toy2d(100_000, seed=2027)
        compare_fits(toy)
        compare_toys("2-D", toy, width=0.4)
        if options.jets:
            compare_toys("4-D", standardised_jets(options.jets, 30_000), width=1.0)
