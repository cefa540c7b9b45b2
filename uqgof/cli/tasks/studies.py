"""The tasks that repeat the test: closure, power, and gathering a sweep."""

from pathlib import Path
from typing import Any

from uqgof import datasets
from uqgof.cli.config import Config, values_of
from uqgof.cli.schema import StudyArguments
from uqgof.cli.tasks import objects
from uqgof.cli.tasks.columns import names_in
from uqgof.cli.tasks.run import Run
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.studies import closure as studies
from uqgof.studies import summary
from uqgof.studies.study import STUDY_FILES

TARGETS = {"toy2d": datasets.toy2d, "normal": datasets.normal}


def study(config: Config, folder: Path) -> terminal.Rows:
    """Closure or power."""
    run = Run(config, folder, STUDY_FILES, objects.saved_embedding(config))
    options, background = study_options(config, folder), _background(run)
    if config["task"] == "power":
        result = studies.power(background, _signal(run, background), shares=config["shares"], **options)
    else:
        result = studies.closure(background, **options)
    result.save(run.free_folder(), **run.facts())
    return [*run.rows(), *result.rows(), run.saved("rates.pdf")]


def gather(config: Config, folder: Path) -> terminal.Rows:
    from uqgof.cli import sweep  # late: matplotlib is slow to import

    return [*summary.sweep_rows(sweep.gather(config["sweep"])), ("Saved", str(Path(config["sweep"], "sweep.csv")))]


def study_options(config: Config, folder: Path) -> Config:
    options = values_of(StudyArguments, config) | objects.engine_options(config, folder)
    if options.pop("calibration") is not None:
        raise InputError("a study takes calibrations=[...] in place of test.calibration")
    del options["max_toys"]  # a study never stops early
    return options | {"model": objects.new_density(config), "progress": config["progress"]}


def _background(run: Run) -> Any:
    train, target = run.config["train"], run.config["target"]
    if train is not None and target is None:
        return run.read("train").events
    if train is not None or target not in [None, *TARGETS]:
        raise InputError(f"give either train=FILE or a target from {', '.join(TARGETS)}")
    run.use_built_in(target or "toy2d")
    return TARGETS[target or "toy2d"]


def _signal(run: Run, background: Any) -> Any:
    if run.config["signal"] is not None:
        return run.read("signal", None if callable(background) else names_in(background)).events
    if background is not datasets.toy2d:
        raise InputError("give signal=FILE, the events to mix into the data")
    return datasets.bump
