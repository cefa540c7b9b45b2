"""What the benchmark leaves out: samples that do not differ, the closure test's own rate, and large mixed samples.

python experiments/reweighting/checks.py flat
python experiments/reweighting/checks.py closure
python experiments/reweighting/checks.py large N COPIES_OF_THE_SIX_COLUMNS
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
import torch
from distortions import DEVELOPMENT, draw

import uqgof
from uqgof.two_sample.reweighting import result


def ntuple(rng, n):
    """A count, a flag, an angle, a cut, a spike at 0, and -999 where there is no second jet."""
    n_jets = 1 + rng.poisson(1.2, n)
    columns = {
        "n_jets": n_jets,
        "is_tagged": rng.random(n) < 0.1 + 0.05 * n_jets,
        "phi": rng.vonmises(3.0, 0.5, n),
        "pt1": 30 + rng.exponential(20 + 10 * n_jets),
        "pt2": np.where(n_jets > 1, 20 + rng.exponential(15, n), -999.0),
        "isolation": np.where(rng.random(n) < 0.6, 0.0, rng.exponential(2, n)),
    }
    return pd.DataFrame(columns)


def log_weight(events):
    rates = 0.2 * events.is_tagged + 0.3 * (events.pt2 < 0) - 0.3 * (events.isolation == 0)
    shapes = 0.3 * np.tanh((events.pt1 - 70) / 50) * (events.n_jets > 2) + 0.2 * np.cos(events.phi)
    return (rates + shapes).to_numpy(float)


def flat(trials=100, n=3000):
    rng = np.random.default_rng(0)
    spreads = np.array([np.log(uqgof.reweight(ntuple(rng, n), ntuple(rng, n)).weights).std() for _ in range(trials)])
    print(f"median spread {np.median(spreads):.4f}; above 0.01 in {(spreads > 0.01).sum()}; most {spreads.max():.3f}")


def closure(rounds=2, n=8000):
    result.MIN_PVALUE = 0.003  # to save time
    rng, pvalues = np.random.default_rng(0), []
    for distortion in [*DEVELOPMENT.values()] * rounds:
        reweighter = uqgof.reweight(*draw(distortion, n, rng)[:2])
        pvalues.append([reweighter.closure.pvalue, reweighter.before.pvalue])
    for level in (0.01, 0.05):
        print(f"of {len(pvalues)}, p ≤ {level} with and without the weights:", (np.array(pvalues) <= level).sum(0))


def large(n, copies):
    rng = np.random.default_rng(0)
    pool = ntuple(rng, 3 * n)
    first = ntuple(rng, n), pool[rng.random(3 * n) < np.exp(log_weight(pool) - 0.8)][:n].reset_index(drop=True)
    train, data = (
        pd.concat([each, *(ntuple(rng, n).add_suffix(f"_{k}") for k in range(1, copies))], axis=1) for each in first
    )
    start = time.process_time()
    reweighter = uqgof.reweight(train, data)
    fitted, error = time.process_time(), np.std(np.log(reweighter.weights) - log_weight(train))
    print(reweighter)
    print(f"error {error:.4f} of {log_weight(train).std():.2f}; fit {fitted - start:.1f} s", end="; ")
    print(f"closure {time.process_time() - fitted:.1f} s; {resource.getrusage(0).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    torch.set_num_threads(1)
    uqgof.reweight(*np.random.default_rng(0).normal(size=(2, 100, 2)))  # imports are not timed
    {"flat": flat, "closure": closure, "large": large}[sys.argv[1]](*map(int, sys.argv[2:]))
