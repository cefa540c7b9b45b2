"""The tasks that run the test: validate, and toys for its null distribution alone."""

from dataclasses import replace
from pathlib import Path

from uqgof.cli.config import as_list
from uqgof.cli.tasks import inputs, weighted
from uqgof.cli.tasks.inputs import Config
from uqgof.density import DensityModel
from uqgof.engine.goodness_of_fit import GoodnessOfFit
from uqgof.engine.null_distribution import NullDistribution
from uqgof.engine.options import Options
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.report.folder import NULL_FILE, PAGE_FILE, refuse_taken, whole_run
from uqgof.validation.report import report_files
from uqgof.validation.validate import validate as run_validation


def validate(config: Config, folder: Path) -> terminal.Rows:
    embedding = inputs.saved_embedding(config)
    refuse_taken(folder, *report_files(embedding is not None))
    options = inputs.engine_options(config, folder)
    if (files := config["null_file"]) is not None:
        options["null"] = NullDistribution.load(*as_list(files))
    model = inputs.model_to_test(config)
    needs_fit = isinstance(model, DensityModel) and not model.is_fitted
    columns = inputs.EmbeddedReader(embedding).columns(None if needs_fit else inputs.columns_of(model))
    aside = weighted.weight_columns(config)
    train = weighted.read(config, "train", columns, config["train_weight"], aside)
    data = weighted.read(config, "data", columns, config["data_weight"], aside)
    if needs_fit and config["train"] is None and config["data"] is None:
        train, data = (weighted.File(inputs.demo(config, role)) for role in ("train", "data"))
    elif config["train" if needs_fit else "data"] is None:
        raise InputError("give train=FILE to fit a model, or data=FILE to test one that is already fitted")
    options |= {"train_weight": train.weights, "data_weight": data.weights, "expected": config["expected"]}
    options |= {"systematics": weighted.systematics(config, train, columns), "embedding": embedding}
    report = run_validation(train.events, data.events, model, config["alpha"], progress=config["progress"], **options)
    folder, dropped = inputs.still_free(folder), inputs.dropped_rows(train=train.events, data=data.events)
    tested = inputs.with_dropped_rows(report.tested, train.events if report.held_out else data.events)
    report = replace(report, tested=tested)
    report.save(folder, dropped_rows=dropped, config=config)
    return [*report.rows(), *inputs.input_rows(config, dropped), ("Saved", str(folder / PAGE_FILE))]


def toys(config: Config, folder: Path) -> terminal.Rows:
    refuse_taken(folder, NULL_FILE)
    model = inputs.fitted_model(config)
    test = GoodnessOfFit(model, **vars(Options.among(inputs.engine_options(config, folder)).scanning(model)))
    n_test = model.n_train if config["n_test"] is None else config["n_test"]
    with terminal.progress_bar("Pseudo-experiments", config["progress"]) as advance:
        null = test.simulate(n_test, shard=config["shard"], n_shards=config["n_shards"], progress=advance)
    folder = inputs.still_free(folder)
    counts = {"n_toys": len(null), "n_failed_toys": len(null.errors)}
    content = {"model": model.describe(), "conditions": null.conditions, **counts, "config": config}
    with whole_run(folder, content) as draft:
        null.save(draft / NULL_FILE)
    rows = [*terminal.model_rows(model), *_null_rows(null), ("Saved", str(folder / NULL_FILE))]
    return [*inputs.input_rows(config, {}), *rows]


def _null_rows(null: NullDistribution) -> terminal.Rows:
    calibration, n_test = null.conditions["calibration"], null.conditions["n_test"]
    return [
        ("Calibration", f"{calibration}, {len(null):,} pseudo-experiments of {n_test:,} events"),
        ("Statistic", f"under the null {terminal.spread_of(null.statistics)}"),
        *[("Warning", f"{len(null.errors)} of them failed: {error}") for error in null.errors[:1]],
    ]
