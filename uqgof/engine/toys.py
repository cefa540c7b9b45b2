"""The one loop over pseudo-experiments, and the toys of one test: made on demand, and recorded as they finish."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count, islice, takewhile

from uqgof.engine.calibrations import Experiment, MakeToy, Toy, run_toy
from uqgof.engine.null_distribution import NullDistribution, ToyKey, as_record, from_record, header
from uqgof.engine.options import Options
from uqgof.engine.tails import ENOUGH_EXCEEDANCES, reaches
from uqgof.engine.workers import Key, Progress, T, Workers
from uqgof.errors import InputError
from uqgof.storage.checkpoint import Checkpoint


def repeat(
    work: Callable[[Key], T],
    keys: Sequence[Key],
    workers: Workers,
    progress: Progress,
    known: Mapping[Key, T] | None = None,
    record: Callable[[Key, T], None] = lambda key, result: None,
    exceedances: Callable[[T], int] = lambda result: 0,
) -> Iterator[T]:
    """The result of `work` for each key, in their order, however the workers share them out.

    Args:
        known: Results that need not be made again.
        record: Is given each new result as it arrives.
        exceedances: How many toys of a result reach the observed statistic. Enough of them end the loop.
    """
    waiting, n_exceeding = dict(known or {}), 0

    def wanted(_: object) -> bool:
        return n_exceeding < ENOUGH_EXCEEDANCES

    arrivals = workers.as_completed(work, takewhile(wanted, [key for key in keys if key not in waiting]))
    progress(0, len(keys))
    for n_done, key in enumerate(takewhile(wanted, keys), 1):
        while key not in waiting:
            arrived, waiting[arrived] = next(arrivals)
            record(arrived, waiting[arrived])
        n_exceeding += exceedances(waiting[key])
        progress(n_done, len(keys))
        yield waiting.pop(key)
    for arrival in arrivals:  # under way at the stop
        record(*arrival)


def refuse_mostly_failed(errors: Sequence[str], n: int, things: str) -> None:
    if 2 * len(errors) > n:
        raise InputError(f"{len(errors)} of {n} {things} failed, the first with {errors[0]}")


class ToyStream:
    """The toys that were `given`, then those of the experiment's seed by number. All are kept for the next data set."""

    def __init__(self, make: MakeToy, experiment: Experiment, given: NullDistribution, options: Options) -> None:
        self._work, self._workers = partial(_only_toy, make, experiment), experiment.workers(options.n_jobs)
        self._conditions = given.conditions
        self._checkpoint = Checkpoint(options.checkpoint, header(given.conditions), experiment.model)
        self._known = dict(map(from_record, self._checkpoint.recover())) | given.toys
        new = (key for number in count() if (key := ToyKey(experiment.seed, number)) not in given.toys)
        self.keys = [*sorted(given.toys), *islice(new, options.most_toys - len(given))]

    def take(self, keys: Sequence[ToyKey], progress: Progress, stop_above: float | None = None) -> NullDistribution:
        """These toys. With `stop_above`, only the first of them, until enough have reached it."""

        def exceedances(toy: Toy) -> int:
            return stop_above is not None and reaches(toy.t, stop_above)

        toys = [*repeat(self._work, keys, self._workers, progress, self._known, self._record, exceedances)]
        null = NullDistribution(self._conditions, dict(zip(keys, toys, strict=False)))
        refuse_mostly_failed(null.errors, len(null), "pseudo-experiments")
        return null

    def _record(self, key: ToyKey, toy: Toy) -> None:
        self._known[key] = toy
        self._checkpoint.add(as_record(key, toy))


def _only_toy(make: MakeToy, experiment: Experiment, key: ToyKey) -> Toy:
    return run_toy(make, experiment, key.number)[0]
