"""Monotone maps of single columns, which turn hard edges and heavy tails into shapes that Gaussians can follow.

A heavy tail is drawn in by asinh. A column with edges then goes through a distribution function, uniform between two
edges and exponential beside one, and Φ⁻¹: a density that is finite at an edge gets a normal tail there. In three or
more columns, where a mixture has no components to spare, a skew is straightened by sinh(power · asinh y + skew). Last,
the column is given back its own centre and spread.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy import optimize, special
from torch import Tensor
from torch.special import log_ndtr, ndtri

from uqgof.data.bounds import PADDING_EVENTS, Edges
from uqgof.data.sample import Sample
from uqgof.data.training import center_and_spread
from uqgof.numerics.blocks import blocks

HEAVY_BEYOND = 7.0  # spreads from the median, for at least three events
BEYOND_THE_LARGEST = 2.0  # the same beside one edge, in scales of an exponential tail, past its largest value
ONE_CLUSTER = 1e-3  # far events that are this close to one another are no tail
KNEE = 1.5  # spreads within which asinh is nearly linear
TINY = 1e-300
N_QUANTILES = 1024
POWERS, SKEWS = (0.3, 1.25), (-1.5, 1.5)
LEAST_GAIN = 0.003  # nats per event, for which a skew is straightened
LEAST_NORMALITY = 0.997  # the correlation with normal quantiles that it must reach, which separate clusters do not


@dataclass(frozen=True)
class ColumnWarp:
    low: float
    high: float
    low_pad: float
    high_pad: float
    center: float
    knee: float  # 0 for a light tail
    sliver: float  # the quantile given to an event that lies exactly on an edge
    offset: float = 0.0
    gain: float = 1.0
    middle: float = 0.0  # this and the rest are of the straightening
    scale: float = 0.0  # 0 for none
    power: float = 1.0
    skew: float = 0.0

    @classmethod
    def fitted(cls, column: Tensor, edges: Edges, tame_tails: bool, straighten: bool) -> Self:
        center, spread = map(float, center_and_spread(column[:, None]))
        reach = HEAVY_BEYOND * spread
        if math.isfinite(edges.low) != math.isfinite(edges.high):  # that warp suits an exponential tail as it is
            scale = min(center - edges.low, edges.high - center) / math.log(2)
            reach = max(reach, min(scale, 2 * spread) * (math.log(len(column)) + BEYOND_THE_LARGEST))
        far = column[(column - center).abs() > reach] - center
        heavy = tame_tails and len(far) >= 3 and far.std() > ONE_CLUSTER * far.abs().mean()
        if not edges.low < center < edges.high:  # most events sit on a bound
            center = float(column.mean())
        warp = cls(*edges, center, KNEE * spread if heavy else 0.0, 0.5 / len(column))
        warp = warp._straightened(column) if straighten else warp
        if warp.is_idle:
            return warp
        new_center, new_spread = map(float, center_and_spread(warp.forward(column)[0][:, None]))
        return replace(warp, offset=center - new_center * spread / new_spread, gain=spread / new_spread)

    def _straightened(self, column: Tensor) -> Self:
        """With the power and skew under which the column is most likely to be normal, if that is worth it."""
        levels = (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES
        values = np.quantile(self.forward(column)[0].cpu().numpy(), levels)
        middle, scale = float(np.median(values)), float(values.std()) or 1.0
        angles = np.arcsinh((values - middle) / scale)

        def loss(shape: Sequence[float]) -> float:
            turned = shape[0] * angles + shape[1]
            return float(np.log(np.sinh(turned).std() + TINY) - np.log(shape[0] * np.cosh(turned)).mean())

        power, skew = best = optimize.minimize(loss, [1, 0], bounds=[POWERS, SKEWS]).x.round(3).tolist()
        if loss([1, 0]) - loss(best) < max(LEAST_GAIN, 10 / len(column)):
            return self
        is_normal = np.corrcoef(np.sinh(power * angles + skew), special.ndtri(levels))[0, 1] > LEAST_NORMALITY
        return replace(self, middle=middle, scale=scale, power=power, skew=skew) if is_normal else self

    @property
    def is_idle(self) -> bool:
        return not (self.knee or self.has_edge or self.scale)

    @property
    def has_edge(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The warped values, which are always finite, and the log of the slope, which is −∞ beyond an edge."""
        y = self._drawn_in(x)
        log_slope = (x != self._within_pads(x)).to(x) * -math.log(PADDING_EVENTS)
        if self.knee:
            log_slope -= (y / self.knee).cosh().log()
        if self.has_edge:
            below, above, log_density = self._shares(y)
            share = torch.where(torch.minimum(below, above) == 0, self.sliver, torch.minimum(below, above))
            y = ndtri(share.clamp(min=TINY)).copysign(below - above)
            log_slope += log_density + (y.square() + math.log(2 * math.pi)) / 2
            log_slope.masked_fill_((x < self.low) | (x > self.high), -math.inf)
        if self.scale:
            angle = ((y - self.middle) / self.scale).asinh()
            turned = self.power * angle + self.skew
            y, log_slope = turned.sinh(), log_slope + (self.power / self.scale * turned.cosh() / angle.cosh()).log()
        return self.offset + self.gain * y, log_slope + math.log(self.gain)

    def inverse(self, warped: Tensor) -> Tensor:
        y, (low, high) = (warped - self.offset) / self.gain, self._edges
        if self.scale:
            y = self.middle + self.scale * ((y.asinh() - self.skew) / self.power).sinh()
        if math.isfinite(high - low):
            inward = (high - low) * log_ndtr(-y.abs()).exp()
            y = torch.where(y < 0, low + inward, high - inward)
        elif self.has_edge:
            edge = low if math.isfinite(low) else high
            y = edge + edge / math.log(2) * log_ndtr(math.copysign(1, edge) * y)
        x = self.center + (self.knee * (y / self.knee).sinh() if self.knee else y)
        return self._within_pads(x).lerp(x, PADDING_EVENTS).clamp(self.low, self.high)

    def _drawn_in(self, x: Tensor) -> Tensor:
        """With the pads shrunk to the width of one event, which is all that they should hold, and asinh applied."""
        inner = self._within_pads(x)
        y = inner - self.center + (x - inner).nan_to_num() / PADDING_EVENTS
        return self.knee * (y / self.knee).asinh() if self.knee else y

    def _within_pads(self, x: Tensor) -> Tensor:
        return x.clamp(self.low + self.low_pad, self.high - self.high_pad)

    @property
    def _edges(self) -> list[float]:
        return self._drawn_in(torch.tensor([self.low, self.high], dtype=torch.float64, device="cpu")).tolist()

    def _shares(self, y: Tensor) -> tuple[Tensor, Tensor, Tensor | float]:
        """The simple distribution's mass below and above y, and its log-density. The exponential's median is 0."""
        low, high = self._edges
        if math.isfinite(high - low):
            return (y - low) / (high - low), (high - y) / (high - low), -math.log(high - low)
        edge = low if math.isfinite(low) else high
        distance = (math.log(2) * (1 - y / edge)).clamp(-1, -math.log(TINY))
        near, far = -(-distance).expm1(), (-distance).exp()
        return *((near, far) if edge == low else (far, near)), math.log(math.log(2) / abs(edge)) - distance


