"""Write files whole or not at all."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Write a file under a hidden name, and give it its own only once it is whole.

    If the block raises, the hidden file is removed and an earlier file stays as it
    was. Otherwise the new file takes over the earlier one's permissions.

    Parameters
    ----------
    path : str or path-like
        The file to make or replace, in a folder that exists. With the extension .zarr
        it is a Zarr folder, which the block must make.

    Yields
    ------
    Path
        Where to write. It has the extension of `path`, for writers that go by it.

    Raises
    ------
    OSError
        Names `path` if writing fails, as on a full disk.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sedge.io import atomic_write
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with atomic_write(pathlib.Path(folder, "scores.csv")) as hidden:
    ...         hidden.write_text("ods,0.74")
    8
    """
    path = Path(path)
    check_destination(path)
    partial = path.with_name(f".sedge-{secrets.token_hex(8)}{path.suffix}")
    earlier = path.stat() if path.exists() else None
    try:
        # A private file must not be readable by others while it is written.
        if path.is_dir():
            partial.mkdir(stat.S_IRWXU)
        elif earlier is not None and path.suffix.lower() != ".zarr":
            partial.touch(stat.S_IRUSR | stat.S_IWUSR)
        yield partial
        if earlier is not None:
            _copy_permissions(earlier, partial)
        (_replace_folder if partial.is_dir() else Path.replace)(partial, path)
    except OSError as error:
        is_about_output = error.filename is None or str(error.filename) == str(partial)
        if error.errno is None or not is_about_output:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):  # never hide the error that brought us here
            _remove(partial)


def check_destination(path: Path) -> None:
    """Refuse a path at which no file can be made."""
    if not path.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {path}: the folder {path.parent} does not exist. "
            "Create it first."
        )
    is_store = path.suffix.lower() == ".zarr" and path.is_dir()
    if is_store and (is_zarr(path) or not any(path.iterdir())):
        return
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Name a file.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is a device or a pipe. Name a file.")


def is_zarr(path: PathLike) -> bool:
    """Tell whether a path is a Zarr folder, which sedge treats as one file.

    Parameters
    ----------
    path : str or path-like
        Any path. An array or a group counts, of either version of the format.

    Returns
    -------
    bool
    """
    markers = "zarr.json", ".zarray", ".zgroup"
    return any(os.path.isfile(Path(path, name)) for name in markers)


def _replace_folder(partial: Path, path: Path) -> None:
    """Move a folder into place. No system call replaces one that holds something."""
    if not os.path.lexists(path):
        partial.rename(path)
        return
    earlier = path.rename(partial.with_suffix(".old"))
    try:
        partial.rename(path)
    except BaseException:
        earlier.rename(path)
        raise
    _remove(earlier)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def _copy_permissions(earlier: os.stat_result, path: Path) -> None:
    # Only root may give a file away, and some file systems have no permissions.
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, -1, earlier.st_gid)
            os.chown(path, earlier.st_uid, -1)
    with suppress(OSError):
        path.chmod(stat.S_IMODE(earlier.st_mode))
