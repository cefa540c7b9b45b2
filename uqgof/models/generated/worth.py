"""How many real events a generator is worth: the largest training size with which it would pass.

At second order the null of t is proportional to its inflation, 1 + N_test / n_generated + N_test / n_train. So the
toys for one size predict the answer, and new toys for that size correct it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from uqgof.engine.result import Result

LEAST_EVENTS = 100
MOST_EVENTS = 10**15  # as good as infinitely many
MOST_ROUNDS = 4
MISSED = 0.05  # a lower bound holds at 95% confidence
TRUSTED_STEP = 1.5  # the factor in the inflation over which the proportion is relied on


class Worth(NamedTuple):
    events: int  # 0 if the generator fails even with the smallest training size
    is_lower_bound: bool  # it passes with any size, and `events` is the most that these data can vouch for

    def __str__(self) -> str:
        if self.events == 0:
            return f"fewer than {LEAST_EVENTS} real events"
        return f"{'at least' if self.is_lower_bound else 'up to'} {self.events:,} real events"


def find_worth(test: Callable[[int], Result], n_train: int, n_generated: int, alpha: float) -> Worth:
    """`test` gives the result under a claimed training size. The search starts at `n_train`."""
    for _ in range(MOST_ROUNDS):
        result = test(n_train)
        critical = _quantile(result, 1 - alpha)
        floor = 1 + result.n_test / n_generated
        inflation = floor + result.n_test / n_train
        needed = max(inflation * result.statistic / critical, floor)
        size = result.n_test / (needed - floor) if needed > floor else math.inf
        n_train = round(min(max(size, LEAST_EVENTS), MOST_EVENTS))
        if n_train == result.n_train or 1 / TRUSTED_STEP < needed / inflation < TRUSTED_STEP:
            break
    if size == math.inf:  # a generator worth less than this would have failed in all but a few cases
        resolution = _quantile(result, 1 - min(alpha, MISSED)) / _quantile(result, MISSED)
        return Worth(two_digits(result.n_test / (floor * (resolution - 1))), True)
    return Worth(two_digits(size) if size >= LEAST_EVENTS else 0, False)


def _quantile(result: Result, level: float) -> float:
    """Of the null. The cube root of a χ² is close to normal, which gives a tail from a few toys."""
    roots = np.cbrt(result.null_distribution)
    return float(max(roots.mean() + ndtri(level) * roots.std(ddof=1), roots.mean() / 10)) ** 3


def two_digits(size: float) -> int:
    return max(1, round(float(f"{size:.2g}")))
