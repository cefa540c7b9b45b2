"""Weighted events: their checks, the cancelling of negative weights, and how noisy the weights make each region."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from uqgof.data.events import EventsLike, as_numbers
from uqgof.errors import InputError
from uqgof.numerics.arrays import Array
from uqgof.numerics.seeds import derive_seed, seeded

EVENTS_PER_CELL = 32
MOST_CELLS = 512
NEIGHBOURS = 3
MOST_OVERSAMPLING = 8
CLEARLY_NEGATIVE = -4.5  # standard deviations


@dataclass(frozen=True)
class WeightVariance:
    """Near x, a weighted sample is as noisy as 1 / at(x) unweighted events of the same density would be."""

    anchors: Tensor  # (A, D), the middles of cells of equally many events
    scale: Tensor  # (D,)
    variances: Tensor  # (A,): Σw² / Σw in each cell, for weights that sum to 1
    effective_size: Tensor  # (Σw)² / Σw²

    def at(self, events: Tensor) -> Tensor:
        from scipy.spatial import KDTree  # late: only weighted events need it

        tree, points = KDTree((self.anchors / self.scale).numpy()), (events.cpu() / self.scale).numpy()
        distances, nearest = tree.query(points, [*range(1, 1 + min(NEIGHBOURS, len(self.anchors)))])
        logs = np.average(self.variances.log().numpy()[nearest], axis=1, weights=1 / (distances + 1e-9))
        return torch.from_numpy(logs).exp().to(events.device)

    def outline(self) -> list[float]:
        """A few numbers by which a saved null distribution knows the weights again."""
        offsets = (self.anchors - self.anchors.amin(0)) / self.scale
        return [float(self.effective_size), *(self.variances @ offsets).tolist()]


def as_weights(weights: EventsLike, n: int, role: str, is_a_part: bool = False) -> Tensor:
    """Only those of a whole sample need a positive sum."""
    values = as_numbers(weights, role)
    if values.shape != (n,):
        raise InputError(f"{role} must hold one value for each of the {n:,} events, not {tuple(values.shape)}")
    if len(invalid := (~values.isfinite()).nonzero()):
        raise InputError(f"{role} must be finite, but is {values[int(invalid[0])]} at index {int(invalid[0])}")
    if not (is_a_part or values.sum() > 0):
        raise InputError(f"{role} must have a positive sum, not {float(values.sum()):g}")
    return values


def effective_size_of(weights: Tensor | Array) -> float:
    """(Σw)² / Σw²"""
    return float(weights.sum() ** 2 / (weights**2).sum())


def shares_and_variance(events: Tensor, weights: Tensor, role: str) -> tuple[Tensor | None, WeightVariance | None]:
    """The weights, scaled to sum to 1 and with the negative ones cancelled, and their variance. None if all alike."""
    given = weights.cpu()
    if (worth := effective_size_of(given)) < 2:
        raise InputError(f"the weights of {role} leave the events worth only {worth:.2g}; 2 are needed")
    if (given == given[0]).all():
        return None, None
    from scipy.spatial import KDTree

    values, signed = events.cpu(), given / given.sum()
    scale = torch.from_numpy(np.ptp(np.quantile(values.numpy(), [0.05, 0.95], axis=0), axis=0))
    scale = torch.where(scale > 0, scale, 1)
    order = torch.from_numpy(KDTree((values / scale).numpy(), leafsize=1).indices)  # its halves are compact cells
    shares = torch.zeros_like(signed).index_put_((order,), _cancelled(signed[order], values[order], role))

    cell = _cells(len(order), min(MOST_CELLS, 2 ** max(0, int(math.log2(len(order) / EVENTS_PER_CELL)))))
    sizes = signed[order].abs().clamp(min=1e-100)
    sums, squares, emphasis = cell.bincount(shares[order]), cell.bincount(sizes**2), sizes**1.5
    # Where the weights change across a cell, Σw² / Σw is their value at this weighted middle.
    anchors = torch.stack([cell.bincount(emphasis * column) / cell.bincount(emphasis) for column in values[order].T], 1)
    variance = WeightVariance(anchors, scale, squares / sums.maximum(squares.sqrt()), 1 / (signed @ signed))
    return shares.to(events.device), variance


def draw_like(
    draw: Callable[[int, int], Tensor], n: int, variance: WeightVariance | None, seed: int
) -> tuple[Tensor, Tensor | None]:
    """n events; or events and weights, thinned so that each region is as noisy as `variance` says."""
    if variance is None:
        return draw(n, seed), None
    least = max(float(variance.variances.min()), 1 / (MOST_OVERSAMPLING * float(variance.effective_size)))
    events = draw(math.ceil(1 / least), seed)
    weights = (variance.at(events) / least).clamp(min=1)
    with seeded(derive_seed(seed, "thinning"), events.device):
        kept = torch.rand_like(weights) * weights < 1
    return events[kept], weights[kept]


def _cells(n: int, count: int) -> Tensor:
    return torch.arange(n, device="cpu") * count // n


def _cancelled(signed: Tensor, events: Tensor, role: str) -> Tensor:
    """Weights that are not negative: each negative one is shared out in the smallest cell whose sum is positive.

    That keeps the density on all larger scales. A likelihood with negative weights would have no maximum.
    """
    weights = signed
    for level in reversed(range(math.ceil(math.log2(len(signed))))):
        if weights.min() >= 0:
            break
        cell = _cells(len(signed), 2**level)
        sums, sizes, squares = (cell.bincount(each) for each in (weights, weights.abs(), signed**2))
        if (pulls := sums / squares.sqrt()).min() < CLEARLY_NEGATIVE:
            place = ", ".join(f"{value:.4g}" for value in events[cell == pulls.argmin()].median(0).values)
            raise InputError(f"the weights of {role} make the density negative near ({place}), as no model can")
        weights = torch.where(sums[cell] > 0, weights.abs() * (sums / sizes)[cell], weights)
    return weights
