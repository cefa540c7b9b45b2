"""Checks that a `DensityModel` keeps its contract, for its author's own tests."""

from uqgof.testing.contract import Checked, check_density_model
from uqgof.testing.fault import ModelFault

__all__ = ["Checked", "ModelFault", "check_density_model"]
