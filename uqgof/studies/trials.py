"""Repeating the whole analysis on new events: many fits, each tested at several sizes and shares of signal."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.density import DensityModel
from uqgof.engine import chi2
from uqgof.engine.calibrations import CALIBRATIONS, COMPUTED, Experiment, run_toy, statistics_at_fit
from uqgof.engine.computed.allowance import Allowance, RefitToy
from uqgof.engine.computed.statistic import ComputedStatistic
from uqgof.engine.nuisances import Nuisances
from uqgof.engine.options import Options
from uqgof.engine.toys import refuse_mostly_failed, repeat
from uqgof.engine.workers import Progress, Workers
from uqgof.errors import InputError, first_line
from uqgof.numerics.devices import one_thread
from uqgof.numerics.seeds import derive_seed
from uqgof.storage.checkpoint import Checkpoint, Record
from uqgof.storage.digests import digest
from uqgof.studies.sources import Source
from uqgof.two_sample.compare import compare_samples

PROBE_EVENTS = 1000
REHEARSALS = 3
PERMUTATION, VERDICT = "permutation", "verdict"  # rows of a study beside those of its calibrations


class Point(NamedTuple):
    n_test: int
    share: float = 0.0  # of signal among those events

    @property
    def n_signal(self) -> int:
        return round(self.share * self.n_test)


def toy_errors(record: Record) -> list[str]:
    return [error for result in record["results"].values() for error in result.get("errors", ())]


@dataclass(frozen=True)
class Trials:
    model: DensityModel  # unfitted
    background: Source
    signal: Source | None
    n_train: int
    points: tuple[Point, ...]
    n_datasets: int  # for each fit and point
    n_toys: dict[str, int]  # for each fit, by calibration
    options: Options
    n_permutations: int = 0  # of the sample comparison; 0 leaves it out

    def __post_init__(self) -> None:
        n_test, n_signal = max(p.n_test for p in self.points), max(p.n_signal for p in self.points)
        if self.background.size < self.n_train + n_test:
            raise InputError(
                f"a pool of {self.background.size:,} events is too small for {self.n_train:,} training events and "
                f"{n_test:,} other ones to test; lower n_train or n_test"
            )
        if self.signal and self.signal.size < n_signal:
            raise InputError(f"the largest share needs {n_signal:,} signal events, but there are {self.signal.size:,}")
        if empty := [point for point in self.points if point.share and not point.n_signal]:
            raise InputError(f"a share of {empty[0].share:g} of {empty[0].n_test:,} events is less than one event")

    @property
    def counted(self) -> list[str]:
        """The calibrations whose p-values are counted among toys."""
        return [name for name in self.n_toys if CALIBRATIONS[name].toy]

    def tuned(self) -> Self:
        """With the model's own choices, such as K, made once: on one training sample, for the largest data set."""
        train, _ = self.background.split(self.n_train, derive_seed(self.options.seed, "tuning"))
        with one_thread():
            return replace(self, model=self.model.tuned_for(train, max(point.n_test for point in self.points)))

    def run(self, n_fits: int, progress: Progress) -> list[Record]:
        """The record of each fit, in order."""
        progress(0, n_fits)
        checkpoint = Checkpoint(
            self.options.checkpoint, {"study": self._digest()}, self.model, self.background, self.signal
        )
        done = {each["number"]: each for each in checkpoint.recover() if not toy_errors(each)}
        workers = Workers(1) if done.keys() >= set(range(n_fits)) else self._rehearse()
        records = [*repeat(self.attempt, range(n_fits), workers, progress, done, lambda _, new: checkpoint.add(new))]
        refuse_mostly_failed([record["error"] for record in records if record["error"]], n_fits, "fits")
        fits = [record["results"] for record in records if not record["error"]]
        for name, count in self.n_toys.items():
            errors = [error for fit in fits for error in fit[name].get("errors", ())]
            refuse_mostly_failed(errors, count * len(fits), f"{name} pseudo-experiments")
        return records

    def attempt(self, number: int) -> Record:
        try:
            return {"number": number, "error": None, **self._trial(self.seed_of(number))}
        except Exception as error:  # as for a toy: one bad fit must not end a long run
            return {"number": number, "error": first_line(error)}

    def seed_of(self, number: int) -> int:
        return derive_seed(self.options.seed, "trial", number)

    def _rehearse(self) -> Workers:
        """Start a trial here, so that a mistake shows at once, and the size of the model is known."""
        errors = []
        for seed in map(self.seed_of, range(REHEARSALS)):
            try:
                with one_thread():
                    model, _, rest = self.fit(seed)
            except Exception as error:
                errors.append(str(error) if isinstance(error, InputError) else first_line(error))
                continue
            self._data(model, rest, self.points[-1], seed)
            largest = max(self._experiments(model, seed), key=lambda each: each.settings.profiled)
            return largest.workers(self.options.n_jobs)
        raise InputError(f"the first {REHEARSALS} fits failed: {errors[0]}")

    def fit(self, seed: int) -> tuple[DensityModel, Sample, Source]:
        """The model of one trial, its training events, and the source of the others."""
        train, rest = self.background.split(self.n_train, derive_seed(seed, "train"))
        model = copy.deepcopy(self.model)
        model.seed = derive_seed(seed, "model", self.model.seed)
        return model.fit(train), train, rest

    def _data(self, model: DensityModel, rest: Source, point: Point, seed: int) -> Tensor:
        """All shares of one size replace events of the same background, which smooths a power curve."""
        events = model.events_to_test(rest.draw(point.n_test, derive_seed(seed, "background", point.n_test)))
        if self.signal and point.n_signal:
            signal = model.training_sample.align(self.signal.draw(point.n_signal, derive_seed(seed, "signal")))
            events = torch.cat([events[point.n_signal :], signal.to(events)])
        return events

    def _experiments(self, model: DensityModel, seed: int) -> dict[Experiment, list[str]]:
        """The calibrations, grouped by the statistic that they share."""
        sizes = tuple(sorted({point.n_test for point in self.points}))
        kinds: dict[tuple[bool, ...], Experiment] = {}
        groups: dict[Experiment, list[str]] = {}
        for calibration in self.n_toys:
            settings = self._options_for(model, calibration).settings(model, Nuisances())
            kind = settings.profiled, settings.linear_only, settings.scan, settings.computed
            shared = kinds.setdefault(kind, Experiment(model, settings, sizes, seed))
            groups.setdefault(shared, []).append(calibration)
        return groups

    def _options_for(self, model: DensityModel, calibration: str) -> Options:
        options = replace(self.options, calibration=calibration)
        return options.with_default_scan(model) if self.n_permutations else options

    def _trial(self, seed: int) -> Record:
        """For each calibration and point: t of each data set, with the toys' t or else the p-values."""
        model, train, rest = self.fit(seed)
        results = {PERMUTATION: self._compare(model, train, rest, seed)} if self.n_permutations else {}
        unconverged = 0
        for experiment, calibrations in self._experiments(model, seed).items():
            if experiment.settings.computed:
                results[COMPUTED] = self._compute(experiment, rest)
                continue
            statistics = statistics_at_fit(experiment)
            found = [
                [statistics[p.n_test]([Sample(x)]) for x in self._datasets(model, rest, p, seed)] for p in self.points
            ]
            observed = [[each.t for each in evaluations] for evaluations in found]
            unconverged += sum(not each.converged for evaluations in found for each in evaluations)
            for calibration in calibrations:
                results[calibration] = {"observed": observed, **self._calibrate(experiment, calibration, observed)}
        unconverged += sum(each.pop("unconverged", 0) for each in results.values())
        return {"converged": bool(model.converged), "n_unconverged": unconverged, "results": results}

    def _datasets(self, model: DensityModel, rest: Source, point: Point, seed: int) -> Iterator[Tensor]:
        """No more than the pool has room for: they would only repeat one another."""
        count = int(min(self.n_datasets, rest.size / point.n_test))
        return (self._data(model, rest, point, derive_seed(seed, "data", number)) for number in range(count))

    def _compare(self, model: DensityModel, train: Sample, rest: Source, seed: int) -> Record:
        compare = partial(
            compare_samples, train, n_permutations=self.n_permutations, min_pvalue=0.5, seed=seed, device=model.device
        )
        found = [[*map(compare, self._datasets(model, rest, point, seed))] for point in self.points]
        return {
            "observed": [[each.statistic for each in row] for row in found],
            "pvalues": [[each.pvalue for each in row] for row in found],
        }

    def _compute(self, experiment: Experiment, rest: Source) -> Record:
        """The same refits serve all sizes."""
        model, seed = cast(DensityModel, experiment.model), experiment.seed
        statistic = ComputedStatistic(model, experiment.settings, max(experiment.sizes), seed)
        make = RefitToy.of(statistic.prediction)
        toys = [run_toy(make, experiment, number)[0] for number in range(self.n_toys[COMPUTED])]
        found = [
            [statistic(Sample(x), Allowance.of(toys)) for x in self._datasets(model, rest, point, seed)]
            for point in self.points
        ]
        return {
            "observed": [[each.evaluation.t for each in row] for row in found],
            "pvalues": [[each.tail.pvalue for each in row] for row in found],
            "errors": [toy.error for toy in toys if toy.error],
            "unconverged": sum(not (toy.converged or toy.error) for toy in toys),
        }

    def _calibrate(self, experiment: Experiment, calibration: str, observed: list[list[float]]) -> Record:
        if (make := CALIBRATIONS[calibration].toy) is None:
            weights = {n: each.chi2_weights(n) for n, each in statistics_at_fit(experiment).items()}
            logs = [
                [chi2.log_tail(weights[p.n_test], t) for t in ts] for p, ts in zip(self.points, observed, strict=True)
            ]
            return {"pvalues": [[*map(chi2.pvalue_from, each)] for each in logs]}
        toys = [run_toy(make, experiment, number) for number in range(self.n_toys[calibration])]
        columns = [experiment.sizes.index(point.n_test) for point in self.points]
        errors = [each[0].error for each in toys if each[0].error]
        unconverged = sum(not (toy.converged or toy.error) for each in toys for toy in each)
        statistics = [[each[column].t for each in toys] for column in columns]
        return {"toys": statistics, "errors": errors, "unconverged": unconverged}

    def _digest(self) -> str:
        """Changes with anything on which a record depends. The sources are known by what they give."""
        sources = (source for source in (self.background, self.signal) if source)
        probes = [each.draw(PROBE_EVENTS if each.size == math.inf else int(each.size), 0).values for each in sources]
        options, kernels = self.options, [np.asarray(value).tolist() for value in vars(self.options.kernels).values()]
        test = (kernels, options.lambda_max, options.reference_size, options.seed, options.scan, self.n_permutations)
        sizes = (self.n_train, self.points, self.n_datasets, self.n_toys)
        return digest(self.model.digest(), self.model.seed, probes, test, sizes)
