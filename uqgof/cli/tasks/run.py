"""One run of a task: what it says of its inputs, and its one output folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any

from uqgof.cli.config import Config, as_list
from uqgof.cli.tasks.reader import Reader
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.report.folder import PAGE_FILE, RESULT_FILE, refuse_taken, whole_run
from uqgof.report.inputs import cut_flow_rows
from uqgof.report.saving import JobResult

if TYPE_CHECKING:  # not every task needs them
    from uqgof.embedding.model import Embedding


class Run(Reader):
    """One run of a task. It refuses a folder that holds a result, or any of the `files` that it is going to write."""

    def __init__(self, config: Config, folder: Path, files: Sequence[str], embedding: Embedding | None = None) -> None:
        super().__init__(config, embedding)
        refuse_taken(folder, *files)
        self.folder = folder

    def free_folder(self) -> Path:
        """The run's folder, or a new one inside it if another run has finished there in the meantime."""
        if (self.folder / RESULT_FILE).exists():
            self.folder = Path(mkdtemp(prefix="run-", dir=self.folder))
        return self.folder

    def facts(self) -> Config:
        """What `result.json` says of the inputs."""
        facts: Config = {"dropped_rows": self.dropped_rows} if "drop_invalid" in self.config else {}
        if self.embedding:
            facts["embedding"] = self.embedding.describe() | {"seen_rows": self.seen_rows}
        if self.cut_flows:
            facts["cut_flow"] = self.cut_flows
        config = dict(self.config)
        return facts | {"command": config.pop("command", None), "config": config}

    @contextmanager
    def saving(self, **results: Any) -> Iterator[Path]:
        """A draft folder, whose files arrive together with `result.json`."""
        with whole_run(self.free_folder(), results | self.facts()) as draft:
            yield draft

    def rows(self) -> terminal.Rows:
        """What the summary says of the inputs."""
        rows = [
            *([("Input", self.built_in)] if self.built_in else []),
            *(("Dropped", f"{n:,} invalid row(s) of {role}") for role, n in self.dropped_rows.items() if n),
            *cut_flow_rows(self.cut_flows),
        ]
        if self.embedding:
            from uqgof.validation.summary import embedding_rows  # late: it imports the models

            rows += embedding_rows(self.embedding, self.seen_rows)
        return rows

    def saved(self, name: str) -> tuple[str, str]:
        return "Saved", str(self.folder / name)

    def finish(self, result: JobResult, name: str = PAGE_FILE) -> terminal.Rows:
        """Save the result of a job, and give the summary, which points to its file `name`."""
        if hasattr(result, "inputs"):  # they hold the cut flows
            self.cut_flows.clear()
        result.save(self.free_folder(), **self.facts())
        return [*result.rows(), *self.rows(), self.saved(name)]


def refuse_keys(config: Config, *keys: str) -> None:
    """Those of another task, which a config of the user's may serve too, and which this one must not pass over."""
    if key := next(filter(config.get, keys), None):
        advice = "; embed both files first, with `uqgof embed`" * (key == "embedding_file")
        raise InputError(f"{config['task']} takes no {key}={advice}")


def files_by_name(given: Any, key: str) -> dict[str, str]:
    """A list's files give their names."""
    if isinstance(given, dict):
        files = given
    else:
        paths = [str(file) for file in as_list(given)]
        files = {Path(Path(path).name.removesuffix(".gz")).stem: path for path in paths}
        if len(files) < len(paths):
            raise InputError(f"the files of two {key} have the same name; name them as in +{key}.NAME=FILE")
    if not files:
        raise InputError(f"{key}= names no file")
    return files
