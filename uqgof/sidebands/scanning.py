"""The search: is there a window of the mass in which the other columns are not what its sidebands predict?"""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from scipy.special import logsumexp

from uqgof.data.events import EventsLike
from uqgof.data.kinds import Kinds
from uqgof.errors import positive_number, whole_number
from uqgof.numerics.arrays import Array
from uqgof.numerics.devices import choose_device, full_precision
from uqgof.sidebands.events import Events
from uqgof.sidebands.kernels import SignalKernels
from uqgof.sidebands.regions import Excess
from uqgof.sidebands.result import Search
from uqgof.sidebands.scan import Scan
from uqgof.sidebands.spectrum import BinnedSpectrum
from uqgof.sidebands.tail import Field, Tail, evidence, window_shares
from uqgof.sidebands.trends import Smoother
from uqgof.sidebands.views import Views
from uqgof.sidebands.windows import Windows

MOST_REGIONS = 3
WORTH_A_TAIL = 0.0  # T, below which a further window is surely chance


@full_precision()
def search(
    data: EventsLike,
    mass: str | int,
    *,
    columns: str | int | Iterable[str | int] | None = None,
    data_weight: str | EventsLike | None = None,
    kinds: Kinds | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> Search:
    """Look for a resonance with no simulation, by learning the background from the sidebands of a mass.

    Windows of several widths slide along the mass. In each, the shares of the events in thousands of regions of the
    other columns are set against what the sidebands predict. The p-value allows for all windows and regions.

    Args:
        data: The events, or processes by name.
        mass: The column in which a signal is narrow and the background is smooth.
        columns: The other columns to search; by default all.
        data_weight: The events' weights, or the name of their column.
        kinds: As in `validate`.
        alpha: The global rate of false alarms, at which `verdict` is "excess".
        seed: Only the draws that give the p-value depend on it.

    >>> import pandas as pd
    >>> from uqgof import datasets
    >>> jets = pd.concat([datasets.jets("qcd", 3000), datasets.jets("top", 100)])
    >>> result = search(jets, mass="log_mass", columns=["tau32"])
    >>> result.verdict, result.window[0] < 5.15 < result.window[1]
    ('excess', True)
    """
    alpha, seed = positive_number("alpha", alpha, below=1), whole_number("seed", seed, least=0)
    device = choose_device(device)
    events = Events.checked(data, mass, columns, data_weight, kinds)
    spectrum = BinnedSpectrum.of(events.sample)
    windows = Windows.of(spectrum)
    if not len(windows):
        return Search._inconclusive(events, spectrum, alpha)

    # Take out each column's trend with the mass, and sum the kernels in fine bins
    smoother = Smoother(spectrum)
    views = Views(spectrum, smoother, events.names[1:])
    kernels = SignalKernels(views.points, device)
    scan = Scan.of(windows, kernels.in_bins(spectrum), views.breaks)

    # Combine all windows and kernels, and hold that against the null
    shares = window_shares(windows, smoother)
    parts = evidence(scan.significances, shares)
    peaks = [*_peaks(windows, parts, Field(windows, kernels, shares, seed), alpha)]

    def excess(window: int) -> Excess:
        significance, best = scan.significances[window].max(0)
        inside = slice(*spectrum.starts[[windows.first[window], windows.end[window]]].tolist())
        values = kernels(inside, slice(int(best), int(best) + 1))[:, 0].double().cpu().numpy()
        return Excess(windows[[window]], views, values, float(significance))

    tail, excesses = peaks[0][1], [excess(window) for window, _ in peaks]
    resonances = windows[[window for window, each in peaks if each.pvalue <= alpha]]
    return Search(
        statistic=float(logsumexp(parts)),
        **tail._asdict(),
        alpha=alpha,
        regions=[each.region(events.names[1:], events.labels[1:]) for each in excesses],
        candidates=events.rows([spectrum.rows_of(each.events) for each in excesses]),
        scan=scan.table(),
        rough_ranges=scan.rough_ranges(beside=resonances),
        notes=[*spectrum.notes, *views.notes],
        _events=events,
        _spectrum=spectrum,
        _excesses=excesses,
    )


def _peaks(windows: Windows, parts: Array, field: Field, alpha: float) -> Iterator[tuple[int, Tail]]:
    """The best window, and then those that would be significant without it and its neighbours."""
    for number in range(MOST_REGIONS):
        t, best = float(logsumexp(parts)), int(parts.argmax())
        if number and t < WORTH_A_TAIL:
            return
        tail = field.tail(t)
        if not number or tail.pvalue <= alpha:
            yield best, tail
        if tail.pvalue > alpha:
            return
        margin = windows.widths[best]
        is_near = (windows.first < windows.end[best] + margin) & (windows.end > windows.first[best] - margin)
        parts = np.where(is_near, -1e30, parts)
