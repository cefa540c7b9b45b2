"""What each task of the command does with its composed config."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from joblib import parallel_config

from uqgof.errors import InputError
from uqgof.numerics.devices import one_thread
from uqgof.report import terminal
from uqgof.tasks import embedding, models, studies, tension, testing
from uqgof.tasks.inputs import Config

TASKS = {
    "validate": testing.validate,
    "toys": testing.toys,
    "fit": models.fit,
    "sample": models.sample,
    "marginals": models.marginals,
    "closure": studies.closure,
    "power": studies.power,
    "embed": embedding.embed,
    "tension": tension.tension,
    "gather": studies.gather,
}


def run(config: Config, folder: Path, shares_machine: bool = False) -> str:
    """Run the config's task, write its files into `folder`, and return its summary."""
    with ExitStack() as stack:
        if shares_machine:  # with the other jobs of a sweep, so it keeps to one core
            stack.enter_context(one_thread())
            stack.enter_context(parallel_config("sequential"))
        if config["scheduler"] is not None:
            stack.enter_context(_dask_cluster(str(config["scheduler"])))
        return terminal.as_text(TASKS[config["task"]](config, folder))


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
