"""The covariance of means under a fitted model: to first order, and with the error that an approximation adds."""

import torch
from torch import Tensor

from uqgof import fisher
from uqgof.density import DensityModel
from uqgof.engine.calibrations import can_refit
from uqgof.engine.tangent import whitening
from uqgof.null_model import Reference
from uqgof.numerics.blocks import blocks, weighted_covariance

# What a mixture misses of the truth, as a share of the variance of a mean that its scores do not span at all.
# These were measured: see "Coverage" in docs/measurements.md.
MISSED = {"bootstrap": 0.3, "gaussian": 0.5}
AT_THE_END, FEW_EVENTS = 8, 30  # it misses far more where its outermost component rests on a few events


class MeanErrors:
    """Of M quantities, from their `values` (S, M) on the reference set and their `mean` there."""

    def __init__(self, model: DensityModel, reference: Reference, values: Tensor, mean: Tensor) -> None:
        self._model, self._reference = model, reference
        self._centered = lambda rows: values[rows].double() - mean
        self.first_order = self._first_order()

    def widened(self, covariance: Tensor, method: str) -> Tensor:
        """A model that only approximates the truth errs by more than refits to its own events show."""
        if not self._model.is_approximation:
            return covariance
        ceiling = self._of_the_training_sample()
        if not can_refit(self._model):
            return ceiling
        deviations = ceiling.diagonal().sqrt().clamp(min=1e-150)
        spanned = (self.first_order.diagonal() / deviations**2).clamp(max=1)
        missed = MISSED[method] * (1 - spanned) * (1 + AT_THE_END * spanned / (1 + self._n_events() / FEW_EVENTS))
        # Only along the directions in which the means can vary: bins that add up to 1 must go on doing so.
        spectrum, axes = torch.linalg.eigh(ceiling / deviations / deviations[:, None])
        free = axes[:, spectrum > 1e-9 * spectrum[-1]]
        stretch = deviations[:, None] * (free @ free.T) * ((1 + missed).sqrt() / deviations)
        return stretch @ covariance @ stretch.T

    def _first_order(self) -> Tensor:
        """J Cov(θ̂) Jᵀ with J = Cov[f, ψ]. As J and F come from the same events, weak directions cannot inflate it."""
        model, (events, weights), p = self._model, self._reference, self._model.n_parameters
        table = model.score_table(events)
        units = fisher.natural_units(model, table, weights)
        joint = weighted_covariance(
            lambda rows: torch.cat([table.rows(rows) * units, self._centered(rows)], 1), weights
        )
        information = fisher.information(model, joint[:p, :p], lambda rows: table.rows(rows) * units, self._reference)
        response = joint[p:, :p] @ whitening(model, information, units)
        return response @ response.T

    def _n_events(self) -> Tensor:
        """How many training events each mean rests on; for a small bin, those in it."""
        weights = self._reference.weights
        squares = ((weights[rows], self._centered(rows).square()) for rows in blocks(weights, len(self.first_order)))
        second, fourth = torch.stack([torch.stack([w @ each, w @ each.square()]) for w, each in squares]).sum(0)
        return (self._model.training_sample.effective_size * second.square() / fourth).nan_to_num(0)

    def _of_the_training_sample(self) -> Tensor:
        (events, weights), training = self._reference, self._model.training_sample
        noise = training.weight_variance.at(events) if training.weight_variance else 1 / training.size
        return weighted_covariance(self._centered, weights * noise, centered=False)
