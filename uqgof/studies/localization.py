"""Where the data depart from what was expected: a score for each event, and a few regions."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqgof.engine.calibrations import capacity_for
from uqgof.engine.dictionary import n_halvings
from uqgof.engine.features import STRAYS_EXPECTED
from uqgof.engine.settings import Kernels, Settings
from uqgof.engine.statistic import Statistic
from uqgof.null_model import NullModel
from uqgof.numerics.blocks import blocks
from uqgof.numerics.seeds import derive_seed
from uqgof.two_sample.regions import Box, find_boxes

N_KERNELS = 600
MODEL_EVENTS_PER_EVENT = 4
MODEL_EVENTS = (2**16, 2**21)


@dataclass(frozen=True)
class Region:
    """A box, with its counts of data. Each expectation is scaled to the size of the data."""

    bounds: dict[str, tuple[float, float]]  # for the columns that it cuts
    observed: int
    expected: float  # from the model
    expected_from_training: float | None
    significance: float  # local: it ignores how many places were searched. Negative for a deficit.


def regions(model: NullModel, train: Tensor | None, data: Tensor, against_training: bool, seed: int) -> list[Region]:
    """The largest excesses and deficits, against the training sample or else against the model."""
    size = int(np.clip(MODEL_EVENTS_PER_EVENT * len(data), *MODEL_EVENTS))
    simulated = model.sample(size, derive_seed(seed, "regions"))
    if against_training and train is not None:
        boxes = find_boxes(train, data, seed)
    else:
        boxes = find_boxes(simulated, data, seed, worth=model.training_sample.size)

    def expected(box: Box, events: Tensor) -> float:
        return box.count(events) * len(data) / len(events)

    def bounds(box: Box) -> dict[str, tuple[float, float]]:
        sides = zip(model.training_sample.names, box.low, box.high, strict=True)
        return {name: (low, high) for name, low, high in sides if math.isfinite(low)}

    return [
        Region(
            bounds(box),
            box.count(data),
            expected(box, simulated),
            None if train is None else expected(box, train),
            box.significance,
        )
        for box in boxes
    ]


def anomaly_scores(model: NullModel, data: Tensor, settings: Settings, seed: int) -> NDArray[np.float64]:
    """log(data density / model density) at each event, as the test's narrowest kernels fit it.

    The ridge is as strong as the data's own pull on one kernel, which damps noise and leaves most of a real peak.
    """
    halvings = n_halvings(data.shape[1]) if settings.scan else 0
    widths = (np.asarray(settings.kernels.width) / 2**halvings).tolist()
    kernels = Kernels(N_KERNELS, widths, ridge=len(data) / 2)
    plain = replace(settings, kernels=kernels, lambda_max=None, profiled=False, linear_only=False, scan=False)
    statistic = Statistic(model, plain, capacity_for(len(data)), seed)
    features = statistic.features
    sums = features.sums(data)
    alpha = statistic.maxima(sums)[1].point
    amplitudes, points = alpha / features.deviations[0], model.kernel_coordinates(data)
    tilt = torch.cat([amplitudes @ features.dictionary(points[rows]) for rows in blocks(points, len(alpha))])
    scores = tilt - amplitudes @ features.centering.kernels[0] - features.log_partition(alpha)[0]
    scores[~features.within_reach(data)] = math.log(max(sums.n_strays, 1) / STRAYS_EXPECTED)  # they touch no kernel
    return scores.cpu().numpy()
