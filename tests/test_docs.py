"""The manual: its examples run, its links hold, and its API reference is current."""

import json
import re
import runpy
from functools import partial
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import uqgof

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
FENCE = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _plots_drawn_once(monkeypatch):
    """Each figure is drawn when it is first saved, without the passes that only arrange its panels."""
    savefig, drawn = Figure.savefig, set()

    def save(figure, file, **options):
        figure.set_layout_engine(None)
        savefig(Figure((0.1, 0.1)) if figure in drawn else figure, file, **options | {"dpi": 20})
        drawn.add(figure)

    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)
    monkeypatch.setattr(Figure, "savefig", save)


def set_defaults(monkeypatch, names, **options):
    """For the arguments that a page leaves out."""
    for name in names:
        monkeypatch.setattr(uqgof, name, partial(getattr(uqgof, name), **options))


def run(page):
    names = {"__name__": "__main__"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[ROOT / page], re.DOTALL)), names)
    return names


def write_files(page):
    """A block whose first line is a comment with one name is a file."""
    for content, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", PAGES[ROOT / page], re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")


def assert_results_are_documented():
    documented = set(re.findall(r"`(\w+)`", PAGES[ROOT / "docs/outputs.md"]))
    for path in Path().glob("*/result.json"):
        assert set(json.loads(path.read_bytes())) - documented == set()


def assert_shows(page, printed, start):
    """The block of the page that starts so holds only lines that were printed."""
    (block,) = (each for each in FENCE.findall(PAGES[ROOT / page]) if each.startswith(f"```\n{start}"))
    assert set(block.splitlines()[1:-1]) <= set(printed.splitlines())


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("verdict", "out/report.html"),
        ("comparing", "out/ranking.csv"),
        ("reweighting", "out/weights.csv"),
        ("conditional", "showers.safetensors"),
        ("analyses", "weighted.safetensors"),
        ("python", "toy.safetensors"),
        ("tilted", "tilted.safetensors"),
        ("studies", "marginals.pdf"),
        ("workspaces", "workspace.json"),
        ("scaling", "null1.jsonl"),
    ],
)
@pytest.mark.usefixtures("coarse")
def test_a_page_runs(name, written, monkeypatch):
    monkeypatch.setattr("uqgof.studies.propagation.CHUNK", 2**12)
    tests = ["validate", "goodness_of_fit", "GoodnessOfFit", "closure", "power"]
    set_defaults(monkeypatch, tests, kernels=uqgof.Kernels(50), reference_size=4096)
    set_defaults(monkeypatch, [*tests, "propagate", "plot_marginals"], n_jobs=1)
    set_defaults(monkeypatch, ["GaussianMixture"], n_starts=1, tol=1e-3)
    run(f"docs/{name}.md")
    assert Path(written).exists()
    assert_results_are_documented()


def test_the_page_on_the_computed_test_runs(monkeypatch):
    set_defaults(monkeypatch, ["goodness_of_fit"], kernels=uqgof.Kernels(50), n_toys=2, n_jobs=1)
    assert run("docs/computed.md")["result"].significance_error > 0


@pytest.mark.usefixtures("small_constants")
def test_the_pages_on_other_libraries_run(monkeypatch):
    assert run("docs/families.md")["result"].pvalue < 0.05
    set_defaults(monkeypatch, ["goodness_of_fit"], kernels=uqgof.Kernels(30), n_toys=2, n_jobs=1)
    assert run("docs/trained.md")["result"].allowance == "scores"


@pytest.mark.usefixtures("coarse")
def test_the_pages_on_sidebands_run(monkeypatch):
    for name, value in {"spectrum.MOST_BINS": 64, "kernels.N_KERNELS": 128, "tail.N_FIELDS": 8}.items():
        monkeypatch.setattr(f"uqgof.sidebands.{name}", value)
    monkeypatch.setattr("uqgof.sidebands.page.write", lambda *_: None)
    assert run("docs/search.md")["result"].verdict == "excess"
    quick = {"model": uqgof.GaussianMixture(4, n_starts=1), "calibration": "asymptotic", "reference_size": 4096}
    set_defaults(monkeypatch, ["validate"], kernels=uqgof.Kernels(30), **quick)
    names = run("docs/tutorials/sidebands.md")
    assert (names["low"] < 80.4 < names["high"], 0.1 < names["observed"] < 1.3) == (True, True)
    assert_results_are_documented()


def test_the_page_on_files_reads_its_columns():
    assert run("docs/files.md")["events"].to_dict("list") == {"pt": [20.5, 31.0], "eta": [0.3, -1.2]}


def test_the_page_on_cuts_gives_what_it_shows(capsys):
    run("docs/selection.md")
    assert_shows("docs/selection.md", capsys.readouterr().out, "              cut")


@pytest.mark.usefixtures("coarse")
def test_the_readme_finds_its_signal(monkeypatch, capsys):
    quick = {"model": uqgof.GaussianMixture(10, n_starts=1), "calibration": "asymptotic", "reference_size": 4096}
    set_defaults(monkeypatch, ["validate"], kernels=uqgof.Kernels(50), **quick)
    run("README.md")
    assert capsys.readouterr().out.startswith("Verdict      data_differ")


def test_the_fitters_tutorial_gives_what_it_shows(monkeypatch, capsys):
    set_defaults(monkeypatch, ["tension", "goodness_of_fit"], n_jobs=1)
    page = "docs/tutorials/tension.md"
    result = run(page)["result"]
    assert_shows(page, capsys.readouterr().out, "Result       height")
    assert result.statistic > 5 * result.null_distribution.max()
    assert Path("MySet/MySet.info").exists()
    assert_results_are_documented()
    write_files(page)
    assert_shows(page, str(uqgof.tension(uqgof.read_measurements("masses.csv"), n_components=2)), "Result       mean")


def test_the_api_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs/make_api.py"))["page"]()
    assert page == PAGES[ROOT / "docs/api.md"], "run `make docs`"


def anchors(text):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text), re.MULTILINE)
    explicit = set(re.findall(r'<a id="(.*?)">', text))
    return explicit | {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_holds_and_the_readme_lists_every_page():
    broken, listed = [], {ROOT / "README.md"}
    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https:)([^#)]*)#?([^)]*)\)", FENCE.sub("", text)):
            target = (path.parent / file).resolve() if file else path
            if not target.exists() or (anchor and anchor not in anchors(PAGES[target])):
                broken.append(f"{path.name}: {file}#{anchor}")
            if path.name == "README.md":
                listed.add(target)
    assert broken == []
    assert set(PAGES) - listed == set()
