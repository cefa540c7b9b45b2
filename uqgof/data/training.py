"""What a fitted model remembers of its training sample: its size, columns and scales, and a fingerprint."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqgof.data.events import Columns, EventsLike, Positions, column_label
from uqgof.data.hashes import row_hashes
from uqgof.data.sample import Sample, as_sample
from uqgof.data.weights import WeightVariance
from uqgof.errors import InputError
from uqgof.storage.model_file import Section, under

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
    weight_variance: WeightVariance | None = None
    resolution: Tensor | None = None  # (D,) the step to which a column is rounded, or 0
    positions: Positions = None
    coarse_fingerprint: Tensor | None = None  # which survives rounding
    encoder: str | None = None

    @classmethod
    def of(cls, train: Sample) -> Self:
        values, variance = train.values, train.weight_variance
        if len(values) < 2:
            raise InputError(f"the training sample needs at least 2 events, not {len(values)}")
        if len(values) <= WIDEST_FOR_FEW_EVENTS < values.shape[1]:
            raise InputError(
                f"the training sample has {len(values):,} events of {values.shape[1]:,} columns; "
                "check that the events are rows"
            )
        if constant := (values.amin(0) == values.amax(0)).nonzero().flatten().tolist():
            labels = ", ".join(column_label(train.columns, index) for index in constant)
            raise InputError(f"column {labels} of the training sample is constant; leave it out")
        center, spread = center_and_spread(values, train.shares)
        exact, coarse = fingerprint(values), coarse_fingerprint(values, center, spread)
        facts = len(values), train.columns, variance is not None, center, spread
        return cls(*facts, exact, variance, _resolution(values), train.positions, coarse, train.encoder)

    def stored(self) -> Section:
        facts = {name: getattr(self, name) for name in ("size", "columns", "weighted", "positions", "encoder")}
        tensors = {
            f"training/{name}": getattr(self, name) for name in ("center", "spread", "fingerprint", "resolution")
        }
        tensors |= {
            f"weights/{name}": value
            for name, value in (vars(self.weight_variance) if self.weight_variance else {}).items()
        }
        tensors["coarse_fingerprint"] = self.coarse_fingerprint
        return Section(facts, {name: value for name, value in tensors.items() if value is not None})

    @classmethod
    def restored(cls, section: Section) -> Self:
        facts: dict[str, Any] = {
            name: tuple(each) if isinstance(each, list) else each for name, each in section.facts.items()
        }
        weights, coarse = under("weights/", section.tensors), section.tensors.get("coarse_fingerprint")
        facts |= under("training/", section.tensors)
        return cls(**facts, weight_variance=WeightVariance(**weights) if weights else None, coarse_fingerprint=coarse)

    def for_function(self, values: Tensor) -> Any:
        """A copy of events for a user's function: a data frame if the columns have names, and else an array."""
        array = values.cpu().numpy().copy()
        return pd.DataFrame(array, columns=self.columns) if self.columns else array

    @property
    def effective_size(self) -> float:
        return self.size if self.weight_variance is None else float(self.weight_variance.effective_size)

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
        given = as_sample(events, role)
        if self.encoder and given.encoder not in (None, self.encoder):
            raise InputError(f"{role} and the training sample were embedded by different encoders")
        return given.in_order(self.columns, self.dimension, self.positions)

    def aligned(self, sample: Sample) -> Sample:
        """As `align`, with the sample's weights."""
        return replace(self.labelled(self.align(sample, sample.role), sample.weights), role=sample.role)

    def labelled(self, values: Tensor, weights: Tensor | None = None) -> Sample:
        """Values that are in the training sample's order, with its columns' names or numbers."""
        return Sample(values, self.columns, self.positions, self.encoder, weights)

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
        """As `align`, for data to be tested: too few are refused, and so are repeats of the training events."""
        data = self.align(events, "the data")
        if len(data) < 2:
            raise InputError(f"the test needs at least 2 events of data, not {len(data)}")
        share = _shared(self.fingerprint, fingerprint(data))
        if not share and self.coarse_fingerprint is not None:
            share = _shared(self.coarse_fingerprint, coarse_fingerprint(data, self.center, self.spread))
        if share:
            raise InputError(
                f"about {share:.0%} of the data are events of the training sample; the test needs independent events"
            )
        return data


def _shared(train: Tensor, data: Tensor) -> float:
    """From two fingerprints, the share of the data that are training events; 0 if chance explains the matches.

    Rounded values coincide by chance, but then as often within each sample as between the two.
    Only the excess of matches between them counts.
    """
    if torch.equal(train, data) and int(train.count_nonzero()) >= LEAST_TELLING_BINS:
        return 1.0
    train, data, n, m = train.double(), data.double(), int(train.sum()), int(data.sum())
    chance = float(train @ (train - 1) / (n * (n - 1)) + data @ (data - 1) / (m * (m - 1))) / 2
    shared, noise = float(train @ data) - chance * n * m, (n + m) * math.sqrt(chance / 2)
    return min(shared / m, 1) if shared > max(6 * noise, 0.1 * min(n, m), 8) else 0.0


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


def coarse_fingerprint(values: Tensor, center: Tensor, spread: Tensor) -> Tensor:
    """As `fingerprint`, of cells that are far wider than the sixth digit, and still too many for events to share."""
    steps = (spread * 2 ** (2 - 22 / len(spread))).maximum(1e-4 * center.abs().maximum(spread)).minimum(spread / 10)
    cells = (((part.cpu() - center) / steps).round() + 0.0 for part in values.split(HASHED_AT_ONCE))  # −0 becomes 0
    return torch.stack([*map(_hash_counts, cells)]).sum(0).int()


def _hash_counts(values: Tensor) -> Tensor:
    hashes = row_hashes(values).numpy().view(np.uint64)
    bins = (hashes >> np.uint64(64 - FINGERPRINT_BITS)).astype(np.int64)
    return torch.from_numpy(np.bincount(bins, minlength=2**FINGERPRINT_BITS))
