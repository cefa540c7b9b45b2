"""Reading and writing files of events."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uqgof.data.formats import text
from uqgof.data.formats.copies import find_copies
from uqgof.data.formats.registry import FORMATS, UNREADABLE, WRITERS, blaming, opened, suffix_of
from uqgof.data.formats.table import Label, Table, is_unnamed, listed, numbered, position, refuse_too_large
from uqgof.data.origin import Origin
from uqgof.data.paths import EventFile, PathLike, event_files
from uqgof.data.selection.rows import Request, Selected, Selection, refuse_free_text
from uqgof.errors import MAX_NUMBERS, InputError
from uqgof.numerics.arrays import Array
from uqgof.storage.atomic import whole_file

Opener = Callable[[EventFile], AbstractContextManager[Table]]


def read_events(
    path: PathLike | Iterable[PathLike],
    columns: Label | Iterable[Label] | None = None,
    *,
    select: str | None = None,
    define: Mapping[str, str] | None = None,
    weight: Label | None = None,
    key: str | int | None = None,
    drop_invalid: bool = False,
    allow_empty: bool = False,
    label: Label | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read events into a frame of finite float64 columns. Text with up to 100 values becomes a column of categories.

    Args:
        path: A local NPY, NPZ, CSV, TSV, TXT, DAT, Parquet, HDF5 or ROOT file. Text may be gzipped.
            Or a folder, a pattern such as ``sim/*.root``, or a list of those, whose files are read as one table.
            ``file.root:tree`` names the key as well.
        columns: The columns to read, in this order; by default all but an index, and then the derived ones.
            Columns without names are labelled 0, 1, ...
        select: The cuts, as in ``"n_jets >= 2 and abs(eta) < 2.4"``. ``attrs["cut_flow"]`` counts what each leaves.
        define: Derived columns by name, as in ``{"ht": "pt1 + pt2"}``.
        weight: The column of weights. It is read too, and the cut flow gives its sums.
        key: The tree, array, dataset or group to read from a file that holds several.
        drop_invalid: Drop rows with NaN, infinity or an empty cell, and count them in ``attrs["dropped_rows"]``.
        allow_empty: Give a frame without rows if no event passes the cuts, as for a minor process, and no error.
        label: A column that names each event's class. It comes last in the frame, as text.
        encoding: The encoding of a text file, such as "utf-16" or "cp1252" (Windows-1252).

    Raises:
        InputError: If the file cannot be read as asked.
    """
    text.check_encoding(encoding)
    wanted = None if columns is None else [columns] if isinstance(columns, str | int | np.integer) else list(columns)
    request, files = Request(wanted, select, define or {}, weight, label), event_files(path, key)
    asked = [name.strip() for name in [*(wanted or []), label] if isinstance(name, str) and name not in request.define]
    is_one = isinstance(path, str | os.PathLike)
    everything = str(files[0].path) if len(files) == 1 else str(path) if is_one else f"{files[0]} and the other files"

    def open_file(file: EventFile) -> AbstractContextManager[Table]:
        return opened(*file, encoding, asked)

    if len(files) > 1:
        files = _without_lone_headers(files, open_file, encoding)
        _refuse_mismatch(everything, files, open_file, request)
    parts: list[Selected] = []
    room = MAX_NUMBERS
    for file in files:
        with open_file(file) as table:
            selection = Selection(table, request)
            refuse_too_large(0 if selection.cuts else table.n_rows, len(selection.chosen))
            parts.append(part := selection.apply(room))
            _refuse_invalid(part, label, drop_invalid)
            room -= part.events.size
    if len(files) > 1:
        _refuse_copies(everything, dict(zip(files, parts, strict=True)), open_file, request)
    with blaming(everything, UNREADABLE):
        return _joined(files, parts, request, allow_empty)


def _without_lone_headers(files: list[EventFile], open_file: Opener, encoding: str) -> list[EventFile]:
    """A job that selects no event writes only the header, which cannot show which columns hold text."""
    headers = {}
    for file in files:
        with suppress(Exception):  # it is for the reader to refuse a damaged file
            if FORMATS[suffix_of(file.path, FORMATS)].open is text.open_text:
                headers[file] = text.lone_header(file.path.expanduser(), encoding)
    if not any(headers.values()) or not (filled := [file for file in files if not headers.get(file)]):
        return files
    with open_file(filled[0]) as table:
        words = set(text.words_in(" ".join(table.names).casefold()))
    return [file for file in files if not words <= set(headers.get(file, ()))]


