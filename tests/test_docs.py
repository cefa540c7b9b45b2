import re
from pathlib import Path


def test_the_python_page_runs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs/python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"__name__": "__main__"})
    assert capsys.readouterr().out.count("p-value") == 2
    assert (tmp_path / "out/result.json").exists()
