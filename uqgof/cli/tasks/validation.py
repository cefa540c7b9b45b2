"""The tasks that run the test: validate, and toys for its null distribution alone."""

from dataclasses import replace
from pathlib import Path

from uqgof.cli.config import Config, as_list
from uqgof.cli.tasks import objects
from uqgof.cli.tasks.columns import columns_of, refuse_wider
from uqgof.cli.tasks.run import Run
from uqgof.cli.tasks.samples import analysis_arguments, train_and_data
from uqgof.engine.calibrations import can_refit
from uqgof.engine.goodness_of_fit import GoodnessOfFit
from uqgof.engine.null_distribution import NullDistribution
from uqgof.engine.options import Options
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.report.folder import NULL_FILE
from uqgof.validation.report import report_files
from uqgof.validation.validate import validate as run_validation


def validate(config: Config, folder: Path) -> terminal.Rows:
    embedding = objects.saved_embedding(config)
    run = Run(config, folder, report_files(embedding is not None))  # `run_validation` embeds the events itself
    options = objects.engine_options(config, folder)
    if config["null_file"] is not None:
        options["null"] = NullDistribution.load(*as_list(config["null_file"]))
    model = objects.model_to_test(config)
    needs_fit = objects.needs_fit(model)
    fitted = embedding or (None if needs_fit else model)
    columns = None if fitted is None else columns_of(fitted)
    train, data = train_and_data(run, columns, allows_toy=needs_fit)
    if (train if needs_fit else data).events is None:
        raise InputError("give train=FILE to fit a model, or data=FILE to test one that is already fitted")
    if fitted is not None:
        refuse_wider("train", train.events, fitted)
        refuse_wider("data", data.events, fitted)
    report = run_validation(
        model=model,
        alpha=config["alpha"],
        embedding=embedding,
        progress=config["progress"],
        **analysis_arguments(config, train, data, columns),
        **options,
    )
    return run.finish(report)


def toys(config: Config, folder: Path) -> terminal.Rows:
    run = Run(config, folder, [NULL_FILE])
    model = objects.fitted_model(run)
    options = Options.among(objects.engine_options(config, folder)).with_default_scan(model)
    if not can_refit(model):  # then only the counted calibrations have toys
        options = replace(options, calibration=options.calibration or model.default_calibration)
    test = GoodnessOfFit(model, **vars(options))
    n_test = model.n_train if config["n_test"] is None else config["n_test"]
    with terminal.progress_bar("Pseudo-experiments", config["progress"]) as advance:
        null = test.simulate(n_test, shard=config["shard"], n_shards=config["n_shards"], progress=advance)
    conditions, n_failed = null.conditions, len(null.errors)
    scatter = "the refits' excess is" if test.settings.computed else "under the null"
    with run.saving(model=model.describe(), conditions=conditions, n_toys=len(null), n_failed_toys=n_failed) as draft:
        null.save(draft / NULL_FILE)
    return [
        *run.rows(),
        *terminal.model_rows(model),
        (
            "Calibration",
            f"{conditions['calibration']}, {len(null):,} pseudo-experiments of {conditions['n_test']:,} events",
        ),
        ("Statistic", f"{scatter} {terminal.spread_of(null.statistics)}"),
        *[("Warning", f"{n_failed} of them failed: {error}") for error in null.errors[:1]],
        run.saved(NULL_FILE),
    ]
