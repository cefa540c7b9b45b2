"""What weights cannot mend, and whether they do the rest on events that they were not fitted to."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.data.training import TrainingSample
from uqgof.errors import InputError
from uqgof.numerics.seeds import derive_seed
from uqgof.report.terminal import listed_briefly
from uqgof.two_sample.pool import effective_size
from uqgof.two_sample.reweighting.fit import fit_log_ratio
from uqgof.two_sample.reweighting.reweighter import Scale

HELD_OUT, MOST_HELD_OUT = 0.2, 100_000  # a share of each sample, and events
FEWEST_INSIDE = 10  # effective events
LEAST_OUTSIDE, CHANCE = 1e-3, 1e-4  # the share of the data that is worth a warning, and that of false ones


class Coverage:
    """Which of the data lie beyond the training sample's values, in the columns where chance does not explain them."""

    def __init__(self, train: Sample, data: Sample) -> None:
        self.data, self.shares = data, data.weights_or_ones / data.weights_or_ones.sum()
        # Alike samples put k or more of the data beyond an end with the chance (N_data / N)^k
        self.by_chance = 2 * math.log(CHANCE / len(train.kinds)) / math.log(len(data) / (len(data) + len(train)))
        self.columns: list[int] = []
        self.is_beyond = torch.zeros_like(self.shares, dtype=torch.bool)
        for column, (kind, own, other) in enumerate(zip(train.kinds, train.values.T, data.values.T, strict=True)):
            if kind.levels:
                is_new = ~kind.nearest_level(other)[1]
            else:
                low, high = own[kind.beside_spikes(own)].float().aminmax() if kind.beside_spikes(own).any() else (1, 0)
                is_new = (other.float() < low) | (other.float() > high)
            if self._is_telling(is_new := is_new & kind.beside_spikes(other)):
                self.is_beyond, self.columns = self.is_beyond | is_new, [*self.columns, column]

    def _is_telling(self, chosen: Tensor) -> bool:
        return bool(chosen.sum() > self.by_chance and self.shares[chosen].sum() > LEAST_OUTSIDE)

    def data_to_fit(self) -> Sample:
        """Those inside, since the others would only pile weight on the training events at the edge."""
        inside = self.data.rows(~self.is_beyond) if self.columns else self.data
        is_enough = inside.weights_or_ones.sum() > 0 and effective_size(inside) >= FEWEST_INSIDE
        return inside if is_enough else self.data

    def warnings(self, names: Sequence[str], is_above_ceiling: Tensor) -> Iterator[str]:
        """Data that need a larger factor than any training event has lie outside too, as in a hole."""
        if self._is_telling(is_outside := self.is_beyond | is_above_ceiling):
            where = f" in {listed_briefly([names[each] for each in self.columns])}" if self.columns else ""
            yield (
                f"{100 * float(self.shares[is_outside].sum()):.3g}% of the data lie outside the training sample{where}."
                " No weights can mend that; cut those events, or simulate them."
            )


def overlap(training: TrainingSample, data: Sample) -> Iterator[str]:
    try:
        training.independent(data)
    except InputError:
        yield "The two samples share events, so the closure test is too lenient."


def held_out(train: Sample, data: Sample, seed: int) -> tuple[Sample, Sample, Sample]:
    """A part of the training sample, as it is and with weights that are fitted to the rest; and a part of the data."""
    rng = np.random.default_rng(derive_seed(seed, "closure"))
    in_train, in_data = (
        torch.from_numpy(rng.permutation(len(each)) < min(HELD_OUT * len(each), MOST_HELD_OUT))
        for each in (train, data)
    )
    fitted, tested = train.rows(~in_train), train.rows(in_train)
    log_ratio = fit_log_ratio(fitted, Coverage(fitted, data.rows(~in_data)).data_to_fit(), seed)
    factors = Scale.of(log_ratio(fitted.values), fitted.weights_or_ones)(log_ratio(tested.values))
    return tested, replace(tested, weights=tested.weights_or_ones * factors), data.rows(in_data)
