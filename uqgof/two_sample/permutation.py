"""The sample comparison: do the data and the training sample come from one distribution?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray

from uqgof.data.events import EventsLike
from uqgof.data.sample import Sample, as_sample
from uqgof.data.systematic import Systematic, checked_systematics
from uqgof.data.training import TrainingSample
from uqgof.engine.nuisances import Expected, Nuisances, Yield
from uqgof.engine.tails import Evidence, counted_pvalue, evidence
from uqgof.errors import whole_number
from uqgof.numerics.devices import choose_device
from uqgof.numerics.seeds import derive_seed
from uqgof.two_sample.differences import differences
from uqgof.two_sample.grid import Grid, thinned
from uqgof.two_sample.labels import Multipliers, Permutations

PERMUTATIONS = 399
MOST_PERMUTATIONS = 20_000
LARGEST_RATIO = 16  # of the samples' sizes: all further events would lower the variance by 6%
TIE = 1e-3  # statistics closer than this differ by rounding alone


@dataclass(frozen=True, eq=False)
class SampleComparison:
    """What the sample test found."""

    statistic: float
    pvalue: float  # at least 1 / (permutations + 1)
    is_exact: bool
    pulls: dict[str, float]  # of the systematics
    null_distribution: NDArray[np.float64] = field(repr=False)

    @property
    def is_upper_limit(self) -> bool:
        """No permutation reached the statistic."""
        return self.pvalue == 1 / (len(self.null_distribution) + 1)

    @property
    def evidence(self) -> Evidence:
        """The p-value and the significance, extrapolated in that case."""
        return evidence(self.statistic, self.null_distribution, self.pvalue)


def permutations_for(level: float) -> int:
    return min(max(PERMUTATIONS, math.ceil(10 / level) - 1), MOST_PERMUTATIONS)


def compare_samples(
    train: EventsLike,
    data: EventsLike,
    *,
    train_weight: EventsLike | None = None,
    data_weight: EventsLike | None = None,
    systematics: Mapping[str, Systematic] | None = None,
    expected: Expected | None = None,
    n_permutations: int = PERMUTATIONS,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> SampleComparison:
    """A permutation test on Gaussian kernels of several widths, which needs no model.

    It is exact without weights, systematics and an expected number. Those are as in `validate`.
    Of an unweighted sample that is over 16 times the other, and over 262,144 events, a random part is enough.

    >>> from uqgof import datasets
    >>> compare_samples(datasets.toy2d(1000, seed=0), datasets.toy2d(1000, seed=1) + 0.1).pvalue
    0.0025
    """
    n_permutations = whole_number("n_permutations", n_permutations, 9, MOST_PERMUTATIONS)
    nominal = as_sample(train, "the training sample", train_weight, "train_weight")
    training, device = TrainingSample.of(replace(nominal, weights=None)), choose_device(device)
    tested = training.aligned(as_sample(data, "the data", data_weight, "data_weight"))
    training.independent(tested)
    paired = {name: each.paired_with(train) for name, each in checked_systematics(systematics or {}).items()}
    rate = None if expected is None else Yield.checked(expected)
    nuisances = Nuisances.of(paired, rate, training, nominal, nominal, device)
    return compare(nominal.counted().to(device), tested.counted().to(device), nuisances, n_permutations, seed)


def compare(train: Sample, data: Sample, nuisances: Nuisances, n_draws: int, seed: int) -> SampleComparison:
    """T = max over the measures m of (∛m − its median) / its scatter, with both taken over the draws of the labels.

    All that enters it treats the true labels and the drawn ones alike, which makes a permutation test exact.
    """
    enough = LARGEST_RATIO * min(train.effective_size, data.effective_size)
    kept = thinned(train, enough, seed), thinned(data, enough, seed)
    grid = Grid(kept[0].values, kept[1].values, seed)
    plain = not (train.weight_variance or data.weight_variance or nuisances.responses)
    labels = Permutations(grid, n_draws, seed) if plain else Multipliers(grid, *kept, nuisances, n_draws, seed)
    measures = [measure for each in differences(grid, labels) for measure in each.measures()]
    if nuisances.responses:
        measures.append(labels.pulls.square().sum(1))
    if nuisances.rate:
        drawn = nuisances.rate.simulated(n_draws, data.total / data.effective_size, derive_seed(seed, "counts"))
        measures.append(grid.points.new_tensor([nuisances.rate_significance(data), *drawn]).square())
    roots = torch.stack(measures) ** (1 / 3)  # nearly normal
    low, median, high = roots.quantile(roots.new_tensor([0.16, 0.5, 0.84]), dim=1, keepdim=True)
    scatter = ((high - low) / 2).clamp(min=0.02 * median + 1e-12)
    statistics = ((roots - median) / scatter).amax(0).cpu().numpy()
    pvalue = float(counted_pvalue(statistics[0] - TIE, statistics[1:]))
    pulls = dict(zip(nuisances.responses, labels.pulls[0].tolist(), strict=True))
    return SampleComparison(float(statistics[0]), pvalue, plain and not nuisances, pulls, statistics[1:])
