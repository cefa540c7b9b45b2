"""Each shortcut gives what the plain computation does."""

import threading

import numpy as np
import pytest
import torch
from examples import blobs
from scipy import stats

from uqgof import GaussianMixture, GoodnessOfFit, Kernels
from uqgof.data.sample import Sample
from uqgof.datasets import toy2d
from uqgof.engine.kernel_basis import KernelBasis
from uqgof.engine.statistic import Statistic
from uqgof.models.mixture import em


@pytest.mark.parametrize("offset", [0, 1e4])
def test_kernel_sums_on_a_grid_are_those_kernel_by_kernel(offset):
    events, widths = torch.from_numpy(2 * toy2d(4200, 0) + offset), torch.tensor([0.6, 0.9], dtype=torch.float64)
    events[0] += 1e6
    weights, basis = torch.linspace(-1, 3, len(events), dtype=torch.float64), KernelBasis(events[1:401], widths)
    assert basis._grid()
    plain = torch.exp(((events - basis.centers[::20, None]) / widths).square().sum(2) / -2) @ weights
    np.testing.assert_allclose(basis.sums(events, weights)[::20], plain, rtol=1e-8, atol=1e-6)


@pytest.mark.parametrize("width", [0.15, 1.5])  # all kernels are kept, or a few directions
def test_a_toys_rough_covariance_leads_to_the_same_statistic(toy_model, monkeypatch, width):
    monkeypatch.setattr("uqgof.engine.features.MANY_SCORES", 1)
    settings = GoodnessOfFit(toy_model, kernels=Kernels(100, width), reference_size=6000).settings
    rough, exact = (Statistic(toy_model, settings, 4096, 0, for_toy) for for_toy in (True, False))
    assert [len(each.features.rough_covariance[0]) for each in (rough, exact)] == [toy_model.n_parameters, 0]
    data = Sample(torch.from_numpy(toy2d(3000, 2)).to(toy_model.device))
    assert rough([data]).t == pytest.approx(exact([data]).t, abs=0.03)


def test_an_event_whose_density_underflows_goes_to_the_nearer_component():
    rng = np.random.default_rng(0)
    left, right = rng.normal(-8, 1, 3000), np.append(rng.normal(8, 1, 3000), 22)
    start = em.Components(torch.tensor([[0.5, 0.5]]).double().log(), torch.eye(2).double().repeat(1, 2, 1, 1))
    start.means[0, :, 0] = torch.tensor([-8, 8])
    events, one = torch.from_numpy(np.append(left, right))[:, None], torch.ones(1, 1, 1).double()
    sample = em.Monomials(em.monomials(events)[None], torch.full_like(events.T, 1 / 6001))
    fit = em.EM(0 * one, 6001 * one[0], one, False, 1e-6, 100).climb(start, sample)
    assert fit.components.variances.flatten().tolist() == pytest.approx([left.var(), right.var()], rel=1e-3)
    expected = sum((stats.norm.logpdf(x, x.mean(), x.std()) + np.log(len(x) / 6001)).sum() for x in (left, right))
    assert 6001 * float(fit.log_likelihood) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(("quota", "is_shared"), [(1, False), (3, True)])
def test_threads_take_whole_blocks_within_the_quota_and_change_nothing(monkeypatch, quota, is_shared):
    def fit():
        return GaussianMixture(3, n_starts=1, max_iter=3, device="cpu").fit(blobs(2400, 0)).digest()

    def watched(*arguments):
        seen.add((threading.current_thread() is not threading.main_thread(), torch.get_num_threads()))
        return shares(*arguments)

    monkeypatch.setattr(em, "blocks", lambda events, _: (slice(i, i + 100) for i in range(0, len(events), 100)))
    monkeypatch.setattr("uqgof.numerics.devices.cpu_count", lambda: quota)
    alone, seen, shares, before = fit(), set(), em.unnormalized_shares, torch.get_num_threads()
    monkeypatch.setattr(em, "unnormalized_shares", watched)
    torch.set_num_threads(4)
    try:
        assert fit() == alone
        assert torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(before)
    assert seen == {(is_shared, 1)}
