"""Columns with atoms as continuous ones, so that one integral checks a density over any kinds."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from uqgof.data.kinds import Kind
from uqgof.data.training import TrainingSample


class Unfolding:
    """Each level and each rounded value is spread evenly over a cell. Spikes get cells in a gap above the pilot."""

    def __init__(self, training: TrainingSample, pilot: Tensor) -> None:
        """Only what the model's own `pilot` sample has counts: a smooth density may have been fitted to a flag."""
        self._kinds = {index: _as_sampled(kind, pilot[:, index]) for index, kind in training.special.items()}
        self._gaps: dict[int, tuple[float, float]] = {}  # where the spikes' cells start, and the width of each
        for index, kind in self._kinds.items():
            regular = _spread_out(kind, pilot[:, index])[kind.beside_spikes(pilot[:, index])]
            top = float(regular.max()) if len(regular) else 0.0
            self._gaps[index] = top, 1.0 if kind.levels else float(training.spread[index])

    def unfolded(self, events: Tensor) -> Tensor:
        points = events.clone()
        for index, kind in self._kinds.items():
            (top, width), places = self._gaps[index], kind.spike_of(events[:, index])
            regular = _spread_out(kind, events[:, index])
            regular += (regular > top).double() * width * len(kind.spikes)
            points[:, index] = regular.where(
                places == len(kind.spikes), top + width * (places + torch.rand_like(regular))
            )
        return points

    def folded(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The events, and what their log-density gains by being unfolded."""
        events, gains = points.clone(), points.new_zeros(len(points))
        for index, kind in self._kinds.items():
            (top, width), column, n_spikes = self._gaps[index], points[:, index], len(kind.spikes)
            regular = column - (column > top).double() * width * n_spikes
            if kind.levels:
                regular = column.new_tensor(kind.levels)[regular.long().clamp(0, len(kind.levels) - 1)]
            is_spike = (column > top) & (column <= top + width * n_spikes)
            spikes = column.new_tensor([*kind.spikes, 0])[
                ((column - top) / width).clamp(0, max(n_spikes - 1, 0)).long()
            ]
            events[:, index] = spikes.where(is_spike, regular if kind.levels else kind.on_grid(regular))
            gains -= is_spike.double() * math.log(width)
        return events, gains


def _as_sampled(kind: Kind, column: Tensor) -> Kind:
    regular = column[kind.beside_spikes(column)]
    has_levels = kind.levels and kind.name != "count" and kind.nearest_level(regular)[1].all()
    has_grid = torch.allclose(kind.on_grid(regular), regular, rtol=0, atol=1e-6 * kind.step)
    spikes = kind.spikes if len(regular) < len(column) else ()
    return replace(kind, spikes=spikes, levels=kind.levels if has_levels else (), step=kind.step * has_grid)


def _spread_out(kind: Kind, column: Tensor) -> Tensor:
    noise = torch.rand_like(column)
    return kind.nearest_level(column)[0] + noise if kind.levels else column + kind.step * (noise - 0.5)
