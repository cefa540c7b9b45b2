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
TRAINING_TENSORS = ("center", "spread", "fingerprint")


@dataclass(frozen=True)
class ModelFile:
    class_name: str
    arguments: dict[str, Any]  # the constructor's
    converged: bool
    training: TrainingSample
    parameters: dict[str, Tensor]
    buffers: dict[str, Tensor]
    module: str | None = None  # the class's; it tells namesakes apart, and is never imported

    def write(self, path: Path) -> None:
        training = self.training
        header = {
            "format": FORMAT_VERSION,
            "class": self.class_name,
            "module": self.module,
            "arguments": self.arguments,
            "converged": self.converged,
            "training": {"size": training.size, "columns": training.columns, "weighted": training.weighted},
            "parameters": list(self.parameters),  # their order is that of the scores
            "buffers": list(self.buffers),
        }
        tensors = {f"training/{name}": getattr(training, name) for name in TRAINING_TENSORS}
        tensors |= {f"weights/{name}": value for name, value in (vars(training.law) if training.law else {}).items()}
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
            facts = header["training"]
            law = {name.removeprefix("weights/"): each for name, each in tensors.items() if name.startswith("weights/")}
            training = TrainingSample(
                facts["size"],
                facts["columns"] and tuple(facts["columns"]),
                facts["weighted"],
                **{name: tensors[f"training/{name}"] for name in TRAINING_TENSORS},
                law=WeightLaw(**law) if law else None,
            )
            parameters, buffers = (
                {name: tensors[f"model/{name}"] for name in header[kind]} for kind in ("parameters", "buffers")
            )
            name, module = str(header["class"]), str(header.get("module") or "") or None
            return cls(name, header["arguments"], header["converged"], training, parameters, buffers, module)
        except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged, or is not a uqgof model file") from error
