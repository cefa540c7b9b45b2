"""The families of features whose sums the two samples are compared in. All are chosen from the pool alone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from uqgof.engine.kernel_basis import KernelBasis
from uqgof.numerics import kmeans
from uqgof.two_sample.pool import PROBE_EVENTS, Pool

Effect = Literal["shift", "width", "correlation", "local"]
Box = dict[int, tuple[float, float]]  # limits on some views

COLUMN_WIDTHS = (1.0, 0.4, 0.16, 0.07)
MOST_COLUMN_KERNELS = 8000  # of one width; wide data go without the narrow ones
PAIR_WIDTH = 0.5
MOST_KERNEL_PAIRS = 32
PRODUCTS_PER_COLUMN = 32
STEP_SPACING, STEP_WIDTH = 0.6, 0.12
ATOMS_PER_COLUMN, LEAST_ATOM, ATOM_WIDTH = 4, 5, 1e-3
JOINT_KERNELS = ((0.2, 128, 0.02), (0.02, 384, 0.12), (0.005, 1024, 0.02))  # mass under one, count, `together`
CANDIDATES = 2**13  # events among which the centres are chosen
HALF_WIDTH = 1.5  # in kernel widths: about the box that best counts a peak of that width


@dataclass
class Family(ABC):
    """`alone` and `together` are its shares of the false alarms: for its single features, and for their sum."""

    kind: Effect
    alone: float
    together: float
    views: Tensor  # (J, k): those that each feature sees

    def __len__(self) -> int:
        return len(self.views)

    @abstractmethod
    def __call__(self, points: Tensor) -> Tensor:
        """The features (J, n) of some events' views (V, n)."""

    def box(self, index: int) -> Box:
        """Where a local feature is large."""
        return {}


@dataclass
class Products(Family):
    """x, x² or x·y."""

    def __call__(self, points: Tensor) -> Tensor:
        first, *others = (_rows(points, each) for each in self.views.T)
        return first.mul_(others[0]) if others else first


@dataclass
class Tails(Family):
    """A smooth step, from an edge outwards."""

    edges: Tensor  # (J, 1)

    def __call__(self, points: Tensor) -> Tensor:
        edges = self.edges.to(points)
        beyond = _rows(points, self.views[:, 0]).sub_(edges).mul_(edges.sign() / STEP_WIDTH)
        return beyond.clamp_(min=-20).sigmoid_()

    def box(self, index: int) -> Box:
        edge = float(self.edges[index])
        return {int(self.views[index]): (edge, math.inf) if edge > 0 else (-math.inf, edge)}


@dataclass
class Bumps(Family):
    """Gaussian kernels in one view, in rising order; or in two, as products of such."""

    centers: Tensor  # (J, k)
    width: float

    def __post_init__(self) -> None:
        factors, places = np.unique(self.views.numpy() + 1j * self.centers.numpy(), return_inverse=True)
        self._views, self._centers = torch.from_numpy(factors.real).long(), torch.from_numpy(factors.imag[:, None])
        self._places = torch.from_numpy(places.reshape(self.views.shape).T.copy())

    def __call__(self, points: Tensor) -> Tensor:
        squares = _rows(points, self._views).sub_(self._centers.to(points)).square_()
        factors = squares.mul_(-0.5 / math.log(2) / self.width**2).clamp_(min=-30).exp2_()
        return (
            factors if len(self._places) == 1 else _rows(factors, self._places[0]).mul_(_rows(factors, self._places[1]))
        )

    def box(self, index: int) -> Box:
        sides, reach = (
            zip(self.views[index].tolist(), self.centers[index].tolist(), strict=True),
            HALF_WIDTH * self.width,
        )
        return {view: (center - reach, center + reach) for view, center in sides}


@dataclass
class JointKernels(Bumps):
    """Gaussian kernels in all coordinates, after a linear map."""

    whitening: Tensor  # (D, D)

    def __post_init__(self) -> None:
        centers = self.centers.to(self.whitening) @ self.whitening
        self._kernels = KernelBasis(centers, torch.full_like(centers[0], self.width))

    def __call__(self, points: Tensor) -> Tensor:
        return self._kernels(points[: len(self.whitening)].T @ self.whitening)


def all_families(pool: Pool) -> list[Family]:
    """Their shares were set by hand, so that no kind of difference is neglected."""
    quantities = pool.quantities | {view: each.quantity for view, each in pool.residuals.items()}
    quantities = {view: each for view, each in quantities.items() if each.column in pool.modelled}
    varied = [view for view, each in quantities.items() if not each.has_two_values]  # which have a width and tails
    linear, squared = (torch.tensor([*each], dtype=torch.long, device="cpu")[:, None] for each in (quantities, varied))
    # The shares of a flag or of a text say all about it
    columns = [index for index, kind in enumerate(pool.kinds) if not (kind.labels or 0 < len(kind.levels) <= 2)]
    columns = [index for index in columns if index not in pool.given]
    families = [
        Products("shift", 0.24, 0.03, linear),
        Products("width", 0.12, 0.01, squared.repeat(1, 2)),
        Products("correlation", 0.07, 0.015, _pairs_of_quantities(pool)),
        _tails(pool, [*columns, *(view for view in varied if view in pool.residuals)], 0.05),
        _atoms(pool, columns),
        *column_kernels(pool, columns),
    ]
    if pool.dimension > 1:
        families += [_tails(pool, pool.isolation, 0.03, least=1), *joint_kernels(pool, pool.whitening)]
    if pool.dimension > 2:
        pairs = pairs_by_correlation(pool.covariance)
        families.append(_pair_kernels(pool, pairs[_is_modelled(pool, pairs)][:MOST_KERNEL_PAIRS]))
    return [each for each in families if len(each)]


