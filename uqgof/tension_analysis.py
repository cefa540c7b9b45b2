"""The whole job for data sets that may disagree: fit the mixture, and set it beside the usual methods."""

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uqgof.checkpoint import Location
from uqgof.data.measurements import Measurements
from uqgof.models.likelihood.model import LikelihoodMixture
from uqgof.report import tension_summary, terminal
from uqgof.report.folder import PAGE_FILE, refuse_taken, whole_run, write_table
from uqgof.studies.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPLICA_FILE, POINT_FILE = "replicas.csv", "points.csv"
TENSION_FILES = (PAGE_FILE, REPLICA_FILE, POINT_FILE, "bands.pdf", "parameters.pdf")
MOST_POINTS_ON_THE_PAGE = 500


class TensionReport(Comparison):
    def __repr__(self) -> str:
        return terminal.as_text(tension_summary.tension_rows(self))

    def plot_bands(self) -> "Figure":
        """The data, the components and each method's band."""
        from uqgof.report import tension_plots  # late: matplotlib is slow to import

        return tension_plots.bands(self)

    def plot_parameters(self, pair: tuple[str, str] | None = None) -> "Figure":
        """Each method's ellipse for two parameters, or the density of the only one."""
        from uqgof.report import tension_plots

        return tension_plots.ellipses(self, pair)

    def save(self, folder: Location, n_replicas: int = 1000, **extra: Any) -> None:
        """Write the page, its plots and tables, and `result.json` with any extra entries, into a folder with none."""
        folder, replicas = Path(folder).expanduser(), self.fit.replicas(n_replicas, self.fit.seed)
        refuse_taken(folder, *TENSION_FILES)
        with whole_run(folder, self.to_dict() | {"uqgof_version": version("uqgof"), **extra}) as draft:
            write_table(draft / REPLICA_FILE, replicas)
            write_table(draft / POINT_FILE, self.fit.sides("point"))
            self._write_page(draft)

    def _write_page(self, folder: Path) -> None:
        from uqgof.report.figures import save_figure
        from uqgof.report.page import Section, write_page

        figures = {"bands": self.plot_bands(), "parameters": self.plot_parameters()}
        for name, figure in figures.items():
            save_figure(figure, folder / name, (".pdf",))
        spread = "The mixture's error is a spread that covers its components. A component's is its sampling error."
        sides = "A share is the probability of following a component; chi2 is the χ² under it."
        sections = [
            Section("Bands", "One standard deviation by each method.", figures["bands"]),
            Section("Parameters", spread, tension_summary.parameter_table(self)),
            Section(
                "Parameter space",
                "The same uncertainties; an ellipse reaches one standard deviation.",
                figures["parameters"],
            ),
            Section("Choice of K", "AIC and BIC prefer the lowest value.", tension_summary.criteria_table(self.fit)),
            Section("Sets", sides, self.fit.sides("set")),
        ]
        if self.fit.mixing == "point" and self.least_squares.n_points <= MOST_POINTS_ON_THE_PAGE:
            sections.append(Section("Points", sides, self.fit.sides("point")))
        write_page(folder / PAGE_FILE, "Data sets in tension", tension_summary.sentences(self), sections)


def tension(
    sets: Measurements | list[Measurements], *arguments: Any, progress: bool = True, **options: Any
) -> TensionReport:
    """Fit `LikelihoodMixture(*arguments, **options)`, and compare it with least squares and its tolerances."""
    model = LikelihoodMixture(*arguments, **options)
    with terminal.progress_bar("Pseudo-experiments", progress) as advance:
        model.fit(sets, progress=advance)
    with terminal.progress_bar("Comparing methods", progress):
        return TensionReport.of(model)
