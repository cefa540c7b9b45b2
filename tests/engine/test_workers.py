import os
import time

import pytest
from examples import SMALLEST, blobs
from joblib import Parallel, delayed

import uqgof
from uqgof import GaussianMixture, GoodnessOfFit
from uqgof.engine.calibrations import Experiment
from uqgof.engine.workers import Workers


@pytest.mark.parametrize("calibration", ["bootstrap", "gaussian"])
def test_the_result_does_not_depend_on_the_workers(calibration):
    model = GaussianMixture(3, n_starts=2, tol=1e-4).fit(blobs(1000, 0))
    one, two = (
        uqgof.goodness_of_fit(
            model, model.sample(500, seed=3), calibration=calibration, max_toys=30, n_jobs=n, **SMALLEST
        )
        for n in (1, 2)
    )
    assert one.to_dict() == two.to_dict()


def test_a_job_starts_at_home_and_goes_on_with_workers():
    places = dict(Workers(2, seconds_alone=0.2).as_completed(lambda wait: time.sleep(wait) or os.getpid(), [0.2, 0]))
    assert places[0.2] == os.getpid() != places[0]


def test_workers_do_not_start_workers(toy_model):
    experiment = Experiment(toy_model, GoodnessOfFit(toy_model).settings, (100,), 0)
    assert experiment.workers(2).count == 2
    assert [each.count for each in Parallel(2)(delayed(experiment.workers)(n) for n in (-1, 2))] == [1, 1]
