"""The choices that define the statistic."""

from dataclasses import dataclass

from uqgof.engine.kernels import Kernels
from uqgof.engine.nuisances import Nuisances


@dataclass(frozen=True)
class Settings:
    kernels: Kernels
    lambda_max: float | None  # the SIGMA paper's cut, in the units of θ
    reference_size: int | None
    profiled: bool  # t_comp, or else t_point
    linear_only: bool  # keep only the directions that a toy can move along
    narrower: list[list[float]]  # the further widths that the scan searches
    nuisances: Nuisances
    computed: bool = False  # the statistic of `engine.computed`, or else that of the SIGMA paper

    @property
    def scan(self) -> bool:
        return bool(self.narrower)
