"""`check_density_model`: every check, in an order in which the first to fail names the cause."""

import copy
import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from uqgof.data.events import EventsLike
from uqgof.density import DensityModel
from uqgof.engine.calibrations import CALIBRATIONS
from uqgof.engine.goodness_of_fit import GoodnessOfFit
from uqgof.engine.kernels import Kernels
from uqgof.errors import InputError, first_line, whole_number
from uqgof.numerics.seeds import derive_seed, seeded
from uqgof.testing.bridge import Bridge, next_seed
from uqgof.testing.fault import ALARM, ModelFault
from uqgof.testing.parameters import check_parameters
from uqgof.testing.shortcuts import check_covariance, check_shortcuts
from uqgof.testing.slices import slice_of

COARSE_ERROR = 0.02
TESTED_EVENTS = 256
SLICES = (0.15, 0.85)  # of the sorted given values


class Checked(NamedTuple):
    """What a model that passes was found to be."""

    integral: float
    integral_error: float


def check_density_model(model: DensityModel, events: EventsLike, *, n_draws: int = 50_000, seed: int = 0) -> Checked:
    """Raise `ModelFault` unless the model's density, sampler and scores agree with one another.

    How well the model describes the events plays no part.

    Args:
        model: A copy of it is fitted to the events, unless it is fitted already.
        events: A training sample such as the model is meant for.
        n_draws: Events drawn from the model. More resolve smaller faults.

    >>> import uqgof
    >>> checked = check_density_model(uqgof.GaussianMixture(2), uqgof.datasets.toy2d(1000, seed=0), n_draws=5000)
    >>> round(checked.integral, 1)
    1.0
    """
    if not isinstance(model, DensityModel):
        raise InputError(f"the model must be an instance of uqgof.DensityModel, not {model!r}")
    n_draws = whole_number("n_draws", n_draws, least=1000)
    model = copy.deepcopy(model).eval() if model.is_fitted else copy.deepcopy(model).fit(events)
    values = model.training_sample.align(events).to(model.device)
    # Every draw below takes its seed from this stream.
    with seeded(derive_seed(seed, "check"), model.device):
        _check_seeding(model)
        sample = model.sample(n_draws, derive_seed(seed, "check sample"))
        _check_order(model, sample)
        bridges = [Bridge(*each) for each in _plain_densities(model, sample, values)]
        _check_rows_are_separate(model, sample[:64])
        for bridge in bridges:
            bridge.check_sampler()
            bridge.check_normalisation()
        if model.uncertain_parameters():  # a wrapped model's stay with its own library
            check_parameters(model, sample)
        check_shortcuts(model, sample)
        check_covariance(model, sample)
        _check_calibrations(model, sample[:TESTED_EVENTS])
    if bridge.error > COARSE_ERROR:
        message = f"the normalisation could be checked only to {ALARM * bridge.error:.0%}; raise n_draws"
        warnings.warn(message, stacklevel=2)
    return Checked(bridge.integral, bridge.integral * bridge.error)


def _plain_densities(
    model: DensityModel, sample: Tensor, values: Tensor
) -> Iterator[tuple[DensityModel, Tensor, Tensor]]:
    """Each with its own sample and with real events. A conditional model is one at each row of given values."""
    if not model.given_spectrum:
        yield model, sample, values
        return
    rows = model.training_sample.given_values
    for share in SLICES:
        density = slice_of(model, rows[int(share * len(rows))].to(model.device))
        yield density, (own := density.sample(len(sample), next_seed())), own[:0]


def _check_seeding(model: DensityModel) -> None:
    name, (first, again, other) = type(model).__name__, (model.sample(16, seed) for seed in (0, 0, 1))
    if torch.equal(first, other) or not torch.allclose(first, again, rtol=1e-9, atol=0):
        raise ModelFault(f"the sampler of {name} ignores the seed; draw from the global generators of torch or NumPy")


def _check_order(model: DensityModel, sample: Tensor) -> None:
    above = (sample > sample.median(0).values).double()
    above -= above.mean(0)  # ties at the median leave fewer than half above it
    if ((above[1:] * above[:-1]).sum(0).abs() > ALARM * (above.var(0) * math.sqrt(len(sample)) + 1)).any():
        raise ModelFault(
            f"the sampler of {type(model).__name__} gives events that resemble their neighbours; "
            "they must be independent and in random order, not a chain or sorted by component"
        )


def _check_rows_are_separate(model: DensityModel, events: Tensor) -> None:
    apart = torch.cat([model.log_prob(part) for part in events.split(8)])
    if not torch.allclose(model.log_prob(events), apart, rtol=1e-4, atol=1e-3):
        raise ModelFault(
            f"the log-density that {type(model).__name__} gives an event changes with the batch or the call"
        )


def _check_calibrations(model: DensityModel, data: Tensor) -> None:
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
