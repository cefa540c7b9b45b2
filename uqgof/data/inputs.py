"""What a report tells of its samples beside their values: their processes, their files and their cuts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from uqgof.data.events import EventsLike
from uqgof.data.origin import CutFlow, Origin
from uqgof.data.processes import ProcessMix
from uqgof.data.sample import as_sample
from uqgof.data.systematic import Systematic
from uqgof.errors import InputError


@dataclass(frozen=True, eq=False)
class Inputs:
    mix: ProcessMix | None = None
    cut_flows: dict[str, CutFlow] = field(default_factory=dict)  # by sample or process
    origin: Origin | None = None  # of the data, or of the training sample if they are held out from that

    def describe(self) -> dict[str, Any]:
        return {"processes": self.mix.describe() if self.mix else [], "cut_flow": self.cut_flows}


class Unpacked(NamedTuple):
    train: EventsLike | None
    train_weight: EventsLike | None
    systematics: Mapping[str, Systematic] | None
    expected: Any
    inputs: Inputs


def unpacked(
    train: EventsLike | None,
    data: EventsLike | None,
    train_weight: EventsLike | None,
    systematics: Mapping[str, Systematic] | None,
    expected: Any,
) -> Unpacked:
    """The arguments of a test, with any processes as one weighted sample and their errors as systematics."""
    if mix := ProcessMix.of(train):
        if train_weight is not None:
            raise InputError("processes bring their own weights; give them as in Process(events, weight=...)")
        if isinstance(systematics, Mapping | None):  # anything else is refused with the other options
            systematics = mix.systematics(systematics or {})
        train, train_weight = mix.events, mix.weights
    if isinstance(expected, str) and expected == "train":
        if train_weight is None:
            raise InputError("expected='train' takes the sum of the training weights; give those, or processes")
        weights = as_sample(train, "the training sample", train_weight, "train_weight").weights_or_ones
        expected = float(weights.sum()), float(weights.norm())
    origins = {"train": Origin.of(train), "data": Origin.of(data)}
    flows = {role: origin.cut_flow for role, origin in origins.items() if origin and origin.cut_flow}
    inputs = Inputs(mix, (mix.cut_flows if mix else {}) | flows, origins["train" if data is None else "data"])
    return Unpacked(train, train_weight, systematics, expected, inputs)
