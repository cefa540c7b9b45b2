"""Applying cuts and derived columns to a table, a batch of rows at a time."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from uqgof.data.formats.row_numbers import refuse_row_numbers
from uqgof.data.formats.table import Batch, Column, Label, Rows, Table, position, refuse_too_large
from uqgof.data.names import tidied
from uqgof.data.selection.formula import Formula, Source
from uqgof.data.selection.syntax import Syntax
from uqgof.errors import MAX_NUMBERS, MOST_TEXTS, InputError
from uqgof.numerics.arrays import Array

MOST_DEFINITIONS = 1000
DEEPEST = 50  # derived columns that build on one another
_ALL = slice(None)


@dataclass(frozen=True)
class Request:
    """What a user asks of each file."""

    columns: list[Label] | None = None
    select: str | None = None
    define: Mapping[str, str] = field(default_factory=dict)
    weight: Label | None = None
    label: Label | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.select, str | None):
            raise InputError(f"`select` must be text, as in 'n_jets >= 2 and abs(eta) < 2.4', not {self.select!r}")
        is_mapping = isinstance(self.define, Mapping) and len(self.define) <= MOST_DEFINITIONS
        if not is_mapping or not all(isinstance(each, str) for pair in self.define.items() for each in pair):
            raise InputError(f"`define` must map up to {MOST_DEFINITIONS:,} names to text, as in {{'ht': 'pt1 + pt2'}}")
        for name, written in self.define.items():
            with quoting(f"define {name}", written):
                Syntax(written)
        self.cuts()

    def cuts(self) -> list[str]:
        if self.select is None or self.select.strip().lower() == "true":
            return []
        with quoting("select", self.select):
            return Syntax(self.select).conditions()


class Selected(NamedTuple):
    events: pd.DataFrame  # of a text file, with the lines as its index
    passed: Array  # for each row of the file
    flow: Array  # (1 + cuts, 2): the number of rows and their weight, at first and after each cut


class Selection:
    """A request, with its names looked up in one table. No event is read until `apply`."""

    def __init__(self, table: Table, request: Request) -> None:
        self.table, self.request = table, request
        self._derived: dict[str, Formula] = {}
        self._pending: list[str] = []
        self._stored = [column.name.strip() for column in table.stored]
        if taken := [name for name in request.define if name in self._stored]:
            raise InputError(f"it has a column {taken[0]!r} already; give the derived one another name")
        self.cuts = []
        for written in request.cuts():
            with quoting("select", written):
                self.cuts.append(Formula(written, self._find, is_cut=True))
        self.weight = None if request.weight is None else self._find(str(request.weight).strip())
        if self.weight and self.weight.text:
            raise InputError(f"the weights {request.weight!r} are text")
        self.label = None if request.label is None else self._find(str(request.label).strip())
        self.chosen = self._chosen()
        if isinstance(self.label, Column):
            self.label = replace(self.label, numeric=False, text=True)

    def _chosen(self) -> dict[Label, Source]:
        """By the label under which it was asked for, each column of the result but that of the classes."""
        wanted, label = self.request.columns, self.label
        if wanted is None:
            wanted = [*self.table.names, *self.request.define]
        wanted = self.table.expanded(wanted)
        if self.request.weight is not None and self.weight not in [self._find(str(each).strip()) for each in wanted]:
            wanted.append(self.request.weight)
        wanted = [name for name in wanted if label is None or self._find(str(name).strip()) != label]
        derived = {name: self._find(str(name).strip()) for name in wanted if self._definition(str(name).strip())}
        stored = [name for name in wanted if name not in derived]
        chosen = iter(self.table.choose(stored).items() if stored or not derived else ())
        return dict((name, derived[name]) if name in derived else next(chosen) for name in wanted)

    def _definition(self, name: str) -> str | None:
        """The derived column that a name stands for, if it stands for one."""
        if not self.request.define or name in self._stored:
            return None
        names = [*self.request.define, *self._stored]
        found = names[position(name, names)]
        return found if found in self.request.define else None

    def _find(self, name: str) -> Source:
        if (defined := self._definition(name)) is None:
            if not ((column := self.table.find(name)).numeric or column.text):
                raise InputError(f"column {column.name!r} is jagged or of another type than numbers and text")
            return column
        if defined not in self._derived:
            if defined in self._pending or len(self._pending) >= DEEPEST:
                raise InputError(f"{defined!r} is defined by itself, or through over {DEEPEST} others")
            self._pending.append(defined)
            with quoting(f"define {defined}", self.request.define[defined]):
                self._derived[defined] = Formula(self.request.define[defined], self._find)
            self._pending.pop()
        return self._derived[defined]

    def apply(self, room: int = MAX_NUMBERS) -> Selected:
        """`room` is how many numbers the result may hold."""
        outputs = self.chosen | ({self.request.label: self.label} if self.label else {})
        needed = [
            *outputs.values(),
            *(s for each in (*self.cuts, *self._derived.values()) for s in each.sources.values()),
        ]
        pieces: dict[Label | None, list[Array]] = {name: [] for name in outputs}
        lines, passed, n_kept, flow = [], [np.zeros(0, bool)], 0, np.zeros((1 + len(self.cuts), 2))
        texts: dict[Label, set[str]] = {name: set() for name, each in self.chosen.items() if each.text}
        stored = [each for each in dict.fromkeys(needed) if isinstance(each, Column)]
        with closing(self.table.batches(stored)) as batches:
            for batch in batches:
                if self.request.columns is None and not flow[0, 0]:
                    self._refuse_row_numbers(batch)
                passed.append(self._passing(values := _Values(batch), flow))
                if self.cuts:
                    values = _Values(batch, np.flatnonzero(passed[-1]), values)
                if (n_kept := n_kept + values.n_rows) * len(outputs) > room or flow[0, 0] > MAX_NUMBERS:
                    refuse_too_large(MAX_NUMBERS // len(outputs) + 1, len(outputs))
                for name, source in outputs.items() if values.n_rows else ():
                    pieces[name].append(values(source))
                    if name in texts:
                        texts[name].update(each for each in pd.unique(pieces[name][-1]) if isinstance(each, str))
                        refuse_free_text(name, texts[name])
                lines += [] if batch.lines is None else [batch.lines[values.rows]]
        columns = {
            name: np.concatenate(pieces.pop(name) or [np.zeros(0)], dtype=object if source.text else np.float64)
            for name, source in outputs.items()
        }
        index = pd.Index(np.concatenate(lines), name="line") if lines else None
        return Selected(pd.DataFrame(columns, index, copy=False), np.concatenate(passed), flow)

    def _passing(self, values: "_Values", flow: Array) -> Array:
        """Which rows pass all cuts. Each step is added to the `flow`."""
        passing = np.ones(values.n_rows, bool)
        weights = self.weight and np.nan_to_num(values(self.weight).astype(np.float64), posinf=0, neginf=0)
        for step, cut in enumerate([None, *self.cuts]):
            if cut:
                passing &= cut(values, values.n_rows)
            flow[step] += np.count_nonzero(passing), 0 if weights is None else weights @ passing
        return passing

    def _refuse_row_numbers(self, batch: Batch) -> None:
        """Before any cut, which would leave gaps in them."""
        stored = {name: each for name, each in self.chosen.items() if isinstance(each, Column)}
        if any(is_whole := [each.whole for each in stored.values()]):
            head = {name: batch.read(each, _ALL).astype(float) if each.whole else 0 for name, each in stored.items()}
            refuse_row_numbers(pd.DataFrame(head), is_whole)


class _Values:
    """Of some rows of a batch. Each column is read or calculated once."""

    def __init__(self, batch: Batch, rows: Rows = _ALL, whole: "_Values | None" = None) -> None:
        self.batch, self.rows, self.whole = batch, rows, whole.known if whole else {}
        self.n_rows = batch.n_rows if isinstance(rows, slice) else len(rows)
        self.known: dict[Source, Array] = {}

    def __call__(self, source: Source) -> Array:
        if source not in self.known:
            if source in self.whole:
                self.known[source] = self.whole[source][self.rows]
            elif isinstance(source, Formula):
                self.known[source] = source(self, self.n_rows)
            else:
                values = self.batch.read(source, self.rows)
                self.known[source] = _as_text(values) if source.text else values
        return self.known[source]


def _as_text(values: Array) -> Array:
    """Strings without the spaces around them, and NaN for an empty one."""
    places, distinct = pd.factorize(values.astype(object))
    texts = (tidied(each.decode() if isinstance(each, bytes) else str(each)) for each in distinct)
    return np.array([*(np.nan if each in ("", "nan") else each for each in texts), np.nan], object)[places]


def refuse_free_text(name: Label, values: Collection[str]) -> None:
    if len(values) > MOST_TEXTS:
        raise InputError(
            f"column {name!r} is free text, with over {MOST_TEXTS} values such as {min(values)[:40]!r}; "
            "choose the others with `columns`"
        )


@contextmanager
def quoting(role: str, written: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if str(error).startswith("define "):  # the innermost one is at fault
            raise
        raise InputError(f"{role} {written[:80] + '…' * (len(written) > 80)!r}: {error}") from None
