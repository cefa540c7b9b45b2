"""Members that are trained already, from which ensembles are drawn."""

import copy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import torch

from uqgof.data.training import TrainingSample
from uqgof.errors import InputError
from uqgof.models.flows.given import GivenMembers
from uqgof.models.flows.members import Members, SplineMembers
from uqgof.models.flows.recipe import Recipe
from uqgof.storage import checkpoint
from uqgof.storage.digests import digest


def model_files(location: checkpoint.Location) -> list[Path]:
    """The file itself, or those of a run's or a sweep's folder."""
    path = Path(location).expanduser()
    if not path.is_dir():
        return [path]
    found = [file for file in path.rglob("*.safetensors") if not file.parent.name.startswith(".")]
    if not found:
        raise InputError(f"the folder {path} holds no model file")
    return sorted(found, key=lambda file: (len(str(file)), file))


@dataclass(frozen=True)
class TrainedMembers:
    members: Members
    recipe: Recipe | None = None  # these two are unknown for the user's own members
    training: TrainingSample | None = None

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes, and can be large

    @classmethod
    def merged(cls, named: dict[str, Self]) -> Self:
        first_name, first = next(iter(named.items()))
        groups = []
        for name, each in named.items():
            if not (isinstance(each.members, SplineMembers) and each.recipe and first.recipe):
                raise InputError(f"{name} holds your own members; list those instead")
            if not first._was_trained_on(each.training):
                raise InputError(f"{name} and {first_name} were fitted to different events or weights")
            for key, value in asdict(each.recipe).items():
                if value != (other := getattr(first.recipe, key)):
                    raise InputError(f"{name} was trained with {key}={value}, but {first_name} with {other}")
            groups.append(copy.deepcopy(each.members).cpu())
        return cls(SplineMembers.joined(groups), first.recipe, first.training)

    def digest(self) -> str:
        given = self.members.given if isinstance(self.members, GivenMembers) else ()
        return digest(self.members.state_dict(), [each.probe for each in given])

    def draw(self, n: int, training: TrainingSample) -> Members:
        """n of the members at random, in the pool's order, for a fit to this training sample."""
        if isinstance(self.members, GivenMembers):
            self.members.require_columns(training)
        elif self.training and self.training.columns and training.columns not in (None, self.training.columns):
            raise InputError(f"the members were fitted to the columns {list(self.training.columns)}, in that order")
        elif not self._was_trained_on(training):
            raise InputError(
                "the members were trained on other events or weights; give their training sample, or leave them out"
            )
        return self.members.select(torch.randperm(len(self.members), device="cpu")[:n].sort().values)

    def _was_trained_on(self, other: TrainingSample | None) -> bool:
        """The same events with the same weights, which also set the flows' coordinates."""
        return self.training is not None and other is not None and self.training.is_same_as(other)
