import copy
import pickle

import flows_span as span
import numpy as np
import pytest
import torch
from flow_examples import QUICK_TEST, TRAIN, array, normal, tiny_fit
from scipy import stats
from shortcuts import (
    small_chunks,  # noqa: F401
)

import uqgof
from uqgof import FlowEnsemble
from uqgof.models.flows.members import SplineMembers


@pytest.fixture(scope="module")
def dipping():
    """1.5 N(0, 1) − 0.5 N(0, 0.2²), which is negative around 0."""
    fit = FlowEnsemble(members=[normal(0, 1), normal(0, 0.2)]).fit(uqgof.datasets.normal(500, seed=0))
    return fit.shifted(1.5 - fit.weights[:1])


def dipping_density(x):
    return 1.5 * stats.norm.pdf(x) - 0.5 * stats.norm.pdf(x, scale=0.2)


@pytest.mark.parametrize("method", ["sample", "pseudo_data"])
def test_events_follow_the_positive_part(dipping, method):
    grid = np.linspace(-7, 7, 14_001)
    cdf = dipping_density(grid).clip(0).cumsum()
    events = array(getattr(dipping, method)(20_000, seed=0))[:, 0]
    assert len(np.unique(events)) == 20_000
    assert dipping_density(events).min() > 0
    for part in (events, events[:2000]):
        assert stats.kstest(part, lambda x: np.interp(x, grid, cdf / cdf[-1])).pvalue > 0.001


def test_toys_share_only_their_part_of_the_proposals():
    fit = span.ensemble().fit(span.target(1000, seed=0))
    first, second = (set(fit.pseudo_data(4096, seed)[:, 0].tolist()) for seed in (1, 2))
    assert 0 < len(first & second) < 2 * 4096 / 16
    assert set(copy.deepcopy(fit).to(fit.device).pseudo_data(4096, 2)[:, 0].tolist()) == second  # made anew, alike
    fit.toy_pool = 0
    assert not set(fit.pseudo_data(4096, 1)[:, 0].tolist()) & set(fit.pseudo_data(4096, 2)[:, 0].tolist())


def test_the_negative_mass_is_reported_and_an_event_there_is_evidence():
    x = np.random.default_rng(0).normal(size=9000)
    train, data = np.array_split(x[abs(x) > 0.25], 2)
    fit, grid = FlowEnsemble(members=[normal(0, 1), normal(0, 0.2)]).fit(train), np.linspace(-1, 1, 2001)
    g = stats.norm.pdf(grid[:, None], scale=[1, 0.2]) @ array(fit.weights)
    assert fit.describe()["negative_mass"] == pytest.approx(np.trapezoid((-g).clip(0), grid), rel=0.05)
    assert fit.log_prob([0.0]).item() == -np.inf
    assert fit.band([0.0]).density.item() == pytest.approx(g[1000])
    clean = array(fit.sample(1000, seed=0))[:, 0]
    test = uqgof.GoodnessOfFit(fit, calibration="gaussian", n_toys=9, **QUICK_TEST)
    result = test(np.append(clean[20:], data[:20] / 100))
    assert (result.n_strays, result.is_upper_limit) == (20, True)


def test_the_members_are_evaluated_once_for_each_event(monkeypatch):
    model = tiny_fit()
    sent, counts, log_prob = pickle.dumps(model), [], SplineMembers.log_prob
    pickle.loads(sent).pseudo_data(500, seed=0)
    fit = pickle.loads(sent)  # as a worker gets it for its second toy
    monkeypatch.setattr(SplineMembers, "log_prob", lambda self, x: (counts.append(len(x)), log_prob(self, x))[1])
    toy = fit.shifted(fit.weights[:2] / 10).pseudo_data(500, seed=1)
    assert not counts
    for events in (toy, torch.from_numpy(TRAIN.round(2)).to(fit.device)):
        counts.clear()
        cached = fit.plausibility(events), fit.summed_scores(events[::2])
        assert counts == ([] if events is toy else [len(TRAIN)])
        fresh = copy.deepcopy(model)
        expected = fresh.log_prob(events), fresh.scores(events[::2]).sum(0)
        torch.testing.assert_close(cached, expected, atol=1e-3, rtol=1e-4)
