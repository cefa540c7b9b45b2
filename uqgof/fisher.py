"""The Fisher matrix of a model, on its reference set."""

import torch
from torch import Tensor

from uqgof.errors import InputError
from uqgof.null_model import NullModel
from uqgof.numerics.blocks import blocks, weighted_covariance

MAX_PARAMETERS = 8192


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


def reference_size(n_parameters: int, leverage: float = 1.0) -> int:
    """Enough reference events for P parameters. `leverage`, N_test / N_train, magnifies the noise of F."""
    return max(round(2**15 * min(max(leverage / 2, 1), 16) ** 0.5), 20 * n_parameters)


def fill_with_scores(table: Tensor, model: NullModel, events: Tensor) -> Tensor:
    """Write the events' scores, in the parameters' own units, into `table` (S, P), and return those units.

    In them the scores are of order one, whatever the units of the data, so single precision holds them.
    """
    units = model.parameter_units()
    if units is None:
        size = model.scores(events[:4096]).square().mean(0).sqrt()
        units = torch.where(size > 0, 1 / size, 1)
    for rows in blocks(events, model.n_parameters, least=1024):
        table[rows] = model.scores(events[rows]).mul_(units)
    return units


def covariance(model: NullModel, seed: int) -> Tensor:
    """F⁺ / N_train."""
    check_uncertainty(model)
    events, weights = model.reference(reference_size(model.n_parameters), seed)
    table = events.new_empty(len(events), model.n_parameters)
    units = fill_with_scores(table, model, events)
    information = model.training_sample.size * weighted_covariance(table, weights)
    return units[:, None] * torch.linalg.pinv(information, hermitian=True) * units
