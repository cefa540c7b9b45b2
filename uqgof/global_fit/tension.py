"""The whole job for data sets that may disagree: fit the mixture, and set it beside the usual methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch
from scipy import special

from uqgof.engine.options import MAX_TOYS
from uqgof.errors import InputError
from uqgof.global_fit import summary, theories
from uqgof.global_fit.least_squares import LeastSquares
from uqgof.global_fit.likelihood.model import LikelihoodMixture
from uqgof.global_fit.likelihood.parameters import Constraints, Start
from uqgof.global_fit.likelihood.spread import Spread
from uqgof.global_fit.measurements import Measurements
from uqgof.global_fit.pdg import Average, pdg_average
from uqgof.report import terminal
from uqgof.report.folder import PAGE_FILE, write_table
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
    """Fit a `LikelihoodMixture` with these arguments, and compare it with least squares and its tolerances."""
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
        return _compare_methods(fit, is_average=theory is theories.constant)


def _compare_methods(fit: LikelihoodMixture, is_average: bool) -> "TensionReport":
    least_squares, skipped = LeastSquares(fit), []
    spreads = [fit.spread, least_squares.hessian(), least_squares.replicas(MONTE_CARLO_REPLICAS, fit.seed)]
    if not is_average:  # tolerances belong to global fits
        for scan in (least_squares.tolerance, least_squares.dynamic, least_squares.two_tier):
            try:
                spreads.append(scan())
            except InputError as error:
                skipped.append(str(error))
    independent = all(each.factor is None for each in fit.points.sets) and not fit.layout.constrained
    pdg = pdg_average(fit.points.sets) if is_average and independent else None
    scale_factor = least_squares.scale_factor if pdg is None else max(1.0, pdg.scale_factor)
    spreads.append(least_squares.scaled(scale_factor, "PDG scale factor"))
    inflations = {criterion: least_squares.inflation(criterion) for criterion in ("aic", "bic")}
    spreads += [least_squares.scaled(factor, f"inflated for {name.upper()}") for name, factor in inflations.items()]
    return TensionReport(fit, least_squares, {each.method: each for each in spreads}, inflations, pdg, skipped)


@dataclass(frozen=True, eq=False, repr=False)
class TensionReport(JobResult):
    """A mixture fit beside least squares and the usual ways of widening its errors. Print it for a summary."""

    fit: LikelihoodMixture
    least_squares: LeastSquares
    spreads: dict[str, Spread]  # by method, the mixture first
    inflations: dict[str, float]  # by criterion
    pdg: Average | None  # for uncorrelated measurements of one number
    skipped: list[str]  # why a method is missing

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
        fit, criteria = self.fit, self.fit.criteria().astype(object)
        return {
            "parameters": fit.columns,
            **{name: getattr(fit, name) for name in FACTS},
            "criteria": criteria.where(criteria.notna(), None).to_dict("records"),
            "sets": fit.sides("set").to_dict("records"),
            "least_squares": {name: getattr(self.least_squares, name) for name in ("chi2", "chi2_by_set", "n_points")},
            "methods": self.table.to_dict("records"),
            "inflation": self.inflations,
            "pdg_average": self.pdg and self.pdg._asdict(),
            "warnings": self.warnings,
            "sources": [each.source for each in fit.points.sets],
        }

    def plot_bands(self) -> "Figure":
        """The data, the components and each method's band."""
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
        page.write(folder / PAGE_FILE, self, bands, ellipses)
