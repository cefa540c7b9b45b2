"""Which terms are worth a trial. Quick sums over the residuals rank them, and the evidence then decides."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqgof.numerics import kmeans
from uqgof.two_sample.copies import Array
from uqgof.two_sample.pool import PROBE_EVENTS, WHITENING_RIDGE
from uqgof.two_sample.reweighting.terms import LEVEL_WIDTH, Factor, JointKernels, Product, Shape, Term, features
from uqgof.two_sample.reweighting.views import REACH, Axis, places

CELLS = 1024  # along a coordinate
SINGLES: dict[Shape, tuple[float, ...]] = {"bump": (0.03, 0.06, 0.12, 0.25, 0.5, 1.0), "step": (0.06, 0.15, 0.4)}
SHARP = 1e-4  # the width of a cut
CURVE_WIDTHS = (1.5, 0.6, 0.2)
SURFACE = (-2.4, -1.2, 0.0, 1.2, 2.4), 1.2  # the centres and the width of each column's bumps in a pair
MOST_PAIR_LEVELS = 50
MOST_PRODUCTS = 66
MOST_PAIR_EVENTS = 2**18
JOINT_KERNELS = ((0.3, 64), (0.08, 128))  # the mass under one, and their number
MOST_JOINT_COLUMNS = 12


class Offer(NamedTuple):
    promise: float  # roughly, in standard deviations
    term: Term


class Candidates:
    """`residuals` and `curvatures` are the first two derivatives of each event's log-likelihood."""

    def __init__(self, axes: Sequence[Axis], probe: Tensor) -> None:
        self.places, self.probe = places(axes), probe[:, :PROBE_EVENTS].cpu()
        self.levels: dict[int, Factor] = {}
        self.lines: list[tuple[int, Factor]] = []  # each with its column
        self.broad: list[tuple[int, Factor]] = []
        for column, (axis, (level, value, coordinate)) in enumerate(zip(axes, self.places, strict=True)):
            if level is not None:
                numbers = range(len(axis.levels) == 2 and not axis.is_ordered, len(axis.levels))  # a flag needs one
                self.levels[column] = factor = Factor(level, "bump", tuple(map(float, numbers)), LEVEL_WIDTH)
                (self.lines if len(numbers) == 1 else self.broad).append((column, factor))
            if value is not None and coordinate is not None:
                self.lines.append((column, Factor(value)))
                self.broad.append((column, Factor(coordinate, "bump", *SURFACE)))
        self.sides = [*self.lines, *self.broad]
        self.ranges = {view: (float(row.min()), float(row.max())) for view, row in enumerate(self.probe.nan_to_num())}

    def simple(self) -> list[Term]:
        """Lines and parabolas in each column, which are always on trial."""
        lines = [Product((column,), (factor,)) for column, factor in self.lines]
        squares = [each._replace(factors=each.factors * 2) for each in lines if each.factors[0].shape == "line"]
        bent = [Product((n,), (Factor(view),)) for n, (*_, view) in enumerate(self.places) if view is not None]
        return [*lines, *squares, *bent]

    def in_columns(self, views: Tensor, residuals: Tensor, curvatures: Tensor, held: Sequence[Term]) -> Iterator[Offer]:
        for column, (level, _, coordinate) in enumerate(self.places):
            if level is not None and len((factor := self.levels[column]).centers) > 1:
                sums, sizes = _histograms(views[level].long() + 1, len(factor.centers) + 1, residuals, curvatures)
                squares = (sums**2 / (sizes + 1))[1:]
                yield Offer(_excess(squares.sum(), len(squares)), Product((column,), (factor,)))
                best = factor._replace(centers=(float(squares.argmax()),))
                yield Offer(math.sqrt(squares.max()), Product((column,), (best,)))
            if coordinate is not None:
                cells = ((views[coordinate] + REACH) * (CELLS / 2 / REACH)).clamp_(0, CELLS - 1).nan_to_num_(CELLS)
                sums, sizes = _histograms(cells.long(), CELLS + 1, residuals, curvatures)[:, :CELLS]
                own = [each.factors[0] for each in held if isinstance(each, Product) and len(each.factors) == 1]
                own = [each for each in own if each.view == coordinate and len(each.centers) == 1]
                for promise, factor in self._along(coordinate, sums, sizes, own):
                    yield Offer(promise, Product((column,), (factor,)))

    def _along(self, view: int, sums: Array, sizes: Array, held: Sequence[Factor]) -> Iterator[tuple[float, Factor]]:
        """The best bump, soft step and cut, beyond a parabola and the single ones that are held; and the curves."""
        known = np.vstack([_middles() ** np.arange(3)[:, None], *map(_on_cells, held)])
        spectrum, axes = np.linalg.eigh(known * sizes @ known.T)
        known = (axes / np.sqrt(spectrum.clip(0) + 1e-2)).T @ known
        sums = sums - sizes * (known @ sums @ known)
        probes = np.vstack([sums, sizes * known]).T.astype(np.float32)
        for singles, table, squared in _singles():
            products = table @ probes
            left = (squared @ sizes.astype(np.float32)) * (1 + 1e-5) - (products[:, 1:] ** 2).sum(1)
            pulls = abs(products[:, 0]) / np.sqrt(left.clip(0) + 1)
            yield float(pulls.max()) - 1, singles[pulls.argmax()]._replace(view=view)
        low, high = self.ranges[view]
        for width in CURVE_WIDTHS:
            centers = width * np.arange(math.floor(low / width), math.ceil(high / width) + 1)
            table = _on_cells(curve := Factor(view, "bump", tuple(centers.tolist()), width))
            variances = (table**2 @ sizes - ((table * sizes @ known.T) ** 2).sum(1)).clip(0) + 1
            yield _excess(((table @ sums) ** 2 / variances).sum(), ((variances - 1) / variances).sum()), curve

    def in_pairs(self, views: Tensor, residuals: Tensor, curvatures: Tensor) -> Iterator[Offer]:
        """Products of two columns' factors, each made uncorrelated so that their squared pulls add up."""
        terms = [Product((), (factor,)) for _, factor in self.sides]
        sizes = [each.size for each in terms]
        probe = torch.cat([factor(self.probe) for _, factor in self.sides])
        whitening = torch.block_diag(*map(_whitening, probe.split(sizes))).to(views)
        means, sums = probe.mean(1, keepdim=True).to(views), views.new_zeros(2, len(probe), len(probe))
        for rows, table in features(terms, views[:, :MOST_PAIR_EVENTS]):
            table = whitening @ (table - means)
            sums[0].addmm_(table * residuals[:MOST_PAIR_EVENTS][rows], table.T)
            sums[1].addmm_(table.square_() * curvatures[:MOST_PAIR_EVENTS][rows], table.T)
        scores, variances = sums.cpu().numpy()
        starts = np.cumsum([0, *sizes[:-1]])
        squares, counts = (
            np.add.reduceat(np.add.reduceat(each / (variances + 1), starts), starts, 1)
            for each in (scores**2, variances)
        )
        for (i, (column, factor)), (j, (other, partner)) in itertools.combinations(enumerate(self.sides), 2):
            is_redundant = column == other or {factor.shape, partner.shape} == {"line", "bump"} and False
            if not is_redundant and sizes[i] * sizes[j] <= 5 * MOST_PAIR_LEVELS:
                term = Product((min(column, other), max(column, other)), (factor, partner))
                yield Offer(_excess(squares[i, j], counts[i, j]), term)

    def joint(self, used: Sequence[int]) -> Iterator[Term]:
        """Kernels in the columns that matter so far, and in all of them."""
        ordered = {n: view for n, (*_, view) in enumerate(self.places) if view is not None}
        for columns in dict.fromkeys([tuple(each for each in used if each in ordered), tuple(ordered)]):
            if 2 <= len(columns) <= MOST_JOINT_COLUMNS:
                views = tuple(ordered[each] for each in columns)
                points = self.probe[[*views], :2048].nan_to_num()
                points = points.T @ (whitening := _whitening(points, WHITENING_RIDGE).T)
                centers = points[kmeans.spread_rows(points, JOINT_KERNELS[-1][1])]
                for mass, count in JOINT_KERNELS:  # as in the sample test
                    width = math.sqrt(2 / (mass ** (-2 / len(views)) - 1))
                    yield JointKernels(columns, views, _frozen(whitening), _frozen(centers[:count]), width)


