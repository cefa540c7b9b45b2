"""θ, in the user's units, to and from the components of the standardised events.

The rows of a frame that belong to columns with levels are fixed, and are no part of θ.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from uqgof.models.mixture.components import Components, lower_triangle
from uqgof.models.mixture.layout import Layout
from uqgof.models.mixture.mixed import MixedComponents


def of_components(components: Components, layout: Layout) -> dict[str, Tensor]:
    factors, (row, column) = layout.spread[:, None] * components.frames[:, 1:, 1:], _entries(layout)
    factors.diagonal(dim1=1, dim2=2).log_()
    found = {
        "logits": _logits(components.log_weights),
        "locations": (layout.center + layout.spread * components.means)[:, layout.open_rows],
        "shapes": factors[:, row, column].contiguous(),
    }
    if isinstance(components, MixedComponents):
        found["tables"] = torch.cat([*map(_logits, components.log_tables.split(components.pattern.table_sizes, 1))], 1)
    return found


def as_components(
    layout: Layout, logits: Tensor, locations: Tensor, shapes: Tensor, tables: Tensor | None
) -> Components:
    frames = pad(cholesky(shapes, layout) / layout.spread[:, None], (1, 0, 1, 0))
    frames[:, 0, 0] = 1
    rows = layout.open_rows
    frames[:, [1 + row for row in rows], 0] = (locations - layout.center[rows]) / layout.spread[rows]
    if tables is None or layout.pattern is None:
        return Components(log_probabilities(logits), frames)
    by_table = tables.split([size - 1 for size in layout.pattern.table_sizes], 1)
    log_tables = torch.cat([*map(log_probabilities, by_table)], 1)
    return MixedComponents(log_probabilities(logits), frames, log_tables, layout.pattern)


def cholesky(shapes: Tensor, layout: Layout) -> Tensor:
    """L, shape (K, D, D)."""
    entries = shapes.new_zeros(len(shapes), len(layout.order), len(layout.order))
    entries[:, *_entries(layout)] = shapes
    return entries.tril(-1) + entries.diagonal(dim1=1, dim2=2).exp().diag_embed()


def score_coefficients(components: Components, layout: Layout) -> tuple[Tensor, ...]:
    """For each group of θ but the logits of the weights."""
    by_location, by_shape, *by_table = components.score_coefficients()
    by_location = (by_location / layout.spread[:, None])[:, layout.open_rows]
    return by_location, by_shape[:, _open_entries(layout)] / _shape_units(layout.spread, layout)[:, None], *by_table


def units(layout: Layout, shapes: Tensor, n_parameters: int) -> Tensor:
    """A component's own widths for what is a length, and else 1."""
    widths = cholesky(shapes, layout).norm(dim=2)
    lengths = torch.cat([widths[:, layout.open_rows].flatten(), _shape_units(widths, layout).flatten()])
    return pad(lengths, (len(shapes) - 1, n_parameters - len(lengths) - len(shapes) + 1), value=1)


def _entries(layout: Layout) -> tuple[Tensor, Tensor]:
    """The row and the column of L for each of a component's `shapes`."""
    row, column = lower_triangle(len(layout.order), layout.spread.device)
    return row[(entries := _open_entries(layout))], column[entries]


def _open_entries(layout: Layout) -> list[int]:
    """Their places in the lower triangle."""
    return [row * (row + 1) // 2 + column for row in layout.open_rows for column in range(row + 1)]


def _shape_units(lengths: Tensor, layout: Layout) -> Tensor:
    """The unit of each of `shapes`, given a length for each column. Logarithms have none."""
    row, column = _entries(layout)
    return torch.where(row == column, 1, lengths[..., row])


def _logits(logs: Tensor) -> Tensor:
    return logs[..., :-1] - logs[..., -1:]


def log_probabilities(logits: Tensor) -> Tensor:
    return pad(logits, (0, 1)).log_softmax(-1)
