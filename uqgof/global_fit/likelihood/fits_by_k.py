"""The best mixtures of 1, 2, 3, ... components for the observed data, each grown from the one before."""

import math
import reprlib
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from uqgof.errors import InputError
from uqgof.global_fit.likelihood import multistart, search
from uqgof.global_fit.likelihood.newton import Optima, minimize
from uqgof.global_fit.likelihood.nll import Likelihood, Linearization, Observations
from uqgof.global_fit.likelihood.parameters import Parameters, for_each
from uqgof.global_fit.likelihood.solution import Solution
from uqgof.global_fit.likelihood.stacked import StackedMeasurements
from uqgof.global_fit.theories import Theory

TOLERANCE = 1e-8
LEAST_GAIN = 1e-4  # in NLL; a component that gains less has merged with another
COMPETING_GAP = 4.5  # in NLL: three standard deviations
SAME_PLACE, OTHER_PLACE = 0.3, 3.0  # in standard deviations


class FitsByK:
    def __init__(self, likelihood: Likelihood, start: Tensor) -> None:
        self._start, self._fits = start, [_least_squares(likelihood, start)]
        self.likelihood = self._fits[0].likelihood  # with its scales tuned

    def __getitem__(self, k: int) -> Solution:
        """The fit with k components, or with fewer if they merge."""
        self.grow_to(k)
        return self._fits[k - 1]

    def grow_to(self, k: int) -> None:
        """A new fit may still improve the one below it."""
        while len(self._fits) < k:
            last = self._fits[-1]
            can_grow = len(last) == len(self._fits) < self.likelihood.points.n_units
            grown = _grown(last, self._start) if can_grow else last
            if len(grown) == len(last):  # if it is new, it merged into a better fit than the last search found
                self._fits[len(last) - 1 :] = [grown] * (len(self._fits) - len(last) + 1)
            self._fits.append(grown)

    def criterion(self, k: int, name: str) -> float:
        """AIC = 2 NLL + 2n or BIC = 2 NLL + n ln N, with n = KP + K − 1.

        These are Eqs. 25 and 26 of the mixture-likelihood paper, which swaps the two names.
        """
        penalty = {"aic": 2, "bic": math.log(len(self.likelihood.points.y))}[name]
        return 2 * self[k].nll + (k * (self.likelihood.n_free + 1) - 1) * penalty


