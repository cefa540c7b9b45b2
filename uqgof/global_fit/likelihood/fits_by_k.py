"""The best mixtures of 1, 2, 3, ... components for the observed data, each grown from the one before."""

import math
import reprlib
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from uqgof.errors import InputError
from uqgof.global_fit.likelihood import rescue, search
from uqgof.global_fit.likelihood.newton import descend
from uqgof.global_fit.likelihood.parameters import Parameters, for_each
from uqgof.global_fit.likelihood.problem import Data, Linearization, Problem
from uqgof.global_fit.likelihood.solution import Solution
from uqgof.global_fit.likelihood.stacked import StackedMeasurements
from uqgof.global_fit.theories import Theory

TOLERANCE = 1e-8
LEAST_GAIN = 1e-4  # in NLL; a component that gains less has merged with another
RIVAL_GAP = 4.5  # in NLL: three standard deviations
SAME_PLACE, OTHER_PLACE = 0.3, 3.0  # in standard deviations


class FitsByK:
    def __init__(self, problem: Problem, start: Tensor) -> None:
        self._rungs = [_least_squares(problem, start)]
        self._start = start
        self.problem = self._rungs[0].problem

    def __getitem__(self, k: int) -> Solution:
        """The fit with k components, or with fewer if they merge."""
        self.grow_to(k)
        return self._rungs[k - 1]

    def grow_to(self, k: int) -> None:
        """A new rung may still improve the one below it."""
        while len(self._rungs) < k:
            last = self._rungs[-1]
            can_grow = len(last) == len(self._rungs) < self.problem.stack.n_units
            grown = _grow(last, self._start) if can_grow else last
            if len(grown) == len(last):  # if it is new, it merged into a better fit than the last search found
                self._rungs[len(last) - 1 :] = [grown] * (len(self._rungs) - len(last) + 1)
            self._rungs.append(grown)

    def penalty(self, k: int, criterion: str) -> float:
        n_parameters = k * (len(self.problem.units) + 1) - 1
        return n_parameters * {"aic": 2, "bic": math.log(len(self.problem.stack.y))}[criterion]

    def criterion(self, k: int, name: str) -> float:
        return 2 * self[k].nll + self.penalty(k, name)


