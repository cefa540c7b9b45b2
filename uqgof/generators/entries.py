"""From what a user hands in as a generator to its events, in the training sample's columns."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from typing import Any

import pandas as pd

from uqgof.data.files import read_events
from uqgof.data.sample import Sample, as_sample
from uqgof.data.training import TrainingSample
from uqgof.errors import InputError, first_line
from uqgof.models.generated.model import GeneratedSample
from uqgof.models.generated.worth import LEAST_EVENTS
from uqgof.models.loading import load
from uqgof.models.wrapped.model import wrap
from uqgof.null_model import NullModel

ROLE = "the generated events"
MODEL_SUFFIX = ".safetensors"


def events_of(entry: Any, train: Sample, training: TrainingSample, n_events: int, seed: int) -> Sample:
    """A model gives `n_events`. An error stands for a file that the command could not read."""
    if isinstance(entry, InputError):
        raise entry
    if isinstance(entry, str | PathLike) and fspath(entry).endswith(MODEL_SUFFIX):
        entry = load(entry, train.values.device)
    elif isinstance(entry, str | PathLike):
        entry = by_name_or_place(partial(read_events, entry), training.columns)
    if isinstance(entry, GeneratedSample):
        entry = entry.events
    elif not (isinstance(entry, Sample | list | tuple) or hasattr(entry, "__array__")):
        entry = _drawn(entry, train, n_events, seed)
    generated = training.aligned(replace(as_sample(entry, ROLE), role=ROLE))
    if len(generated) < LEAST_EVENTS:
        raise InputError(f"a generator needs at least {LEAST_EVENTS} events, not {len(generated)}")
    return generated


def by_name_or_place(read: Callable[[Any], pd.DataFrame], names: Any) -> pd.DataFrame:
    """These columns of a file; or all of them, if it has no names."""
    try:
        return read(names)
    except InputError:
        with suppress(InputError):
            if (events := read(None)).columns.inferred_type == "integer":
                return events
        raise


def _drawn(trained: Any, train: Sample, n_events: int, seed: int) -> Sample:
    try:
        model = trained if isinstance(trained, NullModel) else wrap(trained, train, device=train.values.device)
        return model.training_sample.labelled(model.sample(n_events, seed))
    except InputError:
        raise
    except Exception as error:  # the user's own code, whose failure must not cost the other entries
        raise InputError(f"drawing events failed with {first_line(error)}") from error
