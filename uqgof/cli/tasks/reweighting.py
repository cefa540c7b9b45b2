"""The task that fits weights to the data, or applies a saved reweighter."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqgof.cli.config import Config
from uqgof.cli.tasks.run import File, Run, columns_of, refuse_wider
from uqgof.cli.tasks.samples import train_and_data
from uqgof.data.origin import Origin
from uqgof.data.processes import ProcessMix
from uqgof.errors import InputError
from uqgof.models.loading import load
from uqgof.report import terminal
from uqgof.report.folder import PAGE_FILE
from uqgof.two_sample.reweighting import reweight as fitting
from uqgof.two_sample.reweighting.result import (
    REWEIGHTING_FILES,
    WEIGHTS_FILE,
    effective_size_of,
    weight_rows,
    write_weights,
)
from uqgof.two_sample.reweighting.reweighter import Reweighter


def reweight(config: Config, folder: Path) -> terminal.Rows:
    if config.get("embedding_file") is not None:  # a config of the user's may serve validate too
        raise InputError("reweight takes no embedding_file=; embed both files first, with `uqgof embed`")
    if config["reweighter_file"] is not None:
        return _applied(config, folder)
    if _has_simulation(config) != (config["data"] is not None):
        raise InputError("give both train=FILE and data=FILE, or train=FILE and a saved reweighter_file=")
    run = Run(config, folder, REWEIGHTING_FILES)
    train, data = train_and_data(run, None, allows_toy=True)
    events, weights, origin = _simulation(run, train)
    with terminal.progress_bar("Reweighting", config["progress"]):
        result = fitting.reweight(
            events,
            data.events,
            train_weight=weights,
            data_weight=data.aside.get(config["data_weight"]),
            kinds=config["kinds"],
            seed=config["seed"],
            device=config["device"],
        )
        result = replace(result, weights=_in_file_order(result.weights, origin))
        result.save(run.free_folder(), **run.facts())
    return [*result.rows(), *run.rows(), run.saved(WEIGHTS_FILE), ("", str(run.folder / PAGE_FILE))]


def _applied(config: Config, folder: Path) -> terminal.Rows:
    if not _has_simulation(config) or config["data"] is not None:
        raise InputError("reweighter_file= is already fitted; give train=FILE, the events to weight, and no data=")
    run = Run(config, folder, [WEIGHTS_FILE])
    if not isinstance(reweighter := load(config["reweighter_file"], config["device"]), Reweighter):
        raise InputError(f"{config['reweighter_file']} holds a {type(reweighter).__name__}, not a reweighter")
    train, _ = train_and_data(run, columns_of(reweighter), allows_toy=False)
    refuse_wider("train", train.events, reweighter)
    events, given, origin = _simulation(run, train)
    weights = reweighter(events, given)
    with run.saving(n_train=len(weights), effective_size=effective_size_of(weights)) as draft:
        write_weights(draft / WEIGHTS_FILE, _in_file_order(weights, origin))
    return [*weight_rows(weights), *run.rows(), run.saved(WEIGHTS_FILE)]


def _has_simulation(config: Config) -> bool:
    return config["train"] is not None or bool(config["processes"])


def _simulation(run: Run, train: File) -> tuple[pd.DataFrame, Any, Origin | None]:
    """Its events, their weights with any scale factors, and their rows in its files."""
    if mix := ProcessMix.of(run.processes):
        return mix.events, mix.weights, mix.origin
    return train.events, train.aside.get(run.config["train_weight"]), Origin.of(train.events)


def _in_file_order(weights: NDArray[np.float64], origin: Origin | None) -> NDArray[np.float64]:
    """With NaN for the rows of the files that were left out."""
    return origin.in_all_rows(weights, np.nan) if origin else weights
