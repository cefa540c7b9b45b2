"""A mixture's density of whole events: averaged over the cells of rounded columns, and conditional on given ones."""

import math

import torch
from torch import Tensor

from uqgof.models.mixture import parameters
from uqgof.models.mixture.components import Components
from uqgof.models.mixture.layout import Layout
from uqgof.models.mixture.marginal import marginal_of
from uqgof.models.mixture.rounding import Rounding
from uqgof.models.mixture.scores import FactoredScores, SummedScores
from uqgof.numerics.blocks import blocks
from uqgof.numerics.score_table import ScoreTable


class MixtureDensity:
    """p(x) / p(given columns). Each is a mean over an event's nodes: one, unless a column is coarsely rounded."""

    def __init__(self, components: Components, layout: Layout) -> None:
        self._joint, self._layout, self._rounding = components, layout, Rounding(layout.training)
        self._marginal = marginal_of(components, layout) if layout.training.given else None

    def log_prob(self, events: Tensor) -> Tensor:
        nodes = self._rounding.nodes(events)
        log_prob = _log_mean([self._layout.log_prob(self._joint, each) for each in nodes])
        return log_prob - _log_mean([*map(self._log_marginal, nodes)]) if self._marginal else log_prob

    def score_table(self, events: Tensor) -> ScoreTable:
        nodes = [*map(self._layout.see, self._rounding.nodes(events))]
        features = [*map(self._layout.features, nodes)]
        parts = self._scores_by_node(self._joint, features, torch.stack([each.log_jacobian for each in nodes]))
        if self._marginal:
            parts += [(table, -shares) for table, shares in self._scores_by_node(self._marginal, features, 0)]
        return SummedScores(parts) if len(parts) > 1 else parts[0][0]

    def sample_given(self, given: Tensor) -> Tensor:
        """The other columns, from a component that is drawn by its responsibility for the given values."""
        assert self._marginal
        layout, training = self._layout, self._layout.training
        events = training.joined(given, training.center[training.modelled].to(given).expand(len(given), -1))
        for rows in blocks(events, len(self._joint.log_weights), least=8192):
            known = events[rows] if self._rounding.is_fine else self._rounding.placed(events[rows], self._log_marginal)
            seen = layout.see(known)
            shares, totals, _ = self._marginal.shares(layout.features(seen))
            component = (shares.cumsum(0)[:-1] < torch.rand_like(totals) * totals).sum(0)
            events[rows] = layout.draw(self._joint, component, seen)
        return self._rounding.applied(events)[:, training.modelled]

    def _log_marginal(self, events: Tensor) -> Tensor:
        assert self._marginal
        return self._marginal.shares(self._layout.features(self._layout.see(events)))[2]

    def _scores_by_node(
        self, components: Components, features: list[Tensor], log_jacobians: Tensor | float
    ) -> list[tuple[FactoredScores, Tensor]]:
        """Each node's own, with its share of each event's density."""
        coefficients = parameters.score_coefficients(components, self._layout)
        tables = [FactoredScores(components, coefficients, q) for q in features]
        logs = torch.stack([each.log_prob for each in tables]) + log_jacobians
        return [*zip(tables, logs.softmax(0).nan_to_num(1 / len(tables)), strict=True)]


def _log_mean(logs: list[Tensor]) -> Tensor:
    return logs[0] if len(logs) == 1 else torch.stack(logs).logsumexp(0) - math.log(len(logs))
