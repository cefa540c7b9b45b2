"""The way to a mixture's optimum: the best of several cheap starts, then EM on ever finer versions of the events."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from uqgof.models.mixture.components import Components, monomials
from uqgof.models.mixture.em import EM, Fit, Monomials
from uqgof.numerics import kmeans
from uqgof.numerics.seeds import seeded

START_EVENTS = 4096
START_PASSES = 40
CELLS_PER_AXIS = {1: 1024, 2: 48}  # in more dimensions, cells small enough to be harmless hold one event each
SPREAD_KEPT = 0.3  # of a cell's covariance: all of it would widen the components, and with none they collapse on cells
CELL_TOLERANCE, POLISH_TOLERANCE, POLISH_WINDOW = 0.5, 3, 4  # times `tol`: the slow part is left to the cheap passes


class Ascent(NamedTuple):
    """One fit, with all its random choices made."""

    em: EM
    start: Components
    cells: Monomials | None
    events: Monomials

    @classmethod
    def prepared(cls, em: EM, events: Tensor, q: Tensor, weights: Tensor, k: int, n_starts: int) -> Self:
        everything = Monomials(q[None], weights[None])
        if k == 1:
            return cls(em, em.maximization((everything.q @ weights)[None]), None, everything)
        order = kmeans.shuffled(len(events), events.device)
        few = order[: max(START_EVENTS, 20 * k)]
        cells = None if em.pattern else merge_neighbours(events, everything, k)
        starts = Components.joined([clusters(em, events[few], q[:, few], k) for _ in range(n_starts)])
        if n_starts > 1:
            some = order[: 4 * START_EVENTS]
            arena = cells or Monomials(everything.q[..., some], (weights[some] / weights[some].sum())[None])
            trials = em._replace(max_passes=START_PASSES).climb(starts, arena)
            starts = trials.components[trials.log_likelihood.argmax(0, keepdim=True)]
        return cls(em, starts, cells, everything)


def climb_together(ascents: Sequence[Ascent]) -> Fit:
    """Fits of one size and tolerance, as one batch."""
    ems, starts, cells, events = zip(*ascents, strict=True)
    own = {name: torch.cat([getattr(each, name) for each in ems]) for name in ("floor", "n_events", "local_spreads")}
    em = ems[0]._replace(**own)
    start = Components.joined(starts)
    if start.frames.shape[1] == 1:  # the start is the optimum
        likelihood = Monomials.joined(events).expectation(start)[0]
        return Fit(start, likelihood, likelihood.isfinite())
    if any(cells):
        coarse = Monomials.joined([each.cells or each.events for each in ascents])
        start = em._replace(tol=CELL_TOLERANCE * em.tol).climb(start, coarse).components
        fits = em._replace(tol=POLISH_TOLERANCE * em.tol).climb(start, Monomials.joined(events), POLISH_WINDOW)
    else:
        fits = em.climb(start, Monomials.joined(events))
    if em.pattern or not (blurred := em.is_blurred(fits.components)).any():
        return fits
    parts = [
        Fit(fits.components[i : i + 1], fits.log_likelihood[i, None], fits.converged[i, None]) for i in range(len(ems))
    ]
    parts = [sharpened(ascent, fit) if redo else fit for ascent, fit, redo in zip(ascents, parts, blurred, strict=True)]
    components, likelihoods, converged = zip(*parts, strict=True)
    return Fit(Components.joined(components), torch.cat(likelihoods), torch.cat(converged))


def sharpened(ascent: Ascent, fit: Fit) -> Fit:
    """With local moments: onwards from a blurred fit, and anew in the units of the widths that this reveals."""
    em, events = ascent.em._replace(is_local=True), ascent.events.events[0]
    onwards = em.climb(fit.components, ascent.events)
    weights, frames = onwards.components.log_weights.exp(), onwards.components.frames
    widths = (weights[0] @ onwards.components.variances[0].log() / 2).exp()
    with seeded(0, events.device):
        few = events[kmeans.shuffled(len(events), events.device)[:START_EVENTS]] / widths
        centers = widths * kmeans.lloyd(few, kmeans.spread_out(few, frames.shape[1], trials=5), steps=2)
    frames = torch.nn.functional.pad(widths / 3, (1, 0), value=1).diag().repeat(*frames.shape[:2], 1, 1)
    frames[0, :, 1:, 0] = centers
    anew = em.climb(Components(torch.zeros_like(weights).log_softmax(1), frames), ascent.events)
    return anew if anew.log_likelihood > onwards.log_likelihood else onwards


def clusters(em: EM, events: Tensor, q: Tensor, k: int) -> Components:
    """By k-means, widened so that none begins as a spike."""
    centers = kmeans.lloyd(events, kmeans.spread_out(events, k, trials=5), steps=2)
    owner = kmeans.nearest(events, centers)
    one_each = q.mean(1).repeat(k, 1) if em.pattern else monomials(centers).T  # so that none is empty
    moments = one_each.index_put((owner,), q.T, accumulate=True)
    typical_variance = (events - centers[owner]).square().mean(1).median()
    return em.maximization((moments / moments[:, 0].sum())[None], extra_variance=typical_variance / 2).loosened()


def merge_neighbours(events: Tensor, sample: Monomials, k: int) -> Monomials | None:
    """The events pooled in cells that are small beside k components, or None where that would save little."""
    if len(events) < 2 * START_EVENTS or events.shape[1] not in CELLS_PER_AXIS:
        return None
    key, per_axis = events.new_zeros(len(events)), max(CELLS_PER_AXIS[events.shape[1]], round(6 * k**0.5))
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
    means = Monomials((sums / sums[0])[None], sums[:1])
    return means._replace(q=monomials(means.events).lerp(means.q, SPREAD_KEPT))
