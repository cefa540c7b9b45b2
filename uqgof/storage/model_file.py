"""The model file: safetensors with one JSON header, so that reading it runs no code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from uqgof.errors import InputError
from uqgof.storage.atomic import whole_file

FORMAT_VERSION = 2  # format 1 is the same without kinds of column, given columns and straightened warps


class Section(NamedTuple):
    """What a file holds of a training sample."""

    facts: dict[str, Any]
    tensors: dict[str, Tensor]


@dataclass(frozen=True)
class ModelFile:
    class_name: str
    arguments: dict[str, Any]  # the constructor's
    converged: bool
    training: Section
    parameters: dict[str, Tensor]
    buffers: dict[str, Tensor]
    module: str | None = None  # the class's; it tells namesakes apart, and is never imported
    base_training: Section | None = None  # of a model within this one, if that was fitted to other events

    def write(self, path: Path) -> None:
        header = {
            "format": FORMAT_VERSION,
            "class": self.class_name,
            "module": self.module,
            "arguments": self.arguments,
            "converged": self.converged,
            "parameters": list(self.parameters),  # their order is that of the scores
            "buffers": list(self.buffers),
        }
        tensors: dict[str, Tensor] = {}
        for prefix, training in (("", self.training), ("base_", self.base_training)):
            if training is not None:
                header[f"{prefix}training"] = training.facts
                tensors |= {prefix + name: value for name, value in training.tensors.items()}
        tensors |= {f"model/{name}": value for name, value in (self.parameters | self.buffers).items()}
        copies = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
        with whole_file(path) as draft:
            draft.write_bytes(save(copies, {"uqgof": json.dumps(header)}))

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"there is no model file at {path}")
        try:
            with safe_open(path, framework="pt") as file:
                header = json.loads(file.metadata()["uqgof"])
                if header["format"] > FORMAT_VERSION:
                    raise InputError(f"{path} has the newer model format {header['format']}; upgrade uqgof to open it")
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (not a dict)
            training = Section(dict(header["training"]), tensors)
            base = Section(header["base_training"], under("base_", tensors)) if "base_training" in header else None
            parameters, buffers = (
                {name: tensors[f"model/{name}"] for name in header[kind]} for kind in ("parameters", "buffers")
            )
            name, module = str(header["class"]), str(header.get("module") or "") or None
            return cls(name, header["arguments"], header["converged"], training, parameters, buffers, module, base)
        except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged, or is not a uqgof model file") from error


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): each for name, each in tensors.items() if name.startswith(prefix)}
