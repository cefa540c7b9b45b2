"""Matching the names of columns. It imports neither torch nor pandas, so readers and models can both use it."""

from collections.abc import Sequence
from unicodedata import normalize


def tidied(text: str) -> str:
    """Without the spaces around it, and with each accent joined to its letter, as macOS does not write it."""
    return normalize("NFC", text.strip())


def find_column(name: str, names: Sequence[str]) -> int | None:
    """Its place among the names. The letter case counts only where it tells two of them apart."""
    alike = [place for place, other in enumerate(names) if tidied(other).casefold() == tidied(name).casefold()]
    return names.index(name) if name in names else alike[0] if len(alike) == 1 else None
