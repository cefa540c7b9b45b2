"""With one seed, a result depends on neither the units, the order of rows and columns, nor the scale of the weights."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from examples import SMALLEST
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from scipy import stats

import uqgof

few = settings(
    derandomize=True,
    max_examples=2,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def events(n, seed, shift):
    rng = np.random.default_rng(seed)
    columns = {"pt": rng.exponential(30 + 10 * shift, n), "eta": rng.normal(shift, 1, n), "n": rng.poisson(2, n)}
    return pd.DataFrame(columns | {"lepton": rng.choice(["e", "mu"], n)})


TRAIN, DATA, OTHER = events(300, 0, 0), events(250, 1, 0.5), events(200, 2, 0.6)
WEIGHTS = pd.Series(np.random.default_rng(3).uniform(0.5, 2, len(TRAIN)))  # paired by index, in any order


class Change(NamedTuple):
    unit: float = 1
    offset: float = 0
    rows: int | None = None  # a seed
    columns: tuple[str, ...] = tuple(TRAIN)
    weight: float = 1

    def __call__(self, frame):
        frame = frame.assign(pt=self.unit * frame.pt, eta=frame.eta + self.offset)[[*self.columns]]
        return frame if self.rows is None else frame.sample(frac=1, random_state=self.rows)


SCALES = st.sampled_from([1e-6, 0.3, 1000])
ORDERS = st.permutations([*TRAIN][::-1]).map(tuple)
CHANGES = st.builds(Change, SCALES, st.sampled_from([1e6, -7.0]), st.integers(0, 99), ORDERS, SCALES)


def compared(change):
    both, quick = (change(TRAIN), change(DATA)), {"n_permutations": 19, "min_pvalue": 0.5}
    plain, weighted = (uqgof.compare_samples(*both, train_weight=w, **quick) for w in (None, change.weight * WEIGHTS))
    return [plain.statistic, weighted.statistic, *plain.null_distribution, *weighted.null_distribution]


def reweighted(change):
    result = uqgof.reweight(train := change(TRAIN), change(DATA), train_weight=change.weight * WEIGHTS)
    return [*pd.Series(result.weights / change.weight, train.index).sort_index(), result.before.statistic]


def ranked(change):
    ranking = uqgof.compare_generators({"other": change(OTHER)}, change(TRAIN), change(DATA), min_pvalue=0.5)
    return [*ranking.table.loc["other", ["distance", "distance_error", "pvalue"]]]


def fitted(change):
    rounded = change(DATA.round(1)).eta
    return [uqgof.goodness_of_fit(stats.norm, rounded, fit=True, n_toys=19, n_jobs=1).statistic]


def averaged(change):
    table = change(DATA[:7])
    result = uqgof.average(table.pt, change.unit * (5 + table.n))
    return [result.value / change.unit, result.error / change.unit]


@cache
def as_given(job):
    return job(Change())


@pytest.mark.usefixtures("coarse")
@pytest.mark.parametrize("job", [compared, reweighted, ranked, fitted, averaged])
@few
@given(change=CHANGES)
def test_a_job_gives_the_same_result(job, change):
    assert job(change) == pytest.approx(as_given(job), rel=1e-3)


def test_the_model_test_gives_the_same_result(coarse):
    """A fit's random start does follow the order of its training events, so that one stays."""
    statistics = []
    for change in (Change(), Change(1000, 1e6, 0, ("eta", "pt", "n", "lepton"), 1e-6)):
        train = Change(change.unit, change.offset)(TRAIN)[["pt", "eta"]]
        model = uqgof.GaussianMixture(1).fit(train, change.weight * WEIGHTS)
        data = change(DATA).drop(columns=["n", "lepton"])
        statistics.append(uqgof.goodness_of_fit(model, data, calibration="asymptotic", **SMALLEST).statistic)
    assert statistics[1] == pytest.approx(statistics[0], rel=1e-3)
