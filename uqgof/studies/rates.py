"""From the trials' statistics to median p-values and rejection rates, with errors that resample the fits."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from uqgof.engine.tails import counted_pvalue
from uqgof.numerics.arrays import Array
from uqgof.storage.checkpoint import Record

RESAMPLINGS = 400
ONE_SIGMA = (0.1587, 0.8413)


@dataclass(frozen=True)
class Outcomes:
    """What the fits gave for one calibration at one point."""

    observed: Array  # (fits, data sets)
    toys: Array  # (fits, toys), NaN where one failed; no columns for the asymptotic calibration
    own_pvalues: Array  # (fits, data sets), each against the null of its own fit
    sample_pvalues: Array | None = None  # given these, a p-value is that of the verdict: twice the smaller of the two

    @classmethod
    def of(cls, results: list[Record], point: int) -> Self:
        observed = np.array([result["observed"][point] for result in results])
        if "pvalues" in results[0]:
            return cls(observed, observed[:, :0], np.array([result["pvalues"][point] for result in results]))
        toys = np.array([result["toys"][point] for result in results])
        return cls(observed, toys, np.array([*map(counted_pvalue, observed, toys)]))

    def pvalues(self, pooled: bool, fits: slice | NDArray[np.int64] = slice(None)) -> Array:
        own = (
            counted_pvalue(self.observed[fits], self.toys[fits])
            if pooled and self.toys.size
            else self.own_pvalues[fits]
        )
        return own if self.sample_pvalues is None else (2 * np.minimum(own, self.sample_pvalues[fits])).clip(max=1)

    def rates(self, pooled: bool, alpha: float) -> dict[str, float]:
        """Each figure with its 68% interval. A fit is resampled whole: its data sets and its toys."""

        def figures(fits: slice | NDArray[np.int64]) -> tuple[float, float]:
            pvalues = self.pvalues(pooled, fits)
            return float(np.median(pvalues)), float(np.mean(pvalues <= alpha))

        n = len(self.observed)
        median, rate = figures(slice(None))
        replicas = [figures(fits) for fits in np.random.default_rng(0).choice(n, (RESAMPLINGS, n))]
        (median_low, rate_low), (median_high, rate_high) = np.quantile(replicas, ONE_SIGMA, axis=0).tolist()
        edge = 1 / (n + 1)  # Wilson's bound for a rate of 0 or 1, which resampling would call certain
        return {
            "smallest_p": 1 / (1 + (self.toys if pooled else self.toys[0]).size) if self.toys.size else 0.0,
            "median_p": median,
            "median_p_low": min(median_low, median),
            "median_p_high": max(median_high, median),
            "rejection_rate": rate,
            "rejection_rate_low": min(rate_low, rate, 1 - edge),
            "rejection_rate_high": max(rate_high, rate, edge),
        }
