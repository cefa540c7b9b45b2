import random

import numpy as np
import pytest
import torch
from examples import SMALL, SMALLEST, Gauss, Student, normal
from torch import nn
from torch.distributions import Beta, Normal

import uqgof
from uqgof import GaussianMixture, InputError, Kernels


@pytest.fixture(params=[Gauss, Student, lambda: GaussianMixture(2)])
def model(request):
    return request.param().fit(normal(500, 0))


def test_sampling(model):
    assert not torch.equal(model.sample(5), model.sample(5))
    assert torch.equal(model.sample(5, seed=1), model.sample(np.int64(5), seed=1))
    assert not torch.equal(model.sample(5, seed=1), model.sample(5, seed=1 + 2**32))
    assert model.sample(0).shape == (0, 1)


@pytest.mark.usefixtures("coarse")
def test_global_random_state_is_left_alone(model):
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002

    before = states()
    model.fit(normal(500, 1)).sample(3)
    uqgof.goodness_of_fit(model, normal(100, 2), n_toys=1, **SMALLEST)
    assert states() == before


def test_autograd_scores_and_covariance_match_the_closed_form():
    model = Gauss().fit(1e3 * normal(400, 0))
    events, std = model.sample(20, seed=0), model.log_std.detach().exp()
    z = (events - model.mean.detach()) / std
    torch.testing.assert_close(model.scores(events), torch.hstack([z / std, z**2 - 1]))
    np.testing.assert_allclose(model.parameter_covariance().diag(), [std.item() ** 2 / 400, 1 / 800], rtol=0.06)


def test_a_refit_starts_cold():
    class Counting(Gauss):
        def __init__(self):
            super().__init__()
            self.register_buffer("fits", torch.zeros(()))

        def _fit(self, events):
            self.fits += 1
            super()._fit(events)

    model = Counting().fit(normal(50, 0)).fit(normal(50, 1))
    assert model.fits == model.refit(normal(50, 2), seed=1).fits == 1


def test_a_model_trained_by_gradient_descent():
    class Trained(uqgof.DensityModel):
        def _fit(self, events):
            self.layer = nn.Linear(1, 1)
            optimizer = torch.optim.Adam(self.parameters(), 0.05)
            for _ in range(300):
                optimizer.zero_grad()
                self.loss = -self.log_prob(events).mean()
                self.loss.backward()
                optimizer.step()

        def _log_prob(self, events):
            return Normal(0, 1).log_prob(self.layer(events)) + self.layer.weight.abs().log()

        def _sample(self, n):
            return (torch.randn(n, 1) - self.layer.bias) / self.layer.weight

    train, data, kernels = normal(500, 0), normal(500, 1), Kernels(centers=[-1, 0, 1])
    trained, exact = (uqgof.validate(train, data, m, kernels=kernels, n_toys=1) for m in (Trained(), Gauss()))
    assert trained.result.statistic == pytest.approx(exact.result.statistic, abs=1.5)  # sampled means: ±0.5
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.usefixtures("coarse")
def test_events_at_a_pole_or_outside_the_support():
    class Power(uqgof.DensityModel):
        def _fit(self, events):
            self.log_shape = nn.Parameter(-(-events.log().mean()).log())

        def _log_prob(self, events):
            return Beta(self.log_shape.exp(), 1).log_prob(events)

        def _sample(self, n):
            return Beta(self.log_shape.exp(), 1).sample((n,))

    rng = np.random.default_rng(0)
    test = uqgof.GoodnessOfFit(Power().fit(rng.power(0.5, 1000)), calibration="asymptotic", **SMALL)
    assert test(np.r_[rng.beta(5, 5, 1000), 0.0]).pvalue < 1e-10
    with pytest.raises(InputError, match="support"):
        test([0.5, -0.1])


@pytest.mark.usefixtures("coarse")
def test_a_large_model_must_name_a_subset():
    class Large(Gauss):
        def __init__(self):
            super().__init__()
            self.network = nn.Linear(100, 100)

    class Subset(Large):
        def uncertain_parameters(self):
            return [self.mean]

    with pytest.raises(InputError, match="uncertain_parameters"):
        uqgof.goodness_of_fit(Large().fit(normal(500, 0)), normal(500, 1))
    report = uqgof.validate(normal(500, 0), normal(500, 1), Subset(), calibration="asymptotic", **SMALLEST)
    assert report.result.n_directions == 1


@pytest.mark.usefixtures("coarse")
def test_a_models_own_covariance_is_used():
    class Vague(Gauss):
        def own_covariance(self):
            return torch.eye(2).double()

    train, shifted = normal(5000, 0), normal(5000, 1) + 0.3
    assert uqgof.validate(train, shifted, Gauss(), calibration="asymptotic", **SMALL).pvalue < 1e-10
    assert uqgof.validate(train, shifted, Vague(), calibration="asymptotic", **SMALL).pvalue > 1e-3


def test_an_unfitted_model_says_so():
    with pytest.raises(InputError, match="not fitted"):
        uqgof.goodness_of_fit(GaussianMixture(), normal(10, 0))


def test_no_tensor_is_made_on_the_default_device():
    train, data = uqgof.datasets.toy2d(9000, 0), uqgof.datasets.toy2d(200, 1)
    with torch.device("meta"):  # any stray tensor then fails to mix with the model's
        model = GaussianMixture(2, device="cpu").fit(train)
        for calibration in ("bootstrap", "gaussian", "asymptotic"):
            result = uqgof.goodness_of_fit(model, data, calibration=calibration, n_toys=1, **SMALLEST)
            assert result.n_failed_toys == 0
