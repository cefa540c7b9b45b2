"""Reading a training sample and data, with their weights and systematics, for validate and compare."""

from typing import Any

import pandas as pd

from uqgof.cli.config import Config, keys_of
from uqgof.cli.tasks.run import File, Reader, Run, label_in, refuse_weights, without
from uqgof.cli.tasks.user_code import users_object
from uqgof.data.processes import Process
from uqgof.data.systematic import Systematic
from uqgof.errors import InputError

PROCESS_KEYS = ("files", "scale", "error", "weight")


def train_and_data(run: Run, columns: Any, allows_toy: bool) -> tuple[File, File]:
    """One that is not given has no events, unless the built-in toy stands in for both."""
    config = run.config
    is_demo = allows_toy and config["train"] is None and config["data"] is None and not config.get("processes")

    def read(role: str, weights: list[Any]) -> File:
        if is_demo or config[role] is not None:
            return run.read(role, columns, weights)
        refuse_weights(role, weights)
        return File(None, {})

    train = read_processes(run, columns) if config.get("processes") else read("train", weight_columns(config))
    data = read("data", [config.get("data_weight")])
    if data.events is None:
        return train, data
    if config.get("data_weight") is None and (name := config.get("train_weight")) is not None:
        label = label_in(data.events, name)
        if label in data.events and label not in train.events and data.events[label].nunique() > 1:
            raise InputError(f"{config['data']} has the weights {name!r} too; add data_weight={name}, or give columns=")
    return train, File(_without_weights(config, data, train), data.aside)


def read_processes(run: Run, columns: Any) -> File:
    """Into `run.processes`. The result holds the rows of all of them, without their weights."""
    config, described = run.config, run.config["processes"]
    if config["train"] is not None:
        raise InputError("give either train=FILE or processes, which make up the training sample")
    if not isinstance(described, dict) or not all(
        isinstance(each, dict) and each.get("files") and set(each) <= set(PROCESS_KEYS) for each in described.values()
    ):
        raise InputError(f"write a process as in +processes.NAME.files=FILE; its keys are {', '.join(PROCESS_KEYS)}")
    files, processes = [], run.processes
    for name, each in described.items():
        weight = each.get("weight", config["train_weight"])
        aside = [weight, *_varied_weight_columns(config)]
        files.append(file := run.read(name, columns, aside, path=each["files"], weight=weight))
        try:
            processes[name] = Process(file.events, each.get("scale", 1), each.get("error", 0), file.aside.get(weight))
        except InputError as error:
            raise InputError(f"processes.{name}: {error}") from error
    varied: dict[str | None, pd.Series] = {
        n: pd.concat([file.aside[n] for file in files], ignore_index=True) for n in _varied_weight_columns(config)
    }
    return File(pd.concat([file.events for file in files], ignore_index=True), varied)


def analysis_arguments(config: Config, train: File, data: File, columns: Any) -> Config:
    """The weights, systematics and expected number, as `validate` and `compare_samples` take them."""
    return {
        "train_weight": None if config.get("processes") else train.aside.get(config["train_weight"]),
        "data_weight": data.aside.get(config["data_weight"]),
        "systematics": {name: _systematic(config, each, train, columns) for name, each in _systematics(config).items()},
        "expected": config["expected"],
    }


def _systematics(config: Config) -> dict[str, Config]:
    described, known = config.get("systematics") or {}, keys_of(Systematic)
    if not isinstance(described, dict) or not all(
        isinstance(each, dict) and set(each) <= set(known) for each in described.values()
    ):
        raise InputError(f"write a systematic as in +systematics.NAME.scale=0.01; its keys are {', '.join(known)}")
    return described


def weight_columns(config: Config) -> list[str]:
    """Those of the training file."""
    return [*filter(None, [config.get("train_weight")]), *_varied_weight_columns(config)]


def _varied_weight_columns(config: Config) -> list[str]:
    sides = ((each, side) for each in _systematics(config).values() for side in ("up", "down"))
    varied = (each.get(f"{side}_weight") for each, side in sides if each.get(side) is None)
    return [name for name in varied if name is not None]


def _without_weights(config: Config, file: File, train: File) -> pd.DataFrame:
    """Another file's events, less any columns that hold weights in the training file."""
    return without(file.events, weight_columns(config), () if train.events is None else train.events.columns)


def _systematic(config: Config, described: Config, train: File, columns: Any) -> Systematic:
    arguments = dict(described)
    for side, weight in (("up", "up_weight"), ("down", "down_weight")):
        if described.get(side) is None:
            arguments[weight] = train.aside.get(described.get(weight))
        else:
            name = described.get(weight, config["train_weight"])  # a varied sample is weighted like the nominal one
            reader = Reader(config | {"drop_invalid": False})  # its rows may be paired with the training sample's
            varied = reader.read(side, columns, [name], path=described[side])
            arguments |= {side: _without_weights(config, varied, train), weight: varied.aside.get(name)}
    if described.get("transform") is not None:
        arguments["transform"] = users_object(str(described["transform"]), "transform")
    return Systematic(**arguments)
