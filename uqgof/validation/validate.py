"""The main job: fit a model to the training sample, test it against the data, and say what follows."""

from dataclasses import replace
from typing import Any

from uqgof.data.events import EventsLike, by_row
from uqgof.density import DensityModel
from uqgof.embedding.model import Embedding
from uqgof.engine.nuisances import checked_systematics
from uqgof.engine.options import Options
from uqgof.errors import InputError, positive_number
from uqgof.models.mixture.model import GaussianMixture
from uqgof.null_model import NullModel
from uqgof.report import terminal
from uqgof.validation.embedded import embedded_inputs
from uqgof.validation.report import Report
from uqgof.validation.samples import Inputs


def validate(
    train: EventsLike | None,
    data: EventsLike | None = None,
    model: NullModel | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    *,
    embedding: Embedding | None = None,
    bounds: Any = None,
    train_weight: EventsLike | None = None,
    data_weight: EventsLike | None = None,
    progress: bool = True,
    **options: Any,
) -> Report:
    """Fit a copy of `model` (by default a Gaussian mixture) to `train`, and give a verdict on `data`.

    Args:
        train: May be None for a model that is already fitted, which is tested as it is.
        data: Without them, a random half of `train` is held out in their place.
        alpha: The overall rate of false alarms.
        embedding: Fit and test in it. The rows that trained it are dropped, and systematics refer to the features.
        bounds: The hard edges of the default model, as in `GaussianMixture`.
        train_weight, data_weight: One for each row.
        progress: Show bars on a terminal.
        options: `GoodnessOfFit`'s, such as `systematics` and `expected`.
    """
    alpha, checked = positive_number("alpha", alpha, below=1), Options.checked(options | {"seed": seed})
    if bounds is not None and model is not None:
        raise InputError("bounds= is for the default model; give them to yours, as in GaussianMixture(8, bounds=...)")
    model = GaussianMixture(bounds=bounds, seed=seed) if model is None else model
    if not (isinstance(model, NullModel) and model.has_independent_events):
        raise InputError(f"the model must be an instance of uqgof.DensityModel, not {model!r}")
    train_weight, data_weight = by_row(train_weight, train, "train_weight"), by_row(data_weight, data, "data_weight")
    checked = replace(checked, systematics=checked_systematics(checked.systematics, train))
    if embedding is None:
        given, embedded = Inputs.checked(train, train_weight, data, data_weight, checked), None
    else:
        given, checked, embedded = embedded_inputs(embedding, train, train_weight, data, data_weight, checked)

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
    return replace(report, tested=given.tested, held_out=given.held_out, embedded=embedded)
