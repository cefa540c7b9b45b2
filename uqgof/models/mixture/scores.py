"""A mixture's scores in factored form: each is a responsibility times a quadratic."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor

from uqgof.models.mixture.components import Components


class FactoredScores:
    """A `ScoreTable` that holds K + Q numbers per event, where a dense one holds K·Q.

    `coefficients` are those of the quadratics: one tensor (K, n, Q) for each group of n parameters per component.
    """

    def __init__(self, components: Components, coefficients: tuple[Tensor, ...], q: Tensor) -> None:
        shares, total, self.log_prob = components.shares(q)
        self._shares = torch.threshold_(shares.div_(total), 1e-16, 0)  # smaller ones would turn denormal
        self._weights, self._coefficients, self._q = components.log_weights.exp(), coefficients, q

    def rows(self, rows: slice) -> Tensor:
        shares, q = self._shares[:, rows], self._q[:, rows]
        others = ((group @ q).mul_(shares[:, None]).flatten(0, 1) for group in self._coefficients)
        return torch.cat([(shares - self._weights[:, None])[:-1], *others]).T

    def times(self, step: Tensor) -> Tensor:
        k = len(self._weights)
        logits, *parts = step.split([k - 1, *(k * group.shape[1] for group in self._coefficients)])
        pairs = zip(parts, self._coefficients, strict=True)
        quadratics = torch.cat([part.view(k, 1, -1) @ group for part, group in pairs], 1).sum(1)
        quadratics[:-1, 0] += logits
        return ((quadratics.T @ self._shares) * self._q).sum(0) - logits @ self._weights[:-1]

    def summed(self, weights: Tensor) -> Tensor:
        moments = ((self._q * weights) @ self._shares.T).T
        others = ((group @ moments[..., None]).flatten() for group in self._coefficients)
        return torch.cat([(moments[:, 0] - weights.sum() * self._weights)[:-1], *others])


class SummedScores:
    """Several tables, each with a factor for every event."""

    def __init__(self, parts: Sequence[tuple[FactoredScores, Tensor]]) -> None:
        self._parts = parts

    def rows(self, rows: slice) -> Tensor:
        return reduce(Tensor.add_, (table.rows(rows) * factors[rows, None] for table, factors in self._parts))

    def times(self, step: Tensor) -> Tensor:
        return reduce(Tensor.add_, (table.times(step) * factors for table, factors in self._parts))

    def summed(self, weights: Tensor) -> Tensor:
        return reduce(Tensor.add_, (table.summed(weights * factors) for table, factors in self._parts))
