"""A model's own kernel means and reference set, against its sampler."""

import math

from torch import Tensor

from uqgof.density import DensityModel
from uqgof.engine.kernel_basis import KernelBasis
from uqgof.null_model import Reference
from uqgof.testing.bridge import next_seed
from uqgof.testing.fault import ALARM, ModelFault

KERNELS = 32
REFERENCE_EVENTS = 2**14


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
