"""A fit's prediction for a new data set, as the engine sees it.

An event is a point's (position, value). Its position is its rank by set and x, which no pseudo-experiment changes.
The engine's tilt can move a prediction by about one error, and a precise new set needs far more. So the fit is
profiled here, exactly, and the kernels look at what remains: residuals that should be standard normal.
"""

import copy
import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from uqgof.data.events import EventsLike
from uqgof.data.training import TrainingSample
from uqgof.engine.fixed_points import AtFixedPoints
from uqgof.errors import InputError
from uqgof.global_fit.likelihood.fits_by_k import FitsByK, checked_likelihood
from uqgof.global_fit.likelihood.newton import minimize
from uqgof.global_fit.likelihood.nll import Likelihood, Observations, Quadratic, tied
from uqgof.global_fit.likelihood.solution import Solution
from uqgof.global_fit.likelihood.stacked import StackedMeasurements, as_sets
from uqgof.null_model import Reference
from uqgof.numerics.seeds import derive_seed, seeded
from uqgof.storage.digests import digest

EDGE = 5.0  # residuals beyond it are moved onto it, where the outermost kernels still see them
WILD_EXPECTED = 0.05
TOLERANCE = 1e-4


@dataclass(frozen=True)
class JointFit:
    """The likelihood of the fitted and the new sets together."""

    old: Likelihood
    new: Likelihood

    def quadratic(self, mixtures: Tensor, data: Observations) -> Quadratic:
        parts = self.old.quadratic(mixtures, self.old.observed), self.new.quadratic(mixtures, data)
        return Quadratic(*map(torch.add, *parts))

    def moved(self, mixtures: Tensor, step: Tensor) -> Tensor:
        return self.old.moved(mixtures, step)