def column_kernels(pool: Pool, columns: Sequence[int]) -> Iterator[Family]:
    """Along each single column, one width apart, and across the seam of a periodic one."""
    share = 1 if pool.dimension > 1 else 6  # they then stand in for the joint kernels
    for width in COLUMN_WIDTHS:
        seams = dict.fromkeys(pool.seams, pool.points.new_zeros(1))
        views, steps = _occupied({each: (pool.points[each] / width).round() for each in columns} | seams)
        if len(views) <= MOST_COLUMN_KERNELS or width == COLUMN_WIDTHS[0]:
            yield Bumps("local", 0.02 * share, 0.003 * share, views, steps * width, width)


def joint_kernels(pool: Pool, whitening: Tensor) -> Iterator[Family]:
    """A kernel of width w covers the share (w² / (w² + 2))^(D/2) of normal events, which sets the widths."""
    dimension = pool.dimension
    candidates = pool.points[:dimension, :CANDIDATES].T
    most = min(JOINT_KERNELS[-1][1], 1 + len(candidates) // 4)
    centers = candidates[kmeans.spread_rows(candidates @ whitening, most)]
    for mass, count, together in JOINT_KERNELS:  # k-means++ spreads its first centres as well as all of them
        some, width = centers[:count], math.sqrt(2 / (mass ** (-2 / dimension) - 1))
        views = torch.arange(dimension, device="cpu").expand(len(some), -1)
        yield JointKernels("local", 0.03, together, views, some, width, whitening.to(pool.device))


def _rows(table: Tensor, indices: Tensor) -> Tensor:
    return table.index_select(0, indices.to(table.device))


def pairs_by_correlation(covariance: Tensor) -> Tensor:
    """All pairs of columns, shape (P, 2), with the most correlated first."""
    first, second = pairs = torch.triu_indices(len(covariance), len(covariance), 1, device="cpu")
    variances = covariance.diagonal() + 1e-12
    strengths = covariance[first, second].square() / variances[first] / variances[second]
    return pairs.T[strengths.argsort(descending=True, stable=True)]


def _pairs_of_quantities(pool: Pool) -> Tensor:
    """The views of those of two different columns, with the most correlated first."""
    views, columns = torch.tensor([(view, each.column) for view, each in pool.quantities.items()], device="cpu").T
    pairs = pairs_by_correlation(pool.points[views, :PROBE_EVENTS].double().cov().reshape(len(views), -1))
    is_telling = (columns[pairs[:, 0]] != columns[pairs[:, 1]]) & _is_modelled(pool, columns[pairs])
    return views[pairs[is_telling][: PRODUCTS_PER_COLUMN * len(views)]]


def _is_modelled(pool: Pool, pairs: Tensor) -> Tensor:
    """Which pairs of columns are not both given."""
    return torch.isin(pairs, pairs.new_tensor(pool.modelled)).any(1)


def _tails(pool: Pool, views: Sequence[int], share: float, least: float = -math.inf) -> Family:
    places, steps = _occupied({each: (pool.points[each] / STEP_SPACING).trunc() for each in views})
    kept = (steps[:, 0] != 0) & (steps[:, 0] >= least)
    return Tails("local", share, 0.0, places[kept], steps[kept] * STEP_SPACING)


def _atoms(pool: Pool, columns: Sequence[int]) -> Family:
    """The values of each column that are repeated most, such as a marker or a stuck channel's."""
    atoms = {}
    for column in columns:
        distinct, ties = np.unique(pool.points[column].numpy(), return_counts=True)
        most = np.argsort(-ties, kind="stable")[:ATOMS_PER_COLUMN]
        atoms[column] = torch.from_numpy(distinct[most[ties[most] >= LEAST_ATOM]])
    return Bumps("local", 0.015, 0.0, *_occupied(atoms), ATOM_WIDTH)


def _pair_kernels(pool: Pool, pairs: Tensor) -> Family:
    """On a square lattice, wherever events lie."""
    spacing, views, centers = 1.5 * PAIR_WIDTH, [], []
    for pair in pairs:
        steps = (pool.points[pair, :PROBE_EVENTS] / spacing).round().numpy()
        sites, counts = np.unique(steps[0] + 1j * steps[1], return_counts=True)
        centers.append(torch.view_as_real(torch.from_numpy(sites[counts > 2])) * spacing)
        views.append(pair.expand(len(centers[-1]), 2))
    return Bumps("local", 0.07, 0.0, torch.cat(views), torch.cat(centers), PAIR_WIDTH)


def _occupied(steps: dict[int, Tensor]) -> tuple[Tensor, Tensor]:
    """The number of each view beside each of its distinct steps, both of shape (J, 1)."""
    distinct = [np.unique(each.numpy()) for each in steps.values()]
    views = np.repeat(np.array([*steps], int), np.array([*map(len, distinct)], int))
    return torch.from_numpy(views[:, None]), torch.from_numpy(
        np.concatenate([np.empty(0, np.float32), *distinct])[:, None]
    )
