from pathlib import Path
from typing import Any


def write(path: Path, comparison: Any) -> None: ...
