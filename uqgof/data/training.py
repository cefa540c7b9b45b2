"""What a fitted model remembers of its training sample: its size, columns and scales, and a fingerprint."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from uqgof.data.events import Columns, Events, EventsLike, as_events, column_label
from uqgof.data.weights import WeightLaw
from uqgof.errors import InputError

FINGERPRINT_BITS = 14
HASHED_AT_ONCE = 2**17
PROBE_EVENTS = 4096
WIDEST_FOR_FEW_EVENTS = 32
LEAST_TELLING_BINS = 20  # fewer can hold the same counts by chance
NORMAL_90_PERCENT_RANGE = 3.2897


@dataclass(frozen=True)
class TrainingSample:
    size: int
    columns: Columns
    weighted: bool
    center: Tensor  # (D,) the median
    spread: Tensor  # (D,) a standard deviation that outliers do not inflate
    fingerprint: Tensor
    law: WeightLaw | None = None  # of the weights
    resolution: Tensor | None = None  # (D,) the step to which a column is rounded, or 0

    @classmethod
    def of(cls, events: Events, law: WeightLaw | None = None, weights: Tensor | None = None) -> Self:
        values = events.values
        if len(values) < 2:
            raise InputError(f"a fit needs at least 2 training events, not {len(values)}")
        if values.shape[1] > max(WIDEST_FOR_FEW_EVENTS, len(values)):
            raise InputError(
                f"the training sample has {len(values):,} events of {values.shape[1]:,} columns; "
                "check that the events are rows"
            )
        if constant := (values.amin(0) == values.amax(0)).nonzero().flatten().tolist():
            labels = ", ".join(column_label(events.columns, index) for index in constant)
            raise InputError(f"column {labels} of the training sample is constant; leave it out")
        scales = center_and_spread(values, weights)
        return cls(len(values), events.columns, law is not None, *scales, fingerprint(values), law, _resolution(values))

    @property
    def effective_size(self) -> float:
        return self.size if self.law is None else float(self.law.effective_size)

    @property
    def dimension(self) -> int:
        return len(self.spread)

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' own, or x1, x2, ..."""
        return self.columns or tuple(f"x{index + 1}" for index in range(self.dimension))

    def standardize(self, values: Tensor) -> Tensor:
        return (values - self.center.to(values)) / self.spread.to(values)

    def align(self, events: EventsLike, role: str = "the events") -> Tensor:
        """Checked events with their columns in the training sample's order."""
        return as_events(events, role).in_order(self.columns, self.dimension)

    def matches(self, events: EventsLike) -> bool:
        """Are these the training events, in any order?"""
        return torch.equal(self.fingerprint, fingerprint(self.align(events, "the training sample")))

    def is_same_as(self, other: Self) -> bool:
        """The same events with the same weights."""
        alike = all(
            torch.equal(getattr(self, name), getattr(other, name)) for name in ("fingerprint", "center", "spread")
        )
        return alike and math.isclose(self.effective_size, other.effective_size)

    def independent(self, events: EventsLike) -> Tensor:
        """As `align`, for data to be tested: too few are refused, and so are repeats of the training events.

        Rounded values coincide by chance, but then as often within each sample as between the two.
        Only the excess of matches between them counts.
        """
        data = self.align(events, "the data")
        n, m = self.size, len(data)
        if m < 2:
            raise InputError(f"the test needs at least 2 events of data, not {m}")
        ours, theirs = self.fingerprint.double(), fingerprint(data).double()
        chance = float(ours @ (ours - 1) / (n * (n - 1)) + theirs @ (theirs - 1) / (m * (m - 1))) / 2
        shared = float(ours @ theirs) - chance * n * m
        noise = (n + m) * math.sqrt(chance / 2)
        is_copy = torch.equal(ours, theirs) and int(ours.count_nonzero()) >= LEAST_TELLING_BINS
        if is_copy or shared > max(6 * noise, 0.1 * min(n, m), 8):
            raise InputError(
                f"about {1 if is_copy else min(shared / m, 1):.0%} of the data are events of the training sample; "
                "the test needs independent events"
            )
        return data


def center_and_spread(values: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
    how: Any = {} if weights is None else {"weights": weights.cpu().numpy(), "method": "inverted_cdf"}
    low, center, high = torch.from_numpy(np.quantile(values.cpu().numpy(), [0.05, 0.5, 0.95], axis=0, **how))
    return center, torch.where(high > low, (high - low) / NORMAL_90_PERCENT_RANGE, values.std(0).cpu())


def _resolution(values: Tensor) -> Tensor:
    probe = values[:: math.ceil(len(values) / PROBE_EVENTS)].cpu()
    distinct = (column.unique() for column in probe.T)
    return probe.new_tensor([each.diff().median() if 1 < len(each) < len(probe) / 2 else 0 for each in distinct])


def fingerprint(values: Tensor) -> Tensor:
    """A histogram of the rows' hashes: enough to count shared rows, too coarse to give any back."""
    return torch.stack([*map(_hash_counts, values.split(HASHED_AT_ONCE))]).sum(0).int()


def _hash_counts(values: Tensor) -> Tensor:
    hashes = np.zeros(len(values), np.uint64)
    for column in values.T:
        bits = column.float().cpu().numpy().view(np.uint32)  # single precision survives a change of file format
        hashes = (hashes ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        hashes = (hashes ^ (hashes >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    bins = (hashes >> np.uint64(64 - FINGERPRINT_BITS)).astype(np.int64)
    return torch.from_numpy(np.bincount(bins, minlength=2**FINGERPRINT_BITS))
