"""The task that searches for a resonance with no simulation."""

from pathlib import Path

import pandas as pd

from uqgof import datasets
from uqgof.cli.config import Config, as_list
from uqgof.cli.tasks.reader import Reader, refuse_weights
from uqgof.cli.tasks.run import Run, refuse_keys
from uqgof.cli.tasks.samples import read_train
from uqgof.data.names import find_column
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.sidebands import scanning
from uqgof.sidebands.result import SEARCH_FILES

DEMO_JETS_PER_TOP = 50


def search(config: Config, folder: Path) -> terminal.Rows:
    mass, weight, columns = config["mass"], config["data_weight"], config["columns"]
    refuse_keys(config, "train_weight", "weights_file", "systematics", "embedding_file")
    if config["data"] is not None and config["processes"]:
        raise InputError("give either data=FILE or processes, which make up the data")
    if (has_files := config["data"] is not None or bool(config["processes"])) != (mass is not None):
        raise InputError("give data=FILE, and mass=NAME for the column along which to search")
    if has_files and columns is not None and find_column(mass, as_list(columns)) is None:
        config = config | {"columns": [mass, *as_list(columns)]}
    run = Run(config, folder, SEARCH_FILES)
    options = {key: config[key] for key in ("kinds", "alpha", "seed", "device")}
    if config["processes"]:
        reader = Reader(config | {"train": None, "train_weight": weight})
        options["data"], run.dropped_rows = read_train(reader).mix, reader.dropped_rows
    elif has_files:
        options["data"], _, options["data_weight"], _ = run.read("data", weight=weight)
    else:
        refuse_weights("data", [weight])
        options["data"], mass = _built_in(run), "log_mass"
    with terminal.progress_bar("Searching", config["progress"]):
        return run.finish(scanning.search(mass=mass, **options))


def _built_in(run: Run) -> pd.DataFrame:
    run.use_built_in("jets with 2% of top jets")
    qcd = datasets.jets("qcd", run.config["n_demo"])
    jets = pd.concat([qcd, datasets.jets("top", len(qcd) // DEMO_JETS_PER_TOP + 1)], ignore_index=True)
    return jets[["log_mass", "tau21", "tau32"]]
