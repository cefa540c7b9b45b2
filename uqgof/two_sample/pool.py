"""Two samples thrown together, on coordinates that do not depend on which sample an event came from."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import ndtri
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.data.training import NORMAL_90_PERCENT_RANGE
from uqgof.numerics.blocks import blocks
from uqgof.two_sample.copies import Array, in_common_precision

LARGEST_RATIO = 128  # of the samples' sizes: all further events would lower the variance by under 1%
ALWAYS_KEPT = 2**13  # events
PROBE_EVENTS = 2**14  # on which covariances are estimated
KNEE = 2.0  # spreads beyond which distances are compressed
FARTHEST = 10.0  # spreads, beyond which an outlier does not sway a covariance
ROUNDING = 2.0**-21  # a few steps of single precision
RIDGE = 1e-6  # on a correlation matrix
WHITENING_RIDGE = 0.02
ANCHORS = 512
CLOSE_LINK = 0.5
LEAST_EXPLAINED = 0.2  # of a column's variance by the others, for its residual to tell anything new


class Residual(NamedTuple):
    """What a linear regression on all other columns leaves of one."""

    column: int
    partner: int  # the column that it follows closely; its own number if there is none
    coefficients: Array  # (D,), in the user's units


class Pool:
    """The events in a random order that the values alone decide, so that the test is the same for every seed.

    `points` (V, N) holds the views of each event: its D coordinates and, for D > 1, its residuals and its isolation.
    A coordinate is the mean of a column's normal score, which opens up edges and peaks, and its scaled value, which
    keeps gaps open. All views have a spread of about 1.
    """

    def __init__(self, train: Sample, data: Sample, ratio: float = LARGEST_RATIO, worth: float = math.inf) -> None:
        """Neither sample keeps more than `ratio` times the other's effective size, or than that times `worth`."""
        self.data_total = float(data.weights_or_ones.sum())
        enough = max(ALWAYS_KEPT, ratio * min(effective_size(train), effective_size(data), worth))
        train, data = thinned(train, enough), thinned(data, enough)
        self.values = in_common_precision(train, data)  # (D, N)
        self.dimension, self.device = len(self.values), data.values.device
        self.is_flag = np.zeros(self.dimension, bool)  # it has two values
        self.center, self.spread = np.zeros((2, self.dimension))
        coordinates = np.stack([*map(self._coordinates, range(self.dimension))])

        rng = np.random.default_rng(0)
        keys = sum(factor * each for factor, each in zip(1 + rng.random(self.dimension), coordinates, strict=True))
        order = np.argsort(keys, kind="stable")[rng.permutation(coordinates.shape[1])]
        for row in (*self.values, *coordinates):
            row[:] = row[order]
        shares = [each.weights_or_ones.cpu().numpy() / float(each.weights_or_ones.sum()) for each in (train, data)]
        self.is_data, self.is_weighted = order >= len(train), any(np.ptp(each) for each in shares)
        self.amplitudes = np.concatenate([-shares[0], shares[1]])[order]  # their sum is the data less the training

        self.residuals: list[Residual] = []
        self.points = torch.from_numpy(coordinates)
        self.covariance = self.points[:, :PROBE_EVENTS].double().cov().reshape(self.dimension, -1)
        spectrum, axes = torch.linalg.eigh(self.covariance)
        self.whitening = ((axes * (spectrum + WHITENING_RIDGE).rsqrt()) @ axes.T).float()
        if self.dimension > 1:
            residuals = torch.from_numpy(np.hstack([*self._residual_views()]))
            self.points = torch.cat([self.points, residuals, self._isolation(self.points.T)[None]])
        self.points -= self.points.mean(1, keepdim=True)

    def __len__(self) -> int:
        return len(self.is_data)

    def standardized(self, rows: slice | NDArray[np.intp]) -> Array:
        return ((self.values[:, rows].T - self.center) / self.spread).T.clip(-FARTHEST, FARTHEST)

    def inside(self, box: dict[int, tuple[float, float]]) -> NDArray[np.bool_]:
        """Which events lie between these limits on some views."""
        views = self.points.numpy()
        return np.all([(views[view] >= low) & (views[view] <= high) for view, (low, high) in box.items()], axis=0)

    def extent(self, column: int, low: float, high: float) -> tuple[float, float]:
        """The least and the greatest value of a column among the events between these coordinates."""
        values = self.values[column, self.inside({column: (low, high)})]
        return float(values.min()), float(values.max())

    def _coordinates(self, index: int) -> NDArray[np.float32]:
        """Of one column, whose center, spread and kind are found on the way. Tied values share their middle rank."""
        column = self.values[index]
        distinct, place, ties = np.unique(column, return_inverse=True, return_counts=True)
        low, center, high = distinct[ties.cumsum().searchsorted(len(column) * np.array([0.05, 0.5, 0.95]))]
        spread = (high - low) / NORMAL_90_PERCENT_RANGE or column.std() or 1
        self.center[index], self.spread[index] = center, spread

        # Repeated values that rounding alone tells apart, as it does 0.3 and 3 × 0.1, become one.
        gaps = np.diff(distinct)
        wider = np.maximum(np.append(gaps, 0)[1:], np.append(0, gaps)[:-1])
        is_rounding = gaps <= np.minimum(ROUNDING * np.abs(distinct[1:]).clip(spread), wider / 100)
        is_new = np.append(True, ~is_rounding | (ties[1:] + ties[:-1] == 2))
        distinct, place = distinct[is_new], (is_new.cumsum() - 1)[place]
        column[:], ties, self.is_flag[index] = distinct[place], np.bincount(place), len(distinct) <= 2

        scores = ndtri((ties.cumsum() - ties / 2) / len(column))
        return ((scores + compressed((distinct - center) / spread)) / 2).astype(np.float32)[place]

    def _residual_views(self) -> Iterator[NDArray[np.float32]]:
        """Along (Σ⁻¹x)ⱼ, a difference in a thin direction of the events shows."""
        probe = self.standardized(slice(PROBE_EVENTS))
        covariance = np.cov(probe)
        precision = np.linalg.inv(covariance + RIDGE * np.eye(self.dimension))
        scaled = precision / np.sqrt(precision.diagonal())[:, None]  # gives residuals of variance 1
        explained = 1 - 1 / (precision.diagonal() * (covariance.diagonal() + RIDGE))
        is_rounding = ((scaled @ covariance) * scaled).sum(1) < 0.1  # as is all that a duplicate column leaves
        kept = np.flatnonzero((explained > LEAST_EXPLAINED + self.dimension / probe.shape[1]) & ~is_rounding)
        for column in kept.tolist():
            links = np.abs(scaled[:, column]) / np.sqrt(precision[column, column])  # the partial correlations
            links[column] = CLOSE_LINK
            coefficients = precision[column] / precision[column, column] * self.spread[column] / self.spread
            self.residuals.append(Residual(column, int(links.argmax()), coefficients))
        scaled, mean = scaled[kept], probe.mean(1, keepdims=True)
        for start in range(0, len(self), PROBE_EVENTS):
            yield compressed(scaled @ (self.standardized(slice(start, start + PROBE_EVENTS)) - mean)).astype(np.float32)

    def _isolation(self, coordinates: Tensor) -> Tensor:
        """The whitened distance to the nearest of some other events. It is large off the shape that they fill."""
        anchors = coordinates[:ANCHORS] @ self.whitening
        distances = coordinates.new_empty(len(coordinates))
        for rows in blocks(coordinates, ANCHORS):
            points = coordinates[rows] @ self.whitening
            squares = torch.addmm(anchors.square().sum(1), points, anchors.T, alpha=-2)
            squares += (norms := points.square().sum(1, keepdim=True))
            distances[rows] = squares.masked_fill_(squares <= 1e-5 * (1 + norms), math.inf).amin(1).sqrt()
        distances = distances.nan_to_num(posinf=0)
        return (distances - distances.mean()) / distances.std().clamp(min=0.01)


def compressed(distances: Array) -> Array:
    return KNEE * np.arcsinh(distances / KNEE)


def effective_size(sample: Sample) -> float:
    """(Σw)² / Σw², however small."""
    weights = sample.weights_or_ones
    return float(weights.sum() ** 2 / (weights @ weights))


def thinned(sample: Sample, enough: float) -> Sample:
    """A random part of a sample that dwarfs the other. An event lighter than Σw / enough stands for several."""
    weights = sample.weights_or_ones.cpu()
    chances = (weights.abs() * enough / weights.sum()).clamp(max=1)
    if len(sample) <= enough or chances.mean() > 0.9:
        return sample
    kept = torch.from_numpy(np.random.default_rng(0).random(len(sample))) < chances
    return replace(sample, weights=(weights / chances).to(sample.values.device)).rows(kept)
