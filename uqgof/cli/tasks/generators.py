"""The task that ranks generators."""

from pathlib import Path
from typing import Any

import pandas as pd

from uqgof.cli.config import Config
from uqgof.cli.tasks.columns import names_in
from uqgof.cli.tasks.run import Run, files_by_name, refuse_keys
from uqgof.cli.tasks.samples import train_and_data
from uqgof.errors import InputError, whole_number
from uqgof.generators.compare import MOST_GENERATORS, compare_generators
from uqgof.generators.entries import MODEL_SUFFIX, by_name_or_place
from uqgof.generators.ranking import RANKING_FILES
from uqgof.report import terminal


def generators(config: Config, folder: Path) -> terminal.Rows:
    if len({config[key] is None for key in ("generators", "train", "data")}) > 1:
        raise InputError("give train=FILE, data=FILE and 'generators=[a.csv,b.csv]'")
    refuse_keys(config, "train_weight", "data_weight", "weights_file", "systematics", "processes", "embedding_file")
    run = Run(config, folder, RANKING_FILES)
    train, data = (each.events for each in train_and_data(run, None, allows_toy=True))
    if config["generators"] is None:
        entries = _built_in(run, train)
    else:
        files = files_by_name(config["generators"], "generators")
        whole_number("the number of generators", len(files), most=MOST_GENERATORS)  # before any is read
        entries = {name: _entry(run, name, file, train) for name, file in files.items()}
    options = {key: config[key] for key in ("kinds", "n_events", "min_pvalue", "seed", "device")}
    with terminal.progress_bar("Ranking", config["progress"]):
        return run.finish(compare_generators(entries, train, data, **options))


def _entry(run: Run, name: str, file: str | None, train: pd.DataFrame) -> Any:
    """A file that cannot be read gets a row that says why."""
    if file is None:
        return InputError("it has no file")
    if file.endswith(MODEL_SUFFIX):
        return file
    try:
        return by_name_or_place(lambda names: run.read(f"generator {name}", names, path=file).events, names_in(train))
    except InputError as error:
        return error


def _built_in(run: Run, train: pd.DataFrame) -> dict[str, pd.DataFrame]:
    true, other = run.toy("true"), run.toy("too wide")
    return {"true": true, "too wide": 1.1 * other - 0.1 * train.mean(), "copy": train}
