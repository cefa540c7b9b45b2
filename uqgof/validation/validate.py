"""The main job: fit a model to the training sample, test it against the data, and say what follows."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from uqgof.data.events import EventsLike
from uqgof.data.inputs import unpacked
from uqgof.data.kinds import Kinds
from uqgof.data.sample import Given
from uqgof.data.systematic import Systematic
from uqgof.density import DensityModel
from uqgof.embedding.model import Embedding
from uqgof.engine.calibrations import COMPUTED
from uqgof.engine.fixed_points import AtFixedPoints, Predictor
from uqgof.engine.kernels import Kernels
from uqgof.engine.model_test import ModelTest
from uqgof.engine.nuisances import Expected, Nuisances
from uqgof.engine.null_distribution import NullDistribution
from uqgof.engine.options import Options
from uqgof.errors import InputError, positive_number
from uqgof.models.mixture.model import GaussianMixture
from uqgof.null_model import NullModel
from uqgof.report.terminal import progress_bar
from uqgof.storage.checkpoint import Location
from uqgof.two_sample.compare import MIN_PVALUE, compare
from uqgof.two_sample.comparison import SampleComparison
from uqgof.validation.diagnosis import training_bias, worth_of
from uqgof.validation.report import Report
from uqgof.validation.samples import Samples
from uqgof.validation.verdict import decide

TOYS_AT_THE_LEVEL = 2  # enough toys that this many are expected beyond the threshold
FEWEST_TOYS = 39  # also once the sample test has settled the verdict
MOST_TOYS = 999  # a smaller level needs the computed calibration


def validate(
    train: EventsLike | None,
    data: EventsLike | None = None,
    model: NullModel | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    *,
    embedding: Embedding | None = None,
    bounds: Any = None,
    kinds: Kinds | None = None,
    given: Given | None = None,
    train_weight: EventsLike | None = None,
    data_weight: EventsLike | None = None,
    systematics: Mapping[str, Systematic] | None = None,
    expected: Expected | Literal["train"] | None = None,
    calibration: str | None = None,
    kernels: Kernels | None = None,
    lambda_max: float | None = None,
    scan: bool | None = None,
    reference_size: int | None = None,
    n_toys: int | None = None,
    max_toys: int | None = None,
    null: NullDistribution | None = None,
    checkpoint: Location | None = None,
    n_jobs: int = -1,
    progress: bool = True,
) -> Report:
    """Fit a copy of `model` (by default a Gaussian mixture) to `train`, and give a verdict on `data`.

    `GoodnessOfFit` explains the arguments from `systematics` to `n_jobs`.

    Args:
        train: Events, or `Process` objects by name. It may be None for a fitted model, which is tested as it is.
        data: Without them, a random half of `train` is held out in their place.
        alpha: The overall rate of false alarms.
        embedding: Fit and test in it. The rows that trained it are dropped, and systematics refer to the features.
        bounds: The hard edges of the default model, as in `GaussianMixture`.
        kinds: By column, where the training sample leaves it in doubt: "continuous", "count", "flag", "category",
            "rounded" or "periodic"; or a mapping such as {"spikes": [-999]}, {"step": 0.5} or {"period": [0, 24]}.
        given: Columns to condition on. Both tests then ask only about the other columns, at the data's own values
            of these. A fitted model brings its own.
        train_weight, data_weight: One for each row.
        max_toys: Where toys are counted, by default 2 / level, which is 79; 39 once the sample test has rejected.
        progress: Show bars on a terminal.
    """
    # Check the arguments and the samples, before a fit that can take long
    train, train_weight, systematics, expected, inputs = unpacked(train, data, train_weight, systematics, expected)
    options, alpha = Options.among(locals()), positive_number("alpha", alpha, below=1)
    model = _checked_model(model, bounds, options.seed)
    samples = Samples.checked(train, data, train_weight, data_weight, kinds, embedding, options)
    samples = samples.with_given(given, model).with_copies_merged(model)

    # Fit
    with progress_bar("Fitting", progress):
        model = _fitted(model, samples)
    samples = samples.for_model(model)
    train, data = samples.train, samples.data
    nuisances = Nuisances.of_model(model, samples.systematics, options.expected, samples.nominal)

    # The sample test compares the data with the training sample, and takes half of alpha
    level, comparison = alpha / 2 if train else alpha, None
    if train:
        with progress_bar("Comparing the samples", progress):
            names, min_pvalue = model.training_sample.names, min(MIN_PVALUE, level / 10)
            comparison = compare(train, data, names, nuisances, options.seed, min_pvalue, notes=samples.notes)

    # The model test compares them with the fit
    samples = samples.covered(model)
    data = samples.data
    options = options.with_default_scan(model)
    if options.calibration_for(model) != COMPUTED:
        options = replace(options, max_toys=options.max_toys or _toys_needed(level, comparison))
    test = ModelTest(model.at_given(data), options, nuisances, train)
    with progress_bar("Pseudo-experiments", progress) as advance:
        result = test.on(data, advance)
        bias = training_bias(test, train, result)
        worth = None if nuisances else worth_of(model, data, alpha, options)

    return Report(
        verdict=decide(result, comparison, level),
        alpha=alpha,
        level=level,
        model=model,
        result=result,
        samples=comparison,
        bias=bias,
        worth=worth,
        settings=test.settings,
        train=train,
        data=data,
        tested=samples.tested,
        held_out=samples.held_out,
        embedded=samples.embedded,
        inputs=inputs,
    )


def _checked_model(model: NullModel | None, bounds: Any, seed: int) -> NullModel:
    if model is None:
        return GaussianMixture(bounds=bounds, seed=seed)
    if bounds is not None:
        raise InputError("bounds= is for the default model; give them to yours, as in GaussianMixture(8, bounds=...)")
    if not isinstance(model, NullModel) or isinstance(model, AtFixedPoints | Predictor):
        raise InputError(
            f"the model must be an instance of uqgof.DensityModel for events, not {reprlib.repr(model)}; "
            "use uqgof.wrap for another library's density"
        )
    return model


def _fitted(model: NullModel, samples: Samples) -> NullModel:
    if not isinstance(model, DensityModel) or model.is_fitted:
        if samples.held_out:
            raise InputError("a model that is already fitted needs data: none of its training events can be held out")
        return model
    if (train := samples.train) is None:
        raise InputError("a model that is not fitted needs a training sample")
    return model.tuned_for(train, samples.data.effective_size, train.weights).fit(train, train.weights)


def _toys_needed(level: float, comparison: SampleComparison | None) -> int:
    if comparison and comparison.pvalue <= level:
        return FEWEST_TOYS
    return min(max(math.ceil(TOYS_AT_THE_LEVEL / level) - 1, FEWEST_TOYS), MOST_TOYS)
