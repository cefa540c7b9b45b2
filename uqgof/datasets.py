"""Events to try the library on."""

from uqgof.data.targets import bump, normal, toy2d

__all__ = ["bump", "normal", "toy2d"]
