"""The few boxes in which the data differ most from a baseline sample."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.engine.nuisances import Nuisances
from uqgof.two_sample.differences import differences
from uqgof.two_sample.grid import Family, Grid, thinned
from uqgof.two_sample.labels import Multipliers

MOST_REGIONS = 3
HALF_WIDTH = 1.5  # in kernel widths: about the box that best counts a peak of that width
CANDIDATES = 500
LARGEST_RATIO = 8  # of a sample's size to the least; no p-value hangs on the events beyond it


class Box(NamedTuple):
    low: tuple[float, ...]  # in the data's units; infinite in a column that it does not cut
    high: tuple[float, ...]
    significance: float  # of the kernel that it is drawn around; negative for a deficit

    def holds(self, events: Tensor) -> Tensor:
        return ((events >= events.new_tensor(self.low)) & (events <= events.new_tensor(self.high))).all(1)

    def echoes(self, other: "Box") -> bool:
        """Might it show the same excess, or the same deficit?"""
        overlap = (np.maximum(self.low, other.low) <= np.minimum(self.high, other.high)).all()
        return bool(overlap) and self.significance * other.significance > 0


def find_boxes(baseline: Sample, data: Sample, nuisances: Nuisances, seed: int, worth: float = 0) -> list[Box]:
    """In falling order of local significance. A simulated baseline can be `worth` fewer events than it holds."""
    least = min(baseline.effective_size, data.effective_size, worth or math.inf)
    baseline, data = (thinned(each, LARGEST_RATIO * least, seed) for each in (baseline, data))
    grid = Grid(baseline.values, data.values, seed)
    found = differences(grid, Multipliers(grid, baseline, data, nuisances, 0, seed, worth))
    kernels = [(each.family, center) for each in found for center in each.family.kernels.centers.tolist()]
    significances = torch.cat([each.significances()[0] for each in found]).cpu()
    boxes: list[Box] = []
    for index in significances.abs().argsort(descending=True)[:CANDIDATES].tolist():
        family, center = kernels[index]
        box = _box_around(grid, family, center, float(significances[index]))
        if not any(map(box.echoes, boxes)):
            boxes.append(box)
        if len(boxes) == MOST_REGIONS:
            break
    return boxes


def _box_around(grid: Grid, family: Family, center: list[float], significance: float) -> Box:
    sides = [(-math.inf, math.inf)] * grid.points.shape[1]
    reach = HALF_WIDTH * family.width
    columns = range(len(sides)) if family.column is None else [family.column]
    for column, middle in zip(columns, center, strict=True):
        sides[column] = grid.extent(column, middle - reach, middle + reach)
    low, high = zip(*sides, strict=True)
    return Box(low, high, significance)
