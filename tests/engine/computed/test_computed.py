import numpy as np
import pytest
import torch
from examples import SMALL, SMALLEST, Flaky, Gauss, blobs, normal, with_bump
from scipy import stats

import uqgof
from uqgof import GaussianMixture, GoodnessOfFit, InputError, Kernels, NullDistribution, Systematic
from uqgof.data.sample import Sample
from uqgof.engine.calibrations import Toy
from uqgof.engine.computed.allowance import Allowance
from uqgof.engine.computed.strays import Strays

pytestmark = pytest.mark.usefixtures("coarse")
COMPUTED = {"calibration": "computed", "n_jobs": 1}
DENSE = {"kernels": Kernels(120), "reference_size": 4096}


class Wasteful(Gauss):
    """It looks at a quarter of its events, so its errors are twice those of maximum likelihood."""

    def _fit(self, events):
        super()._fit(events[::4])


class Costly(Gauss):
    default_calibration = "gaussian"


def pvalues(model, draw, n_test, n_fits=25, **options):
    fits = (model.fit(draw(400, 2 * seed)) for seed in range(n_fits))
    tests = (GoodnessOfFit(fit, **COMPUTED | SMALLEST | {"n_toys": 4} | options) for fit in fits)
    return np.array([test(draw(n_test, 2 * seed + 1)).pvalue for seed, test in enumerate(tests)])


def test_it_closes_at_ten_times_the_training_sample_and_finds_a_bump():
    found = pvalues(GaussianMixture(1), normal, 4000)
    assert stats.kstest(found, "uniform").pvalue > 0.01
    test = GoodnessOfFit(GaussianMixture(1).fit(normal(400, 0)), **COMPUTED, **DENSE)
    assert test(with_bump(normal(4000, 1)[:, None], 0.04, center=1, width=0.03)).significance > 5


def test_one_kernel_has_the_significance_of_its_closed_form():
    """Two of a narrow kernel's measures agree, so only the shares of the strays and of the deficit are lost."""
    model, width = GaussianMixture(1).fit(normal(10**5, 0)), 0.5
    data = with_bump(normal(10**4, 1)[:, None], 0.05, center=0, width=0.1)
    kernel = np.exp(-0.5 * (data / width) ** 2)
    mean, square = (each / np.sqrt(1 + each**2) for each in (width, width / np.sqrt(2)))
    z = (kernel.mean() - mean) / np.sqrt((square - mean**2) * (1 / 10**4 + 1 / 10**5))
    result = uqgof.goodness_of_fit(model, data, kernels=Kernels(centers=[[0.0]], width=width), n_toys=4, **COMPUTED)
    assert z > 5
    assert result.significance == pytest.approx(z, abs=0.35)


def test_the_seed_moves_a_far_significance_by_no_more_than_its_error():
    model = GaussianMixture(3, n_starts=2, tol=1e-4).fit(blobs(1000, 0))
    data = with_bump(blobs(3000, 1), 0.04, center=(-3.0, 1.0), width=0.1)
    results = [uqgof.goodness_of_fit(model, data, n_toys=10, seed=seed, **COMPUTED, **DENSE) for seed in range(4)]
    z, errors = np.array([(each.significance, each.significance_error) for each in results]).T
    assert z.min() > 4
    assert z.std(ddof=1) < errors.mean() < 0.1 * z.mean()


def test_the_refits_allow_for_an_estimator_that_wastes_events():
    tests = [GoodnessOfFit(each.fit(normal(2000, 0)), **COMPUTED, **SMALLEST) for each in (Gauss(), Wasteful())]
    efficient, wasteful = (Allowance.of([*each.simulate(2000).toys.values()]) for each in tests)
    assert efficient.inflation == pytest.approx(1, abs=0.2)
    assert wasteful.inflation == pytest.approx(4, rel=0.4)


def test_a_few_refits_in_poor_optima_do_not_blind_the_test():
    toys = [Toy(0.1, True, inflation=1.0)] * 18 + [Toy(500.0, True, inflation=500.0)] * 2
    allowance = Allowance.of(toys)
    assert (allowance.excess, allowance.inflation < 2) == (1, True)


def test_failed_refits_can_only_raise_the_pvalue():
    data = with_bump(normal(2000, 1)[:, None], 0.03, center=0.5, width=0.02)
    sound, flaky = (
        uqgof.goodness_of_fit(each.fit(normal(500, 0)), data, n_toys=20, **COMPUTED, **SMALLEST)
        for each in (Gauss(), Flaky(4))
    )
    assert flaky.n_failed_toys > 0 == sound.n_failed_toys
    assert sound.pvalue < flaky.pvalue


def test_a_model_without_refits_gets_the_ceiling_and_has_no_toys():
    model = Costly().fit(normal(500, 0))
    data = with_bump(normal(5000, 1)[:, None], 0.06, center=0.5, width=0.02)
    test, refitted = (
        GoodnessOfFit(each, scan=True, n_toys=4, **DENSE) for each in (model, Gauss().fit(normal(500, 0)))
    )
    assert (test.calibration, test(data).n_toys) == ("computed", 0)
    assert 0 < test(data).significance < refitted(data).significance - 1
    with pytest.raises(InputError, match="needs no toys"):
        test.simulate(100)


