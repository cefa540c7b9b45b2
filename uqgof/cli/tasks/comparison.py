"""The task that compares two samples with no model."""

from pathlib import Path

from uqgof.cli.config import Config
from uqgof.cli.tasks.run import Run, refuse_keys
from uqgof.cli.tasks.samples import analysis_arguments, has_train, train_and_data
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.two_sample.compare import compare_samples
from uqgof.two_sample.comparison import COMPARISON_FILES


def compare(config: Config, folder: Path) -> terminal.Rows:
    if has_train(config) != (config["data"] is not None):
        raise InputError("give both train=FILE and data=FILE, the two samples to compare")
    refuse_keys(config, "embedding_file")
    run = Run(config, folder, COMPARISON_FILES)
    train, data = train_and_data(run, None, allows_toy=True)
    options = {key: config[key] for key in ("n_permutations", "min_pvalue", "seed", "device")}
    options |= analysis_arguments(config, train, data, None)
    with terminal.progress_bar("Comparing", config["progress"]):
        return run.finish(compare_samples(**options))
