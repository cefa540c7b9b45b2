"""Maximum likelihood for a Gaussian mixture of standardised events: EM with momentum, from several cheap starts."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from uqgof.models.mixture.components import Components, lower_triangle, monomials
from uqgof.numerics import kmeans

MAX_MOMENTUM = 0.97
WINDOW = 8  # passes over which the gain is averaged, as momentum makes a single one erratic
START_EVENTS = 4096
START_PASSES = 40
CELLS_PER_AXIS = {1: [1024], 2: [96, 48]}  # in more dimensions, cells small enough to be harmless hold one event each


class Sample(NamedTuple):
    q: Tensor  # (Q, N) monomials
    weights: Tensor  # (N,), summing to 1


class Fit(NamedTuple):
    components: Components
    log_likelihood: float  # per event
    converged: bool
    passes: int


@dataclass(frozen=True)
class EM:
    floor: Tensor  # (D,), added to every variance
    tol: float  # on the gain in log-likelihood per event and pass
    max_passes: int
    n_events: float  # with which light components are recognised and kept wide; infinite to leave them be

    def fit(self, events: Tensor, weights: Tensor, k: int, n_starts: int) -> Fit:
        everything = Sample(monomials(events), weights)
        if k == 1:
            return self.climb(self.maximization((everything.q @ weights)[None]), everything, self.max_passes)
        order = torch.randperm(len(events), device=events.device)
        few = order[: max(START_EVENTS, 20 * k)]
        merged = (merge_neighbours(events, everything, each) for each in CELLS_PER_AXIS.get(events.shape[1], ()))
        cells = next(filter(None, merged), None)
        starts = [self.start(events[few], k) for _ in range(n_starts)]
        best = starts[0]
        if n_starts > 1:
            some = order[: 4 * START_EVENTS]
            arena = cells or Sample(everything.q[:, some], weights[some] / weights[some].sum())
            trials = (self.climb(start, arena, START_PASSES) for start in starts)
            best = max(trials, key=lambda trial: trial.log_likelihood).components
        if cells:
            best = self.climb(best, cells, self.max_passes).components
        return self.climb(best, everything, self.max_passes)

    def start(self, events: Tensor, k: int) -> Components:
        """k-means clusters, widened so that none begins as a spike."""
        centers = kmeans.lloyd(events, kmeans.spread_out(events, k, trials=5), steps=2)
        owner = kmeans.nearest(events, centers)
        moments = monomials(centers).T.index_add(0, owner, monomials(events).T)
        typical_variance = (events - centers[owner]).square().mean(1).median()
        return self.maximization(moments / moments[:, 0].sum(), extra_variance=typical_variance / 2)

    def maximization(self, moments: Tensor, extra_variance: Tensor | float = 0.0) -> Components:
        """The M step."""
        size = len(self.floor) + 1
        row, column = lower_triangle(size, moments.device)
        matrices = moments.new_zeros(len(moments), size, size)
        matrices[:, row, column] = matrices[:, column, row] = moments / moments[:, :1]
        # A component on a handful of tail events would shrink to a spike, and leave no density for the next such
        # event. It gets a width that grows with its distance from the centre, and that is gone by 50 events.
        # The constant covers the rounding error of E[x²] − E[x]² far from the origin.
        widening = torch.exp(moments[:, :1] * self.n_events / -3) / 4 + 1e-11
        squares = matrices.diagonal(dim1=1, dim2=2)[:, 1:]
        squares += widening * (1 + squares) + self.floor + extra_variance
        return Components(moments[:, 0].log(), torch.linalg.cholesky(matrices))

    def climb(self, components: Components, sample: Sample, max_passes: int) -> Fit:
        """EM steps with Nesterov's momentum, which is dropped whenever the likelihood falls."""
        trial, streak, converged = components, 0, False
        history: deque[float] = deque(maxlen=WINDOW + 1)
        for passes in range(1, max_passes + 1):  # noqa: B007
            likelihood, moments = trial.expectation(*sample)
            if streak > 1 and not likelihood >= history[-1]:
                trial, streak = components, 0
                continue
            history.append(float(likelihood))
            previous, components = components, self.maximization(moments)
            if converged := len(history) > WINDOW and history[-1] - history[0] < WINDOW * self.tol:
                break
            trial = extrapolate(previous, components, min(streak / (streak + 3), MAX_MOMENTUM))
            streak += 1
        return Fit(components, history[-1], converged, passes)


def extrapolate(old: Components, new: Components, momentum: float) -> Components:
    """Carry on past `new`, in logarithms where a value must stay positive."""
    frames = new.frames.lerp(old.frames, -momentum)
    before, after, ahead = (each.diagonal(dim1=1, dim2=2) for each in (old.frames, new.frames, frames))
    ahead.copy_(after * (after / before) ** momentum)
    return Components(new.log_weights.lerp(old.log_weights, -momentum).log_softmax(0), frames)


def merge_neighbours(events: Tensor, sample: Sample, per_axis: int) -> Sample | None:
    """The events pooled in small cells, or None where that would save little.

    A cell keeps its events' mean monomials, so EM on cells only assumes that they share their responsibilities.
    """
    if len(events) < 2 * START_EVENTS:
        return None
    key = events.new_zeros(len(events))
    for column in events.T.contiguous():
        # Edges at quantiles resolve narrow peaks, and evenly spaced ones resolve the tails.
        quantiles = column[:: len(column) // START_EVENTS].sort().values
        index = torch.bucketize(column, quantiles[:: len(quantiles) // per_axis].contiguous())
        key = key * 2**24 + index + (column * per_axis / 6).floor().clamp(-(2**22), 2**22)
    cells, owner = key.long().unique(return_inverse=True)
    if 2 * len(cells) > len(events):
        return None
    sums = sample.q.new_zeros(len(sample.q), len(cells)).index_add_(1, owner, sample.q * sample.weights)
    return Sample(sums / sums[0], sums[0])
