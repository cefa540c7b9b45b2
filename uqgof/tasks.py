"""What each task of the command does with its composed config."""

from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pandas as pd
from hydra.utils import instantiate

from uqgof import datasets
from uqgof.data.files import check_writable, read_events, write_events
from uqgof.density import DensityModel
from uqgof.engine.settings import Kernels
from uqgof.errors import InputError
from uqgof.models.loading import load
from uqgof.numerics.seeds import derive_seed
from uqgof.report import terminal
from uqgof.report.folder import MODEL_FILE, RESULT_FILE, refuse_taken, write_result
from uqgof.validation import validate as run_validation

Config = dict[str, Any]

DEMO_EVENTS = 10_000


def run(config: Config, folder: Path) -> str:
    """Run the config's task, write its files into `folder`, and return its summary."""
    task = {"validate": validate, "fit": fit, "sample": sample}[config["task"]]
    return terminal.as_text(task(config, folder))


def validate(config: Config, folder: Path) -> terminal.Rows:
    refuse_taken(folder, MODEL_FILE)
    options = _test_options(config)
    if config["train"] is None and config["data"] is None and config["model_file"] is None:
        train, data = _demo(config, "train"), _demo(config, "data")
        model = _new_model(config)
    elif config["data"] is None or (config["train"] is None and config["model_file"] is None):
        raise InputError("give data=FILE together with train=FILE or model_file=FILE")
    else:
        model = _new_model(config) if config["model_file"] is None else load(config["model_file"], config["device"])
        if model.is_fitted and config["columns"] is None:
            config = config | {"columns": model.columns}
        train = None if config["train"] is None else _read(config, "train")
        data = _read(config, "data")
    report = run_validation(train, data, model, config["alpha"], config["seed"], progress=config["progress"], **options)
    dropped = _dropped(train=train, data=data)
    folder = _still_free(folder)
    report.save(folder, dropped_rows=dropped, config=config)
    rows = terminal.model_rows(report.model) + terminal.result_rows(report.result, report.alpha)
    return [*_input_rows(config, dropped), *rows, ("Saved", str(folder / RESULT_FILE))]


def fit(config: Config, folder: Path) -> terminal.Rows:
    refuse_taken(folder, MODEL_FILE)
    model = _new_model(config)
    train = _demo(config, "train") if config["train"] is None else _read(config, "train")
    with terminal.progress_bar("Fitting", config["progress"]):
        model.fit(train)
    likelihood, dropped = float(model.log_prob(train).mean()), _dropped(train=train)
    folder = _still_free(folder)
    model.save(folder / MODEL_FILE)
    content = {"model": model.describe(), "mean_log_likelihood": likelihood, "dropped_rows": dropped, "config": config}
    write_result(folder, content)
    rows = [("Likelihood", f"{likelihood:.5f} nats per training event"), ("Saved", str(folder / MODEL_FILE))]
    return [*_input_rows(config, dropped), *terminal.model_rows(model), *rows]


def sample(config: Config, folder: Path) -> terminal.Rows:
    name = f"events.{config['format']}"
    refuse_taken(folder, name)
    check_writable(folder / name)
    if config["model_file"] is None:
        model = _new_model(config).fit(_demo(config, "train"))
    else:
        model = load(config["model_file"], config["device"])
    events = pd.DataFrame(model.sample(config["n"], config["seed"]).cpu().numpy(), columns=model.columns)
    folder = _still_free(folder)
    write_events(folder / name, events)
    write_result(folder, {"model": model.describe(), "n": len(events), "config": config})
    return [
        *_input_rows(config, {}),
        *terminal.model_rows(model),
        ("Saved", f"{len(events):,} events in {folder / name}"),
    ]


def _test_options(config: Config) -> Config:
    try:
        return config["test"] | {"kernels": Kernels(**config["test"]["kernels"])}
    except TypeError as error:
        raise InputError("test.kernels takes only the keys n, width, centers, ridge and box") from error


def _new_model(config: Config) -> DensityModel:
    model = instantiate(config["model"], _convert_="all")
    if not isinstance(model, DensityModel):
        raise InputError(f"the model config must build a uqgof.DensityModel, not {type(model).__name__}")
    return model


def _read(config: Config, role: str) -> pd.DataFrame:
    key = config.get(f"{role}_key") or config["key"]
    return read_events(config[role], config["columns"], key=key, drop_invalid=config["drop_invalid"])


def _demo(config: Config, role: str) -> pd.DataFrame:
    if config.get("columns") is not None:
        raise InputError("columns= needs a file to choose from; give train=FILE")
    return pd.DataFrame(datasets.toy2d(DEMO_EVENTS, derive_seed(config["seed"], role)), columns=["x1", "x2"])


def _dropped(**frames: pd.DataFrame | None) -> dict[str, int]:
    return {role: frame.attrs.get("dropped_rows", 0) for role, frame in frames.items() if frame is not None}


def _input_rows(config: Config, dropped: dict[str, int]) -> terminal.Rows:
    if config.get("train") is None and config.get("model_file") is None:
        return [("Input", "the built-in 2-D toy, as no file was given")]
    return [("Dropped", f"{count:,} invalid row(s) of {role}") for role, count in dropped.items() if count]


def _still_free(folder: Path) -> Path:
    """The folder, or a new one inside it if another run has finished there in the meantime."""
    return Path(mkdtemp(prefix="run-", dir=folder)) if (folder / RESULT_FILE).exists() else folder
