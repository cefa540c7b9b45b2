import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("verdict", "out/report.html"),
        ("analyses", "weighted.safetensors"),
        ("python", "toy.safetensors"),
        ("studies", "marginals.pdf"),
        ("scaling", "null1.jsonl"),
        ("tension", "MySet/MySet.info"),
    ],
)
def test_a_page_runs(name, written, tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / f"docs/{name}.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"__name__": "__main__"})
    assert (tmp_path / written).exists()
