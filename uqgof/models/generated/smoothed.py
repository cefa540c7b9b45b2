"""A smooth distribution close to a sample, which plays the truth in pseudo-experiments.

Resampling the sample would not do. Real data never hit a generated event and often fall beyond the outermost one, and
narrow kernels see both; a null made of resampled events has neither, and is too narrow.
"""

import math

import torch
from torch import Tensor

from uqgof.models.generated.empirical import EmpiricalDistribution
from uqgof.numerics.kmeans import draw_categories

ANCHORS = 2048
NEIGHBOURS = 24


class SmoothedSample:
    """A Gaussian around each of some events, as wide and flat as the cloud of its neighbours.

    It thus follows the units, the tails and any surface to which the events keep.
    """

    def __init__(self, sample: EmpiricalDistribution, n_independent: int) -> None:
        # More events than the generator has seen would be one another's near copies, and nearest neighbours.
        self._anchors, self._weights = sample.part(n_independent).thinned(ANCHORS)
        points = sample.scales.standardize(self._anchors)
        k = min(NEIGHBOURS + 1, len(points))
        neighbours = torch.cdist(points, points).topk(k, largest=False).indices
        offsets = (self._anchors[neighbours] - self._anchors[:, None]) / math.sqrt(k)
        self._axes = torch.linalg.qr(offsets, mode="r").R.transpose(0, 1).contiguous()  # at most D, with their moments

    def draw(self, n: int) -> Tensor:
        """n independent events, from torch's global generator."""
        index = draw_categories(self._weights, n)
        events = self._anchors[index]
        for axis in self._axes:
            events.addcmul_(axis[index], torch.randn_like(events[:, :1]))
        return events
