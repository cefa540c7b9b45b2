"""The test: a statistic, its calibration and the p-value."""

import copy
from typing import Any

from uqgof.data.events import EventsLike
from uqgof.engine.bias import Bias, bias_of
from uqgof.engine.calibrations import CALIBRATIONS, Experiment, capacity_for
from uqgof.engine.null_distribution import NullDistribution
from uqgof.engine.options import MAX_EVENTS, Options
from uqgof.engine.result import Result
from uqgof.engine.statistic import Statistic
from uqgof.engine.tails import asymptotic_tail, toy_tail
from uqgof.engine.toys import ToyStream
from uqgof.engine.workers import Progress, silent
from uqgof.errors import InputError, whole_number
from uqgof.null_model import NullModel


class GoodnessOfFit:
    """The test of one fitted model, to be called on any number of data sets. Those of one size share their toys.

    Args:
        calibration: "bootstrap", "gaussian", "asymptotic" or "point". None: the model's default.
        kernels: Where, and at what resolution, to look for a discrepancy.
        lambda_max: Profile only the directions with at most this variance, in the units of θ, as the paper does.
            None: a rule that does not depend on units.
        n_toys: How many pseudo-experiments. None: stop as soon as the answer is clear.
        max_toys: Where that search ends if the answer stays "significant"; 199 by default.
        scan: Combine t with a search among narrower kernels, as `validate` does.
        reference_size: The events on which the model's expectations are taken. None: enough for its size.
        seed: Of the reference set and the toys; 0 by default.
        n_jobs: Worker processes; −1, the default, for all cores. The result does not depend on it.
        null: Toys made earlier for this model, these settings and this many events. They are all used, and
            more are made only if `n_toys` asks for more.
        checkpoint: A folder in which toys are recorded as they finish. The same call then resumes after a kill.
    """

    def __init__(self, model: NullModel, **options: Any) -> None:
        self.options = Options.checked(options)
        if not isinstance(model, NullModel):
            raise InputError(f"the model must be a fitted uqgof.DensityModel, not {type(model).__name__}")
        self.model = copy.deepcopy(model.at(None))  # what is built here must not go stale if the user fits hers again
        self.calibration = self.options.calibration or model.default_calibration
        self.settings = self.options.settings(model, self.calibration)
        self._built: dict[int, Statistic] = {}
        self._streams: dict[int, ToyStream] = {}

    def statistic(self, data: EventsLike) -> float:
        """t alone, with no calibration."""
        events = self.model.events_to_test(data)
        return self._statistic_for(len(events))(events).t

    def bias(self, train: EventsLike) -> Bias:
        """Whether the model's own training events show a bias in it, and from what N_test on it matters."""
        events = self.model.training_sample.align(train, "the training sample").to(self.model.device)
        return bias_of(self._statistic_for(len(events)), events)

    def simulate(
        self, n_test: int, *, shard: int = 0, n_shards: int = 1, progress: Progress = silent
    ) -> NullDistribution:
        """The null distribution for data sets of `n_test` events: `n_toys` toys, 199 by default.

        Separate jobs can each make one of `n_shards` shards, which merge into the toys of a single run.
        """
        n_toys = self.options.most_toys
        n_shards = whole_number("n_shards", n_shards, most=n_toys)
        shard = whole_number("shard", shard, least=0, most=n_shards - 1)
        stream = self._stream_for(whole_number("n_test", n_test, 2, MAX_EVENTS))
        return stream.take(stream.first(n_toys)[shard::n_shards], progress)

    def __call__(self, data: EventsLike, progress: Progress = silent) -> Result:
        events = self.model.events_to_test(data)
        n_test, n_toys, null = len(events), self.options.n_toys, self._given(len(events))
        observed = self._statistic_for(n_test)(events)
        if CALIBRATIONS[self.calibration].toy is None:
            weights = self._statistic_for(n_test).chi2_weights(n_test)
            tail = asymptotic_tail(weights.cpu().numpy(), observed.t, self.options.seed)
        else:
            stream = self._stream_for(n_test)
            null = stream.take(stream.first(self.options.most_toys), progress, None if n_toys else observed.t)
            tail = toy_tail(null, observed.t, sequential=n_toys is None)
        return Result(
            statistic=observed.t,
            **tail._asdict(),
            calibration=self.calibration,
            n_train=self.model.training_sample.size,
            n_test=n_test,
            n_toys=len(null),
            n_failed_toys=len(null.errors),
            first_toy_error=next(iter(null.errors), None),
            n_unconverged_toys=sum(toy.error is None and not toy.converged for toy in null.toys.values()),
            n_directions=observed.n_directions,
            n_strays=observed.n_strays,
            n_at_box=observed.n_at_box,
            parts=observed.parts,
            fit_converged=bool(self.model.converged),
            solver_converged=observed.converged,
            seed=self.options.seed,
            settings=self._described() | {"n_toys": n_toys},
            null=null,
        )

    def _statistic_for(self, n_test: int) -> Statistic:
        capacity = capacity_for(n_test)
        if capacity not in self._built:  # only one is kept: they are large
            self._built = {capacity: Statistic(self.model, self.settings, capacity, self.options.seed)}
        return self._built[capacity]

    def _stream_for(self, n_test: int) -> ToyStream:
        if (make := CALIBRATIONS[self.calibration].toy) is None:
            raise InputError(f"the {self.calibration} calibration has no toys; choose another")
        if n_test not in self._streams:
            given, experiment = self._given(n_test), Experiment(self.model, self.settings, (n_test,), self.options.seed)
            if len(given) < self.options.most_toys:
                self._built.clear()  # the toys need the memory, and to build it again costs less than one of them
            self._streams[n_test] = ToyStream(make, experiment, given, self.options)
        return self._streams[n_test]

    def _given(self, n_test: int) -> NullDistribution:
        """The user's toys, if they suit this test; without any, an empty distribution."""
        described = self._described()
        kernels = {f"kernels.{name}": value for name, value in described.pop("kernels").items()}
        conditions = {"model": self.model.digest(), "n_test": n_test, **described, **kernels}
        empty = NullDistribution(conditions, {})
        return empty.merge(self.options.null) if self.options.null else empty

    def _described(self) -> dict[str, Any]:
        kernels = self.settings.kernels
        centers = None if kernels.centers is None else self.model.training_sample.align(kernels.centers).tolist()
        return {
            "calibration": self.calibration,
            "kernels": {**vars(kernels), "centers": centers},
            "lambda_max": self.settings.lambda_max,
            "reference_size": self.settings.reference_size,
            **({"scan": True} if self.settings.scan else {}),
        }


def goodness_of_fit(model: NullModel, data: EventsLike, **options: Any) -> Result:
    """Do the data agree with the fitted model, within the fit's uncertainty? The options are `GoodnessOfFit`'s.

    >>> import numpy as np, uqgof
    >>> train, data = np.random.default_rng(0).normal(size=(2, 5000))
    >>> model = uqgof.GaussianMixture(1).fit(train)
    >>> uqgof.goodness_of_fit(model, data + 0.2, calibration="asymptotic").pvalue < 0.001
    True
    """
    return GoodnessOfFit(model.at(data) if isinstance(model, NullModel) else model, **options)(data)
