"""The size of a mixture for a test, which asks more of it than the likelihood does."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import torch

from uqgof.data.sample import Sample
from uqgof.engine.goodness_of_fit import GoodnessOfFit
from uqgof.engine.kernels import Kernels
from uqgof.fisher import MAX_PARAMETERS
from uqgof.models.mixture.fitting import Fitting
from uqgof.numerics.devices import threads_by_block

if TYPE_CHECKING:
    from uqgof.models.mixture.model import GaussianMixture

Mixture = TypeVar("Mixture", bound="GaussianMixture")

PILOT_PENALTY = 2  # nats for each parameter: about what a mixture gains on its own events, and loses on others
MARGIN, GROWTH = 2.0, 0.1  # a test gets MARGIN · (1 + N_test / N_train)^GROWTH times the components that this chooses
DOUBTFUL, GROWTH_ON_BIAS, MOST_GROWTHS = 0.05, 1.5, 2  # below this p-value of a bias, K grows further
PILOT_GAIN = 2.0  # nats in a pass and for each column, at which a fit that only chooses K stops
QUICK_GAIN = 1 / 320  # the same in a fit for a test, times P·D²: later passes only fit noise, and add bias


@threads_by_block()
def tuned_for(model: Mixture, train: Sample, n_test: float) -> Mixture:
    tuned, train = copy.deepcopy(model), replace(train, given=())  # a conditional mixture is fitted to all columns
    if model.requested_components is not None:
        return tuned
    tuned.transform = model.transform is not False
    pilot, n_train, dimension = copy.deepcopy(tuned), train.effective_size, train.values.shape[1]
    pilot.n_starts, pilot.tol = model.n_starts or 1, model.tol or PILOT_GAIN * dimension / n_train
    most, ratio = min(n_train / 5, MAX_PARAMETERS), n_test / n_train
    with pilot._fitting(train) as (events, weights), torch.no_grad():
        fitting = Fitting(pilot, events, weights)
        k = fitting.best_size(PILOT_PENALTY, most).components.frames.shape[1]

    affordable = max(k, int(most / pilot.layout.component_size))
    fewest = 2 + 2 * dimension  # a shape in each single column takes many components to show any gain
    k = 1 + round((k - 1) * MARGIN * (1 + ratio) ** GROWTH) + (ratio > 2)
    k = k if pilot.warp_table is None else max(k, fewest)
    for growths_left in reversed(range(1 + MOST_GROWTHS)):
        tuned.requested_components = k = min(k, affordable)
        tuned.tol = model.tol or float(f"{QUICK_GAIN * fitting.size(k) * min(dimension, 8) ** 2 / n_train:.1g}")
        if not growths_left or k == affordable or not _shows_bias(tuned, pilot.warp_table, train):
            break
        k = max(round(k * GROWTH_ON_BIAS), fewest)
    return tuned


def _shows_bias(unfitted: GaussianMixture, warp_table: torch.Tensor | None, train: Sample) -> bool:
    """When fitted to these events, whose warp is known, in a quick look with few kernels."""
    model = copy.deepcopy(unfitted)
    model.warp_table = warp_table
    test = GoodnessOfFit(model.fit(train, train.weights), scan=True, kernels=Kernels(120))
    return test.bias(train, train.weights).pvalue < DOUBTFUL
