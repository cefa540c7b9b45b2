"""What a fitted model remembers of its training sample: its size, columns and scales, and a fingerprint."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqgof.data.events import Columns, EventsLike, Positions, column_label
from uqgof.data.hashes import coarse_fingerprint, fingerprint, shared_events
from uqgof.data.kinds import Kind
from uqgof.data.sample import Sample, as_sample
from uqgof.data.weights import WeightVariance
from uqgof.errors import MOST_CATEGORIES, MOST_TEXTS, InputError
from uqgof.storage.model_file import Section, under

PROBE_EVENTS = 4096
MOST_GIVEN_VALUES = 2**16  # rows that a conditional model keeps
WIDEST_FOR_FEW_EVENTS = 32
NORMAL_90_PERCENT_RANGE = 3.2897


@dataclass(frozen=True)
class TrainingSample:
    role: ClassVar[str] = "the training sample"  # what a message calls the events that it describes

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
    special: Mapping[int, Kind] = field(default_factory=dict)  # the kinds of the columns that are not plain
    stated: Mapping[int, Kind] = field(default_factory=dict)
    given: tuple[int, ...] = ()  # the places of the columns on which the others are conditioned
    given_values: Tensor = field(default_factory=lambda: torch.empty(0, 0, device="cpu"))  # (M, G), typical of them

    @classmethod
    def of(cls, train: Sample) -> Self:
        values, variance = train.values, train.weight_variance
        if len(values) < 2:
            raise InputError(f"{cls.role} needs at least 2 events, not {len(values)}")
        if len(values) <= WIDEST_FOR_FEW_EVENTS < values.shape[1]:
            raise InputError(
                f"{cls.role} has {len(values):,} events of {values.shape[1]:,} columns; check that the events are rows"
            )
        _refuse_useless_columns(train, cls.role)
        special = {index: kind for index, kind in enumerate(train.kinds) if not kind.is_plain}
        (center, spread), resolution = center_and_spread(values, train.shares), _resolution(values)
        for index, kind in special.items():
            center[index], spread[index] = _beside_spikes(values[:, index], kind, train.shares)
            resolution[index] = 0 if kind.levels else kind.step or resolution[index]
        found = cls(
            size=len(values),
            columns=train.columns,
            weighted=variance is not None,
            center=center,
            spread=spread,
            fingerprint=fingerprint(values),
            weight_variance=variance,
            resolution=resolution,
            positions=train.positions,
            coarse_fingerprint=coarse_fingerprint(values, center, spread),
            encoder=train.encoder,
            special=special,
            stated=train.stated,
        )
        if not train.given:
            return found
        kept = typical_rows(values[:, train.given].cpu(), train.shares, min(len(values), MOST_GIVEN_VALUES))
        return replace(found, given=train.given, given_values=kept)

    def stored(self) -> Section:
        facts = {name: getattr(self, name) for name in ("size", "columns", "weighted", "positions", "encoder")}
        for name in ("special", "stated"):
            if kinds := getattr(self, name):
                facts[name] = {index: asdict(kind) for index, kind in kinds.items()}
        tensors = {
            f"training/{name}": getattr(self, name) for name in ("center", "spread", "fingerprint", "resolution")
        }
        if self.weight_variance:
            tensors |= {f"weights/{name}": value for name, value in vars(self.weight_variance).items()}
        tensors["coarse_fingerprint"] = self.coarse_fingerprint
        if self.given:
            facts["given"], tensors["training/given_values"] = self.given, self.given_values
        return Section(facts, {name: value for name, value in tensors.items() if value is not None})

    @classmethod
    def restored(cls, section: Section) -> Self:
        facts: dict[str, Any] = {
            name: tuple(each) if isinstance(each, list) else each for name, each in section.facts.items()
        }
        for name in facts.keys() & {"special", "stated"}:
            facts[name] = {int(index): Kind.restored(fields) for index, fields in facts[name].items()}
        weights, coarse = under("weights/", section.tensors), section.tensors.get("coarse_fingerprint")
        facts |= under("training/", section.tensors)
        return cls(**facts, weight_variance=WeightVariance(**weights) if weights else None, coarse_fingerprint=coarse)

    def for_function(self, values: Tensor) -> Any:
        """A copy of events for a user's function: a data frame if the columns have names, and else an array."""
        return self.as_frame(values) if self.columns else values.cpu().numpy().copy()

    def as_frame(self, values: Tensor) -> pd.DataFrame:
        """A copy of events, with the columns' names, and with text in place of its codes."""
        return frame_of(values, self.names, self.kinds)

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(self.special.get(index, Kind()) for index in range(self.dimension))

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

    @property
    def modelled(self) -> list[int]:
        """The places of the columns that are not given."""
        return [index for index in range(self.dimension) if index not in self.given]

    def joined(self, given: Tensor, modelled: Tensor) -> Tensor:
        """Whole events, from their two parts."""
        return torch.cat([given, modelled], 1)[:, np.argsort([*self.given, *self.modelled]).tolist()]

    def standardize(self, values: Tensor) -> Tensor:
        return (values - self.center.to(values)) / self.spread.to(values)

    def align(self, events: EventsLike, role: str = "the events") -> Tensor:
        """Checked events with their columns in the training sample's order."""
        return self.aligned(replace(as_sample(events, role), role=role)).values

    def aligned(self, sample: Sample) -> Sample:
        """With the training sample's columns, kinds and codes for text. New text gets further codes."""
        if self.encoder and sample.encoder not in (None, self.encoder):
            raise InputError(f"{sample.role} and {self.role} were embedded by different encoders")
        order = sample.order_for(self.columns, self.dimension, self.positions, self.role)
        values = sample.values if order == sorted(order) else sample.values[:, order]
        stated, special = dict(self.stated), dict(self.special)
        for index in {*self.stated, *map(order.index, sample.stated)}:
            known, own = stated.get(index, Kind()).labels, sample.stated.get(order[index], Kind()).labels
            codes = values[:, index]  # a bare array, such as a model's sample, has its text so
            are_codes = not sample.columns and codes.equal(codes.round().clamp(0, 2 * MOST_TEXTS))
            if (own and not known) or (known and not own and not are_codes):
                label = column_label(self.columns, index)
                raise InputError(f"column {label} holds text in only one of {sample.role} and {self.role}")
            if own and own != known:
                labels, values = tuple(dict.fromkeys(known + own)), values.clone()
                values[:, index] = values.new_tensor([*map(labels.index, own)])[codes.long()]
                stated[index], special[index] = (replace(each[index], labels=labels) for each in (stated, special))
        return replace(replace(self, stated=stated, special=special).labelled(values, sample.weights), role=sample.role)

    def labelled(self, values: Tensor, weights: Tensor | None = None) -> Sample:
        """Values that are in the training sample's order, with its columns' names or numbers, and their kinds."""
        kinds: dict[str, Any] = {"stated": self.stated, "known_kinds": self.kinds, "given": self.given}
        return Sample(values, self.columns, self.positions, self.encoder, weights, **kinds)

    def matches(self, events: EventsLike) -> bool:
        """Are these the training events, in any order?"""
        return torch.equal(self.fingerprint, fingerprint(self.align(events, "the training sample")))

    def is_same_as(self, other: Self) -> bool:
        """The same events with the same weights."""
        alike = all(
            torch.equal(getattr(self, name), getattr(other, name)) for name in ("fingerprint", "center", "spread")
        )
        return alike and self.given == other.given and math.isclose(self.effective_size, other.effective_size)

    def independent(self, events: EventsLike) -> Tensor:
        """As `align`, for data to be tested: too few are refused, and so are repeats of the training events."""
        data = self.align(events, "the data")
        if len(data) < 2:
            raise InputError(f"the test needs at least 2 events of data, not {len(data)}")
        share = shared_events(self.fingerprint, fingerprint(data))
        if not share and self.coarse_fingerprint is not None:
            share = shared_events(self.coarse_fingerprint, coarse_fingerprint(data, self.center, self.spread))
        if share:
            raise InputError(
                f"about {share:.0%} of the data are events of {self.role}; the test needs independent events"
            )
        return data


