"""From the two tests to one verdict."""

from typing import Literal

import numpy as np

from uqgof.engine.result import Result
from uqgof.two_sample.comparison import SampleComparison

Verdict = Literal["compatible", "model_rejected", "data_differ", "inconclusive"]


def decide(result: Result, comparison: SampleComparison | None, level: float) -> Verdict:
    """Each test rejects at p ≤ level. Agreement needs both p-values resolved above it."""
    if comparison and comparison.pvalue <= level:
        return "data_differ"
    if comparison and comparison.is_inconclusive:  # such weights mislead the model test as well
        return "inconclusive"
    if result.pvalue <= level:
        return "model_rejected"
    is_open = is_unresolved(result, level) or (comparison and (comparison.is_upper_limit or comparison.is_circular))
    return "inconclusive" if is_open else "compatible"


def is_unresolved(result: Result, level: float) -> bool:
    """No toy has reached the statistic, or only those that failed keep its p-value above the level."""
    reached = np.mean(result.null_distribution >= result.statistic)
    return result.is_upper_limit or bool(result.is_counted and result.n_failed_toys and reached < level)