def checked_likelihood(
    theory: Theory, parameters: Parameters, points: StackedMeasurements, start: Tensor
) -> Likelihood:
    """Refuses a theory that does not give a finite value for each point at the start."""
    observed = Observations(points.y[None], parameters.centers[None])
    likelihood = Likelihood(theory, parameters, points, torch.where(start == 0, 1, start.abs()) / 100, observed)
    x = points.x.clone()
    try:
        values = for_each(partial(theory, x), parameters.full(start), strict=True)
    except (ArithmeticError, AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        shapes = f"x of shape {tuple(points.x.shape)} and {len(parameters.names)} parameter(s)"
        may_be_numpy = isinstance(error, AttributeError | TypeError)
        advice = "; wrap a NumPy theory in uqgof.theories.from_numpy" if may_be_numpy else ""
        raise InputError(f"the theory fails on {shapes}: {error}".splitlines()[0] + advice) from error
    if not torch.equal(x, points.x):
        raise InputError("the theory changes its x in place; write x = 2 * x rather than x *= 2")
    if values.shape != points.y.shape:
        raise InputError(
            f"the theory gave shape {tuple(values.shape)} for the {len(points.y)} points of "
            f"{', '.join(map(repr, points.names))}; it must give one value for each row of x"
        )
    if len(invalid := (~values.isfinite()).nonzero()):
        point, theta = int(invalid[0]), reprlib.repr(parameters.full(start).tolist())
        raise InputError(f"the theory is {values[point]} at {points.point_name(point)}, for θ = {theta}")
    return likelihood


def _least_squares(likelihood: Likelihood, start: Tensor) -> Solution:
    """A fit that misses the data by far may be a poor optimum, so it has to compete with fits from scattered starts."""
    solution = _settled(likelihood, start)
    chi2 = 2 * (solution.nll - likelihood.points.log_normalization)
    if multistart.is_gross(chi2, len(likelihood.points.y)):
        theta, nll = multistart.scattered_fit(solution.likelihood, start)
        if nll < solution.nll - chi2 / 10:
            solution = _settled(likelihood, theta)
    _refuse_unconstrained(solution)
    return _finished(solution)


def _finished(solution: Solution) -> Solution:
    """After the last step, whose gain NLL is too coarse to show. It makes the fit of a linear theory exact."""
    sigmas, likelihood = solution.sigmas, solution.likelihood
    step = sigmas @ solution.local.scores[0].sum(1)
    if not step.square().sum() < TOLERANCE:
        return solution
    return replace(solution, mixture=likelihood.moved(solution.mixture, torch.nn.functional.pad(step @ sigmas, (0, 1))))


def _settled(likelihood: Likelihood, start: Tensor) -> Solution:
    """The scales are tuned at the start, and again at the optimum until they suit it."""
    mixture, tuned = torch.nn.functional.pad(start, (0, 1))[None], likelihood.tuned_at(start)
    for _ in range(5):
        solution = _polished(tuned, mixture)
        if solution.local.metric[0].diagonal().log().abs().max() < 4:  # it is 1 in scales that suit
            break
        mixture, tuned = solution.mixture, tuned.tuned_at(solution.thetas[0])
    return solution


def _refuse_unconstrained(solution: Solution) -> None:
    metric, names = solution.local.metric[0], solution.likelihood.parameters.free_names
    if invalid := (~metric.diagonal().isfinite()).nonzero().flatten().tolist():
        raise InputError(f"the theory is not finite next to the value of {names[invalid[0]]!r}; start it elsewhere")
    values, vectors = torch.linalg.eigh(metric)
    if (flat := values <= 1e-13 * values[-1]).any():
        involved = (vectors[:, flat].norm(dim=1) > 0.03).nonzero().flatten().tolist()
        what = "parameter" if len(involved) == 1 else "a combination of the parameters"
        raise InputError(
            f"nothing in the data constrains {what} {', '.join(repr(names[index]) for index in involved)}; "
            "fix or constrain it, choose another start, or for a polynomial centre x"
        )


def _polished(likelihood: Likelihood, mixture: Tensor) -> Solution:
    return _solutions(likelihood, minimize(likelihood, mixture[None], likelihood.observed, TOLERANCE / 1000))[0]


def _solutions(likelihood: Likelihood, optima: Optima) -> list[Solution]:
    order = optima.mixtures[..., -1:].argsort(dim=1, descending=True, stable=True)
    facts = optima.mixtures.take_along_dim(order, 1), optima.nll.tolist(), optima.converged.tolist()
    return [Solution(likelihood, *each) for each in zip(*facts, strict=True)]


def _grown(last: Solution, start: Tensor) -> Solution:
    """The best fit with one more component, and the distinct optima that compete with it."""
    likelihood, local = last.likelihood, Linearization(*(each[None] for each in last.local))
    optima = search.add_component(likelihood, last.mixture[None], local, likelihood.observed, TOLERANCE)
    best, *others = _solutions(likelihood, Optima(*(each[0] for each in optima)))
    for mask in multistart.misfitted(likelihood, best.mixture):  # their own fit may be far from any first-order step
        theta, _ = multistart.scattered_fit(likelihood, start, mask)
        theta[likelihood.n_free :] = last.thetas[0, likelihood.n_free :]
        seeded = torch.cat([last.mixture, torch.nn.functional.pad(theta, (0, 1))[None]])
        refit = _polished(likelihood, likelihood.moved(seeded, torch.zeros_like(seeded)))
        best = refit if refit.nll < best.nll else best
    if not best.nll < last.nll - LEAST_GAIN:
        return last
    kept = [_merged(best, last)]
    for other in others:
        if other.converged and other.nll < min(kept[0].nll + COMPETING_GAP, last.nll - LEAST_GAIN):
            tied = (each for each in kept if other.nll - each.nll < 0.01)
            if all(last.distances(each.mixture, other.mixture).amin(1).max() > OTHER_PLACE for each in tied):
                kept.append(other)
    return replace(kept[0], competitors=tuple(kept[1:]))


def _merged(solution: Solution, last: Solution) -> Solution:
    """Refitted without a component that is empty or lies on another, as the information would be singular."""
    twins = (last.distances(solution.mixture, solution.mixture) < SAME_PLACE).tril(-1).nonzero().tolist()
    empty = [[len(solution) - 1, 0]] if solution.weights[-1] * solution.likelihood.points.n_units < 1e-3 else []
    for dropped, heir in twins + empty:
        mixture = solution.mixture.clone()
        mixture[heir, -1] = mixture[[heir, dropped], -1].logsumexp(0)
        fewer = _polished(solution.likelihood, torch.cat([mixture[:dropped], mixture[dropped + 1 :]]))
        if fewer.nll < solution.nll + LEAST_GAIN:
            return fewer
    return solution
