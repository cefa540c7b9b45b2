"""The main job: fit a model to the training sample and test it against the data."""

import copy
from dataclasses import dataclass
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from uqgof.data.events import EventsLike, as_events
from uqgof.data.training import TrainingSample
from uqgof.density import DensityModel
from uqgof.engine.goodness_of_fit import GoodnessOfFit
from uqgof.engine.options import Options
from uqgof.engine.result import Result
from uqgof.errors import InputError, positive_number
from uqgof.models.mixture.model import GaussianMixture
from uqgof.report import terminal
from uqgof.report.folder import MODEL_FILE, NULL_FILE, refuse_taken, write_result


@dataclass(frozen=True, repr=False)
class Report:
    model: DensityModel
    result: Result
    alpha: float

    @property
    def pvalue(self) -> float:
        return self.result.pvalue

    def __repr__(self) -> str:
        return terminal.as_text(terminal.model_rows(self.model) + terminal.result_rows(self.result, self.alpha))

    def save(self, folder: str | PathLike[str], **extra: Any) -> None:
        """Write the model, the toys and `result.json`, with any extra entries, into a folder that holds none."""
        folder = Path(folder).expanduser()
        refuse_taken(folder, MODEL_FILE, NULL_FILE)
        content = {"alpha": self.alpha, "model": self.model.describe(), "uqgof_version": version("uqgof"), **extra}
        try:
            if self.result.null:
                self.result.null.save(folder / NULL_FILE)
            self.model.save(folder / MODEL_FILE)
        finally:  # a model that cannot be saved must not cost the result
            write_result(folder, self.result.to_dict() | content)


def validate(
    train: EventsLike | None,
    data: EventsLike,
    model: DensityModel | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    *,
    progress: bool = True,
    **options: Any,
) -> Report:
    """Fit a copy of `model` (by default a Gaussian mixture) to `train`, and test it against `data`.

    A model that is already fitted is tested as it is, and then `train` may be None. The options are
    `GoodnessOfFit`'s. `progress` shows bars on a terminal.
    """
    alpha = positive_number("alpha", alpha, below=1)
    Options.checked(options)
    data = as_events(data, "the data")
    model = GaussianMixture(seed=seed) if model is None else model
    if not isinstance(model, DensityModel):
        raise InputError(f"the model must be an instance of uqgof.DensityModel, not {model!r}")
    if not model.is_fitted:
        train = as_events(train, "the training sample")
        TrainingSample.of(train).independent(data)  # mistakes in the data should not wait for the fit
        with terminal.progress_bar("Fitting", progress):
            model = copy.deepcopy(model).fit(train)
    elif train is not None and not model.training_sample.matches(train):
        raise InputError("the model was fitted to other events than `train`; pass an unfitted model, or train=None")
    with terminal.progress_bar("Pseudo-experiments", progress) as advance:
        return Report(model, GoodnessOfFit(model, seed=seed, **options)(data, advance), alpha)
