"""The tasks that repeat the test: closure, power, and gathering a sweep."""

from pathlib import Path
from typing import Any

from uqgof import datasets
from uqgof.cli.tasks import inputs
from uqgof.cli.tasks.inputs import Config, EmbeddedReader
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.report.folder import refuse_taken
from uqgof.studies import closure as studies
from uqgof.studies import summary
from uqgof.studies.study import STUDY_FILES, Study

TARGETS = {"toy2d": datasets.toy2d, "normal": datasets.normal}
STUDY_KEYS = (
    "n_train",
    "n_test",
    "calibrations",
    "n_fits",
    "n_datasets",
    "pooled",
    "n_refits",
    "verdict",
    "alpha",
    "progress",
)


def closure(config: Config, folder: Path) -> terminal.Rows:
    through = EmbeddedReader(inputs.saved_embedding(config))
    options, events = _options(config, folder), _background(config, through)
    return _finish(studies.closure(events, **options), config, folder, through, train=events)


def power(config: Config, folder: Path) -> terminal.Rows:
    through = EmbeddedReader(inputs.saved_embedding(config))
    options, events = _options(config, folder), _background(config, through)
    if config["signal"] is not None:
        named = not callable(events) and events.columns.inferred_type == "string"
        signal = through.read(config, "signal", list(events.columns) if named else None)
    elif events is datasets.toy2d:
        signal = datasets.bump
    else:
        raise InputError("give signal=FILE, the events to mix into the data")
    found = studies.power(events, signal, shares=config["shares"], **options)
    return _finish(found, config, folder, through, train=events, signal=signal)


def gather(config: Config, folder: Path) -> terminal.Rows:
    from uqgof.cli import sweep  # late: matplotlib is slow to import

    folder = Path(config["sweep"])
    table = sweep.gather(folder)
    return [*summary.sweep_rows(table), ("Saved", str(folder / "sweep.csv"))]


def _options(config: Config, folder: Path) -> Config:
    refuse_taken(folder, *STUDY_FILES)
    return study_options(config, folder)


def study_options(config: Config, folder: Path) -> Config:
    chosen = {name: config[name] for name in STUDY_KEYS}
    return {
        "model": inputs.new_model(config),
        **chosen,
        **{k: v for k, v in inputs.engine_options(config, folder).items() if k not in ("calibration", "max_toys")},
    }


def _background(config: Config, through: EmbeddedReader) -> Any:
    if config["train"] is not None and config["target"] is None:
        return through.read(config, "train")
    inputs.refuse_embedding_without_file(config)
    if config["train"] is not None or config["target"] not in [None, *TARGETS]:
        raise InputError(f"give either train=FILE or a target from {', '.join(TARGETS)}")
    if config["columns"] is not None and config.get("signal") is None:
        raise InputError("columns= needs a file to choose from; give train=FILE")
    return TARGETS[config["target"] or "toy2d"]


def _finish(found: Study, config: Config, folder: Path, through: EmbeddedReader, **sources: Any) -> terminal.Rows:
    folder, dropped = inputs.still_free(folder), inputs.dropped_rows(**sources)
    found.save(folder, dropped_rows=dropped, config=config, **through.facts())
    saved = ("Saved", str(folder / "rates.pdf"))
    return [*inputs.input_rows(config, dropped), *through.rows(), *summary.study_rows(found), saved]
