"""The results of a closure or power study, and of a sweep, as rows for a terminal."""

from typing import TYPE_CHECKING

import pandas as pd

from uqgof.report.terminal import Rows, table_rows

if TYPE_CHECKING:
    from uqgof.studies.study import Study


def study_rows(study: "Study") -> Rows:
    facts, model = study.to_dict(), study.trials.model
    null = "one null pooled from all fits" if study.pooled and study.trials.counted else "a null for each fit"
    rows = [
        ("Model", f"{model.label}, fitted to {study.trials.n_train:,} events"),
        ("Trials", f"{facts['n_fits']} fits, each tested on up to {facts['n_datasets']} data set(s); {null}"),
        *table_rows("Rates", _readable_rates(study.table.drop(columns="n_train"))),
        ("", f"Rejected means p ≤ {study.alpha:g}. In brackets: the 68% interval."),
    ]
    if facts["first_error"]:
        failures = f"{facts['n_failed_fits']} fit(s) and {facts['n_failed_toys']} pseudo-experiment(s)"
        rows.append(("Warning", f"{failures} failed, and the latter lower the rates: {facts['first_error']}"))
    if facts["n_unconverged_fits"]:
        rows.append(("Warning", f"{facts['n_unconverged_fits']} fit(s) did not converge."))
    if count := facts["n_unconverged_statistics"]:
        rows.append(("Warning", f"{count} value(s) of t come from an unconverged fit or solve."))
    return rows


def sweep_rows(table: pd.DataFrame) -> Rows:
    flags = [name for name in table if name.startswith(("is_", "n_failed", "n_unconverged")) and not table[name].any()]
    flags += [name for name in table if name.endswith("converged") and table[name].all()]
    shown = table.drop(columns=flags)  # those that say nothing
    rows = table_rows("Sweep", _readable_rates(shown) if "rejection_rate" in table else shown)
    if unfinished := table.attrs["unfinished"]:
        rows.append(("Warning", f"Job(s) {', '.join(unfinished)} have not finished."))
    return rows


def _readable_rates(table: pd.DataFrame) -> pd.DataFrame:
    idle = [] if table["share"].any() else ["share", "n_signal"]
    if table["alpha"].nunique() == 1:
        idle.append("alpha")
    shown = table.filter(regex="^(?!smallest_p|median_p|rejection_rate)").drop(columns=idle)
    for name, column, form in (("median p", "median_p", ".3f"), ("rejected", "rejection_rate", ".0%")):
        ranges = zip(table[column], table[f"{column}_low"], table[f"{column}_high"], strict=True)
        shown[name] = [f"{value:{form}} ({low:{form}} to {high:{form}})" for value, low, high in ranges]
    at_floor = table["median_p"] <= table["smallest_p"]
    shown["median p"] = shown["median p"].mask(at_floor, table["smallest_p"].map("{:.3f} or less".format))
    return shown
