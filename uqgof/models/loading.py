"""Opening saved models."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from uqgof.data.model_file import ModelFile
from uqgof.density import DensityModel
from uqgof.errors import InputError
from uqgof.models.mixture.model import GaussianMixture

BUILT_IN = (GaussianMixture,)


def load(path: str | PathLike[str], device: str | torch.device = "auto") -> DensityModel:
    """Open a file written by `model.save`. Its class must be built in or already imported: a file imports nothing."""
    file = ModelFile.read(Path(path))
    classes: dict[str, Any] = {cls.__name__: cls for cls in (*_descendants(DensityModel), *BUILT_IN)}
    if file.class_name not in classes:
        raise InputError(f"{path} holds a {file.class_name!r}; import that class before loading it")
    try:
        return classes[file.class_name].from_file(file, device)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{path} does not match the class {file.class_name}: {error}") from error


def _descendants(cls: Any) -> Iterator[Any]:
    for child in cls.__subclasses__():
        yield child
        yield from _descendants(child)
