"""The composite test and the sample comparison together: a verdict, its cause and its place."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqgof.data.weights import Sample
from uqgof.engine.bias import Bias
from uqgof.engine.goodness_of_fit import GoodnessOfFit
from uqgof.engine.options import Options
from uqgof.engine.result import Result
from uqgof.engine.settings import Settings
from uqgof.engine.tails import Evidence, evidence
from uqgof.engine.workers import Progress
from uqgof.null_model import NullModel
from uqgof.two_sample.permutation import SampleComparison, compare, permutations_for
from uqgof.validation import localization
from uqgof.validation.embedded import Embedded

Verdict = Literal["compatible", "model_rejected", "data_differ", "inconclusive"]

TOYS_AT_THE_LEVEL = 2  # enough toys that this many are expected beyond the threshold
TOYS_ONCE_DECIDED = 39  # after the sample comparison has settled the verdict
MOST_TOYS = 999  # a smaller level is reached by the fitted tail
HORIZON_PRECISION = 3  # the factor to which the trust horizon is known


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    model: NullModel
    result: Result  # of the composite test
    alpha: float
    samples: SampleComparison | None  # None without the training events, as is `bias`
    bias: Bias | None
    findings: dict[str, tuple[Any, str]]  # the model's own
    train: Sample | None
    data: Sample
    settings: Settings
    tested: NDArray[np.bool_]  # which of the given rows are in `data`
    held_out: bool = False  # those rows are the training sample's
    embedded: Embedded | None = None  # with an embedding, in which `model`, `train`, `data` and `regions` then lie

    @classmethod
    def of(
        cls, model: NullModel, train: Sample | None, data: Sample, alpha: float, options: Options, progress: Progress
    ) -> Self:
        """Both samples are in the model's columns and on its device."""
        test = GoodnessOfFit(model, **vars(options.scanning(model)))
        level, samples, bias = alpha if train is None else alpha / 2, None, None
        if train is not None:
            samples = compare(train, data, test.settings.nuisances, permutations_for(level), options.seed)
            if train.law is None and len(train.events) == model.training_sample.size:
                bias = test.bias(train.events)
        if bias and bias.horizon == math.inf and not model.has_trust_horizon:
            bias = None  # a bias that shows is real, but here its absence says nothing
        needed = min(math.ceil(TOYS_AT_THE_LEVEL / level) - 1, MOST_TOYS)
        usual = TOYS_ONCE_DECIDED if samples and samples.evidence.pvalue <= level else max(needed, TOYS_ONCE_DECIDED)
        test.options.max_toys = options.max_toys or usual  # known only now: the sample test needed `test.settings`
        result, findings = test.on(data, progress), {}
        if not (data.law or test.settings.nuisances):
            shared = ("calibration", "kernels", "n_toys", "reference_size", "seed", "n_jobs", "checkpoint")
            findings = model.findings(data.events, alpha, **{name: getattr(options, name) for name in shared})
        return cls(
            model, result, alpha, samples, bias, findings, train, data, test.settings, np.ones(len(data.events), bool)
        )

    @cached_property
    def evidence(self) -> Evidence:
        """Of the composite test."""
        result = self.result
        if result.is_upper_limit:
            return evidence(result.statistic, result.null_distribution, result.pvalue)
        return Evidence(result.pvalue, result.significance, False)

    @property
    def sample_evidence(self) -> Evidence | None:
        return self.samples.evidence if self.samples else None

    @property
    def pvalue(self) -> float:
        return self.evidence.pvalue

    @property
    def significance(self) -> float:
        return self.evidence.significance

    @property
    def is_extrapolated(self) -> bool:
        """No toy reached the statistic, and `pvalue` and `significance` come from a tail fitted to the toys."""
        return self.evidence.is_extrapolated

    @property
    def sample_pvalue(self) -> float | None:
        return self.sample_evidence and self.sample_evidence.pvalue

    @property
    def trust_horizon(self) -> float | None:
        """The N_test from which the model's bias gets noticed. Infinite if none is seen; None if unknown."""
        return self.bias and self.bias.horizon

    @property
    def level(self) -> float:
        """At which each test rejects, so that together they keep to alpha."""
        return self.alpha / 2 if self.samples else self.alpha

    @property
    def verdict(self) -> Verdict:
        if self.sample_pvalue and self.sample_pvalue <= self.level:
            return "data_differ"
        if self.pvalue <= self.level:
            return "model_rejected"
        return "compatible" if self.model_test_is_resolved and self.sample_test_is_resolved else "inconclusive"

    @property
    def model_test_is_resolved(self) -> bool:
        """Whether toys that did not fail have reached the statistic often enough to put its p-value above the level."""
        reached = np.mean(self.result.null_distribution >= self.result.statistic)
        return not (self.result.is_upper_limit or (self.result.n_failed_toys and reached < self.level))

    @property
    def sample_test_is_resolved(self) -> bool:
        return self.samples is None or self.samples.pvalue > 1 / (len(self.samples.null_distribution) + 1)

    @property
    def blames_model(self) -> bool:
        """The model is rejected, and its training sample shows a bias large enough to be the cause."""
        horizon = self.trust_horizon or math.inf
        is_large_enough = horizon <= HORIZON_PRECISION * self.result.n_effective_test
        return self.verdict == "model_rejected" and self.sample_test_is_resolved and is_large_enough

    @cached_property
    def regions(self) -> list[localization.Region]:
        """Against the training sample if the data differ from it, and else against the model."""
        differ = self.verdict == "data_differ"
        return localization.regions(self.model, self.train, self.data, self.result, self.settings.nuisances, differ)

    @cached_property
    def features_in_regions(self) -> list[pd.DataFrame]:
        """For each region, the data in it, before any embedding. The index gives their places among the given rows."""
        events = pd.DataFrame(self.data.events.cpu().numpy(), columns=list(self.model.training_sample.names))
        features = (self.embedded.features if self.embedded else events).set_axis(np.flatnonzero(self.tested))
        cuts = ([events[name].between(*sides) for name, sides in each.bounds.items()] for each in self.regions)
        return [features[np.all([np.ones(len(events), bool), *each], axis=0)] for each in cuts]

    @cached_property
    def anomaly_scores(self) -> NDArray[np.float64]:
        """The fitted log-ratio of the data's density to the model's, for each given row. NaN if it was not tested."""
        scores = np.full(len(self.tested), np.nan)
        scores[self.tested] = localization.anomaly_scores(self.model, self.data, self.settings, self.result.seed)
        return scores

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for strict JSON."""
        sample = self.sample_evidence._asdict() if self.sample_evidence else dict.fromkeys(Evidence._fields)
        return {
            "verdict": self.verdict,
            "blames_model": self.blames_model,
            "alpha": self.alpha,
            **self.result.to_dict(),
            **self.evidence._asdict(),
            "counted_pvalue": self.result.pvalue,
            **{f"sample_{name}": value for name, value in sample.items()},
            "sample_is_exact": self.samples and self.samples.is_exact,
            "n_permutations": len(self.samples.null_distribution) if self.samples else 0,
            "trust_horizon": None if self.trust_horizon == math.inf else self.trust_horizon,
            "bias_pvalue": self.bias and self.bias.pvalue,
            "data_were_held_out": self.held_out,
            "regions": [*map(asdict, self.regions)],
            **{name: value for name, (value, _) in self.findings.items()},
            "model": self.model.describe(),
            **({"embedding": self.embedded.describe()} if self.embedded else {}),
        }
