"""The search for one kernel, at any width, that holds too many events or too few.

A narrow peak moves a few kernels far, and t would drown it among hundreds of idle ones.
"""

import math

from torch.special import log_ndtr

from uqgof.engine.features import Features, Sums
from uqgof.numerics.counting import excess_significance

CERTAIN = 1e6  # the exposure of a background without uncertainty
TRIALS_PER_CENTER = 0.5  # this only shares the false alarms between the scan and t; the toys set their rate


def log_pvalue(features: Features, sums: Sums, in_sample: bool = False) -> float:
    """The nominal p-value of the most significant kernel.

    No fit knows a kernel's mean worse than a count in its training sample would, so that count's error is allowed.
    The training sample itself, `in_sample`, gets no such allowance.
    """
    if not sums.n:
        return 0.0
    centering, uncertain = features.centering, features.n_directions and not in_sample
    variance = 1 / centering.sample_size + (1 / features.model.training_sample.size if uncertain else 0)
    per_count = features.deviations.square() / centering.kernels.clamp(min=1e-12)  # makes the sums Poisson-like
    flat = 2 ** (-len(features.dictionary.widths) / 2)  # E k² / E k where the density is flat
    per_count = per_count.maximum(flat / 2 - centering.kernels)  # a reference set can miss a narrow kernel in a tail
    observed, expected = sums.kernels / per_count, sums.n * centering.kernels / per_count
    z = excess_significance(observed, expected, 1 / (sums.n * variance + 1 / CERTAIN)).abs().max()
    return min(0.0, math.log(2 * TRIALS_PER_CENTER * len(features.dictionary)) + float(log_ndtr(-z)))
