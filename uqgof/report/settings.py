"""The settings of a run under their dotted names, as pages and tables show them."""

from collections.abc import Iterator
from typing import Any

# Where and how it runs
PLACEMENT_KEYS = ("output", "command", "scheduler", "progress", "n_jobs", "test.n_jobs", "model.checkpoint")


def entries(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key."""
    for key, value in config.items():
        yield from entries(value, f"{prefix}{key}.") if isinstance(value, dict) else [(f"{prefix}{key}", value)]


def settings_of(config: dict[str, Any]) -> dict[str, Any]:
    """The entries under their dotted names, less those of placement."""
    return {key: value for key, value in entries(config) if key.replace(".base.", ".") not in PLACEMENT_KEYS}
