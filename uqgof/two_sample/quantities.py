"""What is averaged of each column, for the features that compare means, widths and correlations.

For most columns that is the value itself. A marker or a category's code has no mean worth taking, and neither has an
angle, so those give shares, cosines and sines.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import torch

from uqgof.data.kinds import Kind
from uqgof.numerics.arrays import Array


class Quantity(NamedTuple):
    column: int
    kind: Kind
    role: Literal["value", "share", "cosine", "sine"]
    atom: float = 0.0  # whose share it is

    @classmethod
    def all_of(cls, column: int, kind: Kind) -> Iterator["Quantity"]:
        if kind.period:
            yield from (cls(column, kind, "cosine"), cls(column, kind, "sine"))
        elif not (kind.labels and len(kind.levels) > 2):
            yield cls(column, kind, "value")
        levels = kind.levels if kind.name == "category" and len(kind.levels) > 2 else ()
        yield from (cls(column, kind, "share", atom) for atom in kind.spikes + levels)

    @property
    def is_the_column(self) -> bool:
        return self.role == "value" and not self.kind.spikes

    @property
    def has_two_values(self) -> bool:
        return self.role == "share" or (self.is_the_column and 0 < len(self.kind.levels) <= 2)

    def __call__(self, values: Array) -> Array:
        """From the column's values. NaN where a spike leaves it without meaning."""
        if self.role == "share":
            return (values == self.atom).astype(float)
        if self.kind.spikes:
            values = np.where(self.kind.beside_spikes(torch.from_numpy(values)).numpy(), values, np.nan)
        if self.role == "value":
            return values
        angles = values * (2 * math.pi / (self.kind.period[1] - self.kind.period[0]))
        return np.cos(angles) if self.role == "cosine" else np.sin(angles)

    def mean_in_words(self, subject: str = "") -> str:
        """As in "the share of 1". The `subject` names the column, where a sentence must."""
        if self.has_two_values:
            value = self.kind.text(self.atom if self.role == "share" else self.kind.levels[-1])
            return f"the share of {value}" + (subject and f" in {subject}")
        return ("the mean" if self.role == "value" else f"the mean {self.role}") + (subject and f" of {subject}")

    def in_words(self, name: str) -> str:
        """As in "cos phi", for a column of that name."""
        if self.role == "share":
            return f"[{name} = {self.kind.text(self.atom)}]"
        return name if self.role == "value" else f"{self.role[:3]} {name}"
