"""What `report.html` shows of a verdict."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from uqgof.report.folder import PLOTS_FILE
from uqgof.report.page import Section, write_page
from uqgof.report.plots import null
from uqgof.report.sections import command_section, input_sections, pull_section, split_rows
from uqgof.report.settings import settings_of
from uqgof.studies.marginal_plots import marginal_panel
from uqgof.studies.marginals import quick_marginals
from uqgof.two_sample import page as sample_page
from uqgof.validation import plots, summary
from uqgof.validation.report import REGIONS_FILE, Report

TITLES = {
    "compatible": "The data are compatible with the model",
    "model_rejected": "The model is rejected",
    "data_differ": "The data differ from the training sample",
    "inconclusive": "The test is inconclusive",
}
DIAGNOSTICS = {
    "pvalue": "p-value of the model test",
    "pvalue_error": "Its error",
    "n_failed_toys": "Failed toys",
    "n_unconverged_toys": "Toys that did not converge",
    "fit_converged": "The fit converged",
    "solver_converged": "The statistic converged",
    "n_directions": "Directions of the fit's uncertainty, profiled",
    "n_strays": "Events beyond the model's reach",
    "n_at_box": "Kernel amplitudes at their limit",
    "bias_pvalue": "p-value of the training sample against its own fit",
}


def write(path: Path, report: Report, facts: dict[str, Any]) -> None:
    """`facts` are those of `result.json`."""
    baseline = "training sample" if report.verdict == "data_differ" else "model"
    chance = " Here they are no larger than chance allows." if report.verdict == "compatible" else ""
    inputs = replace(report.inputs, mix=None) if report.embedded else report.inputs  # its rows are not embedded
    pulls = {name: (each["pull"], each["constraint"]) for name, each in report.result.systematics.items()}
    warnings, details = split_rows(summary.detail_rows(report), ("Warning",))
    marginals = quick_marginals(report.model_at_data, report.data, report.result.seed)
    sections = [
        *(sample_page.sections(replace(report.samples, inputs=inputs)) if report.samples else []),
        *pull_section(pulls),
        *input_sections(report.inputs),
        Section(
            "Where the discrepancy lies",
            f"The largest departures from the {baseline}. A local Z ignores how many places were searched.{chance} "
            f"Their events are in {REGIONS_FILE}.",
            _region_table(report),
        ),
        Section(
            "Anomaly scores",
            "The fitted logarithm of the data's density over the model's, with the regions by number.",
            plots.scores(report),
        ),
        Section(
            "Marginals",
            "The data against the model. A band is the fit's uncertainty at first order, without any systematics.",
            [marginal_panel(marginals[index]) for index in report.model.training_sample.modelled],
        ),
        Section(
            "Null distributions",
            "Each test's statistic, beside what it would be if nothing were amiss.",
            _nulls(report),
        ),
        Section("The model and the samples", "", details),
        Section("Diagnostics", "", _pairs("Check", {text: facts[name] for name, text in DIAGNOSTICS.items()})),
        *command_section(facts),
        Section(
            "Settings", "The same events, weights and systematics give the same result with these.", _settings(facts)
        ),
    ]
    _, head = split_rows(summary.verdict_rows(report), ("Differences", "Systematics"))  # those have their sections
    write_page(path, TITLES[report.verdict], head + warnings, sections, path.with_name(PLOTS_FILE))


def _nulls(report: Report) -> list[Figure]:
    result, samples = report.result, report.samples
    of_model = null("model test", result.calibration, result.statistic, result.null_distribution)
    return [of_model, sample_page.null(samples)] if samples and not samples.is_inconclusive else [of_model]


def _region_table(report: Report) -> pd.DataFrame:
    rows = [
        {
            "Region": f"{number}: {region.description}",
            "In features": summary.typical_features(report, number - 1) if report.embedded else None,
            "Observed": region.observed if report.data.weight_variance else round(region.observed),
            "Model": region.expected,
            "Training sample": region.expected_from_training,
            "Local Z": region.significance,
        }
        for number, region in enumerate(report.regions, 1)
    ]
    return pd.DataFrame(rows).dropna(axis="columns")


def _settings(facts: dict[str, Any]) -> pd.DataFrame:
    """The command's own, if it was used, and then what was chosen."""
    given = {name: value for name, value in settings_of(facts.get("config", {})).items() if value is not None}
    model = {"class": facts["model"]["class"], **facts["model"].get("arguments", {})}
    used = {name: facts[name] for name in ("uqgof_version", "seed", "alpha")} | {"model": model}
    used["systematics"] = ", ".join(facts["systematics"]) or None
    flat = settings_of(used | {"test": facts["settings"]})
    table = given | {name: value for name, value in flat.items() if value is not None}
    return _pairs("Setting", {name: str(value) for name, value in table.items()})


def _pairs(title: str, values: dict[str, Any]) -> pd.DataFrame:
    shown = {name: f"{value:.3g}" if isinstance(value, float) else str(value) for name, value in values.items()}
    return pd.DataFrame([pair for pair in shown.items() if pair[1] != "None"], columns=[title, "Value"])
