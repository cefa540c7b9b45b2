"""What each task of the command does with its composed config."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from pkgutil import resolve_name

import torch
from joblib import parallel_config

from uqgof.cli.config import Config
from uqgof.cli.schema import TASKS
from uqgof.cli.tasks import origin
from uqgof.errors import InputError
from uqgof.numerics.devices import one_thread
from uqgof.report import terminal


def run_task(config: Config, folder: Path) -> str:
    """Run the config's task, write its files into `folder`, and return its summary."""
    function = resolve_name(f"{__name__}.{TASKS[config['task']].function}")
    try:
        with nullcontext() if config["scheduler"] is None else _dask_cluster(str(config["scheduler"])):
            return terminal.as_text(function(config, folder))
    except torch.OutOfMemoryError as error:
        raise InputError(
            "the GPU is out of memory; use fewer events, a smaller model or fewer jobs at once, or device=cpu"
        ) from error


def run_in_sweep(config: Config, folder: Path, number: int, shares_machine: bool) -> str:
    """As `run_task`, unless an earlier attempt at the sweep has finished this job."""
    made_from = origin.origin_of(config)
    if origin.has_finished(folder, made_from):
        return f"Already finished: {folder}"
    with ExitStack() as stack:
        stack.enter_context(origin.recorded(folder, made_from))
        if shares_machine:  # with the other jobs, so it keeps to one core
            stack.enter_context(one_thread())
            stack.enter_context(parallel_config("sequential"))
        if config["device"] in ("auto", "cuda") and (n_gpus := torch.cuda.device_count()) > 1:
            stack.enter_context(torch.cuda.device(number % n_gpus))  # both names mean the current GPU
        return run_task(config, folder)


@contextmanager
def _dask_cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("scheduler= needs Dask; install uqgof with its `dask` extra") from error
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}; write it as tcp://HOST:PORT") from error
    with client, parallel_config("dask"):
        if sum(client.nthreads().values()) < 2:  # joblib would do the work here instead
            raise InputError(f"the Dask cluster at {address} has fewer than two workers; start them first")
        yield
