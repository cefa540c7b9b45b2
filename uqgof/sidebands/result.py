"""`Search`: what a search found, as values, as text and as a folder of files."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd

from uqgof.data.inputs import Inputs
from uqgof.report import terminal
from uqgof.report.folder import PAGE_FILE, PLOTS_FILE, write_table
from uqgof.report.inputs import input_rows
from uqgof.report.saving import JobResult
from uqgof.sidebands.events import Events
from uqgof.sidebands.regions import Excess, SignalRegion
from uqgof.sidebands.scan import SCAN_COLUMNS
from uqgof.sidebands.spectrum import BinnedSpectrum

CANDIDATES_FILE, SCAN_FILE = "candidates.csv", "scan.csv"
SEARCH_FILES = (PAGE_FILE, PLOTS_FILE, CANDIDATES_FILE, SCAN_FILE)
MEANINGS = {
    "excess": "At the global {level} level, a window holds events that its sidebands do not predict.",
    "no_excess": "At the global {level} level, no window differs from its sidebands more than chance allows.",
    "inconclusive": "The sidebands are too thin everywhere. It takes more events, or more distinct masses.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Search(JobResult):
    """What a search found. Print it, show it in a notebook, or save it."""

    statistic: float
    pvalue: float  # global: it allows for all windows and regions
    significance: float  # Z = Φ⁻¹(1 − p)
    significance_error: float  # by how much another seed would change it
    alpha: float
    regions: list[SignalRegion]  # the best, and then any in other windows that are significant by themselves
    candidates: pd.DataFrame  # the events in the regions, the most signal-like first, with their `row` and any `file`
    scan: pd.DataFrame  # each window's `low`, `high`, `local_significance`, and whether it `is_rough`
    rough_ranges: list[tuple[float, float]]  # of the mass, where the background is not smooth
    notes: list[str]
    _events: Events
    _spectrum: BinnedSpectrum
    _excesses: list[Excess]

    @classmethod
    def _inconclusive(cls, events: Events, spectrum: BinnedSpectrum, alpha: float) -> Self:
        scan = pd.DataFrame(columns=SCAN_COLUMNS)
        return cls(0.0, 1.0, 0.0, 0.0, alpha, [], events.rows([]), scan, [], [*spectrum.notes], events, spectrum, [])

    @property
    def is_inconclusive(self) -> bool:
        """No window has sidebands that are thick enough. `pvalue` is then 1."""
        return not self.regions

    @property
    def verdict(self) -> Literal["excess", "no_excess", "inconclusive"]:
        return "inconclusive" if self.is_inconclusive else "excess" if self.pvalue <= self.alpha else "no_excess"

    @property
    def window(self) -> tuple[float, float] | None:
        """The best one, significant or not; None if the search is inconclusive."""
        return self.regions[0].window if self.regions else None

    @property
    def mass(self) -> str:
        return self._events.names[0]

    @property
    def _mass_label(self) -> str:
        """What the summary and the plots call the mass."""
        return self._events.labels[0]

    @property
    def inputs(self) -> Inputs:
        """The processes and the cut flow."""
        return self._events.inputs

    @cached_property
    def thin_ranges(self) -> list[tuple[float, float]]:
        """Those of the mass that no window covers, as their sidebands are too thin."""
        ends, covered = self._spectrum.edges[[0, -1]].tolist(), self.scan.sort_values("low")
        gaps = zip([ends[0], *covered.high.cummax()], [*covered.low, ends[1]], strict=True)
        return [(low, high) for low, high in gaps if low < high]

    @cached_property
    def histograms(self) -> list[pd.DataFrame]:
        """For each region, the mass spectrum about its window: observed and expected, before and after its cut."""
        return [each.histogram() for each in self._excesses]

    def rows(self) -> terminal.Rows:
        return [*self.result_rows(), *input_rows(self.inputs)]

    def result_rows(self) -> terminal.Rows:
        names, weights = self._events.names, self._spectrum.given_weights
        worth = len(weights) if (weights == weights[0]).all() else float(weights.sum() ** 2 / (weights @ weights))
        return [
            ("Verdict", self.verdict),
            ("Meaning", MEANINGS[self.verdict].format(level=f"{100 * self.alpha:.3g}%")),
            *([] if self.is_inconclusive else self._findings()),
            *(("Note", each) for each in self.notes),
            ("Columns", terminal.listed_briefly(names[1:])),
            *terminal.kind_rows(names, self._events.sample.kinds),
            ("Data", terminal.events(len(weights), worth)),
        ]

    def _findings(self) -> terminal.Rows:
        strength = f"p = {self.pvalue:.2g}, Z = {self.significance:.2f} ± {self.significance_error:.2f}"
        rows = [("Global", f"{strength}; over {len(self.scan):,} windows and all regions")]
        for each in self.regions:
            counts = (
                f"{_count(each.observed)} events for {_count(each.expected)} ± {_count(each.expected_error)} expected"
            )
            rows += [
                (
                    "Window" if self.verdict == "excess" else "Best window",
                    f"{self._mass_label} {terminal.interval(*each.window)}, local Z = {each.significance:.1f}",
                ),
                ("Region", f"{each.description}: {counts}"),
            ]
        if self.rough_ranges:
            rough = (
                f"The background is not smooth at {self._listed(self.rough_ranges)}; only a clear peak counts near it."
            )
            rows.append(("Warning", rough))
        return [*rows, ("Not searched", f"{self._listed(self.thin_ranges)}, where the sidebands are too thin")]

    def _listed(self, ranges: list[tuple[float, float]]) -> str:
        return f"{self._mass_label} {terminal.listed_briefly([terminal.interval(*each) for each in ranges])}"

    def to_dict(self) -> dict[str, Any]:
        plain = ("verdict", "statistic", "pvalue", "significance", "significance_error", "alpha", "is_inconclusive")
        return {
            **{
                name: getattr(self, name) for name in (*plain, "mass", "window", "rough_ranges", "thin_ranges", "notes")
            },
            "regions": [*map(asdict, self.regions)],
            "columns": self._events.names[1:],
            "n_test": len(self._spectrum),
            **self.inputs.describe(),
        }

    def _file_names(self) -> tuple[str, ...]:
        return SEARCH_FILES

    def _write(self, folder: Path, facts: dict[str, Any]) -> None:
        from uqgof.sidebands import page  # late: matplotlib is slow to import

        write_table(folder / CANDIDATES_FILE, self.candidates)
        write_table(folder / SCAN_FILE, self.scan)
        page.write(folder / PAGE_FILE, self, facts)


def _count(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0") if 1 <= abs(value) < 1e12 else f"{value:.2g}"