def _refuse_mismatch(everything: str, files: list[EventFile], open_file: Opener, request: Request) -> None:
    """Look at every file before any is loaded."""
    first: list[str] = []
    texts: list[str] = []
    n_rows = 0
    for file in files:
        with open_file(file) as table:
            chosen = Selection(table, request).chosen
            # Column 2 of five need not be column 2 of four.
            names = table.names if is_unnamed(table.names) else [*map(str, chosen)]
            own = sorted(str(name).casefold() for name, each in chosen.items() if each.text)
            first, texts = (first, texts) if first else (names, own)
            if sorted(map(str.casefold, names)) != sorted(map(str.casefold, first)):
                raise InputError(
                    f"its columns are {listed(names)}, but those of {files[0].path.name} are {listed(first)}"
                )
            if own != texts:
                raise InputError(f"it has text in {listed(own)}, but {files[0].path.name} has it in {listed(texts)}")
            n_rows += table.n_rows
    with blaming(everything, UNREADABLE):
        refuse_too_large(n_rows if request.select is None else 0, len(chosen))


def _refuse_copies(everything: str, parts: dict[EventFile, Selected], open_file: Opener, request: Request) -> None:
    files = [file for file, part in parts.items() if len(part.events)]
    frames = _alike([parts[file].events for file in files])
    if len(files) < 2 or not (pairs := list(find_copies(frames))):
        return
    # The chosen columns may agree by nature, as a grid does, so the others are compared too if they can be read.
    places = sorted({i for pair in pairs for i in pair})
    try:
        suspects = _shared_columns([files[i] for i in places], open_file, request)
    except InputError:
        suspects = [frames[i] for i in places]
    if pair := next(find_copies(suspects), None):
        first, second = (files[places[i]] for i in sorted(pair))
        raise InputError(
            f"{everything}: {first} and {second} hold the same events, or one a part of them; keep one file"
        )


def _shared_columns(files: list[EventFile], open_file: Opener, request: Request) -> list[pd.DataFrame]:
    names, frames = [], []
    for file in files:
        with open_file(file) as table:
            names.append({column.name.strip().casefold() for column in table.columns if column.numeric})
    request = replace(request, columns=[*sorted(set.intersection(*names))], weight=None, label=None)
    for file in files:
        with open_file(file) as table:
            frames.append(Selection(table, request).apply().events)
    return frames


