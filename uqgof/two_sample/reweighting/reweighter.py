"""`Reweighter`: the fitted weight as a function of an event, and its file."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqgof.data.events import EventsLike
from uqgof.data.names import find_column
from uqgof.data.sample import Sample, as_sample
from uqgof.data.training import TrainingSample
from uqgof.numerics.devices import choose_device
from uqgof.report import terminal
from uqgof.storage.checkpoint import Location
from uqgof.storage.model_file import ModelFile
from uqgof.two_sample.marks import marked
from uqgof.two_sample.reweighting.fit import LogRatio
from uqgof.two_sample.reweighting.terms import restored
from uqgof.two_sample.reweighting.views import Axis

CEILING_STEP = 0.25


@dataclass(frozen=True)
class Scale:
    """From the log-ratio to the factor of an event's weight."""

    low: float  # the range of the log-ratio that is let through
    high: float
    offset: float

    @classmethod
    def of(cls, log_ratios: Tensor, weights: Tensor) -> Self:
        """It keeps the sum of the training weights. No factor exceeds √N, as in truncated importance sampling."""
        low, high = map(float, log_ratios.aminmax())
        shares = weights / weights.sum()
        while (mean := float(shares @ (log_ratios - high).clamp(max=0).exp())) < len(shares) ** -0.5:
            high -= CEILING_STEP  # at `low` the mean is 1, so this ends
        return cls(min(low, high), high, -high - math.log(mean))

    def __call__(self, log_ratios: Tensor) -> Tensor:
        return (log_ratios.clamp(self.low, self.high) + self.offset).exp()


@dataclass(frozen=True, eq=False, repr=False)
class Reweighter:
    """The weight as a function of an event. It is what `uqgof.load` opens."""

    training_sample: TrainingSample
    log_ratio: LogRatio
    scale: Scale
    grid_steps: Tensor
    device: torch.device

    def __call__(self, events: EventsLike, weights: EventsLike | None = None) -> NDArray[np.float64]:
        """The weight of each event: its factor, times any `weights` that it has already.

        An event's factor does not depend on the others. A data frame may have further columns.
        """
        sample = self.training_sample.aligned(as_sample(self._own_columns(events), "the events", weights, "weights"))
        return self._weights(sample, self.log_ratio(sample.values.to(self.device)))

    def _weights(self, sample: Sample, log_ratios: Tensor) -> NDArray[np.float64]:
        return marked(sample.weights_or_ones.cpu() * self.scale(log_ratios.cpu()), self.grid_steps).numpy()

    def _own_columns(self, events: EventsLike) -> EventsLike:
        if getattr(getattr(events, "dtype", None), "names", None):
            events = pd.DataFrame(events)
        if not (columns := self.training_sample.columns) or not hasattr(events, "columns"):
            return events
        places = [find_column(name, [str(each).strip() for each in events.columns]) for name in columns]
        return events if None in places or len(places) == events.shape[1] else events.iloc[:, places]

    @property
    def columns(self) -> list[str]:
        """Those that it needs."""
        return [*self.training_sample.names]

    def __repr__(self) -> str:
        return f"Reweighter of {terminal.listed_briefly(self.columns)}"

    def save(self, path: Location, /) -> None:
        """Write a model file, which holds no events and no code."""
        axes, terms, amplitudes, converged = self.log_ratio
        arguments = {"terms": terms, "scale": vars(self.scale)}
        buffers = {f"knots.{number}": axis.knots for number, axis in enumerate(axes)}
        tensors = {"amplitudes": amplitudes}, buffers | {"grid_steps": self.grid_steps}
        file = ModelFile("Reweighter", arguments, converged, self.training_sample.stored(), *tensors, __name__)
        file.write(Path(path).expanduser())

    @classmethod
    def from_file(cls, file: ModelFile, device: str | torch.device) -> "Reweighter":
        training = TrainingSample.restored(file.training)
        axes = [Axis(kind, file.buffers[f"knots.{number}"]) for number, kind in enumerate(training.kinds)]
        arguments = file.arguments
        log_ratio = LogRatio(axes, [*map(restored, arguments["terms"])], file.parameters["amplitudes"], file.converged)
        return cls(training, log_ratio, Scale(**arguments["scale"]), file.buffers["grid_steps"], choose_device(device))