class AtPoints(AtFixedPoints):
    def __init__(self, solution: Solution, least_squares: Solution, data: EventsLike) -> None:
        fitted, sets = solution.likelihood, as_sets(data)
        if sets[0].has_x != fitted.points.sets[0].has_x:
            raise InputError("the new measurements must have an x if, and only if, the fitted ones have")
        correlated = any(each.factor is not None for each in sets)
        self._points = points = StackedMeasurements(
            sets, "set" if correlated else fitted.points.mixing, solution.mixture.device, fitted.points.sources
        )
        self._start, self._n_components = least_squares.thetas[0], len(solution)
        unconstrained = copy.copy(fitted.parameters)
        unconstrained.constrained = False  # the fitted sets bear the constraints
        self._likelihood = checked_likelihood(fitted.theory, unconstrained, points, solution.thetas[0])
        self._adopt(solution, solution.mixture)
        by_x = points.x.argsort(stable=True) if points.x.ndim == 1 else torch.arange(len(points.y), device=self.device)
        ranks = by_x[points.set_of_point[by_x].argsort(stable=True)].argsort()
        self._positions = ranks.double() * math.sqrt(12) / len(ranks)  # with a spread of 1

    def _adopt(self, solution: Solution, mixture: Tensor) -> Self:
        self._solution, self._mixture, self.converged = solution, mixture, solution.converged
        self._likelihood = replace(self._likelihood, scales=solution.likelihood.scales)
        return self

    @property
    def training_sample(self) -> TrainingSample:
        size, ones = len(self._solution.likelihood.points.y), torch.ones(2, dtype=torch.float64, device="cpu")
        return TrainingSample(size, ("position", "residual"), False, 0 * ones, ones, ones)

    @property
    def device(self) -> torch.device:
        return self._mixture.device

    def digest(self) -> str:
        points, factors = self._points, [each.factor for each in self._points.sets]
        sources = (points.shifts, points.relative) if points.sources else ()
        return digest(self._mixture, self._solution.nll, points.x, points.errors, factors, points.mixing, *sources)

    def events_to_test(self, data: EventsLike) -> Tensor:
        new, fitted = StackedMeasurements(as_sets(data), None, self.device), self._solution.likelihood.points
        if not (torch.equal(new.x, self._points.x) and torch.equal(new.errors, self._points.errors)):
            raise InputError("this test was built for measurements with other points or errors")
        known = set(zip(fitted.y.tolist(), fitted.errors.tolist(), strict=True))
        repeated = new.y.new_tensor([pair in known for pair in zip(new.y.tolist(), new.errors.tolist(), strict=True)])
        for name, each, count in zip(new.names, new.sets, new.by_set(repeated), strict=True):
            if count > 0.9 * len(each) and (count > 1 or each.name in fitted.names):  # one may agree by chance
                raise InputError(f"data set {name!r} was part of the fit; the test needs independent measurements")
        return self._as_events(new.y[None])

    def _as_events(self, values: Tensor) -> Tensor:
        return torch.stack([self._positions.expand_as(values), values], 2).flatten(0, 1)

    def residuals(self, events: Tensor, profiled: bool) -> tuple[Tensor, float]:
        """The statistic gains what the move costs the fitted sets, and the χ² of wild points beyond a threshold."""
        points, mixture, cost = self._points, self._mixture, 0.0
        y = events[:, 1].view(-1, len(points.y))
        if profiled:
            old, data = self._solution.likelihood, self._likelihood.observed._replace(y=y)
            mixture = minimize(JointFit(old, self._likelihood), mixture[None], data, TOLERANCE).mixtures[0]
            cost = 2 * max(0.0, float(old.nll(mixture[None], old.observed)) - self._solution.nll)
        residuals, shares = self._likelihood.residuals(mixture[:, :-1], y[:, None]), mixture[:, -1:].exp()
        if not residuals.isfinite().all():
            raise InputError(f"the theory is not finite at the points of {', '.join(map(repr, points.names))}")
        chi2 = residuals.square()
        nearest = chi2.amin(1)
        if points.mixing == "set":  # a whole set shows which component it follows
            shares = points.by_point((mixture[:, -1:] - points.by_set(chi2) / 2).softmax(1))
            nearest = (shares * chi2).sum(1)
        threshold = float(ndtri(y.new_tensor(WILD_EXPECTED / 2 / len(points.y)))) ** 2
        normal = ndtri((shares * ndtr(residuals)).sum(1).clamp(0, 1)).clamp(-EDGE, EDGE)
        return self._as_events(normal), cost + float((nearest - threshold).clamp(min=0).sum())

    def sample(self, n: int, seed: int | None = None) -> Tensor:
        """As many whole repeats of the new measurements as make n points or more."""
        with seeded(derive_seed(seed, "sample"), self.device):
            return self._as_events(self._likelihood.simulate(self._mixture, math.ceil(n / len(self._positions))).y)

    def shifted(self, step: Tensor) -> Self:
        return copy.copy(self)._adopt(self._solution, self._likelihood.moved(self._mixture, step))

    def cold_refit(self, seed: int) -> Self:
        fitted = self._solution.likelihood
        with seeded(derive_seed(seed, "train"), self.device):
            data = fitted.simulate(self._mixture, 1)
        refit = FitsByK(replace(fitted, observed=data), self._start)[self._n_components]
        return copy.copy(self)._adopt(refit, refit.mixture)

    def reference(self, n: int, seed: int) -> Reference:
        """A quadrature grid at each position."""
        nodes = torch.linspace(-EDGE - 1, EDGE + 1, 25, dtype=torch.float64, device=self.device)
        nodes = nodes[:, None].expand(-1, len(self._positions))
        return Reference(self._as_events(nodes), (nodes.square() / -2).flatten().softmax(0))

    def kernel_means(self, centers: Tensor, widths: Tensor) -> Tensor:
        along = torch.exp(((self._positions - centers[:, :1]) / widths[0]).square() / -2).mean(1)
        variance = widths[1] ** 2 + 1
        return along * torch.exp(centers[:, 1].square() / (-2 * variance)) * widths[1] * variance.rsqrt()

    @property
    def n_parameters(self) -> int:
        return self._mixture.numel()

    def scores(self, events: Tensor) -> Tensor:
        """None are left in standardised events."""
        return events.new_zeros(len(events), self.n_parameters)

    def own_covariance(self) -> Tensor:
        covariance, tie = self._solution.sampling_covariance, self._likelihood.tie(len(self._mixture))
        return covariance if tie is None else tied(covariance, tie)
