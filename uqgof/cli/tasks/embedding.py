"""The task that trains an encoder on labelled files, or applies one."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from uqgof.cli.config import as_list
from uqgof.cli.tasks import inputs
from uqgof.cli.tasks.inputs import Config
from uqgof.data import jets
from uqgof.data.files import check_writable, write_events
from uqgof.data.formats.binary import write_npy
from uqgof.data.formats.table import listed
from uqgof.embedding.classes import by_class
from uqgof.embedding.model import Embedding
from uqgof.embedding.separation import neighbour_auc
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.report.folder import refuse_taken, whole_run
from uqgof.validation.report import EMBEDDING_FILE

ROWS_FILE = "rows.npy"
PLOT = "embedding"
DATA = "the data"  # in the plot


class Data(NamedTuple):
    features: pd.DataFrame
    kept: pd.DataFrame  # the columns to copy beside the embedding


def embed(config: Config, folder: Path) -> terminal.Rows:
    from uqgof.embedding.plots import plot_classes  # late: matplotlib is slow to import
    from uqgof.report.figures import save_figure

    events_file = f"events.{config['format']}"
    refuse_taken(folder, EMBEDDING_FILE, f"{PLOT}.pdf", f"{PLOT}.png", events_file, ROWS_FILE)
    check_writable(folder / events_file)
    saved = inputs.saved_embedding(config)
    _refuse_contradictions(config)
    classes, dropped = _classes(config, saved)
    data = _data(config, inputs.columns_of(saved) if saved else _named(next(iter(classes.values()))))
    embedding = saved or _trained(config, classes)

    through = inputs.EmbeddedReader(embedding)
    points = {name: embedding.transform(embedding.unseen(each)) for name, each in classes.items()}
    auc = _separation(points)
    class_rows = _class_rows(embedding, points, auc)
    if data:
        points[DATA] = through("data", data.features)
        dropped |= inputs.dropped_rows(data=data.features)

    folder = inputs.still_free(folder)
    with whole_run(folder, through.facts() | {"auc": auc, "dropped_rows": dropped, "config": config}) as draft:
        embedding.save(draft / EMBEDDING_FILE)
        if data:
            write_events(draft / events_file, pd.concat([points[DATA], data.kept], axis="columns", join="inner"))
            unseen = inputs.with_dropped_rows(~embedding.seen(data.features), data.features)
            write_npy(draft / ROWS_FILE, np.flatnonzero(unseen))
        if any(map(len, points.values())):
            save_figure(plot_classes(points), draft / PLOT)
    is_built_in = all(config[key] is None for key in ("classes", "train", "embedding_file"))
    return [
        *([("Input", "the built-in jets, as no labelled file was given")] if is_built_in else []),
        *through.rows(),
        *inputs.invalid_rows(dropped),
        *class_rows,
        ("Saved", str(folder / EMBEDDING_FILE)),
        *([("", f"{len(points[DATA]):,} events in {folder / events_file}")] if data else []),
    ]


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
    if unknown := set(chosen) - {"dimension", "n_per_class", "n_steps"}:
        raise InputError(f"the embedding has no option {listed(sorted(unknown))}; see `uqgof embed --help`")
    embedding = Embedding(**chosen, seed=config["seed"], device=config["device"])
    with terminal.progress_bar("Training", config["progress"]):
        return embedding.fit(classes)


def _classes(config: Config, saved: Embedding | None) -> tuple[dict[str, pd.DataFrame], dict[str, int]]:
    """The labelled events, and the counts of their files' invalid rows."""
    columns = inputs.columns_of(saved) if saved else None
    if config["train"] is not None:
        table = inputs.read(config, "train", columns, config["label"])
        return by_class(table.iloc[:, :-1], table.iloc[:, -1]), inputs.dropped_rows(train=table)
    if config["classes"] is not None:
        files = _class_files(config["classes"])
        tables = {name: inputs.read(config | {"file": file}, "file", columns) for name, file in files.items()}
        return tables, inputs.dropped_rows(**tables)
    return ({} if saved else {name: _built_in(name, config["columns"]) for name in jets.CLASSES}), {}


def _built_in(name: str, columns: Any) -> pd.DataFrame:
    if unknown := [str(each) for each in as_list(columns) if each not in jets.FEATURES]:
        raise InputError(f"the built-in jets have no column {listed(unknown)}; they have {listed(jets.FEATURES)}")
    return jets.jets(name)[as_list(columns) or list(jets.FEATURES)]


def _class_files(given: Any) -> dict[str, str]:
    """By class. A list's files give their names."""
    if isinstance(given, dict):
        files = given
    else:
        paths = [str(file) for file in as_list(given)]
        files = {Path(Path(path).name.removesuffix(".gz")).stem: path for path in paths}
        if len(files) < len(paths):
            raise InputError("the files of two classes have the same name; name them as in +classes.top=FILE")
    if not files:
        raise InputError("classes= names no file")
    return files


def _data(config: Config, columns: Any) -> Data | None:
    if config["data"] is None:
        return None
    keep, chosen = as_list(config["keep"]), [*map(str, as_list(config["columns"]) or as_list(columns))]
    table = inputs.read(config | {"columns": list(dict.fromkeys([*chosen, *keep])) if chosen else None}, "data")
    labels = {name: inputs.label_in(table, name) for name in keep}
    if missing := [name for name in keep if labels[name] not in table]:
        raise InputError(f"{config['data']} has no column {listed(missing)} to keep")
    return Data(table.drop(columns=[labels[name] for name in keep if name not in chosen]), table[[*labels.values()]])


def _named(table: pd.DataFrame) -> list[str] | None:
    return list(table.columns) if table.columns.inferred_type == "string" else None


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
