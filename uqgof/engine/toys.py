"""Running pseudo-experiments over the cores, with a result that does not depend on how many there are."""

import math
import os
import time
from collections.abc import Callable, Iterator
from itertools import takewhile

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend

from uqgof.engine.calibrations import Experiment, Toy
from uqgof.numerics.devices import one_thread
from uqgof.numerics.seeds import derive_seed

MAX_TOYS = 199
ENOUGH_EXCEEDANCES = 10
WORKER_STARTUP_SECONDS = 2.0
QUICK_PARAMETERS = 200  # a model with fewer may need no workers

Progress = Callable[[int, int], None]  # toys done, and the most that may be needed


def exceeds(toy: Toy, t: float) -> bool:
    """A failed toy counts as exceeding, so that failures can only raise a p-value."""
    return not toy.t < t


class ToyStream:
    """The toys of one experiment in index order. They are made on demand and kept for the next data set."""

    def __init__(self, make: Callable[[Experiment, int], Toy], experiment: Experiment, n_jobs: int) -> None:
        self._make, self._experiment = make, experiment
        self._toys: list[Toy] = []
        self._n_jobs = n_jobs

    def take(self, t: float, n_toys: int | None, progress: Progress) -> list[Toy]:
        """The first `n_toys`. With None, Besag and Clifford's rule: stop as soon as enough of them exceed t."""
        most = n_toys or MAX_TOYS
        enough = math.inf if n_toys else ENOUGH_EXCEEDANCES
        taken: list[Toy] = []
        exceedances = 0

        def wanted() -> bool:
            return exceedances < enough

        progress(0, most)
        for toy in self._in_order(most, wanted):
            if wanted():  # else it was under way at the stop, and waits for the next data set
                taken.append(toy)
                exceedances += exceeds(toy, t)
                progress(len(taken), most)
        return taken

    def _in_order(self, most: int, wanted: Callable[[], bool]) -> Iterator[Toy]:
        yield from self._toys[:most]
        indices = takewhile(lambda _: wanted(), range(len(self._toys), most))
        if self._n_jobs < 0 and self._experiment.model.n_parameters < QUICK_PARAMETERS:
            deadline = time.monotonic() + WORKER_STARTUP_SECONDS  # a short job is over before workers would be up
            for index in indices:
                self._toys.append(run_toy(self._make, self._experiment, index))
                yield self._toys[-1]
                if time.monotonic() > deadline:
                    break
        if len(self._toys) < most and wanted():
            pool = Parallel(count_workers(self._n_jobs, self._experiment), return_as="generator", pre_dispatch="n_jobs")
            for toy in pool(delayed(run_toy)(self._make, self._experiment, index) for index in indices):
                self._toys.append(toy)
                yield toy


def count_workers(n_jobs: int, experiment: Experiment) -> int:
    """joblib's n_jobs: as asked, except that "all cores" means no more than fit into half of the memory."""
    if get_active_backend()[0].nesting_level:
        return 1  # inside a worker, such as a job of a sweep, the cores are already taken
    if n_jobs > 0:
        return n_jobs
    if experiment.model.device.type != "cpu":
        return 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    features = experiment.settings.kernels.n + experiment.settings.profiled * experiment.model.n_parameters
    affordable = memory / 2 / (5e8 + 56 * features**2)  # torch itself, and seven square matrices
    return -1 if affordable >= cpu_count() else max(1, int(affordable))


def run_toy(make: Callable[[Experiment, int], Toy], experiment: Experiment, index: int) -> Toy:
    try:
        with one_thread():
            return make(experiment, derive_seed(experiment.seed, "toy", index))
    except Exception as error:  # a user's fit can fail in any way, and one bad toy must not end a long run
        return Toy(math.nan, False, f"{type(error).__name__}: {error}".splitlines()[0])
