"""The way to a mixture's optimum: the best of several cheap starts, then EM on ever finer versions of the events."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from uqgof.models.mixture.components import Components, monomials
from uqgof.models.mixture.em import EM, Fit, Sample
from uqgof.numerics import kmeans

START_EVENTS = 4096
START_PASSES = 40
CELLS_PER_AXIS = {1: [1024], 2: [96, 48]}  # in more dimensions, cells small enough to be harmless hold one event each


class Ascent(NamedTuple):
    """One fit, with all its random choices made."""

    em: EM
    start: Components
    cells: Sample | None
    events: Sample

    @classmethod
    def prepared(cls, em: EM, events: Tensor, weights: Tensor, k: int, n_starts: int) -> Self:
        everything = Sample(monomials(events)[None], weights[None])
        if k == 1:
            return cls(em, em.maximization((everything.q @ weights)[None]), None, everything)
        order = kmeans.shuffled(len(events), events.device)
        few = events[order[: max(START_EVENTS, 20 * k)]]
        merged = (merge_neighbours(events, everything, each) for each in CELLS_PER_AXIS.get(events.shape[1], ()))
        cells = next(filter(None, merged), None)
        starts = Components.joined([clusters(em, few, k) for _ in range(n_starts)])
        if n_starts > 1:
            some = order[: 4 * START_EVENTS]
            arena = cells or Sample(everything.q[..., some], (weights[some] / weights[some].sum())[None])
            trials = em._replace(max_passes=START_PASSES).climb(starts, arena)
            starts = trials.components[trials.log_likelihood.argmax(0, keepdim=True)]
        return cls(em, starts, cells, everything)


def climb_together(ascents: Sequence[Ascent]) -> Fit:
    """Fits of one size and tolerance, as one batch."""
    ems, starts, cells, events = zip(*ascents, strict=True)
    em = ems[0]._replace(floor=torch.cat([e.floor for e in ems]), n_events=torch.cat([e.n_events for e in ems]))
    start = Components.joined(starts)
    if start.frames.shape[1] == 1:  # the start is the optimum
        likelihood = Sample.joined(events).expectation(start)[0]
        return Fit(start, likelihood, likelihood.isfinite())
    if any(cells):
        start = em.climb(start, Sample.joined([each.cells or each.events for each in ascents])).components
    sample = Sample.joined(events)
    return em.sharpen(em.climb(start, sample), sample)


def clusters(em: EM, events: Tensor, k: int) -> Components:
    """By k-means, widened so that none begins as a spike."""
    centers = kmeans.lloyd(events, kmeans.spread_out(events, k, trials=5), steps=2)
    owner = kmeans.nearest(events, centers)
    moments = monomials(centers).T.index_put((owner,), monomials(events).T, accumulate=True)
    typical_variance = (events - centers[owner]).square().mean(1).median()
    return em.maximization((moments / moments[:, 0].sum())[None], extra_variance=typical_variance / 2)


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
    sums = sample.q.new_zeros(len(cells), sample.q.shape[1])  # on a GPU, `index_add_` would sum in a random order
    sums = sums.index_put_((owner,), (sample.q[0] * sample.weights).T, accumulate=True).T.contiguous()
    return Sample((sums / sums[0])[None], sums[:1])
