"""What all tasks do alike: read files of events, say what was dropped from them, and write one output folder."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from uqgof import datasets
from uqgof.cli.config import Config, as_list
from uqgof.data.files import read_events
from uqgof.data.names import find_column
from uqgof.data.origin import CutFlow
from uqgof.data.processes import ProcessMix
from uqgof.errors import InputError
from uqgof.numerics.seeds import derive_seed
from uqgof.report import terminal
from uqgof.report.folder import PAGE_FILE, RESULT_FILE, refuse_taken, whole_run
from uqgof.report.inputs import cut_flow_rows
from uqgof.report.saving import JobResult

if TYPE_CHECKING:  # not every task needs them
    from uqgof.embedding.model import Embedding
    from uqgof.models.loading import Model
    from uqgof.two_sample.reweighting.reweighter import Reweighter


class File(NamedTuple):
    events: pd.DataFrame
    aside: dict[Any, pd.Series]  # by name, the columns that are no features, such as weights
    weights: Any = None
    mix: ProcessMix | None = None  # if the events are those of several processes


class Reader:
    """Reads the files that a config names, through an encoder if there is one, and counts the rows that it drops."""

    def __init__(self, config: Config, embedding: Embedding | None = None) -> None:
        self.config, self.embedding = config, embedding
        self.dropped_rows: dict[str, int] = {}  # the invalid ones
        self.seen_rows: dict[str, int] = {}  # those that trained the encoder
        self.cut_flows: dict[str, CutFlow] = {}
        self.built_in: str | None = None  # what stands in for a file

    def read(
        self,
        role: str,
        columns: Any = None,
        aside: Sequence[str | None] = (),
        path: Any = None,
        label: Any = None,
        weight: str | None = None,
    ) -> File:
        """The file named by the key `role`, or at `path`.

        The columns are those that the config names, or else the encoder's, or else `columns`. Without a file, the
        events are the built-in toy's.
        """
        config, names = self.config, [name for name in dict.fromkeys([weight, *aside]) if name is not None]
        own = {} if path else {name: config.get(f"{role}_{name}") for name in ("key", "select")}  # as in data_key
        key, select = (config.get(name) if own.get(name) is None else own[name] for name in ("key", "select"))
        if (path := config[role] if path is None else path) is None:
            refuse_weights(role, names)
            table = self.toy(role)
        else:
            columns = columns_of(self.embedding) if self.embedding else columns
            columns = columns if config.get("columns") is None else config["columns"]
            columns = None if columns is None else [*as_list(columns), *names]
            options = {"drop_invalid": config.get("drop_invalid", False), "encoding": config["encoding"]}
            options |= {"select": select, "define": config.get("define"), "weight": weight if select else None}
            options["allow_empty"] = role in (config.get("processes") or ())
            table = read_events(path, columns, key=key, label=label, **options)
        if "cut_flow" in table.attrs:
            self.cut_flows[role] = table.attrs["cut_flow"]
        self.dropped_rows[role] = table.attrs.get("dropped_rows", 0)
        if missing := [name for name in names if label_in(table, name) not in table]:
            wanted = f"column {missing[0]!r} to keep" if config["task"] == "embed" else f"weight column {missing[0]!r}"
            raise InputError(f"{path} has no {wanted}; it has {', '.join(map(str, table))}")
        events = self.embedded(role, without(table, names))
        others: dict[Any, pd.Series] = {name: table.loc[events.index, label_in(table, name)] for name in names}
        return File(events, others, others.get(weight))

    def embedded(self, role: str, table: pd.DataFrame) -> pd.DataFrame:
        if self.embedding is None:
            return table
        refuse_wider(role, table, self.embedding)
        if role == "train":
            self.embedding.refuse_mixed(table)
        points = self.embedding.transform(self.embedding.unseen(table))
        if points.empty:
            raise InputError(f"all rows of {role}= trained the encoder; give other events, or lower its n_per_class")
        self.seen_rows[role], points.attrs = len(table) - len(points), table.attrs | points.attrs
        return points

    def toy(self, role: str) -> pd.DataFrame:
        self.use_built_in("toy2d")
        events = datasets.toy2d(self.config["n_demo"], derive_seed(self.config["seed"], role))
        return pd.DataFrame(events, columns=["x1", "x2"])

    def use_built_in(self, name: str) -> None:
        if self.config.get("embedding_file") is not None:
            raise InputError("embedding_file= cannot apply to a built-in toy; give the files of events or of the model")
        if self.config.get("columns") is not None and self.config.get("signal") is None:
            raise InputError("columns= needs a file to choose from; give train=FILE")
        if key := next(filter(self.config.get, ("select", "data_select", "define")), None):
            raise InputError(f"{key}= cannot apply to a built-in toy; give the files of events")
        self.built_in = f"the built-in {name}, as no file was given"


class Run(Reader):
    """One run of a task. It refuses a folder that holds a result, or any of the `files` that it is going to write."""

    def __init__(self, config: Config, folder: Path, files: Sequence[str], embedding: Embedding | None = None) -> None:
        super().__init__(config, embedding)
        refuse_taken(folder, *files)
        self.folder = folder

    def free_folder(self) -> Path:
        """The run's folder, or a new one inside it if another run has finished there in the meantime."""
        if (self.folder / RESULT_FILE).exists():
            self.folder = Path(mkdtemp(prefix="run-", dir=self.folder))
        return self.folder

    def facts(self) -> Config:
        """What `result.json` says of the inputs."""
        facts: Config = {"dropped_rows": self.dropped_rows} if "drop_invalid" in self.config else {}
        if self.embedding:
            facts["embedding"] = self.embedding.describe() | {"seen_rows": self.seen_rows}
        if self.cut_flows:
            facts["cut_flow"] = self.cut_flows
        config = dict(self.config)
        return facts | {"command": config.pop("command", None), "config": config}

    @contextmanager
    def saving(self, **results: Any) -> Iterator[Path]:
        """A draft folder, whose files arrive together with `result.json`."""
        with whole_run(self.free_folder(), results | self.facts()) as draft:
            yield draft

    def rows(self) -> terminal.Rows:
        """What the summary says of the inputs."""
        rows = [
            *([("Input", self.built_in)] if self.built_in else []),
            *(("Dropped", f"{n:,} invalid row(s) of {role}") for role, n in self.dropped_rows.items() if n),
            *cut_flow_rows(self.cut_flows),
        ]
        if self.embedding:
            from uqgof.validation.summary import embedding_rows  # late: it imports the models

            rows += embedding_rows(self.embedding, self.seen_rows)
        return rows

    def saved(self, name: str) -> tuple[str, str]:
        return "Saved", str(self.folder / name)

    def finish(self, result: JobResult, name: str = PAGE_FILE) -> terminal.Rows:
        """Save the result of a job, and give the summary, which points to its file `name`."""
        if hasattr(result, "inputs"):  # they hold the cut flows
            self.cut_flows.clear()
        result.save(self.free_folder(), **self.facts())
        return [*result.rows(), *self.rows(), self.saved(name)]


