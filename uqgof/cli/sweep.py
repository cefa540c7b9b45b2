"""The results of a sweep's jobs, gathered into one table and one plot."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from uqgof.engine.null_distribution import NullDistribution
from uqgof.errors import InputError
from uqgof.report.figures import save_figure
from uqgof.report.folder import CHECKPOINT_FOLDER, NULL_FILE, RESULT_FILE, write_table
from uqgof.report.settings import settings_of
from uqgof.storage.checkpoint import Location
from uqgof.studies import plots

ByJob = dict[str, dict[str, Any]]

FIGURES = (
    "statistic",
    "pvalue",
    "pvalue_error",
    "significance",
    "significance_error",
    "sample_pvalue",
    "verdict",
    "mean_log_likelihood",
    "n_toys",
    "nll",
    "effective_size",
)
FLAGS = (
    "is_upper_limit",
    "significance_error",
    "is_inconclusive",
    "is_circular",
    "converged",
    "fit_converged",
    "solver_converged",
    "n_failed_fits",
    "n_failed_toys",
)
PLOTTED = {"pvalue": "$p$-value", "mean_log_likelihood": "Mean log-likelihood", "nll": "NLL"}
MOST_PANELS = 24
MOST_JOBS = 10**5  # a folder with a larger number, such as a date, is no job of Hydra's


def gather(folder: Location) -> pd.DataFrame:
    """One table of the finished jobs in a sweep's folder, with a column for each setting in which they differ.

    It is written to `sweep.csv` there, beside the plot `sweep.pdf` and the merged `null.jsonl` of any shards.
    """
    folder = Path(folder).expanduser()
    begun = _begun(folder)
    results = _results(folder, begun)
    settings = _swept({job: result.get("config", {}) for job, result in results.items()})
    rows = [
        {"job": int(job) if job.isdecimal() else job} | settings[job] | row
        for job, result in results.items()
        for row in _rows(result)
    ]
    table = pd.DataFrame(rows)
    write_table(folder / "sweep.csv", table)
    if (figure := _plot(table, results, settings)) is not None:
        save_figure(figure, folder / "sweep")
    _merge_shards(folder, results)
    table.attrs["unfinished"] = sorted(_with_gaps(begun) - set(results))
    return table


def _begun(folder: Path) -> list[str]:
    """The jobs that have a folder. In a folder of Hydra's, `hydra.sweep.subdir` may have put them at any depth."""
    is_sweep = (folder / "multirun.yaml").exists()
    jobs, waiting = [], _subfolders(folder)
    while waiting:
        path = waiting.pop()
        if is_sweep and not (path / RESULT_FILE).exists() and (inner := _subfolders(path)):
            waiting += inner
        else:
            jobs.append(path.relative_to(folder).as_posix())
    return sorted(jobs, key=lambda job: (len(job), job))


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in folder.glob("[!.]*") if path.is_dir() and path.name != CHECKPOINT_FOLDER]


def _with_gaps(begun: list[str]) -> set[str]:
    """With all jobs of lower numbers: a job that fails leaves no folder."""
    numbers = [int(job) for job in begun if job.isdecimal() and int(job) < MOST_JOBS]
    return {*begun, *map(str, range(max(numbers, default=0)))}


def _plot(table: pd.DataFrame, results: ByJob, settings: ByJob) -> Figure | None:
    keys = list(next(iter(settings.values())))
    if _is_scan(table, keys):
        return plots.rates({f"{table['n_test'][0]:,} test events": table.sort_values(keys)}, keys[0])
    if "rejection_rate" in table:
        studies = [job for job, result in results.items() if "table" in result][:MOST_PANELS]
        titles = {job: ", ".join(f"{key}={value}" for key, value in settings[job].items()) or job for job in studies}
        return plots.rates({titles[job]: pd.DataFrame(results[job]["table"]) for job in studies})
    if column := next((name for name in PLOTTED if name in table), None):
        return plots.sweep(table, keys or ["job"], column, PLOTTED[column])
    return None


def _is_scan(table: pd.DataFrame, keys: list[str]) -> bool:
    """Closure at one N_test over one positive setting, which is then the better axis."""
    if "rejection_rate" not in table or len(keys) != 1 or table["n_test"].nunique() > 1 or table["share"].any():
        return False
    return table[keys[0]].dtype.kind in "if" and table[keys[0]].min() > 0 and keys != ["alpha"]


def _merge_shards(folder: Path, results: ByJob) -> None:
    """One file for each set of conditions. If there are several, each is named after its first job."""
    groups: dict[str, list[str]] = {}
    for job, result in results.items():
        if "conditions" in result:
            groups.setdefault(json.dumps(result["conditions"]), []).append(job)
    for jobs in groups.values():
        path = folder / (NULL_FILE if len(groups) == 1 else f"null-{jobs[0].replace('/', '-')}.jsonl")
        earlier = [path] if path.exists() else []  # it may hold shards whose folders are gone
        NullDistribution.load(*earlier, *(folder / job / NULL_FILE for job in jobs)).save(path)


def _results(folder: Path, begun: list[str]) -> ByJob:
    if (folder / RESULT_FILE).exists():
        raise InputError(f"{folder} holds one run; name the folder that holds a sweep's jobs")
    results = {}
    for job in begun:
        path = folder / job / RESULT_FILE
        try:
            results[job] = dict(json.loads(path.read_bytes()))
        except FileNotFoundError:
            continue
        except (TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged") from error
    if not results:
        raise InputError(f"no folder within {folder} holds a finished job")
    return results


def _swept(configs: ByJob) -> ByJob:
    """Each job's values of the settings that vary, less those that only repeat another, as model.seed does seed."""
    flat = [*map(settings_of, configs.values())]
    kept: dict[str, list[Any]] = {}
    for key in sorted({key for each in flat for key in each}, key=lambda key: (len(key), key)):
        values = [_as_setting(each.get(key)) for each in flat]
        if len(set(values)) > 1 and values not in kept.values():
            kept[key] = values
    return {job: {key: values[row] for key, values in kept.items()} for row, job in enumerate(configs)}


def _as_setting(value: Any) -> Any:
    return "default" if value is None else str(value) if isinstance(value, list) else value


def _rows(result: dict[str, Any]) -> list[dict[str, Any]]:
    rows = result.get("table") or [{name: result[name] for name in FIGURES if name in result}]
    return [row | {name: result[name] for name in FLAGS if name in result} for row in rows]
