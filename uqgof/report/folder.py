"""The output folder of a run, which no later run overwrites."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from uqgof.atomic import whole_file
from uqgof.data.text import as_cell
from uqgof.errors import InputError

RESULT_FILE = "result.json"
MODEL_FILE = "model.safetensors"
NULL_FILE = "null.jsonl"
PAGE_FILE = "report.html"
TABLE_FILE = "table.csv"
CHECKPOINT_FOLDER = "checkpoint"


def refuse_taken(folder: Path, *others: str) -> None:
    """Raise if the folder holds a result, or any of the other files that the caller means to write."""
    for name in (RESULT_FILE, *others):
        if (folder / name).exists():
            raise InputError(f"{folder} already holds {name}; choose another output folder")


@contextmanager
def whole_run(folder: Path, content: dict[str, Any]) -> Iterator[Path]:
    """Yield a draft folder for a run's slow files. They and the result arrive together, so a kill leaves none.

    A plot that cannot be drawn does not cost the result.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".draft-") as draft:
        try:
            yield Path(draft)
        finally:
            for path in Path(draft).iterdir():
                path.replace(folder / path.name)
            write_result(folder, content)


def write_result(folder: Path, content: dict[str, Any]) -> None:
    """Written last: its presence says that the run is whole."""
    with whole_file(folder / RESULT_FILE) as draft:
        draft.write_text(json.dumps(content, indent=2, allow_nan=False, default=_plain) + "\n")


def write_table(path: Path, table: pd.DataFrame) -> None:
    with whole_file(path) as draft:
        cells = table.map(lambda cell: as_cell(cell) if isinstance(cell, str) else cell)
        cells.rename(columns=as_cell).to_csv(draft, index=False)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
