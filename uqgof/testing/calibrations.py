"""The model's own covariance, and one run of the test with each calibration."""

import torch
from torch import Tensor

from uqgof.density import DensityModel
from uqgof.engine.calibrations import CALIBRATIONS
from uqgof.engine.goodness_of_fit import GoodnessOfFit
from uqgof.engine.kernels import Kernels
from uqgof.engine.workers import first_line
from uqgof.errors import InputError
from uqgof.testing.fault import ModelFault

SCORED_EVENTS = 4096
TESTED_EVENTS = 256
LARGEST_RATIO = 100  # between the model's own variances and Fisher's; a prior or a sandwich changes them by less


def check_covariance(model: DensityModel, sample: Tensor) -> None:
    """By Cramér and Rao, no fit to N events knows a parameter better than 1 / (N Fᵢᵢ)."""
    if (own := model.own_covariance()) is None:
        return
    name, size = f"{type(model).__name__}.own_covariance", model.n_parameters
    if not (isinstance(own, Tensor) and own.shape == (size, size) and own.isfinite().all()):
        raise ModelFault(f"{name} must give a finite tensor of shape ({size}, {size})")
    if not size:
        return
    scores = model.scores(sample[:SCORED_EVENTS]).detach()
    information = model.training_sample.effective_size * scores.T @ scores / len(scores)
    units = model.parameter_units()
    scale = (information.diagonal() + (0 if units is None else units**-2)).sqrt()
    relative = own.detach().to(scale) * scale * scale[:, None]
    rounding = 1e-6 * relative.abs().max()
    if (relative - relative.T).abs().max() > rounding or torch.linalg.eigvalsh(relative)[0] < -size * rounding:
        raise ModelFault(f"{name} is not symmetric and positive")
    least, mean = relative.diagonal().where(scale > 1e-6 * scale.max(), 1).min(), (own * information).sum() / size
    if least < 1 / LARGEST_RATIO or mean > LARGEST_RATIO:
        ratio = least if least < 1 / LARGEST_RATIO else mean
        raise ModelFault(f"{name} gives a variance {ratio:.1g} times that which {model.n_train:,} events allow")


def check_calibrations(model: DensityModel, sample: Tensor) -> None:
    data = sample[:TESTED_EVENTS]
    for calibration in CALIBRATIONS:
        declined = calibration != model.default_calibration  # others may decline it, as for too many parameters
        try:
            test = GoodnessOfFit(
                model, calibration=calibration, kernels=Kernels(10), reference_size=1000, n_toys=1, n_jobs=1
            )
            test.statistic(data)
            declined = False
            test(data)
        except Exception as error:  # a user's model can fail in any way
            if not (isinstance(error, InputError) and (declined or not model.n_parameters)):
                name = type(model).__name__
                raise ModelFault(f"the {calibration} calibration fails for {name}: {first_line(error)}") from error
