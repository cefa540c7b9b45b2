"""Conditional densities: against closed forms, and through both tests."""

import numpy as np
import pandas as pd
import pytest
import torch
from optional_zuko import zuko
from scipy import integrate, stats
from torch import nn
from torch.distributions import Normal

import uqgof
from uqgof import FlowEnsemble, GaussianMixture, InputError, Kernels
from uqgof.testing import ModelFault, check_density_model

QUICK = {"kernels": Kernels(24), "n_jobs": 1}


def line(n, seed, shift=0.0, slope=2.0):
    """x | c is normal, with the mean slope · c and the width 0.5."""
    rng = np.random.default_rng(seed)
    c = rng.normal(shift, 1, n)
    return pd.DataFrame({"x": rng.normal(slope * c, 0.5), "c": c})


def ntuple(n, seed):
    rng = np.random.default_rng(seed)
    group, is_missing = rng.integers(3, size=n), rng.random(n) < 0.3
    pt = np.where(is_missing, -999, rng.normal(50, 5, n))
    tag = rng.random(n) < np.where(is_missing, 0.2, 0.7)
    columns = {"tag": tag, "x": rng.normal(group + tag, 1), "eta": np.where(is_missing, -999, rng.normal(size=n))}
    return pd.DataFrame(columns | {"pt": pt, "group": np.array(list("abc"))[group], "age": rng.normal(9, 9, n).round()})


class Regression(uqgof.DensityModel):
    def _fit(self, events):
        c, x = events[:, self.given_columns[0]], events[:, self.modelled_columns[0]]
        self.slope = nn.Parameter(c @ x / (c @ c))
        self.log_width = nn.Parameter((x - self.slope * c).std().log().detach())

    def _at(self, given):
        return Normal(self.slope * given, self.log_width.exp())

    def _log_prob(self, events):
        return self._at(events[:, self.given_columns]).log_prob(events[:, self.modelled_columns])

    def _sample_given(self, given):
        return self._at(given).sample()


@pytest.fixture(scope="module")
def gaussian():
    return GaussianMixture(1).fit(line(2000, 0), given=["c"])


@pytest.fixture(scope="module")
def of_kinds():
    return GaussianMixture(3, n_starts=1, tol=1e-4).fit(ntuple(1500, 0), given=["group", "pt", "age"])


@pytest.fixture(scope="module")
def flows():
    return FlowEnsemble(3, n_bins=6, width=8, max_epochs=3).fit(line(1000, 0), given="c")


def test_one_component_is_the_least_squares_line(gaussian):
    train, events = line(2000, 0), line(50, 1, shift=2)
    slope, intercept = np.polyfit(train.c, train.x, 1)
    width = np.std(train.x - slope * train.c)
    expected = stats.norm.logpdf(events.x, intercept + slope * events.c, width)
    assert gaussian.given == ("c",)
    assert gaussian.log_prob(events).numpy() == pytest.approx(expected, abs=1e-4)
    assert stats.kstest(gaussian.sample(2000, 0, given=3)[:, 0], "norm", (intercept + 3 * slope, width)).pvalue > 0.001


def test_it_is_the_joint_mixture_over_its_integral():
    train = pd.DataFrame(uqgof.datasets.toy2d(1000, seed=0), columns=["x", "c"])
    joint, conditional = (GaussianMixture(2, tol=1e-10).fit(train, given=each) for each in (None, "c"))
    grid = pd.DataFrame({"x": np.linspace(-20, 20, 4001), "c": train.c[0]})
    density = joint.log_prob(grid).exp().numpy()
    expected = density / integrate.trapezoid(density, grid.x)
    assert conditional.log_prob(grid).exp().numpy() == pytest.approx(expected, abs=2e-3 * expected.max())


