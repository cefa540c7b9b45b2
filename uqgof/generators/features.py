"""The features in whose means a generator is held against the data. The training sample alone sets them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from uqgof.data.kinds import SAME_LEVEL
from uqgof.data.training import TrainingSample
from uqgof.numerics.arrays import Array
from uqgof.numerics.blocks import blocks
from uqgof.two_sample.features import Bumps, Family, JointKernels, Products, Tails, pairs_by_correlation
from uqgof.two_sample.pool import KNEE, OF_A_SHARE, PROBE_EVENTS, WHITENING_RIDGE, compressed
from uqgof.two_sample.quantities import Quantity

KNOTS = ndtr(np.linspace(-3, 3, 31))  # the quantiles between which a normal score is interpolated
SHARPNESS = 2  # by which normal scores are stretched, so that a step in them is steep
STEPS = [SHARPNESS * side * score for side in (-1, 1) for score in (1.4, 1.9, 2.3, 2.7)]  # cut off 8% to 0.35%
BUMPS, BUMP_WIDTH = np.linspace(-2, 2, 11).tolist(), 0.3
PRODUCTS_PER_COLUMN = 64
JOINT_MASSES, N_CENTERS = (0.2, 0.02), 128
FLOOR = 0.03  # of a family's mean variance, so that a feature which few events reach is not blown up
FARTHEST = 1e6  # spreads
BUNDLES = 128


class FeatureMap:
    """Scaled so that the means over N real events miss the true ones by a squared distance of 1 / N on average.

    Within that, each family gets a fixed share of the noise, so that thousands of products do not drown a few widths.
    """

    def __init__(self, train: Tensor, training: TrainingSample) -> None:
        """The events are in a random order."""
        self._training, self._device = training, train.device
        self._quantities = [
            each for column, kind in enumerate(training.kinds) for each in Quantity.all_of(column, kind)
        ]
        self._knots = [_normal_scores(each) for each in self._scaled(train[: 4 * PROBE_EVENTS]).T]
        coordinates = self._coordinates(train[:PROBE_EVENTS])[0]
        covariance = coordinates.T.double().cov().reshape(len(self._quantities), -1)
        spectrum, axes = torch.linalg.eigh(covariance)
        self._mean = coordinates.mean(0)
        self._whitening = ((axes * (spectrum + WHITENING_RIDGE).rsqrt()) @ axes.T).float()
        centers = coordinates[: min(N_CENTERS, len(train) // 4)]
        self._families = [each for each in self._all_families(covariance.cpu(), centers) if len(each)]
        self._scales = self._calibrated(train[len(centers) : PROBE_EVENTS])  # a centre would inflate its own kernel

    def bundle_means(self, events: Tensor) -> Tensor:
        """The features' means, shape (K, J), in K bundles of events that are in a random order."""
        return self._moments(events) * self._scales

    def _all_families(self, covariance: Tensor, centers: Tensor) -> Iterator[Family]:
        """The views are the D coordinates, those whitened, and the normal scores. `together` is a family's share."""
        dimension = len(covariance)
        columns = torch.arange(dimension, device="cpu")
        varied = columns[[not each.has_two_values for each in self._quantities]]
        whitened = dimension + columns[:, None]
        pairs = dimension + pairs_by_correlation(covariance)[: PRODUCTS_PER_COLUMN * dimension]
        yield Products("shift", 0, 0.7, whitened)
        yield Products("width", 0, 1.5, whitened.repeat(1, 2))
        yield Products("correlation", 0, 0.7, pairs)
        yield Tails("local", 0, 2.0, *_lattice(2 * dimension + varied, STEPS))
        yield Bumps("local", 0, 0.4, *_lattice(varied, BUMPS), BUMP_WIDTH)
        for mass in JOINT_MASSES if dimension > 1 else ():
            width = math.sqrt(2 / (mass ** (-2 / dimension) - 1))
            yield JointKernels("local", 0, 0.4, columns.expand(len(centers), -1), centers, width, self._whitening)

    def _calibrated(self, probe: Tensor) -> Tensor:
        means = self._moments(probe)
        variances = (self._moments(probe, power=2).mean(0) - means.mean(0).square()).clamp(min=0)
        sizes, weights = [*map(len, self._families)], []
        for family, own, variance in zip(self._families, means.split(sizes, 1), variances.split(sizes), strict=True):
            weight = 1 / (variance + FLOOR * variance.mean() + 1e-6)
            noise = squared_covariance(own * weight.sqrt()) * (len(probe) / len(means)) ** 2
            weights.append(weight * family.together / math.sqrt(max(noise, 1)))
        joined = torch.cat(weights)
        return (joined / (joined @ variances)).sqrt()

    def _moments(self, events: Tensor, power: int = 1) -> Tensor:
        count, size = min(BUNDLES, len(events)), sum(map(len, self._families))
        sums = events.new_zeros(size, count)
        rows = next(blocks(events, size // 8, least=count)).stop // count * count
        for part in events.split(rows):  # dealt out as cards are
            coordinates, scores = self._coordinates(part)
            whitened = ((coordinates - self._mean) @ self._whitening).div_(KNEE).asinh_().mul_(KNEE)
            points = torch.cat([coordinates.T, whitened.T, SHARPNESS * scores.T])
            for family, own in zip(self._families, sums.split([*map(len, self._families)]), strict=True):
                values = family(points).pow_(power)
                if missing := -len(part) % count:
                    values = torch.nn.functional.pad(values, (0, missing))
                own += values.reshape(len(family), -1, count).sum(1)
        return (sums / (torch.arange(len(events), device=events.device) % count).bincount()).T

    def _scaled(self, events: Tensor) -> Array:
        """Each quantity in spreads from its center. A value that a spike has replaced lies at the center."""
        columns, scaled = events.T.cpu().numpy(), []
        for each in self._quantities:
            values = columns[each.column]
            if each.role == "share":  # in either precision
                scaled.append(np.isclose(values, each.atom, SAME_LEVEL, 0) / OF_A_SHARE)
            elif each.role == "value":
                center, spread = float(self._training.center[each.column]), float(self._training.spread[each.column])
                scaled.append(
                    np.nan_to_num((each(values) - center).clip(-FARTHEST * spread, FARTHEST * spread)) / spread
                )
            else:
                scaled.append(np.nan_to_num(each(values)) * math.sqrt(2))
        return compressed(np.stack(scaled, 1))

    def _coordinates(self, events: Tensor) -> Tensor:
        """As in the sample test, the mean of a quantity's normal score and its scaled value; and that score alone."""
        values = self._scaled(events)
        scores = np.stack([np.interp(each, *knots) for each, knots in zip(values.T, self._knots, strict=True)], 1)
        return torch.from_numpy(np.stack([(scores + values) / 2, scores])).float().to(self._device)


def squared_covariance(rows: Tensor) -> float:
    """tr(C²) without bias, for the covariance C of independent rows of any distribution."""
    count, centered = len(rows), rows - rows.mean(0)
    products = (centered @ centered.T).fill_diagonal_(0)
    sums = products.sum(0)
    corrections = sums.sum() ** 2 / (count - 1) - 2 * sums @ sums
    return max(0.0, float(products.square().sum() + corrections / (count - 2)) / (count * (count - 3)))


def _normal_scores(column: Array) -> tuple[Array, Array]:
    """Some values of a column, and the normal scores of their middle ranks."""
    ordered = np.sort(column)
    knots = np.unique(ordered[(KNOTS * len(ordered)).astype(int)])
    return knots, ndtri((ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / (2 * len(ordered)))


def _lattice(columns: Tensor, places: Sequence[float]) -> tuple[Tensor, Tensor]:
    """Each column beside each place, both of shape (J, 1)."""
    sites = torch.tensor(places, dtype=torch.float32, device="cpu")
    return columns.repeat_interleave(len(sites))[:, None], sites.repeat(len(columns))[:, None]
