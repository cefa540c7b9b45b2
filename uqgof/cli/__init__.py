"""The `uqgof` command."""

from uqgof.cli.command import main

__all__ = ["main"]
