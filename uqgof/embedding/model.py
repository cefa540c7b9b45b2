"""`Embedding`: labelled events teach a map to a few dimensions, which then applies to any events."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqgof.data.events import Columns, EventsLike, column_label
from uqgof.data.formats.table import listed
from uqgof.data.hashes import row_hashes
from uqgof.data.names import find_column
from uqgof.data.sample import as_sample
from uqgof.data.training import TrainingSample
from uqgof.embedding import classes as labelled
from uqgof.embedding.encoder import WIDTH, Encoder
from uqgof.errors import InputError, whole_number
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import choose_device
from uqgof.numerics.seeds import seeded
from uqgof.storage.digests import digest
from uqgof.storage.model_file import ModelFile

MOST_STEPS, LEAST_STEPS = 2000, 1000  # with fewer, it misses differences that no linear map shows
EVENTS_PER_STEP = 10  # more steps than one for so many training events would learn them by heart
STEPS_PER_SPREAD = 100


@dataclass(frozen=True)
class TrainedEncoder:
    encoder: Encoder
    training: TrainingSample
    classes: dict[str, int]  # how many events of each trained the encoder
    hashes: Tensor  # of those events, one class after another
    coarse_hashes: Tensor | None = None  # the same, such that rounding keeps them; None if they would confuse events

    def has_seen(self, features: Tensor, rows: slice = slice(None)) -> NDArray[np.bool_]:
        """For each event, whether it is among these rows of the training events."""
        seen = np.isin(_hashes(features).numpy(), self.hashes[rows].numpy())
        if self.coarse_hashes is not None:
            seen |= np.isin(_coarse_hashes(features, self.training).numpy(), self.coarse_hashes[rows].numpy())
        return seen


def _hashes(values: Tensor) -> Tensor:
    return row_hashes(values.float() + 0.0)  # the sum turns −0 into 0


def _coarse_hashes(features: Tensor, training: TrainingSample) -> Tensor:
    return _hashes((STEPS_PER_SPREAD * training.standardize(features)).round())


class Embedding:
    """A supervised-contrastive encoder from many features to a few dimensions, named z1, z2, ...

    Args:
        dimension: Of the embedding.
        n_per_class: The most events of one class that train the encoder. They cannot be tested afterwards.
            By default half of each class, up to 10,000.
        n_steps: Of the optimiser. By default from 1,000 to 2,000, by the size of the sample.
        device: Where it trains. It is applied on the CPU, in double precision.
    """

    def __init__(
        self,
        dimension: int = 4,
        *,
        n_per_class: int | None = None,
        n_steps: int | None = None,
        seed: int = 0,
        device: str | torch.device = "auto",
    ) -> None:
        self.dimension = whole_number("dimension", dimension, most=WIDTH)
        self.n_per_class = None if n_per_class is None else whole_number("n_per_class", n_per_class)
        self.n_steps = None if n_steps is None else whole_number("n_steps", n_steps, 10, 10**7)
        self.seed, self.device = whole_number("seed", seed, least=0), choose_device(device)
        self._fit: TrainedEncoder | None = None

    def fit(self, events: Mapping[Any, EventsLike] | EventsLike, labels: Any = None) -> Self:
        """Train on a table for each class, or on one table with `labels`: one for each row, or a column's name."""
        tables = labelled.aligned(labelled.by_class(events, labels))
        chosen = {
            name: labelled.training_rows(name, each.values, self.n_per_class, self.seed)
            for name, each in tables.items()
        }
        rows = torch.cat(list(chosen.values()))
        training = TrainingSample.of(replace(next(iter(tables.values())), values=rows))
        _check_features(training, list(chosen.values()), self.dimension)
        n_steps = self.n_steps or min(max(len(rows) // EVENTS_PER_STEP, LEAST_STEPS), MOST_STEPS)

        from uqgof.embedding.training import train  # late: Lightning is slow to import

        standardized = [training.standardize(each) for each in chosen.values()]
        encoder = train(standardized, self.dimension, n_steps, self.seed, self.device)
        counts = {name: len(each) for name, each in chosen.items()}
        exact, coarse = _hashes(rows), _coarse_hashes(rows, training)
        is_telling = len(coarse.unique()) == len(exact.unique())
        self._fit = TrainedEncoder(encoder, training, counts, exact, coarse if is_telling else None)
        return self

    def transform(self, events: EventsLike) -> pd.DataFrame:
        """Every row in the embedding. Columns are found by name, and any others are ignored."""
        points = self.encode(self.features(events)).numpy()
        index = events.index if isinstance(events, pd.DataFrame) else None
        frame = pd.DataFrame(points, index, list(self.names))
        frame.attrs["encoder"] = self.digest()
        return frame

    def digest(self) -> str:
        """A name for this very encoder, by which a model knows the events that it may be tested on."""
        return digest(self._fitted.encoder.state_dict())

    def seen(self, events: EventsLike) -> NDArray[np.bool_]:
        """For each row, whether it trained the encoder."""
        return self._fitted.has_seen(self.features(events))

    def unseen(self, events: EventsLike) -> EventsLike:
        """The rows that did not train the encoder, with all their columns: those that may be tested."""
        return labelled.rows_of(events, ~self.seen(events))

    def refuse_mixed(self, train: EventsLike) -> None:
        # The classes lose different shares of their rows, so what is left of a mixed background would differ from data.
        features, fit = self.features(train), self._fitted
        ends = accumulate(fit.classes.values(), initial=0)
        by_class = [fit.has_seen(features, slice(start, stop)) for start, stop in pairwise(ends)]
        alone = np.sum(by_class, axis=0) == 1  # an event can be listed under several classes
        if len(mixed := [name for name, rows in zip(fit.classes, by_class, strict=True) if (rows & alone).any()]) > 1:
            raise InputError(
                f"rows of the training sample trained the encoder as {listed(mixed)}, and dropping them would change "
                "its composition; mix it from events that the encoder has not seen, such as those of embedding.unseen"
            )

    def features(self, events: EventsLike, role: str = "the events") -> Tensor:
        """The checked values of the encoder's columns, in its order, as a tensor."""
        columns, width = self.columns, self._fitted.training.dimension
        if columns and isinstance(events, pd.DataFrame):
            places = {find_column(name, [str(each).strip() for each in events.columns]) for name in columns} - {None}
            events = events.iloc[:, [*places]] if places else events  # the others may hold text, or gaps
        given = as_sample(events, role)
        if columns and given.columns:
            order = {name: find_column(name, given.columns) for name in columns}
            if missing := [name for name, place in order.items() if place is None]:
                raise InputError(f"the embedding needs the columns {listed(missing)}, which are not in {role}")
            return given.values[:, [*order.values()]].cpu()
        if given.values.shape[1] != width:
            raise InputError(f"the embedding takes {width} columns, not the {given.values.shape[1]} of {role}")
        return self.training_sample.align(given).cpu()

    def encode(self, features: Tensor) -> Tensor:
        """`transform` for the result of `features`."""
        fit, points = self._fitted, features.new_empty(len(features), self.dimension)
        for rows in blocks(features, WIDTH):
            points[rows] = fit.encoder(fit.training.standardize(features[rows]))
        return points

    @property
    def _fitted(self) -> TrainedEncoder:
        if self._fit is None:
            raise InputError("this Embedding is not fitted; call fit first")
        return self._fit

    @property
    def training_sample(self) -> TrainingSample:
        return self._fitted.training

    @property
    def columns(self) -> Columns:
        """The names of the features."""
        return self.training_sample.columns

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the embedding's axes."""
        return tuple(f"z{index + 1}" for index in range(self.dimension))

    @property
    def classes(self) -> dict[str, int]:
        """How many events of each class trained the encoder."""
        return dict(self._fitted.classes)

    @property
    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("dimension", "n_per_class", "n_steps", "seed")}

    def describe(self) -> dict[str, Any]:
        return {"arguments": self.arguments, "columns": self.columns, "classes": self.classes}

    def __repr__(self) -> str:
        if self._fit is None:
            return f"Embedding({self.dimension})"
        return f"Embedding({self.dimension}) of {self.training_sample.dimension} features"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the encoder to a safetensors file that `uqgof.load` opens."""
        fit = self._fitted
        arguments = self.arguments | {"classes": fit.classes}
        weights, hashes = dict(fit.encoder.state_dict()), {"hashes": fit.hashes}
        hashes |= {} if fit.coarse_hashes is None else {"coarse_hashes": fit.coarse_hashes}
        file = ModelFile("Embedding", arguments, True, fit.training.stored(), weights, hashes, __name__)
        file.write(Path(path).expanduser())

    @classmethod
    def from_file(cls, file: ModelFile, device: str | torch.device) -> Self:
        arguments = dict(file.arguments)
        classes = arguments.pop("classes")
        embedding, training = cls(**arguments, device=device), TrainingSample.restored(file.training)
        with seeded(0, torch.device("cpu")), torch.device("cpu"):  # layers draw initial values
            encoder = Encoder(training.dimension, embedding.dimension).double().requires_grad_(False)
        encoder.load_state_dict(file.parameters)
        embedding._fit = TrainedEncoder(encoder, training, classes, **file.buffers)
        return embedding


def _check_features(training: TrainingSample, classes: list[Tensor], dimension: int) -> None:
    flat = torch.stack([each.amin(0) == each.amax(0) for each in classes]).all(0)
    if flat.any():
        label = column_label(training.columns, int(flat.nonzero()[0]))
        raise InputError(f"column {label} is constant within each class, like a label or a weight; leave it out")
    standardized = training.standardize(torch.cat(classes))
    centered = standardized - standardized.mean(0)
    rank = int(torch.linalg.matrix_rank(centered / centered.norm(dim=0), rtol=1e-6))
    if rank < dimension:  # a smooth map cannot spread events over more dimensions than they fill
        raise InputError(f"the features span {rank} dimension(s), too few for an embedding in {dimension}")
