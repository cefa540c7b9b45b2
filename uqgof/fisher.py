"""The Fisher matrix of a model, on its reference set."""

import torch
from torch import Tensor

from uqgof.errors import InputError
from uqgof.null_model import NullModel
from uqgof.numerics.blocks import blocks, weighted_covariance
from uqgof.numerics.score_table import ScoreTable

MAX_PARAMETERS = 8192


def has_uncertainty(model: NullModel) -> bool:
    return not model.training_sample.weighted and 0 < model.n_parameters <= MAX_PARAMETERS


def check_uncertainty(model: NullModel) -> None:
    """Refuse, before anything is allocated, a model whose uncertainty a Fisher matrix cannot give."""
    name = type(model).__name__
    if model.training_sample.weighted:
        raise InputError("the uncertainty of a fit to weighted events is not available; only calibration='point' is")
    if model.n_parameters == 0:
        raise InputError(f"{name} has no uncertain nn.Parameter; give it some, or use calibration='point'")
    if model.n_parameters > MAX_PARAMETERS:
        raise InputError(
            f"{name} has {model.n_parameters:,} parameters, and a Fisher matrix at most {MAX_PARAMETERS:,}; "
            "use a smaller model, or override uncertain_parameters() to name a subset"
        )


def reference_size(n_parameters: int, leverage: float = 1.0, least: int = 2**15) -> int:
    """Enough reference events for P parameters. `leverage`, N_test / N_train, magnifies the noise of F."""
    return max(least, 20 * n_parameters, min(round(60 * n_parameters * (leverage - 2)), 2**18))


def natural_units(model: NullModel, table: ScoreTable, weights: Tensor) -> Tensor:
    """A unit for each parameter in which its score is of order one, whatever the units of the data."""
    if (units := model.parameter_units()) is not None:
        return units
    parts = (weights[rows] @ table.rows(rows).double().square() for rows in blocks(weights, model.n_parameters))
    information = sum(parts, weights.new_zeros(model.n_parameters))
    return torch.where(information > 0, information.rsqrt(), 1)


def covariance(model: NullModel, seed: int) -> Tensor:
    """F⁺ / N_train."""
    check_uncertainty(model)
    events, weights = model.reference(reference_size(model.n_parameters), seed)
    table = model.score_table(events)
    units = natural_units(model, table, weights)
    information = model.training_sample.size * weighted_covariance(lambda rows: table.rows(rows) * units, weights)
    return units[:, None] * torch.linalg.pinv(information, rtol=1e-12, hermitian=True) * units
