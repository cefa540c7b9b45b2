"""A digest of the code and the state behind a result, so that a resumed run takes up only its own.

The user's functions and classes are followed into their bodies, closures and globals. Installed libraries are known
by their version and the file in question, and uqgof by all of its source.
"""

import dis
import hashlib
import inspect
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import UUID

import numpy as np
import torch

PACKAGE = Path(__file__).parents[1]
INSTALLED = (f"{PACKAGE}{os.sep}", sysconfig.get_path("stdlib"))
INSTALL_FOLDERS = {"site-packages", "dist-packages"}
GLOBAL_GENERATORS = (np.random.mtrand._rand, torch.default_generator)  # every draw seeds them first
BOOKKEEPING = {"__builtins__", "__doc__", "__loader__", "__spec__", "__slotnames__", "_abc_impl"}  # Python's own


def code_digest(*objects: Any) -> str:
    """A short name that changes with the objects, with any code that they can reach, and with uqgof itself."""
    state, pending = hashlib.sha256(_own_source()), list(objects)
    seen: dict[int, tuple[int, Any]] = {}
    while pending:
        value = pending.pop()
        if isinstance(value, str | int | float | complex | None):
            state.update(f"{value!r},".encode())
        elif isinstance(value, bytes):
            state.update(hashlib.sha256(value).digest())
        elif id(value) in seen:
            state.update(b"@%d" % seen[id(value)][0])
        else:
            if not isinstance(value, tuple):  # whether two equal tuples are one object is an accident
                seen[id(value)] = len(seen), value  # kept alive, or its id would be used again
            parts = _parts(value)
            pending += [*parts, len(parts)]
    return state.hexdigest()[:16]


def _parts(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return [*value]
    if type(value) is dict:
        return [item for item in value.items() if not (isinstance(item[0], str) and item[0] in BOOKKEEPING)]
    if isinstance(value, set | frozenset):
        return sorted(map(code_digest, value))
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType | type | ModuleType):
        return _definition(value)
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, staticmethod | classmethod) or inspect.isroutine(getattr(value, "__wrapped__", None)):
        return [value.__wrapped__]
    if isinstance(value, UUID | torch.device) or any(
        value is each for each in GLOBAL_GENERATORS
    ):  # none changes a result
        return []
    if isinstance(value, torch.Tensor):
        return [value.detach().double().cpu().numpy(), value.requires_grad]
    try:
        return [[*each] if isinstance(each, Iterator) else each for each in value.__reduce_ex__(4)]  # as pickle sees it
    except Exception:  # a lock or an open file; or TorchScript, which has its code
        return [type(value), getattr(value, "code", None)]


def _definition(value: FunctionType | type | ModuleType) -> list[Any]:
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
    parts: list[Any] = [value.__name__]
    if isinstance(value, FunctionType):  # a library's may wrap the user's
        parts += [_contents(cell) for cell in value.__closure__ or ()]
    if module and _is_installed(module):
        package = sys.modules.get(module.__name__.partition(".")[0], module)
        return [*parts, str(vars(package).get("__version__")), _source_of(vars(module).get("__file__"))]
    if isinstance(value, FunctionType):
        used = _used_by(value.__code__, value.__globals__)
        return [*parts, value.__code__, value.__defaults__, value.__kwdefaults__, *used]
    return [*parts, dict(vars(value)), *getattr(value, "__bases__", ())]


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _used_by(code: CodeType, names: dict[str, Any]) -> Iterator[Any]:
    """The globals that the code loads, and the modules that it imports when it runs."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for place, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield names.get(step.argval)
        elif step.opname == "IMPORT_NAME":
            with suppress(ImportError):
                yield __import__(step.argval, names, None, steps[place - 1].argval, steps[place - 2].argval)
        elif isinstance(step.argval, CodeType):
            yield from _used_by(step.argval, names)


def _is_installed(module: ModuleType) -> bool:
    if (file := vars(module).get("__file__")) is None:
        return module.__name__ != "__main__"  # built into Python, unless it is a notebook
    return file.startswith(INSTALLED) or not INSTALL_FOLDERS.isdisjoint(Path(file).parts)


def _source_of(file: str | None) -> bytes:
    return Path(file).read_bytes() if file and file.endswith(".py") and Path(file).is_file() else b""


@cache
def _own_source() -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))).digest()
