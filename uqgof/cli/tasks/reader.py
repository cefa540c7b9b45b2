"""Reading the files of events that a config names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from uqgof import datasets
from uqgof.cli.config import Config, as_list
from uqgof.cli.tasks.columns import columns_of, label_in, refuse_wider, without
from uqgof.data.files import read_events
from uqgof.data.origin import CutFlow
from uqgof.data.processes import ProcessMix
from uqgof.errors import InputError
from uqgof.numerics.seeds import derive_seed

if TYPE_CHECKING:  # not every task needs them
    from uqgof.embedding.model import Embedding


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


def refuse_weights(role: str, names: Sequence[str | None]) -> None:
    """For a role that has no file."""
    if name := next(filter(None, names), None):
        raise InputError(f"the weight column {name!r} needs {role}=FILE")
