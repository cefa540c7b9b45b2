"""What a model may override to spare the engine work: its kernel means, its reference set and its covariance."""

import math

import torch
from torch import Tensor

from uqgof.density import DensityModel
from uqgof.engine.kernel_basis import KernelBasis
from uqgof.null_model import Reference
from uqgof.testing.bridge import next_seed
from uqgof.testing.fault import ALARM, ModelFault

KERNELS = 32
REFERENCE_EVENTS = 2**14
SCORED_EVENTS = 4096
LARGEST_RATIO = 100  # between the model's own variances and Fisher's; a prior or a sandwich changes them by less


def check_shortcuts(model: DensityModel, sample: Tensor) -> None:
    name, spread = type(model).__name__, model.training_sample.spread.to(sample)
    points = model.kernel_coordinates(sample)
    kernels = KernelBasis(points[:KERNELS], spread * math.sqrt(len(spread)) / 2)
    values = kernels(points[KERNELS:])

    def agrees(means: Tensor, effective_size: float) -> bool:
        noise = 1 / values.shape[1] + 1 / effective_size
        allowed = ALARM * (values.var(1) * noise).sqrt() + ALARM**2 * noise / 3  # the second term for rare events
        return means.shape == (KERNELS,) and bool(((means - values.mean(1)).abs() <= allowed).all())

    if (exact := model.kernel_means(kernels.centers, kernels.widths)) is not None and not agrees(exact, math.inf):
        raise ModelFault(f"{name}.kernel_means disagrees with the means over its own sample")
    if type(model).reference is not DensityModel.reference:
        if not isinstance(reference := model.reference(REFERENCE_EVENTS, next_seed()), Reference):
            kind = type(reference).__name__
            raise ModelFault(f"{name}.reference must give a uqgof.null_model.Reference, not a {kind}")
        events, weights = reference
        means = kernels(model.kernel_coordinates(events)) @ weights
        if abs(float(weights.sum()) - 1) > 1e-6 or not agrees(means, 1 / float(weights @ weights)):
            raise ModelFault(f"{name}.reference disagrees with its own sample, or its weights do not sum to 1")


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
