"""What `report.html` shows of a search."""

from pathlib import Path
from typing import Any

from uqgof.report import terminal
from uqgof.report.folder import PLOTS_FILE
from uqgof.report.page import Section, write_page
from uqgof.report.sections import command_section, input_sections, split_rows
from uqgof.sidebands import plots
from uqgof.sidebands.result import CANDIDATES_FILE, Search

MOST_ROWS = 10
TITLES = {
    "excess": "The search finds an excess",
    "no_excess": "The search finds no excess",
    "inconclusive": "The search is inconclusive",
}
SCAN = (
    "The largest local significance among all regions, for the windows that are centred at each mass. As thousands of "
    "regions are tried, chance alone gives 3 to 4 at most masses, and 4 to 5 somewhere. Only the global p-value "
    "allows for that."
)
SPECTRUM = (
    "The mass spectrum about the window, before and after the cut on {}. Before the cut, the background is a smooth "
    "curve through the events outside the window. After it, the background is the share that the sidebands predict, "
    "times the events in each bin. The cut was chosen on these data, so it flatters the excess."
)
CANDIDATES = "The first {} of {:,} events in the regions, the most signal-like first. {} has all. Rows count from 0."


def write(path: Path, result: Search, facts: dict[str, Any]) -> None:
    """`facts` are those of `result.json`."""
    details, head = split_rows(result.result_rows(), ("Columns", "Kinds", "Data"))
    sections = [
        *([] if result.is_inconclusive else _findings(result)),
        *input_sections(result.inputs),
        Section("The sample", "", details),
        *command_section(facts),
    ]
    write_page(
        path, TITLES[result.verdict], head, sections, None if result.is_inconclusive else path.with_name(PLOTS_FILE)
    )


def _findings(result: Search) -> list[Section]:
    sections = [Section("Local significance", SCAN, [plots.significance(result)])]
    for region, histogram in zip(result.regions, result.histograms, strict=True):
        figures = [plots.spectrum(histogram, region.window, result._mass_label, is_cut) for is_cut in (False, True)]
        title = f"The window {result._mass_label} {terminal.interval(*region.window)}"
        sections.append(Section(title, SPECTRUM.format(region.description), figures))
    first = result.candidates.head(MOST_ROWS).map(lambda cell: f"{cell:.5g}" if isinstance(cell, float) else cell)
    return [
        *sections,
        Section("Candidates", CANDIDATES.format(len(first), len(result.candidates), CANDIDATES_FILE), first),
    ]
