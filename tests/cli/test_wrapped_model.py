import sys
from pathlib import Path

import pytest

from .commands import SMALL_TEST, result

WRAPPED = ("validate", "model=wrapped", "data=b.csv", *SMALL_TEST)
MINE = "model.trained._target_=my_trained.normal"


@pytest.fixture(autouse=True)
def _module(_folder):
    code = "from scipy import stats\ndef normal(shift=0):\n    return stats.multivariate_normal([shift, 5], [1, 4])\n"
    Path("my_trained.py").write_text(code)
    yield
    sys.modules.pop("my_trained", None)


@pytest.mark.filterwarnings("ignore:the model was not saved")
def test_the_command_wraps_what_a_function_returns(run):
    assert run(*WRAPPED, MINE, "train=a.csv", "output=right")[0] == 0
    assert (
        run(*WRAPPED, MINE, "+model.trained.shift=1", "model.n_train=1e3", "columns=[x,'[red]']", "output=off")[0] == 0
    )
    assert [result(each)["verdict"] for each in ("right", "off")] == ["compatible", "model_rejected"]
    assert (result("right")["allowance"], result("right")["n_train"]) == ("scores", 1000)


@pytest.mark.parametrize(("given", "message"), [("model.trained=a.csv", "unpickles no file"), (MINE, "model.n_train")])
def test_what_is_missing_is_named(run, given, message):
    status, _, errors = run(*WRAPPED, given)
    assert status
    assert message in errors
