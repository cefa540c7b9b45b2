"""Which terms are worth a trial. The scans rank them, and the evidence then decides."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqgof.numerics import kmeans
from uqgof.numerics.arrays import Array
from uqgof.two_sample.pool import WHITENING_RIDGE
from uqgof.two_sample.reweighting.scans import SHARP, Residuals, whitening
from uqgof.two_sample.reweighting.terms import Bend, Factor, JointKernels, Product, Term
from uqgof.two_sample.reweighting.views import Axis, places

PROBE_EVENTS, CENTER_EVENTS = 8192, 2048
CURVE_WIDTHS = (1.5, 0.6, 0.2)
SURFACE = (-2.4, -1.2, 0.0, 1.2, 2.4), 1.2  # the centres and the width of each column's bumps in a pair
JOINT_KERNELS = ((0.3, 64), (0.08, 128))  # the mass under one, and their number
MOST_JOINT_COLUMNS = 12
BEND_WIDTH, LEAST_BENT = 1.5, 0.1  # in the index's standard deviations; the least of those
THIN, THINNEST, MOST_THIN = 0.05, 1e-8, 4  # shares of a variance; columns
MOST_SINGLES, MOST_PRODUCTS, MOST_CUTS = 24, 66, 2  # in a round
NEW_FEATURES, LARGEST_TERM = 128, 256  # in a round's larger terms; in one
LEAST_PROMISE, JOINT_PROMISE, NEW_COLUMN, RENEWED = 1.0, 2.0, 0.7, 1.5  # standard deviations


class Offer(NamedTuple):
    promise: float
    term: Term


class Candidates:
    def __init__(self, axes: Sequence[Axis], views: Tensor) -> None:
        self.probe = views[:, :PROBE_EVENTS].cpu()
        self.lines: list[Product] = []  # of the values and the flags
        self.simple: list[Term] = []  # which are always on trial
        self.levels: dict[int, Factor] = {}
        self.coordinates: dict[int, int] = {}  # the view of each column that has an order
        self.tried: dict[Term, float] = {}  # with what they promised then
        for column, (axis, (level, value, coordinate)) in enumerate(zip(axes, places(axes), strict=True)):
            if level is not None:
                numbers = range(
                    len(axis.kind.atoms) == 2 and not axis.is_ordered, len(axis.kind.atoms)
                )  # a flag needs one
                factor = Factor(level, "level", tuple(map(float, numbers)))
                if len(numbers) == 1:
                    self.lines.append(Product((column,), (factor,)))
                else:
                    self.levels[column] = factor
            if value is not None and coordinate is not None:
                self.coordinates[column] = coordinate
                self.lines.append(Product((column,), (Factor(value),)))
                self.simple += [Product((column,), (Factor(value),) * 2), Product((column,), (Factor(coordinate),))]
        self.thin = [*self._thin_directions()]

    def most_promising(self, residuals: Residuals, chosen: Sequence[Term], is_first: bool) -> list[Term]:
        """The best single features, and as many of the larger terms as a round can afford."""
        used = {column for each in chosen for column in each.columns}
        held = [each for each in chosen if isinstance(each, Product) and each.size == 1]
        offers = [*self._in_columns(residuals, held), *self._in_pairs(residuals), *self._in_boxes(residuals, held)]
        offers = [Offer(promise - NEW_COLUMN * len({*term.columns} - used), term) for promise, term in offers]
        offers += [] if is_first else [Offer(JOINT_PROMISE, each) for each in (*self.thin, *self._joint(sorted(used)))]
        singles, products, larger, room = [], [], [], 0 if is_first else NEW_FEATURES
        for promise, term in sorted(offers, key=lambda each: -each.promise):
            if isinstance(term, Product) and term.is_quadratic:
                products.append(term)
            elif term.size == 1 and promise > LEAST_PROMISE:
                singles.append(term)
            elif term.size > 1 and room > term.size / 2 and promise > self.tried.get(term, -2) + RENEWED:
                larger.append(term)
                self.tried[term], room = promise, room - term.size
        return [*self.simple, *singles[:MOST_SINGLES], *products[:MOST_PRODUCTS], *larger]

    def bend(self, amplitudes: Array, products: Sequence[Product] = ()) -> Iterator[Bend]:
        """Of the sum of the lines and these products of them, unless that hardly varies."""
        lines = tuple(each.factors[0] for each in self.lines)
        pairs = zip((each.factors for each in products), amplitudes[len(lines) :].tolist(), strict=True)
        quadratic = tuple((lines.index(first), lines.index(second), size) for (first, second), size in pairs)
        bend = Bend((), lines, tuple(amplitudes[: len(lines)].tolist()), quadratic)
        index = bend.index_of(torch.cat([each(self.probe) for each in lines]))
        mean, spread = float(index.mean()), float(index.std())
        if spread > LEAST_BENT:
            width = BEND_WIDTH * spread
            curve = Factor(0, "bump", tuple((mean + width * np.arange(-3, 4)).tolist()), width)
            trends = curve(index[None]) @ (index - mean) / (len(index) * spread**2)
            yield bend._replace(curve=curve, trends=tuple(trends.tolist()))

    def _thin_directions(self) -> Iterator[Bend]:
        """Curves in what the others leave of a column that they nearly fix. That is where a resolution shows."""
        table = torch.cat([each.factors[0](self.probe) for each in self.lines]).double() if self.lines else None
        if table is not None:
            precision = (root := whitening(table, THINNEST)).T @ root
            left = 1 / (precision.diagonal() * table.var(1))
            for line in left.argsort()[:MOST_THIN].tolist():
                if left[line] < THIN:
                    yield from self.bend((precision[line] / precision[line, line].sqrt()).numpy())

    def _in_columns(self, residuals: Residuals, held: Sequence[Product]) -> Iterator[Offer]:
        for column, levels in self.levels.items():
            yield from (Offer(promise, Product((column,), (each,))) for promise, each in residuals.in_levels(levels))
        for column, view in self.coordinates.items():
            own = [each.factors[0] for each in held if [factor.view for factor in each.factors] == [view]]
            low, high = map(float, self.probe[view].nan_to_num().aminmax())
            steps = {width: range(math.floor(low / width), math.ceil(high / width) + 1) for width in CURVE_WIDTHS}
            curves = [Factor(view, "bump", tuple(width * n for n in each), width) for width, each in steps.items()]
            for promise, factor in residuals.along(view, own, curves):
                yield Offer(promise, Product((column,), (factor,)))

    def _in_pairs(self, residuals: Residuals) -> Iterator[Offer]:
        sides = [(each.columns[0], each.factors[0]) for each in self.lines] + [*self.levels.items()]
        sides += [(column, Factor(view, "bump", *SURFACE)) for column, view in self.coordinates.items()]
        promises = residuals.in_pairs([factor for _, factor in sides], self.probe)
        for (i, (column, factor)), (j, (other, partner)) in itertools.combinations(enumerate(sides), 2):
            if column != other and (term := Product((column, other), (factor, partner))).size <= LARGEST_TERM:
                yield Offer(float(promises[i, j]), term)

    def _in_boxes(self, residuals: Residuals, held: Sequence[Product]) -> Iterator[Offer]:
        """A second cut on one side of a first, in each of their four corners."""
        factors = (pair for each in held for pair in zip(each.columns, each.factors, strict=False))
        for column, cut in [*{column: each for column, each in factors if abs(each.width) == SHARP}.items()][
            :MOST_CUTS
        ]:
            for first in (cut, cut._replace(width=-cut.width)):
                inside = residuals.within(first)
                scans = ((next(inside.along(view, (), ())), n) for n, view in self.coordinates.items() if n != column)
                for (promise, second), other in sorted(scans)[-1:]:
                    for side in (second, second._replace(width=-SHARP)):
                        yield Offer(promise, Product((column, other), (first, side)))

    def _joint(self, used: Sequence[int]) -> Iterator[Term]:
        """Kernels in the columns that matter so far, and in all of them."""
        for columns in dict.fromkeys([tuple(each for each in used if each in self.coordinates), (*self.coordinates,)]):
            if 2 <= len(columns) <= MOST_JOINT_COLUMNS:
                views = tuple(self.coordinates[each] for each in columns)
                points = self.probe[[*views], :CENTER_EVENTS].nan_to_num()
                points = points.T @ (transform := whitening(points, WHITENING_RIDGE).T)
                centers = points[kmeans.spread_rows(points, JOINT_KERNELS[-1][1])]
                for mass, count in JOINT_KERNELS:  # whose widths follow as in the sample test
                    width = math.sqrt(2 / (mass ** (-2 / len(views)) - 1))
                    yield JointKernels(columns, views, _frozen(transform), _frozen(centers[:count]), width)


def _frozen(table: Tensor) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, table.tolist()))
