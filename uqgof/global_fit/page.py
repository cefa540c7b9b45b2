"""What `report.html` shows of a fit to data sets in tension."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from uqgof.global_fit import summary
from uqgof.global_fit.tension import TensionReport
from uqgof.report.page import Section, write_page
from uqgof.report.sections import command_section

MOST_POINTS = 500
LEFT_OUT = "Each against the rest, worst first. The p-value allows for their number; a shift is that of least squares."
SOURCES = "A pull is in standard deviations of the source, and a share is of the variance of least squares."
SPREAD = "Quote the recommended row. The mixture's error is a spread, and a component's is its sampling error."
SIDES = "A share is the probability of following a component; chi2 is the χ² under it."


def write(path: Path, report: TensionReport, bands: Figure, ellipses: Figure, facts: dict[str, Any]) -> None:
    sections = [
        Section("Bands", "One standard deviation by each method.", bands),
        Section("Parameters", SPREAD, summary.parameter_table(report)),
        Section("Left out", LEFT_OUT, summary.disagreement_table(report).head(MOST_POINTS)),
        *([Section("Named sources", SOURCES, summary.pull_table(report))] if len(report.pulls) else []),
        Section("Parameter space", "The same uncertainties; an ellipse reaches one standard deviation.", ellipses),
        Section("Choice of K", "AIC and BIC prefer the lowest value.", summary.criteria_table(report.fit)),
        Section("Sets", SIDES, report.fit.sides("set")),
    ]
    if report.fit.mixing == "point" and report.n_points <= MOST_POINTS:
        sections.append(Section("Points", SIDES, report.fit.sides("point")))
    write_page(path, "Data sets in tension", summary.sentences(report), [*sections, *command_section(facts)])
