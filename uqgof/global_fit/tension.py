"""The whole job for data sets that may disagree: one estimate to quote, beside the mixture and the usual methods."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from scipy import special

from uqgof.engine.options import MAX_TOYS
from uqgof.errors import InputError, positive_number
from uqgof.global_fit import influence, summary, theories
from uqgof.global_fit.least_squares import LeastSquares
from uqgof.global_fit.likelihood.model import LikelihoodMixture
from uqgof.global_fit.likelihood.parameters import Constraints, Start
from uqgof.global_fit.likelihood.solution import Solution
from uqgof.global_fit.likelihood.spread import Spread
from uqgof.global_fit.measurements import Measurements
from uqgof.global_fit.pdg import Average, pdg_average
from uqgof.global_fit.recommended.posterior import ONE_SIGMA
from uqgof.global_fit.recommended.recommendation import Camp, recommend
from uqgof.report import terminal
from uqgof.report.estimate import Estimate
from uqgof.report.folder import PAGE_FILE, records_of, write_table
from uqgof.report.saving import JobResult
from uqgof.storage.checkpoint import Location

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPLICA_FILE, POINT_FILE = "replicas.csv", "points.csv"
TENSION_FILES = (PAGE_FILE, REPLICA_FILE, POINT_FILE, "bands.pdf", "parameters.pdf")
MONTE_CARLO_REPLICAS = 400
POOR_FIT = 1e-3  # a χ² probability
FACTS = ["n_components", "mixing", "nll", "converged", "n_merged", "weights", "components", "mean", "covariance"]
FACTS += ["component_covariances", "sampling_covariances", "competing_optima", "seed"]


def tension(
    sets: Measurements | list[Measurements],
    theory: theories.Theory = theories.constant,
    start: Start | None = None,
    n_components: int | str = "bootstrap",
    mixing: str | None = None,
    *,
    fixed: Sequence[str | int] = (),
    constraints: Constraints | None = None,
    max_components: int = 4,
    alpha: float = 0.05,
    n_toys: int = MAX_TOYS,
    n_jobs: int = -1,
    seed: int = 0,
    device: str | torch.device = "cpu",
    progress: bool = True,
) -> "TensionReport":
    """Recommend an estimate for any theory, and name the sets that disagree. Arguments: see `LikelihoodMixture`."""
    fit = LikelihoodMixture(
        theory,
        start,
        n_components,
        mixing,
        fixed=fixed,
        constraints=constraints,
        max_components=max_components,
        alpha=alpha,
        n_toys=n_toys,
        n_jobs=n_jobs,
        seed=seed,
        device=device,
    )
    with terminal.progress_bar("Pseudo-experiments", progress) as advance:
        fit.fit(sets, progress=advance)
    with terminal.progress_bar("Comparing methods", progress):
        report = TensionReport(fit.fits[1], fit)
        report.spreads  # noqa: B018 (computed under the bar)
    return report


class TensionReport(JobResult):
    """The estimate to quote and those who disagree, beside the mixture and other methods. Print it for a summary."""

    def __init__(self, least_squares: Solution, mixture: LikelihoodMixture) -> None:
        """If the mixture is not fitted yet, that waits until it is asked for."""
        self._solution, self._mixture, self._likelihood = least_squares, mixture, least_squares.likelihood
        self.recommendation = recommend(least_squares)

    # The answer

    @property
    def recommended(self) -> Spread:
        """The estimate to quote, which also gives the band of the theory or of any function of the parameters."""
        return self.recommendation.spread

    @property
    def value(self) -> Any:
        """Of the parameters: a float if there is one, and else an array."""
        return _as_result(self.recommended.mean)

    @property
    def error(self) -> Any:
        """Half the width of the 68% interval around `value`."""
        return _as_result(self.recommended.covariance.diagonal().sqrt())

    def interval(self, level: float = ONE_SIGMA) -> tuple[Any, Any]:
        """The lower and upper end at any level. Its tails are heavier than those of a normal distribution."""
        multiples = self.recommendation.multiples(positive_number("level", level, below=1))
        embedding = self._likelihood.parameters.embedding
        half_width = self.error * _as_result(embedding.new_tensor(multiples) @ embedding)
        return self.value - half_width, self.value + half_width

    @property
    def outliers(self) -> list[str]:
        """The names of the measurements or sets that disagree with the rest, worst first."""
        return [self.recommendation.names[unit] for unit in self.recommendation.outliers]

    @property
    def camps(self) -> list[Camp]:
        """Both groups, if measurements of one number fall into two; else it is empty."""
        return self.recommendation.camps

    @property
    def reason(self) -> str:
        """Why the error is what it is, in words."""
        return summary.reason(self)

    @cached_property
    def disagreement(self) -> pd.DataFrame:
        """For each set, or each point of a single set: χ² and p-value against the rest, and the shift without it."""
        return influence.of_units(self._solution, self.recommendation)

    @cached_property
    def pulls(self) -> pd.DataFrame:
        """For each named source: its pull in least squares, and its share of each parameter's variance."""
        return influence.of_sources(self._solution)

    # The other methods

    @property
    def n_points(self) -> int:
        return len(self._likelihood.points.y)

    @property
    def is_average(self) -> bool:
        return self._likelihood.theory is theories.constant

    @property
    def weighted_mean(self) -> Estimate | None:
        """Least squares, for measurements of one number."""
        return self._solution.spread("weighted mean").band(lambda theta: theta[0]) if self.is_average else None

    @cached_property
    def pdg(self) -> Average | None:
        """The Particle Data Group's average, for uncorrelated measurements of one number."""
        sets = self._likelihood.points.sets
        independent = all(each.factor is None for each in sets) and not self._likelihood.parameters.constrained
        return pdg_average(sets) if self.is_average and independent else None

    @property
    def fit(self) -> LikelihoodMixture:
        """The mixture."""
        return self._mixture if self._mixture.is_fitted else self._mixture.fit(self._likelihood.points.sets)

    @cached_property
    def least_squares(self) -> LeastSquares:
        return LeastSquares(self.fit)

    @cached_property
    def inflations(self) -> dict[str, float]:
        """By criterion."""
        return {criterion: self.least_squares.inflation(criterion) for criterion in ("aic", "bic")}

    @cached_property
    def _tolerances(self) -> tuple[list[Spread], list[str]]:
        spreads, skipped, fit = [], [], self.least_squares
        for scan in () if self.is_average else (fit.tolerance, fit.dynamic, fit.two_tier):  # they belong to global fits
            try:
                spreads.append(scan())
            except InputError as error:
                skipped.append(str(error))
        return spreads, skipped

    @property
    def skipped(self) -> list[str]:
        """Why a method is missing."""
        return self._tolerances[1]

    @cached_property
    def spreads(self) -> dict[str, Spread]:
        """By method, the mixture first and the recommended one last."""
        fit, least_squares = self.fit, self.least_squares
        scale_factor = least_squares.scale_factor if self.pdg is None else max(1.0, self.pdg.scale_factor)
        spreads = [
            fit.spread,
            least_squares.hessian(),
            least_squares.replicas(MONTE_CARLO_REPLICAS, fit.seed),
            *self._tolerances[0],
            least_squares.scaled(scale_factor, "PDG scale factor"),
            *(least_squares.scaled(factor, f"inflated for {name.upper()}") for name, factor in self.inflations.items()),
            self.recommended,
        ]
        return {each.method: each for each in spreads}

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each free parameter's value and error by each method."""
        layout, rows = self.fit.layout, []
        for method, spread in self.spreads.items():
            values, errors = spread.mean.tolist(), spread.covariance.diagonal().sqrt().tolist()
            rows += [(method, layout.names[index], values[index], errors[index]) for index in layout.free]
        return pd.DataFrame(rows, columns=["method", "parameter", "value", "error"])

    @property
    def misfit(self) -> float | None:
        """χ² with each unit under its best component, if that is still improbably large."""
        chi2 = float(self.fit.points.by_unit(self.fit.solution.local.residuals.square()).amin(0).sum())
        return chi2 if special.chdtrc(max(1, self.least_squares.degrees_of_freedom), chi2) < POOR_FIT else None

    @property
    def warnings(self) -> list[str]:
        return list(summary.warnings(self))

    def rows(self) -> terminal.Rows:
        return summary.tension_rows(self)

    def to_dict(self) -> dict[str, Any]:
        """Values and arrays, none of them NaN. `sources` says how each set was read, and what was assumed of it."""
        fit, recommended = self.fit, self.recommended
        return {
            "parameters": fit.columns,
            "recommended": {
                "value": recommended.mean,
                "error": recommended.covariance.diagonal().sqrt(),
                "covariance": recommended.covariance,
                "interval_95": np.reshape(self.interval(0.95), (2, -1)).T,
                "reason": self.reason,
            },
            "outliers": self.outliers,
            "camps": [camp._asdict() for camp in self.camps],
            "disagreement": records_of(self.disagreement),
            "pulls": records_of(self.pulls),
            **{name: getattr(fit, name) for name in FACTS},
            "criteria": records_of(fit.criteria()),
            "sets": fit.sides("set").to_dict("records"),
            "least_squares": {name: getattr(self.least_squares, name) for name in ("chi2", "chi2_by_set", "n_points")},
            "methods": self.table.to_dict("records"),
            "inflation": self.inflations,
            "pdg_average": self.pdg and self.pdg._asdict(),
            "warnings": self.warnings,
            "sources": [each.source for each in fit.points.sets],
        }

    def plot_bands(self) -> "Figure":
        """The data, the components and each method's band. For an average it is a forest plot."""
        from uqgof.global_fit import plots  # late: matplotlib is slow to import

        return plots.bands(self)

    def plot_parameters(self, pair: tuple[str, str] | None = None) -> "Figure":
        """Each method's ellipse for two parameters, or the density of the only one."""
        from uqgof.global_fit import plots

        return plots.ellipses(self, pair)

    def save(self, folder: Location, n_replicas: int = 1000, **extra: Any) -> None:
        """Write the page, its plots and tables, and `result.json` with any extra entries, into a folder with none."""
        super().save(folder, n_replicas=n_replicas, **extra)

    def _file_names(self) -> tuple[str, ...]:
        return TENSION_FILES

    def _write(self, folder: Path, facts: dict[str, Any]) -> None:
        from uqgof.global_fit import page
        from uqgof.report.figures import save_figure

        write_table(folder / REPLICA_FILE, self.fit.replicas(facts["n_replicas"], self.fit.seed))
        write_table(folder / POINT_FILE, self.fit.sides("point"))
        bands, ellipses = self.plot_bands(), self.plot_parameters()
        save_figure(bands, folder / "bands", (".pdf",))
        save_figure(ellipses, folder / "parameters", (".pdf",))
        page.write(folder / PAGE_FILE, self, bands, ellipses, facts)


def _as_result(values: torch.Tensor) -> Any:
    return float(values) if len(values) == 1 else values.cpu().numpy()
