"""The model test as users call it."""

from collections.abc import Mapping
from typing import Any

import torch

from uqgof.data.events import EventsLike, by_row
from uqgof.data.sample import Sample, as_sample
from uqgof.data.systematic import Systematic
from uqgof.engine.bias import Bias
from uqgof.engine.fixed_points import AtFixedPoints, Predictor
from uqgof.engine.kernels import Kernels
from uqgof.engine.model_test import ModelTest
from uqgof.engine.nuisances import Expected, Nuisances
from uqgof.engine.null_distribution import NullDistribution
from uqgof.engine.options import MAX_EVENTS, Options
from uqgof.engine.result import Result
from uqgof.engine.workers import Progress, silent
from uqgof.errors import InputError, whole_number
from uqgof.null_model import NullModel
from uqgof.storage.checkpoint import Location

FOR_A_FIT = ("model", "data", "fit", "known_params", "calibration", "n_toys", "max_toys", "seed", "n_jobs")


class GoodnessOfFit(ModelTest):
    """The test of one fitted model, to be called on any number of data sets. Those of one size share their toys.

    Args:
        systematics: A `Systematic` for each name, profiled together with the fit's uncertainty.
        expected: The number of events that the data should hold, or (number, error). None: only the shape counts.
        calibration: "computed", as in `validate`; or "bootstrap", "gaussian", "asymptotic" or "point", for the
            statistic of the SIGMA paper. None: "computed" with a scan, and else the model's default.
        kernels: Where, and at what resolution, to look for a discrepancy. None: `Kernels()`.
        lambda_max: Profile only the directions with at most this variance, in the units of θ, as the SIGMA paper does.
            None: a rule that does not depend on units.
        scan: Also search among narrower kernels, as `validate` does.
        reference_size: The events on which the model's expectations are taken. None: enough for its size.
        n_toys: How many pseudo-experiments. None: 10 to 40 refits for the computed calibration, and the others stop
            as soon as the answer is clear.
        max_toys: Where that search ends if the answer stays "significant"; 199 by default.
        null: Toys made earlier for this model, these settings and this many events. They are all used, and
            more are made only if `n_toys` asks for more.
        checkpoint: A folder in which toys are recorded as they finish. The same call then resumes after a kill.
        seed: Of the reference set and the toys.
        n_jobs: Worker processes; −1 for all cores. The result does not depend on it.
    """

    def __init__(
        self,
        model: NullModel,
        *,
        systematics: Mapping[str, Systematic] | None = None,
        expected: Expected | None = None,
        calibration: str | None = None,
        kernels: Kernels | None = None,
        lambda_max: float | None = None,
        scan: bool | None = None,
        reference_size: int | None = None,
        n_toys: int | None = None,
        max_toys: int | None = None,
        null: NullDistribution | None = None,
        checkpoint: Location | None = None,
        seed: int = 0,
        n_jobs: int = -1,
    ) -> None:
        options = Options.among(locals())
        if not isinstance(model, NullModel):
            raise InputError(
                f"the model must be a fitted uqgof.DensityModel, not {type(model).__name__}; use uqgof.wrap for "
                "another library's density, or fit=True to fit a family to the data"
            )
        if isinstance(model, Predictor):
            raise InputError("the test depends on the new points and errors; build it on fit.at(measurements)")
        super().__init__(model, options, Nuisances.of_model(model, options.systematics, options.expected))

    def __call__(self, data: EventsLike, progress: Progress = silent, data_weight: EventsLike | None = None) -> Result:
        """The statistic of these data, with its p-value."""
        checked = self._checked(data, data_weight)
        return self.at_given(checked).on(checked, progress)

    def statistic(self, data: EventsLike, data_weight: EventsLike | None = None) -> float:
        """The statistic alone. Only that of the computed calibration needs its toys."""
        checked = self._checked(data, data_weight)
        test = self.at_given(checked)
        return test.on(checked, silent).statistic if self.settings.computed else test._observe(checked).t

    def bias(self, train: EventsLike, train_weight: EventsLike | None = None) -> Bias:
        """Whether the model's own training events show a bias in it, and from what N_test on it matters."""
        training = self.model.training_sample
        events = training.aligned(as_sample(train, "the training sample", train_weight, "train_weight")).counted()
        if training.weighted and not events.weight_variance:
            raise InputError("the model was fitted to weighted events; give their weights as train_weight")
        return self.training_bias(events.to(self.model.device))

    def simulate(
        self, n_test: int, *, shard: int = 0, n_shards: int = 1, progress: Progress = silent
    ) -> NullDistribution:
        """The null distribution for data sets of `n_test` events: `n_toys` toys, by default the most that a test makes.

        Separate jobs can each make one of `n_shards` shards, which merge into the toys of a single run.
        """
        if self.model.given_spectrum:
            raise InputError("the toys of a conditional model depend on the data's given values; test those data")
        n_shards = whole_number("n_shards", n_shards, most=self.options.most_toys)
        shard = whole_number("shard", shard, least=0, most=n_shards - 1)
        n_test = whole_number("n_test", n_test, 2, MAX_EVENTS)
        stream = self._stream_for(Sample(torch.empty(n_test, 0)))  # of unweighted data, only the number matters
        return stream.take(stream.keys[shard::n_shards], progress)

    def _checked(self, data: EventsLike, weights: EventsLike | None) -> Sample:
        if weights is not None and isinstance(self.model, AtFixedPoints):
            raise InputError("data at fixed points cannot be weighted")
        events, weights = Sample(self.model.events_to_test(data)), by_row(weights, data, "data_weight")
        return as_sample(events, "the data", weights, "data_weight").counted()


