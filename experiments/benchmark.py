"""Speed against the paper's recipe, other mixture libraries and the machine itself, in processor seconds on one thread.

    python experiments/benchmark.py toys --dimension 2
    python experiments/benchmark.py toys --dimension 4 --jets qcd.parquet

Each takes 10 to 15 minutes, nearly all of them in the recipe. The parts `fits`, `rates` and `threads` take the same
arguments, and `fits` needs the package torchgmm. `sized` and `paper_size` need only the jets. The latter measures
memory, and so is a run of its own, as is

    python experiments/benchmark.py large --dimension 4 --events 1e7
"""

import argparse
import math
import os
import resource
import time
from functools import partial
from itertools import count, islice, product
from unittest import mock

import numpy as np
import paper_recipe
import torch
from threadpoolctl import threadpool_limits

import uqgof
from uqgof.engine.calibrations import Experiment, bootstrap_toy
from uqgof.engine.computed.allowance import RefitToy
from uqgof.engine.computed.prediction import Prediction
from uqgof.models.mixture.components import monomials
from uqgof.models.mixture.em import Monomials
from uqgof.models.mixture.fitting import Fitting
from uqgof.numerics.blocks import weighted_covariance

SEEDS = (4, 5, 6)
K = 64
JET_COLUMNS = ["log_mass", "tau21", "ptd", "log_mult"]
RATE_PASSES = 30


def timed(function, *arguments):
    start = time.process_time()
    value = function(*arguments)
    return time.process_time() - start, value


def quickest(function, *arguments, repeats=5):
    return min(timed(function, *arguments)[0] for _ in range(repeats))


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def standardised_jets(path, n):
    jets = uqgof.read_events(path, JET_COLUMNS).to_numpy()[:n]
    return (jets - jets.mean(0)) / jets.std(0)


def case(options):
    """The events and the kernels' width."""
    if options.dimension == 2:
        return uqgof.datasets.toy2d(100_000, seed=2027), 0.4
    return standardised_jets(options.jets, 30_000), 1.0


def fit(events, seed):
    return uqgof.GaussianMixture(K, seed=seed, device="cpu").fit(events)


def our_toys(model, width):
    """For each statistic, the function from a number to that toy."""
    n, kernels = model.n_train, uqgof.Kernels(width=width)
    default = uqgof.GoodnessOfFit(model, calibration="computed").settings
    makers = {"default (computed)": (RefitToy.of(Prediction(model, default, n)), default)}
    for name, cut in {"SIGMA paper's": None, "SIGMA paper's, with its cut": 0.008}.items():
        makers[name] = bootstrap_toy, uqgof.GoodnessOfFit(model, kernels=kernels, lambda_max=cut).settings
    return {name: partial(make, Experiment(model, settings, (n,), 0)) for name, (make, settings) in makers.items()}


def toys(options):
    """The baseline's best toy against the mean of ours, which run in between."""
    events, width = case(options)
    model = fit(events, 0)
    truth = paper_recipe.Mixture(model.weights.numpy(), model.means.numpy(), model.covariances.numpy())
    makers, slow, numbers = our_toys(model, width), [], count()
    fast, refits = {name: [] for name in makers}, dict.fromkeys(makers, 0)
    for seed in SEEDS:
        if not options.without_baseline:
            slow.append(timed(paper_recipe.bootstrap_toy, truth, len(events), width, seed)[0])
            print(f"{options.dimension}-D baseline: {slow[-1]:.0f} s", flush=True)
        for number, (name, make) in product(islice(numbers, options.toys), makers.items()):
            with mock.patch.object(model, "cold_refit", wraps=model.cold_refit) as refit:
                fast[name].append(timed(make, number)[0])
            refits[name] += refit.call_count
    for name, times in fast.items():
        line = f"{options.dimension}-D, {name}: {len(times)} toys, {refits[name]} refits, {np.mean(times):.2f} s each"
        print(f"{line}; best baseline {min(slow):.0f} s, ratio {min(slow) / np.mean(times):.0f}" if slow else line)