def first_problem(theory: Theory, parameters: Parameters, stack: StackedMeasurements, start: Tensor) -> Problem:
    """Refuses a theory that does not give a finite value for each point at the start."""
    observed = Data(stack.y[None], parameters.centers[None])
    problem = Problem(theory, parameters, stack, torch.where(start == 0, 1, start.abs()) / 100, observed)
    x = stack.x.clone()
    try:
        values = for_each(partial(theory, x), parameters.full(start), strict=True)
    except (ArithmeticError, AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        shapes = f"x of shape {tuple(stack.x.shape)} and {len(parameters.names)} parameter(s)"
        may_be_numpy = isinstance(error, AttributeError | TypeError)
        advice = "; wrap a NumPy theory in uqgof.theories.from_numpy" if may_be_numpy else ""
        raise InputError(f"the theory fails on {shapes}: {error}".splitlines()[0] + advice) from error
    if not torch.equal(x, stack.x):
        raise InputError("the theory changes its x in place; write x = 2 * x rather than x *= 2")
    if values.shape != stack.y.shape:
        raise InputError(
            f"the theory gave shape {tuple(values.shape)} for the {len(stack.y)} points of "
            f"{', '.join(map(repr, stack.names))}; it must give one value for each row of x"
        )
    if len(invalid := (~values.isfinite()).nonzero()):
        point, theta = int(invalid[0]), reprlib.repr(parameters.full(start).tolist())
        raise InputError(f"the theory is {values[point]} at {stack.point_name(point)}, for θ = {theta}")
    return problem


def _least_squares(problem: Problem, start: Tensor) -> Solution:
    """A fit that misses the data by far may be a poor optimum, so it has to compete with fits from scattered starts."""
    solution = _settled(problem, start)
    chi2 = 2 * (solution.nll - problem.stack.log_normalization)
    if rescue.is_gross(chi2, len(problem.stack.y)):
        theta, nll = rescue.scattered_fit(solution.problem, start)
        if nll < solution.nll - chi2 / 10:
            solution = _settled(problem, theta)
    _refuse_unconstrained(solution)
    return solution


def _settled(problem: Problem, start: Tensor) -> Solution:
    """The units are tuned at the start, and again at the optimum until they suit it."""
    mixture, tuned = torch.nn.functional.pad(start, (0, 1))[None], problem.tuned_at(start)
    for _ in range(5):
        solution = _polished(tuned, mixture)
        if solution.local.metric[0].diagonal().log().abs().max() < 4:  # it is 1 in units that suit
            break
        mixture, tuned = solution.mixture, tuned.tuned_at(solution.thetas[0])
    return solution


def _refuse_unconstrained(solution: Solution) -> None:
    metric, name = solution.local.metric[0], solution.problem.parameters.free_name
    if len(invalid := (~metric.diagonal().isfinite()).nonzero()):
        raise InputError(f"the theory is not finite next to the value of {name(int(invalid[0]))!r}; start it elsewhere")
    values, vectors = torch.linalg.eigh(metric)
    if (flat := values <= 1e-13 * values[-1]).any():
        involved = (vectors[:, flat].norm(dim=1) > 0.03).nonzero().flatten().tolist()
        what = "parameter" if len(involved) == 1 else "a combination of the parameters"
        raise InputError(
            f"nothing in the data constrains {what} {', '.join(repr(name(index)) for index in involved)}; "
            "fix or constrain it, choose another start, or for a polynomial centre x"
        )


def _polished(problem: Problem, mixture: Tensor) -> Solution:
    (mixture,), nll, converged = descend(problem, mixture[None], problem.observed, TOLERANCE / 1000)
    return Solution(problem, _heaviest_first(mixture), float(nll), bool(converged))


def _heaviest_first(mixture: Tensor) -> Tensor:
    return mixture[mixture[:, -1].argsort(descending=True, stable=True)]


def _grow(last: Solution, start: Tensor) -> Solution:
    problem, local = last.problem, Linearization(*(each[None] for each in last.local))
    optima = search.grow(problem, last.mixture[None], local, problem.observed, TOLERANCE)
    mixtures, nlls, converged = (each[0] for each in optima)
    for points in rescue.misfitted(problem, mixtures[0]):  # their own fit may be far from any first-order step
        theta, _ = rescue.scattered_fit(problem, start, points)
        seeded = torch.cat([last.mixture, torch.nn.functional.pad(theta, (0, 1))[None]])
        found = _polished(problem, problem.moved(seeded, torch.zeros_like(seeded)))
        if found.nll < nlls[0]:
            mixtures[0], nlls[0], converged[0] = found.mixture, found.nll, found.converged
    if not nlls[0] < last.nll - LEAST_GAIN:
        return last
    kept = [_merged(Solution(problem, _heaviest_first(mixtures[0]), float(nlls[0]), bool(converged[0])), last)]
    for mixture, nll, is_optimum in zip(mixtures[1:], nlls[1:].tolist(), converged[1:].tolist(), strict=True):
        if is_optimum and nll < min(kept[0].nll + RIVAL_GAP, last.nll - LEAST_GAIN):
            gaps = (last.distances(each.mixture, mixture).amin(1).max() for each in kept if nll - each.nll < 0.01)
            if all(gap > OTHER_PLACE for gap in gaps):
                kept.append(Solution(problem, _heaviest_first(mixture), nll, True))
    return replace(kept[0], rivals=tuple(kept[1:]))


def _merged(solution: Solution, last: Solution) -> Solution:
    """Refitted without a component that is empty or lies on another, as the information would be singular."""
    twins = (last.distances(solution.mixture, solution.mixture) < SAME_PLACE).tril(-1).nonzero().tolist()
    empty = [[len(solution) - 1, 0]] if solution.weights[-1] * solution.problem.stack.n_units < 1e-3 else []
    for dropped, heir in twins + empty:
        mixture = solution.mixture.clone()
        mixture[heir, -1] = mixture[[heir, dropped], -1].logsumexp(0)
        fewer = _polished(solution.problem, torch.cat([mixture[:dropped], mixture[dropped + 1 :]]))
        if fewer.nll < solution.nll + LEAST_GAIN:
            return fewer
    return solution
