"""The tall peaks of the mass spectrum, such as a known particle makes.

Such a peak crowds the bins, so that no regular window holds it with its feet. Those would then make the sidebands
rough, and a large signal would be found less surely than a small one. The test takes the masses as given, so it may
place windows by them.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks
from scipy.special import expit

from uqgof.numerics.arrays import Array, Indices

SMOOTHING, FEWEST_BINS = 5, 6  # in bins; a narrower peak fits into a regular window
LEAST_HEIGHT = 2.0  # over the spectrum beside it
REACHES = (2.5, 3.5, 4.5)  # of its windows, in standard deviations of the peak
WIDEST = 1 / 3  # of the range of the mass, for a window
FULL_WIDTH = 2.355  # at half maximum, in standard deviations


class Peak(NamedTuple):
    center: float
    width: float  # a standard deviation
    height: float  # above the background, and in units of it

    def purity(self, centers: Array) -> Array:
        """Its share of the events in each bin, which is how it moves the mean of any column."""
        return expit(math.log(self.height) - ((centers - self.center) / self.width) ** 2 / 2)

    def runs(self, centers: Array) -> list[tuple[int, int]]:
        """The first bin and the end of each of its windows."""
        halves = [each * self.width for each in REACHES if 2 * each * self.width <= WIDEST * np.ptp(centers)]
        return [(*centers.searchsorted([self.center - each, self.center + each]).tolist(),) for each in halves]


def tall_peaks(centers: Array, counts: Indices) -> list[Peak]:
    if len(centers) < FEWEST_BINS:
        return []
    density = uniform_filter1d(counts.astype(float), SMOOTHING) / uniform_filter1d(np.gradient(centers), SMOOTHING)
    tops, found = find_peaks(density, prominence=0, width=FEWEST_BINS)
    peaks = []
    for top, *ends in zip(tops, found["left_ips"], found["right_ips"], strict=True):
        low, high = np.interp(ends, np.arange(len(centers)), centers).tolist()
        center, width = (low + high) / 2, (high - low) / FULL_WIDTH
        feet = np.interp(center + REACHES[1] * width * np.array([-1, 1]), centers, density)
        peak = Peak(center, width, density[top] / feet.mean() - 1)
        if density[top] >= LEAST_HEIGHT * feet.max() and peak.runs(centers):
            peaks.append(peak)
    return peaks
