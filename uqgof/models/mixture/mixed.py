"""Components over columns of any kind, which are still linear in some features q(x).

A component gives each column that has atoms a table of probabilities. Its Gaussian is a chain of regressions, one for
each row of its frame, and an event takes part only in the rows of the columns that it has in their continuum. So a
column with levels has no row of its own, and comes first: the others are regressed on it. A column with spikes comes
last, and is filled with 0 where it has one. Any given columns go in that order before all others. Rows that the same
events take part in form a *group*.

q holds the monomials once for each group, as zeros where the event is not in it, and then an indicator for each cell
of the tables. All events are in the first group.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from uqgof.models.mixture.components import Components, lower_triangle
from uqgof.numerics.kmeans import draw_categories

PRIOR_EVENTS = 0.02  # in each component: of the whole sample for its tables, and standard normal ones for each group
RIDGE_EVENTS = 1.0  # on a regression on a column that may hardly vary within a component
LOOSENING = 0.3  # the share of the whole sample in a start's tables, as EM never leaves a probability of 0


class Pattern(NamedTuple):
    groups: Tensor  # (G, D): 1 for the rows in each
    table_sizes: list[int]

    def split(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Along the last axis: (..., G, Q) of the groups, and (..., cells) of the tables."""
        n_cells = sum(self.table_sizes)
        return features[..., :-n_cells].unflatten(-1, (len(self.groups), -1)), features[..., -n_cells:]

    def normalized(self, logits: Tensor) -> Tensor:
        return torch.cat([each.log_softmax(-1) for each in logits.split(self.table_sizes, -1)], -1)

    def maximization(
        self, gaussians: Callable[[Tensor, Tensor], Components], moments: Tensor, n_events: Tensor
    ) -> "MixedComponents":
        """Each row is that of the Gaussian which fits its group. `gaussians` takes moments and variances to add."""
        (by_group, counts), one_event = self.split(moments), 1 / n_events[..., None]
        (k, n_groups), dimension = by_group.shape[1:3], self.groups.shape[1]
        row, column = lower_triangle(dimension + 1, moments.device)
        by_group = by_group + PRIOR_EVENTS * one_event[..., None] * (row == column)
        ridge = RIDGE_EVENTS * one_event[..., None] / by_group[..., :1] * (1 - self.groups.maximum(self.groups[0]))
        fitted = gaussians(by_group.flatten(1, 2), ridge.flatten(1, 2)).whitening.unflatten(1, (k, n_groups))

        identity = torch.eye(dimension + 1, dtype=moments.dtype, device=moments.device)
        rows = (fitted * self.groups[..., None]).sum(2) + identity[1:] * (1 - self.groups.sum(0))[:, None]
        inverse = torch.cat([identity[:1].expand(*rows.shape[:2], -1, -1), rows], 2)
        frames = torch.linalg.solve_triangular(inverse, identity, upper=False)
        prior = PRIOR_EVENTS * one_event * (counts.sum(1, keepdim=True) + one_event)
        return MixedComponents(moments[..., 0].log(), frames, self.normalized((counts + prior).log()), self)


@dataclass(frozen=True)
class MixedComponents(Components):
    log_tables: Tensor  # (K, cells)
    pattern: Pattern

    TENSORS = (*Components.TENSORS, "log_tables")

    @cached_property
    def log_joint(self) -> Tensor:
        terms = [self.log_density(rows) for rows in self.pattern.groups]
        terms[0][..., 0] += self.log_weights
        return torch.cat([*terms, self.log_tables], -1)

    def score_coefficients(self, rows: Tensor | None = None) -> tuple[Tensor, ...]:
        """And by the logits of each table but its last, (K, cells − tables, Q)."""
        by_group = zip(*map(super().score_coefficients, self.pattern.groups), strict=True)
        by_location, by_shape = (torch.cat(each, -1) for each in by_group)
        n_cells, n_monomials = self.log_tables.shape[-1], by_shape.shape[-1]
        by_logit = torch.nn.functional.pad(torch.ones_like(self.log_tables).diag_embed(), (n_monomials, 0))
        by_logit[..., 0] = -self.log_tables.exp()
        free = torch.cat([each[:, :-1] for each in by_logit.split(self.pattern.table_sizes, 1)], 1)
        return *(torch.nn.functional.pad(each, (0, n_cells)) for each in (by_location, by_shape)), free

    def coordinates(self) -> Tensor:
        return torch.cat([super().coordinates(), self.log_tables], -1)

    def at(self, coordinates: Tensor) -> Self:
        logits = coordinates[..., -self.log_tables.shape[-1] :]
        return replace(super().at(coordinates), log_tables=self.pattern.normalized(logits))

    def loosened(self) -> Self:
        tables = self.log_tables.exp()
        whole = (self.log_weights.exp()[..., None] * tables).sum(-2, keepdim=True)
        return replace(self, log_tables=tables.lerp(whole, LOOSENING).log())

    def draw_cells(self, component: Tensor) -> list[Tensor]:
        """For each table, the cell of each event."""
        cells = []
        for table in self.log_tables.exp().split(self.pattern.table_sizes, 1):
            cells.append(drawn := torch.empty_like(component))
            for index, probabilities in enumerate(table):
                members = (component == index).nonzero()[:, 0]
                drawn[members] = draw_categories(probabilities, len(members))
        return cells