def fits(options):
    from mixture_peers import PEERS, race

    events, _ = case(options)
    fit(events[:2000], 0)  # no library's import is timed
    for seed in SEEDS:
        fast, model = timed(fit, events, seed)
        target = float(model.log_prob(events).mean())
        print(f"{options.dimension}-D fit: uqgof reaches {target:.5f} in {fast:.2f} s")
        for peer, function in PEERS.items():
            seconds, reached = race(function, events, K, seed, target, options.patience)
            spent = f"{seconds:.1f} s" if seconds else f"not within {options.patience:.0f} s"
            print(
                f"    {peer}: {spent}, at {reached:.5f}; ratio {(seconds or options.patience) / fast:.0f}", flush=True
            )


def rates(options):
    """The least time that the products and the exponentials alone would take at the machine's rates, and ours."""
    square, exponents = torch.randn(2048, 2048), -torch.rand(2**16)
    flops = 2 * 2048**3 / quickest(torch.mm, square, square)
    exps = len(exponents) / quickest(exponents.exp2, repeats=500)
    print(f"single precision: {flops / 1e9:.0f} GFLOP/s in a large product, {exps / 1e9:.1f} G exp2/s")
    events, _ = case(options)
    model, weights = fit(events, 0), torch.full((1, len(events)), 1 / len(events))
    q = monomials(model.training_sample.standardize(torch.tensor(events))).float()
    em = Fitting(model, torch.tensor(events), None).ascent(K).em._replace(tol=-math.inf, max_passes=RATE_PASSES)
    ours = quickest(em.climb, model._components()[None], Monomials(q[None], weights)) / RATE_PASSES
    floor = K * len(events) * (4 * len(q) / flops + 1 / exps)
    print(f"{options.dimension}-D EM pass, M step included: {1e3 * ours:.1f} ms, {ours / floor:.1f} times the floor")
    reference = model.reference(2**15, 0)
    table = model.score_table(reference.events)
    ours = quickest(weighted_covariance, lambda rows: table.rows(rows).float(), reference.weights)
    floor = len(reference.events) * model.n_parameters**2 / flops  # one triangle
    print(f"{options.dimension}-D Fisher matrix: {1e3 * ours:.0f} ms, {ours / floor:.1f} times the floor")


def threads(options):
    """A fit and its statistic, by the clock, where torch is set to more threads than there are cores."""
    events, _ = case(options)
    for n_threads in (1, 4 * os.cpu_count()) * 3:
        torch.set_num_threads(n_threads)
        start = time.perf_counter()
        model = uqgof.GaussianMixture(16, device="cpu").fit(events[::2])
        uqgof.GoodnessOfFit(model).statistic(events[1::2])
        print(f"{n_threads} threads: {time.perf_counter() - start:.2f} s")


def sized(options):
    """The fit of `validate`, with its choice of K, on 20,000 jets; and its likelihood on 50,000 others."""
    jets = uqgof.read_events(options.jets, ["log_mass", "tau21", "tau32", "log_mult"])
    uqgof.GaussianMixture(device="cpu").tuned_for(jets[:500], 500)
    for train in (jets[start : start + 20_000] for start in range(0, 80_000, 20_000)):
        seconds, model = timed(lambda x: uqgof.GaussianMixture(device="cpu").tuned_for(x, len(x)).fit(x), train)
        held_out = model.log_prob(jets[-50_000:]).clamp(min=-30).mean()
        print(f"K = {model.n_components}: {seconds:.2f} s, held-out log-likelihood {held_out:.4f}")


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
    parts = {part.__name__: part for part in (toys, fits, rates, threads, sized, paper_size, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", help=", ".join(parts))
    parser.add_argument("--jets", help=f"a table of 200,000 or more jets with the columns {JET_COLUMNS}")
    parser.add_argument("--dimension", type=int, default=2)
    parser.add_argument("--events", type=float, default=1e7)
    parser.add_argument("--toys", type=int, default=8, help="of each statistic, for each toy of the baseline")
    parser.add_argument("--without-baseline", action="store_true")
    parser.add_argument("--patience", type=float, default=150, help="the most seconds for another library's fit")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for part in options.parts:
            parts[part](options)