IDLE = ColumnWarp(-math.inf, math.inf, 0.0, 0.0, 0.0, 0.0, 0.0)


class Warp:
    """A `ColumnWarp` for each column, kept as a table that a model file can hold. No table: the identity."""

    def __init__(self, table: Tensor | None) -> None:
        columns = (ColumnWarp(*row) for row in ([] if table is None else table.tolist()))
        self._active = {index: column for index, column in enumerate(columns) if not column.is_idle}

    @staticmethod
    def table_for(events: Sample, edges: list[Edges], tame_tails: bool) -> Tensor | None:
        """For each column's continuum."""
        how = tame_tails, tame_tails and len(edges) > 2
        columns = [
            IDLE if kind.levels else ColumnWarp.fitted(column[kind.beside_spikes(column)], each, *how)
            for column, kind, each in zip(events.values.T, events.kinds, edges, strict=True)
        ]
        return None if all(each.is_idle for each in columns) else events.values.new_tensor([*map(astuple, columns)])

    def of(self, index: int) -> ColumnWarp:
        return self._active.get(index, IDLE)

    def forward(
        self, events: Tensor, skipped: Mapping[int, Tensor] | None = None, given: Sequence[int] = ()
    ) -> tuple[Tensor, Tensor]:
        """The warped events, and the log of the Jacobian without the `given` columns and the `skipped` rows."""
        warped, log_jacobian = events.clone() if self._active else events, events.new_zeros(len(events))
        for index, column in self._active.items():
            if index in given:  # a value beyond an edge counts as one on it
                warped[:, index] = column.forward(events[:, index].clamp(column.low, column.high))[0]
                continue
            warped[:, index], log_slope = column.forward(events[:, index])
            log_jacobian += log_slope.masked_fill(skipped[index], 0) if skipped and index in skipped else log_slope
        return warped, log_jacobian

    def inverse(self, warped: Tensor) -> Tensor:
        """In place."""
        for index, column in self._active.items():
            for rows in blocks(warped, 1):
                warped[rows, index] = column.inverse(warped[rows, index])
        return warped

    def describe(self) -> dict[int, dict[str, float | bool | None]]:
        """For each warped column, its edges, whether its tail is heavy, and whether a skew was straightened."""
        return {
            index: {side: edge if math.isfinite(edge) else None for side, edge in (("low", c.low), ("high", c.high))}
            | {"heavy_tail": bool(c.knee)}
            | ({"skewed": True} if c.scale else {})
            for index, c in self._active.items()
        }
