"""The one way in which the result of a job is printed and saved."""

from abc import ABC, abstractmethod
from importlib.metadata import version
from pathlib import Path
from typing import Any

from uqgof.report import terminal
from uqgof.report.folder import refuse_taken, whole_run
from uqgof.storage.checkpoint import Location


class JobResult(ABC):
    @abstractmethod
    def rows(self) -> terminal.Rows:
        """The summary, as labels and their texts."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for strict JSON."""

    @abstractmethod
    def _file_names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def _write(self, folder: Path, facts: dict[str, Any]) -> None:
        """Every file but `result.json`, which will hold the `facts`."""

    def __repr__(self) -> str:
        return terminal.as_text(self.rows())

    def _repr_html_(self) -> str:
        from uqgof.report.page import summary_html  # late: matplotlib is slow to import

        return summary_html(self.rows())

    def save(self, folder: Location, **extra: Any) -> None:
        """Write the job's files and `result.json`, with any extra entries, into a folder that holds none of them."""
        folder = Path(folder).expanduser()
        refuse_taken(folder, *self._file_names())
        facts = self.to_dict() | {"uqgof_version": version("uqgof"), **extra}
        with whole_run(folder, facts) as draft:
            self._write(draft, facts)