def refuse_keys(config: Config, *keys: str) -> None:
    """Those of another task, which a config of the user's may serve too, and which this one must not pass over."""
    if key := next(filter(config.get, keys), None):
        advice = "; embed both files first, with `uqgof embed`" * (key == "embedding_file")
        raise InputError(f"{config['task']} takes no {key}={advice}")


def refuse_weights(role: str, names: Sequence[str | None]) -> None:
    """For a role that has no file."""
    if name := next(filter(None, names), None):
        raise InputError(f"the weight column {name!r} needs {role}=FILE")


def files_by_name(given: Any, key: str) -> dict[str, str]:
    """A list's files give their names."""
    if isinstance(given, dict):
        files = given
    else:
        paths = [str(file) for file in as_list(given)]
        files = {Path(Path(path).name.removesuffix(".gz")).stem: path for path in paths}
        if len(files) < len(paths):
            raise InputError(f"the files of two {key} have the same name; name them as in +{key}.NAME=FILE")
    if not files:
        raise InputError(f"{key}= names no file")
    return files


def columns_of(fitted: Model | Embedding | Reweighter) -> Any:
    """The columns to read for it: their names, or else their positions, unless those were simply the first ones."""
    training = fitted.training_sample
    return training.columns or (None if training.positions == tuple(range(training.dimension)) else training.positions)


def refuse_wider(role: str, table: pd.DataFrame | None, fitted: Model | Embedding | Reweighter) -> None:
    """A fit to a file's first columns does not know whether there were more, so it cannot choose them unasked."""
    if table is not None and columns_of(fitted) is None and table.shape[1] > (n := fitted.training_sample.dimension):
        raise InputError(
            f"{role}= has {table.shape[1]} columns, but the fit was made to {n} without names; "
            f"choose them, as in columns=[{','.join(map(str, table.columns[:n]))}]"
        )


def names_in(table: pd.DataFrame) -> list[str] | None:
    return list(table.columns) if table.columns.inferred_type == "string" else None


def label_in(table: pd.DataFrame, name: str) -> str | int:
    """The label of the column that was asked for by `name`. A file without names has integer labels."""
    if table.columns.inferred_type == "integer":
        return int(name) if name.isdecimal() else name
    place = find_column(name, [*map(str, table)])
    return name if place is None else table.columns[place]


def without(table: pd.DataFrame, names: Sequence[str], features: Collection[Any] = ()) -> pd.DataFrame:
    """The `features` stay: in a file that has no weights `w`, that name would match a column `W`."""
    labels = (label_in(table, name) for name in names)
    return table.drop(columns=[label for label in labels if label not in features], errors="ignore")
