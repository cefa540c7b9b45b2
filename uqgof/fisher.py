"""The Fisher matrix of a model, on its reference set."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from uqgof.errors import InputError
from uqgof.null_model import NullModel, Reference
from uqgof.numerics.blocks import blocks, weighted_covariance
from uqgof.numerics.score_table import ScoreTable
from uqgof.numerics.seeds import derive_seed

MAX_PARAMETERS = 8192


def has_uncertainty(model: NullModel) -> bool:
    return _knows_its_weights(model) and 0 < model.n_parameters <= MAX_PARAMETERS


def _knows_its_weights(model: NullModel) -> bool:
    return model.training_sample.weight_variance is not None or not model.training_sample.weighted


def check_uncertainty(model: NullModel) -> None:
    """Refuse, before anything is allocated, a model whose uncertainty a Fisher matrix cannot give."""
    name = type(model).__name__
    if not _knows_its_weights(model):
        raise InputError(
            "this model's file does not hold the variance of its weights; fit it again, or use calibration='point'"
        )
    if model.n_parameters == 0 and model.default_calibration == "computed":
        raise InputError(f"this {model.label} gets the ceiling and has no scores, which bands and errors need")
    if model.n_parameters == 0:
        raise InputError(f"{name} has no uncertain nn.Parameter; give it some, or use calibration='point'")
    if model.n_parameters > MAX_PARAMETERS:
        raise InputError(
            f"{name} has {model.n_parameters:,} parameters, and a Fisher matrix at most {MAX_PARAMETERS:,}; "
            "use a smaller model, or override uncertain_parameters() to name a subset"
        )
    if model.n_parameters >= (size := model.training_sample.size) and model.own_covariance() is None:
        raise InputError(
            f"the {model.n_parameters:,} uncertain parameters of {name} need more than {size:,} training events; "
            "use more events, or a smaller model"
        )


def reference_size(n_parameters: int, leverage: float = 1.0, least: int = 2**15) -> int:
    """Enough reference events for P parameters. `leverage`, N_test / N_train, magnifies the noise of F."""
    return max(least, 20 * n_parameters, min(round(60 * n_parameters * (leverage - 2)), 2**18))


def natural_units(model: NullModel, table: ScoreTable, weights: Tensor) -> Tensor:
    """A unit for each parameter in which its score is of order one, whatever the units of the data."""
    if (units := model.parameter_units()) is not None:
        return units
    parts = (weights[rows] @ table.rows(rows).double().square() for rows in blocks(weights, model.n_parameters))
    diagonal = sum(parts, weights.new_zeros(model.n_parameters))
    return torch.where(diagonal > 0, diagonal.rsqrt(), 1)


def information(
    model: NullModel,
    fisher: Tensor,
    scores: Callable[[slice], Tensor],
    reference: Reference,
    units: Tensor | float = 1.0,
) -> Tensor:
    """Cov(θ̂)⁻¹: N_train F, or for weighted events the inverse of the sandwich F⁻¹ (Σ w² ψψᵀ) F⁻¹."""
    if model.given_spectrum and model.own_covariance() is None:  # it has learnt at its own given values
        reference = model.at_given(None).reference(len(reference.events), derive_seed(0, "information"))
        scores = partial(_in_units, model.score_table(reference.events), units)
        fisher = weighted_covariance(scores, reference.weights, centered=False)
    if (variance := model.training_sample.weight_variance) is None:
        return model.training_sample.size * fisher
    scatter = weighted_covariance(scores, reference.weights * variance.at(reference.events), centered=False)
    scatter.diagonal().add_(1e-7 / float(variance.effective_size))
    half = torch.linalg.solve_triangular(torch.linalg.cholesky(scatter), fisher, upper=False)
    return half.T @ half


def covariance(model: NullModel, seed: int) -> Tensor:
    """F⁺ / N_train."""
    check_uncertainty(model)
    events, weights = reference = model.reference(reference_size(model.n_parameters), seed)
    table = model.score_table(events)
    scores = partial(_in_units, table, units := natural_units(model, table, weights))
    precision = information(model, weighted_covariance(scores, weights), scores, reference, units)
    return units[:, None] * torch.linalg.pinv(precision, rtol=1e-12, hermitian=True) * units


def _in_units(table: ScoreTable, units: Tensor | float, rows: slice) -> Tensor:
    return table.rows(rows) * units
