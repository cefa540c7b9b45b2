"""The test: a statistic, its calibration and the p-value."""

import copy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from uqgof.data.events import EventsLike, by_row
from uqgof.data.weights import Sample
from uqgof.engine.bias import Bias, bias_of
from uqgof.engine.calibrations import CALIBRATIONS, Experiment, capacity_for
from uqgof.engine.null_distribution import NullDistribution
from uqgof.engine.options import MAX_EVENTS, Options
from uqgof.engine.result import Result
from uqgof.engine.statistic import Evaluation, Statistic
from uqgof.engine.tails import asymptotic_tail, toy_tail
from uqgof.engine.toys import ToyStream
from uqgof.engine.workers import Progress, silent
from uqgof.errors import InputError, whole_number
from uqgof.null_model import NullModel
from uqgof.storage.digests import digest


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
        systematics: A `Systematic` for each name, profiled together with the fit's uncertainty.
        expected: The number of events that the data should hold, or (number, error). None: only the shape counts.
    """

    def __init__(self, model: NullModel, **options: Any) -> None:
        self.options = Options.checked(options)
        if not isinstance(model, NullModel):
            raise InputError(f"the model must be a fitted uqgof.DensityModel, not {type(model).__name__}")
        self.model = copy.deepcopy(model.at(None))  # what is built here must not go stale if the user fits hers again
        self.calibration = self.options.calibration or model.default_calibration
        self.settings = self.options.settings(model, self.calibration)
        self._built: dict[int, Statistic] = {}
        self._streams: dict[str, ToyStream] = {}

    def statistic(self, data: EventsLike, data_weight: EventsLike | None = None) -> float:
        """t alone, with no calibration."""
        return self._observe(self._sample(data, data_weight)).t

    def bias(self, train: EventsLike) -> Bias:
        """Whether the model's own training events show a bias in it, and from what N_test on it matters."""
        events = self.model.training_sample.align(train, "the training sample").to(self.model.device)
        if self.model.training_sample.weighted:
            raise InputError("the bias of a fit to weighted events cannot be told from its noise here")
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
        n_test = whole_number("n_test", n_test, 2, MAX_EVENTS)
        stream = self._stream_for(Sample(torch.empty(n_test, 0)))  # of unweighted data, only the number matters
        return stream.take(stream.first(n_toys)[shard::n_shards], progress)

    def __call__(self, data: EventsLike, progress: Progress = silent, data_weight: EventsLike | None = None) -> Result:
        return self.on(self._sample(data, data_weight), progress)

    def on(self, sample: Sample, progress: Progress) -> Result:
        """The test of data that are already checked."""
        nuisances = self.settings.nuisances
        n, n_toys, null = round(sample.effective_size), self.options.n_toys, self._given(sample)
        observed, constraints = self._observe(sample), self._statistic_for(n).constraints(n).tolist()
        if CALIBRATIONS[self.calibration].toy is None:
            tail = asymptotic_tail(self._chi2_weights(sample), observed.t, self.options.seed)
        else:
            stream = self._stream_for(sample)
            null = stream.take(stream.first(self.options.most_toys), progress, None if n_toys else observed.t)
            tail = toy_tail(null, observed.t, sequential=n_toys is None)
        fitted = zip(nuisances.responses.items(), observed.pulls.tolist(), constraints, strict=True)
        return Result(
            statistic=observed.t,
            **tail._asdict(),
            calibration=self.calibration,
            n_train=self.model.training_sample.size,
            n_test=len(sample.events),
            n_toys=len(null),
            n_failed_toys=len(null.errors),
            first_toy_error=next(iter(null.errors), None),
            n_unconverged_toys=sum(toy.error is None and not toy.converged for toy in null.toys.values()),
            n_directions=observed.n_directions,
            n_strays=observed.n_strays,
            n_at_box=observed.n_at_box,
            parts=observed.parts,
            systematics={
                name: {"pull": pull, "constraint": constraint, "resolved": response.is_resolved}
                for (name, response), pull, constraint in fitted
            },
            rate_significance=nuisances.rate_significance(sample) if nuisances.rate else None,
            n_effective_train=self.model.training_sample.effective_size,
            n_effective_test=sample.effective_size,
            fit_converged=bool(self.model.converged),
            solver_converged=observed.converged,
            seed=self.options.seed,
            settings=self._described() | {"n_toys": n_toys, "max_toys": self.options.max_toys},
            null=null,
        )

    def _sample(self, data: EventsLike, weights: EventsLike | None) -> Sample:
        if weights is not None and not self.model.has_independent_events:
            raise InputError("data at fixed points cannot be weighted")
        return Sample.of(self.model.events_to_test(data), by_row(weights, data, "data_weight"), "data_weight")

    def _observe(self, data: Sample) -> Evaluation:
        return self._statistic_for(round(data.effective_size))(data, self.settings.nuisances.rate_significance(data))

    def _chi2_weights(self, data: Sample) -> NDArray[np.float64]:
        nuisances, n = self.settings.nuisances, len(data.events)
        if data.law or n * sum(each.noise for each in nuisances.responses.values()) > 1:
            raise InputError("weighted data, and systematics from samples this noisy, need a calibration with toys")
        weights = self._statistic_for(n).chi2_weights(n).cpu().numpy()
        return np.append(weights, 1.0) if nuisances.rate else weights

    def _statistic_for(self, n_test: int) -> Statistic:
        capacity = capacity_for(n_test)
        if capacity not in self._built:  # only one is kept: they are large
            self._built = {capacity: Statistic(self.model, self.settings, capacity, self.options.seed)}
        return self._built[capacity]

    def _stream_for(self, data: Sample) -> ToyStream:
        if (make := CALIBRATIONS[self.calibration].toy) is None:
            raise InputError(f"the {self.calibration} calibration has no toys; choose another")
        given, n = self._given(data), round(data.effective_size)
        if (key := digest(given.conditions)) not in self._streams:
            experiment = Experiment(self.model, self.settings, (n,), self.options.seed, data.law, data.total / n)
            if len(given) < self.options.most_toys:
                self._built.clear()  # the toys need the memory, and to build it again costs less than one of them
            self._streams[key] = ToyStream(make, experiment, given, self.options)
        return self._streams[key]

    def _given(self, data: Sample) -> NullDistribution:
        """The user's toys, if they suit this test; without any, an empty distribution."""
        described, nuisances = self._described(), self.settings.nuisances
        kernels = {f"kernels.{name}": value for name, value in described.pop("kernels").items()}
        conditions = {"model": self.model.digest(), "n_test": len(data.events), **described, **kernels}
        if nuisances:
            conditions["nuisances"] = nuisances.digest()
        if data.law or (nuisances.rate and data.unit != 1):
            conditions["data_weight"] = digest(data.law, data.unit)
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
            **({"expected": list(self.options.expected)} if self.options.expected else {}),
        }


def goodness_of_fit(
    model: NullModel, data: EventsLike, *, data_weight: EventsLike | None = None, **options: Any
) -> Result:
    """Do the data agree with the fitted model, within the fit's uncertainty? The options are `GoodnessOfFit`'s.

    >>> import numpy as np, uqgof
    >>> train, data = np.random.default_rng(0).normal(size=(2, 5000))
    >>> model = uqgof.GaussianMixture(1).fit(train)
    >>> uqgof.goodness_of_fit(model, data + 0.2, calibration="asymptotic").pvalue < 0.001
    True
    """
    test = GoodnessOfFit(model.at(data) if isinstance(model, NullModel) else model, **options)
    return test(data, data_weight=data_weight)