def test_flows_are_normalised_at_each_given_value_and_draw_from_that(flows):
    for c in (-1.0, 1.0):
        grid = pd.DataFrame({"x": np.linspace(-15, 15, 3001), "c": c})
        cumulative = integrate.cumulative_trapezoid(flows.log_prob(grid).exp(), grid.x, initial=0)
        drawn = flows.sample(2000, seed=0, given={"c": c})
        assert cumulative[-1] == pytest.approx(1, abs=0.02)
        assert stats.kstest(np.interp(drawn[:, 0], grid.x, cumulative / cumulative[-1]), "uniform").pvalue > 0.001
        assert (drawn[:, 1] == c).all()
        assert drawn[:, 0].median() == pytest.approx(2 * c, abs=0.4)


def test_all_kinds_of_column_can_be_given_or_modelled(of_kinds, coarse):
    events = ntuple(3000, 1)
    drawn = of_kinds.sample_frame(seed=0, given=events)
    assert drawn[["group", "pt", "age"]].equals(events[["group", "pt", "age"]].astype(drawn.dtypes[3:]))
    assert ((drawn.eta == -999) == (events.pt == -999)).all()
    assert drawn.groupby("group").x.mean().to_numpy() == pytest.approx(events.groupby("group").x.mean(), abs=0.2)
    assert drawn.tag[drawn.pt == -999].mean() == pytest.approx(0.2, abs=0.1)

    probe, step = (
        of_kinds.sample(20, seed=0),
        1e-6 * of_kinds.parameter_units().mul(torch.linspace(-1, 2, of_kinds.n_parameters)),
    )
    change = (of_kinds.shifted(step).log_prob(probe) - of_kinds.shifted(-step).log_prob(probe)) / 2
    assert (of_kinds.scores(probe) @ step).numpy() == pytest.approx(change.numpy(), rel=1e-4, abs=1e-11)


@pytest.mark.parametrize("name", ["of_kinds", "flows"])
def test_a_saved_model_is_still_conditional(name, request, tmp_path):
    model = request.getfixturevalue(name)
    model.save(tmp_path / "model.safetensors")
    loaded = uqgof.load(tmp_path / "model.safetensors")
    assert (loaded.given, loaded.digest()) == (model.given, model.digest())
    assert torch.equal(loaded.sample(50, seed=0), model.sample(50, seed=0))


def test_a_bare_sample_has_the_given_values_of_the_training_sample(gaussian):
    assert np.sort(gaussian.sample(2000, seed=0)[:, 1]) == pytest.approx(np.sort(line(2000, 0).c))
    assert abs(np.corrcoef(gaussian.sample(2000, seed=0)[:, 1], np.arange(2000))[0, 1]) < 0.1


def test_the_model_test_ignores_the_spectrum_and_sees_the_slope(gaussian, coarse):
    """The slope is 6 standard errors off, which x alone, with its spread of 2, would hardly show."""
    test = uqgof.GoodnessOfFit(gaussian, n_toys=3, **QUICK)
    assert test(line(2000, 1, shift=1)).pvalue > 0.01
    assert test(line(2000, 1, slope=2.1)).pvalue < 0.01


def test_the_fit_is_less_certain_where_it_saw_few_given_values(coarse):
    """A line through 300 events is off at c = 2.5 by 0.08, which 4,000 data there would see at 10σ."""
    results = [
        uqgof.goodness_of_fit(GaussianMixture(1).fit(line(300, seed), given="c"), data, n_toys=3, **QUICK)
        for seed in range(4)
        for data in [line(4000, 9).assign(x=lambda each: each.x - 1.8 * each.c + 5, c=lambda each: each.c / 10 + 2.5)]
    ]
    assert min(each.pvalue for each in results) > 0.005


def test_counted_toys_are_drawn_at_the_given_values_of_the_data(gaussian, coarse):
    result = uqgof.goodness_of_fit(gaussian, line(500, 1, shift=1), calibration="bootstrap", n_toys=3, **QUICK)
    assert result.first_toy_error is None
    assert max(result.statistic, *result.null_distribution) < 40  # another spectrum would give several hundred


