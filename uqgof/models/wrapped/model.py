"""`wrap`: a density that another library has trained, as a model for the test."""

import copy
import math
import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, NoReturn, Self

import torch
from torch import Tensor

from uqgof.data.events import EventsLike, as_numbers
from uqgof.data.sample import Given, Sample, as_sample
from uqgof.data.spectrum import Spectrum
from uqgof.data.training import TrainingSample
from uqgof.density import DensityModel
from uqgof.engine.calibrations import COMPUTED
from uqgof.errors import InputError, whole_number
from uqgof.models.generated.empirical import EmpiricalDistribution
from uqgof.models.generated.worth import MOST_EVENTS
from uqgof.models.wrapped import conditional, from_scipy, from_sklearn, from_torch
from uqgof.models.wrapped.adapter import Adapter, blamed_on
from uqgof.null_model import NullModel, Reference, thinned
from uqgof.numerics.seeds import derive_seed, seeded
from uqgof.storage.digests import digest

PROBE_EVENTS = 4096
OVERSAMPLING = 4  # of a reference set without scores, which need no far tails. A network's events are slow to draw.
EVENTS_PER_PARAMETER = 10  # with fewer, a fit's error is not of first order
EDGE_EVENTS = 6
MOST_REFITTED = 10**6  # training events
LARGEST_EXCESS = 0.5  # assumed without refits. A regular fit has one of order P² / N, and a mixture on jets 0.3.


def wrap(
    trained: Any,
    train: EventsLike | int,
    *,
    sample_weight: EventsLike | None = None,
    given: Given | None = None,
    known_params: Collection[str] = (),
    allowance: Literal["auto", "ceiling"] = "auto",
    device: str | torch.device = "auto",
) -> "WrappedModel":
    """A model for `validate` and `goodness_of_fit`, from a copy of a density that is trained already.

    Args:
        trained: A torch distribution, a zuko or nflows flow, a scikit-learn mixture or kernel density, a SciPy
            distribution, or anything with `log_prob(events)` and `sample(n)`.
        train: The events that it was trained on, in the units and the order of its columns; or their number.
        sample_weight: Their weights in that training.
        given: The columns of `train` that are its context, in that order. It must then be a zuko or nflows flow, or
            a module or function that takes the context and returns a torch distribution.
        known_params: The names of a SciPy distribution's parameters that were fixed in its fit.
        allowance: "auto" profiles the parameters through their scores where they are few. "ceiling" always allows
            the model the statistical error of its training sample.

    >>> import scipy.stats, uqgof
    >>> train = scipy.stats.gamma(3).rvs(2000, random_state=0)
    >>> model = wrap(scipy.stats.gamma(*scipy.stats.gamma.fit(train, floc=0)), train, known_params=["loc"])
    >>> model.allowance, model.n_parameters
    ('scores', 2)
    """
    if allowance not in ("auto", "ceiling"):
        raise InputError(f"allowance must be 'auto' or 'ceiling', not {allowance!r}")
    is_count = isinstance(train, Real | str | None)
    if is_count and given is not None:
        raise InputError("given= needs the training events, and not only their number")
    if is_count and sample_weight is not None:
        raise InputError("sample_weight needs the training events; with a count, give their effective number")
    events = None if is_count else as_sample(train, "the training sample", sample_weight).with_given(given)
    training = TrainingSample.of(events.counted()) if events and events.given else None
    adapter = _adapter_for(trained, training)
    if known_params:
        if not isinstance(adapter, from_scipy.Frozen):
            raise InputError(f"known_params is for SciPy's frozen distributions of one column, not {adapter.name}")
        adapter.fix([known_params] if isinstance(known_params, str) else known_params)
    if isinstance(adapter, from_scipy.Frozen) and events:
        adapter.take_range_from(events.values)
    probe = _shuffled_sample(adapter, PROBE_EVENTS, derive_seed(0, "probe"))
    if torch.equal(*(_shuffled_sample(adapter, 256, seed).sort(0).values for seed in (0, 1))):
        raise InputError(f"{adapter.name} gives the same events each time; let it draw from the global generators")
    if events is None:
        size = whole_number("train, unless it is the training events,", train, 2, MOST_EVENTS)
        training = replace(CountedTraining.of(Sample(probe.cpu(), adapter.columns)), size=size)
    elif training is None:
        training = TrainingSample.of(_in_its_columns(adapter, probe.shape[1], events.counted()))
    return WrappedModel(adapter, training, probe, allowance == "auto", device)


