"""A training sample that is made of several processes, each with its scale factor and its normalisation error."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqgof.data.events import EventsLike, by_row
from uqgof.data.formats.copies import find_copies
from uqgof.data.formats.table import listed, position
from uqgof.data.names import find_column
from uqgof.data.origin import CutFlow, Origin
from uqgof.data.sample import as_sample
from uqgof.data.systematic import Systematic
from uqgof.data.weights import as_weights
from uqgof.errors import InputError, positive_number

MOST_PROCESSES = 100


@dataclass(frozen=True, eq=False)
class Process:
    """One part of a training sample. Give several by name as `train`, as in {"top": Process(...), "w": Process(...)}.

    Args:
        events: An array, tensor or data frame, such as `read_events` gives.
        scale: The factor on each event's weight, such as cross section × luminosity / generated events.
        error: The relative error of that factor: 0.1 is 10%. It becomes the systematic "NAME normalisation".
        weight: The events' own weights, or the name of the column that holds them.
    """

    events: EventsLike
    scale: float = 1.0
    error: float = 0.0
    weight: str | EventsLike | None = None

    def __post_init__(self) -> None:
        if isinstance(self.events, str | Path):
            raise InputError("a process takes events; read its files with uqgof.read_events")
        positive_number("the scale of a process", self.scale)
        if self.error != 0 and positive_number("the error of a process", self.error) > 1:
            raise InputError(f"the error of a process is relative and at most 1; write 0.1 for 10%, not {self.error}")

    def _unpacked(self, name: str) -> tuple[pd.DataFrame, NDArray[np.float64]]:
        """The features, and the scaled weights."""
        events, weight, role = self.events, self.weight, f"process {name!r}"
        if not isinstance(events, pd.DataFrame):
            sample = as_sample(events, role)
            events = pd.DataFrame(sample.values.cpu().numpy(), columns=sample.columns)
        if isinstance(weight, str):
            label = events.columns[position(weight, [*map(str, events.columns)])]
            events, weight = events.drop(columns=label), events[label]
        role = f"the weight of {role}"
        weight = np.ones(len(events)) if weight is None else by_row(weight, self.events, role)
        return events, self.scale * as_weights(weight, len(events), role, is_a_part=True).cpu().numpy()

    def _cut_flow(self) -> CutFlow:
        """With the yields, where the weights before the cuts are known."""
        steps = origin.cut_flow if (origin := Origin.of(self.events)) else []
        counted = "events" if self.weight is None else "weight"
        return [step | {"weight": self.scale * step[counted]} if counted in step else step for step in steps]


@dataclass(frozen=True, eq=False)
class ProcessMix:
    """Processes as one weighted sample, in the order in which they were given."""

    processes: dict[str, Process]
    events: pd.DataFrame
    weights: NDArray[np.float64]
    places: NDArray[np.intp]  # for each row, the number of its process

    @classmethod
    def of(cls, given: Any) -> Self | None:
        """None if they are plain events."""
        if isinstance(given, cls):
            return given
        if isinstance(given, Process) or (isinstance(given, list | tuple) and given and isinstance(given[0], Process)):
            raise InputError("give processes by name, as in {'top': Process(...), 'w': Process(...)}")
        if not isinstance(given, Mapping) or not any(isinstance(each, Process) for each in given.values()):
            return None
        if not all(isinstance(each, Process) for each in given.values()) or len(given) > MOST_PROCESSES:
            raise InputError(f"processes must map up to {MOST_PROCESSES} names to uqgof.Process objects")
        processes = {str(name): each for name, each in given.items()}
        frames, weights = zip(*(each._unpacked(name) for name, each in processes.items()), strict=True)
        matched = {name: _matched(name, each, frames[0]) for name, each in zip(processes, frames, strict=True)}
        _refuse_shared_events(processes, matched)
        if not (filled := [each for each in matched.values() if len(each)]):
            raise InputError("none of the processes has any events")
        events = pd.concat(filled, ignore_index=True)
        events.attrs = {"encoder": frames[0].attrs.get("encoder")}
        if all(origins := [Origin.of(each.events) for each in processes.values()]):
            Origin.joined([*filter(None, origins)]).attach(events)
        return cls(processes, events, np.concatenate(weights), np.arange(len(frames)).repeat([*map(len, frames)]))

    def systematics(self, given: Mapping[str, Systematic]) -> dict[str, Systematic]:
        """The user's, with the scale factors applied, and then the normalisations, which are log-normal."""
        found = {name: self._scaled(each) if isinstance(each, Systematic) else each for name, each in given.items()}
        for place, (name, process) in enumerate(self.processes.items()):
            if process.error and (self.places == place).any():
                if (own := f"{name} normalisation") in found:
                    raise InputError(f"the systematic {own!r} comes from that process's error; rename yours")
                factors = np.where(self.places == place, 1 + process.error, 1)
                found[own] = Systematic(up_weight=self.weights * factors, down_weight=self.weights / factors)
        return found

    def _scaled(self, systematic: Systematic) -> Systematic:
        changes: dict[str, Any] = {}
        scales = np.array([each.scale for each in self.processes.values()])[self.places]
        for side, role in (("up", "up_weight"), ("down", "down_weight")):
            events, weight = getattr(systematic, side), getattr(systematic, role)
            if varied := self.of(events):
                changes |= {side: varied.events, role: varied.weights}
            elif events is not None and any(each.scale != 1 for each in self.processes.values()):
                raise InputError(
                    f"a varied sample as {side}= would lack the processes' scale factors; "
                    "vary their weights, or in Python give it as processes too"
                )
            elif events is None and weight is not None:
                changes[role] = scales * as_weights(by_row(weight, self.events, role), len(scales), role).cpu().numpy()
        return replace(systematic, **changes)

    def describe(self) -> list[dict[str, Any]]:
        sizes, yields, variances = (
            np.bincount(self.places, self.weights**power, len(self.processes)) for power in (0, 1, 2)
        )
        return [
            {
                "name": name,
                "events": int(n),
                "scale": each.scale,
                "error": each.error,
                "yield": y,
                "yield_error": v**0.5,
            }
            for (name, each), n, y, v in zip(self.processes.items(), sizes, yields, variances, strict=True)
        ]

    @property
    def cut_flows(self) -> dict[str, CutFlow]:
        flows = {
            f"{name} (train)" if name == "data" else name: each._cut_flow() for name, each in self.processes.items()
        }
        return {name: steps for name, steps in flows.items() if steps}


