"""How a mixture sees events, given their kinds and its warp. For plain columns it only warps and scales them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from uqgof.data.kinds import Kind
from uqgof.data.training import TrainingSample
from uqgof.models.mixture.components import Components, monomials
from uqgof.models.mixture.mixed import MixedComponents, Pattern
from uqgof.models.mixture.warp import Warp

LOG_UNSEEN = -25.0  # a new value has this much less probability than the nearest known one
WIDEST_SPACING, SPAN_OF_LEVELS = 1.5, 6.0  # in spreads, as are the next
FIRST_SPIKE = -4.5  # where the kernels see it
LEVELS_IN_STARTS, SPIKES_IN_STARTS = 0.5, 1.5  # their weight in k-means


class Seen(NamedTuple):
    points: Tensor  # (N, D): warped and standardised, with 0 for a spike
    spikes: dict[int, Tensor]  # by column: each event's place among the spikes, or their number
    cells: dict[int, Tensor]  # by column: each event's cell in its table
    log_jacobian: Tensor  # of the way to `points`; −∞ beyond an edge. This and the next leave out given columns.
    n_unseen: Tensor  # values that no table has a cell for


class Layout:
    def __init__(self, training: TrainingSample, warp_table: Tensor | None, device: torch.device) -> None:
        self.training, self.warp, self.kinds = training, Warp(warp_table), training.kinds
        self.discrete = [index for index, kind in enumerate(self.kinds) if kind.levels]
        self.free = [index for index, kind in enumerate(self.kinds) if not kind.atoms]
        self.spiked = spiked = [index for index, kind in enumerate(self.kinds) if kind.spikes and not kind.levels]
        # The columns in the order of the rows of a component's frame, and the rows that are fitted
        self.order = sorted(self.discrete + self.free + spiked, key=lambda index: index not in training.given)
        self.open_rows = [row for row, index in enumerate(self.order) if index not in self.discrete]

        # Of the columns that have their spikes together, the first holds the table
        heads = {index: index if (other := self.kinds[index].follows) is None else other for index in spiked}
        self._leaders = {index: next(i for i in self.order if heads.get(i) == head) for index, head in heads.items()}
        self.tabled = self.discrete + sorted(set(self._leaders.values()))

        # The units of those rows
        self.center, self.spread = (each[self.order].to(device) for each in (training.center, training.spread))
        for row in map(self.order.index, self.discrete):
            self.center[row], self.spread[row] = 0, 1

        self.pattern: Pattern | None = None
        if self.tabled:
            groups = [self.free, *([i for i in spiked if self._leaders[i] == each] for each in self._heads)]
            masks = self.spread.new_tensor([[index in group for index in self.order] for group in groups])
            self.pattern = Pattern(masks, [len(kind.atoms) + (not kind.levels) for kind in self._tabled_kinds])

    @property
    def _heads(self) -> list[int]:
        """The first column of each further group."""
        return self.tabled[len(self.discrete) :]

    @property
    def _tabled_kinds(self) -> list[Kind]:
        return [self.kinds[index] for index in self.tabled]

    @property
    def component_size(self) -> int:
        """The parameters of one, with its weight."""
        cells = sum(size - 1 for size in self.pattern.table_sizes) if self.pattern else 0
        return sum(row + 2 for row in self.open_rows) + 1 + cells

    def see(self, events: Tensor) -> Seen:
        spikes = {index: kind.spike_of(events[:, index]) for index, kind in enumerate(self.kinds) if kind.spikes}
        is_spike = {index: places < len(self.kinds[index].spikes) for index, places in spikes.items()}
        warped, log_jacobian = self.warp.forward(events, skipped=is_spike, given=self.training.given)
        points, cells, n_unseen = self.training.standardize(warped), {}, torch.zeros_like(log_jacobian)
        log_spreads = self.training.spread.log().tolist()
        for index in self.training.given:
            log_spreads[index] = 0
        log_jacobian -= sum(log_spreads[index] for index in self.free)
        for index in self.discrete:
            kind = self.kinds[index]
            places, is_known = kind.nearest_level(events[:, index])
            cells[index] = places + len(kind.spikes)
            if kind.labels or index not in self.training.given:  # a given number, such as an energy, stays one
                points[:, index] = self._of_levels(index)[places]
            if kind.spikes:
                cells[index], is_known = spikes[index].where(is_spike[index], cells[index]), is_known | is_spike[index]
            n_unseen += ~is_known & (index not in self.training.given)
        for index, leader in self._leaders.items():
            cells[leader] = spikes[leader]
            n_unseen += (is_spike[index] != is_spike[leader]) & (index not in self.training.given)
            log_jacobian -= log_spreads[index] * (~is_spike[index]).double()
        for index, chosen in is_spike.items():
            for low, high in reversed(self._holes(index)):
                points[:, index] -= points[:, index].clamp(low, high) - low
            points[:, index].masked_fill_(chosen, 0)
        return Seen(points, spikes, cells, log_jacobian, n_unseen)

    def _holes(self, index: int) -> list[list[float]]:
        """The cells of a grid that spikes take up, in rising order. They are closed, so that nothing else falls in."""
        kind, center, spread = self.kinds[index], self.training.center[index], self.training.spread[index]
        if kind.levels or not kind.step:
            return []
        spikes = center.new_tensor(kind.spikes)[:, None]
        ends, log_slopes = self.warp.of(index).forward(spikes + center.new_tensor([-0.5, 0.5]) * kind.step)
        is_cell = ((kind.on_grid(spikes) - spikes).abs() < kind.step / 4) & log_slopes.isfinite()
        return ((ends[is_cell.all(1)] - center) / spread).tolist()

    def _of_levels(self, index: int) -> Tensor:
        """Where they lie: evenly spaced, about the median."""
        kind, median = self.kinds[index], self.training.center[index, None]
        places = torch.arange(len(kind.levels), dtype=torch.float64, device=self.spread.device)
        return (places - int(kind.nearest_level(median)[0])) * min(WIDEST_SPACING, SPAN_OF_LEVELS / len(places))

    def features(self, seen: Seen) -> Tensor:
        """q, shape (Q, N)."""
        q = monomials(seen.points if self.order == sorted(self.order) else seen.points[:, self.order])
        if self.pattern is None:
            return q
        groups = (q * (seen.cells[index] == len(self.kinds[index].spikes)) for index in self._heads)
        sizes = zip(self.tabled, self.pattern.table_sizes, strict=True)
        cells = (torch.nn.functional.one_hot(seen.cells[index], size).T.to(q) for index, size in sizes)
        return torch.cat([q, *groups, *cells])

    def log_prob(self, components: Components, events: Tensor) -> Tensor:
        seen = self.see(events)
        return components.shares(self.features(seen))[2] + seen.log_jacobian + LOG_UNSEEN * seen.n_unseen

    def for_starts(self, seen: Seen) -> Tensor:
        """The points that k-means parts."""
        if self.pattern is None:
            return seen.points
        scales = seen.points.new_tensor([LEVELS_IN_STARTS if kind.levels else 1 for kind in self.kinds])
        spikes = (SPIKES_IN_STARTS * seen.spikes[i][:, None] for i in self.tabled if self.kinds[i].spikes)
        return torch.cat([seen.points * scales, *spikes], 1)

    def for_kernels(self, events: Tensor) -> Tensor:
        """On the scale of the user's units, with the spikes in a row beside the other values."""
        if self.pattern is None:
            return self.warp.forward(events, given=self.training.given)[0]
        points, spikes, *_ = self.see(events)
        for index, places in spikes.items():
            beside = FIRST_SPIKE - WIDEST_SPACING * places.double()
            points[:, index] = beside.where(places < len(self.kinds[index].spikes), points[:, index])
        return self._in_users_scale(points)

    def _in_users_scale(self, points: Tensor) -> Tensor:
        return self.training.center.to(points) + self.training.spread.to(points) * points

    def draw(self, components: Components, component: Tensor, known: Seen | None = None) -> Tensor:
        """An event from each of these components, before any rounding. The given columns are those of `known`."""
        drawn = components.draw_cells(component) if isinstance(components, MixedComponents) else []
        cells, given = dict(zip(self.tabled, drawn, strict=True)), [*self.training.given]
        points = self.spread.new_zeros(len(component), len(self.kinds))
        if known:
            cells |= {index: cell for index, cell in known.cells.items() if index in given}
            points[:, given] = known.points[:, given]
        cells |= {index: cells[leader] for index, leader in self._leaders.items()}
        atoms = torch.full_like(points, math.nan)
        for index, cell in cells.items():
            kind = self.kinds[index]
            atoms[:, index] = points.new_tensor([*kind.atoms, math.nan])[cell]
            if kind.levels and index not in given:
                points[:, index] = torch.nn.functional.pad(self._of_levels(index), (len(kind.spikes), 0))[cell]
        is_open = atoms.isnan()[:, self.order]
        is_open[:, : len(given)] = False
        points[:, self.order] = components.complete(points[:, self.order], is_open, component)
        for index in self._leaders:
            for low, high in self._holes(index):
                points[:, index] += (high - low) * (points[:, index] > low).double()
        return self.warp.inverse(self._in_users_scale(points)).where(atoms.isnan(), atoms)
