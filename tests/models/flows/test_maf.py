import numpy as np
import pytest
import torch
from flow_examples import array, nflows_flow, tiny
from scipy import stats

from uqgof.models.flows import training


@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_the_batched_network_computes_what_nflows_does(dimension):
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        members = [training.new_layers(tiny(n_blocks=2).hyperparameters, dimension) for _ in range(3)]
        references = [nflows_flow(layers, dimension).double() for layers in members]
        for parameter in (parameter for flow in references for parameter in flow.parameters()):
            parameter.normal_(0, 0.3)
        x = 3 * torch.randn(3, 200, dimension, dtype=torch.float64)  # a tenth of them in the tails
        x[:, :2] = torch.tensor([[-5.0], [5.0]])
        network = training.batched(members)
        for flow, events, batched, inverted in zip(
            references, x, network.log_prob(x.mT), network.invert(x.mT), strict=True
        ):
            torch.testing.assert_close(batched, flow.log_prob(events), atol=1e-6, rtol=0)
            torch.testing.assert_close(inverted.T, flow._transform.inverse(events)[0])


@pytest.mark.parametrize("dimension", [1, 3])
def test_trained_flows_are_normalised_and_sample_their_density(dimension):
    """With heavy tails, which are drawn in, and with masks that matter."""
    rng = np.random.default_rng(0)
    events = rng.standard_t(4, (1000, dimension)).cumsum(1)
    fit, wide = tiny(2).fit(events), stats.multivariate_t(np.zeros(dimension), np.cov(events.T), df=2, seed=rng)
    points = wide.rvs(20_000).reshape(-1, dimension)
    importance = np.exp(array(fit.log_prob(points)) - wide.logpdf(points))
    assert importance.mean() == pytest.approx(1, abs=4 * stats.sem(importance))
    sample = array(fit.sample(20_000, seed=0))
    for region in (lambda x: x[:, 0] > 0.5, lambda x: x[:, 0] * x[:, -1] > 2, lambda x: abs(x[:, -1]) > 5):
        expected, seen = importance * region(points), region(sample)
        assert seen.mean() == pytest.approx(expected.mean(), abs=4 * np.hypot(stats.sem(expected), stats.sem(seen)))
