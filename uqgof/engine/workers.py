"""Numbered pieces of work, spread by joblib over cores or a cluster, with results that do not depend on how."""

import math
import os
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self, TypeVar

import torch
from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend

from uqgof.errors import whole_number
from uqgof.null_model import NullModel
from uqgof.numerics.devices import on_cluster, one_thread

WORKER_STARTUP_SECONDS = 2.0
MOST_JOBS = 4096
QUICK_PARAMETERS = 200  # a model with fewer may need no workers

Progress = Callable[[int, int], None]  # pieces done, and the most that may be needed
Key = TypeVar("Key", bound=Hashable)
T = TypeVar("T")


def silent(done: int, most: int) -> None:
    """Progress that nobody watches."""


def checked_jobs(n_jobs: object) -> int:
    return -1 if n_jobs == -1 else whole_number("n_jobs (or -1 for all cores)", n_jobs, most=MOST_JOBS)


@dataclass(frozen=True)
class Workers:
    count: int  # joblib's n_jobs
    seconds_alone: float = 0.0  # a short job is over before workers would be up

    @classmethod
    def of(cls, n_jobs: int, device: torch.device, n_features: int = 0, seconds_alone: float = 0.0) -> Self:
        """As many as asked, except that "all cores" means no more than fit into half of the memory."""
        if get_active_backend()[0].nesting_level:
            return cls(1)  # inside a worker, such as a job of a sweep, the cores are already taken
        if n_jobs > 0:
            return cls(n_jobs)
        if on_cluster():
            return cls(-1)  # neither this machine's memory nor its GPU matters there
        if device.type != "cpu":
            return cls(1)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
        affordable = memory / 2 / (5e8 + 56 * n_features**2)  # torch itself, and seven square matrices
        return cls(-1 if affordable >= cpu_count() else max(1, int(affordable)), seconds_alone)

    @classmethod
    def suited_to(cls, model: NullModel, n_jobs: int, n_features: int = 0) -> Self:
        return cls.of(
            n_jobs, model.device, n_features, WORKER_STARTUP_SECONDS * (model.n_parameters < QUICK_PARAMETERS)
        )

    def as_completed(self, work: Callable[[Key], T], keys: Iterable[Key]) -> Iterator[tuple[Key, T]]:
        """Each key with its result. A key is drawn only when a worker is free for it.

        `work` carries its own inputs: Dask would park a large argument on one worker, and lose it with that worker.
        """
        deadline, remaining = time.monotonic() + self.seconds_alone, iter(keys)
        for key in remaining:
            if time.monotonic() < deadline:
                yield _on_one_thread(work, key)
            else:
                pool = Parallel(self.count, return_as="generator_unordered", pre_dispatch="n_jobs")
                yield from pool(delayed(_on_one_thread)(work, each) for each in chain([key], remaining))


def _on_one_thread(work: Callable[[Key], T], key: Key) -> tuple[Key, T]:
    with one_thread():
        return key, work(key)
