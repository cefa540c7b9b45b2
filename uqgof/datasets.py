"""Events to try the library on."""

from uqgof.data.jets import jets
from uqgof.data.targets import bump, normal, toy2d
from uqgof.tension_examples import tension_example

__all__ = ["bump", "jets", "normal", "tension_example", "toy2d"]
