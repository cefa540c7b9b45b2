"""A density that is known exactly and lies close to some events, whatever their tails, bounds or units."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from uqgof.models.mixture.model import GaussianMixture

KNOTS = 65
MOST_COMPONENTS = 24
JITTER = 0.03


class Proposal:
    """A Gaussian mixture in normal scores z, to which a piecewise linear map takes each column.

    It ends where the events end, so that a model with bounds is not asked about values beyond them.
    """

    def __init__(self, events: Tensor) -> None:
        n, dimension = events.shape
        reach = -float(torch.special.ndtri(torch.tensor(0.5 / n, device="cpu")))
        levels = torch.linspace(-reach, reach, KNOTS, device="cpu").to(events)
        ranks = (torch.special.ndtr(levels) * n).long().clamp(0, n - 1)
        knots = [_strictly_rising(column[ranks], levels) for column in events.sort(0).values.T]
        self._x_knots, self._z_knots = zip(*knots, strict=True)
        z = self.normal_scores(events)
        k = max(1, min(MOST_COMPONENTS, 4 * dimension, n // (20 * math.comb(dimension + 2, 2))))
        mixture = GaussianMixture(k, n_starts=1, tol=1e-4, max_iter=100, covariance_floor=JITTER**2, device=z.device)
        self._mixture = mixture.fit(z + JITTER * torch.randn_like(z))  # which also parts tied values

    def normal_scores(self, events: Tensor) -> Tensor:
        return _map(events, self._x_knots, self._z_knots)[0]

    def log_prob(self, events: Tensor) -> Tensor:
        z, slopes = _map(events, self._x_knots, self._z_knots)
        return self._mixture.log_prob(z) + slopes.log().sum(1)

    def sample(self, n: int, seed: int) -> Tensor:
        """Those of n draws that lie within the knots. The others count as events where the model has no density."""
        values, slopes = _map(self._mixture.sample(n, seed), self._z_knots, self._x_knots)
        return values[(slopes > 0).all(1)]


def _strictly_rising(x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    kept = torch.cat([x.new_ones(1, dtype=torch.bool), x.diff() > 0])
    return x[kept], z[kept]


def _map(values: Tensor, sources: Sequence[Tensor], targets: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Each column's piecewise linear map from its source knots to its target knots, and the slope: 0 beyond them."""
    mapped, slopes = torch.empty_like(values), torch.empty_like(values)
    for i, (source, target) in enumerate(zip(sources, targets, strict=True)):
        inside = values[:, i].clamp(source[0], source[-1])
        piece = torch.searchsorted(source[1:-1], inside)
        slope = (target.diff() / source.diff())[piece]
        mapped[:, i], slopes[:, i] = target[piece] + slope * (inside - source[piece]), slope * (inside == values[:, i])
    return mapped, slopes
