"""The test: a statistic, its calibration and the p-value."""

import copy
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri_exp
from torch import Tensor

from uqgof import fisher
from uqgof.data.events import EventsLike
from uqgof.engine import chi2
from uqgof.engine.calibrations import CALIBRATIONS, Experiment, Toy, capacity_for
from uqgof.engine.dictionary import kernel_widths
from uqgof.engine.options import Options
from uqgof.engine.result import Result
from uqgof.engine.settings import Settings
from uqgof.engine.statistic import Statistic
from uqgof.engine.toys import ENOUGH_EXCEEDANCES, Progress, ToyStream, exceeds
from uqgof.errors import InputError
from uqgof.null_model import NullModel
from uqgof.numerics.seeds import derive_seed

ASYMPTOTIC_DRAWS = 1000
SMALLEST_PVALUE = 1e-300


class GoodnessOfFit:
    """The test of one fitted model, to be called on any number of data sets. Those of one size share their toys.

    Args:
        calibration: "bootstrap", "gaussian", "asymptotic" or "point". None: the model's default.
        kernels: Where, and at what resolution, to look for a discrepancy.
        lambda_max: Profile only the directions with at most this variance, in the units of θ, as the paper does.
            None: a rule that does not depend on units.
        n_toys: How many pseudo-experiments. None: stop as soon as the answer is clear.
        reference_size: The events on which the model's expectations are taken. None: enough for its size.
        seed: Of the reference set and the toys; 0 by default.
        n_jobs: Worker processes; −1, the default, for all cores. The result does not depend on it.
    """

    def __init__(self, model: NullModel, **options: Any) -> None:
        given = Options.checked(options)
        if not isinstance(model, NullModel):
            raise InputError(f"the model must be a fitted uqgof.DensityModel, not {type(model).__name__}")
        self.model = copy.deepcopy(model)  # what is built here must not go stale if the user fits hers again
        self.calibration = given.calibration or model.default_calibration
        self.n_toys, self.seed, self.n_jobs = given.n_toys, given.seed, given.n_jobs
        self._toy, profiled, linear_only = CALIBRATIONS[self.calibration]
        # The widths are frozen here: a toy must not choose its own.
        kernels = replace(given.kernels, width=kernel_widths(given.kernels, model).tolist())
        self.settings = Settings(kernels, given.lambda_max, given.reference_size, profiled, linear_only)
        if profiled:
            fisher.check_uncertainty(model)
        self._built: dict[int, Statistic] = {}
        self._streams: dict[int, ToyStream] = {}

    def statistic(self, data: EventsLike) -> float:
        """t alone, with no calibration."""
        events = self._checked(data)
        return self._statistic_for(len(events))(events).t

    def __call__(self, data: EventsLike, progress: Progress = lambda done, most: None) -> Result:
        events = self._checked(data)
        n_test = len(events)
        observed = self._statistic_for(n_test)(events)
        if self._toy is None:
            toys = []
            weights = self._statistic_for(n_test).chi2_weights(n_test)
            tail = asymptotic_tail(weights.cpu().numpy(), observed.t, self.seed)
        else:
            if n_test not in self._streams:
                self._built.clear()  # the toys need the memory, and to build it again costs less than one of them
                experiment = Experiment(self.model, self.settings, n_test, self.seed)
                self._streams[n_test] = ToyStream(self._toy, experiment, self.n_jobs)
            toys = self._streams[n_test].take(observed.t, self.n_toys, progress)
            tail = toy_tail(toys, observed.t, sequential=self.n_toys is None)
        return Result(
            statistic=observed.t,
            **tail._asdict(),
            calibration=self.calibration,
            n_train=self.model.training_sample.size,
            n_test=n_test,
            n_toys=len(toys),
            n_failed_toys=sum(toy.error is not None for toy in toys),
            first_toy_error=next((toy.error for toy in toys if toy.error), None),
            n_unconverged_toys=sum(toy.error is None and not toy.converged for toy in toys),
            n_directions=observed.n_directions,
            n_strays=observed.n_strays,
            n_at_box=observed.n_at_box,
            fit_converged=bool(self.model.converged),
            solver_converged=observed.converged,
            seed=self.seed,
            settings=self._described(),
        )

    def _checked(self, data: EventsLike) -> Tensor:
        return self.model.training_sample.independent(data).to(self.model.device)

    def _statistic_for(self, n_test: int) -> Statistic:
        capacity = capacity_for(n_test)
        if capacity not in self._built:
            self._built = {capacity: Statistic(self.model, self.settings, capacity, self.seed)}  # one: they are large
        return self._built[capacity]

    def _described(self) -> dict[str, Any]:
        kernels = self.settings.kernels
        centers = None if kernels.centers is None else self.model.training_sample.align(kernels.centers).tolist()
        return {
            "calibration": self.calibration,
            "kernels": {**vars(kernels), "centers": centers},
            "lambda_max": self.settings.lambda_max,
            "n_toys": self.n_toys,
            "reference_size": self.settings.reference_size,
        }


def goodness_of_fit(model: NullModel, data: EventsLike, **options: Any) -> Result:
    """Do the data agree with the fitted model, within the fit's uncertainty? The options are `GoodnessOfFit`'s.

    >>> import numpy as np, uqgof
    >>> train, data = np.random.default_rng(0).normal(size=(2, 5000))
    >>> model = uqgof.GaussianMixture(1).fit(train)
    >>> uqgof.goodness_of_fit(model, data + 0.2, calibration="asymptotic").pvalue < 0.001
    True
    """
    return GoodnessOfFit(model, **options)(data)


class Tail(NamedTuple):
    pvalue: float
    pvalue_error: float
    significance: float
    null_distribution: NDArray[np.float64]


def toy_tail(toys: list[Toy], t: float, sequential: bool) -> Tail:
    errors = [toy.error for toy in toys if toy.error]
    if 2 * len(errors) > len(toys):
        raise InputError(f"{len(errors)} of {len(toys)} pseudo-experiments failed, the first with {errors[0]}")
    count, n = sum(exceeds(toy, t) for toy in toys), len(toys)
    p = count / n if sequential and count == ENOUGH_EXCEEDANCES else (count + 1) / (n + 1)
    short_of_one = min(p, n / (n + 1))
    error = math.sqrt(short_of_one * (1 - short_of_one) / n)
    return Tail(p, error, -float(ndtri_exp(math.log(short_of_one))), np.array([toy.t for toy in toys if not toy.error]))


def asymptotic_tail(weights: NDArray[np.float64], t: float, seed: int) -> Tail:
    log_p = chi2.log_tail(weights, t)
    rng = np.random.default_rng(derive_seed(seed, "asymptotic"))
    draws = rng.chisquare(1, (ASYMPTOTIC_DRAWS, len(weights))) @ weights
    return Tail(max(math.exp(log_p), SMALLEST_PVALUE), 0.0, -float(ndtri_exp(min(log_p, -1e-16))), draws)
