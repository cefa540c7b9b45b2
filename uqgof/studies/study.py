"""What a closure or power study has found."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.report.folder import TABLE_FILE, write_table
from uqgof.report.saving import JobResult
from uqgof.storage.checkpoint import Record
from uqgof.studies import summary
from uqgof.studies.rates import Outcomes
from uqgof.studies.trials import PERMUTATION, VERDICT, Point, Trials, toy_errors

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STUDY_FILES = (TABLE_FILE, "rates.pdf", "rates.png", "nulls.pdf", "nulls.png")


@dataclass(frozen=True, eq=False, repr=False)
class Study(JobResult):
    """What `closure` and `power` give. Print it for a summary."""

    trials: Trials
    records: list[Record]
    pooled: bool
    alpha: float

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each calibration, N_test and share of signal."""
        rows = [
            {"calibration": name, "n_train": self.trials.n_train, **point._asdict(), "n_signal": point.n_signal}
            | {"alpha": self.alpha}
            | self.outcomes(name, *point).rates(self.pooled, self.alpha)
            for name in self._names
            for point in self.trials.points
        ]
        return pd.DataFrame(rows)

    def outcomes(self, calibration: str, n_test: int, share: float = 0.0) -> Outcomes:
        """The statistics behind one row of the table."""
        if calibration not in self._names or (n_test, share) not in self.trials.points:
            raise InputError(f"the study's table has no row for {calibration!r} at n_test={n_test} and share={share}")
        if calibration == VERDICT:
            samples = self.outcomes(PERMUTATION, n_test, share).own_pvalues
            return replace(self.outcomes(self._names[0], n_test, share), sample_pvalues=samples)
        results = [record["results"][calibration] for record in self._fits]
        return Outcomes.of(results, self.trials.points.index(Point(n_test, share)))

    @property
    def _names(self) -> list[str]:
        return [*self.trials.n_toys, *([PERMUTATION, VERDICT] if self.trials.n_permutations else [])]

    @property
    def _fits(self) -> list[Record]:
        return [record for record in self.records if record["error"] is None]

    def to_dict(self) -> dict[str, Any]:
        fit_errors = [record["error"] for record in self.records if record["error"]]
        failed_toys = [error for fit in self._fits for error in toy_errors(fit)]
        return {
            "model": {"class": type(self.trials.model).__name__, "arguments": self.trials.model.arguments},
            "n_fits": len(self._fits),
            "n_datasets": self.trials.n_datasets,
            "n_toys": self.trials.n_toys,
            "pooled": self.pooled,
            "alpha": self.alpha,
            "seed": self.trials.options.seed,
            "n_failed_fits": len(fit_errors),
            "n_unconverged_fits": sum(not fit["converged"] for fit in self._fits),
            "n_failed_toys": len(failed_toys),
            "n_unconverged_statistics": sum(fit["n_unconverged"] for fit in self._fits),
            "first_error": next(iter(fit_errors + failed_toys), None),
            "table": self.table.to_dict("records"),
        }

    def rows(self) -> terminal.Rows:
        return summary.study_rows(self)

    def plot(self) -> "Figure":
        """Closure: the median p-value and the false-alarm rate against N_test. Power: the detection rate."""
        from uqgof.studies import plots  # late: matplotlib is slow to import

        return plots.rates({"": self.table})

    def plot_nulls(self, n_test: int | None = None) -> "Figure":
        """The observed statistics against their null distributions, at one N_test or at all."""
        from uqgof.studies import plots

        return plots.nulls(self, n_test)

    def _file_names(self) -> tuple[str, ...]:
        return STUDY_FILES

    def _write(self, folder: Path, facts: dict[str, Any]) -> None:
        from uqgof.report.figures import save_figure

        write_table(folder / TABLE_FILE, self.table)
        save_figure(self.plot(), folder / "rates")
        if self.trials.counted:
            save_figure(self.plot_nulls(), folder / "nulls")
