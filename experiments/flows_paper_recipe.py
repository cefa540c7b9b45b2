"""One flow for the 2-D toy, trained as in the paper's Appendix B with plain nflows: the baseline for speed.

python experiments/flows_paper_recipe.py [SEED]
"""

import copy
import math
import sys
import time

import numpy as np
import torch
from nflows import distributions, flows, transforms
from scipy import stats

from uqgof.datasets import toy2d

TRAIN, HELD_OUT = toy2d(100_000, seed=2027), toy2d(200_000, seed=2028)


def shortfall(log_prob):
    """How far the mean log-likelihood of the held-out events falls below that of the true density, in nats."""
    first, second = HELD_OUT.T
    two_peaks = np.logaddexp(stats.norm.logpdf(first, -0.7, 0.12), stats.norm.logpdf(first, -0.3, 0.12)) - math.log(2)
    return (two_peaks + stats.skewnorm.logpdf(second, 8, 1, 0.75)).mean() - np.asarray(log_prob, float).mean(0)


def network(events):
    """The paper does not give its splines' bound. This one covers the standardised events."""
    mean, deviation = events.mean(0), events.std(0)
    bound = math.ceil(((events - mean) / deviation).abs().max())
    layers = [transforms.PointwiseAffineTransform(-mean / deviation, 1 / deviation)]
    for _ in range(4):
        spline = transforms.MaskedPiecewiseRationalQuadraticAutoregressiveTransform(
            2, 64, num_bins=8, num_blocks=4, tails="linear", tail_bound=bound, dropout_probability=0.2
        )
        layers += [spline, transforms.ReversePermutation(2)]
    return flows.Flow(transforms.CompositeTransform(layers), distributions.StandardNormal([2]))


def train(events):
    replica = events[torch.randint(len(events), (len(events),))]
    validation, training = replica.tensor_split([len(replica) // 5])
    flow = network(events)
    optimizer = torch.optim.Adam(flow.parameters(), 1e-5)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000, 1e-6)
    best_loss, best_epoch, best = math.inf, 0, flow
    for epoch in range(1000):
        flow.train()
        for batch in training[torch.randperm(len(training))].split(512):
            optimizer.zero_grad()
            (-flow.log_prob(batch).mean()).backward()
            optimizer.step()
        schedule.step()
        with torch.no_grad():
            loss = -torch.cat([flow.eval().log_prob(batch) for batch in validation.split(2048)]).mean().item()
        print(f"epoch {epoch + 1}: validation loss {loss:.5f}", file=sys.stderr, flush=True)
        if loss < best_loss:
            best_loss, best_epoch, best = loss, epoch, copy.deepcopy(flow)
        elif epoch - best_epoch == 10:
            break
    return best, epoch + 1


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(int(sys.argv[1]) if sys.argv[1:] else 0)
    start = time.process_time()
    flow, epochs = train(torch.from_numpy(TRAIN).float())
    seconds = time.process_time() - start
    with torch.no_grad():
        log_prob = torch.cat([flow.log_prob(batch) for batch in torch.from_numpy(HELD_OUT).float().split(2048)])
    print(f"The paper's recipe: {epochs} epochs, {seconds:.0f} s, {shortfall(log_prob):.4f} nats below the truth")
