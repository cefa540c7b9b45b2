"""From the schema to Hydra's configs, and to the kind of each key."""

import glob
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields
from os.path import expanduser
from pathlib import Path
from typing import Any, get_args

from hydra.core.config_store import ConfigStore

from uqgof.cli.schema import INNER_KEYS, TASKS, Kind, Task
from uqgof.report.settings import entries

Config = dict[str, Any]

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"  # installed, or a checkout
PATH = Kind.INPUT | Kind.OUTPUT
_DECLARED = [*INNER_KEYS.items(), *((each.name, each.type) for task in TASKS.values() for each in fields(task))]


def register(names: Iterable[str] = TASKS) -> None:
    """Store these tasks' configs, as plain values: a typed node would turn the name 1.10 into 1.1, and refuse n=1e5."""
    store, common = ConfigStore.instance(), asdict(Task())
    store.store("common_settings", common)
    for name in names:
        task = TASKS[name]
        defaults = [
            "common",
            *([{"test": "default"}] if "test" in task.groups else []),
            "_self_",
            *([{"preset": None}] if "preset" in task.groups else []),
            {"experiment": None},
            *([] if "model" in task.groups else [{"override model": None}]),
        ]
        own = {key: value for key, value in asdict(task()).items() if (key, value) not in common.items()}
        store.store(name, {"defaults": defaults, "task": name, **own})


def keys_of(schema: type) -> list[str]:
    return [each.name for each in fields(schema)]


def values_of(schema: type, config: Config) -> Config:
    return {key: config[key] for key in keys_of(schema)}


def kind_of(key: str) -> Kind:
    """The kind of a dotted key in whichever task has it, since a file of the user's may serve several."""
    key = re.sub(r"^model(\.base)+\.", "model.", key)
    key = re.sub(r"^(systematics|processes)\.[^.]+", r"\1.*", key)
    key = re.sub(r"^(classes|define|generators)\..+", r"\1.*", key)
    kind = Kind(0)
    for declared, annotation in _DECLARED:
        if declared == key:
            kind |= _kind_in(annotation)
    return kind


def _kind_in(annotation: Any) -> Kind:
    kind = annotation if isinstance(annotation, Kind) else Kind(0)
    for part in get_args(annotation):
        kind |= _kind_in(part)
    return kind


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def input_paths(config: Config) -> Iterator[Path]:
    named = (path for key, value in entries(config) if Kind.INPUT in kind_of(key) for path in as_list(value))
    return (match for path in named if path is not None for match in _matches(path))


def _matches(name: str) -> list[Path]:
    """Those of a pattern, unless a file has that very name."""
    if (path := on_disk(name)).exists():
        return [path]
    found = (glob.glob(each, recursive=True) for each in (str(path), _without_key(path)))  # noqa: PTH207
    return sorted(map(Path, next(filter(None, found), [path])))


def _without_key(path: Path) -> str:
    return re.sub(r"^(.*\.\w+):.+", r"\1", str(path))  # the reader knows which formats have keys


def on_disk(name: str) -> Path:
    """The file or folder that a name refers to. That of `file.h5:key` is `file.h5`."""
    path = Path(expanduser(name))  # noqa: PTH111
    file = Path(_without_key(path))
    return file if not path.exists() and file.is_file() else path
