"""The task for data sets in tension."""

from pathlib import Path
from typing import Any

from uqgof import datasets
from uqgof.cli.config import Config, as_list, values_of
from uqgof.cli.schema import MeasurementColumns, MixtureArguments
from uqgof.cli.tasks.run import Run
from uqgof.cli.tasks.user_code import users_object
from uqgof.errors import InputError, whole_number
from uqgof.global_fit import theories
from uqgof.global_fit.formats.tables import read_measurements
from uqgof.global_fit.measurements import Measurements
from uqgof.global_fit.tension import TENSION_FILES
from uqgof.global_fit.tension import tension as run_tension
from uqgof.report import terminal
from uqgof.report.folder import PAGE_FILE

THEORIES = ("constant", "polynomial", "linear", "toy_pdf")


def tension(config: Config, folder: Path) -> terminal.Rows:
    run = Run(config, folder, TENSION_FILES)
    n_replicas = whole_number("n_replicas", config["n_replicas"], most=10**7)
    columns = _given(values_of(MeasurementColumns, config))
    options = _given(values_of(MixtureArguments, config) | {"seed": config["seed"], "progress": config["progress"]})
    options |= {"device": "cpu" if config["device"] == "auto" else config["device"]}
    if config["theory"] is not None:
        options["theory"] = _theory(str(config["theory"]))
    if config["data"] is not None and config["example"] is None:
        sets = _read(config, columns)
        if config["theory"] is None and any(each.has_x for each in sets):
            raise InputError(
                "the data have an x; give theory=, such as polynomial with start=[0,0], or constant to average"
            )
    elif config["data"] is not None or columns or config["covariance"] is not None:
        raise InputError("give either data=FILE, with any columns, or an example")
    else:
        name = config["example"] or "w_mass"
        sets, arguments = datasets.tension_example(name, config["seed"])
        options, run.built_in = arguments | options, f"the built-in example {name}"
    report = run_tension(sets, **_with_positions(options))
    report.save(run.free_folder(), n_replicas, **run.facts())
    return [*run.rows(), *report.rows(), run.saved(PAGE_FILE)]


def _given(values: Config) -> Config:
    return {key: value for key, value in values.items() if value is not None}


def _read(config: Config, columns: Config) -> list[Measurements]:
    paths = as_list(config["data"])
    matrices = as_list(config["covariance"]) or [None] * len(paths)
    if len(matrices) != len(paths):
        raise InputError("give one covariance for each data file, and null for a file without")
    options, pairs = columns | {"encoding": config["encoding"]}, zip(paths, matrices, strict=True)
    return [each for path, matrix in pairs for each in read_measurements(str(path), covariance=matrix, **options)]


def _with_positions(options: Config) -> Config:
    """Digits that are no parameter's name give its position."""
    names = options["start"] if isinstance(options.get("start"), dict) else ()

    def parameter(name: Any) -> Any:
        return int(name) if str(name).isdecimal() and name not in names else name

    fixed = {"fixed": [*map(parameter, as_list(options["fixed"]))]} if "fixed" in options else {}
    if isinstance(constraints := options.get("constraints"), dict):
        return options | fixed | {"constraints": {parameter(name): pair for name, pair in constraints.items()}}
    return options | fixed


def _theory(name: str) -> Any:
    if name in THEORIES:
        return getattr(theories, name)
    if "." not in name:
        raise InputError(f"theory must be one of {', '.join(THEORIES)}, or your own as module.function, not {name!r}")
    return users_object(name, "theory")
