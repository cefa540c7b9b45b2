"""The local significance of each kernel's excess in each window."""

import math
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import binary_closing
from torch import Tensor

from uqgof.numerics.arrays import Array
from uqgof.numerics.blocks import blocks
from uqgof.sidebands.contrasts import Bins, Neighbourhoods
from uqgof.sidebands.kernels import BinSums
from uqgof.sidebands.windows import Windows

SCAN_COLUMNS = ("low", "high", "local_significance", "is_rough")
NOTABLE = 2.5  # a local significance
DOUBTFUL = 3.0  # a misfit of one kernel's sidebands, in standard deviations
STEP_COST = 14.0  # in Z², of explaining an excess by a step that the sidebands do not show
ROUGH, CLEARLY_ROUGH = 4.0, 10.0  # the log of the mean of exp(misfit² / 2) over all kernels


class Scan(NamedTuple):
    windows: Windows
    breaks: list[int]  # the bins in which some column's trend is not smooth
    significances: Tensor  # (W, J); 0 for a deficit
    roughness: Array  # (W,): how badly a cubic describes each window's sidebands

    @classmethod
    def of(cls, windows: Windows, sums: BinSums, breaks: list[int]) -> Self:
        """Where the sidebands are rough, or known to be broken, an excess must also exceed the cautious predictions."""
        bins, like = Bins.of(windows.spectrum, sums), sums.first

        def contrasts(predictions: list[Array]) -> Tensor:
            return torch.from_numpy(windows.profile - np.stack(predictions)).to(like)

        (smooth,), stepped = contrasts([windows.prediction()]), contrasts(windows.stepped_predictions())
        cautious = contrasts(windows.cautious_predictions())
        misfits = torch.from_numpy(np.stack(windows.misfits())).to(like)
        is_broken = torch.from_numpy(windows.are_near(breaks)).to(like.device)
        around = windows.inside + np.add(*windows.sides())
        significances, roughness = like.new_empty(len(windows), like.shape[1]), like.new_empty(len(windows))
        for rows in blocks(smooth, like.shape[1], least=32):
            local = Neighbourhoods(bins, around[rows])
            pulls = [local.misfit(each[rows]) for each in misfits]
            worst = reduce(torch.maximum, pulls)
            roughness[rows] = (worst.square() / 2).logsumexp(1) - math.log(worst.shape[1])

            # What the quartic terms show beyond chance is taken as the variance of a bias
            leverage = (misfits[0, rows].square() @ bins.variances) / (smooth[rows].square() @ bins.variances)
            allowance = leverage * (pulls[0].clamp(max=DOUBTFUL).square().mean(1) - 1).clamp(min=0)
            z = local.significance(smooth[rows]) / (1 + allowance[:, None]).sqrt()
            significances[rows] = z

            # The few kernels with an excess are held against backgrounds that are not smooth
            some = (z.amax(0) > NOTABLE).nonzero()[:, 0]
            local, z = Neighbourhoods(bins, around[rows], some), z[:, some]
            beside_a_step = reduce(torch.minimum, map(local.significance, stepped[:, rows]))
            z = z.minimum(beside_a_step.square().add_(STEP_COST).sqrt_())
            least = reduce(torch.minimum, map(local.significance, cautious[:, rows]), z)
            is_doubtful = (worst[:, some] > DOUBTFUL) | ((roughness[rows] > ROUGH) | is_broken[rows])[:, None]
            significances[rows, some] = least.where(is_doubtful, z)
        is_on_a_break = np.isin((windows.first + windows.end) // 2, breaks)
        significances *= torch.from_numpy(~is_on_a_break[:, None]).to(like)
        return cls(windows, breaks, significances, roughness.double().cpu().numpy())

    def table(self) -> pd.DataFrame:
        windows, edges = self.windows, self.windows.spectrum.edges
        best = self.significances.amax(1).double().cpu().numpy()
        is_rough = (self.roughness > ROUGH) | windows.are_near(self.breaks)
        columns = edges[windows.first], edges[windows.end], best, is_rough
        return pd.DataFrame(dict(zip(SCAN_COLUMNS, columns, strict=True)))

    def rough_ranges(self, beside: Windows) -> list[tuple[float, float]]:
        """Where even the shortest sidebands are clearly rough, unless they hold one of these resonances."""
        windows, edges = self.windows, self.windows.spectrum.edges
        is_short = windows.reach == windows.reach.min()
        bins = np.arange(len(edges) - 1)
        is_rough = windows[is_short & (self.roughness > CLEARLY_ROUGH)].inside.any(0)
        is_rough = binary_closing(is_rough, np.ones(windows.reach.min())) | is_rough
        is_rough |= (abs(bins - np.array(self.breaks)[:, None]) <= 1).any(0)
        is_rough &= ~(beside.inside + np.add(*beside.sides())).any(0)
        ends = np.flatnonzero(np.diff(is_rough, prepend=False, append=False))
        return [(low, high) for low, high in edges[ends].reshape(-1, 2).tolist()]
