"""The squared distance between a generator's feature means and the true ones, without bias, and its error.

With δ the true difference, and A and C the covariances of the generator's and the data's means, the estimate is
|δ̂|² − tr A − tr C, and its variance is 4 δᵀ(A + C)δ + 2 tr (A + C)². Each term is estimated from bundles of events.
"""

import math
from typing import NamedTuple, Self

from torch import Tensor

from uqgof.generators.features import squared_covariance
from uqgof.models.generated.worth import Worth, two_digits

CLEAR = 2.0  # errors, from which a distance counts as seen, and two distances as different


class Means(NamedTuple):
    values: Tensor  # (J,)
    root: Tensor  # (K, J): their covariance is rootᵀ root
    squared_covariance: float  # the trace of its square

    @classmethod
    def of(cls, bundles: Tensor) -> Self:
        count, values = len(bundles), bundles.mean(0)
        root = (bundles - values) / math.sqrt(count * (count - 1))
        return cls(values, root, squared_covariance(bundles) / count**2)


class Distance(NamedTuple):
    value: float
    error: float
    own_variance: float  # the part that comes from the generated events
    along_data: Tensor  # (K,): δ̂ times the root of C
    overlap: float  # tr AC

    @classmethod
    def between(cls, generated: Means, data: Means) -> Self:
        difference = generated.values - data.values
        value = _squared(difference) - _squared(generated.root) - _squared(data.root)
        overlap, along_data = _squared(generated.root @ data.root.T), data.root @ difference

        # The noise in δ̂ inflates δ̂ᵀAδ̂ by tr A(A + C), and δ̂ᵀCδ̂ alike.
        own = max(0.0, _squared(generated.root @ difference) - generated.squared_covariance - overlap)
        shared = max(0.0, _squared(along_data) - data.squared_covariance - overlap)
        own_variance = 4 * own + 2 * generated.squared_covariance + 4 * overlap
        error = math.sqrt(own_variance + 4 * shared + 2 * data.squared_covariance)
        return cls(value, error, own_variance, along_data, overlap)

    def error_of_difference(self, other: Self) -> float:
        """The data's noise cancels, as far as the two generators are wrong in the same way."""
        shared = max(0.0, _squared(self.along_data - other.along_data) - self.overlap - other.overlap)
        return math.sqrt(self.own_variance + other.own_variance + 4 * shared)

    def is_tied_with(self, other: Self) -> bool:
        return abs(self.value - other.value) <= CLEAR * self.error_of_difference(other)

    @property
    def worth(self) -> Worth:
        """The number of real events whose means lie as far from the true ones."""
        if self.value > CLEAR * self.error:
            return Worth(two_digits(1 / self.value), False)
        return Worth(two_digits(1 / (max(self.value, 0) + CLEAR * self.error)), True)


def _squared(numbers: Tensor) -> float:
    return float(numbers.square().sum())
