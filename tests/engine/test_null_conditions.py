"""A saved null distribution serves its test again where the last digits differ, as they do on another machine."""

from dataclasses import replace

import numpy as np
import pytest
from examples import Gauss, normal

import uqgof
from uqgof import InputError, Systematic
from uqgof.storage.digests import digest

QUICK = {"calibration": "gaussian", "kernels": uqgof.Kernels(5), "reference_size": 1000, "n_toys": 2, "n_jobs": 1}


@pytest.fixture
def tested(coarse):
    model, data, varied = Gauss().fit(normal(300, 0)), normal(100, 1), np.asarray(normal(500, 2))
    weights = np.linspace(1, 2, 100)

    def tested(shift=0.3, slope=1.0, expected=150.0, null=None):
        systematics = {"s": Systematic(up=varied + shift, down=varied - shift)}
        test = uqgof.GoodnessOfFit(model, systematics=systematics, expected=expected, null=null, **QUICK)
        return test, test(data, data_weight=weights**slope).null

    return tested


def test_rounding_is_no_other_condition_but_a_change_is(tested, tmp_path):
    tested()[1].save(tmp_path / "null")
    null, nudge = uqgof.NullDistribution.load(tmp_path / "null"), 1 + 1e-14
    assert tested(0.3 * nudge, nudge, 150 * nudge, null)[1].toys == null.toys
    for change, name in (({"shift": 0.303}, "nuisances"), ({"slope": 1.01}, "data_weight")):
        with pytest.raises(InputError, match=name):
            tested(**change, null=null)


def test_the_digest_that_version_0_3_wrote_is_still_known(tested):
    test, null = tested()
    nuisances = test.settings.nuisances
    written = digest({"s": nuisances.responses["s"].amplitudes}, nuisances.rate)
    old = replace(null, conditions=null.conditions | {"nuisances": written})
    assert tested(null=old)[1].toys == null.toys
    with pytest.raises(InputError, match="nuisances"):
        tested(shift=0.4, null=old)
