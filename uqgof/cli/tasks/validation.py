"""The tasks that run the test: validate, and toys for its null distribution alone."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from uqgof.cli.config import Config, as_list, keys_of
from uqgof.cli.tasks import objects
from uqgof.cli.tasks.run import (
    File,
    Reader,
    Run,
    columns_of,
    label_in,
    refuse_weights,
    refuse_wider,
    with_dropped_rows,
    without,
)
from uqgof.data.systematic import Systematic
from uqgof.engine.goodness_of_fit import GoodnessOfFit
from uqgof.engine.null_distribution import NullDistribution
from uqgof.engine.options import Options
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.report.folder import NULL_FILE, PAGE_FILE
from uqgof.validation.report import report_files
from uqgof.validation.validate import validate as run_validation


def validate(config: Config, folder: Path) -> terminal.Rows:
    embedding = objects.saved_embedding(config)
    run = Run(config, folder, report_files(embedding is not None))  # `run_validation` embeds the events itself
    options = objects.engine_options(config, folder)
    if config["null_file"] is not None:
        options["null"] = NullDistribution.load(*as_list(config["null_file"]))
    model = objects.model_to_test(config)
    needs_fit = objects.needs_fit(model)
    fitted = embedding or (None if needs_fit else model)
    columns = None if fitted is None else columns_of(fitted)
    train, data = _train_and_data(run, columns, needs_fit)
    if fitted is not None:
        refuse_wider("train", train.events, fitted)
        refuse_wider("data", data.events, fitted)
    report = run_validation(
        train.events,
        data.events,
        model,
        config["alpha"],
        train_weight=train.aside.get(config["train_weight"]),
        data_weight=data.aside.get(config["data_weight"]),
        systematics={name: _systematic(config, each, train, columns) for name, each in _systematics(config).items()},
        expected=config["expected"],
        embedding=embedding,
        progress=config["progress"],
        **options,
    )
    report = replace(report, tested=with_dropped_rows(report.tested, train.events if report.held_out else data.events))
    report.save(run.free_folder(), **run.facts())
    return [*report.rows(), *run.rows(), run.saved(PAGE_FILE)]


def toys(config: Config, folder: Path) -> terminal.Rows:
    run = Run(config, folder, [NULL_FILE])
    model = objects.fitted_model(run)
    test = GoodnessOfFit(model, **vars(Options.among(objects.engine_options(config, folder)).scanning(model)))
    n_test = model.n_train if config["n_test"] is None else config["n_test"]
    with terminal.progress_bar("Pseudo-experiments", config["progress"]) as advance:
        null = test.simulate(n_test, shard=config["shard"], n_shards=config["n_shards"], progress=advance)
    conditions, n_failed = null.conditions, len(null.errors)
    with run.saving(model=model.describe(), conditions=conditions, n_toys=len(null), n_failed_toys=n_failed) as draft:
        null.save(draft / NULL_FILE)
    return [
        *run.rows(),
        *terminal.model_rows(model),
        (
            "Calibration",
            f"{conditions['calibration']}, {len(null):,} pseudo-experiments of {conditions['n_test']:,} events",
        ),
        ("Statistic", f"under the null {terminal.spread_of(null.statistics)}"),
        *[("Warning", f"{n_failed} of them failed: {error}") for error in null.errors[:1]],
        run.saved(NULL_FILE),
    ]


def _train_and_data(run: Run, columns: Any, needs_fit: bool) -> tuple[File, File]:
    """One that is not given has no events, unless the built-in toy stands in for both."""
    config = run.config
    is_demo = needs_fit and config["train"] is None and config["data"] is None

    def read(role: str, weights: list[Any]) -> File:
        if is_demo or config[role] is not None:
            return run.read(role, columns, weights)
        refuse_weights(role, weights)
        return File(None, {})

    train, data = read("train", _weight_columns(config)), read("data", [config["data_weight"]])
    if (train if needs_fit else data).events is None:
        raise InputError("give train=FILE to fit a model, or data=FILE to test one that is already fitted")
    if data.events is None:
        return train, data
    if config["data_weight"] is None and (name := config["train_weight"]) is not None:
        label = label_in(data.events, name)
        if label in data.events and label not in train.events and data.events[label].nunique() > 1:
            raise InputError(f"{config['data']} has the weights {name!r} too; add data_weight={name}, or give columns=")
    return train, File(_without_weights(config, data, train), data.aside)


def _systematics(config: Config) -> dict[str, Config]:
    described, known = config["systematics"] or {}, keys_of(Systematic)
    if not isinstance(described, dict) or not all(
        isinstance(each, dict) and set(each) <= set(known) for each in described.values()
    ):
        raise InputError(f"write a systematic as in +systematics.NAME.scale=0.01; its keys are {', '.join(known)}")
    return described


def _weight_columns(config: Config) -> list[str]:
    """Those of the training file."""
    sides = ((each, side) for each in _systematics(config).values() for side in ("up", "down"))
    varied = (each.get(f"{side}_weight") for each, side in sides if each.get(side) is None)
    return [name for name in (config["train_weight"], *varied) if name is not None]


def _without_weights(config: Config, file: File, train: File) -> pd.DataFrame:
    """Another file's events, less any columns that hold weights in the training file."""
    return without(file.events, _weight_columns(config), () if train.events is None else train.events.columns)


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
        arguments["transform"] = objects.users_object(str(described["transform"]), "transform")
    return Systematic(**arguments)
