"""The kind of a column: which values it can take. `detection.py` finds it in a sample."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor

from uqgof.errors import InputError

NAMES = ("continuous", "count", "flag", "category", "rounded", "periodic")
MOST_SPIKES = 20
MOST_LISTED = 4
SAME_LEVEL = 1e-6  # relative: the same number in single and in double precision

Kinds: TypeAlias = Mapping[Any, str | Mapping[str, Any]]  # as a user states them, by column


@dataclass(frozen=True)
class Kind:
    """Any kind can have `spikes`. The other fields describe the values beside those.

    A column with `levels` takes no other values. In one without, the values beside the spikes are its *continuum*.
    What a user states is a `Kind` too, in which all else is left open.
    """

    name: str = "continuous"  # one of NAMES; empty if it is left open
    spikes: tuple[float, ...] = ()  # single values that hold many events, such as 0, or a marker such as −999
    levels: tuple[float, ...] = ()  # in rising order
    labels: tuple[str, ...] = ()  # for a column of text, whose values are their places here
    step: float = 0.0  # of a count or a rounded column, whose values are origin + n · step
    origin: float = 0.0
    period: tuple[float, ...] = ()  # the two ends of a periodic column
    follows: int | None = None  # an earlier column that has its one spike in the very same rows
    n_lone_levels: int = 0  # seen once: about as many events of a second sample take new values (Good and Turing)

    @classmethod
    def stated(cls, given: Any) -> Self:
        """From a name, or from a mapping such as {"spikes": [-999]}, {"step": 0.5} or {"period": [0, 24]}."""
        parts = dict(given) if isinstance(given, Mapping) else {"kind": given}
        if unknown := [each for each in parts if each not in ("kind", "spikes", "step", "period")]:
            raise InputError(f"a kind has the keys kind, spikes, step and period, not {unknown[0]!r}")
        spikes, step, period = (_numbers(key, parts.get(key, ())) for key in ("spikes", "step", "period"))
        name = str(parts.get("kind", "rounded" if step else "periodic" if period else "")).strip().lower()
        if name not in NAMES and (name or not spikes):
            raise InputError(f"a kind must be one of {', '.join(NAMES)}, not {given!r}")
        if step and not (name == "rounded" and len(step) == 1 and step[0] > 0):
            raise InputError(f"a step is one positive number, for a rounded column, not {given!r}")
        if period and not (name == "periodic" and len(period) == 2 and period[0] < period[1]):
            raise InputError(f"a period is the two ends of a periodic column, as in [0, 24], not {given!r}")
        if len(spikes) > MOST_SPIKES:
            raise InputError(f"a column can have {MOST_SPIKES} spikes, not {len(spikes):,}")
        return cls(name, tuple(sorted(set(spikes))), step=sum(step), period=period)

    @classmethod
    def restored(cls, fields: Mapping[str, Any]) -> Self:
        """From `dataclasses.asdict`, after a way through JSON."""
        typed: dict[str, Any] = {name: tuple(each) if isinstance(each, list) else each for name, each in fields.items()}
        return cls(**typed)

    @property
    def is_plain(self) -> bool:
        return self.name == "continuous" and not self.spikes

    @property
    def atoms(self) -> tuple[float, ...]:
        """The values that have a probability of their own."""
        return self.spikes + self.levels

    # Of a column's values

    def spike_of(self, values: Tensor) -> Tensor:
        """Each value's place among the spikes; their number for any other value."""
        places = torch.full_like(values, len(self.spikes), dtype=torch.long)
        for place, spike in enumerate(self.spikes):
            for twin in in_both_precisions(spike):
                places.masked_fill_(values == twin, place)
        return places

    def beside_spikes(self, values: Tensor) -> Tensor:
        """Which values are no spike."""
        return self.spike_of(values) == len(self.spikes)

    def nearest_level(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Its place, and whether the value is that level."""
        levels = values.new_tensor(self.levels)
        places = torch.bucketize(values.contiguous(), (levels[1:] + levels[:-1]) / 2)
        tolerance = (SAME_LEVEL * levels.abs().max()).clamp(max=float(np.diff(self.levels).min(initial=1e300)) / 4)
        return places, (values - levels[places]).abs() <= tolerance

    def on_grid(self, values: Tensor) -> Tensor:
        """Rounded to the step, as the very numbers that a file of text would give."""
        if not self.step:
            return values
        nearest = self.origin + self.step * ((values - self.origin) / self.step).round()
        return nearest.round(decimals=6 - math.floor(math.log10(self.step))) + 0.0  # −0 becomes 0

    def rounded(self, values: Tensor) -> Tensor:
        """On the grid, except for the spikes."""
        return self.on_grid(values).where(self.beside_spikes(values), values)

    # In words

    def text(self, value: float) -> str:
        """One value, as the user wrote it."""
        return self.labels[int(value)] if value in range(len(self.labels)) else f"{value:.12g}"

    def listed(self, values: tuple[float, ...], joint: str = "and") -> str:
        *first, last = map(self.text, values)
        if len(values) > MOST_LISTED:
            first, last = first[: MOST_LISTED - 1], f"{len(values) - MOST_LISTED + 1} more"
        return f"{', '.join(first)} {joint} {last}" if first else last

    def __str__(self) -> str:
        if self.name in ("flag", "category"):
            what = f"{self.name} of {self.listed(self.levels)}"
        elif self.name == "periodic":
            what = "periodic from {:.4g} to {:.4g}".format(*self.period)
        else:
            what = f"rounded to {self.step:g}" if self.name == "rounded" else self.name
        spikes = "spikes" if len(self.spikes) > 1 else "a spike"
        return f"{what}, with {spikes} at {self.listed(self.spikes)}" if self.spikes else what


def in_both_precisions(value: float) -> set[float]:
    """As files of single and of double precision would hold it: 5.3 and 5.30000019."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    decimal = float(str(single))
    return {float(single), decimal} if value in (float(single), decimal) else {value}


def _numbers(key: str, given: Any) -> tuple[float, ...]:
    values = [*given] if np.iterable(given) else [given]
    if not all(isinstance(each, Real) and math.isfinite(each) for each in values):
        raise InputError(f"the {key} of a kind must be given in finite numbers, not as {given!r}")
    return tuple(map(float, values))
