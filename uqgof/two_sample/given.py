"""Around a conditional sample test: which data it can compare, and how it shows a difference."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from uqgof.data.sample import Sample
from uqgof.data.spectrum import Spectrum, covered_rows
from uqgof.data.training import TrainingSample
from uqgof.report.terminal import values_between
from uqgof.two_sample.pool import Pool


def without_uncovered(train: Sample, data: Sample, names: Sequence[str]) -> tuple[Sample, float, list[str]]:
    """The data at whose given values there are training events, the share of the others, and a note on those."""
    if not data.given or (covered := covered_rows(TrainingSample.of(_unsigned(train)), _unsigned(data))).all():
        return data, 0.0, []
    missed = data.rows(~covered)
    share = float(missed.weights_or_ones.abs().sum() / data.weights_or_ones.abs().sum())
    low, high = (each.tolist() for each in missed.values.aminmax(dim=0))
    where = " and ".join(f"{names[i]} {values_between(data.kinds[i], low[i], high[i])}" for i in data.given)
    count = f"{len(missed):,} event(s) of the data ({100 * share:.2g}%)"
    return data.rows(covered), share, [f"{count} are not tested, as no training event has like given values: {where}."]


def matched(pool: Pool, train: Sample, data: Sample) -> tuple[Pool, Sample]:
    """With the training sample weighted to the data's given values, so that sizes and plots compare like with like."""
    if not data.given:
        return pool, train
    spectrum, pool = Spectrum(TrainingSample.of(_unsigned(train)), _unsigned(data)), copy.copy(pool)
    factors = spectrum.density_ratio(torch.from_numpy(pool.values.T)).numpy()
    pool.amplitudes = pool.amplitudes * np.where(pool.is_data, 1, factors)
    return pool, spectrum.matched(train)


def _unsigned(sample: Sample) -> Sample:
    """The sample test, unlike a fit, takes weights that make a density negative."""
    return replace(sample, weights=sample.weights_or_ones.abs())
