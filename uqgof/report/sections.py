"""The sections that the pages of a verdict and of a comparison share."""

from collections.abc import Collection, Mapping
from typing import Any

from uqgof.data.inputs import Inputs
from uqgof.report import plots
from uqgof.report.inputs import cut_flow_table, process_table
from uqgof.report.page import Section
from uqgof.report.terminal import Rows

PULLS = "The best value of each nuisance, over the ranges of 1σ and 2σ that it had before the test."
PROCESSES = "A yield is the sum of the scaled weights, and its error is √Σw²."
CUT_FLOW = "The events that are left after each cut. A number in brackets is the sum of their weights, with any scale."


def split_rows(rows: Rows, labels: Collection[str]) -> tuple[Rows, Rows]:
    """Those that stand under these labels, and the others. A row without a label continues the one above."""
    inside, outside, current = Rows(), Rows(), ""
    for label, text in rows:
        (inside if (current := label or current) in labels else outside).append((label, text))
    return inside, outside


def pull_section(pulls: Mapping[str, tuple[float, float]]) -> list[Section]:
    """From each systematic's pull and constraint, which is 0 if it is unknown."""
    bars = " A bar is its error after the test." * any(error for _, error in pulls.values())
    return [Section("Pulls of the systematics", PULLS + bars, [plots.pulls(pulls)])] if pulls else []


def input_sections(inputs: Inputs) -> list[Section]:
    return [
        *([Section("Processes", PROCESSES, process_table(inputs))] if inputs.mix else []),
        *([Section("Cut flow", CUT_FLOW, cut_flow_table(inputs.cut_flows))] if inputs.cut_flows else []),
    ]


def command_section(facts: dict[str, Any]) -> list[Section]:
    caption = f"Run it in the same folder, with uqgof {facts['uqgof_version']}."
    return [Section("The command that repeats this", caption, facts["command"])] if facts.get("command") else []
