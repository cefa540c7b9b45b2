"""The model test: a statistic, its calibration and the p-value."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqgof.data.sample import Sample
from uqgof.engine.bias import Bias, bias_of
from uqgof.engine.calibrations import CALIBRATIONS, Experiment, can_refit, capacity_for, gets_the_ceiling
from uqgof.engine.computed.allowance import Allowance, RefitToy, refits_needed
from uqgof.engine.computed.statistic import ComputedStatistic, Outcome
from uqgof.engine.nuisances import Nuisances
from uqgof.engine.null_distribution import NullDistribution
from uqgof.engine.options import Options
from uqgof.engine.result import Result
from uqgof.engine.statistic import Evaluation, Statistic
from uqgof.engine.tails import asymptotic_tail, toy_tail
from uqgof.engine.toys import ToyStream
from uqgof.engine.workers import Progress
from uqgof.errors import InputError
from uqgof.null_model import NullModel
from uqgof.numerics.devices import threads_by_block
from uqgof.storage.digests import digest


class ModelTest:
    """For checked samples, in the model's columns and on its device."""

    def __init__(self, model: NullModel, options: Options, nuisances: Nuisances, train: Sample | None = None) -> None:
        self._train = train
        self.model = copy.deepcopy(model)  # what is built here must not go stale if the user fits hers again
        self.options, self.calibration = options, options.calibration_for(model)
        self.settings = options.settings(model, nuisances)
        if self.settings.computed and can_refit(model):
            self.options = replace(options, n_toys=options.n_toys or min(refits_needed(model), options.most_toys))
        self._last_computed: ComputedStatistic | None = None
        self._built: dict[int, Statistic] = {}
        self._streams: dict[str, ToyStream] = {}

    def at_given(self, data: Sample) -> "ModelTest":
        """A conditional model needs a test of its own for each data set."""
        if not self.model.given_spectrum:
            return self
        return ModelTest(self.model.at_given(data), self.options, self.settings.nuisances, self._train)

    @threads_by_block()
    def on(self, data: Sample, progress: Progress) -> Result:
        options, nuisances = self.options, self.settings.nuisances
        run = self._computed if self.settings.computed else self._counted
        (observed, constraints, tail), null = run(data, progress)
        fitted = zip(nuisances.responses.items(), observed.pulls.tolist(), constraints.tolist(), strict=True)
        return Result(
            statistic=observed.t,
            **tail._asdict(),
            calibration=self.calibration,
            allowance=self._allowance_name,
            n_train=self.model.training_sample.size,
            n_test=len(data),
            **Result.facts_of(null),
            n_directions=observed.n_directions,
            n_strays=observed.n_strays,
            n_at_box=observed.n_at_box,
            parts=observed.parts,
            systematics={
                name: {"pull": pull, "constraint": constraint, "resolved": response.is_resolved}
                for (name, response), pull, constraint in fitted
            },
            rate_significance=nuisances.rate_significance(data) if nuisances.rate else None,
            n_effective_train=self.model.training_sample.effective_size,
            n_effective_test=data.effective_size,
            fit_converged=bool(self.model.converged),
            solver_converged=observed.converged,
            seed=options.seed,
            settings=self._described() | {"n_toys": options.n_toys, "max_toys": options.max_toys},
            null=null,
        )

    @threads_by_block()
    def training_bias(self, train: Sample, result: Result | None = None) -> Bias:
        """With the allowance of a computed `result`; else with the fit's uncertainty at first order."""
        test = self.at_given(train)
        if result and self.settings.computed:
            return bias_of(test._computed_for(round(result.n_effective_test)), train, self._allowance(result.null))
        return bias_of(test._computed_for(round(train.effective_size)), train, Allowance())

    def _computed(self, data: Sample, progress: Progress) -> tuple[Outcome, NullDistribution]:
        null = self._given_toys(data)
        if can_refit(self.model):
            stream = self._stream_for(data)
            null = stream.take(stream.keys, progress)
        return self._computed_for(round(data.effective_size))(data, self._allowance(null), self._train), null

    def _allowance(self, null: NullDistribution) -> Allowance:
        return Allowance.of([*null.toys.values()], self.model.assumed_excess)

    @property
    def _allowance_name(self) -> str:
        if not self.settings.profiled:
            return "none"
        is_assumed = self.settings.computed and gets_the_ceiling(self.model)
        return "ceiling" if is_assumed or not self.model.n_parameters else "scores"

    def _computed_for(self, n_test: int) -> ComputedStatistic:
        if self._last_computed is None or not self._last_computed.prediction.serves(n_test):
            self._last_computed = ComputedStatistic(self.model, self.settings, n_test, self.options.seed)
        return self._last_computed

    def _counted(self, data: Sample, progress: Progress) -> tuple[Outcome, NullDistribution]:
        """The SIGMA paper's statistic, among toys or in its asymptotic distribution."""
        options, n = self.options, round(data.effective_size)
        null, observed = self._given_toys(data), self._observe(data)
        constraints = self.statistic_for(n).constraints(n)
        if CALIBRATIONS[self.calibration].toy is None:
            tail = asymptotic_tail(self._chi2_weights(data), observed.t, options.seed)
        else:
            stream, sequential = self._stream_for(data), options.n_toys is None
            null = stream.take(stream.keys, progress, observed.t if sequential else None)
            tail = toy_tail(null, observed.t, sequential)
        return Outcome(observed, constraints, tail), null

    def statistic_for(self, n_test: int) -> Statistic:
        capacity = capacity_for(n_test)
        if capacity not in self._built:  # only one is kept: they are large
            self._built = {capacity: Statistic(self.model, self.settings, capacity, self.options.seed)}
        return self._built[capacity]

    @threads_by_block()
    def _observe(self, data: Sample) -> Evaluation:
        return self.statistic_for(round(data.effective_size))([data], self.settings.nuisances.rate_significance(data))

    def _chi2_weights(self, data: Sample) -> NDArray[np.float64]:
        nuisances, n = self.settings.nuisances, len(data)
        if data.weight_variance or n * sum(each.noise for each in nuisances.responses.values()) > 1:
            raise InputError("weighted data, and systematics from samples this noisy, need a calibration with toys")
        weights = self.statistic_for(n).chi2_weights(n)
        return np.append(weights, 1.0) if nuisances.rate else weights

    def _stream_for(self, data: Sample) -> ToyStream:
        make, n = CALIBRATIONS[self.calibration].toy, round(data.effective_size)
        if self.settings.computed and can_refit(self.model):
            make = RefitToy.of(self._computed_for(n).prediction)
        if make is None:
            advice = "test without them, or choose one that counts toys, such as gaussian"
            raise InputError(f"the {self.calibration} calibration needs no toys for this model; {advice}")
        given = self._given_toys(data)
        if (key := digest(given.conditions)) not in self._streams:
            weighting = data.weight_variance, data.total / n
            experiment = Experiment(self.model, self.settings, (n,), self.options.seed, *weighting)
            if len(given) < self.options.most_toys:
                self._built.clear()  # the toys need the memory, and to build it again costs less than one of them
            self._streams[key] = ToyStream(make, experiment, given, self.options)
        return self._streams[key]

    def _given_toys(self, data: Sample) -> NullDistribution:
        """The user's toys, if they suit this test; without any, an empty distribution."""
        described, nuisances = self._described(), self.settings.nuisances
        kernels = {f"kernels.{name}": value for name, value in described.pop("kernels").items()}
        conditions = {"model": self.model.digest(), "n_test": len(data), **described, **kernels}
        saved, variance = self.options.null.conditions if self.options.null else {}, data.weight_variance
        if nuisances:
            conditions["nuisances"] = (
                nuisances.digest() if isinstance(saved.get("nuisances"), str) else nuisances.outline()
            )
        if isinstance(saved.get("data_weight"), str):  # as up to version 0.3
            conditions["data_weight"] = digest(variance, data.mean_weight)
        elif variance or (nuisances.rate and data.mean_weight != 1):
            conditions["data_weight"] = [data.mean_weight, *(variance.outline() if variance else ())]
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
