"""`weights_file`: a weight for each row of the training files, as `uqgof reweight` writes them."""

from collections.abc import Sequence

import numpy as np

from uqgof.cli.config import Config
from uqgof.cli.tasks.reader import File
from uqgof.data.files import read_events
from uqgof.data.origin import Origin
from uqgof.errors import InputError
from uqgof.numerics.arrays import Array


def with_saved_weights(config: Config, files: list[File], scales: Sequence[float] = (1,)) -> list[File]:
    """They replace the old weights times the scale factors. Varied weights change in the same proportion."""
    if (path := config.get("weights_file")) is None:
        return files
    if len(origins := [origin for each in files if (origin := Origin.of(each.events))]) < len(files):
        raise InputError("weights_file= needs the training sample's own files, read without an embedding")
    saved = _of_kept_rows(path, Origin.joined(origins), config["encoding"])
    parts = np.split(saved, np.cumsum([len(each.events) for each in files])[:-1])
    return [_reweighted(file, part / scale) for file, part, scale in zip(files, parts, scales, strict=True)]


def _of_kept_rows(path: str, origin: Origin, encoding: str) -> Array:
    table = read_events(path, drop_invalid=True, encoding=encoding)
    if table.shape[1] > 1 or table.dtypes.iloc[0].kind != "f" or (own := Origin.of(table)) is None:
        raise InputError(f"{path} must hold one column of weights")
    if len(own.kept) != len(origin.kept):
        raise InputError(f"{path} has {len(own.kept):,} rows, but the training files have {len(origin.kept):,}")
    if len(missing := origin.places()[~own.kept[origin.kept]]):
        file, row = missing.iloc[0]
        raise InputError(f"{path} has no weight for row {row + 1} of {file}; give the cuts with which it was made")
    return own.in_all_rows(table.to_numpy()[:, 0], np.nan)[origin.kept]


def _reweighted(file: File, weights: Array) -> File:
    factors = weights if file.weights is None else weights / file.weights.replace(0, np.inf)
    return File(file.events, {name: each * factors for name, each in file.aside.items()}, weights)
