"""What `report.html` shows of a ranking of generators."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from uqgof.data.inputs import Inputs
from uqgof.generators import plots, summary
from uqgof.generators.assessment import Assessment
from uqgof.report.page import Section, write_page
from uqgof.report.sections import command_section, input_sections
from uqgof.report.terminal import Rows

MOST_PANELS = 12

RANKING = (
    "Best first. The p-value says whether a generator differs from the data at all. Its worth is the number of real "
    "events that would lie as far from the truth as it does. A generator that copies training events has no rank."
)
DISTANCES = (
    "The distance is 0 for a perfect generator, and scatters around that. A bracket joins neighbours whose distances "
    "cannot be told apart, which allows for the data that they share. The axis is linear near 0 and logarithmic beyond."
)
DIFFERENCES = (
    "The largest difference of each generator that has a p-value of 0.05 or less, as the generator less the data."
)
HISTOGRAMS = (
    "Each of those differences in its column, with the data scaled to the generator. For a pair of columns it is a "
    "projection that shows their correlation. A triangle marks a ratio off its panel."
)
COPYING = (
    "The share of generated events that lie close to a training event, beside the share that those close to the data "
    "imply. The two agree unless the generator copies. The distance ratio is the distance to the nearest real event "
    "over that to the second nearest."
)


def write(
    path: Path, head: Rows, table: pd.DataFrame, assessments: Mapping[str, Assessment], facts: dict[str, Any]
) -> None:
    found = {name: assessments[name] for name in table.index if name in assessments}
    sections = [
        Section("Ranking", RANKING, summary.overview(table)),
        Section("Distances", DISTANCES, plots.distances(table.iloc[: len(found)])),
    ]
    if faulty := [name for name, each in found.items() if each.worst_columns]:
        lines = pd.DataFrame({"Difference": [f"{name}: {table.difference[name]}" for name in faulty]})
        histograms = plots.differences({name: found[name] for name in faulty[:MOST_PANELS]})
        sections += [Section("What differs", DIFFERENCES, lines), Section("The worst columns", HISTOGRAMS, histograms)]
    copies_first = sorted(found, key=lambda name: not found[name].copying.share)[:MOST_PANELS]
    sections.append(Section("Copying", COPYING, plots.copying({name: found[name].copying for name in copies_first})))
    sections += [*input_sections(Inputs(cut_flows=facts.get("cut_flow", {}))), *command_section(facts)]
    write_page(path, "The generators against the data", head, sections)
