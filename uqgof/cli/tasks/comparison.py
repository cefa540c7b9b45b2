"""The task that compares two samples with no model."""

from pathlib import Path

from uqgof.cli.config import Config
from uqgof.cli.tasks.run import Run
from uqgof.cli.tasks.samples import analysis_arguments, train_and_data
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.report.folder import PAGE_FILE
from uqgof.two_sample.compare import compare_samples
from uqgof.two_sample.comparison import COMPARISON_FILES


def compare(config: Config, folder: Path) -> terminal.Rows:
    if (config["train"] is None and not config["processes"]) != (config["data"] is None):
        raise InputError("give both train=FILE and data=FILE, the two samples to compare")
    if config.get("embedding_file") is not None:  # a config of the user's may serve validate too
        raise InputError("compare takes no embedding_file=; embed both files first, with `uqgof embed`")
    run = Run(config, folder, COMPARISON_FILES)
    train, data = train_and_data(run, None, allows_toy=True)
    options = {key: config[key] for key in ("kinds", "n_permutations", "min_pvalue", "seed", "device")}
    options |= analysis_arguments(config, train, data, None)
    with terminal.progress_bar("Comparing", config["progress"]):
        comparison = compare_samples(run.processes or train.events, data.events, **options)
    run.cut_flows.clear()  # the comparison has them
    comparison.save(run.free_folder(), **run.facts())
    return [*comparison.rows(), *run.rows(), run.saved(PAGE_FILE)]
