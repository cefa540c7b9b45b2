"""Two samples thrown together, on coordinates that do not depend on which sample an event came from."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqgof.data.detection import kinds_of
from uqgof.data.kinds import Kind
from uqgof.data.sample import Sample
from uqgof.data.training import NORMAL_90_PERCENT_RANGE
from uqgof.data.weights import effective_size_of
from uqgof.numerics.arrays import Array
from uqgof.numerics.blocks import blocks
from uqgof.two_sample.copies import in_common_precision
from uqgof.two_sample.quantities import Quantity

LARGEST_RATIO = 128  # of the samples' sizes: all further events would lower the variance by under 1%
ALWAYS_KEPT = 2**13  # events
PROBE_EVENTS = 2**14  # on which covariances are estimated
KNEE = 2.0  # spreads beyond which distances are compressed
FARTHEST = 10.0  # spreads, beyond which an outlier does not sway a covariance
ROUNDING = 2.0**-21  # a few steps of single precision
RIDGE = 1e-6  # on a correlation matrix
WHITENING_RIDGE = 0.02
ANCHORS = 512
WIDEST_TIE = 0.1  # spreads, over which a repeated given value is spread out
GOLDEN_RATIO = (5**0.5 - 1) / 2
CLOSE_LINK = 0.5
OF_A_SHARE = 0.3  # the spread of a share, a cosine or a sine, as a flag has it
SPIKE_GAP = 1.0  # between the other coordinates and a spike that lies beyond them
LEAST_EXPLAINED = 0.2  # of a column's variance by the others, for its residual to tell anything new


class Residual(NamedTuple):
    """What a linear regression on all other quantities leaves of one."""

    quantity: Quantity
    partner: int  # the column that it follows closely; its own if there is none
    coefficients: Array  # for each quantity, in the user's units


class Pool:
    """The events in a random order that the values alone decide, so that the test is the same for every seed.

    `points` (V, N) holds the views of each event, and first its D coordinates. A coordinate is the mean of a column's
    normal score, which opens up edges and peaks, and its scaled value, which keeps gaps open. `quantities`,
    `residuals`, `seams` and `isolation` give the numbers of the other views. All have a spread of about 1.
    """

    def __init__(self, train: Sample, data: Sample, ratio: float = LARGEST_RATIO, worth: float = math.inf) -> None:
        """Neither sample keeps more than `ratio` times the other's effective size, or than that times `worth`."""
        self.data_total, self.given = float(data.weights_or_ones.sum()), data.given
        enough = max(ALWAYS_KEPT, ratio * min(effective_size(train), effective_size(data), worth))
        train, data = thinned(train, enough), thinned(data, enough)
        self.values = in_common_precision(train, data)  # (D, N)
        self.dimension, self.device = len(self.values), data.values.device
        for index, values in product(self.given, np.split(self.values, [len(train)], 1)):
            _spread_ties(values, index, data.kinds[index], self.values[index])
        self.kinds = kinds_of(torch.from_numpy(self.values.T), data.stated, strict=False)
        self.center, self.spread = np.zeros((2, self.dimension))
        coordinates = np.stack([*map(self._coordinates, range(self.dimension))])

        rng = np.random.default_rng(0)
        factors = 1 + rng.random(self.dimension)[np.argsort(np.argsort(train.columns or range(self.dimension)))]
        keys = sum(factor * each for factor, each in zip(factors, coordinates, strict=True))
        order = np.argsort(keys, kind="stable")[rng.permutation(coordinates.shape[1])]
        for row in (*self.values, *coordinates):
            row[:] = row[order]
        shares = [each.weights_or_ones.cpu().numpy() / float(each.weights_or_ones.sum()) for each in (train, data)]
        self.is_data, self.is_weighted = order >= len(train), any(np.ptp(each) for each in shares)
        self.amplitudes = np.concatenate([-shares[0], shares[1]])[order]  # their sum is the data less the training
        del train, data, keys, order, shares  # the views need the memory

        self.points = torch.from_numpy(coordinates)
        self.covariance = self.points[:, :PROBE_EVENTS].double().cov().reshape(self.dimension, -1)
        spectrum, axes = torch.linalg.eigh(self.covariance)
        self.whitening = ((axes * (spectrum + WHITENING_RIDGE).rsqrt()) @ axes.T).float()

        views: list[NDArray[np.float32]] = [*coordinates]

        def added(view: NDArray[np.floating]) -> int:
            views.append(view.astype(np.float32, copy=False))
            return len(views) - 1

        self.quantities = {
            index if each.is_the_column else added(self._view_of(each, coordinates[index])): each
            for index, kind in enumerate(self.kinds)
            for each in Quantity.all_of(index, kind)
        }
        self.modelled = [index for index in range(self.dimension) if index not in self.given]
        self.residuals = {added(view): each for each, view in self._residuals()} if self.dimension > 1 else {}
        self.isolation = [added(self._isolation(self.points.T).numpy())] if self.dimension > 1 else []
        for view in views:
            view -= view.mean(dtype=float)
        circles = (index for index in self.modelled if self.kinds[index].period and not self.kinds[index].spikes)
        self.seams = {added(self._about_the_seam(index)): index for index in circles}
        self.points = torch.from_numpy(np.stack(views))

    def __len__(self) -> int:
        return len(self.is_data)

    def standardized(self, rows: slice | NDArray[np.intp]) -> Array:
        return ((self.values[:, rows].T - self.center) / self.spread).T.clip(-FARTHEST, FARTHEST)

    def inside(self, box: dict[int, tuple[float, float]]) -> NDArray[np.bool_]:
        """Which events lie between these limits on some views."""
        views = self.points.numpy()
        return np.all([(views[view] >= low) & (views[view] <= high) for view, (low, high) in box.items()], axis=0)

    def extent(self, column: int, low: float, high: float) -> tuple[float, float]:
        """The first and the last value of a column between these coordinates; if low > high, through its seam."""
        values, coordinates = self.values[column], self.points[column].numpy()
        return float(values[coordinates >= low].min()), float(values[coordinates <= high].max())

    def on_coordinates(self, box: dict[int, tuple[float, float]]) -> dict[int, tuple[float, float]]:
        """A box about a seam as one on its column's coordinate, with low > high. Any other stays as it is."""
        if (view := next(iter(box))) not in self.seams:
            return box
        own, turned = self.points[self.seams[view]].numpy(), self.points[view].numpy()
        before, after = (own[self.inside(box) & side] for side in (turned < 0, turned >= 0))
        return {self.seams[view]: (float(before.min(initial=own.max())), float(after.max(initial=own.min())))}

    def filled(self, quantity: Quantity, rows: slice = slice(None)) -> Array:
        """In the user's units, with a middling value at a spike."""
        values = quantity(self.values[quantity.column, rows])
        middle = self.center[quantity.column] if quantity.role == "value" else 0
        return np.where(np.isnan(values), middle, values) if quantity.kind.spikes else values

    def _coordinates(self, index: int) -> NDArray[np.float32]:
        """Of one column, whose center and spread are found on the way. Tied values share their middle rank."""
        column, kind = self.values[index], self.kinds[index]
        distinct, place, ties = np.unique(column, return_inverse=True, return_counts=True)
        is_regular = kind.beside_spikes(torch.from_numpy(distinct)).numpy()
        ranks = (ties * is_regular).cumsum()
        low, center, high = distinct[ranks.searchsorted(ranks[-1] * np.array([0.05, 0.5, 0.95]))]
        spread = (high - low) / NORMAL_90_PERCENT_RANGE or column[is_regular[place]].std() or 1
        self.center[index], self.spread[index] = center, spread

        # Repeated values that rounding alone tells apart, as it does 0.3 and 3 × 0.1, become one.
        gaps = np.diff(distinct)
        wider = np.maximum(np.append(gaps, 0)[1:], np.append(0, gaps)[:-1])
        is_rounding = gaps <= np.minimum(ROUNDING * np.abs(distinct[1:]).clip(spread), wider / 100)
        is_new = np.append(True, ~is_rounding | (ties[1:] + ties[:-1] == 2))
        is_new[1:] |= ~is_regular[1:] | ~is_regular[:-1]
        distinct, is_regular, place = distinct[is_new], is_regular[is_new], (is_new.cumsum() - 1)[place]
        column[:], ties = distinct[place], np.bincount(place) * is_regular

        scores = torch.special.ndtri(torch.from_numpy((ties.cumsum() - ties / 2) / ties.sum())).numpy()
        coordinates = (scores + compressed((distinct - center) / spread)) / 2
        first, last = np.flatnonzero(is_regular)[[0, -1]]
        steps = np.arange(len(distinct))
        beyond = steps - steps.clip(first, last)  # for the spikes outside all other values
        return (coordinates[steps - beyond] + SPIKE_GAP * beyond).astype(np.float32)[place]

    def _view_of(self, quantity: Quantity, coordinates: NDArray[np.float32]) -> Array:
        """0 on average, also at a spike."""
        values = quantity(self.values[quantity.column])
        is_valid = ~np.isnan(values)
        values = coordinates.astype(float) if quantity.role == "value" else values
        return np.where(is_valid, values - values[is_valid].mean(), 0) / (values[is_valid].std() or 1)

    def _about_the_seam(self, index: int) -> Array:
        """The angle from the place where the period ends and begins again."""
        low, high = self.kinds[index].period
        return (((self.values[index] - low) / (high - low) + 0.5) % 1 - 0.5) * math.sqrt(12)

    def _residuals(self) -> Iterator[tuple[Residual, NDArray[np.float32]]]:
        """Along (Σ⁻¹x)ⱼ, a difference in a thin direction of the events shows."""
        quantities = [*self.quantities.values()]
        centers, spreads = np.array(
            [
                (self.center[q.column], self.spread[q.column]) if q.role == "value" else (0, OF_A_SHARE)
                for q in quantities
            ]
        ).T

        def standardized(start: int) -> Array:
            values = np.stack([self.filled(each, slice(start, start + PROBE_EVENTS)) for each in quantities])
            return ((values.T - centers) / spreads).T.clip(-FARTHEST, FARTHEST)

        covariance = np.cov(probe := standardized(0))
        precision = np.linalg.inv(covariance + RIDGE * np.eye(len(probe)))
        scaled = precision / np.sqrt(precision.diagonal())[:, None]  # gives residuals of variance 1
        explained = 1 - 1 / (precision.diagonal() * (covariance.diagonal() + RIDGE))
        is_rounding = ((scaled @ covariance) * scaled).sum(1) < 0.1  # as is all that a duplicate column leaves
        is_given = np.isin([each.column for each in quantities], self.given)
        kept = np.flatnonzero((explained > LEAST_EXPLAINED + len(probe) / probe.shape[1]) & ~is_rounding & ~is_given)
        mean, starts = probe.mean(1, keepdims=True), range(0, len(self), PROBE_EVENTS)
        views = np.hstack(
            [compressed(scaled[kept] @ (standardized(each) - mean)).astype(np.float32) for each in starts]
        )
        for place, view in zip(kept.tolist(), views, strict=True):
            links = np.abs(scaled[:, place]) / np.sqrt(precision[place, place])  # the partial correlations
            links[place] = CLOSE_LINK
            coefficients = precision[place] / precision[place, place] * spreads[place] / spreads
            yield Residual(quantities[place], quantities[links.argmax()].column, coefficients), view

    def _isolation(self, coordinates: Tensor) -> Tensor:
        """The whitened distance to the nearest of some other events. It is large off the shape that they fill."""
        anchors = coordinates[:ANCHORS] @ self.whitening
        distances = coordinates.new_empty(len(coordinates))
        for rows in blocks(coordinates, ANCHORS):
            points = coordinates[rows] @ self.whitening
            floor = 1e-5 * (1 + (norms := points.square().sum(1)))  # below which an anchor is the event itself
            squares = torch.addmm(anchors.square().sum(1), points, anchors.T, alpha=-2).add_((norms - floor)[:, None])
            distances[rows] = (torch.threshold_(squares, 0, math.inf).amin(1) + floor).sqrt()
        distances = distances.nan_to_num(posinf=0)
        return (distances - distances.mean()) / distances.std().clamp(min=0.01)


