"""Choosing the prior variances by the evidence, which is the likelihood averaged over the prior.

The log-likelihood is taken to second order, as b·θ − ½ θ·Hθ. A group of amplitudes θ gets a variance only if that
raises the log-evidence by more than the group's cost, so chance alone leaves the weights flat. The matrices are small,
and are handled on the host.
"""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uqgof.numerics.arrays import Array

VARIANCES = np.geomspace(1e-7, 30, 40)
FIRST_COST, COLUMN_COST = 1.0, 0.5  # in nats: of any weights at all; of each column in use, besides log D
PASSES = 3
WORTH_A_CHANGE = 0.3  # nats


class Group(NamedTuple):
    features: NDArray[np.intp]
    columns: tuple[int, ...]
    cost: float  # in nats, besides that of its columns


class Likelihood(NamedTuple):
    curvature: Array  # H
    slope: Array  # b
    noise: Array  # the variance of each feature's score, as measured; without weights it is about H's diagonal

    def best_amplitudes(self, variances: Array) -> Array:
        free, amplitudes = np.flatnonzero(variances), np.zeros_like(self.slope)
        precision = self.curvature[np.ix_(free, free)] + np.diag(1 / variances[free])
        amplitudes[free] = np.linalg.solve(precision, self.slope[free])
        return amplitudes

    def dispersion(self, features: NDArray[np.intp]) -> float:
        """How much noisier these features are than H says, as where a few heavy events lie."""
        return max(1.0, self.noise[features].sum() / (self.curvature[features, features].sum() + 1e-9))


class Evidence:
    """Holds H and b as they are once the amplitudes that have a variance are integrated out.

    Each feature has its `least` variance, and that of every chosen group that it is in.
    """

    def __init__(self, likelihood: Likelihood, least: Array, groups: Sequence[Group], dimension: int) -> None:
        self.likelihood, self.curvature, self.slope = likelihood, likelihood.curvature.copy(), likelihood.slope.copy()
        self.groups, self.variances, self.chosen = groups, np.zeros_like(least), np.zeros(len(groups))
        self.column_cost = math.log(dimension) + COLUMN_COST
        self.uses: Counter[int] = Counter()  # of each column
        self.gain = 0.0  # in the log-evidence, less the costs
        self._widen(np.flatnonzero(least), least[least > 0])

    def maximize(self, largest: float = math.inf) -> None:
        """Among the groups up to this size. The change that gains most is made first, as correlated terms compete."""
        sizes, firsts, costs = np.array([(len(each.features), each.features[0], each.cost) for each in self.groups]).T
        firsts = firsts.astype(int)
        for _ in range(PASSES):
            is_weak = self.slope[firsts] ** 2 < 2 * (costs + 1) * self.curvature[firsts, firsts]  # too weak to pay
            allowed = np.flatnonzero((sizes <= largest) & ~((sizes == 1) & is_weak & (self.chosen == 0))).tolist()
            gains = ((self._best_change(number)[0], number) for number in allowed)
            if not (queue := sorted((-gain, number) for gain, number in gains if gain > WORTH_A_CHANGE)):
                return
            while queue:
                gain, variance = self._best_change(number := heapq.heappop(queue)[1])
                if gain > WORTH_A_CHANGE and queue and gain < -queue[0][0]:
                    heapq.heappush(queue, (-gain, number))
                elif gain > WORTH_A_CHANGE:
                    self._set(number, variance)
                    self.gain += gain

    def _best_change(self, number: int) -> tuple[float, float]:
        """The gain, and the variance that gives it."""
        (features, columns, cost), present = self.groups[number], self.chosen[number]
        if len(features) > 1:
            sizes, axes = np.linalg.eigh(self.curvature[features[:, None], features])
            slopes = self.slope[features] @ axes
        else:
            sizes, slopes = self.curvature[features, features], self.slope[features]
        left = np.maximum(1 - present * sizes, 1e-12)  # dividing by it takes the group's own variance out again
        sizes, squares = np.maximum(sizes / left, 0), (slopes / left) ** 2 / self.likelihood.dispersion(features)
        trials = np.append(VARIANCES, present)[:, None]
        gains = (squares * trials / (1 + trials * sizes) - np.log1p(trials * sizes)).sum(1) / 2
        gains -= cost + self.column_cost * sum(self.uses[each] == (present > 0) for each in columns)
        gains -= FIRST_COST * (np.count_nonzero(self.chosen) == (present > 0))
        best = gains[:-1].argmax()
        return max(gains[best], 0) - (gains[-1] if present else 0), VARIANCES[best] * (gains[best] > 0)

    def _set(self, number: int, variance: float) -> None:
        group, present = self.groups[number], self.chosen[number]
        self._widen(group.features, np.full(len(group.features), variance - present))
        self.uses.update(dict.fromkeys(group.columns, int(variance > 0) - int(present > 0)))
        self.chosen[number] = variance

    def _widen(self, features: NDArray[np.intp], changes: Array) -> None:
        """Add to these features' variances, by Woodbury's identity."""
        rows = self.curvature[features]
        solved = np.linalg.solve(np.diag(1 / changes) + rows[:, features], rows)
        self.slope -= self.slope[features] @ solved
        self.curvature -= rows.T @ solved
        self.variances[features] += changes
        self.variances[self.variances < 1e-12] = 0  # what rounding leaves of one that was taken back
