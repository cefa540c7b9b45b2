"""A conditional model at one row of given values, which is a plain density of the other columns."""

from typing import NoReturn

from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.data.training import TrainingSample
from uqgof.density import DensityModel


class Slice(DensityModel):
    def __init__(self, model: DensityModel, given: Tensor) -> None:
        super().__init__(device=model.device)
        self.model, self._row, training = model, given[None], model.training_sample
        names, kinds = zip(*((training.names[i], training.kinds[i]) for i in training.modelled), strict=True)
        events = model.sample(4096, seed=0)[:, training.modelled]
        self._training_sample = TrainingSample.of(Sample(events, names, known_kinds=kinds))
        self.eval()

    def _fit(self, events: Tensor) -> NoReturn:
        raise NotImplementedError

    def _log_prob(self, events: Tensor) -> Tensor:
        return self.model._log_prob(self.model.training_sample.joined(self._row.expand(len(events), -1), events))

    def _sample(self, n: int) -> Tensor:
        return self.model._sample_given(self._row.repeat(n, 1))


def slice_of(model: DensityModel, given: Tensor) -> Slice:
    """Under the model's own name, by which a fault is reported."""
    return type(type(model).__name__, (Slice,), {})(model, given)