def _adapter_for(trained: Any, conditioned: TrainingSample | None) -> Adapter:
    name = type(trained).__name__
    if isinstance(trained, NullModel):
        raise InputError(f"a {name} is one of uqgof's own models; test it as it is")
    if isinstance(trained, str | os.PathLike):
        raise InputError("wrap takes the trained object and opens no file; load it with its own library first")
    if conditioned:
        return conditional.adapter_for(trained, conditioned)
    for library in () if isinstance(trained, type) else (from_sklearn, from_scipy, from_torch):
        with blamed_on(name, "be wrapped"):
            if adapter := library.adapter_for(trained):
                return adapter
    raise InputError(
        f"cannot wrap a {name}: it needs the methods log_prob(events) and sample(n), or SciPy's logpdf and rvs; "
        "if it can only be sampled, give its events to uqgof.GeneratedSample"
    )


def _shuffled_sample(adapter: Adapter, n: int, seed: int) -> Tensor:
    role = f"a sample of {adapter.name}"
    with blamed_on(adapter.name, "draw a sample"):
        events = as_numbers(adapter.sample(n, seed), role).reshape(n, -1)
    order = torch.randperm(n, generator=torch.Generator().manual_seed(derive_seed(seed, "order")), device="cpu")
    return as_sample(events[order.to(events.device)], role).values


@dataclass(frozen=True)
class CountedTraining(TrainingSample):
    """A training sample of which only the size is known. Its scales are taken from the model's own events."""

    def matches(self, events: EventsLike) -> bool:
        return len(self.align(events, "the training sample")) == self.size


def _in_its_columns(adapter: Adapter, dimension: int, train: Sample) -> Sample:
    if train.values.shape[1] != dimension:
        raise InputError(f"{adapter.name} has {dimension} column(s), but train has {train.values.shape[1]}")
    if not adapter.columns:
        return train
    if train.columns and set(train.columns) != set(adapter.columns):
        raise InputError(f"{adapter.name} has the columns {[*adapter.columns]}, but train has {[*train.columns]}")
    return replace(train, values=train.in_order(adapter.columns, dimension), columns=adapter.columns)


