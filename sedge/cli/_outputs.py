"""The one way in which a command writes files, so that it destroys no one's work.

A command replaces a file only if the same command wrote exactly those bytes under
that name, or if ``--overwrite`` is given. It never replaces one of its inputs::

    outputs = Outputs("train", overwrite=args.overwrite)
    outputs.claim([args.output], inputs=files)  # before any work
    with outputs.writing(args.output) as partial:
        sedge.save(model, partial)
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sedge.cli._console import some_of
from sedge.cli._record import (
    Entry,
    add_entry,
    file_checksum,
    name_checksum,
    read_record,
    tidy_record,
)
from sedge.io import atomic_write, is_zarr

_NO_RECIPE = "-"


def add_overwrite_argument(parser: argparse.ArgumentParser) -> None:
    """Add the `overwrite` that `Outputs` takes."""
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace files that this command did not write, or that were "
        "changed since",
    )


class _Version(NamedTuple):
    """What tells, without reading a file, that it has not changed."""

    inode: int
    size: int
    modified: int


class Outputs:
    """The files that one run of a command writes. Threads may share it.

    Parameters
    ----------
    command : str
        The name of the command, such as "detect".
    overwrite : bool
        Whether to replace other files than the command's own.
    """

    def __init__(self, command: str, *, overwrite: bool) -> None:
        self._command = command
        self._overwrite = overwrite
        self._records: dict[Path, dict[str, list[Entry]]] = {}
        # The files that were found to be ours, as they were then.
        self._checked: dict[Path, tuple[_Version, set[str]]] = {}

    def claim(self, paths: Iterable[Path], *, inputs: Iterable[Path] = ()) -> None:
        """Raise unless every path can and may be written. No output is touched."""
        paths = list(paths)
        existing = [path for path in paths if os.path.lexists(path)]
        _refuse_inputs(existing, inputs)
        for path in existing:
            if path.exists() and not (path.is_file() or is_zarr(path)):
                what = "a folder" if path.is_dir() else "not an ordinary file"
                raise ValueError(f"Cannot write {path}: it is {what}.")
        folders = {path.parent: path for path in paths}
        for path in folders.values():
            _refuse_unwritable_folder(path)
        self._refuse_foreign(existing)
        for folder in folders:
            tidy_record(folder, self._record(folder))

    def is_current(self, path: Path, recipe: str) -> bool:
        """Tell whether this command made the file, as it is now, from `recipe`."""
        return recipe in self._recipes(path)

    @contextmanager
    def writing(self, path: Path, recipe: str = _NO_RECIPE) -> Iterator[Path]:
        """Yield a hidden path to write to, which replaces `path` on success.

        Folders are made as needed. `recipe` is a checksum of all that the content
        depends on, for `is_current`.
        """
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as partial, _naming_output(path, partial):
            yield partial
            content = file_checksum(partial)
            # Hours may have passed since `claim`.
            if os.path.lexists(path) and not self._overwrite:
                if not self._recipes(path):
                    self._records.pop(path.parent, None)  # another run's, perhaps
                self._refuse_foreign([path])
            # The entry comes first, so that wherever a kill strikes, the file under
            # this name is on record.
            entry = Entry(self._command, name_checksum(path), content, recipe)
            add_entry(path.parent, entry)

    def discard(self, paths: Iterable[Path]) -> None:
        """Delete those of the files that this command wrote and no one has changed."""
        for path in paths:
            if self._recipes(path):
                path.unlink(missing_ok=True)

    def _refuse_foreign(self, existing: list[Path]) -> None:
        if self._overwrite:
            return
        foreign = [path for path in existing if not self._recipes(path)]
        if foreign:
            raise ValueError(
                f"`sedge {self._command}` replaces only its own unchanged results, and "
                f"so not {some_of(foreign)}. Choose another -o, or pass --overwrite."
            )

    def _recipes(self, path: Path) -> set[str]:
        """Return the recipes from which this command made a file; none if foreign."""
        try:
            status = path.stat()
            version = _Version(status.st_ino, status.st_size, status.st_mtime_ns)
            if path in self._checked and self._checked[path][0] == version:
                return self._checked[path][1]
            entries = self._record(path.parent).get(name_checksum(path), [])
            ours = [entry for entry in entries if entry.command == self._command]
            content = file_checksum(path) if ours else None
        except OSError:
            return set()
        recipes = {entry.recipe for entry in ours if entry.content == content}
        if recipes and path.is_file():  # a folder's own date says nothing
            self._checked[path] = version, recipes
        return recipes

    def _record(self, folder: Path) -> dict[str, list[Entry]]:
        record = self._records.get(folder)
        if record is None:
            record = self._records[folder] = read_record(folder)
        return record


def _refuse_inputs(existing: list[Path], inputs: Iterable[Path]) -> None:
    """Raise if an output is an input, under whatever name or link."""
    if not existing:
        return
    protected = {_identity(path): path for path in inputs if path.exists()}
    if any(path.is_dir() for path in existing):  # a Zarr folder may hold an input
        for path in list(protected.values()):
            protected |= dict.fromkeys(map(_identity, path.resolve().parents), path)
    for path in existing:
        if path.exists() and _identity(path) in protected:
            raise ValueError(
                f"Writing {path} would overwrite the input "
                f"{protected[_identity(path)]}. Choose another -o."
            )


def _identity(path: Path) -> tuple[int, int] | Path:
    status = path.stat()
    # Some network drives give every file the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _refuse_unwritable_folder(path: Path) -> None:
    """Raise unless the file's folder can be written to, or made."""
    for folder in path.parents:
        if not os.path.lexists(folder):
            continue
        if not folder.is_dir():
            raise ValueError(f"Cannot write {path}: {folder} is not a folder.")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise ValueError(
                f"Cannot write {path}: the folder {folder} is read-only. Choose "
                "another -o."
            )
        return


@contextmanager
def _naming_output(path: Path, partial: Path) -> Iterator[None]:
    """Make errors name the output, and not the hidden file that stands in for it."""
    try:
        yield
    except (ValueError, OSError) as error:
        if str(partial) in str(error) or str(partial) == getattr(error, "filename", ""):
            if isinstance(error, OSError) and error.strerror:
                reason = error.strerror.replace(str(partial), str(path))
                raise OSError(error.errno, reason, str(path)) from error
            raise ValueError(str(error).replace(str(partial), str(path))) from error
        raise
