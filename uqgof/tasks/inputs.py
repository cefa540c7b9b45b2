"""From a config to the events, models and options that it names."""

from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pandas as pd
from hydra.utils import instantiate

from uqgof import datasets
from uqgof.data.files import read_events
from uqgof.density import DensityModel
from uqgof.engine.settings import Kernels
from uqgof.errors import InputError
from uqgof.models.loading import load
from uqgof.numerics.seeds import derive_seed
from uqgof.report import terminal
from uqgof.report.folder import CHECKPOINT_FOLDER, RESULT_FILE

Config = dict[str, Any]


def engine_options(config: Config, folder: Path) -> Config:
    try:
        kernels = Kernels(**config["test"]["kernels"])
    except TypeError as error:
        raise InputError("test.kernels takes only the keys n, width, centers, ridge and box") from error
    return config["test"] | {"kernels": kernels, "seed": config["seed"], "checkpoint": folder / CHECKPOINT_FOLDER}


def new_model(config: Config) -> DensityModel:
    model = instantiate(config["model"], _convert_="all")
    if not isinstance(model, DensityModel):
        raise InputError(f"the model config must build a uqgof.DensityModel, not {type(model).__name__}")
    return model


def saved_model(config: Config) -> DensityModel:
    """The model in `model_file`, or without one a fit to the built-in toy."""
    if config["model_file"] is None:
        return new_model(config).fit(demo(config, "train"))
    return load(config["model_file"], config["device"])


def read(config: Config, role: str, columns: Any = None) -> pd.DataFrame:
    """The file named by `role`. `columns` are read unless the config names its own."""
    key, chosen = config.get(f"{role}_key") or config["key"], config.get("columns")
    return read_events(
        config[role], columns if chosen is None else chosen, key=key, drop_invalid=config["drop_invalid"]
    )


def demo(config: Config, role: str) -> pd.DataFrame:
    if config.get("columns") is not None:
        raise InputError("columns= needs a file to choose from; give train=FILE")
    return pd.DataFrame(datasets.toy2d(config["n_demo"], derive_seed(config["seed"], role)), columns=["x1", "x2"])


def dropped_rows(**frames: Any) -> dict[str, int]:
    return {role: each.attrs.get("dropped_rows", 0) for role, each in frames.items() if isinstance(each, pd.DataFrame)}


def input_rows(config: Config, dropped: dict[str, int]) -> terminal.Rows:
    rows = [("Dropped", f"{count:,} invalid row(s) of {role}") for role, count in dropped.items() if count]
    if config.get("train") is None and config.get("model_file") is None:
        return [("Input", f"the built-in {config.get('target') or 'toy2d'}, as no file was given"), *rows]
    return rows


def still_free(folder: Path) -> Path:
    """The folder, or a new one inside it if another run has finished there in the meantime."""
    return Path(mkdtemp(prefix="run-", dir=folder)) if (folder / RESULT_FILE).exists() else folder
