"""A mixture fit beside the other ways of dealing with tension."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd
from scipy import special

from uqgof.errors import InputError
from uqgof.global_fit import theories
from uqgof.global_fit.least_squares import LeastSquares
from uqgof.global_fit.likelihood.model import LikelihoodMixture
from uqgof.global_fit.likelihood.spread import Spread
from uqgof.global_fit.pdg import Average, pdg_average

MONTE_CARLO_REPLICAS = 400
POOR_FIT = 1e-3  # a χ² probability
STRONG_PULL = 3.0
FACTS = ["n_components", "mixing", "nll", "converged", "n_merged", "weights", "components", "mean", "covariance"]
FACTS += ["component_covariances", "sampling_covariances", "competing_optima", "seed"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    fit: LikelihoodMixture
    least_squares: LeastSquares
    spreads: dict[str, Spread]  # by method, the mixture first
    inflations: dict[str, float]  # by criterion
    pdg: Average | None  # for uncorrelated measurements of one number
    skipped: list[str]  # why a method is missing

    @classmethod
    def of(cls, fit: LikelihoodMixture) -> Self:
        problem, plain = fit.ladder.problem, LeastSquares(fit)
        is_average = problem.theory is theories.constant
        independent = all(each.factor is None for each in problem.stack.sets) and not problem.parameters.constrained
        pdg = pdg_average(problem.stack.sets) if is_average and independent else None
        spreads, skipped = [fit.spread, plain.hessian(), plain.replicas(MONTE_CARLO_REPLICAS, fit.seed)], []
        if not is_average:  # tolerances belong to global fits
            for scan in (plain.tolerance, plain.dynamic, plain.two_tier):
                try:
                    spreads.append(scan())
                except InputError as error:
                    skipped.append(str(error))
        factor = plain.scale_factor if pdg is None else max(1.0, pdg.scale_factor)
        spreads.append(plain.scaled(factor, "PDG scale factor"))
        inflations = {criterion: plain.inflation(criterion) for criterion in ("aic", "bic")}
        spreads += [plain.scaled(factor, f"inflated for {name.upper()}") for name, factor in inflations.items()]
        return cls(fit, plain, {each.method: each for each in spreads}, inflations, pdg, skipped)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each free parameter's value and error by each method."""
        parameters = self.fit.ladder.problem.parameters
        rows = [
            (method, parameters.names[index], float(spread.mean[index]), float(errors[index]))
            for method, spread in self.spreads.items()
            for errors in [spread.covariance.diagonal().sqrt()]
            for index in parameters.free
        ]
        return pd.DataFrame(rows, columns=["method", "parameter", "value", "error"])

    @property
    def misfit(self) -> float | None:
        """χ² with each unit under its best component, if that is still improbably large."""
        stack, solution = self.fit.ladder.problem.stack, self.fit.solution
        chi2 = float(stack.by_unit(solution.local.residuals.square()).amin(0).sum())
        return chi2 if special.chdtrc(max(1, self.least_squares.degrees_of_freedom), chi2) < POOR_FIT else None

    @property
    def warnings(self) -> list[str]:
        fit, found = self.fit, []
        if not fit.converged:
            found.append("The fit did not converge.")
        if fit.n_failed_toys:
            found.append(f"{fit.n_failed_toys} toy(s) of the choice of K failed; each counts against tension.")
        if (misfit := self.misfit) is not None:
            chi2 = f"χ² = {misfit:.0f} for {self.least_squares.n_points} points"
            found.append(f"The fit is poor: even with each {fit.mixing}'s best component, {chi2}.")
        if fit.criterion and 1 < fit.n_components == fit.max_components < fit.ladder.problem.stack.n_units:
            found.append(f"The choice of K stopped at max_components={fit.max_components}.")
        parameters = fit.ladder.problem.parameters
        pulls = (fit.solution.thetas - parameters.centers).abs().amax(0) * parameters.precisions.sqrt()
        for index in (pulls > STRONG_PULL).nonzero().flatten().tolist():
            found.append(
                f"The constraint on {parameters.free_name(index)!r} is in tension: pulled by {pulls[index]:.1f} errors."
            )
        if fit.n_merged:
            found.append(f"{fit.n_merged} of the components asked for merged with others.")
        for k, name in fit.solution.unconstrained:
            found.append(f"The data that side with component {k + 1} leave {name!r} free; constrain it.")
        if rivals := fit.competing_optima:
            found.append(
                f"{len(rivals)} other optimum(s) compete, the best at ΔNLL = {rivals[0]['nll'] - fit.nll:.2f}."
            )
        return found + [f"Left out: {reason}." for reason in self.skipped]

    def to_dict(self) -> dict[str, Any]:
        """Values and arrays, none of them NaN."""
        fit, plain = self.fit, self.least_squares
        criteria = fit.criteria().astype(object)
        return {
            "parameters": fit.columns,
            **{name: getattr(fit, name) for name in FACTS},
            "criteria": criteria.where(criteria.notna(), None).to_dict("records"),
            "sets": fit.sides("set").to_dict("records"),
            "least_squares": {"chi2": plain.chi2, "chi2_by_set": plain.chi2_by_set, "n_points": plain.n_points},
            "methods": self.table.to_dict("records"),
            "inflation": self.inflations,
            "pdg_average": self.pdg and self.pdg._asdict(),
            "warnings": self.warnings,
        }
