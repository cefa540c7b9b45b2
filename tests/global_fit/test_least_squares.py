import numpy as np
import pytest
from scipy import stats

from uqgof import LikelihoodMixture, Measurements
from uqgof.datasets import tension_example
from uqgof.global_fit.least_squares import LeastSquares


@pytest.fixture(scope="module")
def two_sets():
    """Ten points of unit error around each of −0.3 and 0.3, so that each set's χ² is 10 + 10 (θ ∓ 0.3)²."""
    sets = [Measurements(None, center + np.resize([1, -1], 10), 1) for center in (-0.3, 0.3)]
    return LeastSquares(LikelihoodMixture(n_components=1).fit(sets))


def error(spread):
    return spread.band(lambda theta: theta[0]).error


def test_the_tolerances_match_their_closed_forms(two_sets):
    sigma, law = 20**-0.5, stats.chi2(10)
    assert error(two_sets.hessian()) == pytest.approx(sigma)
    assert error(two_sets.tolerance(37)) == pytest.approx(37**0.5 * sigma)
    assert error(two_sets.replicas(4000)) == pytest.approx(sigma, rel=0.04)
    assert error(two_sets.dynamic()) == pytest.approx(((10.9 * law.ppf(0.68) / law.median() - 10) / 10) ** 0.5 - 0.3)
    assert two_sets.scale_factor == pytest.approx((21.8 / 19) ** 0.5)


@pytest.mark.parametrize(("exponent", "rescale"), [(16, True), (4, False)])
def test_the_two_tier_scan_ends_where_its_condition_holds(two_sets, exponent, rescale):
    def penalty(theta):
        chi2 = (10 + 10 * (theta + np.array([-0.3, 0.3])) ** 2) * (10 / 10.9 if rescale else 1)
        return (stats.norm.ppf(stats.chi2.cdf(chi2, 10)).clip(min=0) ** exponent).sum()

    end = error(two_sets.two_tier(exponent=exponent, rescale=rescale))
    assert 20 * end**2 + penalty(end) - penalty(0) == pytest.approx(37, rel=1e-4)


def test_a_tolerance_of_one_is_the_hessian_and_constraints_scatter_in_replicas():
    sets, arguments = tension_example("case5")
    plain = LeastSquares(LikelihoodMixture(**arguments, n_components=1, constraints={"a4": (2.4, 0.03)}).fit(sets))
    np.testing.assert_allclose(plain.tolerance(1).covariance, plain.hessian().covariance, rtol=0.03)
    np.testing.assert_allclose(plain.replicas(3000).covariance, plain.hessian().covariance, rtol=0.1)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_the_inflation_is_where_the_criterion_turns(criterion):
    ((masses,), _) = tension_example("w_mass")
    factor = LeastSquares(LikelihoodMixture(n_components=criterion).fit(masses)).inflation(criterion)
    inflated = (Measurements(None, masses.y, each * factor * masses.error) for each in (0.99, 1.01))
    assert [LikelihoodMixture(n_components=criterion).fit(each).n_components for each in inflated] == [2, 1]
