"""The argument `members`: flows that are trained already, from which an ensemble is drawn."""

import copy
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch

from uqgof.data.training import TrainingSample
from uqgof.errors import InputError
from uqgof.models.flows.external import ExternalDensity, ExternalMembers
from uqgof.models.flows.hyperparameters import Hyperparameters
from uqgof.models.flows.maf import BatchedMAF
from uqgof.models.flows.members import Members, SplineMembers
from uqgof.storage.digests import digest
from uqgof.storage.model_file import ModelFile

if TYPE_CHECKING:
    from uqgof.models.flows.model import FlowEnsemble


@dataclass(frozen=True)
class Pretrained:
    members: Members
    hyperparameters: Hyperparameters | None = None  # these two are unknown for the user's own members
    training: TrainingSample | None = None

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes, and can be large

    def digest(self) -> str:
        external = self.members.external if isinstance(self.members, ExternalMembers) else ()
        return digest(self.members.state_dict(), [each.probe for each in external])

    def draw(self, n: int, training: TrainingSample) -> Members:
        """n of the members at random, in their own order, for a fit to this training sample."""
        if isinstance(self.members, ExternalMembers):
            self.members.require_columns(training)
        elif self.training and self.training.columns and training.columns not in (None, self.training.columns):
            raise InputError(f"the members were fitted to the columns {list(self.training.columns)}, in that order")
        elif self.training and not self.training.is_same_as(training):
            raise InputError(
                "the members were trained on other events or weights, or with other given columns; "
                "give their training sample, or leave them out"
            )
        return self.members.select(torch.randperm(len(self.members), device="cpu")[:n].sort().values)


def gather(members: Any, ensemble_class: type["FlowEnsemble"]) -> Pretrained:
    """From ensembles, their files or folders of those; or from the user's own densities."""
    listed: list[Any] = list(members) if isinstance(members, list | tuple | torch.nn.ModuleList) else [members]
    if not listed:
        raise InputError("members is empty; give at least one, or leave it out")
    if not all(isinstance(each, ensemble_class | str | os.PathLike) for each in listed):
        return Pretrained(ExternalMembers([ExternalDensity(each, f"member {i}") for i, each in enumerate(listed)]))
    ensembles = {}
    for number, each in enumerate(listed):
        if isinstance(each, ensemble_class):
            ensembles[f"ensemble {number}"] = each
            continue
        for path in _model_files(Path(each).expanduser()):
            if (file := ModelFile.read(path)).class_name != ensemble_class.__name__:
                raise InputError(f"{path} holds a {file.class_name}, and not a FlowEnsemble")
            ensembles[str(path)] = ensemble_class.from_file(file, "cpu")
    return _merged(ensembles)


def _model_files(path: Path) -> list[Path]:
    """The file itself, or those of a run's or a sweep's folder."""
    if not path.is_dir():
        return [path]
    if not (files := [file for file in path.rglob("*.safetensors") if not file.parent.name.startswith(".")]):
        raise InputError(f"the folder {path} holds no model file")
    return sorted(files, key=lambda file: (len(str(file)), file))


def _merged(ensembles: dict[str, "FlowEnsemble"]) -> Pretrained:
    """The same events and weights give all the same preprocessing. A member that several hold counts once."""
    first_name, first = next(iter(ensembles.items()))
    groups = []
    for name, each in ensembles.items():
        if not isinstance(each.members, SplineMembers):
            raise InputError(f"{name} holds your own members; list those instead")
        if not first.training_sample.is_same_as(each.training_sample):
            raise InputError(f"{name} and {first_name} were fitted to different events or weights")
        for key, value in asdict(each.hyperparameters).items():
            if value != (other := getattr(first.hyperparameters, key)):
                raise InputError(f"{name} was trained with {key}={value}, but {first_name} with {other}")
        groups.append(copy.deepcopy(each.members).cpu())
    network = BatchedMAF(*map(torch.cat, zip(*(each.network for each in groups), strict=True)))
    seeds = torch.cat([each.seeds for each in groups])
    everyone = SplineMembers(network, groups[0].preprocessing, seeds=seeds, given=groups[0].given)
    rows = {seed: row for row, seed in enumerate(everyone.seeds.tolist())}
    distinct = everyone.select(everyone.seeds.new_tensor([*rows.values()]))
    return Pretrained(distinct, first.hyperparameters, first.training_sample)
