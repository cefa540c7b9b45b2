import math

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from uqgof.engine.chi2 import log_tail


@pytest.mark.parametrize("dof", [1, 2, 7, 100, 2000])
@pytest.mark.parametrize("p", [1 - 1e-6, 0.9, 0.5, 0.3, 1e-3, 1e-12, 1e-100])
def test_equal_weights_give_the_chi2_law(dof, p):
    t = 0.3 * stats.chi2.isf(p, dof)
    assert math.exp(log_tail(np.full(dof, 0.3), t)) == pytest.approx(p, rel=1e-6, abs=0)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sets(st.integers(0, 80), min_size=1, max_size=25), st.floats(0.01, 100))
def test_paired_weights_give_a_sum_of_exponentials(decibels, t):
    weights = [10 ** (-each / 10) for each in decibels]
    with mpmath.workdps(200):
        exact = [mpmath.mpf(w) for w in weights]
        tail = sum(mpmath.exp(-t / (2 * w)) * mpmath.fprod(w / (w - v) for v in exact if v != w) for w in exact)
        expected = float(mpmath.log(tail))
    assert log_tail(np.repeat(weights, 2), t) == pytest.approx(expected, abs=1e-6, rel=1e-9)


def test_nothing_exceeded_has_probability_one():
    assert log_tail(np.ones(3), 0.0) == 0
