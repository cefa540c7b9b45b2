"""The check for copying: do generated events sit on training events more often than on held-out ones?

An event's distance ratio is its distance to the nearest real event over that to the second nearest. Both are sought
among the training events and the data together, so a generator that cannot tell those apart, however bad it is, comes
close to each in proportion to their numbers. Real events that tie give a ratio of 1, which is no evidence.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import bdtrc
from torch import Tensor

from uqgof.data.hashes import is_telling
from uqgof.data.sample import Sample
from uqgof.data.training import TrainingSample, center_and_spread
from uqgof.generators.features import FARTHEST
from uqgof.numerics.arrays import Array
from uqgof.numerics.blocks import blocks
from uqgof.two_sample.copies import in_common_precision
from uqgof.two_sample.pool import KNEE

RATIOS = np.array([0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8])  # up to which an event counts as close
MOST_QUERIES = 2**13
LEVEL = 1e-4  # for each ratio
LEAST_SHARE = 0.005  # of the generated events
HONEST_GAIN, MOST_HONEST_GAIN = 0.09, 1.1  # in log-density on a fit's own training events: per column, and in all
BEYOND_REAL = 5.0  # times as often as real events come close to one another
ROUNDING = 1e-12  # spreads
SWOLLEN = 3.0  # the factor in a spread from which a second search is made
GROUP = 64  # real events
FEW_COLUMNS = 4  # in so few, neighbours lie too close for single precision


class Closeness(NamedTuple):
    """How many generated events lie close to the events of one real sample, for each of the `RATIOS`."""

    events: NDArray[np.intp]
    sources: NDArray[np.intp]  # the distinct real events that they lie close to
    size: int  # of the real sample


class Copying(NamedTuple):
    share: float  # of the generated events, at least, that copy training events; 0 unless that is significant
    share_of_data: float  # the same for the data, which then were not held out
    near_train: Array  # the share of generated events that are close to a training event, for each of the `RATIOS`
    expected: Array  # what those close to the data imply for it


class CopyCheck:
    """A marker such as −999 swells its column's spread. Noise on a copy may follow either spread, so both are tried."""

    def __init__(self, train: Sample, data: Sample, training: TrainingSample) -> None:
        """The events are in a random order, and none is given twice."""
        real = torch.from_numpy(in_common_precision(train, data).T).to(train.values.device)
        swollen = center_and_spread(train.values)[1].maximum(training.spread)
        spreads = [training.spread, swollen] if (swollen > SWOLLEN * training.spread).any() else [training.spread]
        self._searches = [NeighbourSearch(real, len(train), training.center, each) for each in spreads]
        self._training, self.tied_share = training, self._searches[0].tied_share

    def __call__(self, generated: Tensor) -> Copying:
        """The events are in a random order."""
        found = max((each(generated[:MOST_QUERIES]) for each in self._searches), key=lambda each: each[:2])
        return found._replace(share=1.0) if self._is_training_sample(generated) else found

    def _is_training_sample(self, generated: Tensor) -> bool:
        """That shows even where all rows tie, unless they are so few that their counts can agree by chance."""
        training = self._training
        return is_telling(training.fingerprint) and len(generated) == training.size and training.matches(generated)


class NeighbourSearch:
    """For generated events near real ones, of which the first `n_train` are the training events."""

    def __init__(self, real: Tensor, n_train: int, center: Tensor, spread: Tensor) -> None:
        self._sizes, self._center, self._spread = (n_train, len(real) - n_train), center.to(real), spread.to(real)
        self._real = self._scaled(real).contiguous()
        self._allowance = math.exp(min(HONEST_GAIN * len(spread), MOST_HONEST_GAIN))
        probe = self._real[:: math.ceil(len(real) / MOST_QUERIES)]
        distances = nearest(probe, self._real, 3)[0][:, 1:]  # the first is the event itself
        self._real_close, self._n_probed = _is_close(distances).sum(0), len(probe)
        self.tied_share = float((distances[:, 0] <= ROUNDING).double().mean())  # of the real events

    def __call__(self, generated: Tensor) -> Copying:
        distances, rows = nearest(self._scaled(generated), self._real, 2)
        is_close, source, n = _is_close(distances), rows[:, 0].cpu().numpy(), len(generated)
        is_train = source < self._sizes[0]
        train, data = (
            Closeness(is_close[side].sum(0), np.array([len({*source[side & each]}) for each in is_close.T]), size)
            for side, size in zip((is_train, ~is_train), self._sizes, strict=True)
        )
        shares = self._copied_share(train, data, n), self._copied_share(data, train, n)
        return Copying(*shares, train.events / n, data.events / n * train.size / data.size)

    def _scaled(self, events: Tensor) -> Tensor:
        return ((events - self._center) / self._spread).clamp_(-FARTHEST, FARTHEST).div_(KNEE).asinh_().mul_(KNEE)

    def _copied_share(self, suspect: Closeness, control: Closeness, n: int) -> float:
        """Distinct sources are counted, since a collapsed generator sends many events to the same one."""
        odds = self._allowance * suspect.size / control.size
        against_control = _excess_pvalue(suspect.sources, control.sources, odds)
        # A small control sample cannot show much, but the real events' closeness to one another can.
        against_real = _excess_pvalue(suspect.sources, self._real_close, BEYOND_REAL * n / self._n_probed)
        shares = (suspect.events - control.events * suspect.size / control.size) / n
        is_shown = (np.minimum(against_control, against_real) < LEVEL) & (suspect.sources > odds * control.sources)
        return float(shares[is_shown & (shares >= LEAST_SHARE)].max(initial=0))


def _excess_pvalue(count: NDArray[np.intp], other: NDArray[np.intp], odds: float) -> Array:
    """That one count is so large beside another, if it is expected to be `odds` times that."""
    return np.asarray(bdtrc(count - 1, count + other, odds / (1 + odds)))


def _is_close(distances: Tensor) -> NDArray[np.bool_]:
    """Shape (N, len(RATIOS)), from the distances to the nearest two real events."""
    first, second = distances.cpu().numpy().T + ROUNDING
    return np.less_equal.outer(first / second, RATIOS)


def nearest(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The distances to the k nearest points, and their rows.

    Matrix products find the k groups of points that come nearest, and those are then measured without cancellation.
    """
    dimension, n_groups = points.shape[1], max(k, math.ceil(len(points) / GROUP))
    dtype = torch.float64 if dimension <= FEW_COLUMNS else torch.float32
    terms = points.new_zeros(n_groups * GROUP, dimension + 1, dtype=dtype)
    terms[: len(points), :-1], terms[: len(points), -1] = -2 * points, points.square().sum(1)
    terms[len(points) :, -1] = 1e30
    found = []
    for some in (queries[rows] for rows in blocks(queries, k * GROUP * dimension, least=256)):
        factors = torch.cat([some, torch.ones_like(some[:, :1])], 1).T.to(dtype).contiguous()
        parts = terms.split(next(blocks(terms, len(some))).stop // GROUP * GROUP)
        least = torch.cat([(part @ factors).view(-1, GROUP, len(some)).amin(1) for part in parts])
        groups = least.T.topk(k, largest=False).indices
        rows = (groups[:, :, None] * GROUP + torch.arange(GROUP, device=points.device)).flatten(1)
        distances = points[rows.clamp(max=len(points) - 1)].sub_(some[:, None]).norm(dim=2)
        best = distances.masked_fill_(rows >= len(points), math.inf).topk(k, largest=False)
        found.append((best.values, rows.gather(1, best.indices)))
    return torch.cat([each for each, _ in found]), torch.cat([each for _, each in found])
