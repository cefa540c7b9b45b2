"""The sample comparison: do the data and the training sample come from one distribution?"""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from uqgof.data.events import EventsLike, as_events
from uqgof.data.training import TrainingSample
from uqgof.errors import whole_number
from uqgof.numerics.devices import choose_device
from uqgof.two_sample.differences import differences
from uqgof.two_sample.pool import Pool

PERMUTATIONS = 399
MOST_PERMUTATIONS = 20_000
TIE = 1e-3  # statistics closer than this differ by rounding alone


@dataclass(frozen=True, eq=False)
class SampleComparison:
    statistic: float
    pvalue: float  # exact, and at least 1 / (permutations + 1)
    null_distribution: NDArray[np.float64] = field(repr=False)


def permutations_for(level: float) -> int:
    return min(max(PERMUTATIONS, math.ceil(10 / level) - 1), MOST_PERMUTATIONS)


def compare_samples(
    train: EventsLike,
    data: EventsLike,
    *,
    n_permutations: int = PERMUTATIONS,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> SampleComparison:
    """An exact permutation test on Gaussian kernels of several widths, which needs no model.

    The statistic is the largest of several measures, each on the scale of its own scatter. All that enters it treats
    the true labels and the permuted ones alike, which makes it exact.

    >>> from uqgof import datasets
    >>> compare_samples(datasets.toy2d(1000, seed=0), datasets.toy2d(1000, seed=1) + 0.1).pvalue
    0.0025
    """
    n_permutations = whole_number("n_permutations", n_permutations, 9, MOST_PERMUTATIONS)
    events, device = as_events(train, "the training sample"), choose_device(device)
    pool = Pool(events.values.to(device), TrainingSample.of(events).independent(data).to(device), seed)
    measures = torch.stack([measure for each in differences(pool, n_permutations, seed) for measure in each.measures()])
    roots = measures ** (1 / 3)  # nearly normal
    low, median, high = roots.quantile(roots.new_tensor([0.16, 0.5, 0.84]), dim=1, keepdim=True)
    scatter = ((high - low) / 2).clamp(min=0.02 * median + 1e-12)
    statistics = ((roots - median) / scatter).amax(0).cpu().numpy()
    return SampleComparison(float(statistics[0]), float(np.mean(statistics >= statistics[0] - TIE)), statistics[1:])