def _alike(frames: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """With the columns of the first, in its order and its letter case."""
    first = [*frames[0].columns] if frames else []

    def matched(frame: pd.DataFrame) -> pd.DataFrame:
        own = [*map(str, frame.columns)]
        return frame.iloc[:, [position(str(name), own) for name in first]].set_axis(first, axis="columns")

    return [frame if [*frame.columns] == first else matched(frame) for frame in frames]


def _is_valid(events: pd.DataFrame) -> Array:
    """For each column and row."""
    return np.array(
        [np.isfinite(each.to_numpy()) if each.dtype.kind == "f" else each.notna() for _, each in events.items()]
    )


def _refuse_invalid(part: Selected, label: Label | None, may_drop: bool) -> None:
    events = part.events
    if label is not None and (nameless := events[label].isna().to_numpy()).any():
        raise InputError(f"column {label!r} names no class in row {np.flatnonzero(part.passed)[nameless][0] + 1}")
    if may_drop or (valid := (cells := _is_valid(events)).all(axis=0)).all():
        return
    place = int(valid.argmin())
    column, row = events.columns.tolist()[cells[:, place].argmin()], np.flatnonzero(part.passed)[place]
    line = f" (line {events.index[place]})" if events.index.name == "line" else ""
    advice = (
        f"`drop_invalid` would drop {(~valid).sum()} of {len(events)} rows" if valid.any() else "no row is complete"
    )
    raise InputError(f"column {column!r} is NaN, infinite or empty in row {row + 1}{line}; {advice}")


def _joined(files: list[EventFile], parts: list[Selected], request: Request, allow_empty: bool) -> pd.DataFrame:
    frame = pd.concat(_alike([each.events for each in parts]), ignore_index=True) if parts[1:] else parts[0].events
    kept, flow = np.concatenate([each.passed for each in parts]), np.sum([each.flow for each in parts], axis=0)
    steps = [*zip(["all", *(" ".join(each.split()) for each in request.cuts())], flow, strict=True)]
    if frame.empty and not (allow_empty and len(kept)):
        left = ", ".join(f"{cut}: {counts[0]:,.0f}" for cut, counts in steps)
        raise InputError(f"no event passes `select` ({left})" if len(kept) else "it holds no events")
    if not (valid := _is_valid(frame).all(axis=0)).any():
        _refuse_invalid(Selected(frame, kept, flow), None, may_drop=False)
    if dropped := len(frame) - int(valid.sum()):
        frame, kept[np.flatnonzero(kept)] = frame[valid], valid
        names = [*map(str, frame.columns)]
        total = 0 if request.weight is None else frame.iloc[:, position(str(request.weight).strip(), names)].sum()
        steps.append(("valid values", np.array([len(frame), total])))
    frame = frame.reset_index(drop=True)
    for name in [name for name, dtype in frame.dtypes.items() if dtype.kind != "f" and name != request.label]:
        frame[name] = frame[name].astype("category")
        refuse_free_text(name, frame[name].cat.categories)
    if request.label is not None:
        frame[request.label] = frame[request.label].map(lambda name: str(name).removesuffix(".0"))  # the class 1.0 is 1
    cut_flow = [
        {"cut": cut, "events": int(n), **({} if request.weight is None else {"weight": float(total)})}
        for cut, (n, total) in (steps if request.select else [])
    ]
    Origin([*map(str, files)], [len(each.passed) for each in parts], kept, cut_flow).attach(frame)
    frame.attrs |= {"dropped_rows": dropped, **({"cut_flow": cut_flow} if cut_flow else {})}
    return frame


def write_events(path: str | os.PathLike[str], frame: pd.DataFrame) -> None:
    """Write events so that `read_events` gives the same values and, except from NPY, the same names.

    The file appears whole or not at all. Columns with integer labels are saved without names.
    """
    check_writable(path)
    path = Path(path).expanduser()
    with blaming(path, "cannot be written"):
        suffix = suffix_of(path, WRITERS)
        if frame.empty:
            raise InputError("there are no events to write")
        unnamed = suffix == ".npy" or frame.columns.inferred_type == "integer"
        names = numbered(frame.shape[1]) if unnamed else [str(name).strip() for name in frame.columns]
        if len(set(names)) < len(names):
            raise InputError(f"the column names {listed(names)} are not distinct")
        frame = frame.set_axis(names, axis="columns")
        texts = [name for name, column in frame.items() if _holds_text(column)]
        if texts and unnamed:
            raise InputError("text can be saved only in named columns, which a .npy file cannot have")
        with whole_file(path) as draft:
            WRITERS[suffix](draft, frame.astype({name: object if name in texts else np.float64 for name in names}))
            # Writers mangle some names without a word: DuckDB renames `M` beside `m`, and `x[2]` is an array to ROOT.
            with FORMATS[suffix].open(draft) as table:
                if table.names == names and (lost := [n for n in texts if not table.find(n).text]):
                    raise InputError(
                        f"the text in {listed(lost)} would be read as numbers from a {suffix} file; use .h5"
                    )
                if table.names != names or not all(each.numeric or each.name in texts for each in table.columns):
                    raise InputError(f"a {suffix} file cannot keep the names {listed(names)}; use .h5 or rename them")


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise `InputError` now if `write_events` would refuse this path later. Nothing is created."""
    path = Path(path)
    with blaming(path, "cannot be written"):
        path = path.expanduser()
        suffix_of(path, WRITERS)
        if path.is_dir():
            raise InputError("this is a folder, not a file")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"{folder} is not a folder that can be written to")


def _holds_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "biuf" and pd.api.types.infer_dtype(column.astype(object)) == "string"
