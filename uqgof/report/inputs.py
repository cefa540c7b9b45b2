"""The processes and the cut flow, as tables for a summary and a page."""

import pandas as pd

from uqgof.data.inputs import Inputs
from uqgof.data.origin import CutFlow
from uqgof.report.terminal import Rows, table_rows


def input_rows(inputs: Inputs) -> Rows:
    processes = table_rows("Processes", process_table(inputs)) if inputs.mix else []
    return [*processes, *cut_flow_rows(inputs.cut_flows)]


def cut_flow_rows(flows: dict[str, CutFlow]) -> Rows:
    return table_rows("Cut flow", cut_flow_table(flows)) if flows else []


def process_table(inputs: Inputs) -> pd.DataFrame:
    assert inputs.mix
    total = inputs.mix.weights.sum()
    rows = [
        {
            "Process": each["name"],
            "Events": f"{each['events']:,}",
            "Scale": f"{each['scale']:.6g}" + (f" ± {100 * each['error']:g}%" if each["error"] else ""),
            "Yield": f"{_amount(each['yield'])} ± {_amount(each['yield_error'])}",
            "Share": f"{each['yield'] / total:.1%}",
        }
        for each in inputs.mix.describe()
    ]
    return pd.DataFrame(rows)


def cut_flow_table(flows: dict[str, CutFlow]) -> pd.DataFrame:
    """A column for each sample, with the sum of the weights in brackets. Other cuts get lines of their own."""
    by_cuts: dict[tuple[str, ...], dict[str, dict[int, str]]] = {}
    for name, steps in flows.items():
        cells = (
            f"{each['events']:,}" + (f" ({_amount(each['weight'])})" if "weight" in each else "") for each in steps
        )
        by_cuts.setdefault(tuple(each["cut"] for each in steps), {})[name] = dict(enumerate(cells))
    tables = [pd.DataFrame(columns).set_axis(list(cuts)) for cuts, columns in by_cuts.items()]
    return pd.concat(tables).fillna("").reset_index(names="Cut", allow_duplicates=True)


def _amount(value: float) -> str:
    return f"{value:,.1f}" if 1 <= abs(value) < 1e12 else f"{value:.3g}"
