"""The main job: fit a model to the training sample, test it against the data, and say what follows."""

from dataclasses import replace
from typing import Any

from uqgof.data.events import EventsLike
from uqgof.density import DensityModel
from uqgof.engine.options import Options
from uqgof.errors import InputError, positive_number
from uqgof.models.mixture.model import GaussianMixture
from uqgof.null_model import NullModel
from uqgof.report import terminal
from uqgof.report.validation import Report
from uqgof.studies.inputs import Inputs


def validate(
    train: EventsLike | None,
    data: EventsLike | None = None,
    model: NullModel | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    *,
    bounds: Any = None,
    train_weight: EventsLike | None = None,
    data_weight: EventsLike | None = None,
    progress: bool = True,
    **options: Any,
) -> Report:
    """Fit a copy of `model` (by default a Gaussian mixture) to `train`, and give a verdict on `data`.

    Without `data`, a random half of `train` is held out in their place. A model that is already fitted is tested as
    it is, and then `train` may be None. `alpha` is the overall rate of false alarms. The options, such as
    `systematics` and `expected`, are `GoodnessOfFit`'s. `progress` shows bars on a terminal.
    """
    alpha, checked = positive_number("alpha", alpha, below=1), Options.checked(options | {"seed": seed})
    if bounds is not None and model is not None:
        raise InputError("bounds= is for the default model; give them to yours, as in GaussianMixture(8, bounds=...)")
    model = GaussianMixture(bounds=bounds, seed=seed) if model is None else model
    if not (isinstance(model, NullModel) and model.has_independent_events):
        raise InputError(f"the model must be an instance of uqgof.DensityModel, not {model!r}")
    given = Inputs.checked(train, train_weight, data, data_weight, checked)

    if isinstance(model, DensityModel) and not model.is_fitted:
        events, weights, n_test = given.to_fit()
        with terminal.progress_bar("Fitting", progress):
            model = model.tuned_for(events, n_test, weights).fit(events, weights)
    elif given.held_out:
        raise InputError("a model that is already fitted needs data: none of its training events can be held out")

    ours, theirs, whole = given.for_model(model)
    checked = replace(checked, _train=whole)
    with terminal.progress_bar("Pseudo-experiments", progress) as advance:
        report = Report.of(model, ours, theirs, alpha, checked, advance)
    return replace(report, tested=given.tested, held_out=given.held_out)
