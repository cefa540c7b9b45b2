"""The time and the held-out likelihood of the default flows, trained together and one after another.

    python experiments/flows_speed.py [cpu|cuda] [MEMBERS TRAINED ALONE]

On the CPU it takes one thread. The baseline is `flows_paper_recipe.py`, on the same events.
"""

import sys
import time

import numpy as np
import torch
from flows_paper_recipe import HELD_OUT, TRAIN, shortfall

import uqgof

device, n_alone = sys.argv[1] if sys.argv[1:] else "cpu", int(sys.argv[2]) if sys.argv[2:] else 32
clock = time.process_time if device == "cpu" else time.perf_counter
torch.set_num_threads(1)


def timed(function, *arguments):
    start = clock()
    value = function(*arguments)
    if device != "cpu":
        torch.cuda.synchronize()
    return clock() - start, value


def fit(n_members, seed=0, events=TRAIN):
    return timed(uqgof.FlowEnsemble(n_members, seed=seed, device=device).fit, events)


fit(2, events=TRAIN[:100])  # the imports
seconds, model = fit(32)
members = shortfall(model.member_log_prob(HELD_OUT).cpu())
print(f"32 together: {seconds:.1f} s, or {seconds / 32:.2f} s each")
print(f"  nats below the truth: median {np.median(members):.4f}, worst {members.max():.4f}")
log_prob = model.log_prob(HELD_OUT).cpu().numpy()
print(f"  the ensemble: {shortfall(log_prob):.4f}, with g ≤ 0 at {np.isinf(log_prob).sum()} events")
print(f"  negative mass {model.negative_mass:.1g}, positive weights {model.weights.clamp(min=0).sum():.2f}")
evaluating, sampling = timed(model.log_prob, TRAIN)[0], timed(model.sample, len(TRAIN))[0]
print(f"  for each event: log_prob {1e6 * evaluating / len(TRAIN):.2f} µs, sample {1e6 * sampling / len(TRAIN):.2f} µs")
alone = np.mean([fit(1, seed)[0] for seed in range(n_alone)])
print(
    f"Alone, mean of {n_alone}: {alone:.2f} s each, so together is {32 * alone / seconds:.1f} times as fast", flush=True
)
if device != "cpu":
    print(f"512 together: {fit(512)[0]:.1f} s")
