"""The digests that tie a saved null distribution to its model. Released files hold them, so they must not change."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor

DEPTH = 8  # to which nested objects are compared
RELEASED_NAMES = {"WeightVariance": "WeightLaw"}  # under which classes first entered a digest


def digest(*parts: Any) -> str:
    """A short name for values, arrays, functions and objects made of them, which changes with any of them."""
    return hashlib.sha256(json.dumps(_comparable(parts, DEPTH), sort_keys=True).encode()).hexdigest()[:16]


def _comparable(value: Any, depth: int) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if depth == 0 or isinstance(value, type | ModuleType):
        return getattr(value, "__name__", type(value).__name__)
    if isinstance(value, Mapping):
        return {str(key): _comparable(each, depth - 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(each, depth - 1) for each in value]
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return hashlib.sha256((value.numpy(force=True) if isinstance(value, Tensor) else value).tobytes()).hexdigest()
    if isinstance(value, FunctionType):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        return _comparable([value.__qualname__, value.__code__.co_consts, value.__defaults__, captured], depth - 1)
    if isinstance(value, partial):
        return _comparable([value.func, value.args, value.keywords], depth)
    state = getattr(value, "__dict__", None) or re.sub(r"0x[0-9a-f]+", "", repr(value))  # less any address
    name = type(value).__name__
    return [RELEASED_NAMES.get(name, name), _comparable(state, depth - 1)]
