"""What a user gives to a search, checked; and the way back to her rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from uqgof.data.events import EventsLike, by_column, labels_of
from uqgof.data.inputs import Inputs
from uqgof.data.kinds import Kinds
from uqgof.data.origin import Origin
from uqgof.data.processes import ProcessMix
from uqgof.data.sample import Sample, as_sample
from uqgof.errors import InputError, about
from uqgof.numerics.arrays import Indices

MOST_EVENTS, MOST_COLUMNS, MOST_NUMBERS = 2 * 10**7, 100, 2 * 10**8


@dataclass(frozen=True, eq=False)
class Events:
    table: pd.DataFrame  # as given, with all its columns
    sample: Sample  # the mass, and then the columns to search
    names: tuple[str, ...]  # of those
    inputs: Inputs

    @classmethod
    def checked(
        cls,
        data: EventsLike,
        mass: str | int,
        columns: str | int | Iterable[str | int] | None,
        weight: str | EventsLike | None,
        kinds: Kinds | None,
    ) -> Self:
        origin = Origin.of(data)
        inputs = Inputs(None, {"data": origin.cut_flow} if origin and origin.cut_flow else {}, origin)
        if mix := ProcessMix.of(data):
            if weight is not None:
                raise InputError("processes bring their own weights; give them as in Process(events, weight=...)")
            flows = {name: each for name, each in mix.cut_flows.items() if each}
            data, weight, inputs = mix.events, mix.weights, Inputs(mix, flows, Origin.of(mix.events))
        if not isinstance(data, pd.DataFrame):
            given = as_sample(data, "the data")
            data = pd.DataFrame(given.values.cpu().numpy(), columns=given.columns, copy=False)
        labels, positions = labels_of(data, "the data")

        def places(key: str, names: Iterable[str | int]) -> list[int]:
            with about(key):
                return [*by_column(dict.fromkeys(map(str, names)), labels, data.shape[1], positions)]

        taken = places("mass", [mass])
        if isinstance(weight, str):
            taken += places("data_weight", [weight])
            weight = data.iloc[:, taken[-1]]
        wanted = [columns] if isinstance(columns, str | int) else columns
        others = range(data.shape[1]) if wanted is None else places("columns", wanted)
        chosen = data.iloc[:, [taken[0], *(each for each in others if each not in taken)]]
        names = tuple(str(each).strip() for each in chosen.columns)
        _refuse_size(*chosen.shape)
        sample = as_sample(chosen, "the data", weight, "data_weight").with_kinds(kinds).to("cpu")
        if sample.kinds[0].labels:
            raise InputError(f"the mass must be a number, but column {names[0]!r} holds text")
        lows, highs = sample.counted().values.aminmax(dim=0)
        if constant := [repr(name) for name, same in zip(names, (lows == highs).tolist(), strict=True) if same]:
            raise InputError(f"column {', '.join(constant)} of the data is constant; a search needs columns that vary")
        return cls(data, sample, names, inputs)

    @property
    def labels(self) -> tuple[str, ...]:
        """What a sentence calls the columns. A bare number would run into the limits that follow it."""
        return tuple(f"column {name}" if name.isdigit() else name for name in self.names)

    def rows(self, by_region: Sequence[Indices]) -> pd.DataFrame:
        """These rows of the table, after their region and where they came from."""
        rows, origin = np.concatenate([np.empty(0, int), *by_region]), self.inputs.origin
        places = origin.places().iloc[rows] if origin else pd.DataFrame({"row": rows})
        places.insert(0, "region", np.repeat(1 + np.arange(len(by_region)), [*map(len, by_region)]))
        found = self.table.iloc[rows].copy()
        found.attrs = {}
        for place, (name, column) in enumerate(places.items()):
            while name in found:
                name += "_"
            found.insert(place, name, column.to_numpy())
        return found


def _refuse_size(n_events: int, n_columns: int) -> None:
    if n_columns < 2:
        raise InputError("a search needs at least one column beside the mass")
    if n_columns > MOST_COLUMNS:
        raise InputError(f"a search takes {MOST_COLUMNS} columns, not {n_columns:,}; choose some with columns=")
    most = min(MOST_EVENTS, MOST_NUMBERS // n_columns)
    if not 1 < n_events <= most:
        raise InputError(f"a search in {n_columns} columns takes from 2 to {most:,} events, not {n_events:,}")
