"""What `report.html` shows of a comparison of two samples."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from uqgof.report import plots as common
from uqgof.report.folder import PLOTS_FILE
from uqgof.report.page import Section, write_page
from uqgof.report.sections import command_section, input_sections, pull_section, split_rows
from uqgof.two_sample import plots
from uqgof.two_sample.comparison import NOTEWORTHY, SampleComparison
from uqgof.two_sample.pool import effective_size, thinned

ALWAYS_DRAWN, DRAWN_RATIO = 2**20, 32  # events, and times the smaller sample: more would not show in a plot
MOST_ROWS, MOST_COLUMNS, MOST_PAIRS = 12, 6, 3
USUAL_COLUMNS, USUAL_PAIRS = 4, 1  # more are drawn only if they differ

RANKING = "The worst {} of {:,} columns and pairs. Z allows for the search through all of them; a local Z does not."
COLUMNS = (
    "The training sample is scaled to the data, without any systematics, and errors are √Σw². A spike or a marker such "
    "as −999 has its own bin, beyond a dashed line. Heavy tails are compressed, and grey bins hold what lies beyond "
    "the axis. A triangle marks a ratio off its panel."
)
PAIRS = (
    "For each pair, a map of the ratio, in which a cell with a dot is off by 3σ or more and a grey one has too few "
    "events. Then comes the mean of one column for each value of the other, or else a projection that shows a change "
    "of correlation; both leave out spikes. A nearly collinear pair is mapped with its trend taken out."
)
NULL = "The statistic, beside what it would be if both samples came from one distribution."


def write(path: Path, comparison: SampleComparison, facts: dict[str, Any]) -> None:
    """`facts` are those of `result.json`."""
    details, head = split_rows(comparison.result_rows(), ("Columns", "Kinds", "Training", "Data"))
    found = [
        *sections(comparison),
        *pull_section({name: (pull, 0.0) for name, pull in comparison.pulls.items()}),
        *input_sections(comparison.inputs),
        Section("The samples", "", details),
        *([] if comparison.is_inconclusive else [Section("Null distribution", NULL, [null(comparison)])]),
        *command_section(facts),
    ]
    title, sentence = _verdict(comparison)
    head = [("Meaning", sentence), *split_rows(head, ("Differences", "Systematics"))[1]]
    write_page(path, title, head, found, path.with_name(PLOTS_FILE))


def _verdict(comparison: SampleComparison) -> tuple[str, str]:
    if comparison.is_inconclusive:
        return "The comparison is inconclusive", "More events where the weights are large would settle it."
    if comparison.significance < NOTEWORTHY and comparison.is_circular:
        return "The comparison is inconclusive", "Other data would settle it, as the weights were fitted to these."
    if comparison.significance < NOTEWORTHY:
        return "The data agree with the training sample", "At the 5% level, they differ no more than chance allows."
    return "The data differ from the training sample", "At the 5% level, they differ more than chance allows."


def null(comparison: SampleComparison) -> Figure:
    kind = "permutation" if comparison.is_exact else "bootstrap"
    return common.null("sample test", kind, comparison.statistic, comparison.null_distribution)


def sections(comparison: SampleComparison) -> list[Section]:
    """The ranking, and plots of its worst columns and pairs."""
    train, data = comparison.train, comparison.data
    enough = max(ALWAYS_DRAWN, DRAWN_RATIO * min(effective_size(train), effective_size(data)))
    comparison = replace(comparison, train=thinned(train, enough), data=thinned(data, enough))
    ranking = comparison.ranking
    worst = ranking.head(MOST_ROWS)
    differences = worst["columns"].map(", ".join) + ": " + worst.description
    table = pd.DataFrame({"Difference": differences, "Z": worst.significance, "Local Z": worst.local_significance})
    caption = RANKING.format(len(worst), len(ranking))
    if comparison.is_inconclusive:
        caption += " As the test is inconclusive, none of them is evidence of a difference."
    elif not (ranking.significance >= NOTEWORTHY).any():
        caption += " None is by itself larger than chance allows."
    found = [Section("What differs", caption, table)]
    if columns := _drawn(ranking, 1, USUAL_COLUMNS, MOST_COLUMNS):
        found.append(Section("The worst columns", COLUMNS, [plots.column(comparison, name) for (name,) in columns]))
    if pairs := _drawn(ranking, 2, USUAL_PAIRS, MOST_PAIRS):
        found.append(
            Section("The worst pairs", PAIRS, [each for names in pairs for each in plots.pair(comparison, names)])
        )
    return found


def _drawn(ranking: pd.DataFrame, n_columns: int, usual: int, most: int) -> list[tuple[str, ...]]:
    rows = ranking[ranking["columns"].map(len) == n_columns]
    return [*rows["columns"]][: min(most, max(usual, int((rows.significance >= NOTEWORTHY).sum())))]
