"""`check_density_model` passes sound models of every kind, and names each planted fault."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from examples import Flaky, Gauss, Student, blobs, normal
from shortcuts import small_chunks  # noqa: F401
from torch import nn
from torch.distributions import Beta, Dirichlet, Laplace, Normal, Uniform

import uqgof
from uqgof.null_model import Reference
from uqgof.testing import ModelFault, check_density_model


def cloud(dimension):
    return np.random.default_rng(0).normal(size=(1000, dimension))


class Betas(uqgof.DensityModel):
    """Bounded, with poles at the bounds; its distribution refuses values outside."""

    def _fit(self, events):
        mean = events.mean(0)
        size = mean * (1 - mean) / events.var(0) - 1
        self.log_shapes = nn.Parameter(torch.stack([mean * size, (1 - mean) * size]).log())

    def _log_prob(self, events):
        return Beta(*self.log_shapes.exp()).log_prob(events).sum(1)

    def _sample(self, n):
        return Beta(*self.log_shapes.exp()).sample((n,))


class Triangle(uqgof.DensityModel):
    """No parameters, and a support that is no box."""

    def _fit(self, events):
        pass

    def _log_prob(self, events):
        return Dirichlet(events.new_full((3,), 5.0)).log_prob(torch.cat([events, 1 - events.sum(1, True)], 1))

    def _sample(self, n):
        return Dirichlet(torch.full((3,), 5.0, dtype=torch.float64)).sample((n,))[:, :2]


class Box(uqgof.DensityModel):
    """Its bound is its parameter, so its score's mean is not 0."""

    def _fit(self, events):
        self.log_edge = nn.Parameter((1.01 * events.max()).log())

    def _log_prob(self, events):
        inside = (events[:, 0] >= 0) & (events[:, 0] <= self.log_edge.exp())
        return torch.where(inside, -self.log_edge, -math.inf)

    def _sample(self, n):
        return Uniform(0, self.log_edge.exp()).sample((n,))


class Kinked(Gauss):
    def _log_prob(self, events):
        return Laplace(self.mean.float(), self.log_std.exp().float()).log_prob(events.float()).sum(1).double()

    def _sample(self, n):
        return Laplace(self.mean, self.log_std.exp()).sample((n,))


class Ensemble(uqgof.DensityModel):
    """Frozen members, and uncertain weights that sum to 1."""

    def _fit(self, events):
        self.means = nn.Parameter(torch.linspace(-0.3, 0.3, 3), requires_grad=False)
        self.free = nn.Parameter(torch.full((2,), 1 / 3))

    def _weights(self):
        return torch.cat([self.free, 1 - self.free.sum(0, True)])

    def _log_prob(self, events):
        return (Normal(self.means, 1).log_prob(events).exp() @ self._weights()).log()

    def _sample(self, n):
        return Normal(self.means[self._weights().clamp(min=0).multinomial(n, True)], 1).sample()


SOUND = {
    "mixture": (uqgof.GaussianMixture(3, tol=1e-4), blobs(2000, 0)),
    "bounded mixture": (uqgof.GaussianMixture(2, bounds={0: (0, 1)}, tol=1e-4), np.random.default_rng(0).random(1000)),
    "other units": (uqgof.GaussianMixture(2, tol=1e-4), cloud(2) * [1e-6, 1] + [0, 1e6]),
    "cauchy": (Student(df=1), np.random.default_rng(0).standard_cauchy(1000)),
    "poles": (Betas(), np.random.default_rng(0).beta(0.6, 0.6, (1000, 2))),
    "triangle": (Triangle(), np.random.default_rng(0).dirichlet([5, 5, 5], 1000)[:, :2]),
    "moving bound": (Box(), np.random.default_rng(0).random(1000)),
    "kinks in single precision": (Kinked(), cloud(2)),
    "ensemble": (Ensemble(), normal(1000, 0)),
}


@pytest.mark.parametrize(("model", "events"), SOUND.values(), ids=SOUND)
@pytest.mark.usefixtures("coarse", "small_probes")
def test_a_sound_model_passes(model, events, monkeypatch):
    if isinstance(model, uqgof.GaussianMixture | Student):  # their own tests run every calibration
        monkeypatch.setattr("uqgof.testing.contract.CALIBRATIONS", ["computed"])
    state = torch.get_rng_state()
    checked = check_density_model(model, events, n_draws=20_000)
    assert checked.integral == pytest.approx(1, abs=0.015)
    assert not model.is_fitted
    assert torch.equal(state, torch.get_rng_state())


@pytest.fixture
def few_places(monkeypatch):
    """To save time on faults that are not local."""
    monkeypatch.setattr("uqgof.testing.bridge.PLACES", 4)


def variant(base=Gauss, **methods):
    return type("Faulty", (base,), methods)()


def scaled(factor, base=Gauss):
    return variant(base, _log_prob=lambda self, x: base._log_prob(self, x) + math.log(factor))


def drawn(change):
    return variant(_sample=lambda self, n: change(Gauss._sample(self, n)))


