"""The task that fits weights to the data, or applies a saved reweighter."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqgof.cli.config import Config
from uqgof.cli.tasks.run import Run, columns_of, refuse_wider
from uqgof.cli.tasks.samples import train_and_data
from uqgof.data.origin import Origin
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
    if (config["train"] is None) != (config["data"] is None):
        raise InputError("give both train=FILE and data=FILE, or train=FILE and a saved reweighter_file=")
    run = Run(config, folder, REWEIGHTING_FILES)
    train, data = train_and_data(run, None, allows_toy=True)
    with terminal.progress_bar("Reweighting", config["progress"]):
        result = fitting.reweight(
            train.events,
            data.events,
            train_weight=train.aside.get(config["train_weight"]),
            data_weight=data.aside.get(config["data_weight"]),
            kinds=config["kinds"],
            seed=config["seed"],
            device=config["device"],
        )
        result = replace(result, weights=_in_file_order(result.weights, train.events))
        result.save(run.free_folder(), **run.facts())
    return [*result.rows(), *run.rows(), run.saved(WEIGHTS_FILE), ("", str(run.folder / PAGE_FILE))]


def _applied(config: Config, folder: Path) -> terminal.Rows:
    if config["train"] is None or config["data"] is not None:
        raise InputError("reweighter_file= is already fitted; give train=FILE, the events to weight, and no data=")
    run = Run(config, folder, [WEIGHTS_FILE])
    if not isinstance(reweighter := load(config["reweighter_file"], config["device"]), Reweighter):
        raise InputError(f"{config['reweighter_file']} holds a {type(reweighter).__name__}, not a reweighter")
    train, _ = train_and_data(run, columns_of(reweighter), allows_toy=False)
    refuse_wider("train", train.events, reweighter)
    weights = reweighter(train.events, train.aside.get(config["train_weight"]))
    with run.saving(n_train=len(weights), effective_size=effective_size_of(weights)) as draft:
        write_weights(draft / WEIGHTS_FILE, _in_file_order(weights, train.events))
    return [*weight_rows(weights), *run.rows(), run.saved(WEIGHTS_FILE)]


def _in_file_order(weights: NDArray[np.float64], table: pd.DataFrame) -> NDArray[np.float64]:
    """With NaN for the rows of the file that were left out."""
    origin = Origin.of(table)
    return origin.in_all_rows(weights, np.nan) if origin else weights
