"""The whole job for data sets that may disagree: fit the mixture, and set it beside the usual methods."""

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uqgof.global_fit import summary
from uqgof.global_fit.comparison import Comparison
from uqgof.global_fit.likelihood.model import LikelihoodMixture
from uqgof.global_fit.measurements import Measurements
from uqgof.report import terminal
from uqgof.report.folder import PAGE_FILE, refuse_taken, whole_run, write_table
from uqgof.storage.checkpoint import Location

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPLICA_FILE, POINT_FILE = "replicas.csv", "points.csv"
TENSION_FILES = (PAGE_FILE, REPLICA_FILE, POINT_FILE, "bands.pdf", "parameters.pdf")


class TensionReport(Comparison):
    """A mixture fit beside least squares and the usual ways of widening its errors. Print it for a summary."""

    def __repr__(self) -> str:
        return terminal.as_text(summary.tension_rows(self))

    def to_dict(self) -> dict[str, Any]:
        """With `sources`: how each set was read, and what was assumed of its errors."""
        return super().to_dict() | {"sources": [each.source for each in self.fit.ladder.problem.stack.sets]}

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
        from uqgof.global_fit import page
        from uqgof.report.figures import save_figure

        folder, replicas = Path(folder).expanduser(), self.fit.replicas(n_replicas, self.fit.seed)
        refuse_taken(folder, *TENSION_FILES)
        with whole_run(folder, self.to_dict() | {"uqgof_version": version("uqgof"), **extra}) as draft:
            write_table(draft / REPLICA_FILE, replicas)
            write_table(draft / POINT_FILE, self.fit.sides("point"))
            bands, ellipses = self.plot_bands(), self.plot_parameters()
            save_figure(bands, draft / "bands", (".pdf",))
            save_figure(ellipses, draft / "parameters", (".pdf",))
            page.write(draft / PAGE_FILE, self, bands, ellipses)


def tension(
    sets: Measurements | list[Measurements], *arguments: Any, progress: bool = True, **options: Any
) -> TensionReport:
    """Fit `LikelihoodMixture(*arguments, **options)`, and compare it with least squares and its tolerances."""
    model = LikelihoodMixture(*arguments, **options)
    with terminal.progress_bar("Pseudo-experiments", progress) as advance:
        model.fit(sets, progress=advance)
    with terminal.progress_bar("Comparing methods", progress):
        return TensionReport.of(model)
