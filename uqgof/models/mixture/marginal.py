"""A mixture's density of its given columns alone, by which the whole density is divided to make it conditional.

Those columns come first in each component's chain of regressions. Their density is then the first terms of the same
sum, with the same features q.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from uqgof.models.mixture.components import Components
from uqgof.models.mixture.layout import Layout
from uqgof.models.mixture.mixed import MixedComponents


def marginal_of(components: Components, layout: Layout) -> Components:
    given = layout.training.given
    rows = layout.spread.new_tensor([index in given for index in layout.order])
    if not isinstance(components, MixedComponents):
        return _Marginal(components.log_weights, components.frames, rows)
    pattern = components.pattern._replace(groups=components.pattern.groups * rows)
    sizes = zip(layout.tabled, pattern.table_sizes, strict=True)
    cells = rows.new_tensor([index in given for index, size in sizes for _ in range(size)])
    return _MixedMarginal(components.log_weights, components.frames, components.log_tables, pattern, cells)


@dataclass(frozen=True)
class _Marginal(Components):
    rows: Tensor  # 1 for those that count

    def log_density(self, rows: Tensor | None = None) -> Tensor:
        return super().log_density(self.rows)

    def score_coefficients(self, rows: Tensor | None = None) -> tuple[Tensor, ...]:
        return super().score_coefficients(self.rows)


@dataclass(frozen=True)
class _MixedMarginal(MixedComponents):
    cells: Tensor  # 1 for those of the tables that count

    @cached_property
    def log_joint(self) -> Tensor:
        return MixedComponents(self.log_weights, self.frames, self.log_tables * self.cells, self.pattern).log_joint

    def score_coefficients(self, rows: Tensor | None = None) -> tuple[Tensor, ...]:
        *of_gaussians, by_logit = super().score_coefficients()
        counted = torch.cat([each[:-1] for each in self.cells.split(self.pattern.table_sizes)])
        return *of_gaussians, by_logit * counted[:, None]
