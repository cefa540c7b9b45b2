"""One round's terms side by side: their likelihood, their prior, and the amplitudes that follow from both."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from uqgof.numerics.arrays import Array
from uqgof.two_sample.reweighting.evidence import Evidence, Group, Likelihood
from uqgof.two_sample.reweighting.scans import Residuals
from uqgof.two_sample.reweighting.terms import CONSTANT, Bend, JointKernels, Product, Term, features

PANEL, CURVATURE_EVENTS = 64, 2**17
FREE = 100.0  # the constant's variance
LEAST_FREEDOM = 0.03  # the share of its fitted slope that a line keeps in any case
COST, PAIR_COST = 1.0, 1.0  # in nats: of any term, and more if it has several columns
SCAN_COST, MOST_SCAN_COST = 2.5, 5.5  # more for the best of a scan at a width of 1, and at the narrowest widths
FIRST_SIZES = (math.inf, 1, 16)  # each search starts among the groups up to this size
TEMPERATURE = 3.0  # nats, by which the searches are averaged
INDEX_VARIANCES = (0.1, 0.002)  # of the lines and the products in the index of a bend


class Choice(NamedTuple):
    amplitudes: Array
    variances: Array  # of the best search
    terms: list[Term]  # that any search chose


class Trial:
    def __init__(self, lines: Sequence[Product], others: Sequence[Term], dimension: int) -> None:
        self.terms: list[Term] = [*dict.fromkeys([CONSTANT, *lines, *others])]
        ends = np.cumsum([each.size for each in self.terms])
        self.spans = dict(zip(self.terms, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        self.size, self.dimension, self.lines = int(ends[-1]), dimension, lines
        self.products = [each for each in self.terms if isinstance(each, Product) and each.is_quadratic]

    def joined(self, amplitudes: Mapping[Term, Array]) -> Array:
        return np.concatenate([amplitudes.get(each, np.zeros(each.size)) for each in self.terms])

    def parted(self, amplitudes: Array) -> dict[Term, Array]:
        return {term: amplitudes[span] for term, span in self.spans.items() if amplitudes[span].any()}

    def likelihood(self, start: Array, residuals: Residuals, noises: Tensor) -> Likelihood:
        """To second order around the amplitudes `start`. Of a large sample, a part is enough for the curvature."""
        views, slopes, curvatures = residuals
        upper, sums = views.new_zeros(self.size, self.size).double(), views.new_zeros(3, self.size).double()
        roots = curvatures.sqrt()
        by_square = torch.stack([noises / curvatures, torch.ones_like(noises)])
        for rows, table in features(self.terms, views):
            sums[0] += table @ slopes[rows]
            table *= roots[rows]
            for first in range(0, self.size, PANEL) if rows.start < CURVATURE_EVENTS else ():
                upper[first : first + PANEL, first:] += table[first : first + PANEL] @ table[first:].T
            sums[1:] += by_square[:, rows] @ table.square_().T
        curvature, (slope, noise, diagonal) = (upper.triu() + upper.triu(1).T).cpu().numpy(), sums.cpu().numpy()
        curvature *= diagonal[0] / curvature[0, 0]
        # The first outweighs rounding, so it stays positive. The second is for rare features, which the part can miss.
        np.fill_diagonal(curvature, np.maximum(curvature.diagonal() * (1 + 4e-6), 0.8 * diagonal))
        return Likelihood(curvature, slope + curvature @ start, noise)

    def choice(self, likelihood: Likelihood) -> Choice:
        """One large term can block a few small ones that would do better, so several searches are averaged."""
        least = np.zeros(self.size)
        least[0], least[self._features(self.lines)] = FREE, LEAST_FREEDOM / likelihood.curvature[0, 0]
        owners, groups = zip(*self._groups(), strict=True)
        searches = [Evidence(likelihood, least, groups, self.dimension) for _ in FIRST_SIZES]
        for search, size in zip(searches, FIRST_SIZES, strict=True):
            search.maximize(size)
            if size < math.inf:
                search.maximize()
        shares = softmax([each.gain / TEMPERATURE for each in searches])
        shares = np.where(shares > 0.05, shares, 0) / shares[shares > 0.05].sum()
        amplitudes = shares @ [likelihood.best_amplitudes(each.variances) for each in searches]
        chosen = [owners[number] for number in np.flatnonzero(shares @ [each.chosen for each in searches])]
        return Choice(amplitudes, searches[shares.argmax()].variances, [*dict.fromkeys(chosen)])

    def indices(self, likelihood: Likelihood, choice: Choice) -> Iterator[tuple[Array, Sequence[Product]]]:
        """The best linear and the best quadratic function, beside the bends that are chosen."""
        variances = np.zeros(self.size)
        kept = self._features([CONSTANT, *(each for each in self.terms if isinstance(each, Bend))])
        variances[kept] = choice.variances[kept]
        for products in ([], self.products) if self.lines else ():
            variances[self._features(self.lines)], variances[self._features(products)] = INDEX_VARIANCES
            yield likelihood.best_amplitudes(variances)[self._features([*self.lines, *products])], products

    def _features(self, terms: Sequence[Term]) -> np.ndarray:
        return np.array([feature for each in terms for feature in self.spans[each]], np.intp)

    def _groups(self) -> Iterator[tuple[Term, Group]]:
        """Each term, and each single one of its kernels. Then all lines, and all products, for small differences."""
        for term, span in [*self.spans.items()][1:]:
            if isinstance(term, Product):
                widths = (abs(each.width) for each in term.factors if each.is_scanned)
                cost = sum(min(SCAN_COST - math.log(each), MOST_SCAN_COST) for each in widths)
                yield term, Group(span, term.columns, cost + COST + PAIR_COST * (len(term.columns) > 1))
            else:
                yield term, Group(span, (), COST + PAIR_COST)
            if isinstance(term, JointKernels):
                yield from ((term, Group(each, (), COST + PAIR_COST + math.log(term.size))) for each in span[:, None])
        squares = [each for each in self.products if len(each.columns) == 1]
        has_all = len(self.products) - len(squares) >= math.comb(len(self.lines), 2)  # the best few would pass by luck
        for family in (self.lines, self.products if has_all else squares):
            if len(family) > 1:
                yield CONSTANT, Group(self._features(family), (), COST + PAIR_COST)
