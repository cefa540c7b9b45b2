"""The tasks that make and use a model: fit, sample and marginals."""

from pathlib import Path

import numpy as np
import pandas as pd

from uqgof.cli.config import Config, values_of
from uqgof.cli.schema import MarginalArguments
from uqgof.cli.tasks import objects
from uqgof.cli.tasks.columns import columns_of, refuse_wider
from uqgof.cli.tasks.run import Run
from uqgof.cli.tasks.samples import read_train
from uqgof.data.files import check_writable, write_events
from uqgof.data.sample import as_sample
from uqgof.report import terminal
from uqgof.report.folder import MODEL_FILE
from uqgof.studies.marginals import marginals as find_marginals
from uqgof.validation.report import EMBEDDING_FILE


def fit(config: Config, folder: Path) -> terminal.Rows:
    model, embedding = objects.new_density(config), objects.saved_embedding(config)
    run = Run(config, folder, [MODEL_FILE, EMBEDDING_FILE] if embedding else [MODEL_FILE], embedding)
    train, _, weights, _ = read_train(run)
    with terminal.progress_bar("Fitting", config["progress"]):
        stated = as_sample(train, "the training sample", weights)
        stated = stated.with_kinds(config.get("kinds")).with_given(config.get("given"))
        model = model.tuned_for(stated, stated.counted().effective_size).fit(stated)  # as `validate` would for as many
    likelihood = float(np.average(model.log_prob(train).cpu().numpy(), weights=weights))
    with run.saving(model=model.describe(), mean_log_likelihood=likelihood) as draft:
        model.save(draft / MODEL_FILE)
        if embedding:
            embedding.save(draft / EMBEDDING_FILE)
    result = ("Likelihood", f"{likelihood:.5f} nats per training event")
    return [*run.rows(), *terminal.model_rows(model), result, run.saved(MODEL_FILE)]


def sample(config: Config, folder: Path) -> terminal.Rows:
    name = f"events.{config['format']}"
    run = Run(config, folder, [name])
    check_writable(folder / name)
    model = objects.fitted_density(run)
    if config.get("given_file") is None:
        drawn = model.sample(config["n"], config["seed"])
    else:
        given = run.read("given_file", [*model.given] if model.columns and model.given else None).events
        drawn = model.sample(None, config["seed"], given=given)
    events = pd.DataFrame(model.training_sample.for_function(drawn))
    positions = model.training_sample.positions or ()
    if sorted(positions) == [*range(events.shape[1])]:  # so that the model finds its columns by their numbers
        events = events.iloc[:, np.argsort(positions)]
    with run.saving(model=model.describe(), n=len(events)) as draft:
        write_events(draft / name, events)
    return [*run.rows(), *terminal.model_rows(model), ("Saved", f"{len(events):,} events in {run.folder / name}")]


def marginals(config: Config, folder: Path) -> terminal.Rows:
    from uqgof.report.figures import save_figure  # late: matplotlib is slow to import
    from uqgof.studies.marginal_plots import draw_marginals

    run = Run(config, folder, ["marginals.pdf", "marginals.png"], objects.saved_embedding(config))
    model = objects.fitted_density(run)
    is_alone = config["data"] is None and config["model_file"] is not None
    data = None if is_alone else run.read("data", columns_of(model)).events
    refuse_wider("data", data, model)
    arguments = values_of(MarginalArguments, config)
    with terminal.progress_bar("Refits", config["progress"]) as advance:
        columns = find_marginals(model, data, seed=config["seed"], progress=advance, **arguments)
    with run.saving(model=model.describe(), marginals=[each.describe() for each in columns]) as draft:
        save_figure(draw_marginals(columns), draft / "marginals")
    failed = [("Warning", f"{count} refit(s) failed.")] if (count := columns[0].n_failed_toys) else []
    return [*run.rows(), *terminal.model_rows(model), *failed, run.saved("marginals.pdf")]
