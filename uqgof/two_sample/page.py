"""What `report.html` shows of a comparison of two samples."""

from pathlib import Path

import pandas as pd

from uqgof.report.page import Section, write_page
from uqgof.two_sample import plots
from uqgof.two_sample.comparison import NOTEWORTHY, SampleComparison

MOST_ROWS, MOST_COLUMNS, MOST_PAIRS = 12, 6, 3

RANKING = "The worst {} of {:,} columns and pairs. Z allows for the search through all of them; a local Z does not."
COLUMNS = (
    "The training sample is scaled to the data, without any systematics, and errors are √Σw². "
    "Heavy tails are compressed, and grey bins hold what lies beyond the axis. A triangle marks a ratio off its panel."
)
PAIRS = (
    "The data, their ratio to the training sample, and a projection that shows a change of correlation. A cell with "
    "a dot is off by 3σ or more, and a grey one has too few events. A nearly collinear pair is drawn with its trend "
    "taken out. Rows with a marker such as −999 are left out of that and of the projection."
)
NULL = "The statistic, beside what it would be if both samples came from one distribution."


def write(path: Path, comparison: SampleComparison) -> None:
    if comparison.is_inconclusive:  # it has no statistic to show
        write_page(path, "The comparison is inconclusive", comparison.rows(), sections(comparison))
    else:
        null = Section("Null distribution", NULL, plots.null(comparison))
        write_page(path, "The data against the training sample", comparison.rows(), [*sections(comparison), null])


def sections(comparison: SampleComparison) -> list[Section]:
    """The ranking, and plots of its worst columns and pairs."""
    ranking = comparison.ranking
    worst = ranking.head(MOST_ROWS)
    differences = worst["columns"].map(", ".join) + ": " + worst.description
    table = pd.DataFrame(
        {"Difference": differences, "Kind": worst.kind, "Z": worst.significance, "Local Z": worst.local_significance}
    )
    caption = RANKING.format(len(worst), len(ranking))
    if comparison.is_inconclusive:
        caption += " As the test is inconclusive, none of them is evidence of a difference."
    elif not (ranking.significance >= NOTEWORTHY).any():
        caption += " None is by itself larger than chance allows."
    found = [Section("What differs", caption, table)]
    if columns := [names[0] for names in ranking["columns"] if len(names) == 1][:MOST_COLUMNS]:
        found.append(Section("The worst columns", COLUMNS, plots.columns(comparison, columns)))
    if pairs := [names for names in ranking["columns"] if len(names) == 2][:MOST_PAIRS]:
        found.append(Section("The worst pairs", PAIRS, plots.pairs(comparison, pairs)))
    return found