class WrappedModel(DensityModel):
    """What `wrap` returns. Its `allowance` is "scores" or "ceiling"."""

    default_calibration = COMPUTED

    def __init__(
        self, adapter: Adapter, training: TrainingSample, probe: Tensor, may_profile: bool, device: str | torch.device
    ) -> None:
        super().__init__(device=device)
        self._passed, self._adapter, self._training_sample = ((), {}), adapter, training
        self.given_spectrum = Spectrum(training) if training.given else None
        self.converged, self._probe = adapter.converged, probe.cpu()
        self._kept: list[int] = []  # of the adapter's scores
        self.eval()
        if adapter.is_kernel_density:
            with seeded(0, self._probe.device):
                self._typical = EmpiricalDistribution(self._probe, training)
        elif not (levels := self._log_prob(probe)).isfinite().double().mean() > 0.99:
            raise InputError(f"the log-density of {adapter.name} is not finite on its own sample")
        else:
            self._usual_level = float(levels.median())
        most = min(adapter.most_parameters, training.effective_size / EVENTS_PER_PARAMETER)
        self._kept, self._mean_scores = self._informative_scores(may_profile and 0 < adapter.n_parameters <= most)
        if self.n_parameters:
            self.assumed_excess = LARGEST_EXCESS * min(1, self.n_parameters**2 / training.effective_size)

    def _informative_scores(self, is_profiled: bool) -> tuple[list[int], Tensor]:
        """Which to keep, and their means. Less its mean, a score is that of a density that stays normalised."""
        count = self._adapter.n_parameters * is_profiled
        if not count or self._adapter.has_exact_scores:
            return [*range(count)], self._probe.new_zeros(count)
        try:
            scores = self._adapter.scores(self._probe)
        except RuntimeError:  # as for an operation without a second derivative
            return self._informative_scores(False)
        kept = (scores.std(0) > 1e-6 * scores.mean(0).abs()).nonzero()[:, 0].tolist()
        return kept, scores.mean(0)[kept]

    # The facts of the fit

    @property
    def allowance(self) -> str:
        return "scores" if self.n_parameters else "ceiling"

    @property
    def n_parameters(self) -> int:
        return len(self._kept)

    @property
    def is_approximation(self) -> bool:
        return self._adapter.can_refit or not self.n_parameters

    @property
    def label(self) -> str:
        return f"wrapped {self._adapter.name}"

    def __repr__(self) -> str:
        return f"<{self.label}, trained on {self.n_train:,}; allowance: {self.allowance}>"

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"wrapped": self._adapter.name, "allowance": self.allowance}

    def digest(self) -> str:
        training = self.training_sample
        conditions = [self.given_spectrum.values] if self.given_spectrum else []
        return digest(self.label, self._probe, self._kept, training.effective_size, training.fingerprint, *conditions)

    # The density

    def _log_prob(self, events: Tensor) -> Tensor:
        with blamed_on(self._adapter.name, "give its log-density"):
            logs = self._adapter.log_prob(events).to(events)
        return logs.masked_fill(logs.isnan(), -math.inf)

    def _sample(self, n: int) -> Tensor:
        return _shuffled_sample(self._adapter, n, int(torch.randint(2**32, (), device="cpu")))

    def _sample_given(self, given: Tensor) -> Tensor:
        with blamed_on(self._adapter.name, "draw a sample"):
            return self._adapter.sample_given(given, int(torch.randint(2**32, (), device="cpu")))

    def _scores(self, events: Tensor) -> Tensor:
        if not self.n_parameters:
            return events[:, :0]
        return self._adapter.scores(events).to(events)[:, self._kept] - self._mean_scores.to(events)

    def _summed_scores(self, events: Tensor) -> Tensor:
        return self._scores(events).sum(0)

    def parameter_units(self) -> Tensor | None:
        return self._anchor.new_ones(self.n_parameters).double() if self._adapter.has_exact_scores else None

    def reference(self, n: int, seed: int) -> Reference:
        if self.n_parameters:
            return super().reference(n, seed)
        events = self.sample(OVERSAMPLING * n, seed)
        return thinned(events, self.plausibility(events), n)

    def kernel_means(self, centers: Tensor, widths: Tensor) -> Tensor | None:
        return self._adapter.kernel_means(centers, widths)

    def plausibility(self, events: Tensor) -> Tensor:
        if self._adapter.is_kernel_density:  # its density is slow, and has holes between its training events
            return -self._typical.remoteness(events.cpu()).to(events)
        levels = self.log_prob(events)
        if (is_outside := levels == -math.inf).any():  # an edge that was fitted lies a few events inside the true one
            inward = min(EDGE_EVENTS / self.training_sample.effective_size, 0.5)
            levels[is_outside] = self.log_prob(events[is_outside].lerp(self.training_sample.center.to(events), inward))
        # Beyond its support a formula can go on rising, as that of an exponential does.
        if self.given_spectrum:  # the probe tells nothing of other given values, and torch knows its supports
            return levels
        low, high = self._probe.to(events).aminmax(dim=0)
        is_remote = ((2 * events - low - high).abs() > 1.5 * (high - low)).any(1)
        return levels.masked_fill(is_remote & (levels > self._usual_level), -math.inf)

    # What it can do only in part, or not at all

    @property
    def can_refit(self) -> bool:
        is_plain = not self.training_sample.weighted and self.n_train <= MOST_REFITTED
        return self._adapter.can_refit and self.n_parameters > 0 and is_plain

    def cold_refit(self, seed: int) -> Self:
        self.check_calibration("bootstrap")
        refit, events = copy.copy(self), self.sample(self.n_train, derive_seed(seed, "train"))
        refit._adapter = self._adapter.refitted(events, derive_seed(seed, "refit"))
        refit.converged = refit._adapter.converged
        return refit

    def check_calibration(self, calibration: str) -> None:
        lacks = {
            "bootstrap": not self.can_refit and "refits",
            "gaussian": "parameters that can be moved",
            "asymptotic": not self.n_parameters and "scores",
            "point": not self._adapter.can_be_sent and "copies for its workers",
        }
        if lacking := lacks.get(calibration):
            raise InputError(
                f"the {calibration} calibration needs {lacking}, which this {self.label} does not offer; "
                "leave calibration out, or use 'computed'"
            )

    def _refuse_fit(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(f"a {self.label} cannot be fitted again; train it with its own library, and wrap it anew")

    fit = refit = shifted = _refuse_fit

    def _fit(self, events: Tensor) -> None:
        self._refuse_fit()

    def check_savable(self) -> None:
        raise InputError(f"a {self.label} is saved by its own library")
