"""One training sample on its way through EM: checked, warped and scaled, and fitted with one K or with the best."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from uqgof.data.bounds import edges_of
from uqgof.data.degenerate import local_spreads, refuse_collapse, refuse_degenerate_columns, refuse_dependent_columns
from uqgof.errors import InputError
from uqgof.models.mixture.ascent import Ascent, climb_together
from uqgof.models.mixture.components import Components
from uqgof.models.mixture.em import EM, Fit, Monomials, least_variances
from uqgof.models.mixture.rounding import Rounding
from uqgof.models.mixture.warp import Warp
from uqgof.numerics.blocks import blocks
from uqgof.numerics.seeds import derive_seed, seeded

if TYPE_CHECKING:
    from uqgof.models.mixture.model import GaussianMixture

CANDIDATE_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)


class Fitting:
    def __init__(self, model: GaussianMixture, events: Tensor, weights: Tensor | None) -> None:
        """It gives the model its warp, unless that is frozen."""
        self._model, self._events, self._training = model, events, model.training_sample
        self._weights = torch.full_like(events[:, 0], 1 / len(events)) if weights is None else weights
        self._n_events = 1 / (self._weights @ self._weights)
        self._rounding, self._layout = Rounding(self._training), model.layout
        smeared = self._rounding.smeared(events)
        self._refuse_degenerate(smeared)
        self._refuse_too_few(smeared)
        if model.warp_table is None:
            model.warp_table = self._warp_table(smeared)
            self._layout = model.layout
        self._seen = self._layout.see(smeared)
        self._features = self._layout.features(self._seen)
        self._floor = (model.covariance_floor or 0.0) / self._layout.spread**2
        self._spreads = local_spreads(self._seen.points)[self._layout.order]

    def _refuse_degenerate(self, events: Tensor) -> None:
        """In all events; and for each column with spikes, in those that have none there."""
        standard, layout = self._training.standardize(events), self._layout
        refuse_degenerate_columns(standard, self._model.columns, "a Gaussian mixture", layout.free)
        is_regular = {index: layout.kinds[index].beside_spikes(events[:, index]) for index in layout.spiked}
        for rows in is_regular.values():
            among = sorted(layout.free + [index for index, each in is_regular.items() if each[rows].all()])
            refuse_dependent_columns(standard[rows], self._model.columns, among)

    def _warp_table(self, smeared: Tensor) -> Tensor | None:
        model, training = self._model, self._training
        drawn = (training.kinds[index] for index in training.modelled)
        needs_edges = any(kind.atoms or kind.name == "count" for kind in drawn)  # to sample valid values
        transform = needs_edges if model.transform is None else model.transform
        if not (transform or model.bounds or any(kind.period for kind in training.kinds)):
            return None
        edges = edges_of(training.labelled(self._events), model.bounds, infer=transform)
        return Warp.table_for(training.labelled(smeared), edges, tame_tails=transform)

    def size(self, k: int) -> int:
        """P"""
        return k * self._layout.component_size - 1

    def _refuse_too_few(self, events: Tensor) -> None:
        k = self._model.requested_components or 1
        needed = self.size(k) + 1
        count = len if self._layout.pattern else lambda rows: len(rows.unique(dim=0))  # tables expect ties
        if count(events[: 2 * needed]) < needed and (distinct := count(events)) < needed:
            most = distinct // self._layout.component_size
            raise InputError(
                f"a mixture of {k} in {events.shape[1]} dimension(s) needs at least {needed:,} distinct events, "
                f"not {distinct:,}" + (f"; use n_components={most} or fewer" if most else "")
            )

    def _em(self, k: int) -> EM:
        # A large mixture never stops gaining, by fitting noise. A small one has an optimum, and passes are cheap.
        model, size = self._model, self.size(k)
        tol, keep_wide = model.tol or 1e-10 * size * min(size, 100), k > 1 and not model.covariance_floor
        floor, n_events, spreads = (each[None, None] for each in (self._floor, self._n_events, self._spreads))
        return EM(floor, n_events, spreads, keep_wide, tol, model.max_iter, self._layout.pattern)

    def ascent(self, k: int) -> Ascent:
        points, n_starts = self._layout.for_starts(self._seen), self._model.n_starts or min(8, max(1, 48 // k))
        return Ascent.prepared(self._em(k), points, self._features, self._weights, k, n_starts)

    def best_size(self, penalty: float, most_parameters: float) -> Fit:
        """The K with the best log L − penalty · P, looking two sizes past it. A penalty of 1 gives AIC."""
        effective_size = self._training.effective_size
        heaviest = effective_size * float(self._weights.max())  # a component can settle on that event
        fits: list[Fit] = []
        merits: list[float] = []
        for k in CANDIDATE_SIZES:
            if k > 1 and (self.size(k) > most_parameters or max(merits) not in merits[-2:]):
                break
            fits.append(climb_together([self.ascent(k)]))
            freedom = self.size(k) + 2 * k * (heaviest - 1)
            merits.append(effective_size * float(fits[-1].log_likelihood) - penalty * freedom)
        return fits[merits.index(max(merits))]

    def finished(self, fits: Fit, index: int) -> tuple[Components, bool]:
        """The components of one of a batch of fits, and whether it converged."""
        components, converged = fits.components[index], bool(fits.converged[index])
        if not self._layout.pattern:
            rows = np.argsort(self._layout.order).tolist()  # of each column
            means, variances, floor = components.means[:, rows], components.variances[:, rows], self._floor[rows]
            refuse_collapse(means, variances, floor, least_variances(means), self._seen.points, self._model.columns)
        if self._rounding.is_fine:
            return components, converged

        # A step of stochastic EM: the events move within their cells as this fit says, and it is fitted again.
        layout, events = self._layout, self._events
        with seeded(derive_seed(self._model.seed, "cells"), events.device):
            log_density = partial(layout.log_prob, components)
            parts = [self._rounding.placed(events[rows], log_density) for rows in blocks(events, 8)]
        sample = Monomials(layout.features(layout.see(torch.cat(parts)))[None], self._weights[None])
        fit = self._em(len(components.frames)).climb(fits.components[index : index + 1], sample)
        return fit.components[0], bool(fit.converged[0])
