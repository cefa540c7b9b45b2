import numpy as np
import pytest
from examples import SMALL, normal

import uqgof
from uqgof import GaussianMixture, GoodnessOfFit, InputError, Systematic

pytestmark = pytest.mark.usefixtures("coarse")


@pytest.fixture(scope="module")
def train():
    return normal(4000, 0)


@pytest.fixture(scope="module")
def model(train):
    return GaussianMixture(1).fit(train)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_weight": np.where(normal(1000, 0) > 1.5, -1, 1)}, "density negative near"),
        ({"train_weight": np.ones(3)}, "train_weight must hold one value"),
        ({"data_weight": np.arange(500), "calibration": "asymptotic"}, "calibration with toys"),
        ({"data_weight": 10.0 ** np.arange(-499, 1)}, "worth only"),
        ({"expected": (100, -1)}, "error of the expected"),
        ({"systematics": [Systematic(scale=0.1)]}, "map names"),
        ({"systematics": {"a": Systematic(up_weight=[1, 2])}}, "'a': up_weight must hold one value"),
        ({"systematics": {"a": Systematic(transform=lambda x, nu: x * np.nan)}}, "'a': .*nan"),
    ],
)
def test_what_cannot_be_used_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        uqgof.validate(normal(1000, 0), normal(500, 1), GaussianMixture(1), **SMALL, **options)


def test_other_refusals(train, model):
    window = np.random.default_rng(0).uniform(9, 9.7, (2, 2000))
    with pytest.raises(InputError, match="hard edge"):
        uqgof.validate(*window, systematics={"scale": Systematic(scale=0.01)})
    with pytest.raises(InputError, match="other weights"):
        uqgof.validate(train, normal(500, 1), model, train_weight=np.exp(train))
    with pytest.raises(InputError, match="must sum to the yield"):
        GoodnessOfFit(model, systematics={"a": Systematic(up=train, up_weight=np.ones(4000))}, expected=1000)
    with pytest.raises(InputError, match="has down, scale"):
        Systematic(down=train, scale=0.1)
    with pytest.raises(TypeError, match="expected"):
        uqgof.closure(normal, expected=100)
