"""The inputs of `validate` through an embedding: events, weights and systematics, less the encoder's own events."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import pandas as pd
import torch
from torch import Tensor

from uqgof.data.events import Events, EventsLike
from uqgof.data.systematic import Systematic
from uqgof.data.weights import as_weights
from uqgof.embedding.model import Embedding
from uqgof.engine.options import Options
from uqgof.errors import InputError
from uqgof.validation.samples import Inputs


@dataclass(frozen=True, eq=False)
class Embedded:
    """What a report knows of the embedding that it was made through."""

    embedding: Embedding
    seen_rows: dict[str, int]  # dropped from "train" and "data", since they trained the encoder
    features: pd.DataFrame  # of the tested events

    def describe(self) -> dict[str, Any]:
        return self.embedding.describe() | {"seen_rows": self.seen_rows}


class Rows(NamedTuple):
    features: Tensor
    weights: Tensor
    unseen: Tensor  # which rows did not train the encoder

    @classmethod
    def of(cls, embedding: Embedding, given: EventsLike, weights: EventsLike | None, role: str, weight: str) -> Self:
        features = embedding.features(given, role)
        unseen = torch.from_numpy(~embedding.seen(features))
        if not unseen.any():
            raise InputError(f"all rows of {role} trained the encoder; give other events, or lower its n_per_class")
        return cls(features, as_weights(weights, len(features), weight).cpu(), unseen)

    def points(self, embedding: Embedding) -> Events:
        return Events(embedding.encode(self.features[self.unseen]), embedding.names, encoder=embedding.digest())

    def weights_of_whole_yield(self) -> Tensor:
        """Of the unseen rows, with the sum of all: a systematic's change of the yield is a ratio of such sums."""
        kept = self.weights[self.unseen]
        return kept * (self.weights.sum() / kept.sum()) if kept.sum() > 0 else kept


def embedded_inputs(
    embedding: Embedding,
    train: EventsLike | None,
    train_weight: EventsLike | None,
    data: EventsLike | None,
    data_weight: EventsLike | None,
    options: Options,
) -> tuple[Inputs, Options, Embedded]:
    """As `Inputs.checked`, in the embedding, and with the options' systematics carried there."""
    if not isinstance(embedding, Embedding):
        raise InputError(f"embedding must be a fitted uqgof.Embedding, not {type(embedding).__name__}")
    ours = theirs = None
    if train is not None:
        ours = Rows.of(embedding, train, train_weight, "the training sample", "train_weight")
        embedding.refuse_mixed(ours.features)
        train, train_weight = ours.points(embedding), ours.weights_of_whole_yield()
    if data is not None:
        theirs = Rows.of(embedding, data, data_weight, "the data", "data_weight")
        data, data_weight = theirs.points(embedding), theirs.weights[theirs.unseen]
    seen_rows = {role: int((~each.unseen).sum()) for role, each in (("train", ours), ("data", theirs)) if each}
    if options.expected and seen_rows.get("data"):
        raise InputError(f"{seen_rows['data']:,} rows of the data trained the encoder, so the data cannot be counted")
    systematics = {name: _carried(name, each, embedding, ours) for name, each in options.systematics.items()}
    options = replace(options, systematics=systematics)
    given = Inputs.checked(train, train_weight, data, data_weight, options)

    source = theirs or ours
    assert source is not None  # `Inputs` refuses that
    tested = source.unseen.masked_scatter(source.unseen, torch.from_numpy(given.tested))
    features = pd.DataFrame(source.features[tested].numpy(), columns=list(embedding.training_sample.names))
    return replace(given, tested=tested.numpy()), options, Embedded(embedding, seen_rows, features)


def _carried(name: str, systematic: Systematic, embedding: Embedding, train: Rows | None) -> Systematic:
    """A systematic of the features, as one of the embedding."""
    if systematic.up is None and systematic.up_weight is None:
        return _moved(name, systematic, embedding, train)
    try:
        return _varied(systematic, embedding, train)
    except InputError as error:
        raise InputError(f"systematic {name!r}: {error}") from error


def _moved(name: str, systematic: Systematic, embedding: Embedding, train: Rows | None) -> Systematic:
    if train is None:
        raise InputError(
            f"systematic {name!r} moves features, which the model does not have; give the training sample too, "
            "or varied samples as up= and down="
        )
    nominal = train.features[train.unseen], train.weights[train.unseen]
    upper, lower, _ = systematic.variations(name, embedding.training_sample, nominal, nominal)
    return Systematic(embedding.encode(upper[0]), embedding.encode(lower[0]), upper[1], lower[1])


def _varied(systematic: Systematic, embedding: Embedding, train: Rows | None) -> Systematic:
    sides: dict[str, Rows] = {}
    for side in ("up", "down"):
        events, weights = getattr(systematic, side), getattr(systematic, f"{side}_weight")
        if events is not None:
            sides[side] = Rows.of(embedding, events, weights, f"the {side} sample", f"{side}_weight")
        elif weights is not None and train:
            sides[side] = train._replace(weights=as_weights(weights, len(train.weights), f"{side}_weight").cpu())
    changes: dict[str, Any] = {}
    for side, rows in sides.items():
        # Samples of equal length may be the same events, row by row, and a varied copy escapes its hash.
        twins = [each.unseen for each in (train, *sides.values()) if each and len(each.unseen) == len(rows.unseen)]
        kept = rows._replace(unseen=torch.stack(twins).all(0))
        if getattr(systematic, side) is not None:
            changes[side] = kept.points(embedding)
        if getattr(systematic, f"{side}_weight") is not None:
            changes[f"{side}_weight"] = kept.weights_of_whole_yield()
    return replace(systematic, **changes)
