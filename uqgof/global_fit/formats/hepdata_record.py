"""A whole HEPData record: its tables of data by name, each with the matrices that belong to it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from uqgof.data.formats.table import listed
from uqgof.data.names import find_column
from uqgof.errors import InputError, about
from uqgof.global_fit.formats import hepdata
from uqgof.global_fit.formats.hepdata_matrices import Matrix, is_matrix
from uqgof.global_fit.formats.record_files import ARCHIVES, SUBMISSION, record_reader
from uqgof.global_fit.measurements import Measurements

MatrixNames = str | Sequence[str | Sequence[str] | None] | None

MAY_BE_A_MATRIX = re.compile("cov|corr", re.IGNORECASE)


def is_record(path: Path) -> bool:
    return path.is_dir() or path.name == SUBMISSION or path.name.lower().endswith(ARCHIVES)


class Record:
    def __init__(self, path: Path, encoding: str) -> None:
        self._file, self._encoding, self._tables = record_reader(path), encoding, dict[str, Any]()
        entries = hepdata.documents(self._file(SUBMISSION).decode(encoding))
        # One document may describe the whole record, and has no name.
        named = [each for each in entries if isinstance(each, dict) and "name" in each]
        self._entries = {str(each["name"]): each for each in named}
        if not named or len(self._entries) < len(named):
            raise InputError(f"{SUBMISSION} must list tables, each with a name of its own")

    def read(self, tables: list[str] | None, matrices: MatrixNames, choices: hepdata.Choices) -> list[Measurements]:
        """Without `matrices`, a table gets those that the record links to it."""
        found = [name for name in self._entries if MAY_BE_A_MATRIX.search(self._about(name)) and self._is_matrix(name)]
        data = [name for name in self._entries if name not in found]
        if tables == [] or (tables is None and len(data) != 1):
            raise InputError(f"choose from its tables with tables=: {listed(data)}")
        names, sets = data if tables is None else [*map(self._known, tables)], []
        if matrices is None:
            attached = [[each for each in found if data == [name] or self._are_linked(name, each)] for name in names]
        else:
            attached = [[*map(self._known, each)] for each in _for_each_table(matrices, len(names))]
        unused = [name for name in found if not any(name in each for each in attached)]
        for name, own in zip(names, attached, strict=True):
            with about(f"table {name!r}"), hepdata.explained():
                if name in found:
                    raise InputError("it is a matrix; name it in matrices=, and its data in tables=")
                used = [Matrix(each, self._about(each), self._table(each)) for each in own]
                sets.append(points := hepdata.measurements(self._table(name), name, choices, used))
            if unused:
                points.source = f"{points.source}; matrices not used: {listed(unused, 5)}"
        return sets

    def _known(self, name: str) -> str:
        names = list(self._entries)
        if (place := find_column(name, names)) is None:
            raise InputError(f"there is no table {name!r}; the tables are {listed(names)}")
        return names[place]

    def _table(self, name: str) -> Any:
        if name not in self._tables:
            entry = self._entries[name]
            if "dependent_variables" not in entry:  # a record in one file holds its tables in place
                entry = hepdata.only_document(self._file(str(entry["data_file"])).decode(self._encoding))
            self._tables[name] = entry
        return self._tables[name]

    def _is_matrix(self, name: str) -> bool:
        with suppress(InputError), hepdata.explained():  # a broken table matters only once it is chosen
            return is_matrix(self._table(name))
        return False

    def _about(self, name: str) -> str:
        return f"{name}. {self._entries[name].get('description', '')}"

    def _are_linked(self, first: str, second: str) -> bool:
        """Whether either table refers to the other, by its DOI or its name."""
        for one, other in ((first, second), (second, first)):
            related = self._entries[one].get("related_to_table_dois") or ()
            mention = rf"(?<!\w){re.escape(other)}(?!\w|[.-]\w)"
            if self._entries[other].get("table_doi") in related or re.search(mention, self._about(one)):
                return True
        return False


def _for_each_table(matrices: MatrixNames, n_tables: int) -> list[list[str]]:
    entries = list(matrices) if isinstance(matrices, list | tuple) else [matrices]
    names = [
        [*map(str, each)] if isinstance(each, list | tuple) else [str(each)] * (each is not None) for each in entries
    ]
    if n_tables == 1 or not names:
        return [[name for each in names for name in each]] * n_tables
    if len(names) != n_tables:
        raise InputError(f"give matrices= an entry for each of the {n_tables} tables: None, or null, for one without")
    return names
