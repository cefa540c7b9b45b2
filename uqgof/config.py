"""Which entries of a composed config can change a result."""

from typing import Any

# Where and how it runs
PLACEMENT_KEYS = ("output", "scheduler", "progress", "n_jobs", "test.n_jobs", "model.checkpoint")


def settings_of(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The entries under their dotted names, less those of placement."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= settings_of(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return {key: value for key, value in flat.items() if key not in PLACEMENT_KEYS}
