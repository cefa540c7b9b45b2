"""The events and weights given to `validate`, checked before the fit, which can take long."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqgof.data.events import Events, EventsLike, as_events
from uqgof.data.systematic import Weighted
from uqgof.data.training import TrainingSample
from uqgof.data.weights import Sample, as_weights
from uqgof.engine.options import Options
from uqgof.errors import InputError
from uqgof.null_model import NullModel
from uqgof.numerics.seeds import derive_seed


class Table(NamedTuple):
    events: Events
    weights: Tensor  # 1 if none were given

    @classmethod
    def of(cls, given: EventsLike, weights: EventsLike | None, role: str, weight_role: str) -> Self:
        events = as_events(given, role)
        if weights is None:
            return cls(events, events.values.new_ones(1).expand(len(events.values)))  # takes no memory
        return cls(events, as_weights(weights, len(events.values), weight_role).to(events.values))

    def rows(self, chosen: NDArray[np.bool_]) -> "Table":
        mask = torch.from_numpy(chosen).to(self.weights.device)
        return Table(replace(self.events, values=self.events.values[mask]), self.weights[mask])


@dataclass(frozen=True)
class Inputs:
    whole: Table | None  # the training sample as given, to whose rows a systematic's weights refer
    train: Table | None
    data: Table
    tested: NDArray[np.bool_]  # which of the given rows are in `data`
    held_out: bool  # those rows are the training sample's

    @classmethod
    def checked(
        cls,
        train: EventsLike | None,
        train_weight: EventsLike | None,
        data: EventsLike | None,
        data_weight: EventsLike | None,
        options: Options,
    ) -> Self:
        if (train is None and train_weight is not None) or (data is None and data_weight is not None):
            raise InputError("train_weight needs the training events, and data_weight the data")
        if train is None and data is None:
            raise InputError("give the training sample, the data, or both")
        if train is None:
            theirs = Table.of(data, data_weight, "the data", "data_weight")
            return cls(None, None, theirs, (theirs.weights != 0).cpu().numpy(), False)
        whole = Table.of(train, train_weight, "the training sample", "train_weight")
        fitted = (whole.weights != 0).cpu().numpy()
        if data is not None:
            theirs = Table.of(data, data_weight, "the data", "data_weight")
            tested = (theirs.weights != 0).cpu().numpy()
        elif options.expected:
            raise InputError("an expected number of events needs data to count")
        else:
            tested = fitted & (
                np.random.default_rng(derive_seed(options.seed, "hold out")).permutation(len(fitted)) % 2 == 1
            )
            theirs, fitted = whole.rows(tested), fitted & ~tested
        ours = whole.rows(fitted)
        training = TrainingSample.of(ours.events)
        training.independent(theirs.events)
        nominal = whole.events.values, whole.weights
        for name, systematic in options.systematics.items():
            systematic.variations(name, training, nominal, nominal)
        return cls(whole, ours, theirs, tested, data is None)

    def to_fit(self) -> tuple[Events, Tensor, float]:
        """The training events, their weights, and the effective size of the data."""
        if self.train is None:
            raise InputError("a model that is not fitted needs a training sample")
        return *self.train, float(self.data.weights.sum() ** 2 / self.data.weights.square().sum())

    def for_model(self, model: NullModel) -> tuple[Sample | None, Sample, Weighted | None]:
        """The training sample, the data and the whole of the former, in the model's columns and on its device."""
        training = model.training_sample
        data = Sample.of(model.events_to_test(self.data.events).clone(), self.data.weights, "data_weight")
        if self.train is None or self.whole is None:
            return None, data, None
        if not training.matches(self.train.events):
            raise InputError("the model was fitted to other events than `train`; pass an unfitted model, or train=None")
        train = Sample.of(training.align(self.train.events).to(model.device), self.train.weights, "train_weight")
        if training.weighted and train.law is None:
            return None, data, None  # without their weights, these events are not what the model was fitted to
        if np.isinf(model.mean_sample_size) and not np.isclose(train.effective_size, training.effective_size):
            raise InputError("the model was fitted with other weights than train_weight")
        return train, data, (training.align(self.whole.events).to(model.device), self.whole.weights.to(model.device))
