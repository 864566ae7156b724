"""Compare and check the names of files."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection
from pathlib import Path


def fold_name(name: str | Path) -> str:
    """Make names equal that macOS or Windows takes for one."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def check_suffix(path: Path, suffixes: Collection[str]) -> str:
    """Return an output's extension in lower case, if it is one of `suffixes`."""
    suffix = path.suffix.lower()
    if suffix not in suffixes:
        raise ValueError(
            f"Cannot write {path}: its extension must be one of {', '.join(suffixes)}."
        )
    return suffix
