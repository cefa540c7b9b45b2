"""`Report`: a verdict as text, as a notebook's output, and as a folder of files."""

import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

from uqgof.data.formats.binary import write_npy
from uqgof.errors import InputError
from uqgof.report import terminal
from uqgof.report.folder import MODEL_FILE, NULL_FILE, PAGE_FILE, refuse_taken, whole_run
from uqgof.storage.checkpoint import Location
from uqgof.validation import summary
from uqgof.validation.assessment import Assessment

SCORE_FILE = "anomaly_scores.npy"
EMBEDDING_FILE = "embedding.safetensors"


def report_files(with_embedding: bool) -> list[str]:
    return [MODEL_FILE, NULL_FILE, PAGE_FILE, SCORE_FILE, *([EMBEDDING_FILE] if with_embedding else [])]


class Report(Assessment):
    """What `validate` found. Print it, show it in a notebook, or save it."""

    @property
    def meaning(self) -> str:
        """What the verdict means, and what to do next."""
        return summary.meaning(self)

    def rows(self) -> terminal.Rows:
        parts = summary.verdict_rows, summary.region_rows, summary.detail_rows
        return [row for part in parts for row in part(self)]

    def __repr__(self) -> str:
        return terminal.as_text(self.rows())

    def _repr_html_(self) -> str:
        from uqgof.report.page import summary_html  # late: matplotlib is slow to import

        return summary_html(self.rows())

    def save(self, folder: Location, **extra: Any) -> None:
        """Write the page, the model, any encoder, the toys, the scores and `result.json`, with any extra entries."""
        from uqgof.validation import page

        folder = Path(folder).expanduser()
        refuse_taken(folder, *report_files(self.embedded is not None))
        content = self.to_dict() | {"meaning": self.meaning, "uqgof_version": version("uqgof"), **extra}
        with whole_run(folder, content) as draft:
            if self.result.null:
                self.result.null.save(draft / NULL_FILE)
            try:
                self.model.save(draft / MODEL_FILE)
            except InputError as error:  # it must not cost the verdict
                warnings.warn(f"the model was not saved: {error}", stacklevel=2)
            if self.embedded:
                self.embedded.embedding.save(draft / EMBEDDING_FILE)
            write_npy(draft / SCORE_FILE, self.anomaly_scores)
            page.write(draft / PAGE_FILE, self, content)
