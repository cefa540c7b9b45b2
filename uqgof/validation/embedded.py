"""Samples and systematics through an embedding, less the rows that trained it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from uqgof.data.events import EventsLike, by_row
from uqgof.data.sample import Sample, as_sample
from uqgof.data.systematic import Systematic
from uqgof.embedding.model import Embedding
from uqgof.errors import InputError, about


@dataclass(frozen=True, eq=False)
class Embedded:
    """What a report knows of the embedding that it was made through."""

    embedding: Embedding
    seen_rows: dict[str, int]  # dropped from "train" and "data", since they trained the encoder
    features: pd.DataFrame  # of the tested events

    def describe(self) -> dict[str, Any]:
        return self.embedding.describe() | {"seen_rows": self.seen_rows}


def features_of(embedding: Embedding, events: EventsLike, role: str, weights: EventsLike, weight_role: str) -> Sample:
    """As `as_sample`, for the columns that the embedding takes."""
    if not isinstance(embedding, Embedding):
        raise InputError(f"embedding must be a fitted uqgof.Embedding, not {type(embedding).__name__}")
    return as_sample(embedding.features(events, role), role, by_row(weights, events, weight_role), weight_role)


def embed(embedding: Embedding, features: Sample, seen: NDArray[np.bool_], keep_yield: bool) -> Sample:
    """The other rows. With `keep_yield` their weights add up to those of all, as a systematic's rate needs."""
    if seen.all():
        raise InputError(
            f"all rows of {features.role} trained the encoder; give other events, or lower its n_per_class"
        )
    kept = features.rows(torch.from_numpy(~seen))
    weights = kept.weights_or_ones
    if keep_yield and weights.sum() > 0:
        weights = weights * (features.weights_or_ones.sum() / weights.sum())
    return Sample(embedding.encode(kept.values), embedding.names, None, embedding.digest(), weights, features.role)


def embedded_systematic(name: str, systematic: Systematic, embedding: Embedding, train: Sample | None) -> Systematic:
    """A systematic of the features, as one of the embedding."""
    if not systematic.is_transformation:
        with about(f"systematic {name!r}"):
            return _varied(systematic, embedding, train)
    if train is None:
        raise InputError(
            f"systematic {name!r} moves features, which the model does not have; give the training sample too, "
            "or varied samples as up= and down="
        )
    nominal = train.rows(torch.from_numpy(~embedding.seen(train.values)))
    up, down, _ = systematic.variation(name, embedding.training_sample, nominal, nominal)
    return Systematic(embedding.encode(up.values), embedding.encode(down.values), up.weights, down.weights)


def _varied(systematic: Systematic, embedding: Embedding, train: Sample | None) -> Systematic:
    sides: dict[str, Sample] = {}
    for side in ("up", "down"):
        events, weights = getattr(systematic, side), getattr(systematic, f"{side}_weight")
        if events is not None:
            sides[side] = features_of(embedding, events, f"the {side} sample", weights, f"{side}_weight")
        elif weights is not None and train:
            sides[side] = as_sample(train, train.role, weights, f"{side}_weight")
    changes: dict[str, Any] = {}
    for side, varied in sides.items():
        # Samples of equal length may be the same events, row by row, and a varied copy escapes its hash.
        twins = [each for each in (train, *sides.values()) if each and len(each) == len(varied)]
        points = embed(embedding, varied, np.any([embedding.seen(each.values) for each in twins], 0), keep_yield=True)
        if getattr(systematic, side) is not None:
            changes[side] = points.values
        if getattr(systematic, f"{side}_weight") is not None:
            changes[f"{side}_weight"] = points.weights
    return replace(systematic, **changes)
