"""A fit's prediction for a new data set, as the engine sees it.

An event is a point's (position, residual): its rank by set and x, and its whitened distance from the prediction.
The positions never change, so a pseudo-experiment has the new set's own points and errors.
"""

import copy
import math
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from uqgof import checkpoint
from uqgof.data.events import EventsLike
from uqgof.data.training import TrainingSample
from uqgof.errors import InputError
from uqgof.models.likelihood.ladder import Ladder, first_problem
from uqgof.models.likelihood.solution import Solution
from uqgof.models.likelihood.stack import Stack, as_sets
from uqgof.null_model import NullModel, Reference
from uqgof.numerics.seeds import derive_seed, seeded

EDGE = 5.0  # in standard deviations. Points beyond it are moved onto it, where the outermost kernels see them.
WIDEST_GRID = 35.0


class AtPoints(NullModel):
    has_independent_events = False

    def __init__(self, solution: Solution, least_squares: Solution, data: EventsLike) -> None:
        fitted, sets = solution.problem, as_sets(data)
        correlated = any(each.factor is not None for each in sets)
        self._stack = stack = Stack(sets, "set" if correlated else fitted.stack.mixing, solution.mixture.device)
        self._start, self._n_components = least_squares.thetas[0], len(solution)
        self._problem = first_problem(fitted.theory, fitted.parameters, stack, solution.thetas[0])

        # The coordinates are frozen here, and serve every refit.
        self._origin = solution.weights @ self._problem.predict(solution.thetas)
        self._adopt(solution)
        responses = torch.block_diag(*torch.nn.functional.pad(self._slopes, (0, 0, 0, 1))).T
        fit_variances = ((responses @ solution.sampling_covariance) * responses).sum(1).view(len(solution), -1)
        self._scale = (1 + solution.weights @ fit_variances).sqrt()
        self._ends = self._means.amin(0) - EDGE * self._scale, self._means.amax(0) + EDGE * self._scale
        by_x = stack.x.argsort(stable=True) if stack.x.ndim == 1 else torch.arange(len(stack.y), device=self.device)
        self._order = by_x[stack.set_of_point[by_x].argsort(stable=True)]
        self._spacing = math.sqrt(12) / len(stack.y)  # which gives the positions a spread of 1
        self._positions = self._order.argsort().double() * self._spacing

    def _adopt(self, solution: Solution, mixture: Tensor | None = None) -> Self:
        self._solution, self.converged = solution, solution.converged
        self._mixture = solution.mixture if mixture is None else mixture
        problem = replace(self._problem, units=solution.problem.units)
        white = problem.with_slopes(self._mixture[:, :-1], self._origin)
        if not white.isfinite().all():
            raise InputError(f"the theory is not finite at the points of {', '.join(map(repr, self._stack.names))}")
        self._means, self._slopes, self._weights = -white[:, 0], white[:, 1:], self._mixture[:, -1].exp()
        return self

    @property
    def training_sample(self) -> TrainingSample:
        ones = torch.ones(2, dtype=torch.float64, device="cpu")
        return TrainingSample(
            len(self._solution.problem.stack.y), ("position", "residual"), False, 0 * ones, ones, ones
        )

    @property
    def device(self) -> torch.device:
        return self._origin.device

    def digest(self) -> str:
        return checkpoint.digest(self._mixture, self._solution.nll, self._means, self._stack.errors, self._stack.mixing)

    def events_to_test(self, data: EventsLike) -> Tensor:
        new, fitted = Stack(as_sets(data), None, self.device), self._solution.problem.stack
        if not (torch.equal(new.x, self._stack.x) and torch.equal(new.errors, self._stack.errors)):
            raise InputError("this test was built for measurements with other points or errors")
        known = set(zip(fitted.y.tolist(), fitted.errors.tolist(), strict=True))
        repeated = new.y.new_tensor([pair in known for pair in zip(new.y.tolist(), new.errors.tolist(), strict=True)])
        for name, share in zip(new.names, new.by_set(repeated) / new.sizes, strict=True):
            if share > 0.9:
                raise InputError(f"data set {name!r} was part of the fit; the test needs independent measurements")
        return self._as_events(new.y[None])

    def _as_events(self, y: Tensor) -> Tensor:
        residuals = self._stack.whiten(y - self._origin).clamp(*self._ends) / self._scale
        return torch.stack([self._positions.expand_as(y), residuals], 2).flatten(0, 1)

    def sample(self, n: int, seed: int | None = None) -> Tensor:
        """The new measurements, repeated as often as it takes."""
        with seeded(derive_seed(seed, "sample"), self.device):
            return self._as_events(self._problem.simulate(self._mixture, math.ceil(n / len(self._origin))).y)[:n]

    def shifted(self, step: Tensor) -> Self:
        return copy.copy(self)._adopt(self._solution, self._solution.problem.moved(self._mixture, step))

    def cold_refit(self, seed: int) -> Self:
        fitted = self._solution.problem
        with seeded(derive_seed(seed, "train"), self.device):
            data = fitted.simulate(self._mixture, 1)
        ladder = Ladder(replace(fitted, observed=data), self._start)
        return copy.copy(self)._adopt(ladder[self._n_components])

    def reference(self, n: int, seed: int) -> Reference:
        """A quadrature grid around each component at each point, as wide as the fit's uncertainty can move it."""
        reach = (EDGE * self._scale + 1).clamp(max=WIDEST_GRID)
        nodes = torch.linspace(-1, 1, 4 * math.ceil(reach.max()) + 1).to(reach)[:, None, None] * reach
        weights = (nodes.square() / -2).softmax(0) * self._weights[:, None] / len(reach)
        residuals = (self._means + nodes) / self._scale
        return Reference(
            torch.stack([self._positions.expand_as(residuals), residuals], 3).view(-1, 2), weights.flatten()
        )

    def kernel_means(self, centers: Tensor, widths: Tensor) -> Tensor:
        variances = widths[1] ** 2 + self._scale**-2
        along = ((self._positions - centers[:, :1]) / widths[0]).square()
        across = (self._means[:, None] / self._scale - centers[:, 1:]).square() / variances
        return self._weights @ (torch.exp((along + across) / -2) * widths[1] * variances.rsqrt()).mean(2)

    @property
    def n_parameters(self) -> int:
        return self._mixture.numel()

    def scores(self, events: Tensor) -> Tensor:
        point = self._order[(events[:, 0] / self._spacing).round().long()]
        residuals = events[:, 1] * self._scale[point] - self._means[:, point]
        shares = (self._mixture[:, -1:] - residuals.square() / 2).softmax(0)
        by_theta = (shares * residuals)[:, None] * self._slopes[:, :, point]
        return torch.cat([by_theta, (shares - self._weights[:, None])[:, None]], 1).flatten(0, 1).T

    def parameter_units(self) -> Tensor:
        return torch.ones_like(self._mixture).flatten()

    def own_covariance(self) -> Tensor:
        return self._solution.sampling_covariance
