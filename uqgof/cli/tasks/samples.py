"""Reading a training sample and data, with their weights and systematics, for every task that takes them."""

from dataclasses import replace
from typing import Any

import pandas as pd

from uqgof.cli.config import Config, keys_of
from uqgof.cli.tasks.columns import label_in, without
from uqgof.cli.tasks.reader import File, Reader, refuse_weights
from uqgof.cli.tasks.saved_weights import with_saved_weights
from uqgof.cli.tasks.user_code import users_object
from uqgof.data.processes import Process, ProcessMix
from uqgof.data.systematic import Systematic
from uqgof.errors import InputError, about

PROCESS_KEYS = ("files", "scale", "error", "weight")


def train_and_data(reader: Reader, columns: Any, allows_toy: bool) -> tuple[File, File]:
    """One that is not given has no events, unless the built-in toy stands in for both."""
    config, train, data = reader.config, File(None, {}), File(None, {})
    is_demo = allows_toy and not has_train(config) and config["data"] is None
    if is_demo or has_train(config):
        train = read_train(reader, columns)
    else:
        refuse_weights("train", [*_weight_columns(config), config.get("weights_file")])
    if not is_demo and config["data"] is None:
        refuse_weights("data", [config.get("data_weight")])
        return train, data
    data = reader.read("data", columns, weight=config.get("data_weight"))
    if data.weights is None and (name := config.get("train_weight")) is not None:
        label = label_in(data.events, name)
        if label in data.events and label not in train.events and data.events[label].nunique() > 1:
            raise InputError(f"{config['data']} has the weights {name!r} too; add data_weight={name}, or give columns=")
    return train, data._replace(events=_without_weights(config, data, train))


def has_train(config: Config) -> bool:
    return config.get("train") is not None or bool(config.get("processes"))


def read_train(reader: Reader, columns: Any = None) -> File:
    """From `train`, or from the processes, whose scale factors are then among the weights."""
    config, varied = reader.config, _varied_weight_columns(reader.config)
    if not (described := config.get("processes")):
        return with_saved_weights(config, [reader.read("train", columns, varied, weight=config.get("train_weight"))])[0]
    if config["train"] is not None:
        raise InputError("give either train=FILE or processes, which make up the training sample")
    if not isinstance(described, dict) or not all(
        isinstance(each, dict) and each.get("files") and set(each) <= set(PROCESS_KEYS) for each in described.values()
    ):
        raise InputError(f"write a process as in +processes.NAME.files=FILE; its keys are {', '.join(PROCESS_KEYS)}")
    files, processes = [], {}
    for name, each in described.items():
        weight = each.get("weight", config["train_weight"])
        files.append(file := reader.read(name, columns, varied, each["files"], weight=weight))
        with about(f"processes.{name}"):
            processes[name] = Process(file.events, each.get("scale", 1), each.get("error", 0))
    files = with_saved_weights(config, files, [each.scale for each in processes.values()])
    pairs = zip(processes.items(), files, strict=True)
    mix = ProcessMix.of({name: replace(each, weight=file.weights) for (name, each), file in pairs})
    assert mix
    reader.cut_flows = {role: each for role, each in reader.cut_flows.items() if role not in processes} | mix.cut_flows
    aside = {name: pd.concat([file.aside[name] for file in files], ignore_index=True) for name in varied}
    return File(mix.events, aside, mix.weights, mix)


def analysis_arguments(config: Config, train: File, data: File, columns: Any) -> Config:
    """The samples and all that belongs to them, as `validate` and `compare_samples` take them."""
    return {
        "train": train.mix or train.events,
        "data": data.events,
        "train_weight": None if train.mix else train.weights,
        "data_weight": data.weights,
        "kinds": config.get("kinds"),
        "given": config.get("given"),
        "systematics": {name: _systematic(config, each, train, columns) for name, each in _systematics(config).items()},
        "expected": config.get("expected"),
    }


def _systematics(config: Config) -> dict[str, Config]:
    described, known = config.get("systematics") or {}, keys_of(Systematic)
    if not isinstance(described, dict) or not all(
        isinstance(each, dict) and set(each) <= set(known) for each in described.values()
    ):
        raise InputError(f"write a systematic as in +systematics.NAME.scale=0.01; its keys are {', '.join(known)}")
    return described


def _weight_columns(config: Config) -> list[str]:
    """Those of the training file."""
    return [*filter(None, [config.get("train_weight")]), *_varied_weight_columns(config)]


def _varied_weight_columns(config: Config) -> list[str]:
    sides = ((each, side) for each in _systematics(config).values() for side in ("up", "down"))
    varied = (each.get(f"{side}_weight") for each, side in sides if each.get(side) is None)
    return [name for name in varied if name is not None]


def _without_weights(config: Config, file: File, train: File) -> pd.DataFrame:
    """Another file's events, less any columns that hold weights in the training file."""
    return without(file.events, _weight_columns(config), () if train.events is None else train.events.columns)


def _systematic(config: Config, described: Config, train: File, columns: Any) -> Systematic:
    arguments = dict(described)
    for side, weight in (("up", "up_weight"), ("down", "down_weight")):
        if described.get(side) is None:
            arguments[weight] = train.aside.get(described.get(weight))
        elif config.get("weights_file") is not None:
            raise InputError(f"weights_file= has no weights for the varied sample {described[side]}; vary by columns")
        else:
            name = described.get(weight, config["train_weight"])  # a varied sample is weighted like the nominal one
            reader = Reader(config | {"drop_invalid": False})  # its rows may be paired with the training sample's
            varied = reader.read(side, columns, path=described[side], weight=name)
            arguments |= {side: _without_weights(config, varied, train), weight: varied.weights}
    if described.get("transform") is not None:
        arguments["transform"] = users_object(str(described["transform"]), "transform")
    return Systematic(**arguments)
