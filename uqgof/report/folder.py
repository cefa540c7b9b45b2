"""The output folder of a run, which no later run overwrites."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pandas as pd

from uqgof.data.formats.text import as_cell
from uqgof.errors import InputError
from uqgof.storage.atomic import drafts_in, whole_file, writing

RESULT_FILE = "result.json"
MODEL_FILE = "model.safetensors"
NULL_FILE = "null.jsonl"
PAGE_FILE = "report.html"
PLOTS_FILE = "plots.pdf"
TABLE_FILE = "table.csv"
CHECKPOINT_FOLDER = "checkpoint"


def refuse_taken(folder: Path, *others: str) -> None:
    """Raise if the folder holds a result, or any of the other files that the caller means to write."""
    for name in (RESULT_FILE, *others):
        if (folder / name).exists():
            raise InputError(f"{folder} already holds {name}; choose another output folder")


@contextmanager
def whole_run(folder: Path, content: dict[str, Any]) -> Iterator[Path]:
    """Yield a draft folder for a run's files. They arrive with the result, so a kill or a full disk leaves none.

    A plot that cannot be drawn does not cost the result.
    """
    with writing(folder), drafts_in(folder) as drafts:
        try:
            yield drafts
        except (InputError, MemoryError, OSError):  # a write has failed
            raise
        except Exception:
            _publish(drafts, folder, content)
            raise
        _publish(drafts, folder, content)


def _publish(drafts: Path, folder: Path, content: dict[str, Any]) -> None:
    files = list(drafts.iterdir())
    write_result(drafts, content)
    taken = (folder / RESULT_FILE).exists()
    target = Path(mkdtemp(prefix="run-", dir=folder)) if taken else folder
    for path in (*files, drafts / RESULT_FILE):
        path.replace(target / path.name)
    if taken:
        raise InputError(f"another run has just finished in {folder}, so this one is saved in {target}")


def write_result(folder: Path, content: dict[str, Any]) -> None:
    """Written last: its presence says that the run is whole."""
    with whole_file(folder / RESULT_FILE) as draft:
        draft.write_text(json.dumps(content, indent=2, allow_nan=False, default=_plain) + "\n")


def write_table(path: Path, table: pd.DataFrame) -> None:
    with whole_file(path) as draft:
        cells, guarded = table.copy(deep=False), cache(as_cell)
        for name in table.select_dtypes(exclude=["number", "bool"]):
            cells[name] = table[name].map(lambda cell: guarded(cell) if isinstance(cell, str) else cell)
        cells.rename(columns=as_cell).to_csv(draft, index=False)


def records_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With None for NaN, which strict JSON lacks."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
