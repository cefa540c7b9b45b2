"""Speed against the paper's recipe, other mixture libraries and the machine itself, all on one thread.

    python experiments/benchmark.py [toys] [fits] [rates] [--jets qcd.parquet]
    python experiments/benchmark.py paper_size --jets qcd.parquet
    python experiments/benchmark.py large --dimension 4 --events 1e7

The first takes 20 minutes, nearly all of them in the others' code; `fits` needs the packages torchgmm and pomegranate.
The other two measure memory, so each is a run of its own.
"""

import argparse
import resource
import time

import numpy as np
import paper_recipe
import torch
from threadpoolctl import threadpool_limits

import uqgof
from uqgof.engine.calibrations import Experiment, bootstrap_toy
from uqgof.models.mixture.components import monomials
from uqgof.models.mixture.em import Monomials
from uqgof.numerics.blocks import weighted_covariance

SEEDS = (4, 5)
OUR_TOYS = 5  # for each of the baseline's
K = 64
JET_COLUMNS = ["log_mass", "tau21", "ptd", "log_mult"]
MOST_PEER_SECONDS = 150


def timed(function, *arguments):
    start = time.perf_counter()
    value = function(*arguments)
    return time.perf_counter() - start, value


def quickest(function, *arguments, repeats=5):
    return min(timed(function, *arguments)[0] for _ in range(repeats))


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def standardised_jets(path, n):
    jets = uqgof.read_events(path, JET_COLUMNS).to_numpy()[:n]
    return (jets - jets.mean(0)) / jets.std(0)


def cases(options):
    """The name, the events and the kernels' width."""
    yield "2-D", uqgof.datasets.toy2d(100_000, seed=2027), 0.4
    if options.jets:
        yield "4-D", standardised_jets(options.jets, 30_000), 1.0


def fit(events, seed):
    return uqgof.GaussianMixture(K, seed=seed, device="cpu").fit(events)


def toys(options):
    for name, events, width in cases(options):
        model = fit(events, 0)
        truth = paper_recipe.Mixture(model.weights.numpy(), model.means.numpy(), model.covariances.numpy())
        settings = uqgof.GoodnessOfFit(model, kernels=uqgof.Kernels(width=width)).settings
        for seed in SEEDS:
            slow, _ = timed(paper_recipe.bootstrap_toy, truth, len(events), width, seed)
            experiment = Experiment(model, settings, (len(events),), seed)
            fast = [timed(bootstrap_toy, experiment, number)[0] for number in range(OUR_TOYS)]
            print(f"{name} toy: {slow:.0f} s / mean of {np.round(fast, 2)} s = {slow / np.mean(fast):.0f}", flush=True)


def fits(options):
    from mixture_peers import PEERS, race

    for name, events, _ in cases(options):
        fit(events[:2000], 0)  # no library's import is timed
        for seed in SEEDS:
            fast, model = timed(fit, events, seed)
            target, best = float(model.log_prob(events).mean()), MOST_PEER_SECONDS
            print(f"{name} fit: uqgof reaches {target:.5f} in {fast:.2f} s")
            for peer, function in PEERS.items():
                seconds, reached = race(function, events, K, seed, target, best)
                spent = f"{seconds:.1f} s" if seconds else f"not within {best:.1f} s"
                print(f"    {peer}: {spent}, at {reached:.5f}; ratio {(seconds or best) / fast:.0f}", flush=True)
                best = seconds or best


def rates(options):
    """The least time that the products and the exponentials alone would take at the machine's rates, and ours."""
    square, exponents = torch.randn(2048, 2048), -torch.rand(2**16)
    flops = 2 * 2048**3 / quickest(torch.mm, square, square)
    exps = len(exponents) / quickest(exponents.exp2, repeats=500)
    print(f"single precision: {flops / 1e9:.0f} GFLOP/s in a large product, {exps / 1e9:.1f} G exp2/s")
    for name, events, _ in cases(options):
        model = fit(events, 0)
        q = monomials(model.training_sample.standardize(torch.tensor(events))).float()
        sample, components = Monomials(q[None], torch.ones(1, len(events))), model._components()[None]
        floor, ours = K * len(events) * (4 * len(q) / flops + 1 / exps), quickest(sample.expectation, components)
        print(f"{name} EM pass: {1e3 * ours:.1f} ms, {ours / floor:.1f} times the floor")
        reference = model.reference(2**15, 0)
        table = model.score_table(reference.events)
        ours = quickest(weighted_covariance, lambda rows, table=table: table.rows(rows).float(), reference.weights)
        floor = len(reference.events) * model.n_parameters**2 / flops  # one triangle
        print(f"{name} Fisher matrix: {1e3 * ours:.0f} ms, {ours / floor:.1f} times the floor")


def paper_size(options):
    """The observed statistic and one bootstrap toy at K = 256, with 100,000 + 100,000 events."""
    train, data = np.split(standardised_jets(options.jets, 200_000), 2)
    model = uqgof.GaussianMixture(256, device="cpu")
    seconds, _ = timed(lambda: uqgof.goodness_of_fit(model.fit(train), data, n_toys=1, n_jobs=1))
    print(f"K = 256: {seconds:.0f} s, peak memory {peak_gigabytes():.2f} GB")


def large(options):
    """The same for many test events of two overlapping Gaussians, against a fit of K = 16 to 100,000."""
    events = np.random.default_rng(0).standard_normal((int(options.events) + 100_000, options.dimension))
    events[::2] += 1.5
    before, model = peak_gigabytes(), uqgof.GaussianMixture(16, device="cpu").fit(events[:100_000])
    seconds, _ = timed(lambda: uqgof.goodness_of_fit(model, events[100_000:], n_toys=1, n_jobs=1))
    print(f"{options.events:,.0f} events: {seconds:.1f} s, {peak_gigabytes() - before:.2f} GB beyond the data")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (toys, fits, rates, paper_size, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["toys", "fits", "rates"], help=", ".join(parts))
    parser.add_argument("--jets", help=f"a table of 200,000 or more jets with the columns {JET_COLUMNS}")
    parser.add_argument("--dimension", type=int, default=2)
    parser.add_argument("--events", type=float, default=1e7)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for part in options.parts:
            parts[part](options)
