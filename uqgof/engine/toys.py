"""The pseudo-experiments of one test: made on demand, recorded as they finish, and counted in a fixed order."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import count, islice, takewhile

from uqgof.engine.calibrations import Experiment, MakeToy, Toy, run_toy
from uqgof.engine.null_distribution import NullDistribution, ToyKey, as_record, from_record, header
from uqgof.engine.options import Options
from uqgof.engine.workers import Progress
from uqgof.errors import InputError
from uqgof.storage.checkpoint import Checkpoint

ENOUGH_EXCEEDANCES = 10


def exceeds(toy: Toy, t: float) -> bool:
    """A failed toy counts as exceeding, so that failures can only raise a p-value."""
    return not toy.t < t


def refuse_mostly_failed(errors: Sequence[str], n: int, things: str) -> None:
    if 2 * len(errors) > n:
        raise InputError(f"{len(errors)} of {n} {things} failed, the first with {errors[0]}")


class ToyStream:
    """The toys that were `given`, then those of the experiment's seed by number. All are kept for the next data set."""

    def __init__(self, make: MakeToy, experiment: Experiment, given: NullDistribution, options: Options) -> None:
        self._make, self._experiment, self._given, self._n_jobs = make, experiment, given, options.n_jobs
        self._checkpoint = Checkpoint(options.checkpoint, header(given.conditions), experiment.model)
        self._known = dict(map(from_record, self._checkpoint.recover())) | given.toys

    def first(self, n: int) -> list[ToyKey]:
        own = (ToyKey(self._experiment.seed, number) for number in count())
        return [*sorted(self._given.toys), *islice((key for key in own if key not in self._given.toys), n)][:n]

    def take(self, keys: Sequence[ToyKey], progress: Progress, stop_above: float | None = None) -> NullDistribution:
        """These toys. With `stop_above`, Besag and Clifford's rule: stop as soon as enough of them exceed it."""
        enough, t = (math.inf, math.inf) if stop_above is None else (ENOUGH_EXCEEDANCES, stop_above)
        taken: dict[ToyKey, Toy] = {}
        exceedances = 0

        def wanted(_: object) -> bool:
            return exceedances < enough

        missing = takewhile(wanted, [key.number for key in keys if key not in self._known])
        work = partial(run_toy, self._make, self._experiment)
        arrivals = self._experiment.workers(self._n_jobs).as_completed(work, missing)
        progress(0, len(keys))
        for key in takewhile(wanted, keys):
            while key not in self._known:
                self._record(*next(arrivals))
            taken[key] = self._known[key]
            exceedances += exceeds(taken[key], t)
            progress(len(taken), len(keys))
        for arrival in arrivals:  # under way at the stop; they wait for the next data set
            self._record(*arrival)
        null = NullDistribution(self._given.conditions, taken)
        refuse_mostly_failed(null.errors, len(null), "pseudo-experiments")
        return null

    def _record(self, number: int, toys: list[Toy]) -> None:
        key = ToyKey(self._experiment.seed, number)
        (self._known[key],) = toys
        self._checkpoint.add(as_record(key, self._known[key]))
