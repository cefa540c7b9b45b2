"""The few boxes in which the data differ most from a baseline sample."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqgof.data.kinds import in_both_precisions
from uqgof.data.sample import Sample
from uqgof.engine.nuisances import Nuisances
from uqgof.numerics.devices import full_precision, threads_by_block
from uqgof.two_sample.features import column_kernels, joint_kernels
from uqgof.two_sample.pool import Pool
from uqgof.two_sample.statistic import Binomials
from uqgof.two_sample.weighted import Pairing, multipliers

MOST_REGIONS = 3
UNCUT = (-math.inf, math.inf)
CANDIDATES = 500
LARGEST_RATIO = 8  # of a sample's size to the least; no p-value hangs on the events beyond it


class Box(NamedTuple):
    low: tuple[float, ...]  # in the data's units; infinite in a column that it does not cut
    high: tuple[float, ...]  # below `low` where it runs across the ends of a period
    significance: float  # of the kernel that it is drawn around; negative for a deficit

    def holds(self, events: Tensor) -> Tensor:
        low = events.new_tensor([min(in_both_precisions(each)) for each in self.low])
        high = events.new_tensor([max(in_both_precisions(each)) for each in self.high])
        return torch.where(low > high, (events >= low) | (events <= high), (events >= low) & (events <= high)).all(1)

    def echoes(self, other: "Box") -> bool:
        """Might it show the same excess, or the same deficit?"""
        low, high, other_low, other_high = map(np.array, (self.low, self.high, other.low, other.high))
        overlap = (np.sum([low <= other_high, other_low <= high, low > high, other_low > other_high], 0) >= 2).all()
        return bool(overlap) and self.significance * other.significance > 0


@full_precision()
@threads_by_block()
def find_boxes(baseline: Sample, data: Sample, nuisances: Nuisances, worth: float = math.inf) -> list[Box]:
    """In falling order of local significance. A simulated baseline can be `worth` fewer events than it holds."""
    pool = Pool(baseline, data, LARGEST_RATIO, worth)
    families = [*column_kernels(pool, pool.modelled)]
    if pool.dimension > 1:
        families += joint_kernels(pool, torch.eye(pool.dimension, device="cpu"))
    relabelling = multipliers(pool, families, Pairing.of(pool, worth), nuisances)
    kernels = [(family, place) for family in families for place in range(len(family))]
    significances = Binomials.of(relabelling).significances(relabelling.observed)[: len(kernels)].cpu()
    boxes: list[Box] = []  # on the pool's coordinates
    for index in significances.abs().argsort(descending=True)[:CANDIDATES].tolist():
        family, place = kernels[index]
        sides = pool.on_coordinates(family.box(place))
        low, high = zip(*(sides.get(column, UNCUT) for column in range(pool.dimension)), strict=True)
        box = Box(low, high, float(significances[index]))
        if not any(map(box.echoes, boxes)):
            boxes.append(box)
        if len(boxes) == MOST_REGIONS:
            break
    return [_in_users_units(pool, each) for each in boxes]


def _in_users_units(pool: Pool, box: Box) -> Box:
    sides = enumerate(zip(box.low, box.high, strict=True))
    low, high = zip(*(each if each == UNCUT else pool.extent(column, *each) for column, each in sides), strict=True)
    return Box(low, high, box.significance)
