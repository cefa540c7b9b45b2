"""zuko, without the change that importing it makes to the checks of all torch distributions."""

from torch.distributions import Distribution

_checks = Distribution._validate_args
import zuko  # noqa: E402

Distribution.set_default_validate_args(_checks)

__all__ = ["zuko"]
