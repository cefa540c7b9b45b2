"""What an analysis knows beside its fit: systematic directions, and the number of events that it expects."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.data.systematic import Systematic, Variation
from uqgof.data.training import TrainingSample
from uqgof.engine.fixed_points import AtFixedPoints
from uqgof.engine.response import Response, go_the_same_way
from uqgof.errors import InputError, positive_number
from uqgof.null_model import NullModel, host_sample
from uqgof.numerics.seeds import derive_seed
from uqgof.storage.digests import digest

Expected: TypeAlias = float | tuple[float, float]  # a number of events, perhaps with its error

SIMULATED_EVENTS = 2**17  # that a transformation moves
MOST_EXPECTED = 1e15
LARGEST_RATE = 0.5  # a larger change of the log-yield is taken for a wrong normalisation


class Yield(NamedTuple):
    expected: float
    error: float

    @classmethod
    def checked(cls, given: object) -> Self:
        pair = list(given) if isinstance(given, tuple | list) else [given, 0]
        if len(pair) != 2:
            raise InputError(f"expected must be a number of events, or a pair (number, error), not {given!r}")
        error = 0.0 if pair[1] == 0 else positive_number("the error of the expected number", pair[1], MOST_EXPECTED)
        return cls(positive_number("the expected number of events", pair[0], MOST_EXPECTED), error)

    def significance(self, observed: ArrayLike, weight: float = 1.0) -> NDArray[np.float64]:
        """The signed root of the likelihood ratio for a Poisson count, whose mean has a Gaussian constraint.

        Weighted events count in units of `weight`, Σw² / Σw.

        >>> float(Yield(100, 0).significance(130).round(2))
        2.87
        """
        n, b, variance = np.asarray(observed) / weight, self.expected / weight, (self.error / weight) ** 2
        best = (b - variance + np.sqrt((b - variance) ** 2 + 4 * n * variance)) / 2
        best = best.clip(min=1e-300)
        deviance = 2 * (n * np.log(np.maximum(n, 1e-300) / best) + best - n) + (best - b) ** 2 / (variance or math.inf)
        return np.sign(n - b) * np.sqrt(deviance.clip(min=0))

    def simulated(self, n: int, weight: float, seed: int) -> NDArray[np.float64]:
        """The significances of n counts under the null."""
        rng = np.random.default_rng(seed)
        means = rng.normal(self.expected, self.error, n).clip(min=0)
        return self.significance(weight * rng.poisson(means / weight), weight)


@dataclass(frozen=True, eq=False)
class Nuisances:
    responses: dict[str, Response] = field(default_factory=dict)
    rate: Yield | None = None

    @classmethod
    def of(
        cls,
        systematics: Mapping[str, Systematic],
        expected: Yield | None,
        training: TrainingSample,
        train: Sample | None,
        nominal: Sample,
        device: torch.device,
    ) -> Self:
        """`nominal` are the events that a transformation moves.

        The responses are found on the host, so that a saved null distribution knows them again on any device.
        """
        _refuse_counting(expected, training)
        responses = {}
        for name, systematic, variation in _variations(systematics, training, train, nominal):
            up, down, span = variation
            yields = up.weights_or_ones.sum(), down.weights_or_ones.sum()
            rate = math.log(yields[0] / yields[1]) / span if systematic.changes_the_rate else 0.0
            if expected and rate and (abs(rate) > LARGEST_RATE or (span == 1 and train is None)):
                raise InputError(
                    f"the weights of systematic {name!r} must sum to the yield under it, on the scale of those of its "
                    "other side or of the training events"
                )
            responses[name] = Response.of(variation, rate, training, device)
        if expected:
            further = (expected.expected * each.rate for each in responses.values())
            expected = Yield(expected.expected, math.hypot(expected.error, *further))
        return cls(responses, expected)

    @classmethod
    def of_model(
        cls,
        model: NullModel,
        systematics: Mapping[str, Systematic],
        expected: Yield | None,
        train: Sample | None = None,
    ) -> Self:
        """A transformation then moves events of the model."""
        if (systematics or expected) and isinstance(model, AtFixedPoints):
            raise InputError("systematics and an expected number need independent events, not data at fixed points")
        _refuse_counting(expected, model.training_sample)
        if not systematics:
            return cls({}, expected)
        simulated = Sample(host_sample(model, SIMULATED_EVENTS, derive_seed(0, "systematics")))
        return cls.of(systematics, expected, model.training_sample, train, simulated, model.device)

    def __bool__(self) -> bool:
        return bool(self.responses or self.rate)

    def outline(self) -> list[float]:
        """A few numbers by which a saved null distribution knows them again."""
        shapes = (each for name in sorted(self.responses) for each in self.responses[name].outline())
        return [*(self.rate or ()), *shapes]

    def digest(self) -> str:
        """What stood in their place up to version 0.3. It changes with the last digit of any amplitude."""
        return digest({name: each.amplitudes for name, each in self.responses.items()}, self.rate)

    def directions(self, events: Tensor) -> Tensor:
        """Each systematic's g, shape (N, S)."""
        return torch.stack([each(events) for each in self.responses.values()], 1) if self.responses else events[:, :0]

    def drawn(self, events: Tensor, n: int, seed: int) -> Tensor:
        """The change of the log-density in n toys, shape (N, n)."""
        generator = torch.Generator().manual_seed(seed)
        return sum((each.drawn(events, n, generator) for each in self.responses.values()), events.new_zeros(1, n))

    def rate_significance(self, data: Sample) -> float:
        return float(self.rate.significance(data.total, data.total / data.effective_size)) if self.rate else 0.0


def _refuse_counting(expected: Yield | None, training: TrainingSample) -> None:
    if expected and training.given:
        raise InputError("a conditional test takes the number of events as it is; leave out expected or given")


def _variations(
    systematics: Mapping[str, Systematic], training: TrainingSample, train: Sample | None, nominal: Sample
) -> Iterator[tuple[str, Systematic, Variation]]:
    """Two sides that go the same way would cancel in their difference, so each becomes a systematic of its own."""
    for name, systematic in systematics.items():
        up, down, span = variation = systematic.variation(name, training, train, nominal)
        center = None if systematic.is_transformation or span == 1 else train and train.to("cpu")
        if center and go_the_same_way(up, down, center, training):
            yield f"{name} up", systematic, Variation(up, center, 1.0)
            yield f"{name} down", systematic, Variation(down, center, 1.0)
        else:
            yield name, systematic, variation
