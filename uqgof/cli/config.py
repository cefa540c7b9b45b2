"""The kinds of a composed config's entries: which are names or paths, and which can change a result."""

import re
from os.path import expanduser
from pathlib import Path
from typing import Any

from uqgof.report.settings import entries


def _keys(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_MODEL, _SYSTEMATIC = r"model(\.base)*\.", r"systematics\.[^.]+\."
_FILES = ("train", "signal", "model_file", "embedding_file", "sweep", r"classes\..+")
_FILES_OF_SECTIONS = (_MODEL + "events", _SYSTEMATIC + "(up|down)")
_FILE_LISTS = ("data", "classes", "covariance", "null_file", _MODEL + "members")
_NAMES = ("(data_|signal_)?key", "(train|data)_weight", _SYSTEMATIC + "(up|down)_weight", "label", "encoding")
_NAME_LISTS = ("columns", "keep", "x", "y", "error(_up|_down)?", "shifts", "sets", "labels", "fixed")

INPUTS = _keys(*_FILES, *_FILES_OF_SECTIONS, *_FILE_LISTS)
OUTPUTS = _keys("output", _MODEL + "checkpoint", r"hydra\.(run|sweep)\.dir")
PATHS = _keys(INPUTS.pattern, OUTPUTS.pattern)
TEXTS = _keys(PATHS.pattern, *_NAMES, *_NAME_LISTS, "experiment", "preset")  # even if they look like numbers
LISTS = _keys(*_FILE_LISTS, *_NAME_LISTS)  # the texts of which there may be several
BY_NAME = _keys(_MODEL + "bounds", r"systematics(\.[^.]+(\.scale|\.shift)?)?", "classes", "start", "constraints")


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def input_paths(config: dict[str, Any]) -> list[Path]:
    named = (path for key, value in entries(config) if INPUTS.fullmatch(key) for path in as_list(value))
    return [on_disk(path) for path in named if path is not None]


def on_disk(name: str) -> Path:
    """The file or folder that a name refers to. That of `file.root:tree` is `file.root`."""
    path = Path(expanduser(name))  # noqa: PTH111
    return path if path.exists() else Path(re.sub(r"(?i)(?<=\.root):.*", "", str(path)))
