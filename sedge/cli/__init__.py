"""The ``sedge`` command."""

from sedge.cli._main import main

__all__ = ["main"]
