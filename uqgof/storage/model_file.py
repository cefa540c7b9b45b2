"""The model file: safetensors with one JSON header, so that reading it runs no code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from uqgof.atomic import whole_file
from uqgof.data.training import TrainingSample
from uqgof.data.weights import WeightLaw
from uqgof.errors import InputError

FORMAT_VERSION = 1
TRAINING_FACTS = ("size", "columns", "weighted", "positions", "encoder")
TRAINING_TENSORS = ("center", "spread", "fingerprint", "resolution")


@dataclass(frozen=True)
class ModelFile:
    class_name: str
    arguments: dict[str, Any]  # the constructor's
    converged: bool
    training: TrainingSample
    parameters: dict[str, Tensor]
    buffers: dict[str, Tensor]
    module: str | None = None  # the class's; it tells namesakes apart, and is never imported
    base_training: TrainingSample | None = None  # of a model within this one, if that was fitted to other events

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
                header[f"{prefix}training"] = {name: getattr(training, name) for name in TRAINING_FACTS}
                tensors |= {prefix + name: value for name, value in _tensors_of(training).items() if value is not None}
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
            training = _training(header, tensors, "")
            base = _training(header, tensors, "base_") if "base_training" in header else None
            parameters, buffers = (
                {name: tensors[f"model/{name}"] for name in header[kind]} for kind in ("parameters", "buffers")
            )
            name, module = str(header["class"]), str(header.get("module") or "") or None
            return cls(name, header["arguments"], header["converged"], training, parameters, buffers, module, base)
        except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged, or is not a uqgof model file") from error


def _tensors_of(training: TrainingSample) -> dict[str, Tensor | None]:
    tensors = {f"training/{name}": getattr(training, name) for name in TRAINING_TENSORS}
    law = {f"weights/{name}": value for name, value in (vars(training.law) if training.law else {}).items()}
    return tensors | law | {"coarse_fingerprint": training.coarse_fingerprint}


def _training(header: dict[str, Any], tensors: dict[str, Tensor], prefix: str) -> TrainingSample:
    facts, law = header[f"{prefix}training"], _under(f"{prefix}weights/", tensors)
    return TrainingSample(
        facts["size"],
        facts["columns"] and tuple(facts["columns"]),
        facts["weighted"],
        **_under(f"{prefix}training/", tensors),
        law=WeightLaw(**law) if law else None,
        positions=tuple(facts.get("positions") or ()) or None,
        coarse_fingerprint=tensors.get(f"{prefix}coarse_fingerprint"),
        encoder=facts.get("encoder"),
    )


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): each for name, each in tensors.items() if name.startswith(prefix)}
