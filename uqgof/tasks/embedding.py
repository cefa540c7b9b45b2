"""The task that trains an encoder on labelled files, or applies one."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqgof.data import jets
from uqgof.data.files import check_writable, write_events
from uqgof.data.table import listed
from uqgof.embedding.classes import by_class
from uqgof.embedding.model import Embedding
from uqgof.embedding.separation import neighbour_auc
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.report.folder import refuse_taken, whole_run
from uqgof.report.validation import EMBEDDING_FILE
from uqgof.tasks import inputs
from uqgof.tasks.inputs import Config

ROWS_FILE = "rows.npy"
PLOT = "embedding"


def embed(config: Config, folder: Path) -> terminal.Rows:
    from uqgof.report.embedding_plots import plot_classes  # late: matplotlib is slow to import
    from uqgof.report.figures import save_figure

    events_file = f"events.{config['format']}"
    refuse_taken(folder, EMBEDDING_FILE, f"{PLOT}.pdf", f"{PLOT}.png", events_file, ROWS_FILE)
    check_writable(folder / events_file)
    saved = inputs.saved_embedding(config)
    if config["data"] is None and config["keep"] is not None:
        raise InputError("keep= names columns of the data; give data=FILE")
    if saved and any(value is not None for value in config["embedding"].values()):
        raise InputError("embedding_file= gives an encoder that is already trained, so its options cannot apply")
    classes, dropped = _classes(config, saved)
    columns = saved.columns if saved else _named(next(iter(classes.values())))
    data, kept = _data(config, columns)
    embedding = saved or _trained(config, classes)

    points = {name: embedding.transform(embedding.unseen(each)) for name, each in classes.items()}
    auc = _separation(points)
    content: Config = {"embedding": embedding.describe(), "auc": auc}
    through = inputs.Through(embedding)
    if data is not None:
        embedded = through("data", data)
        dropped |= inputs.dropped_rows(data=data)
        content |= {"n": len(embedded), **through.facts()}
    shown = points if data is None else points | {"the data": embedded}
    folder = inputs.still_free(folder)
    with whole_run(folder, content | {"dropped_rows": dropped, "config": config}) as draft:
        embedding.save(draft / EMBEDDING_FILE)
        if data is not None:
            write_events(draft / events_file, embedded.join(kept))
            np.save(draft / ROWS_FILE, np.flatnonzero(inputs.with_dropped_rows(~embedding.seen(data), data)))
        if any(map(len, shown.values())):
            save_figure(plot_classes(shown), draft / PLOT)
    rows = [*through.rows(), *_class_rows(embedding, points, auc)]
    if not saved and config["classes"] is None and config["train"] is None:
        rows.insert(0, ("Input", "the built-in jets, as no labelled file was given"))
    rows += [*inputs.invalid_rows(dropped), ("Saved", str(folder / EMBEDDING_FILE))]
    return rows if data is None else [*rows, ("", f"{len(embedded):,} events in {folder / events_file}")]


def _trained(config: Config, classes: dict[str, pd.DataFrame]) -> Embedding:
    chosen = {name: value for name, value in config["embedding"].items() if value is not None}
    if unknown := set(chosen) - {"dimension", "n_per_class", "n_steps"}:
        raise InputError(f"the embedding has no option {listed(sorted(unknown))}; see `uqgof embed --help`")
    embedding = Embedding(**chosen, seed=config["seed"], device=config["device"])
    with terminal.progress_bar("Training", config["progress"]):
        return embedding.fit(classes)


def _classes(config: Config, saved: Embedding | None) -> tuple[dict[str, pd.DataFrame], dict[str, int]]:
    """The labelled events, and the counts of their files' invalid rows."""
    if (config["train"] is None) != (config["label"] is None) or None not in (config["train"], config["classes"]):
        raise InputError("give either classes=[a.csv,b.csv], or train=FILE together with label=COLUMN")
    columns = saved.columns if saved else None
    if config["train"] is not None:
        chosen = _listed(config["columns"]) or columns
        wanted = chosen and list(dict.fromkeys([*chosen, config["label"]]))
        table = inputs.read(config | {"columns": wanted}, "train")
        return by_class(table, str(config["label"])), inputs.dropped_rows(train=table)
    if config["classes"] is not None:
        files = _class_files(config["classes"])
        tables = {name: inputs.read(config | {"file": file}, "file", columns) for name, file in files.items()}
        return tables, inputs.dropped_rows(**tables)
    if saved and config["data"] is None:
        raise InputError("give data=FILE, the events to which embedding_file= is applied")
    return ({} if saved else {name: _built_in(name, config["columns"]) for name in jets.CLASSES}), {}


def _built_in(name: str, columns: Any) -> pd.DataFrame:
    if unknown := [str(each) for each in _listed(columns) if each not in jets.FEATURES]:
        raise InputError(f"the built-in jets have no column {listed(unknown)}; they have {listed(jets.FEATURES)}")
    return jets.jets(name)[_listed(columns) or list(jets.FEATURES)]


def _class_files(given: Any) -> dict[str, str]:
    """By class. A list's files give their names."""
    if isinstance(given, dict):
        files = {str(name): str(file) for name, file in given.items()}
    else:
        paths = [str(file) for file in _listed(given)]
        files = {Path(Path(path).name.removesuffix(".gz")).stem: path for path in paths}
        if len(files) < len(paths):
            raise InputError("the files of two classes have the same name; name them as in +classes.top=FILE")
    if not files:
        raise InputError("classes= names no file")
    return files


def _data(config: Config, columns: Any) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    """Its features, and the columns to copy beside the embedding."""
    if config["data"] is None:
        return None, None
    keep, chosen = _listed(config["keep"]), _listed(config["columns"]) or columns
    table = inputs.read(config | {"columns": chosen and list(dict.fromkeys([*chosen, *keep]))}, "data")
    if missing := [str(name) for name in keep if name not in table]:
        raise InputError(f"{config['data']} has no column {listed(missing)} to keep")
    return table.drop(columns=[name for name in keep if name not in (chosen or ())]), table[keep]


def _named(table: pd.DataFrame) -> list[str] | None:
    return list(table.columns) if table.columns.inferred_type == "string" else None


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [] if given is None else [given]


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
