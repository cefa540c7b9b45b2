"""The events, weights and systematics given to `validate`, checked and split into what is fitted and what is tested."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from uqgof.data.events import EventsLike
from uqgof.data.kinds import Kinds
from uqgof.data.sample import Given, Sample, as_sample
from uqgof.data.spectrum import covered_rows
from uqgof.data.systematic import Systematic
from uqgof.data.training import TrainingSample
from uqgof.density import DensityModel
from uqgof.embedding.model import Embedding
from uqgof.engine.options import Options
from uqgof.errors import InputError
from uqgof.null_model import NullModel
from uqgof.numerics.seeds import derive_seed
from uqgof.two_sample.copies import notes_on_copies, with_copies_merged
from uqgof.validation.embedded import Embedded, embed, embedded_systematic, features_of


@dataclass(frozen=True)
class Samples:
    train: Sample | None
    data: Sample
    nominal: Sample | None  # every row of the training sample, to which a systematic's weights refer
    systematics: dict[str, Systematic]
    tested: NDArray[np.bool_]  # which of the given rows are in `data`
    held_out: bool  # those rows are the training sample's
    embedded: Embedded | None = None
    notes: tuple[str, ...] = ()  # on copies that were merged

    @classmethod
    def checked(
        cls,
        train: EventsLike | None,
        data: EventsLike | None,
        train_weight: EventsLike | None,
        data_weight: EventsLike | None,
        kinds: Kinds | None,
        embedding: Embedding | None,
        options: Options,
    ) -> Self:
        if (train is None and train_weight is not None) or (data is None and data_weight is not None):
            raise InputError("train_weight needs the training events, and data_weight the data")
        if data is None and options.expected:
            raise InputError("an expected number of events needs data to count")
        systematics = {name: each.paired_with(train) for name, each in options.systematics.items()}
        check = as_sample if embedding is None else partial(features_of, embedding)
        train = None if train is None else check(train, "the training sample", train_weight, "train_weight")
        data = None if data is None else check(data, "the data", data_weight, "data_weight")
        if kinds is not None and (train is None or embedding is not None):
            raise InputError("kinds= describes the columns of a training sample, and does not go with an embedding")
        if embedding is None:
            return cls._split(None if train is None else train.with_kinds(kinds), data, systematics, options.seed)
        return cls._embedded(embedding, train, data, systematics, options)

    @classmethod
    def _split(cls, nominal: Sample | None, data: Sample | None, systematics: dict[str, Systematic], seed: int) -> Self:
        """Without data, a random half of the training sample takes their place."""
        if (source := nominal if data is None else data) is None:
            raise InputError("give the training sample, the data, or both")
        train, tested = nominal, (source.weights_or_ones != 0).cpu()
        if data is None:
            places = np.random.default_rng(derive_seed(seed, "hold out")).permutation(len(source))
            tested &= torch.from_numpy(places % 2 == 1)
            train = source.rows(~tested)
        kept = source.rows(tested)
        if train is not None and nominal is not None:
            train = train.counted()
            training = TrainingSample.of(replace(train, weights=None))
            training.independent(kept)  # this and the variations raise now what would else come after the fit
            for name, systematic in systematics.items():
                systematic.variation(name, training, nominal, nominal)
        return cls(train, kept, nominal, systematics, tested.numpy(), held_out=data is None)

    @classmethod
    def _embedded(
        cls,
        embedding: Embedding,
        train: Sample | None,
        data: Sample | None,
        systematics: dict[str, Systematic],
        options: Options,
    ) -> Self:
        """From the features to the embedding, without the rows that trained it."""
        given = {role: each for role, each in (("train", train), ("data", data)) if each is not None}
        seen = {role: embedding.seen(each.values) for role, each in given.items()}
        if options.expected and seen["data"].any():
            raise InputError(f"{seen['data'].sum():,} rows of the data trained the encoder, so they cannot be counted")
        if train is not None:
            embedding.refuse_mixed(train.values)
        points = {role: embed(embedding, each, seen[role], keep_yield=role == "train") for role, each in given.items()}
        systematics = {name: embedded_systematic(name, each, embedding, train) for name, each in systematics.items()}
        samples = cls._split(points.get("train"), points.get("data"), systematics, options.seed)

        source = "train" if samples.held_out else "data"
        tested = ~seen[source]
        tested[tested] = samples.tested
        features = pd.DataFrame(given[source].values.numpy()[tested], columns=list(embedding.training_sample.names))
        seen_rows = {role: int(each.sum()) for role, each in seen.items()}
        return replace(samples, tested=tested, embedded=Embedded(embedding, seen_rows, features))

    def with_given(self, given: Given | None, model: NullModel) -> Self:
        if given is None:
            return self
        if self.embedded:
            raise InputError("given= names columns, and does not go with an embedding")
        if isinstance(model, DensityModel) and not model.is_fitted:
            return replace(self, train=self.train and self.train.with_given(given))
        training = model.training_sample
        if set(training.aligned(self.data).with_given(given).given) != set(training.given):
            own = ", ".join(training.names[index] for index in training.given) or "no column"
            raise InputError(f"the model was fitted with {own} given; leave given out, or pass an unfitted model")
        return self

    def covered(self, model: NullModel) -> Self:
        """Without the data at whose given values the training sample has no events."""
        if not (self.train and self.data.given):
            return self
        kept = covered_rows(model.training_sample, self.data)
        tested = self.tested.copy()
        tested[tested] = kept.cpu().numpy()
        return replace(self, data=self.data.rows(kept), tested=tested)

    def with_copies_merged(self, model: NullModel) -> Self:
        """So that the model test too counts a repeated row as one weighted event."""
        if self.train is None or self.held_out:  # random halves share their copies
            return self
        training = TrainingSample.of(replace(self.train, weights=None))
        train, data = with_copies_merged(self.train, replace(self.data, values=training.align(self.data)))
        train, data = (
            train if _can_train(model, train.counted()) else self.train,
            replace(data, values=self.data.values),
        )
        kept, tested = (data.weights_or_ones != 0).cpu().numpy(), self.tested.copy()
        tested[tested] = kept
        embedded = self.embedded and replace(self.embedded, features=self.embedded.features[kept])
        notes = tuple(notes_on_copies((self.train, self.data), (train, data)))
        return replace(self, train=train.counted(), data=data.counted(), tested=tested, embedded=embedded, notes=notes)

    def for_model(self, model: NullModel) -> Self:
        """In the model's columns and on its device. The training sample must be the one that it was fitted to.

        If that had weights and they are not given, it is dropped, and with it the sample test.
        """
        training = model.training_sample
        data = replace(training.aligned(self.data).to(model.device), values=model.events_to_test(self.data))
        if self.train is None or self.nominal is None:
            return replace(self, data=data)
        if not training.matches(self.train):
            raise InputError("the model was fitted to other events than `train`; pass an unfitted model, or train=None")
        train = training.aligned(self.train).to(model.device, copy=True)  # a report must not follow the user's array
        if training.weighted and not train.weight_variance:  # without their weights they are another sample
            return replace(self, train=None, data=data, nominal=None)
        if math.isinf(model.mean_sample_size) and not np.isclose(train.effective_size, training.effective_size):
            raise InputError("the model was fitted with other weights than train_weight")
        return replace(self, train=train, data=data, nominal=training.aligned(self.nominal))


def _can_train(model: NullModel, merged: Sample) -> bool:
    """Whether the model was fitted to the merged rows, or can be."""
    if isinstance(model, DensityModel) and not model.is_fitted:
        return type(model)._fit_weighted is not DensityModel._fit_weighted
    return model.training_sample.size == len(merged)