@pytest.mark.parametrize(("dimension", "factor"), [(1, 1.02), (2, 0.98), (4, 1.02), (8, 0.97), (2, 1e-30)])
@pytest.mark.usefixtures("few_places")
def test_a_wrong_normalisation_is_measured(dimension, factor):
    with pytest.raises(ModelFault, match="normalisation") as caught:
        check_density_model(scaled(factor), cloud(dimension), n_draws=20_000)
    assert float(str(caught.value).split("integrates to ")[1].split()[0]) == pytest.approx(factor, rel=0.008)


def test_a_wrong_normalisation_shows_under_heavy_tails():
    with pytest.raises(ModelFault, match="normalisation"):
        check_density_model(scaled(1.03, Student), np.random.default_rng(0).standard_cauchy(1000), n_draws=20_000)


def frozen_normalisation(self, events):
    return (((events - self.mean) / self.log_std.exp()).square() / -2 - self.constant).sum(1)


def fit_and_remember(self, events):
    Gauss._fit(self, events)
    self.constant = self.log_std.detach() + math.log(2 * math.pi) / 2
    self.remembered = (self.mean.detach().clone(), self.log_std.detach().exp())


FAULTS = {
    "sampler .* spread of column 'y'": drawn(lambda x: x * x.new_tensor([1, 1.1])),
    "sampler .* location of column 'x'": drawn(lambda x: x + x.new_tensor([0.1, 0])),
    "sampler .* correlation of columns 'x' and 'y'": drawn(lambda x: x @ x.new_tensor([[1, 0.15], [0, 0.99]])),
    "sampler .* disagrees": drawn(lambda x: x + 50),
    "sampler .* random order": drawn(lambda x: x[x[:, 0].argsort()]),
    "sampler .* ignores the seed": variant(_sample=lambda self, n: np.random.default_rng().normal(size=(n, 2))),
    "sampler .* density is 0": variant(_log_prob=lambda self, x: Gauss._log_prob(self, x) + (x[:, 0] < 2).log()),
    "sampler .* does not follow": variant(
        _fit=fit_and_remember, _sample=lambda self, n: Normal(*self.remembered).sample((n,))
    ),
    "changes with the batch": variant(_log_prob=lambda self, x: Gauss._log_prob(self, x - x.mean(0) + self.mean)),
    r"scores .* log_std\[0\]": variant(
        _log_prob=lambda self, x: Normal(self.mean, self.log_std.exp().detach()).log_prob(x).sum(1)
    ),
    r"scores .* mean\[1\]": variant(_scores=lambda self, x: Gauss._scores(self, x) * x.new_tensor([1, 1.03, 1, 1])),
    "_summed_scores": variant(_summed_scores=lambda self, x: Gauss._scores(self, x).mean(0)),
    "normalisation .* once the parameter log_std": variant(_fit=fit_and_remember, _log_prob=frozen_normalisation),
    "kernel_means": variant(kernel_means=lambda self, centers, widths: (-(centers / widths).square().sum(1) / 2).exp()),
    "reference disagrees": variant(
        reference=lambda self, n, seed: Reference(1.2 * self.sample(n, seed), torch.full((n,), 1 / n).double())
    ),
    "reference .* not a tuple": variant(reference=lambda self, n, seed: tuple(Gauss.reference(self, n, seed))),
    "own_covariance .* 1e-09 times": variant(own_covariance=lambda self: 1e-12 * torch.eye(4).double()),
    r"own_covariance .* \de\+03 times": variant(own_covariance=lambda self: torch.eye(4).double()),
    "own_covariance .* shape": variant(own_covariance=lambda self: torch.ones(4).double() / 1000),
    "own_covariance .* positive": variant(own_covariance=lambda self: (2 - torch.eye(4).double()) / 1000),
    "bootstrap calibration fails .* no luck": Flaky(1),
}


@pytest.mark.parametrize(("message", "model"), FAULTS.items(), ids=FAULTS)
@pytest.mark.usefixtures("few_places")
def test_a_fault_is_named(message, model):
    n_draws = 20_000 if message.startswith(("sampler", "normalisation")) else 5000
    with pytest.raises(ModelFault, match=message) as caught:
        check_density_model(model, pd.DataFrame(cloud(2), columns=["x", "y"]), n_draws=n_draws)
    assert "\n" not in str(caught.value)


def test_a_mode_that_is_never_drawn_is_the_samplers_fault():
    def without_the_top(self, n):
        events = uqgof.GaussianMixture._sample(self, 2 * n)
        return events[events[:, 1] < 3.5][:n]

    model = type("Collapsed", (uqgof.GaussianMixture,), {"_sample": without_the_top})(3).fit(blobs(2000, 0))
    with pytest.raises(ModelFault, match=r"sampler .* disagrees"):
        check_density_model(model, blobs(2000, 0), n_draws=20_000)


def test_only_a_density_model_can_be_checked():
    with pytest.raises(uqgof.InputError, match="instance of"):
        check_density_model(Gauss, cloud(1))
