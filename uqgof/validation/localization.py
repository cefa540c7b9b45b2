"""Where the data depart from what was expected: a score for each event, and a few regions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.engine.calibrations import capacity_for
from uqgof.engine.features import STRAYS_EXPECTED
from uqgof.engine.kernels import Kernels
from uqgof.engine.nuisances import Nuisances
from uqgof.engine.result import Result
from uqgof.engine.settings import Settings
from uqgof.engine.statistic import Statistic
from uqgof.null_model import NullModel
from uqgof.numerics.blocks import blocks
from uqgof.numerics.seeds import derive_seed
from uqgof.report.terminal import values_between
from uqgof.two_sample.regions import UNCUT, Box, find_boxes

N_KERNELS = 600
REFERENCE_SIZE = 2**13
MODEL_EVENTS_PER_EVENT = 4
MODEL_EVENTS = (2**16, 2**21)


@dataclass(frozen=True)
class Region:
    """A box, with its counts of data. Each expectation is scaled to the data, with systematics at their pulls."""

    bounds: dict[str, tuple[float, float]]  # for the columns that it cuts; low > high across the ends of a period
    observed: float
    expected: float  # from the model
    expected_from_training: float | None
    significance: float  # local: it ignores how many places were searched. Negative for a deficit.
    description: str = ""  # the bounds in words, with a category's text

    def holds(self, events: Tensor, names: Sequence[str]) -> Tensor:
        low, high = zip(*(self.bounds.get(name, UNCUT) for name in names), strict=True)
        return Box(low, high, self.significance).holds(events)


def regions(
    model: NullModel, train: Sample | None, data: Sample, result: Result, nuisances: Nuisances, against_training: bool
) -> list[Region]:
    """The largest excesses and deficits, against the training sample or else against the model."""
    size = int(np.clip(MODEL_EVENTS_PER_EVENT * len(data), *MODEL_EVENTS))
    simulated = Sample(model.sample(size, derive_seed(result.seed, "regions")))
    if against_training and train is not None:
        boxes = find_boxes(train, data, nuisances)
    else:
        worth = min(model.training_sample.effective_size, model.mean_sample_size)
        boxes = find_boxes(simulated, data, nuisances, worth)
    pulls = data.values.new_tensor([each["pull"] for each in result.systematics.values()])

    if train and (spectrum := model.given_spectrum):
        train = spectrum.matched(train).counted()

    def counts(sample: Sample, pulled: bool = True) -> list[float]:
        sums = pulls.new_zeros(1 + len(boxes))  # in all, and in each box
        for rows in blocks(sample.values, 1):
            events = sample.values[rows]
            weights = (nuisances.directions(events) @ (pulls if pulled else 0 * pulls)).exp()
            weights *= 1 if sample.shares is None else sample.shares[rows]
            sums += torch.stack([weights, *(weights * box.holds(events) for box in boxes)]).sum(1)
        return [round(each, 6) for each in (data.total * sums[1:] / sums[0]).tolist()]

    names = model.training_sample.names
    kinds = dict(zip(names, data.kinds, strict=True))

    def region(box: Box, observed: float, expected: float, from_training: float | None) -> Region:
        sides = zip(names, box.low, box.high, strict=True)
        bounds = {name: (low, high) for name, low, high in sides if math.isfinite(low)}
        words = ", ".join(f"{name} {values_between(kinds[name], *each)}" for name, each in bounds.items())
        return Region(bounds, observed, expected, from_training, box.significance, words)

    columns = (counts(data, pulled=False), counts(simulated), counts(train) if train else [None] * len(boxes))
    return [region(*each) for each in zip(boxes, *columns, strict=True)]


def anomaly_scores(model: NullModel, data: Sample, settings: Settings, seed: int) -> NDArray[np.float64]:
    """log(data density / model density) at each event, as the test's narrowest kernels fit it.

    The ridge is as strong as the data's own pull on one kernel, which damps noise and leaves most of a real peak.
    """
    widths = settings.narrower[-1] if settings.scan else settings.kernels.width
    kernels = Kernels(N_KERNELS, widths, ridge=data.effective_size / 2)
    plain = Settings(kernels, None, settings.reference_size or REFERENCE_SIZE, False, False, [], settings.nuisances)
    statistic = Statistic(model, plain, capacity_for(round(data.effective_size)), seed)
    features = statistic.features
    sums = features.sums(data)
    null, full = (each.point for each in statistic.maxima(sums))
    alpha = full[len(null) :]
    amplitudes = alpha / features.deviations[0]
    offset = amplitudes @ features.centering.kernels[0] + features.log_partition(torch.cat([0 * null, alpha]))[0]
    of_strays = math.log(max(sums.n_strays, 1) / STRAYS_EXPECTED)  # they touch no kernel
    scores = data.values.new_empty(len(data))
    for part in blocks(data.values, 1):
        points = model.kernel_coordinates(data.values[part])
        tilt = torch.cat([amplitudes @ features.basis(points[rows]) for rows in blocks(points, len(alpha))])
        scores[part] = (tilt - offset).where(features.within_reach(data.values[part]), of_strays)
    return scores.cpu().numpy()
