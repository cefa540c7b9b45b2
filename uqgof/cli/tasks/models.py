"""The tasks that make and use a model: fit, sample and marginals."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from uqgof.cli.tasks import inputs, weighted
from uqgof.cli.tasks.inputs import Config
from uqgof.data.files import check_writable, write_events
from uqgof.report import terminal
from uqgof.report.folder import MODEL_FILE, refuse_taken, whole_run
from uqgof.studies.marginals import marginals as find_marginals
from uqgof.validation.report import EMBEDDING_FILE


def fit(config: Config, folder: Path) -> terminal.Rows:
    model, through = inputs.new_model(config), inputs.EmbeddedReader(inputs.saved_embedding(config))
    refuse_taken(folder, MODEL_FILE, *([EMBEDDING_FILE] if through.embedding else []))
    file = weighted.read(config, "train", through.columns(), config["train_weight"], [])
    train = inputs.demo(config, "train") if file.events is None else through("train", file.events)
    weights = None if file.weights is None else file.weights.loc[train.index]
    with terminal.progress_bar("Fitting", config["progress"]):
        model.fit(train, weights)
    likelihood = float(np.average(model.log_prob(train).cpu().numpy(), weights=weights))
    dropped = inputs.dropped_rows(train=train)
    folder = inputs.still_free(folder)
    content = {"model": model.describe(), "mean_log_likelihood": likelihood, "dropped_rows": dropped, "config": config}
    with whole_run(folder, content | through.facts()) as draft:
        model.save(draft / MODEL_FILE)
        if through.embedding:
            through.embedding.save(draft / EMBEDDING_FILE)
    rows = [("Likelihood", f"{likelihood:.5f} nats per training event"), ("Saved", str(folder / MODEL_FILE))]
    return [*inputs.input_rows(config, dropped), *through.rows(), *terminal.model_rows(model), *rows]


def sample(config: Config, folder: Path) -> terminal.Rows:
    name = f"events.{config['format']}"
    refuse_taken(folder, name)
    check_writable(folder / name)
    model = inputs.saved_model(config)
    events = pd.DataFrame(model.sample(config["n"], config["seed"]).cpu().numpy(), columns=model.columns)
    if positions := model.training_sample.positions:  # a file without names is laid out as the training file was
        events = events.iloc[:, np.argsort(positions)]
    folder = inputs.still_free(folder)
    with whole_run(folder, {"model": model.describe(), "n": len(events), "config": config}) as draft:
        write_events(draft / name, events)
    saved = ("Saved", f"{len(events):,} events in {folder / name}")
    return [*inputs.input_rows(config, {}), *terminal.model_rows(model), saved]


def marginals(config: Config, folder: Path) -> terminal.Rows:
    from uqgof.report.figures import save_figure  # late: matplotlib is slow to import
    from uqgof.studies.marginal_plots import draw_marginals

    refuse_taken(folder, "marginals.pdf", "marginals.png")
    model, through = inputs.saved_model(config), inputs.EmbeddedReader(inputs.saved_embedding(config))
    if config["data"] is not None:
        data = through.read(config, "data", inputs.columns_of(model))
    else:
        data = inputs.demo(config, "data") if config["model_file"] is None else None
    options = {name: config[name] for name in ("bins", "bands", "n_toys", "n_jobs", "seed")}
    with terminal.progress_bar("Refits", config["progress"]) as advance:
        found = find_marginals(model, data, progress=advance, **options)
    folder, dropped = inputs.still_free(folder), inputs.dropped_rows(data=data)
    content = {"model": model.describe(), "marginals": [*map(asdict, found)], "dropped_rows": dropped, "config": config}
    with whole_run(folder, content | through.facts()) as draft:
        save_figure(draw_marginals(found), draft / "marginals")
    failed = [("Warning", f"{count} refit(s) failed.") for count in [found[0].n_failed_toys] if count]
    return [
        *inputs.input_rows(config, dropped),
        *through.rows(),
        *terminal.model_rows(model),
        *failed,
        ("Saved", str(folder / "marginals.pdf")),
    ]