def _spread_ties(values: Array, index: int, kind: Kind, pooled: Array) -> None:
    """In place, for one sample's given column. A beam energy, say, then mingles with the other sample's neighbours."""
    rows = np.flatnonzero(kind.beside_spikes(torch.from_numpy(values[index])).numpy())
    distinct, places, ties = np.unique(values[index, rows], return_inverse=True, return_counts=True)
    if kind.levels or len(distinct) == len(rows):
        return
    spread = np.ptp(np.quantile(pooled[kind.beside_spikes(torch.from_numpy(pooled)).numpy()], [0.01, 0.99])) / 4
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    widths = np.minimum(gaps[1:], gaps[:-1]).clip(max=WIDEST_TIE * spread) * (ties > 1)
    ranks = np.argsort(np.lexsort(values[:, rows]))
    values[index, rows] += widths[places] * (GOLDEN_RATIO * ranks % 1 - 0.5)


def compressed(distances: Array) -> Array:
    return KNEE * np.arcsinh(distances / KNEE)


def effective_size(sample: Sample) -> float:
    """(Σw)² / Σw², however small."""
    return effective_size_of(sample.weights_or_ones)


def thinned(sample: Sample, enough: float) -> Sample:
    """A random part of a sample that dwarfs the other. An event lighter than Σw / enough stands for several."""
    weights = sample.weights_or_ones.cpu()
    chances = weights.abs().mul_(enough).div_(weights.sum()).clamp_(max=1)
    if len(sample) <= enough or chances.mean() > 0.9:
        return sample
    kept = torch.from_numpy(np.random.default_rng(0).random(len(sample))) < chances
    return replace(sample.rows(kept), weights=(weights[kept] / chances[kept]).to(sample.values.device))