def goodness_of_fit(
    model: NullModel | Any,
    data: EventsLike,
    *,
    fit: bool = False,
    known_params: Mapping[str, Any] | None = None,
    data_weight: EventsLike | None = None,
    systematics: Mapping[str, Systematic] | None = None,
    expected: Expected | None = None,
    calibration: str | None = None,
    kernels: Kernels | None = None,
    lambda_max: float | None = None,
    scan: bool | None = None,
    reference_size: int | None = None,
    n_toys: int | None = None,
    max_toys: int | None = None,
    null: NullDistribution | None = None,
    checkpoint: Location | None = None,
    seed: int = 0,
    n_jobs: int = -1,
) -> Result:
    """Do the data agree with the fitted model, within the fit's uncertainty? `GoodnessOfFit` explains the arguments.

    Args:
        fit: Fit the model to these very data, and refit it in every toy. It may then be a continuous family of SciPy,
            such as `scipy.stats.gamma`, or any `DensityModel`. `n_toys` is 999 for the first and 199 for the second.
        known_params: For that fit, the values of parameters that are fixed, by name.

    >>> import numpy as np, uqgof
    >>> train, data = np.random.default_rng(0).normal(size=(2, 5000))
    >>> model = uqgof.GaussianMixture(1).fit(train)
    >>> uqgof.goodness_of_fit(model, data + 0.2, calibration="asymptotic").pvalue < 0.001
    True
    """
    arguments = dict(locals())
    options = Options.among(arguments)
    if not isinstance(fit, bool):
        raise InputError(f"fit must be true or false, not {fit!r}")
    if fit:
        return _on_the_fitted_events(model, data, known_params or {}, options, arguments)
    if known_params:
        raise InputError("known_params needs fit=True")
    test = GoodnessOfFit(model.at(data) if isinstance(model, Predictor) else model, **vars(options))
    return test(data, data_weight=data_weight)


def _on_the_fitted_events(
    model: Any, data: EventsLike, known: Mapping[str, Any], options: Options, arguments: dict[str, Any]
) -> Result:
    from uqgof.engine.refitted.bootstrap import refitted_test  # late: scipy.stats is slow to import

    if getattr(model, "given_spectrum", None):
        raise InputError("fit=True does not take a conditional model; test it on other events than it was fitted to")
    if options.calibration not in (None, "bootstrap"):
        raise InputError(f"fit=True refits every toy, so its calibration is the bootstrap, not {options.calibration}")
    if others := [name for name, value in arguments.items() if value is not None and name not in FOR_A_FIT]:
        raise InputError(f"{others[0]} needs a model that was fitted to other events; leave it out with fit=True")
    return refitted_test(model, as_sample(data, "the data"), known, options)
