"""A report as one HTML file that needs nothing else."""

import base64
import io
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from uqgof.report.figures import DPI, laid_out, save_pages
from uqgof.report.terminal import Rows
from uqgof.storage.atomic import whole_file


class Section(NamedTuple):
    title: str
    caption: str
    content: pd.DataFrame | Figure | list[Figure] | Rows | str  # the last is a command

    @property
    def figures(self) -> list[Figure]:
        parts = self.content if isinstance(self.content, list) else [self.content]
        return [each for each in parts if isinstance(each, Figure)]


def write_page(path: Path, title: str, summary: Rows, sections: list[Section], pdf: Path | None = None) -> None:
    """With `pdf`, the plots go into that file too."""
    with whole_file(path) as draft:
        draft.write_text(_render("page.html", title=title, summary=summary, sections=sections), encoding="utf-8")
    if pdf:
        save_pages([each for section in sections for each in section.figures], pdf)


def summary_html(summary: Rows) -> str:
    """The head of a page alone, for a notebook."""
    return _render("summary.html", summary=summary)


def _render(template: str, **content: object) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("uqgof.report", "."), autoescape=True)
    environment.filters["png"] = _png
    return environment.get_template(template).render(**content)


def _png(figure: Figure) -> str:
    image = io.BytesIO()
    laid_out(figure).savefig(image, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
    return base64.b64encode(image.getvalue()).decode()