def _histograms(cells: Tensor, n: int, *weights: Tensor) -> Array:
    return np.stack([cells.bincount(each, n).cpu().numpy() for each in weights]).astype(float)


def _excess(squares: float, count: float) -> float:
    """A χ² of `count` degrees of freedom, in standard deviations."""
    return math.sqrt(2 * squares) - math.sqrt(2 * count)


def _whitening(table: Tensor, ridge: float = 1e-4) -> Tensor:
    spectrum, axes = torch.linalg.eigh(table.cov(correction=0).reshape(len(table), -1))
    return (axes * (spectrum.clamp(min=0) + ridge).rsqrt()).T


def _frozen(table: Tensor) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, table.tolist()))


def _middles() -> Array:
    return (np.arange(CELLS) + 0.5) * (2 * REACH / CELLS) - REACH


def _on_cells(factor: Factor) -> Array:
    return factor._replace(view=0)(torch.from_numpy(_middles()[None])).numpy()


@cache
def _singles() -> list[tuple[list[Factor], Array, Array]]:
    """The bumps, the soft steps and the cuts that are scanned, with their values in the cells and those squared."""
    kinds = [
        [Factor(0, shape, tuple(np.arange(-REACH, REACH, min(width / 2, 0.1)).tolist()), width) for width in widths]
        for shape, widths in SINGLES.items()
    ]
    kinds.append([Factor(0, "step", tuple((_middles() + REACH / CELLS).tolist()), SHARP)])
    singles = [[each._replace(centers=(center,)) for each in kind for center in each.centers] for kind in kinds]
    tables = [np.vstack([*map(_on_cells, kind)]).astype(np.float32) for kind in kinds]
    return [(each, table, table**2) for each, table in zip(singles, tables, strict=True)]
