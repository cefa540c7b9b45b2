"""Opening saved models. A file only chooses among classes that are built in, imported or declared by a package."""

import pkgutil
from collections.abc import Iterator
from importlib.metadata import entry_points
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import torch

from uqgof.density import DensityModel
from uqgof.errors import InputError
from uqgof.report.folder import MODEL_FILE
from uqgof.storage.model_file import ModelFile

if TYPE_CHECKING:
    from uqgof.embedding.model import Embedding
    from uqgof.models.generated.model import GeneratedSample
    from uqgof.two_sample.reweighting.reweighter import Reweighter

Model: TypeAlias = "DensityModel | GeneratedSample"

ENTRY_POINT_GROUP = "uqgof.models"
BUILT_IN = {  # imported only when a file needs them, since the flows' libraries are slow to load
    "Embedding": "uqgof.embedding.model",
    "FlowEnsemble": "uqgof.models.flows.model",
    "GaussianMixture": "uqgof.models.mixture.model",
    "GeneratedSample": "uqgof.models.generated.model",
    "Reweighter": "uqgof.two_sample.reweighting.reweighter",
    "Tilted": "uqgof.models.tilted.model",
}


def load(path: str | PathLike[str], device: str | torch.device = "auto") -> "Model | Embedding | Reweighter":
    """Open a file written by the `save` of a model, an embedding or a reweighter, or the one in a run's folder.

    Its class must be built in, already imported, or an installed package's entry point in the group "uqgof.models".
    """
    path = Path(path).expanduser()
    file = ModelFile.read(path / MODEL_FILE if (path / MODEL_FILE).is_file() else path)
    cls = class_of(file, path)
    try:
        return cls.from_file(file, device)
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise InputError(f"{path} does not match the class {file.class_name}: {error}".splitlines()[0]) from error


def class_of(file: ModelFile, path: str | PathLike[str]) -> Any:
    name = file.class_name
    if name in BUILT_IN and (file.module is None or file.module.startswith("uqgof.")):
        return pkgutil.resolve_name(f"{BUILT_IN[name]}:{name}")
    if file.module not in _imported(name):
        _import_declared(name)
    by_module = _imported(name)
    if file.module in by_module:
        return by_module[file.module]
    if len(by_module) > 1:
        raise InputError(f"{path} holds a {name!r}, and each of {', '.join(by_module)} has one; import only its own")
    if not by_module:
        raise InputError(
            f"{path} holds a {name!r}; import that class before loading it, or in the command add model=ITS_CONFIG"
        )
    return by_module.popitem()[1]  # the class has moved, as from a script into a package


def _imported(name: str) -> dict[str, Any]:
    """The users' classes of this name, by module. Of one that a notebook has redefined, the newest."""
    classes = (cls for cls in _descendants(DensityModel) if cls.__name__ == name)
    return {cls.__module__: cls for cls in classes if cls.__module__ != BUILT_IN.get(name)}


def _import_declared(name: str) -> None:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        if entry.attr == name:
            try:
                entry.load()
            except (AttributeError, ImportError) as error:
                raise InputError(f"the installed plugin {entry.value} cannot be imported: {error}") from error


def _descendants(cls: Any) -> Iterator[Any]:
    for child in cls.__subclasses__():
        yield child
        yield from _descendants(child)
