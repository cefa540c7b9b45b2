"""The task that fits weights to the data, or applies a saved reweighter."""

from pathlib import Path

from uqgof.cli.config import Config
from uqgof.cli.tasks.columns import columns_of, refuse_wider
from uqgof.cli.tasks.run import Run, refuse_keys
from uqgof.cli.tasks.samples import has_train, read_train, train_and_data
from uqgof.data.origin import Origin
from uqgof.data.weights import effective_size_of
from uqgof.errors import InputError
from uqgof.models.loading import load
from uqgof.report import terminal
from uqgof.report.folder import PAGE_FILE
from uqgof.two_sample.reweighting import reweight as fitting
from uqgof.two_sample.reweighting.result import REWEIGHTING_FILES, WEIGHTS_FILE, weight_rows, write_weights
from uqgof.two_sample.reweighting.reweighter import Reweighter


def reweight(config: Config, folder: Path) -> terminal.Rows:
    refuse_keys(config, "embedding_file")
    if config["reweighter_file"] is not None:
        return _applied(config, folder)
    if has_train(config) != (config["data"] is not None):
        raise InputError("give both train=FILE and data=FILE, or train=FILE and a saved reweighter_file=")
    run = Run(config, folder, REWEIGHTING_FILES)
    train, data = train_and_data(run, None, allows_toy=True)
    options = {key: config[key] for key in ("kinds", "seed", "device")}
    options |= {"train_weight": None if train.mix else train.weights, "data_weight": data.weights}
    with terminal.progress_bar("Reweighting", config["progress"]):
        result = fitting.reweight(train.mix or train.events, data.events, **options)
        return [*run.finish(result, WEIGHTS_FILE), ("", str(run.folder / PAGE_FILE))]


def _applied(config: Config, folder: Path) -> terminal.Rows:
    if not has_train(config) or config["data"] is not None:
        raise InputError("reweighter_file= is already fitted; give train=FILE, the events to weight, and no data=")
    run = Run(config, folder, [WEIGHTS_FILE])
    if not isinstance(reweighter := load(config["reweighter_file"], config["device"]), Reweighter):
        raise InputError(f"{config['reweighter_file']} holds a {type(reweighter).__name__}, not a reweighter")
    train = read_train(run, columns_of(reweighter))
    refuse_wider("train", train.events, reweighter)
    weights = reweighter(train.events, train.weights)
    with run.saving(n_train=len(weights), effective_size=effective_size_of(weights)) as draft:
        write_weights(draft / WEIGHTS_FILE, weights, Origin.of(train.events))
    return [*weight_rows(weights), *run.rows(), run.saved(WEIGHTS_FILE)]
