"""What the samples tell of the model beside the verdict: its bias, and for a generator its worth."""

import math

from uqgof.data.sample import Sample
from uqgof.engine.bias import Bias
from uqgof.engine.model_test import ModelTest
from uqgof.engine.options import Options
from uqgof.engine.result import Result
from uqgof.models.generated.model import LEAST_TOYS, WORTH_TOYS, GeneratedSample
from uqgof.models.generated.worth import Worth
from uqgof.null_model import NullModel

WORTH_A_DIAGNOSIS = 0.05


def training_bias(test: ModelTest, train: Sample | None, result: Result) -> Bias | None:
    """None where the training sample cannot tell."""
    if train is None or len(train) != test.model.training_sample.size:
        return None
    if train.given and result.pvalue > WORTH_A_DIAGNOSIS:  # it would take a second prediction, at its own given values
        return None
    bias = test.training_bias(train, result)
    can_hide = test.model.follows_its_sample or result.allowance == "ceiling" or train.given
    return None if bias.horizon == math.inf and can_hide else bias


def worth_of(model: NullModel, data: Sample, alpha: float, options: Options) -> Worth | None:
    if not isinstance(model, GeneratedSample) or data.weight_variance:
        return None
    shared = ("calibration", "kernels", "reference_size", "checkpoint", "seed", "n_jobs")
    n_toys = min(max(options.n_toys or WORTH_TOYS, LEAST_TOYS), WORTH_TOYS)
    return model.worth(data.values, alpha, n_toys=n_toys, **{name: getattr(options, name) for name in shared})