def frame_of(values: Tensor, names: tuple[str, ...], kinds: tuple[Kind, ...]) -> pd.DataFrame:
    frame = pd.DataFrame(values.cpu().numpy().copy(), columns=list(names))
    for name, kind in zip(names, kinds, strict=True):
        if kind.labels:
            frame[name] = np.array(kind.labels, object)[frame[name].to_numpy(int)]
    return frame


def typical_rows(values: Tensor, shares: Tensor | None, n: int) -> Tensor:
    """n rows of equal weight that follow the distribution of these, whatever their order."""
    order = torch.from_numpy(np.lexsort(values.numpy().T))
    ends = (torch.ones_like(values[:, 0]) if shares is None else shares.cpu()[order]).cumsum(0)
    return values[order[torch.searchsorted(ends, (torch.arange(n, device="cpu").to(ends) + 0.5) * ends[-1] / n)]]


def _refuse_useless_columns(train: Sample, role: str) -> None:
    constant = (train.values.amin(0) == train.values.amax(0)).nonzero().flatten().tolist()
    kinds = dict(enumerate(train.known_kinds or ())) | {**train.stated}  # a toy may miss the one rare value
    may_be = {
        index for index, kind in kinds.items() if kind.name == "flag" or (train.known_kinds and not kind.is_plain)
    }
    if labels := [column_label(train.columns, index) for index in constant if index not in may_be]:
        raise InputError(f"column {', '.join(labels)} of {role} is constant; leave it out, or state that it is a flag")
    for index, kind in train.stated.items():
        if len(kind.labels) > MOST_CATEGORIES and not train.known_kinds:
            raise InputError(
                f"column {column_label(train.columns, index)} of {role} is free text: a category has at "
                f"most {MOST_CATEGORIES} values, and it has {len(kind.labels)}; leave it out"
            )


def _beside_spikes(column: Tensor, kind: Kind, shares: Tensor | None) -> tuple[float, float]:
    """A center and a spread that a marker does not sway."""
    kept = kind.beside_spikes(column) & (True if shares is None else shares > 0)
    if kept.sum() < 2:  # as in a toy
        kept = torch.ones_like(kept)
    center, spread = center_and_spread(column[kept, None], None if shares is None else shares[kept])
    return float(center), float(spread) or 1.0


def center_and_spread(values: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
    how: Any = {} if weights is None else {"weights": weights.cpu().numpy(), "method": "inverted_cdf"}
    low, center, high = torch.from_numpy(np.quantile(values.cpu().numpy(), [0.05, 0.5, 0.95], axis=0, **how))
    return center, torch.where(high > low, (high - low) / NORMAL_90_PERCENT_RANGE, values.std(0).cpu())


def _resolution(values: Tensor) -> Tensor:
    probe = values[:: math.ceil(len(values) / PROBE_EVENTS)].cpu()
    distinct = (column.unique() for column in probe.T)
    return probe.new_tensor([each.diff().median() if 1 < len(each) < len(probe) / 2 else 0 for each in distinct])
