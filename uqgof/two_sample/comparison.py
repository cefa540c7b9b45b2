"""`SampleComparison`: what the sample test found, as values, as text and as a folder of files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqgof.data.inputs import Inputs
from uqgof.data.sample import Sample
from uqgof.engine.tails import Evidence
from uqgof.report import terminal
from uqgof.report.folder import PAGE_FILE, PLOTS_FILE, write_table
from uqgof.report.inputs import input_rows
from uqgof.report.saving import JobResult
from uqgof.two_sample.pool import effective_size

RANKING_FILE = "ranking.csv"
COMPARISON_FILES = (PAGE_FILE, RANKING_FILE, PLOTS_FILE)
NOTEWORTHY = 1.64  # the significance from which a summary names a difference
MOST_NAMED = 5
CIRCULAR = "The weights were fitted to these data, so agreement with them proves nothing."


@dataclass(frozen=True, eq=False, repr=False)
class SampleComparison(JobResult):
    """What the sample test found. Print it, show it in a notebook, or save it."""

    statistic: float
    pvalue: float
    significance: float  # Z = Φ⁻¹(1 − p)
    significance_error: float  # by how much another seed would change it
    is_upper_limit: bool  # the p-value may be smaller, as it was not followed any further
    is_exact: bool
    is_inconclusive: bool  # the weights leave too little to compare; `pvalue` is then 1
    is_circular: bool  # `reweight` fitted the weights to these very data, so agreement proves nothing
    ranking: pd.DataFrame  # the columns and pairs of columns, worst first
    notes: list[str]  # on copies that were merged, and on regions that were left out
    pulls: dict[str, float]  # of the systematics
    null_distribution: NDArray[np.float64]
    names: tuple[str, ...]
    train: Sample  # as compared: with any copies merged, and weighted to the data's given values
    data: Sample
    inputs: Inputs = field(default_factory=Inputs)  # the processes and the cut flow

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.pvalue, self.significance)

    @property
    def strength(self) -> str:
        """The p-value and the significance in words, and where they come from."""
        if self.is_inconclusive:
            return f"inconclusive: the {'given values' if self.data.given else 'weights'} leave too little to compare"
        draws = "permutations" if self.is_exact else "bootstrap draws, so not exact"
        if self.is_circular:
            draws += "; no closure test"
        if self.is_upper_limit:
            return f"p = {self.pvalue:.1g} or less, Z = {self.significance:.1f} or more; by {draws}"
        return f"p = {self.pvalue:.2g}, Z = {self.significance:.2f} ± {self.significance_error:.2f}; by {draws}"

    def difference_rows(self) -> terminal.Rows:
        """Those that chance does not explain, and then the notes."""
        named = self.ranking[self.ranking.significance >= NOTEWORTHY].head(MOST_NAMED)
        lines = [
            f"{', '.join(columns)}: {description} (Z = {significance:.1f})"
            for columns, description, significance in named[["columns", "description", "significance"]].to_numpy()
        ]
        rows = terminal.labelled("Differences", lines)
        return [*rows, *(("Note", each) for each in self.notes), *[("Warning", CIRCULAR)] * self.is_circular]

    def rows(self) -> terminal.Rows:
        return [*self.result_rows(), *input_rows(self.inputs)]

    def result_rows(self) -> terminal.Rows:
        return [
            ("Sample test", self.strength),
            *self.difference_rows(),
            *terminal.labelled("Systematics", (f"{name}: pull {pull:+.2f}" for name, pull in self.pulls.items())),
            ("Columns", terminal.listed_briefly(self.names)),
            *terminal.given_rows(self.names, self.data.given),
            *terminal.kind_rows(self.names, self.data.kinds),
            ("Training", terminal.events(len(self.train), effective_size(self.train))),
            ("Data", terminal.events(len(self.data), effective_size(self.data))),
        ]

    def to_dict(self) -> dict[str, Any]:
        plain = ("statistic", "pvalue", "significance", "significance_error", "is_upper_limit", "is_exact")
        return {
            **{name: getattr(self, name) for name in (*plain, "is_inconclusive", "is_circular", "notes", "pulls")},
            "n_permutations": len(self.null_distribution),
            "given": [self.names[index] for index in self.data.given],
            "n_train": len(self.train),
            "n_test": len(self.data),
            "ranking": self.ranking.to_dict("records"),
            **self.inputs.describe(),
        }

    def _file_names(self) -> tuple[str, ...]:
        return COMPARISON_FILES

    def _write(self, folder: Path, facts: dict[str, Any]) -> None:
        from uqgof.two_sample import page  # late: matplotlib is slow to import

        write_table(folder / RANKING_FILE, self.ranking.assign(columns=self.ranking["columns"].map(", ".join)))
        page.write(folder / PAGE_FILE, self, facts)
