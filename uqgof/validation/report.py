"""`Report`: a verdict with all that led to it, as values, as text and as a folder of files."""

import math
import warnings
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from uqgof.data.formats.binary import write_npy
from uqgof.data.inputs import Inputs
from uqgof.data.sample import Sample
from uqgof.data.training import frame_of
from uqgof.engine.bias import Bias
from uqgof.engine.result import Result
from uqgof.engine.settings import Settings
from uqgof.engine.tails import Evidence
from uqgof.errors import InputError
from uqgof.models.generated.worth import Worth
from uqgof.null_model import NullModel
from uqgof.report import terminal
from uqgof.report.folder import MODEL_FILE, NULL_FILE, PAGE_FILE, PLOTS_FILE, write_table
from uqgof.report.inputs import input_rows
from uqgof.report.saving import JobResult
from uqgof.two_sample.comparison import SampleComparison
from uqgof.validation import localization, summary
from uqgof.validation.embedded import Embedded
from uqgof.validation.verdict import Verdict

SCORE_FILE = "anomaly_scores.npy"
REGIONS_FILE = "region_events.csv"
EMBEDDING_FILE = "embedding.safetensors"
HORIZON_PRECISION = 3  # the factor to which the trust horizon is known


def report_files(with_embedding: bool) -> tuple[str, ...]:
    return (
        MODEL_FILE,
        NULL_FILE,
        PAGE_FILE,
        SCORE_FILE,
        REGIONS_FILE,
        PLOTS_FILE,
        *([EMBEDDING_FILE] if with_embedding else []),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Report(JobResult):
    """What `validate` found. Print it, show it in a notebook, or save it."""

    verdict: Verdict
    alpha: float
    level: float  # at which each test rejects, so that together they keep to alpha
    model: NullModel
    result: Result  # of the model test
    samples: SampleComparison | None  # of the sample test; None without the training events, as is `bias`
    bias: Bias | None
    worth: Worth | None  # of a generator, in real events
    settings: Settings
    train: Sample | None
    data: Sample
    tested: NDArray[np.bool_]  # which of the given rows are in `data`
    held_out: bool  # those rows are the training sample's
    embedded: Embedded | None  # with an embedding, in which `model`, `train`, `data` and `regions` then lie
    inputs: Inputs = field(default_factory=Inputs)  # the processes, the files and the cut flow

    @property
    def meaning(self) -> str:
        """What the verdict means, and what to do next."""
        return summary.meaning(self)

    @property
    def evidence(self) -> Evidence:
        """Of the model test."""
        return self.result.evidence

    @property
    def pvalue(self) -> float:
        return self.evidence.pvalue

    @property
    def significance(self) -> float:
        return self.evidence.significance

    @property
    def significance_error(self) -> float:
        return self.result.significance_error

    @property
    def is_extrapolated(self) -> bool:
        """Always False: a p-value is counted or computed, and never guessed."""
        return self.evidence.is_extrapolated

    @property
    def sample_evidence(self) -> Evidence | None:
        return self.samples.evidence if self.samples else None

    @property
    def sample_pvalue(self) -> float | None:
        return self.samples.pvalue if self.samples else None

    @property
    def sample_significance(self) -> float | None:
        return self.samples.significance if self.samples else None

    @property
    def ranking(self) -> pd.DataFrame | None:
        """The columns and pairs of columns in which the data differ from the training sample, worst first."""
        return self.samples.ranking if self.samples else None

    @property
    def trust_horizon(self) -> float | None:
        """The N_test from which the model's bias gets noticed. Infinite if none is seen; None if unknown."""
        return self.bias.horizon if self.bias else None

    @property
    def blames_model(self) -> bool:
        """The model is rejected, the samples agree, and the training sample shows a bias that can be the cause."""
        is_enough = (self.trust_horizon or math.inf) <= HORIZON_PRECISION * self.result.n_effective_test
        return self.verdict == "model_rejected" and is_enough and not (self.samples and self.samples.is_upper_limit)

    # Where the discrepancy lies. That takes time, so it is worked out on request.

    @cached_property
    def model_at_data(self) -> NullModel:
        """A conditional model at the data's given values; any other as it is."""
        return self.model.at_given(self.data)

    @cached_property
    def regions(self) -> list[localization.Region]:
        """Against the training sample if the data differ from it, and else against the model."""
        differ = self.verdict == "data_differ"
        return localization.regions(
            self.model_at_data, self.train, self.data, self.result, self.settings.nuisances, differ
        )

    @cached_property
    def features_in_regions(self) -> list[pd.DataFrame]:
        """For each region, the data in it, before any embedding. The index gives their places among the given rows."""
        names, values = self.model.training_sample.names, self.data.values

        def features(inside: Tensor) -> pd.DataFrame:
            rows, embedded = inside.cpu().numpy(), self.embedded
            found = embedded.features[rows] if embedded else frame_of(values[inside], names, self.data.kinds)
            return found.set_axis(np.flatnonzero(self.tested)[rows])

        return [features(each.holds(values, names)) for each in self.regions]

    @cached_property
    def region_events(self) -> pd.DataFrame:
        """The data in all regions, each with its `region` from 1, and its `file` and `row` from 0.

        Unless the data are as `read_events` gave them, there is no `file`, and `row` is the place among those given.
        """
        origin = self.inputs.origin
        places = origin.places() if origin else pd.DataFrame({"row": np.arange(len(self.tested))})
        if self.data.weight_variance:
            places.loc[self.tested, "weight"] = self.data.weights_or_ones.cpu().numpy()
        own = {name: f"{name} (column)" for name in ("region", *places)}
        tables = [
            places.iloc[each.index].assign(region=number)[[*own]].join(each.rename(columns=own))
            for number, each in enumerate(self.features_in_regions, 1)
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=[*own])

    @cached_property
    def anomaly_scores(self) -> NDArray[np.float64]:
        """The fitted log-ratio of the data's density to the model's, for each given row. NaN if it was not tested."""
        scores = np.full(len(self.tested), np.nan)
        scores[self.tested] = localization.anomaly_scores(
            self.model_at_data, self.data, self.settings, self.result.seed
        )
        return scores

    # As text and as files

    def rows(self) -> terminal.Rows:
        details = *summary.detail_rows(self), *input_rows(self.inputs)
        return [*summary.verdict_rows(self), *summary.region_rows(self), *details]

    def to_dict(self) -> dict[str, Any]:
        sample = self.sample_evidence._asdict() if self.sample_evidence else dict.fromkeys(Evidence._fields)
        return {
            "verdict": self.verdict,
            "meaning": self.meaning,
            "blames_model": self.blames_model,
            "alpha": self.alpha,
            **self.result.to_dict(),
            **self.evidence._asdict(),
            "counted_pvalue": self.result.pvalue,
            **{f"sample_{name}": value for name, value in sample.items()},
            "sample_significance_error": self.samples and self.samples.significance_error,
            "sample_is_inconclusive": self.samples and self.samples.is_inconclusive,
            "sample_notes": self.samples.notes if self.samples else [],
            "ranking": self.samples.ranking.to_dict("records") if self.samples else [],
            "sample_is_exact": self.samples and self.samples.is_exact,
            "n_permutations": len(self.samples.null_distribution) if self.samples else 0,
            "trust_horizon": None if self.trust_horizon == math.inf else self.trust_horizon,
            "bias_pvalue": self.bias and self.bias.pvalue,
            "data_were_held_out": self.held_out,
            "regions": [*map(asdict, self.regions)],
            **({"worth": self.worth._asdict()} if self.worth else {}),
            "model": self.model.describe(),
            **self.inputs.describe(),
            **({"embedding": self.embedded.describe()} if self.embedded else {}),
        }

    def _file_names(self) -> tuple[str, ...]:
        return report_files(self.embedded is not None)

    def _write(self, folder: Path, facts: dict[str, Any]) -> None:
        from uqgof.validation import page  # late: matplotlib is slow to import

        if self.result.null:
            self.result.null.save(folder / NULL_FILE)
        try:
            self.model.save(folder / MODEL_FILE)
        except InputError as error:  # it must not cost the verdict
            warnings.warn(f"the model was not saved: {error}", stacklevel=3)
        if self.embedded:
            self.embedded.embedding.save(folder / EMBEDDING_FILE)
        scores, origin = self.anomaly_scores, self.inputs.origin
        write_npy(folder / SCORE_FILE, origin.in_all_rows(scores, np.nan) if origin else scores)
        write_table(folder / REGIONS_FILE, self.region_events)
        page.write(folder / PAGE_FILE, self, facts)
