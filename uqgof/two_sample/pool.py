"""Two samples thrown together, on coordinates that do not depend on which sample an event came from."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import ndtri

from uqgof.data.sample import Sample
from uqgof.data.training import NORMAL_90_PERCENT_RANGE
from uqgof.two_sample.copies import Array, in_common_precision

LARGEST_RATIO = 128  # of the samples' sizes: all further events would lower the variance by under 1%
ALWAYS_KEPT = 2**13  # events
PROBE_EVENTS = 2**14  # on which covariances are estimated
KNEE = 2.0  # spreads beyond which distances are compressed
FARTHEST = 10.0  # spreads, beyond which an outlier does not sway a covariance
ROUNDING = 2.0**-21  # a few steps of single precision
RIDGE = 1e-6  # on a correlation matrix
CLOSE_LINK = 0.5
LEAST_EXPLAINED = 0.2  # of a column's variance by the others, for its residual to tell anything new


class Residual(NamedTuple):
    """What a linear regression on all other columns leaves of one."""

    column: int
    partner: int  # the column that it follows closely; its own number if there is none
    coefficients: Array  # (D,), in the user's units


class Pool:
    """The events in a random order that the values alone decide, so that the test is the same for every seed.

    `points` (V, N) holds the views of each event: its D coordinates, its residuals and, for D > 1, its Mahalanobis
    distance from the middle. A coordinate is the mean of a column's normal score, which opens up edges and peaks,
    and its scaled value, which keeps gaps open. All views have a spread of about 1.
    """

    def __init__(self, train: Sample, data: Sample, ratio: float = LARGEST_RATIO, worth: float = math.inf) -> None:
        """Neither sample keeps more than `ratio` times the other's effective size, or than that times `worth`."""
        self.data_total = float(data.weights_or_ones.sum())
        enough = max(ALWAYS_KEPT, ratio * min(effective_size(train), effective_size(data), worth))
        train, data = thinned(train, enough), thinned(data, enough)
        self.values = in_common_precision(train, data)  # (D, N)
        self.dimension, self.device = len(self.values), data.values.device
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
        views = [coordinates, *([self._joint_views()] if self.dimension > 1 else [])]
        self.points = torch.from_numpy(np.concatenate(views))
        self.points -= self.points.mean(1, keepdim=True)

    def __len__(self) -> int:
        return len(self.is_data)

    def standardized(self, rows: slice) -> Array:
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
        """Of one column, whose center and spread are found on the way. Tied values share their middle rank."""
        column = self.values[index]
        distinct, place, ties = np.unique(column, return_inverse=True, return_counts=True)
        low, center, high = distinct[ties.cumsum().searchsorted(len(column) * np.array([0.05, 0.5, 0.95]))]
        spread = (high - low) / NORMAL_90_PERCENT_RANGE or column.std() or 1
        self.center[index], self.spread[index] = center, spread

        # Values that rounding alone tells apart, as it does 0.3 and 3 × 0.1, become one.
        gaps = np.diff(distinct)
        wider = np.maximum(np.append(gaps, 0)[1:], np.append(0, gaps)[:-1])
        is_new = np.append(True, gaps > np.minimum(ROUNDING * np.abs(distinct[1:]).clip(spread), wider / 100))
        distinct, place = distinct[is_new], (is_new.cumsum() - 1)[place]
        column[:], ties = distinct[place], np.bincount(place)

        scores = ndtri((ties.cumsum() - ties / 2) / len(column))
        return ((scores + compressed((distinct - center) / spread)) / 2).astype(np.float32)[place]

    def _joint_views(self) -> NDArray[np.float32]:
        """The residuals (Σ⁻¹x)ⱼ, along which a thin direction of the events shows, and the distance √(xᵀΣ⁻¹x)."""
        probe = self.standardized(slice(PROBE_EVENTS))
        mean, covariance = probe.mean(1, keepdims=True), np.cov(probe)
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

        views = np.empty((len(kept) + 1, len(self)), np.float32)
        for start in range(0, len(self), PROBE_EVENTS):
            rows = slice(start, start + PROBE_EVENTS)
            standard = self.standardized(rows) - mean
            pulls = precision @ standard
            views[:-1, rows] = compressed(pulls[kept] / np.sqrt(precision.diagonal()[kept, None]))
            views[-1, rows] = np.sqrt((pulls * standard).sum(0).clip(0))
        low, middle, high = np.quantile(views[-1, :PROBE_EVENTS], [0.16, 0.5, 0.84])
        views[-1] = compressed((views[-1] - middle) / max((high - low) / 2, 0.5))
        return views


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