def _matched(name: str, events: pd.DataFrame, first: pd.DataFrame) -> pd.DataFrame:
    """With the columns of the first process."""
    own, wanted = [*map(str, events.columns)], [*map(str, first.columns)]
    order = [find_column(each, own) for each in wanted]
    if len(own) != len(wanted) or set(order) != set(range(len(own))):
        raise InputError(f"process {name!r} has the columns {listed(own)}, but the first has {listed(wanted)}")
    if events.attrs.get("encoder") != first.attrs.get("encoder"):
        raise InputError(f"process {name!r} and the first were embedded by different encoders")
    return events.iloc[:, order].set_axis(first.columns, axis="columns")


def _refuse_shared_events(processes: dict[str, Process], frames: dict[str, pd.DataFrame]) -> None:
    """One file may feed two processes, if their cuts share no row."""
    rows = {}
    for name, process in processes.items():
        if origin := Origin.of(process.events):
            masks = np.split(origin.kept, np.cumsum(origin.sizes)[:-1])
            rows[name] = {
                (Path(file).resolve(), len(mask)): mask for file, mask in zip(origin.files, masks, strict=True)
            }
    for a, b in combinations(rows, 2):
        if shared := [file for file in rows[a].keys() & rows[b].keys() if (rows[a][file] & rows[b][file]).any()]:
            raise InputError(f"the processes {a!r} and {b!r} both take events from {min(shared)[0]}; give it once")
    names = [name for name in processes if len(frames[name])]
    for i, j in find_copies([frames[name] for name in names]):
        raise InputError(f"the processes {names[i]!r} and {names[j]!r} hold the same events, or one a part of them")
