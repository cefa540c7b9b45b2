"""The sample comparison: do the data and the training sample come from one distribution?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from uqgof.data.events import EventsLike, as_events, by_row
from uqgof.data.systematic import Systematic
from uqgof.data.training import TrainingSample
from uqgof.data.weights import Sample, as_weights
from uqgof.engine.nuisances import Nuisances, Yield, checked_systematics
from uqgof.engine.tails import Evidence, evidence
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
    statistic: float
    pvalue: float  # at least 1 / (permutations + 1)
    is_exact: bool
    pulls: dict[str, float]  # of the systematics
    null_distribution: NDArray[np.float64] = field(repr=False)

    @property
    def evidence(self) -> Evidence:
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
    expected: float | tuple[float, float] | None = None,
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
    train_weight, data_weight = by_row(train_weight, train, "train_weight"), by_row(data_weight, data, "data_weight")
    events, device = as_events(train, "the training sample"), choose_device(device)
    training = TrainingSample.of(events)
    nominal = events.values.to(device), as_weights(train_weight, training.size, "train_weight").to(device)
    ours = Sample.of(*nominal, "train_weight")
    theirs = Sample.of(training.independent(data).to(device), data_weight, "data_weight")
    rate = None if expected is None else Yield.checked(expected)
    nuisances = Nuisances.of(checked_systematics(systematics or {}, train), rate, training, nominal, nominal, device)
    return compare(ours, theirs, nuisances, n_permutations, seed)


def compare(train: Sample, data: Sample, nuisances: Nuisances, n_draws: int, seed: int) -> SampleComparison:
    """The statistic is the largest of several measures, each on the scale of its own scatter.

    All that enters it treats the true labels and the drawn ones alike, which makes a permutation test exact.
    """
    enough = LARGEST_RATIO * min(train.effective_size, data.effective_size)
    ours, theirs = thinned(train, enough, seed), thinned(data, enough, seed)
    grid = Grid(ours.events, theirs.events, seed)
    plain = not (train.law or data.law or nuisances.responses)
    labels = Permutations(grid, n_draws, seed) if plain else Multipliers(grid, ours, theirs, nuisances, n_draws, seed)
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
    pvalue = float(np.mean(statistics >= statistics[0] - TIE))
    pulls = dict(zip(nuisances.responses, labels.pulls[0].tolist(), strict=True))
    return SampleComparison(float(statistics[0]), pvalue, plain and not nuisances, pulls, statistics[1:])
