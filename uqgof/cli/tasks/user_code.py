"""The user's own classes and functions, which a config names."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig

from uqgof.errors import InputError


def users_object(name: str, role: str) -> Any:
    """What `module.name` stands for. The module may be installed, or lie in the working folder."""
    here = HydraConfig.get().runtime.cwd if HydraConfig.initialized() else str(Path.cwd())  # before any hydra.job.chdir
    if here not in sys.path:
        sys.path.append(here)  # workers started later inherit it
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError) as error:
        raise InputError(f"cannot import the {role} {name!r}: {error}") from error
