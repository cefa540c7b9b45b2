"""The toys of one test, to be saved, merged with others and used for new data sets of the same size."""

import math
import reprlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from uqgof.engine.calibrations import Toy
from uqgof.errors import InputError
from uqgof.storage.checkpoint import Location, Record, read_records, write_records

FORMAT_VERSION = 1
ROUNDED_CONDITIONS = ("nuisances", "data_weight", "expected", "kernels.width")  # computed, so their last digits vary


class ToyKey(NamedTuple):
    seed: int
    number: int


@dataclass(frozen=True, repr=False)
class NullDistribution:
    conditions: dict[str, Any]  # all that the distribution of t depends on: the model, the sizes and the settings
    toys: dict[ToyKey, Toy]

    def __len__(self) -> int:
        return len(self.toys)

    def __repr__(self) -> str:
        calibration, n_test = self.conditions["calibration"], self.conditions["n_test"]
        return f"NullDistribution({len(self):,} {calibration} toys for {n_test:,} events)"

    @property
    def statistics(self) -> NDArray[np.float64]:
        """t of the toys that did not fail, in the order of their seeds and numbers."""
        return np.array([toy.t for _, toy in sorted(self.toys.items()) if toy.error is None])

    @property
    def errors(self) -> list[str]:
        return [toy.error for toy in self.toys.values() if toy.error is not None]

    def require(self, conditions: dict[str, Any]) -> None:
        """Refuse any use under other conditions, and name the first that differs."""
        if self.conditions.get("model") != conditions.get("model"):
            raise InputError("the null distribution was made for another model; use the model file that it came from")
        for name in self.conditions | conditions:
            own, asked = self.conditions.get(name), conditions.get(name)
            if own != asked and not (name in ROUNDED_CONDITIONS and _differ_by_rounding(own, asked)):
                raise InputError(
                    f"the null distribution was made with {name}={reprlib.repr(own)}, not {reprlib.repr(asked)}"
                )

    def merge(self, *others: Self) -> Self:
        """All the toys together. One that several hold counts once."""
        toys = dict(self.toys)
        for other in others:
            other.require(self.conditions)
            toys |= other.toys
        return type(self)(self.conditions, toys)

    def save(self, path: Location) -> None:
        records = (as_record(*each) for each in sorted(self.toys.items()))
        write_records(Path(path).expanduser(), [header(self.conditions) | {"n_toys": len(self)}, *records])

    @classmethod
    def load(cls, *paths: Location) -> Self:
        """Open one file, or merge several."""
        if not paths:
            raise InputError("name at least one file that holds a null distribution")
        first, *others = (cls._read(Path(path).expanduser()) for path in paths)
        return first.merge(*others)

    @classmethod
    def _read(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"there is no null distribution at {path}")
        records = read_records(path)
        try:
            if (version := records[0]["uqgof_null_format"]) > FORMAT_VERSION:
                raise InputError(f"{path} has the newer format {version}; upgrade uqgof to open it")
            null = cls(dict(records[0]["conditions"]), dict(map(from_record, records[1:])))
            repr(null)  # needs the main conditions
        except (IndexError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged, or is not a uqgof null distribution") from error
        if len(null) < (expected := records[0].get("n_toys", 0)):
            raise InputError(f"{path} is cut short: it holds {len(null):,} of its {expected:,} toys")
        return null


def _differ_by_rounding(first: Any, second: Any) -> bool:
    are_alike = isinstance(first, list) and isinstance(second, list) and len(first) == len(second)
    return are_alike and np.allclose(first, second, rtol=1e-6, atol=0)


def header(conditions: dict[str, Any]) -> Record:
    return {"uqgof_null_format": FORMAT_VERSION, "conditions": conditions}


def as_record(key: ToyKey, toy: Toy) -> Record:
    record = key._asdict() | toy._asdict() | {"t": None if toy.error else toy.t}
    return {name: value for name, value in record.items() if name != "inflation" or value is not None}


def from_record(record: Record) -> tuple[ToyKey, Toy]:
    t = math.nan if record["error"] else float(record["t"])
    return ToyKey(record["seed"], record["number"]), Toy(
        t, record["converged"], record["error"], record.get("inflation")
    )
