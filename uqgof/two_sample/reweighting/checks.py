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
from uqgof.two_sample.reweighting.fit import LogRatio, fit_log_ratio
from uqgof.two_sample.reweighting.reweighter import Scale

HELD_OUT, MOST_HELD_OUT = 0.2, 100_000  # a share of each sample, and events
LEAST_OUTSIDE, CHANCE = 1e-3, 1e-4  # the share of the data that is worth a warning, and that of false ones


def outside(train: Sample, data: Sample, names: Sequence[str], log_ratio: LogRatio, scale: Scale) -> Iterator[str]:
    """Sentences on the data that lie where the training sample has no events to weight."""
    shares = data.weights_or_ones / data.weights_or_ones.sum()
    # Alike samples put k or more of the data beyond either end with the chance (N_data / N)^k
    by_chance = 2 * math.log(CHANCE / (1 + len(names))) / math.log(len(data) / (len(data) + len(train)))

    def is_telling(chosen: Tensor) -> bool:
        return bool(chosen.sum() > by_chance and shares[chosen].sum() > LEAST_OUTSIDE)

    is_beyond, columns = log_ratio(data.values) > scale.high + 1e-3, []
    for name, axis, own, other in zip(names, log_ratio.axes, train.values.T, data.values.T, strict=True):
        own, other, levels = own.float(), other.float(), axis.levels.to(own.device)
        is_new = (other < own.min()) | (other > own.max()) | torch.isin(other, levels[~torch.isin(levels, own)])
        if is_telling(is_new):
            is_beyond, columns = is_beyond | is_new, [*columns, name]
    if is_telling(is_beyond):
        where = f" in {listed_briefly(columns)}" if columns else ""
        yield (
            f"{100 * float(shares[is_beyond].sum()):.3g}% of the data lie outside the training sample{where}. "
            "No weights can mend that; cut those events, or simulate them."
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
    log_ratio = fit_log_ratio(fitted, data.rows(~in_data), seed)
    factors = Scale.of(log_ratio(fitted.values), fitted.weights_or_ones)(log_ratio(tested.values))
    return tested, replace(tested, weights=tested.weights_or_ones * factors), data.rows(in_data)
