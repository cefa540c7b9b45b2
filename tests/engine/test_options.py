import pytest

import uqgof
from uqgof import InputError, Kernels
from uqgof.datasets import toy2d


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration": "boot"}, "one of bootstrap"),
        ({"kernels": 100}, "uqgof.Kernels"),
        ({"n_toys": 0}, "n_toys"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"seed": -1}, "seed"),
        ({"lambda_max": 1e-12}, "keep only 0"),
        ({"kernels": Kernels(width=400)}, "see nothing"),
        ({"kernels": Kernels(width=[1, 2, 3])}, "one for each of 2"),
    ],
)
def test_bad_options_are_named(toy_model, options, message):
    with pytest.raises(InputError, match=message):
        uqgof.goodness_of_fit(toy_model, toy2d(100, 2), **options)


def test_an_unknown_option_is_named(toy_model):
    with pytest.raises(TypeError, match="calibraton"):
        uqgof.goodness_of_fit(toy_model, toy2d(100, 2), calibraton="point")


@pytest.mark.parametrize("options", [{"n": 0}, {"n": 10**6}, {"width": -1}, {"width": "wide"}, {"ridge": 0}])
def test_bad_kernels_are_refused(options):
    with pytest.raises(InputError):
        Kernels(**options)
