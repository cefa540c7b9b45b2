"""`Reweighting`: the weights and their checks, as values, as text and as a folder of files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqgof.data.inputs import Inputs
from uqgof.data.origin import Origin
from uqgof.data.sample import Sample
from uqgof.data.weights import effective_size_of
from uqgof.engine.nuisances import Nuisances
from uqgof.report import terminal
from uqgof.report.folder import MODEL_FILE, PAGE_FILE
from uqgof.report.inputs import input_rows
from uqgof.report.saving import JobResult
from uqgof.storage.atomic import whole_file
from uqgof.storage.checkpoint import Location
from uqgof.two_sample.compare import compare
from uqgof.two_sample.comparison import SampleComparison
from uqgof.two_sample.pool import effective_size
from uqgof.two_sample.reweighting.checks import held_out
from uqgof.two_sample.reweighting.reweighter import Reweighter

WEIGHTS_FILE = "weights.csv"
REWEIGHTING_FILES = (PAGE_FILE, MODEL_FILE, WEIGHTS_FILE)
LEVEL, MIN_PVALUE = 0.01, 1e-7  # of the closure test


@dataclass(frozen=True, eq=False, repr=False)
class Reweighting(JobResult, Reweighter):
    """A reweighter with the weights of its training sample, and their checks. Call it, print it or save it."""

    weights: NDArray[np.float64]  # for each row of `train`; they include `train_weight`, and keep its sum
    warnings: list[str]  # chiefly on data that lie outside the training sample
    notes: list[str]  # on copies that were merged for the fit
    train: Sample  # as fitted
    data: Sample
    seed: int
    inputs: Inputs  # the processes, the cut flow and the files of `train`

    @property
    def effective_size(self) -> float:
        """(Σw)² / Σw² of `weights`."""
        return effective_size_of(self.weights)

    @cached_property
    def closure(self) -> SampleComparison:
        """The sample test on a fifth of both samples, with weights fitted to the rest. It is run on first use."""
        return self._compared(self._held_out[1])

    @cached_property
    def before(self) -> SampleComparison:
        """The same test without the new weights, which shows what it is able to see."""
        return self._compared(self._held_out[0])

    @cached_property
    def _held_out(self) -> tuple[Sample, Sample, Sample]:
        return held_out(self.train, self.data, self.seed)

    def _compared(self, train: Sample) -> SampleComparison:
        return compare(train, self._held_out[2], self.columns, Nuisances({}), self.seed, MIN_PVALUE)

    @property
    def meaning(self) -> str:
        """What the closure test says, in a sentence."""
        if self.closure.is_inconclusive:
            return "The weights leave too little to check them by. The training sample needs more events like the data."
        if self.closure.pvalue <= LEVEL:
            return "The weights do not close: events that they were not fitted to still differ from the data."
        if self.before.pvalue > LEVEL:
            return "The held-out events agree with the data, but they do so without the new weights too."
        if self.warnings:  # a fifth of the events may be too few to show what they name
            return "The held-out events agree with the data within their errors, but heed the warning."
        return "The weights close: they make events that they were not fitted to agree with the data."

    def rows(self) -> terminal.Rows:
        return [*self.result_rows(), *input_rows(self.inputs)]

    def result_rows(self) -> terminal.Rows:
        sizes = f"{len(self.closure.train):,} training events and {len(self.closure.data):,} of the data"
        return [
            ("Result", self.meaning),
            *(("Warning", each) for each in self.warnings),
            *weight_rows(self.weights),
            ("Held out", sizes),
            ("Before", self.before.strength),
            ("Closure", self.closure.strength),
            *self.closure.difference_rows(),
            *(("Note", each) for each in self.notes),
            ("Columns", terminal.listed_briefly(self.columns)),
            *terminal.kind_rows(self.columns, self.train.kinds),
            ("Training", terminal.events(len(self.train), effective_size(self.train))),
            ("Data", terminal.events(len(self.data), effective_size(self.data))),
        ]

    def to_dict(self) -> dict[str, Any]:
        plain = ("meaning", "effective_size", "warnings", "notes", "columns", "seed")
        sizes = {"n_train": len(self.train), "n_test": len(self.data), "fit_converged": self.log_ratio.converged}
        tests = {"closure": self.closure.to_dict(), "before": self.before.to_dict()}
        return {name: getattr(self, name) for name in plain} | sizes | tests | self.inputs.describe()

    def save(self, folder: Location, **extra: Any) -> None:
        """Write the weights, the reweighter and the page into a folder, or the reweighter alone to NAME.safetensors."""
        if Path(folder).suffix == Path(MODEL_FILE).suffix:
            Reweighter.save(self, folder)
        else:
            JobResult.save(self, folder, **extra)

    def _file_names(self) -> tuple[str, ...]:
        return REWEIGHTING_FILES

    def _write(self, folder: Path, facts: dict[str, Any]) -> None:
        from uqgof.two_sample.reweighting import page  # late: matplotlib is slow to import

        Reweighter.save(self, folder / MODEL_FILE)
        write_weights(folder / WEIGHTS_FILE, self.weights, self.inputs.origin)
        page.write(folder / PAGE_FILE, self, facts)


def weight_rows(weights: NDArray[np.float64]) -> terminal.Rows:
    worth = f"{len(weights):,} events, worth {effective_size_of(weights):,.0f}"
    span = terminal.interval(weights.min(), weights.max())
    return [("Weights", f"{worth}; from {span}, with the sum {weights.sum():.6g}")]


def write_weights(path: Path, weights: NDArray[np.float64], origin: Origin | None) -> None:
    """With NaN for the rows of the files that were left out."""
    with whole_file(path) as draft:
        column = origin.in_all_rows(weights, np.nan) if origin else weights
        pd.DataFrame({"weight": column}).to_csv(draft, index=False, na_rep="nan")
