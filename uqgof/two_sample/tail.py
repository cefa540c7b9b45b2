"""The p-value of the sample test, with its far tail by multilevel splitting.

Of a population of relabellings, the upper half is kept and copied. Each copy is then partly redrawn, as long as it
stays above the level that it has passed. Every such round halves the probability, so 22 of them reach 5σ.
"""

import math
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from uqgof.engine.tails import ENOUGH_EXCEEDANCES, counted_pvalue
from uqgof.numerics.arrays import Array, Indices
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import side_by_side
from uqgof.numerics.seeds import derive_seed
from uqgof.two_sample.relabelling import Multipliers, Relabelling
from uqgof.two_sample.statistic import Statistic

DRAWS_AT_ONCE, DRAWS_IN_A_BLOCK = 512, 128
POPULATION = (256, 1024)  # the more, the fewer numbers a relabelling has
POPULATION_NUMBERS = 2**19
SMALL_POPULATION = 32  # enough to show that a statistic lies far beyond the last level
FAR_BEYOND = 15.0  # in T
MOVES = 4  # in a round that keeps half
LARGEST_SHARE = 0.25  # of the terms that a move redraws; more take longer, and are seldom accepted
MOST_COPIES = 10
MOST_IDLE_ROUNDS = 8  # in which a discrete statistic takes no higher value
ACCEPTANCE = 0.4
KINSHIP = 2.0  # by which the copies' likeness raises the variance of an estimate
TIE = 0.005  # statistics closer than this differ by rounding alone


def evaluated(
    relabelling: Relabelling,
    statistic: Statistic,
    multipliers: Multipliers,
    rows: Indices | None = None,
    start: Tensor | None = None,
) -> tuple[Tensor, Array]:
    """The sums of these multipliers, added to any `start`, and the statistic of each."""
    sums = relabelling.terms.new_zeros(len(multipliers), len(relabelling.observed)) if start is None else start.clone()

    def of_block(part: slice) -> Tensor:
        return statistic(sums[part].add_(relabelling.sums(multipliers[part], rows)))

    statistics = side_by_side(of_block, blocks(sums, sums.shape[1], least=DRAWS_IN_A_BLOCK), sums.device, least=1)
    return sums, torch.cat([*statistics]).double().cpu().numpy()


class Population:
    def __init__(self, relabelling: Relabelling, statistic: Statistic, size: int, rng: np.random.Generator) -> None:
        self._relabelling, self._statistic, self._rng, self._share = relabelling, statistic, rng, LARGEST_SHARE
        self._multipliers = relabelling.draw(size, rng)
        self._sums, self.statistics = evaluated(relabelling, statistic, self._multipliers)
        self.visited = self.statistics[None]  # after each move of the last round

    def keep_above(self, level: float) -> None:
        """Replace those below by copies of the others, and move all."""
        lost = np.flatnonzero(self.statistics <= level)
        copied = np.resize(self._rng.permutation(np.flatnonzero(self.statistics > level)), len(lost))
        self._multipliers[lost], self.statistics[lost] = self._multipliers[copied], self.statistics[copied]
        self._sums[lost] = self._sums[copied]
        copies = len(self.statistics) / (len(self.statistics) - len(lost))  # many, if the statistic is discrete
        n_moves = round(MOVES * min(max(copies / 2, 1), MOST_COPIES))
        self.visited = np.stack([self._move(level) for _ in range(n_moves)])

    def _move(self, level: float) -> Array:
        rows = self._relabelling.some_rows(self._share, self._rng)
        old = self._multipliers.take(rows, axis=1)
        new = self._relabelling.redraw(old, rows, self._share, self._rng)
        sums, statistics = evaluated(self._relabelling, self._statistic, new - old, rows, self._sums)
        accepted = statistics > level
        moved = np.flatnonzero(accepted)
        self._multipliers[moved[:, None], rows], self._sums[moved] = new[moved], sums[moved]
        self.statistics = np.where(accepted, statistics, self.statistics)
        self._share = min(LARGEST_SHARE, self._share * math.exp(accepted.mean() - ACCEPTANCE))
        return self.statistics


class Tail:
    """P(T ≥ t) for any t up to the observed one: counted among `n_draws` relabellings, or else computed."""

    def __init__(
        self, relabelling: Relabelling, statistic: Statistic, observed: float, n_draws: int, least: float, seed: int
    ) -> None:
        rng = np.random.default_rng(derive_seed(seed, "permutations"))
        sizes = np.diff([*range(0, n_draws, DRAWS_AT_ONCE), n_draws])
        self.null = np.concatenate([evaluated(relabelling, statistic, relabelling.draw(n, rng))[1] for n in sizes])
        self._observed, self._levels, self._log_pvalues = observed, [-math.inf], [0.0]
        self._least_counted = min(ENOUGH_EXCEEDANCES, (n_draws + 1) // 2) / (n_draws + 1)
        p, resolution = self.pvalue_at(observed), 1 / (n_draws + 1)
        self._variance = (1 - p + resolution) / (p * n_draws)  # of log p
        self.is_upper_limit = p == resolution
        if p <= self._least_counted and least < resolution:
            is_far = observed > FAR_BEYOND - math.log(least)
            numbers = len(relabelling.terms) // 8 + len(relabelling.observed)  # that a move handles
            size = SMALL_POPULATION if is_far else int(np.clip(POPULATION_NUMBERS // numbers, *POPULATION))
            self._split(Population(relabelling, statistic, size, rng), least)

    def _split(self, population: Population, least: float) -> None:
        goal, self._variance, idle = self._observed - TIE, 0.0, 0
        while self._levels[-1] < goal and self._log_pvalues[-1] > math.log(least) and idle < MOST_IDLE_ROUNDS:
            if len(self._levels) > 1 or idle:
                population.keep_above(self._levels[-1])
            level = min(float(np.median(population.statistics)) + TIE, goal)
            if share := np.mean(population.visited > level) * (population.statistics > level).any():
                self._levels.append(level)
                self._log_pvalues.append(self._log_pvalues[-1] + math.log(share))
                self._variance += KINSHIP * (1 - share) / share / len(population.statistics)
            idle = 0 if share else idle + 1
        self.is_upper_limit = self._levels[-1] < goal

    def pvalue_at(self, t: float) -> float:
        """The computed value never exceeds those that are counted, so the test stays exact at their levels."""
        t = min(t, self._observed) - TIE
        counted = float(counted_pvalue(t, self.null))
        if counted > self._least_counted or len(self._levels) == 1:
            return counted
        return min(math.exp(np.interp(t, self._levels[1:], self._log_pvalues[1:])), self._least_counted)

    def significance_at(self, t: float) -> float:
        return -NormalDist().inv_cdf(min(self.pvalue_at(t), len(self.null) / (len(self.null) + 1)))

    @property
    def significance_error(self) -> float:
        """δZ = δp / φ(Z)"""
        z = self.significance_at(self._observed)
        return math.sqrt(self._variance) * math.erfc(z / math.sqrt(2)) / 2 / NormalDist().pdf(z)