def test_a_plugin_is_checked_and_validated(coarse):
    class TooWide(Regression):
        def _sample_given(self, given):
            return super()._sample_given(given) + 0.1 * given

    train = line(1000, 0)
    assert check_density_model(Regression().fit(train, given="c"), train, n_draws=4000).integral == pytest.approx(
        1, abs=0.02
    )
    with pytest.raises(ModelFault, match=r"sampler of TooWide disagrees.*'x'"):
        check_density_model(TooWide().fit(train, given="c"), train, n_draws=4000)
    report = uqgof.validate(train, line(1000, 1, shift=0.7), Regression(), given=["c"], n_toys=3, **QUICK)
    assert (report.verdict, report.model.given) == ("compatible", ("c",))


def test_a_wrapped_function_of_the_context(coarse):
    right, wrong = (
        uqgof.wrap(lambda c, slope=slope: Normal(slope * c, 0.5), line(2000, 0), given=["c"]) for slope in (2, 2.2)
    )
    data = line(2000, 1, shift=0.7)
    assert right.log_prob(data).numpy() == pytest.approx(stats.norm.logpdf(data.x, 2 * data.c, 0.5))
    assert (
        uqgof.goodness_of_fit(right, data, **QUICK).pvalue > 0.01 > uqgof.goodness_of_fit(wrong, data, **QUICK).pvalue
    )


@pytest.mark.parametrize("library", ["zuko", "nflows"])
def test_a_wrapped_flow_gets_its_context_in_the_order_of_given(library):
    from nflows import distributions, flows, transforms

    torch.manual_seed(0)
    train = line(100, 0).assign(y=line(100, 1).x, d=line(100, 1).c)
    features, context = (torch.tensor(train[each].to_numpy()).float() for each in (["x", "y"], ["d", "c"]))
    if library == "zuko":
        flow = zuko.flows.MAF(2, 2, transforms=1, hidden_features=[8])
        expected = flow(context).log_prob(features)
    else:
        flow = flows.Flow(transforms.MaskedAffineAutoregressiveTransform(2, 8, 2), distributions.StandardNormal([2]))
        expected = flow.log_prob(features, context)
    model = uqgof.wrap(flow, train, given=["d", "c"])
    assert model.log_prob(train).numpy() == pytest.approx(expected.detach().numpy(), rel=1e-4)
    assert model.sample_frame(given=train)[["c", "d"]].equals(train[["c", "d"]])


def test_data_beyond_the_training_sample_are_left_out_and_named(coarse):
    train, data = line(1000, 0), line(1000, 1)
    data.loc[:99, "c"] += 20
    report = uqgof.validate(train, data, GaussianMixture(1), given="c", n_toys=3, **QUICK)
    assert report.verdict == "compatible"
    assert report.tested[:100].mean() == 0 < 0.99 < report.tested[100:].mean()
    assert "are not tested" in str(report)
    data.loc[:499, "c"] += 20
    assert uqgof.compare_samples(train, data, given="c").is_inconclusive


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: GaussianMixture(1).fit(line(99, 0), given=["mass"]), "given: there is no column 'mass'"),
        (lambda m: GaussianMixture(1).fit(line(99, 0), given=["x", "C"]), "none is left"),
        (lambda m: uqgof.Tilted().fit(line(99, 0), given="c"), "Tilted cannot be conditional"),
        (lambda m: uqgof.Tilted(m), "cannot be a conditional"),
        (lambda m: Regression().fit(line(99, 0)), "name its given columns"),
        (lambda m: GaussianMixture(1).fit(line(99, 0)).sample(given=1), "not conditional"),
        (lambda m: m.sample(given={"x": [1.0]}), "lack the column 'c'"),
        (lambda m: m.sample(given={"x": [1, 2], "c": [1, 2, 3]}), "differ in length"),
        (lambda m: m.sample(3, given=[1.0, 2.0]), "as many rows"),
        (lambda m: uqgof.validate(None, line(99, 1), m, given="x"), "fitted with c given"),
        (lambda m: uqgof.goodness_of_fit(m, line(99, 1), expected=99), "leave out expected"),
        (lambda m: uqgof.goodness_of_fit(m, line(99, 1), calibration="asymptotic"), "conditional model"),
        (lambda m: uqgof.GoodnessOfFit(m).simulate(99), "depend on the data"),
        (lambda m: uqgof.to_pyhf(m, line(99, 1), column="c", bins=4, signal=line(9, 2)), "without given"),
        (lambda m: uqgof.wrap(Normal(0.0, 1.0), line(99, 0), given="c"), "with a context"),
        (lambda m: uqgof.wrap(lambda c: Normal(c, 1), 99, given="c"), "needs the training events"),
    ],
)
def test_mistakes_are_named(gaussian, call, message):
    with pytest.raises(InputError, match=message):
        call(gaussian)