def test_saved_refits_give_the_same_result_and_serve_no_other_statistic(tmp_path, monkeypatch):
    model, data = GaussianMixture(1).fit(normal(500, 0)), normal(500, 1)
    first = uqgof.goodness_of_fit(model, data, n_toys=5, **COMPUTED, **SMALLEST)
    first.null.save(tmp_path / "null.jsonl")
    null = NullDistribution.load(tmp_path / "null.jsonl")
    monkeypatch.setattr("uqgof.engine.toys.run_toy", pytest.fail)
    assert uqgof.goodness_of_fit(model, data, null=null, **SMALLEST).to_dict() == first.to_dict()
    with pytest.raises(InputError, match="made with calibration='computed', not 'bootstrap'"):
        uqgof.goodness_of_fit(model, data, null=null, calibration="bootstrap", **SMALLEST)


def test_a_systematic_has_the_pull_and_constraint_of_two_normal_means():
    model, shift = GaussianMixture(1).fit(normal(4000, 0)), 0.1
    given = {"shift": Systematic(shift=shift)}
    data = normal(4000, 1) + 1.5 * shift
    test, variance = GoodnessOfFit(model, systematics=given, n_toys=4, **COMPUTED, **SMALL), 2 / 4000 / shift**2
    result, difference = test(data), (data.mean() - float(model.means)) / shift
    assert result.systematics["shift"]["pull"] == pytest.approx(difference / (1 + variance), abs=0.15)
    assert result.systematics["shift"]["constraint"] == pytest.approx((1 + 1 / variance) ** -0.5, rel=0.15)
    assert result.pvalue > 0.01
    assert test(normal(4000, 1) + 6 * shift).significance > 4
    assert uqgof.goodness_of_fit(model, data, n_toys=4, **COMPUTED, **SMALL).significance > 4


def test_a_subtracted_background_raises_no_alarm_and_hides_no_shift():
    test = GoodnessOfFit(GaussianMixture(1).fit(normal(50_000, 0)), n_toys=4, **COMPUTED, **SMALL)
    weights, rng = np.repeat([1.0, -1.0], [2000, 1000]), np.random.default_rng(0)

    def pvalue(shift):
        return test(np.r_[rng.normal(shift, 1, 1000), rng.uniform(-5, 5, 2000)], data_weight=weights).pvalue

    assert stats.kstest([pvalue(0) for _ in range(20)], "uniform", alternative="greater").pvalue > 0.01
    assert pvalue(0.4) < 1e-4


def test_slabs_find_a_peak_in_one_of_four_columns_whatever_the_units():
    rng = np.random.default_rng(0)
    train, data, signal = rng.normal(size=(3, 5000, 4))
    data[:200] = signal[:200] * [0.7, 0.05, 0.7, 0.7] + [0, 1, 0, 0]
    options = COMPUTED | {"kernels": Kernels(60), "reference_size": 2048, "n_toys": 4}

    def significance(units, **others):
        model = GaussianMixture(1).fit(train * units)
        return uqgof.goodness_of_fit(model, data * units, **options | others).significance

    assert significance(1) == pytest.approx(significance(np.array([1e-4, 1, 1e3, 7])), abs=0.01)
    assert significance(1) > 4 > significance(1, kernels=Kernels(centers=torch.tensor(train[:60])))


@pytest.mark.parametrize("value", [1.5, 1e4, 1e300])
def test_a_few_impossible_events_reject_the_model(value):
    train, data = np.random.default_rng(0).beta(1, 3, (2, 1500, 3))
    model = GaussianMixture(2, bounds=[(0, 1)] * 3, transform=True, n_starts=1, tol=1e-3).fit(train)
    test = GoodnessOfFit(model, n_toys=2, **COMPUTED, **SMALLEST)
    assert test(data).parts["log_pvalue_of_strays"] > -3
    data[:6, 0] = value
    assert (test(data).n_strays >= 6, test(data).pvalue < 1e-3) == (True, True)


def test_strays_are_allowed_what_a_coarse_reference_set_cannot_resolve():
    model = Gauss().fit(normal(200_000, 0))
    strays = Strays(model, model.reference(32, seed=0))
    count, log_pvalue = strays(Sample(torch.tensor(normal(200_000, 1))[:, None]))
    assert (count > 20, log_pvalue > -4) == (True, True)


def test_events_just_past_an_inferred_edge_are_no_more_than_strays():
    train, data = np.random.default_rng(0).uniform(size=(2, 1000, 3))
    model = GaussianMixture(1, transform=True).fit(train)
    data[:4, 0] = -0.04
    count, log_pvalue = Strays(model, model.reference(2048, seed=0))(Sample(torch.tensor(data)))
    assert model.log_prob(data[:4]).isinf().all()
    assert (count >= 4, log_pvalue > -3) == (True, True)
