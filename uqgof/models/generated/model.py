"""`GeneratedSample`: is a generator as close to the data as its training set allows?"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from uqgof.data.events import Columns, EventsLike
from uqgof.data.sample import Sample, as_sample
from uqgof.data.systematic import Systematic
from uqgof.data.training import TrainingSample
from uqgof.engine.goodness_of_fit import goodness_of_fit
from uqgof.engine.kernels import Kernels
from uqgof.engine.nuisances import Expected
from uqgof.engine.options import Options
from uqgof.engine.result import Result
from uqgof.errors import InputError, positive_number, sample_size, whole_number
from uqgof.models.generated.empirical import EmpiricalDistribution
from uqgof.models.generated.smoothed import SmoothedSample
from uqgof.models.generated.worth import LEAST_EVENTS, MOST_EVENTS, Worth, find_worth
from uqgof.null_model import NullModel, Reference
from uqgof.numerics.devices import choose_device
from uqgof.numerics.seeds import derive_seed, seeded
from uqgof.storage.checkpoint import Location
from uqgof.storage.digests import digest
from uqgof.storage.model_file import ModelFile

WORTH_TOYS = 30
LEAST_TOYS = 5


@dataclass(frozen=True)
class UnseenTraining(TrainingSample):
    """A training sample of which only the size is known. All else is taken from the generated events."""

    role = "the generated sample"

    def matches(self, events: EventsLike) -> bool:
        self.align(events, "the training sample")
        return True


class GeneratedSample(NullModel):
    """Any generator, known only by its output.

    The hypothesis is that it is as close to the truth as its training events are. The mean of any kernel k over the
    generated events is then off by a variance of Var(k) (1 / n_train + 1 / n_generated).

    Args:
        events: Independent draws from the generator.
        n_train: How many real events it was trained on.

    >>> import uqgof
    >>> model = GeneratedSample(uqgof.datasets.toy2d(6000, seed=0), n_train=3000)
    >>> model.n_generated, model.mean_sample_size
    (6000, 2000.0)
    """

    is_fitted = True
    follows_its_sample = True

    def __init__(self, events: EventsLike, n_train: int, *, device: str | torch.device = "auto") -> None:
        n_train = whole_number("n_train", n_train, LEAST_EVENTS, MOST_EVENTS)
        given = as_sample(events, UnseenTraining.role)
        values = given.values.to(choose_device(device), copy=True)
        if len(values) < LEAST_EVENTS:
            raise InputError(f"a generated sample needs at least {LEAST_EVENTS} events, not {len(values)}")
        summary = UnseenTraining.of(replace(given, values=values, weights=None))
        self._training_sample = replace(summary, size=n_train)
        self.n_train, self.n_generated = n_train, len(values)
        self._n_dropped = getattr(events, "attrs", {}).get("dropped_rows", 0)  # by `read_events`
        self.mean_sample_size = n_train * len(values) / (n_train + len(values))
        with seeded(0, values.device):
            self._empirical = EmpiricalDistribution(values, summary)
            self._truth = SmoothedSample(self._empirical, n_train)

    @property
    def training_sample(self) -> TrainingSample:
        return self._training_sample

    @property
    def columns(self) -> Columns:
        return self.training_sample.columns

    @property
    def events(self) -> Sample:
        return self.training_sample.labelled(self._empirical.values)

    @property
    def device(self) -> torch.device:
        return self._empirical.values.device

    @property
    def label(self) -> str:
        dropped = f", {self._n_dropped:,} invalid ones dropped" if self._n_dropped else ""
        return f"GeneratedSample({self.n_generated:,} events{dropped})"

    def __repr__(self) -> str:
        return f"<{self.label}, trained on {self.n_train:,}>"

    def describe(self) -> dict[str, Any]:
        """The facts of the sample, for a result file."""
        facts = {name: getattr(self, name) for name in ("columns", "n_train", "n_generated", "n_parameters")}
        facts |= {"converged": True, "dropped_rows": self._n_dropped}
        return {"class": type(self).__name__, "arguments": {"n_train": self.n_train}, **facts}

    def digest(self) -> str:
        return digest(type(self).__name__, self.n_train, self._empirical.values)

    def with_n_train(self, n_train: int) -> Self:
        """The same events under another claim."""
        return type(self)(self.events, n_train, device=self.device)

    def worth(
        self,
        data: EventsLike,
        alpha: float = 0.05,
        *,
        data_weight: EventsLike | None = None,
        systematics: Mapping[str, Systematic] | None = None,
        expected: Expected | None = None,
        calibration: str | None = None,
        kernels: Kernels | None = None,
        reference_size: int | None = None,
        n_toys: int | None = WORTH_TOYS,
        checkpoint: Location | None = None,
        seed: int = 0,
        n_jobs: int = -1,
    ) -> Worth:
        """The largest n_train with which the generator would pass. `GoodnessOfFit` explains the arguments."""
        n_toys = whole_number("n_toys", n_toys or WORTH_TOYS, least=LEAST_TOYS)
        options, alpha = Options.among(locals()), positive_number("alpha", alpha, below=1)

        def test(n_train: int) -> Result:
            return goodness_of_fit(self.with_n_train(n_train), data, data_weight=data_weight, **vars(options))

        return find_worth(test, self.n_train, self.n_generated, alpha)

    # Pseudo-data

    def sample(self, n: int, seed: int | None = None) -> Tensor:
        """n of the generated events, drawn with replacement: they are no new output of the generator."""
        with seeded(derive_seed(seed, "sample"), self.device):
            return self._empirical.draw(sample_size(n, self.training_sample.dimension))

    def pseudo_data(self, n: int, seed: int) -> Tensor:
        with seeded(derive_seed(seed, "sample"), self.device):
            return self._truth.draw(n)

    def cold_refit(self, seed: int) -> Self:
        """A generator that is exactly its n_train new training events, seen through n_generated draws."""
        refit = copy.copy(self)
        with seeded(derive_seed(seed, "train"), self.device):
            picks = torch.randint(self.n_train, (self.n_generated,), device=self.device)
            seen, rows = picks.unique(return_inverse=True)  # only the training events that show need to be made
            refit._empirical = EmpiricalDistribution(self._truth.draw(len(seen)), self._empirical.scales, rows)
        return refit

    # Expectations

    def reference(self, n: int, seed: int) -> Reference:
        with seeded(seed, self.device):
            return self._empirical.thinned(n)

    def kernel_means(self, centers: Tensor, widths: Tensor) -> Tensor:
        return self._empirical.kernel_means(centers, widths)

    def plausibility(self, events: Tensor) -> Tensor:
        return -self._empirical.remoteness(events)

    # No parameter is uncertain: `mean_sample_size` holds the whole uncertainty

    @property
    def n_parameters(self) -> int:
        return 0

    def scores(self, events: EventsLike) -> Tensor:
        return self.training_sample.align(events).to(self.device)[:, :0]

    def shifted(self, step: Tensor) -> Self:
        return self

    # Files

    def save(self, path: str | PathLike[str]) -> None:
        """Write the events and n_train to a safetensors file that `uqgof.load` opens."""
        arguments, buffers = {"n_train": self.n_train}, {"events": self._empirical.values}
        file = ModelFile(GeneratedSample.__name__, arguments, True, self.training_sample.stored(), {}, buffers)
        file.write(Path(path).expanduser())

    @classmethod
    def from_file(cls, file: ModelFile, device: str | torch.device) -> Self:
        return cls(
            TrainingSample.restored(file.training).labelled(file.buffers["events"]), **file.arguments, device=device
        )