def beam(energies, seed, shift=0.0):
    depths = np.random.default_rng(seed).normal(5 + np.asarray(energies) / 10 + shift, 0.5)
    return pd.DataFrame({"energy": np.asarray(energies, float), "depth": depths})


def test_data_at_single_given_values_amid_a_continuous_training_sample(coarse):
    train, energies = beam(np.random.default_rng(0).uniform(10, 90, 4000), 1), np.repeat([35, 50], 250)
    model = GaussianMixture(1).fit(train, given="energy")
    honest, shifted = (uqgof.validate(train, beam(energies, 2, each), model, n_toys=3, **QUICK) for each in (0, 0.25))
    assert (honest.verdict, honest.tested.all()) == ("compatible", True)
    assert max(shifted.pvalue, shifted.sample_pvalue) < 0.005


def test_few_unevenly_spaced_given_values_enter_as_numbers():
    model = GaussianMixture(1).fit(beam(np.repeat([10, 20, 50, 100, 200], 200), 0), given="energy")
    for energy in (20, 42, 200):
        assert model.sample_frame(1000, 0, given=energy).depth.mean() == pytest.approx(5 + energy / 10, abs=0.15)


def test_given_values_are_matched_by_name_or_number_also_without_names():
    events = np.random.default_rng(0).normal(size=(200, 3))
    model = GaussianMixture(1).fit(events, given=[2, 0])
    assert GaussianMixture(1).fit(events, given=model.given).given == ("x3", "x1")
    for given in ({"x1": 1, "x3": 5}, {0: 1, 2: 5}, [5, 1], [[5, 1]], np.array([[1, 9, 5]])):
        assert model.sample(given=given)[:, [0, 2]].tolist() == [[1, 5]]


def test_a_row_of_a_frame_gives_its_values_by_name(gaussian, of_kinds):
    assert gaussian.sample(given=pd.Series({"x": 9.0, "c": 1.0}))[:, 1].tolist() == [1]
    assert gaussian.sample(given=pd.Series({"first": 9.0, "second": 1.0}))[:, 1].tolist() == [9, 1]
    row = pd.Series({"group": "a", "age": 3, "pt": 50})
    assert of_kinds.sample_frame(given=row)[row.index].iloc[0].tolist() == row.tolist()


def test_given_text_must_be_known(of_kinds):
    with pytest.raises(InputError, match="no event with group 'z'"):
        of_kinds.sample_frame(given={"group": "z", "pt": 50, "age": 3})


def test_the_error_at_a_far_given_value_is_that_of_the_least_squares_line(gaussian):
    far = gaussian.training_sample.labelled(gaussian.sample(100, seed=0, given=3))
    estimate = uqgof.propagate(gaussian.at_given(far), lambda events: events.x, method="gaussian")
    assert estimate.error == pytest.approx(0.5 * ((1 + 3**2) / 2000) ** 0.5, rel=0.15)
