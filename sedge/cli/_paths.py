"""Treat the names of files alike on every system."""

from __future__ import annotations

import argparse
import glob
import os
import re
import unicodedata
from itertools import takewhile
from pathlib import Path

_SIZE = re.compile(r"[\d.]+([eE][-+]?\d+)?")


def fold_name(name: str | Path) -> str:
    """Make names equal that macOS or Windows takes for one."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def expand_home(word: str) -> str:
    """Read ``~/photos`` as a Unix shell does, and Windows' shells do not."""
    return os.path.expanduser(word) if word.startswith(("~/", f"~{os.sep}")) else word


def expand_wildcards(args: argparse.Namespace) -> None:
    """Expand ``*`` and ``?`` in each list of paths, which Windows leaves to us."""
    for value in vars(args).values():
        if isinstance(value, list) and all(isinstance(item, Path) for item in value):
            value[:] = [path for given in value for path in _matches(given)]


def move_spacing_last(words: list[str]) -> list[str]:
    """Move --spacing and its sizes from before a file, which it would take for one."""
    end = words.index("--") if "--" in words else len(words)
    starts = [index for index in range(end) if words[index] == "--spacing"]
    if not starts:
        return words
    start = starts[-1]
    sizes = list(takewhile(_SIZE.fullmatch, words[start + 1 : start + 4]))
    stop = start + 1 + len(sizes)
    # Any other word, such as a unit, stays and is refused as a size.
    if not sizes or stop == end or not os.path.lexists(_matches(Path(words[stop]))[0]):
        return words
    return words[:start] + words[stop:end] + words[start:stop] + words[end:]


def _matches(given: Path) -> list[Path]:
    if os.path.lexists(given) or not any(mark in str(given) for mark in "*?"):
        return [given]
    # Brackets are common in names, and no wildcard on Windows.
    matches = glob.glob(str(given).replace("[", "[[]"))
    return [Path(match) for match in sorted(matches)] or [given]
