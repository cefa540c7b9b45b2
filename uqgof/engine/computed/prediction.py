"""What a fit predicts for the mean of each kernel, and how well it knows that to first order."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor

from uqgof.density import DensityModel
from uqgof.engine.calibrations import can_refit, capacity_for, gets_the_ceiling
from uqgof.engine.computed.covariances import N_BUNDLES, Covariances, events_seen
from uqgof.engine.computed.families import Families
from uqgof.engine.settings import Settings
from uqgof.null_model import NullModel
from uqgof.numerics.blocks import blocks
from uqgof.numerics.seeds import derive_seed

LEAST_REFERENCE_SIZE = 2**13
REFERENCE_EVENTS_PER_PARAMETER = 6  # few: the refits make up for the noise of the Fisher matrix
POWERS = (1, 2, 3)
FARTHEST = 1e100  # a coordinate whose square is still finite
MEAN_CHUNK = 2**15
MEAN_EVENTS_PER_EVENT = 8
SHARPEST_FIT = 4  # times its training events, that an approximation can be worth
UNSEEN_UNDER_A_KERNEL = 0.25  # training events that any fit may have missed


class _Sizes(NamedTuple):
    """All that depends on the size of the data."""

    n_chunks: int  # of sampled events, for a model without closed forms
    doubt: float  # below 1 for a model that claims the true shape, and so is held to its tails by many data


class Prediction:
    def __init__(self, model: NullModel, settings: Settings, n_test: float) -> None:
        self.model, self.families = model, Families(model, settings)
        n_scores = model.n_parameters * settings.profiled
        size = settings.reference_size or max(LEAST_REFERENCE_SIZE, REFERENCE_EVENTS_PER_PARAMETER * n_scores)
        self.reference = model.reference(size, derive_seed(0, "reference"))
        self.n_seen = events_seen(model)

        self._sizes = self._sizes_for(n_test)
        (self._cell_means, squares, cubes), shares, self.sampling_noise = self._moments()
        means, centered = self._cell_means, self.centered_blocks(self.reference.events)
        self.means, variances = shares @ means, shares @ (squares - means.square()).clamp(min=0)
        self.covariances = Covariances.of(model, settings, self.reference, centered, variances, self.families.together)

        # Where the model expects next to nothing, the training sample cannot vouch for it.
        noise = self.covariances.training_noise
        self.unseen = UNSEEN_UNDER_A_KERNEL * self._sizes.doubt * noise
        self.of_the_unseen = self.unseen * self._sizes.doubt * noise  # the variance that they add to a predicted mean
        third = shares @ (cubes - 3 * means * squares + 2 * means**3)
        self.variances = variances + self.unseen
        self.jumps = (third + self.unseen) / self.variances  # of a count with the same skew

    def serves(self, n_test: float) -> bool:
        """Whether one made for this many events would be the same."""
        other = self._sizes_for(n_test)
        return other.doubt == self._sizes.doubt and (other == self._sizes or not self.sampling_noise)

    def _sizes_for(self, n_test: float) -> _Sizes:
        model, n = self.model, capacity_for(math.ceil(n_test))
        is_exact = can_refit(model) and not cast(DensityModel, model).is_approximation
        enough = math.inf if is_exact else self.n_seen * (1 if gets_the_ceiling(model) else SHARPEST_FIT)
        compared = min(n_test, enough)  # beside the fit's own error, fewer will do
        doubt = min(1, self.n_seen / n) if is_exact else 1
        return _Sizes(math.ceil(MEAN_EVENTS_PER_EVENT * compared / MEAN_CHUNK), doubt)

    def sums(self, events: Tensor, weights: Tensor) -> Tensor:
        """Σ w·k, for weights (N,) or (N, K)."""
        total = weights.new_zeros(len(self.families), *weights.shape[1:])
        for rows in blocks(events, 4):
            total += self.families.sums(self._points(events[rows]), weights[rows])
        return total

    def centered_blocks(self, events: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """The kernels less their means, (J, n), for N_BUNDLES events at a time."""
        points, spectrum = self._points(events), self.model.given_spectrum
        for rows in (slice(start, start + N_BUNDLES) for start in range(0, len(events), N_BUNDLES)):
            means = self._cell_means[spectrum.cells(events[rows])] if spectrum else self._cell_means
            yield rows, self.families(points[rows]).sub_(means.T)

    def _points(self, events: Tensor) -> Tensor:
        return self.model.kernel_coordinates(events).clamp(-FARTHEST, FARTHEST)

    def _moments(self) -> tuple[Tensor, Tensor, float]:
        """E k, E k² and E k³ in each cell, (3, C, J); the cells' shares; and one over the number of events sampled.

        The cells are those of a conditional model's given values, between which nothing scatters. Others have one.
        """
        spectrum, zeros = self.model.given_spectrum, self.reference.weights.new_zeros
        if exact := [each for power in POWERS if (each := self.families.means(self.model, power)) is not None]:
            return torch.stack(exact)[:, None], zeros(1) + 1, 0.0
        size, n_cells = self._sizes.n_chunks * MEAN_CHUNK, spectrum.n_cells if spectrum else 1
        moments, counts = zeros(len(POWERS), n_cells, len(self.families)), zeros(n_cells)
        for index in range(self._sizes.n_chunks):
            events = self.model.sample(MEAN_CHUNK, derive_seed(0, "means", index))
            for cell, points in enumerate(_by_cell(self._points(events), spectrum.cells(events) if spectrum else None)):
                counts[cell] += len(points)
                moments[:, cell] += self.families.summed_powers(points)
        return moments / counts.clamp(min=1)[:, None], counts / size, 1 / size


def _by_cell(points: Tensor, cells: Tensor | None) -> Sequence[Tensor]:
    return [points] if cells is None else points[cells.argsort(stable=True)].split(cells.bincount().tolist())
