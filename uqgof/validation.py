"""The main job: fit a model to the training sample, test it against the data, and say what follows."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqgof.data.events import Events, EventsLike, as_events
from uqgof.data.training import TrainingSample
from uqgof.density import DensityModel
from uqgof.engine.options import Options
from uqgof.errors import InputError, positive_number
from uqgof.models.mixture.model import GaussianMixture
from uqgof.null_model import NullModel
from uqgof.numerics.seeds import derive_seed
from uqgof.report import terminal
from uqgof.report.validation import Report


def validate(
    train: EventsLike | None,
    data: EventsLike | None = None,
    model: NullModel | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    *,
    progress: bool = True,
    **options: Any,
) -> Report:
    """Fit a copy of `model` (by default a Gaussian mixture) to `train`, and give a verdict on `data`.

    Without `data`, a random half of `train` is held out in their place. A model that is already fitted is tested as
    it is, and then `train` may be None. `alpha` is the overall rate of false alarms. The options are
    `GoodnessOfFit`'s. `progress` shows bars on a terminal.
    """
    alpha, checked = positive_number("alpha", alpha, below=1), Options.checked(options | {"seed": seed})
    model = GaussianMixture(seed=seed) if model is None else model
    if not (isinstance(model, NullModel) and model.has_independent_events):
        raise InputError(f"the model must be an instance of uqgof.DensityModel, not {model!r}")
    needs_fit = isinstance(model, DensityModel) and not model.is_fitted
    if data is None and not needs_fit:
        raise InputError("a model that is already fitted needs data: none of its training events can be held out")
    train, held_out = as_events(train, "the training sample") if needs_fit or train is not None else None, None
    if train and data is None:
        train, data, held_out = _halves(train, checked.seed)
    data = as_events(data, "the data")
    if train:
        TrainingSample.of(train).independent(data)  # mistakes in the data should not wait for the fit

    if needs_fit and isinstance(model, DensityModel):
        with terminal.progress_bar("Fitting", progress):
            model = model.tuned_for(train, len(data.values)).fit(train)
    elif train and not model.training_sample.matches(train):
        raise InputError("the model was fitted to other events than `train`; pass an unfitted model, or train=None")
    with terminal.progress_bar("Pseudo-experiments", progress) as advance:
        return replace(Report.of(model, train, data, alpha, checked, advance), held_out=held_out)


def _halves(events: Events, seed: int) -> tuple[Events, Events, NDArray[np.bool_]]:
    if len(events.values) < 4:
        raise InputError(f"to hold out half of the training sample takes at least 4 events, not {len(events.values)}")
    held_out = np.random.default_rng(derive_seed(seed, "hold out")).permutation(len(events.values)) % 2 == 1
    return Events(events.values[~held_out], events.columns), Events(events.values[held_out], events.columns), held_out
