import numpy as np
import pytest
from examples import normal
from scipy import stats

from uqgof import compare_samples


@pytest.mark.parametrize(("in_train", "in_data"), [(40, 75), (20, 70), (3, 50)])
def test_the_far_tail_of_a_flag_is_the_hypergeometric_one(in_train, in_data):
    train, data = (np.arange(200) < each for each in (in_train, in_data))
    exact = stats.norm.isf(2 * stats.hypergeom.sf(in_data - 1, 400, in_train + in_data, 200))
    comparison = compare_samples(train, data, min_pvalue=1e-16)
    assert not comparison.is_upper_limit
    assert comparison.significance == pytest.approx(exact, abs=3 * comparison.significance_error)
    assert comparison.significance_error < 0.1


@pytest.mark.parametrize("weights", [None, np.exp(0.5 * normal(100, 2))])
def test_the_computed_pvalue_is_the_counted_one(weights):
    arguments = {"train": normal(100, 0), "data": normal(100, 1) + 0.65, "train_weight": weights}
    computed, counted = (
        compare_samples(**arguments),
        compare_samples(**arguments, n_permutations=60_000, min_pvalue=0.5),
    )
    assert 2.7 < counted.significance < 3.8
    error = np.hypot(computed.significance_error, counted.significance_error)
    assert computed.significance == pytest.approx(counted.significance, abs=3 * error)


def test_the_seed_changes_the_significance_by_its_error_and_the_statistic_not_at_all():
    found = [compare_samples(normal(100, 0), normal(100, 1) + 0.8, seed=seed) for seed in range(8)]
    assert len({each.statistic for each in found}) == 1
    assert 0 < np.std([each.significance for each in found]) < 2 * found[0].significance_error < 0.2


def test_beyond_the_least_pvalue_there_is_a_limit():
    comparison = compare_samples(normal(100, 0), normal(100, 1) + 3, min_pvalue=1e-6)
    assert comparison.is_upper_limit
    assert 1e-7 < comparison.pvalue <= 1e-6
    assert "or less" in str(comparison)


def test_a_few_events_cannot_give_less_than_their_orderings_allow():
    assert compare_samples([1, 2, 3, 4, 5, 6], [11, 12, 13, 14, 15, 16]).pvalue > 0.3 / 924
