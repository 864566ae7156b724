"""The hidden file in which a folder remembers what the commands wrote there.

Each line stands for one file as it was once written. It holds the command's name and
three checksums, so it gives away no name, path or option, and stays true when the
folder is moved. Lines are only added, each by one system call, so that several runs
can share a folder without a lock. A line that is lost or torn does no harm beyond
this: its file counts as somebody else's.
"""

from __future__ import annotations

import hashlib
import os
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sedge.cli._paths import fold_name
from sedge.io import atomic_write

RECORD_NAME = ".sedge-outputs"
# The subfolders in which commands keep their further results apart from the main ones.
_EXTRA_FOLDERS = ("overlays", "measurements", "ucm2")

# 128 bits: no two files will agree by accident, and lines stay short.
_N_DIGITS = 32
# Outdated lines are dropped beyond this number, which takes milliseconds to read.
_MAX_OUTDATED_LINES = 2000
# A killed run may have recorded a version that never replaced the one before it.
_N_VERSIONS_KEPT = 2
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
# Windows appends by seeking and then writing, so two threads could write at one place.
_appending = threading.Lock()


class Entry(NamedTuple):
    """One line: a command, and checksums of a file's name, bytes and recipe."""

    command: str
    name: str
    content: str
    recipe: str


def text_checksum(text: str) -> str:
    """Return the checksum of a string."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:_N_DIGITS]


def file_checksum(path: Path) -> str:
    """Return the checksum of a file's bytes, or of the listing of a Zarr folder."""
    if path.is_dir():
        # It may hold terabytes, so the sizes and dates of its files stand for them.
        files = ((file, file.stat()) for file in path.rglob("*") if file.is_file())
        listing = sorted(
            f"{file.relative_to(path).as_posix()} {status.st_size} {status.st_mtime_ns}"
            for file, status in files
        )
        return text_checksum("\n".join(listing))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_N_DIGITS]


def name_checksum(path: Path) -> str:
    """Return the checksum of a file's name, without its folder."""
    return text_checksum(fold_name(path.name))


def read_record(folder: Path) -> dict[str, list[Entry]]:
    """Return a folder's entries by their `name`, oldest first."""
    entries = defaultdict(list)
    with suppress(OSError):  # without a record, no file is ours
        for line in (folder / RECORD_NAME).read_text("ascii", "ignore").splitlines():
            words = line.split()
            if len(words) == len(Entry._fields):
                entry = Entry(*words)
                entries[entry.name].append(entry)
    return dict(entries)


def holds_side_results(folder: Path) -> bool:
    """Tell whether a command filled a folder with overlays, tables or scores.

    Nobody takes those for inputs, so passing over them needs no mention.
    """
    if folder.name in _EXTRA_FOLDERS:
        return any(folder.rglob(RECORD_NAME))
    records = read_record(folder).values()
    return {entry.command for entries in records for entry in entries} == {"evaluate"}


def add_entry(folder: Path, entry: Entry) -> None:
    """Add a line to a folder's record."""
    descriptor = os.open(folder / RECORD_NAME, _APPEND, 0o666)
    with _appending, open(descriptor, "wb") as file:
        file.write(_format(entry).encode("ascii"))


def tidy_record(folder: Path, entries: dict[str, list[Entry]]) -> None:
    """Write a record anew if it is mostly outdated, or if we cannot add to it."""
    path = folder / RECORD_NAME
    n_lines = sum(map(len, entries.values()))
    # In a shared folder the record may be another user's.
    is_locked = path.is_symlink() or (path.exists() and not os.access(path, os.W_OK))
    if n_lines <= _MAX_OUTDATED_LINES and not is_locked:
        return
    present = {name_checksum(file) for file in folder.iterdir()}
    kept = [
        entry
        for name, versions in entries.items()
        if name in present
        for entry in versions[-_N_VERSIONS_KEPT:]
    ]
    if n_lines - len(kept) <= max(len(kept), _MAX_OUTDATED_LINES) and not is_locked:
        return
    # Another run may have added lines since `entries` was read.
    for name, versions in read_record(folder).items():
        kept += versions[len(entries.get(name, ())) :]
    if is_locked:
        path.unlink()
    with atomic_write(path) as partial:
        partial.write_text("".join(map(_format, kept)), "ascii")


def _format(entry: Entry) -> str:
    # The line break comes first, so that a torn line cannot spoil the next one.
    return "\n" + " ".join(entry)
