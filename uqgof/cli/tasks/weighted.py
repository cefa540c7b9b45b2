"""From a config to events with their weight columns, and to systematics."""

from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from uqgof.cli.config import as_list
from uqgof.cli.tasks import inputs
from uqgof.cli.tasks.inputs import Config
from uqgof.data.systematic import Systematic
from uqgof.errors import InputError


class File(NamedTuple):
    events: pd.DataFrame | None = None
    weights: Any = None
    others: pd.DataFrame | None = None  # the columns of weights, which are no features


def read(config: Config, role: str, columns: Any, weight: Any, aside: list[Any]) -> File:
    """The file named by `role`, with the weight column and any of those `aside` taken out of its events."""
    if config[role] is None:
        if weight is not None:
            raise InputError(f"the weight column {weight!r} needs {role}=FILE")
        return File()
    chosen = columns if config.get("columns") is None else config["columns"]
    needed = list(dict.fromkeys([*([] if weight is None else [weight]), *(aside if role == "train" else [])]))
    if chosen is not None and needed:
        chosen = [*as_list(chosen), *needed]
    table = inputs.read(config | {"columns": None}, role, chosen)
    label = partial(inputs.label_in, table)
    if missing := [name for name in needed if label(name) not in table]:
        raise InputError(f"{config[role]} has no weight column {missing[0]!r}; it has {', '.join(map(str, table))}")
    unused = config["train_weight"] if role == "data" and weight is None else None
    if unused is not None and label(unused) in table and table[label(unused)].nunique() > 1:
        raise InputError(f"{config[role]} has the weights {unused!r} too; add data_weight={unused}, or give columns=")
    events = table.drop(columns=[*map(label, [*needed, *aside])], errors="ignore")
    others = table[[*map(label, needed)]].set_axis(needed, axis="columns")
    return File(events, None if weight is None else others[weight], others)


def described_systematics(config: Config) -> dict[str, Config]:
    given, known = config["systematics"] or {}, [each.name for each in fields(Systematic)]
    if not isinstance(given, dict) or not all(
        isinstance(each, dict) and set(each) <= set(known) for each in given.values()
    ):
        raise InputError(f"write a systematic as in +systematics.NAME.scale=0.01; its keys are {', '.join(known)}")
    return given


def weight_columns(config: Config) -> list[Any]:
    """Those of the training file."""
    varied = (
        each.get(f"{side}_weight")
        for each in described_systematics(config).values()
        for side in ("up", "down")
        if each.get(side) is None
    )
    return [name for name in (config["train_weight"], *varied) if name is not None]


def systematics(config: Config, train: File, columns: Any) -> dict[str, Systematic]:
    found = {}
    for name, described in described_systematics(config).items():
        given = dict(described)
        for side in ("up", "down"):
            weight = described.get(key := f"{side}_weight")
            if described.get(side) is not None:
                weight = described.get(key, config["train_weight"])  # a varied sample is weighted like the nominal one
                source = config | {side: described[side], "drop_invalid": False}  # rows may be paired
                file = read(source, side, columns, weight, weight_columns(config))
                given |= {side: file.events, key: file.weights}
            elif weight is not None:
                if train.others is None:
                    raise InputError(f"systematic {name!r} names a weight column, which needs train=FILE")
                given[key] = train.others[weight]
        if described.get("transform") is not None:
            given["transform"] = inputs.users_object(str(described["transform"]), "transform")
        found[name] = Systematic(**given)
    return found
