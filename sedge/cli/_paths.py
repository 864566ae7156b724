"""Compare the names of files."""

from __future__ import annotations

import unicodedata
from pathlib import Path


def fold_name(name: str | Path) -> str:
    """Make names equal that macOS or Windows takes for one."""
    return unicodedata.normalize("NFC", str(name)).casefold()
