import math

import numpy as np
import pytest
from examples import Gauss, normal, with_bump

import uqgof
from uqgof import GaussianMixture, GoodnessOfFit, InputError, Kernels

QUICK = {"n_jobs": 1, "kernels": Kernels(100), "n_toys": 12, "reference_size": 4096}


@pytest.mark.usefixtures("coarse")
def test_the_scan_does_not_take_rounding_for_a_discrepancy():
    train, data = np.random.default_rng(0).normal(20, 4, (2, 3000)).round()
    test = GoodnessOfFit(GaussianMixture(1).fit(train), calibration="gaussian", scan=True, **QUICK)
    assert not test(data).is_upper_limit
    assert test.bias(train).horizon == math.inf
    assert test(np.where(np.arange(3000) < 120, 25, data)).is_upper_limit


@pytest.mark.usefixtures("coarse")
def test_the_scan_finds_a_peak_too_narrow_for_one_width():
    model, options = (
        Gauss().fit(normal(4000, 0)),
        {"calibration": "gaussian", "n_toys": 19, "n_jobs": 1, "reference_size": 4096},
    )
    data = with_bump(normal(4000, 1)[:, None], 0.02, center=0.3, width=0.02)
    plain = uqgof.goodness_of_fit(model, data, kernels=Kernels(100, width=1.0), **options)
    scanned = uqgof.goodness_of_fit(model, data, kernels=Kernels(100), scan=True, **options)
    assert scanned.is_upper_limit
    assert not plain.is_upper_limit
    assert scanned.statistic == -2 * scanned.parts["log_pvalue_of_kernels"]
    again = uqgof.goodness_of_fit(model, data, kernels=Kernels(100), null=scanned.null, reference_size=4096)
    assert again.statistic == scanned.statistic
    with pytest.raises(InputError, match="scan needs"):
        uqgof.goodness_of_fit(model, data, calibration="asymptotic", scan=True)
