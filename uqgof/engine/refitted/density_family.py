"""Any `DensityModel`. A sample of each refit stands in for the distribution functions that it lacks."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from uqgof.data.events import as_numbers
from uqgof.data.sample import Sample
from uqgof.density import DensityModel
from uqgof.engine.refitted import measures
from uqgof.engine.refitted.family import Family, Toys
from uqgof.engine.result import FitResult
from uqgof.errors import InputError
from uqgof.numerics.seeds import derive_seed

REFERENCE_PER_EVENT = 8
LEAST_REFERENCE_SIZE, AMPLE_REFERENCE_SIZE = 2**12, 2**17
OF_COLUMNS, OF_THE_LOG_DENSITY, OF_JOINT_KERNELS = 0.35, 0.2, 0.45  # shares in several columns


class DensityFamily(Family):
    default_toys = 199

    def __init__(self, model: DensityModel, data: Sample, known: Mapping[str, Any]) -> None:
        fitted = model.refit(data, model.seed) if model.is_fitted else copy.deepcopy(model).fit(data)
        self._known, self.device = _checked(fitted, known), fitted.device
        self._events = fitted.training_sample.align(data).to(self.device)
        self._model = self._constrained(fitted, self._events)
        self.n_parameters = int(self._is_free(fitted).sum())
        params = {name: each.detach().cpu().numpy().copy() for name, each in self._model.named_parameters()}
        self.fit_result = FitResult(params, bool(self._model.converged), self._model)

        n, dimension = self._events.shape
        self._size = max(LEAST_REFERENCE_SIZE, min(REFERENCE_PER_EVENT * n, AMPLE_REFERENCE_SIZE), 2 * n)
        self.shares, reference = measures.SHARES, self._reference(self._model).T
        self.discrete_columns = [index for index, each in enumerate(reference) if len(each.unique()) < 0.99 * len(each)]
        if dimension > 1:
            views = [OF_COLUMNS / dimension] * dimension + [OF_THE_LOG_DENSITY]
            self.shares = [(kind, view * share) for view in views for kind, share in measures.SHARES]
            self.shares += [(kind, OF_JOINT_KERNELS * share) for kind, share in measures.JOINT_SHARES]
            uniforms = _ranks(reference, reference)
            self._kernels = measures.JointKernels(_whitened(uniforms, uniforms)[0])

    def log_prob(self, events: Tensor) -> Tensor:
        return self._model.log_prob(events).to(events)

    def observed(self) -> Tensor:
        return self._measures(self._model, self._events)

    def toys(self, count: int, seed: int) -> Toys:
        events = self._model.sample(len(self._events), seed)
        refit = self._constrained(self._model.refit(events, derive_seed(seed, "refit")), events)
        return Toys(self._measures(refit, events)[None], [bool(refit.converged)])

    def _reference(self, model: DensityModel) -> Tensor:
        """With one seed for all fits, most of its noise is common to the data and the toys."""
        return model.sample(self._size, derive_seed(0, "reference"))

    def _measures(self, model: DensityModel, events: Tensor) -> Tensor:
        reference = self._reference(model)
        uniforms = _ranks(events.T, reference.T)
        if len(uniforms) == 1:
            return measures.of_uniforms(uniforms)[0].cpu()
        levels = _ranks(*(model.log_prob(each).nan_to_num(-math.inf)[None] for each in (events, reference)))
        joint = self._kernels(*_whitened(uniforms, _ranks(reference.T, reference.T)))
        return torch.cat([measures.of_uniforms(torch.cat([uniforms, levels])).flatten(), joint]).cpu()

    # Known parameters. The model's own fit knows nothing of them, and only gives the start.

    def _is_free(self, model: DensityModel) -> Tensor:
        known = [id(model.get_parameter(name)) for name in self._known]
        flags = [id(each) not in known for each in model.uncertain_parameters() for _ in range(each.numel())]
        return torch.tensor(flags, dtype=torch.bool, device=model.device)

    def _constrained(self, model: DensityModel, events: Tensor) -> DensityModel:
        for name, value in self._known.items():
            model.get_parameter(name).detach().copy_(value)
        if not self._known or not (is_free := self._is_free(model)).any():
            return model
        information = len(events) * model.scores(events[:512]).square().mean(0)
        errors = information.rsqrt().nan_to_num(0, 0) * is_free

        def moved(pulls: Any) -> DensityModel:
            return model.shifted(errors * errors.new_tensor(pulls))

        def loss(pulls: Any) -> tuple[float, Any]:
            at = moved(pulls)
            return -float(at.log_prob(events).sum()), -(at.summed_scores(events) * errors).cpu().numpy()

        found = optimize.minimize(loss, np.zeros(len(errors)), jac=True, method="BFGS", tol=1e-3)
        best = moved(found.x)
        best.converged = bool(found.success)
        return best


def _checked(model: DensityModel, known: Mapping[str, Any]) -> dict[str, Tensor]:
    parameters, values = dict(model.named_parameters()), {}
    for name, given in known.items():
        if name not in parameters:
            raise InputError(f"{type(model).__name__} has no parameter {name!r}; it has {', '.join(parameters)}")
        value, shape = as_numbers(np.ravel(given), f"known_params[{name!r}]"), parameters[name].shape
        if len(value) not in (1, shape.numel()) or not value.isfinite().all():
            raise InputError(f"known_params[{name!r}] must be one finite number, or have the shape {tuple(shape)}")
        values[name] = value.expand(shape.numel()).reshape(shape)
    return values


def _ranks(values: Tensor, reference: Tensor) -> Tensor:
    """Row by row, the share of the reference values that lie below each value. Ties are broken at random."""
    ranked, values = reference.sort().values.contiguous(), values.contiguous()
    below, up_to = (torch.searchsorted(ranked, values, side=side) for side in ("left", "right"))
    within = torch.from_numpy(np.random.default_rng(derive_seed(0, "ranks")).random(values.shape)).to(values)
    return (below + 0.5 + within * (up_to - below)) / (ranked.shape[1] + 1)


def _whitened(uniforms: Tensor, of_the_reference: Tensor) -> tuple[Tensor, Tensor]:
    """The normal scores of both as rows of events, without the correlations that those of the reference have."""
    scores, reference = (torch.special.ndtri(each).T for each in (uniforms, of_the_reference))
    spectrum, axes = torch.linalg.eigh(reference.T.cov())
    root = axes * spectrum.clamp(min=1e-6).rsqrt() @ axes.T  # symmetric, so that it turns no refit against another
    return scores @ root, reference @ root
