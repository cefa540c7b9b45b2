"""Training samples on which a flexible density would collapse, refused with the column's name."""

import torch
from torch import Tensor

from uqgof.data.events import Columns, column_label
from uqgof.errors import InputError

MAX_DIMENSION = 32
MAX_REPEATED_SHARE = 0.2
LEAST_REPEATS = 10
PROBE_EVENTS = 4096


def refuse_degenerate_columns(standard: Tensor, columns: Columns, model: str, among: list[int] | None = None) -> None:
    """Refuse too many columns; and `among` some or all, one dominated by one value, and any that follow from others."""
    if standard.shape[1] > MAX_DIMENSION:
        raise InputError(
            f"{model} takes at most {MAX_DIMENSION} columns, not {standard.shape[1]:,}; "
            "choose fewer or reduce them with `uqgof embed`, and check that the events are rows"
        )
    among = [*range(standard.shape[1])] if among is None else among
    probe = standard[:: max(1, len(standard) // PROBE_EVENTS), among]
    for index, column in zip(among, probe.T, strict=True):
        repeats = int(column.unique(return_counts=True)[1].max())
        if repeats >= max(LEAST_REPEATS, MAX_REPEATED_SHARE * len(probe)):
            raise _not_continuous(columns, index, repeats / len(probe), model)
    refuse_dependent_columns(standard, columns, among)


def refuse_dependent_columns(standard: Tensor, columns: Columns, among: list[int]) -> None:
    probe = standard[:: max(1, len(standard) // PROBE_EVENTS), among]
    bulk = probe[(probe.abs() < 100).all(1)]  # one wild row would make all columns look alike
    if 1 < len(among) < len(bulk):
        # In whole spreads, any two far clusters would look like a line.
        _, widths, directions = torch.linalg.svd((bulk - bulk.mean(0)) / local_spreads(probe), full_matrices=False)
        if widths[-1] ** 2 < 1e-9 * len(bulk):
            involved = (directions[-1].abs() > 1e-3).nonzero().flatten().tolist()
            labels = ", ".join(column_label(columns, among[place]) for place in involved)
            raise InputError(f"columns {labels} are identical or linearly dependent; leave one out")


def local_spreads(standard: Tensor) -> Tensor:
    """Each column's spread without the gaps between its clusters, in units of its whole spread."""
    distinct = (column.unique() for column in standard[:: max(1, len(standard) // PROBE_EVENTS)].T)
    return torch.stack([len(each) * each.diff().nanmedian() for each in distinct]).nan_to_num(1).clamp(max=1)


def refuse_collapse(
    means: Tensor, variances: Tensor, floor: Tensor, resolved: Tensor, standard: Tensor, columns: Columns
) -> None:
    """Refuse a mixture, of moments (K, D), with a component on one shared value, or narrower than can be `resolved`."""
    for component, index in (variances < 4 * floor + resolved).nonzero().tolist():
        column, least = standard[:, index], resolved[component, index]
        repeats = int((column == column[(column - means[component, index]).abs().argmin()]).sum())
        if repeats >= LEAST_REPEATS:
            raise _not_continuous(columns, index, repeats / len(standard), "a Gaussian mixture")
        if variances[component, index] < least:
            raise InputError(
                f"column {column_label(columns, index)} has a cluster that lies over 10⁷ of its widths from "
                "the median, which double precision cannot fit; move it closer, or test it by itself"
            )


def _not_continuous(columns: Columns, index: int, share: float, model: str) -> InputError:
    return InputError(
        f"column {column_label(columns, index)} is not continuous: {100 * share:.2g}% of its events share one value, "
        f"on which {model} collapses; the default model takes it if it is found or stated to be of another kind"
    )
