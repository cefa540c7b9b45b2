"""`GeneratorRanking`: the table of generators, as values, as text and as a folder of files."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from uqgof.generators import summary
from uqgof.generators.assessment import Assessment
from uqgof.report import terminal
from uqgof.report.folder import PAGE_FILE, TABLE_FILE, records_of, write_table
from uqgof.report.saving import JobResult

RANKING_FILES = (PAGE_FILE, TABLE_FILE)
UNRANKED: dict[str, Any] = {
    "rank": None,
    "pvalue": math.nan,
    "pvalue_is_upper_limit": False,
    "worth": math.nan,
    "worth_is_lower_bound": False,
    "distance": math.nan,
    "distance_error": math.nan,
    "tied_with_next": False,
    "tied_with": (),
    "worst_columns": (),
    "difference": "",
    "is_copy": False,
    "copied_share": math.nan,
    "n_events": 0,
    "problem": "",
}


@dataclass(frozen=True, eq=False, repr=False)
class GeneratorRanking(JobResult):
    """What `compare_generators` found. Print it, show it in a notebook, or save it."""

    _assessments: dict[str, Assessment]
    _problems: dict[str, str]
    notes: list[str]  # on real events that tie or are repeated
    names: tuple[str, ...]  # of the columns
    n_train: int
    n_test: int

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each generator, best first. Copies follow without a rank, and then entries with a problem."""
        found = self._assessments
        order = sorted(found, key=lambda name: (found[name].copying.share > 0, found[name].distance.value))
        rows = {name: UNRANKED | found[name].row() for name in order}
        ranked = {name: found[name].distance for name in order if not rows[name]["is_copy"]}
        for place, (name, distance) in enumerate(ranked.items(), start=1):
            ties = tuple(other for other, each in ranked.items() if other != name and distance.is_tied_with(each))
            is_tied = place < len(ranked) and order[place] in ties
            rows[name] |= {"rank": place, "tied_with": ties, "tied_with_next": is_tied}
        rows |= {name: UNRANKED | {"problem": problem} for name, problem in self._problems.items()}
        index = pd.Index([*rows], name="name", tupleize_cols=False)
        return pd.DataFrame([*rows.values()], index=index).astype({"rank": "Int64"})

    @property
    def best(self) -> str | None:
        """The name of the first generator, or None if all of them copy."""
        return next(iter(self.table["rank"].dropna().index), None)

    def differences(self, name: str) -> pd.DataFrame:
        """One generator's columns and pairs, as the `ranking` of `compare_samples`, with sizes as it less the data."""
        return self._assessments[name].comparison.ranking

    def rows(self) -> terminal.Rows:
        return [
            ("Result", summary.result(self.table)),
            *terminal.table_rows("Ranking", summary.overview(self.table)),
            *summary.differences(self.table),
            *self._remarks(),
        ]

    def _remarks(self) -> terminal.Rows:
        return [
            *summary.warnings(self.table),
            *(("Note", each) for each in self.notes),
            ("Columns", terminal.listed_briefly(self.names)),
            ("Training", f"{self.n_train:,} events"),
            ("Data", f"{self.n_test:,} events"),
        ]

    def to_dict(self) -> dict[str, Any]:
        rows = records_of(self.table.reset_index())
        return {"best": self.best, "n_train": self.n_train, "n_test": self.n_test, "notes": self.notes, "table": rows}

    def _file_names(self) -> tuple[str, ...]:
        return RANKING_FILES

    def _write(self, folder: Path, facts: dict[str, Any]) -> None:
        from uqgof.generators import page  # late: matplotlib is slow to import

        lists = {key: self.table[key].map(summary.listed) for key in ("tied_with", "worst_columns")}
        write_table(folder / TABLE_FILE, self.table.assign(**lists).reset_index())
        head = [("Result", summary.result(self.table)), *self._remarks()]
        page.write(folder / PAGE_FILE, head, self.table, self._assessments, facts)
