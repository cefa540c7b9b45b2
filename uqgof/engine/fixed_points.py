"""Hypotheses about measurements at fixed points, which the test sees as residuals and not as independent events."""

from abc import ABC, abstractmethod

from torch import Tensor

from uqgof.data.events import EventsLike
from uqgof.null_model import NullModel


class AtFixedPoints(NullModel):
    @abstractmethod
    def residuals(self, events: Tensor, profiled: bool) -> tuple[Tensor, float]:
        """Data or pseudo-data in the coordinates of the reference set, and a term that the statistic gains."""


class Predictor(ABC):
    """A fit that becomes a hypothesis only once the points and errors of the data are known."""

    @abstractmethod
    def at(self, data: EventsLike) -> AtFixedPoints: ...


def as_tested(model: NullModel, events: Tensor, profiled: bool) -> tuple[Tensor, float]:
    return model.residuals(events, profiled) if isinstance(model, AtFixedPoints) else (events, 0.0)
