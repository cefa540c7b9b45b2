"""Rounded values, which no toy has. Each stands for a cell, and is moved to a random place in that."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from uqgof.data.sample import Sample
from uqgof.engine.refitted.family import Family
from uqgof.numerics.arrays import Array

DECADE = 10.5  # by which the step can grow, where values are rounded to significant digits
WELL_FILLED = 5  # events, beside which a wider gap is a wider cell, and no chance


class RoundingCells(NamedTuple):
    """How far each event's cell reaches, shape (N, D)."""

    below: Array
    above: Array

    @classmethod
    def of(cls, data: Sample, family: Family) -> Self | None:
        """None without ties. They reach halfway to the next value, so one that is stuck among others stays a spike."""
        below, above = np.zeros((2, *data.values.shape))
        for index, column in enumerate(data.values.cpu().numpy().T):
            distinct, places, counts = np.unique(column, return_inverse=True, return_counts=True)
            if 1 < len(distinct) < len(column) and index not in family.discrete_columns:
                gaps = np.diff(distinct, prepend=-math.inf, append=math.inf)
                steps = np.minimum(gaps[1:], gaps[:-1])
                widest = DECADE * np.median(steps[places])  # a gap in a tail is no step
                for reach, gap in ((below, gaps[:-1]), (above, gaps[1:])):
                    is_step = (counts >= WELL_FILLED) & (gap < DECADE * steps) & (gap < widest)
                    reach[:, index] = np.where(is_step, gap, steps.clip(max=widest))[places] / 2
        return cls(below, above) if below.any() else None

    def evenly(self, data: Sample, family: Family, rng: np.random.Generator) -> Sample:
        """A move that would leave the family's support goes the other way."""
        moves = data.values.new_tensor(rng.uniform(-self.below, self.above))
        is_inside = family.log_prob(data.values + moves).isfinite()
        return replace(data, values=data.values + moves.where(is_inside[:, None], -moves))

    def as_fitted(self, data: Sample, family: Family, rng: np.random.Generator) -> Sample | None:
        """By the family's own density within each cell, if it can tell."""
        values = data.values.cpu().numpy()
        placed = family.within_cells(values - self.below, values + self.above, rng)
        return None if placed is None else replace(data, values=data.values.new_tensor(placed))
