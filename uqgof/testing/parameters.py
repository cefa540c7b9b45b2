"""The scores, the normalisation and the sampler, as the uncertain parameters move."""

import math

import torch
from torch import Tensor

from uqgof.density import DensityModel
from uqgof.errors import InputError
from uqgof.testing.bridge import Bridge, next_seed
from uqgof.testing.fault import ALARM, ModelFault
from uqgof.testing.slices import slice_of

PROBE_EVENTS = 256
MEAN_EVENTS = 8192
MOST_DIRECTIONS = 128
STEPS = (1e-4, 1e-2, 1e-6)  # in units; single precision needs the large one, a strong curvature the small one
SCORE_TOLERANCE = 0.01
KINK_SHARE = 0.02  # of the events may straddle a kink of the density
VISIBLE_STEP = 0.2


def check_parameters(model: DensityModel, sample: Tensor) -> None:
    if model.n_parameters == 0:
        return
    name, probe = type(model).__name__, sample[:PROBE_EVENTS]
    try:
        scores = model.scores(probe).detach()
    except (InputError, RuntimeError) as error:
        raise ModelFault(f"the scores of {name} cannot be computed: {error}".splitlines()[0]) from error
    if scores.shape != (expected := (len(probe), model.n_parameters)):
        raise ModelFault(f"the scores of {name} have shape {tuple(scores.shape)} instead of {expected}")
    if not scores.isfinite().all():
        raise ModelFault(f"the scores of {name} are not finite for {_label(model, scores.isfinite().all(0).argmin(0))}")
    units = _units(model, scores)
    _check_derivatives(model, probe, scores, units)
    _check_sums(model, probe, scores)
    _check_sampler_follows(model, probe, units)
    _check_stays_normalised(model, sample, units)


def _units(model: DensityModel, scores: Tensor) -> Tensor:
    """A step in each parameter that changes the log-density by order one, or by less where the scores vanish."""
    values = torch.cat([parameter.detach().flatten() for parameter in model.uncertain_parameters()])
    largest = values.abs().clamp(min=max(1.0, float(model.training_sample.spread.max())))
    return torch.minimum(scores.square().mean(0).rsqrt(), largest)


def _label(model: DensityModel, index: Tensor) -> str:
    names = {id(parameter): name for name, parameter in model.named_parameters()}
    owners = [names.get(id(each), "θ") for each in model.uncertain_parameters() for _ in range(each.numel())]
    owner = owners[int(index)]
    return f"the parameter {owner}" + (f"[{int(index) - owners.index(owner)}]" if owners.count(owner) > 1 else "")


def _check_derivatives(model: DensityModel, probe: Tensor, scores: Tensor, units: Tensor) -> None:
    """Against central differences: in groups of parameters if there are many, and one by one in a group that fails."""
    signed = units * (torch.randint_like(units, 2) * 2 - 1)

    def agrees(indices: Tensor) -> bool:
        direction = torch.zeros_like(units).index_copy(0, indices, signed[indices])
        return any(_matches_difference(model, probe, scores @ (step * direction), step * direction) for step in STEPS)

    for group in torch.arange(len(units), device=units.device).chunk(MOST_DIRECTIONS):
        if not agrees(group) and (wrong := next((each for each in group if not agrees(each[None])), None)) is not None:
            raise ModelFault(
                f"the scores of {type(model).__name__} are not the derivative of its log-density by "
                f"{_label(model, wrong)}; look at _scores, or for a detach or a step outside torch in _log_prob"
            )


def _matches_difference(model: DensityModel, probe: Tensor, predicted: Tensor, step: Tensor) -> bool:
    try:
        above, below = (model.shifted(sign * step).log_prob(probe) for sign in (1, -1))
    except InputError:  # the step has moved a bound past an event
        return False
    rounding = 1e-13 * (1 + above.abs())
    allowed = SCORE_TOLERANCE * (predicted.abs() + predicted.abs().mean() / 10) + rounding
    return float((((above - below) / 2 - predicted).abs() <= allowed).double().mean()) >= 1 - KINK_SHARE


def _check_sums(model: DensityModel, probe: Tensor, scores: Tensor) -> None:
    table, weights = model.score_table(probe), torch.rand_like(probe[:, 0])
    step = torch.rand_like(scores[0]) / scores.abs().amax(0).clamp(min=1e-6)
    comparisons = {
        "_summed_scores": (model.summed_scores(probe), scores.sum(0), scores.abs().sum(0)),
        "score_table().rows": (table.rows(slice(None)), scores, scores.abs().amax(0)),
        "score_table().summed": (table.summed(weights), weights @ scores, scores.abs().sum(0)),
        "score_table().times": (table.times(step), scores @ step, (scores.abs() @ step).max()),
    }
    for hook, (given, expected, scale) in comparisons.items():
        if given.shape != expected.shape or not ((given - expected).abs() <= 1e-3 * scale + 1e-20).all():
            raise ModelFault(f"{type(model).__name__}.{hook} disagrees with the scores of the single events")


def _check_sampler_follows(model: DensityModel, probe: Tensor, units: Tensor) -> None:
    moved = model.shifted(torch.randn_like(units) * units * VISIBLE_STEP / math.sqrt(len(units)))
    try:
        change = float((moved.log_prob(probe) - model.log_prob(probe)).std())
        same = torch.equal(moved.sample(4096, seed=0), model.sample(4096, seed=0))
    except ValueError:  # a bound has moved, which is no sign of this fault
        return
    if same and change > VISIBLE_STEP / 10:
        raise ModelFault(f"the sampler of {type(model).__name__} does not follow its parameters when they move")


def _check_stays_normalised(model: DensityModel, sample: Tensor, units: Tensor) -> None:
    """A score whose mean is not 0 suggests a frozen normalisation. A moving bound does so too, so integrate anew."""
    parts = sample[:MEAN_EVENTS].tensor_split(64)
    means = torch.stack([model.summed_scores(part).detach() / len(part) for part in parts]) * units
    pulls = (means.mean(0).abs() / (means.std(0) / math.sqrt(len(parts)) + 1e-3)).nan_to_num(0)
    if pulls.max() > ALARM:
        index = pulls.argmax()
        moved = model.shifted(VISIBLE_STEP * units * (torch.arange(len(units), device=units.device) == index))
        moved = slice_of(moved, sample[0, moved.given_columns]) if moved.given_spectrum else moved
        bridge = Bridge(moved, (own := moved.sample(len(sample), next_seed())), own[:0])
        bridge.check_normalisation(f" once {_label(model, index)} moves, so its scores are too")
