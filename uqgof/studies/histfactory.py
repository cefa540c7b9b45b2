"""The parts of a workspace, as version 1.0.0 of pyhf's schema has them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from uqgof.engine.nuisances import Yield
from uqgof.errors import InputError
from uqgof.studies.background import Background

Spec = dict[str, Any]

SIGNAL_STRENGTH = "mu"
NEGLIGIBLE_VARIANCE = 0.02  # as a share of the Poisson variance; it would widen an interval by 1%
ENOUGH_SIGNAL_EVENTS = 2500  # their yield is then known to 2%
USUAL_BOUND = 10.0  # pyhf's, on any factor
LEAST_FACTOR = 1e-10  # pyhf's too


class Part(NamedTuple):
    """A sample, and the settings of those of its parameters for which pyhf's own do not suit."""

    name: str
    yields: Tensor
    modifiers: list[Spec]
    systematics: list[Spec]
    parameters: list[Spec]


def workspace(channel: str, observed: Tensor, signal: Part, background: Part) -> Spec:
    parts = signal, background
    own = {each["name"] for part in parts for each in part.modifiers}
    if taken := own & {each["name"] for part in parts for each in part.systematics}:
        raise InputError(f"the workspace has a parameter {min(taken)!r} of its own; rename that systematic")
    samples = [{"name": p.name, "data": p.yields.tolist(), "modifiers": p.modifiers + p.systematics} for p in parts]
    # The range must hold any limit, and a fit should not start far beyond the data.
    total, signal_total = float(max(observed.sum(), background.yields.sum())), float(signal.yields.sum())
    strength = {
        "name": SIGNAL_STRENGTH,
        "bounds": [[0.0, max(USUAL_BOUND, (2 * total + USUAL_BOUND) / signal_total)]],
        "inits": [min(1.0, (total + 1) ** 0.5 / signal_total)],
    }
    config = {"poi": SIGNAL_STRENGTH, "parameters": [strength, *signal.parameters, *background.parameters]}
    return {
        "channels": [{"name": channel, "samples": samples}],
        "observations": [{"name": channel, "data": observed.tolist()}],
        "measurements": [{"name": "search", "config": config}],
        "version": "1.0.0",
    }


def signal(channel: str, yields: Tensor, variances: Tensor, sides: Mapping[str, Tensor]) -> Part:
    modifiers = [_modifier(SIGNAL_STRENGTH, "normfactor")]
    if yields.sum() ** 2 / variances.sum() < ENOUGH_SIGNAL_EVENTS:
        modifiers.append(_modifier(f"{channel}_signal_statistics", "staterror", variances.sqrt().tolist()))
    return Part("signal", yields, modifiers, [*_systematics(yields, sides)], [])


def background(channel: str, predicted: Background, rate: Yield | None, ratios: Mapping[str, Tensor]) -> Part:
    yields, modifiers, parameters = predicted.yields, [], []
    if rate is None:
        modifiers.append(_modifier(f"{channel}_norm", "normfactor"))
    elif rate.error:
        factor = 1 + rate.error / rate.expected
        modifiers.append(_modifier(f"{channel}_norm", "normsys", {"hi": factor, "lo": 1 / factor}))
    for number, shift in enumerate(_principal_shifts(yields, predicted.covariance), 1):
        modifiers.append(_histosys(f"{channel}_fit_{number}", yields + shift, yields - shift))
    if predicted.own_variances.any():
        modifiers.append(_modifier(name := f"{channel}_thin_bins", "shapesys", predicted.own_variances.sqrt().tolist()))
        # Room for what the data may show in a bin where the training sample happened to have next to nothing
        highs = USUAL_BOUND * (1 + 2 * predicted.own_variances / yields**2)
        parameters.append({"name": name, "bounds": [[LEAST_FACTOR, high] for high in highs.tolist()]})
    sides = {name: yields * each for name, each in ratios.items()}
    return Part("background", yields, modifiers, [*_systematics(yields, sides)], parameters)


def _principal_shifts(yields: Tensor, covariance: Tensor) -> Tensor:
    """Shape (K, bins), largest first. In no sum of bins does the rest of the covariance count beside Poisson's."""
    errors = yields.sqrt()
    variances, axes = torch.linalg.eigh(covariance / errors / errors[:, None])
    kept = variances > NEGLIGIBLE_VARIANCE
    shifts = (axes[:, kept] * variances[kept].sqrt() * errors[:, None]).T.flip(0) * (covariance.diagonal() > 0)
    is_rising = shifts @ torch.arange(1, len(yields) + 1, dtype=shifts.dtype, device="cpu") > 0
    return shifts.where(is_rising[:, None], -shifts)  # an eigenvector's sign is arbitrary


def _systematics(yields: Tensor, sides: Mapping[str, Tensor]) -> Iterator[Spec]:
    """Each as a change of the total and one of the shape, which share a parameter since they share a name."""
    for name, both in sides.items():
        factors = both.sum(1) / yields.sum()
        if not factors.all():
            raise InputError(f"systematic {name!r} moves all of the signal out of the bins; widen them")
        yield _modifier(name, "normsys", dict(zip(("hi", "lo"), factors.tolist(), strict=True)))
        yield _histosys(name, *(both / factors[:, None]))


def _histosys(name: str, up: Tensor, down: Tensor) -> Spec:
    return _modifier(name, "histosys", {"hi_data": up.tolist(), "lo_data": down.tolist()})


def _modifier(name: str, kind: str, data: Any = None) -> Spec:
    return {"name": name, "type": kind, "data": data}
