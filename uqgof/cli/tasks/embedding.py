"""The task that trains an encoder on labelled files, or applies one."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqgof.cli.config import Config, as_list, keys_of
from uqgof.cli.schema import EmbeddingArguments
from uqgof.cli.tasks.columns import columns_of, label_in, names_in
from uqgof.cli.tasks.objects import saved_embedding
from uqgof.cli.tasks.run import Run, files_by_name
from uqgof.data import jets
from uqgof.data.files import check_writable, write_events
from uqgof.data.formats.binary import write_npy
from uqgof.data.formats.table import listed
from uqgof.data.origin import Origin
from uqgof.embedding.classes import by_class
from uqgof.embedding.model import Embedding
from uqgof.embedding.separation import neighbour_auc
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.validation.report import EMBEDDING_FILE

ROWS_FILE = "rows.npy"
PLOT = "embedding"
DATA = "the data"  # in the plot


def embed(config: Config, folder: Path) -> terminal.Rows:
    from uqgof.embedding.plots import plot_classes  # late: matplotlib is slow to import
    from uqgof.report.figures import save_figure

    events_file = f"events.{config['format']}"
    run = Run(config, folder, [EMBEDDING_FILE, f"{PLOT}.pdf", f"{PLOT}.png", events_file, ROWS_FILE])
    check_writable(folder / events_file)
    saved = saved_embedding(config)
    _refuse_contradictions(config)
    classes = _classes(run, saved)
    data, kept = _data(run, columns_of(saved) if saved else names_in(next(iter(classes.values()))))
    run.embedding = embedding = saved or _trained(config, classes)

    points = {name: embedding.transform(embedding.unseen(each)) for name, each in classes.items()}
    auc = _separation(points)
    class_rows = _class_rows(embedding, points, auc)
    if data is not None:
        points[DATA] = run.embedded("data", data)
    with run.saving(auc=auc) as draft:
        embedding.save(draft / EMBEDDING_FILE)
        if data is not None:
            write_events(draft / events_file, pd.concat([points[DATA], *kept], axis="columns", join="inner"))
            rows = np.flatnonzero(origin.kept) if (origin := Origin.of(data)) else np.arange(len(data))
            write_npy(draft / ROWS_FILE, rows[~embedding.seen(data)])
        if any(map(len, points.values())):
            save_figure(plot_classes(points), draft / PLOT)
    written = [("", f"{len(points[DATA]):,} events in {run.folder / events_file}")] if data is not None else []
    return [*run.rows(), *class_rows, run.saved(EMBEDDING_FILE), *written]


def _refuse_contradictions(config: Config) -> None:
    given = {key for key, value in config.items() if value is not None}
    if given & {"classes", "train", "label"} not in (set(), {"classes"}, {"train", "label"}):
        raise InputError("give either classes=[a.csv,b.csv], or train=FILE together with label=COLUMN")
    if "keep" in given and "data" not in given:
        raise InputError("keep= names columns of the data; give data=FILE")
    if "embedding_file" in given and not given & {"data", "classes", "train"}:
        raise InputError("give data=FILE, the events to which embedding_file= is applied")
    if "embedding_file" in given and any(value is not None for value in config["embedding"].values()):
        raise InputError("embedding_file= gives an encoder that is already trained, so its options cannot apply")


def _trained(config: Config, classes: dict[str, pd.DataFrame]) -> Embedding:
    chosen = {name: value for name, value in config["embedding"].items() if value is not None}
    if unknown := set(chosen) - set(keys_of(EmbeddingArguments)):
        raise InputError(f"the embedding has no option {listed(sorted(unknown))}; see `uqgof embed --help`")
    embedding = Embedding(**chosen, seed=config["seed"], device=config["device"])
    with terminal.progress_bar("Training", config["progress"]):
        return embedding.fit(classes)


def _classes(run: Run, saved: Embedding | None) -> dict[str, pd.DataFrame]:
    config, columns = run.config, columns_of(saved) if saved else None
    if config["train"] is not None:
        table = run.read("train", columns, label=config["label"]).events
        return by_class(table.iloc[:, :-1], table.iloc[:, -1])
    if config["classes"] is not None:
        files = files_by_name(config["classes"], "classes")
        return {name: run.read(name, columns, path=file).events for name, file in files.items()}
    if saved:
        return {}
    if config["select"] is not None or config["define"]:
        raise InputError("select= and define= cannot apply to the built-in jets; give the files of the classes")
    run.built_in = "the built-in jets, as no labelled file was given"
    return {name: _built_in(name, config["columns"]) for name in jets.CLASSES}


def _built_in(name: str, columns: Any) -> pd.DataFrame:
    if unknown := [str(each) for each in as_list(columns) if each not in jets.FEATURES]:
        raise InputError(f"the built-in jets have no column {listed(unknown)}; they have {listed(jets.FEATURES)}")
    return jets.jets(name)[as_list(columns) or list(jets.FEATURES)]


def _data(run: Run, columns: Any) -> tuple[pd.DataFrame | None, list[pd.Series]]:
    """The features, and the columns to copy beside the embedding, which may be features too."""
    if run.config["data"] is None:
        return None, []
    keep, features = as_list(run.config["keep"]), [*map(str, as_list(run.config["columns"]) or as_list(columns))]
    data, aside, *_ = run.read("data", features or None, [name for name in keep if name not in features])
    return data, [aside[name] if name in aside else data[label_in(data, name)] for name in dict.fromkeys(keep)]


def _separation(points: dict[str, pd.DataFrame]) -> dict[str, float | None]:
    """Each further class against the first."""
    first, *others = [*points] or [""]
    return {name: neighbour_auc(points[first].to_numpy(), points[name].to_numpy()) for name in others}


def _class_rows(embedding: Embedding, points: dict[str, pd.DataFrame], auc: dict[str, float | None]) -> terminal.Rows:
    if not points:
        return []
    columns = {
        "class": list(points),
        "trained on": [f"{embedding.classes.get(name, 0):,}" for name in points],
        "left to test": [f"{len(each):,}" for each in points.values()],
        "AUC against the first": ["" if auc.get(name) is None else f"{auc[name]:.3f}" for name in points],
    }
    return terminal.table_rows("Classes", pd.DataFrame(columns))
