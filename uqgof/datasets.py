"""Events to try the library on."""

from uqgof.data.targets import toy2d

__all__ = ["toy2d"]
