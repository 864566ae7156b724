"""List the images in a folder."""

from __future__ import annotations

import errno
import os
import unicodedata
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from sedge._storage._atomic import PathLike
from sedge._storage._atomic import is_zarr as is_zarr

#: The extensions, in lower case, by which a folder's images are recognised.
IMAGE_SUFFIXES = frozenset(
    {".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp"}
    | {".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk", ".svs", ".jp2", ".j2k"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".npy", ".mat"}
    | {".avif", ".heic", ".heif", ".pfm"}
)
#: The extensions of HDF5 files and Zarr folders. They may hold anything, so they count
#: as a folder's images only where volumes are asked for.
STORE_SUFFIXES = (".h5", ".hdf5", ".hdf", ".zarr")
# What operating systems and network drives leave among a user's files.
_SYSTEM_NAMES = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir"})
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class FolderContents:
    """The images of a folder, and what else it holds, each in file-name order.

    Attributes
    ----------
    images : list of Path
        Files with the extension of an image.
    other_files : list of Path
        Files of any other type.
    subfolders : list of Path
        Folders that were not entered, as the scan was not recursive.
    unreadable : list of Path
        Subfolders that could not be opened, and links that lead nowhere.
    """

    images: list[Path]
    other_files: list[Path]
    subfolders: list[Path]
    unreadable: list[Path]


def scan_folder(
    folder: PathLike, *, recursive: bool = False, stores: bool = False
) -> FolderContents:
    """Sort what a folder holds into images and the rest, so that none goes unnoticed.

    Only hidden files and those of the system, such as ``Thumbs.db``, are left out.

    Parameters
    ----------
    folder : str or path-like
        A folder, which may be empty. A file or a Zarr folder stands for itself.
    recursive : bool, default=False
        Whether to look in subfolders too. Links are followed, and a folder with
        several names is entered once.
    stores : bool, default=False
        Whether HDF5 files and Zarr folders count as images.

    Returns
    -------
    FolderContents

    See Also
    --------
    list_files : Only the images, or an error if some could be missing.
    """
    root = Path(folder)
    if not root.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(root))
    if not root.is_dir() or is_zarr(root):
        return FolderContents([root], [], [], [])

    found = FolderContents([], [], [], [])
    suffixes = IMAGE_SUFFIXES.union(STORE_SUFFIXES if stores else ())
    # A link to a folder above would lead back here, by way of all its neighbours.
    entered = set(root.resolve().parents)
    waiting = deque([root])
    while waiting:
        current = waiting.popleft()
        if current.resolve() in entered:
            continue
        entered.add(current.resolve())
        try:
            with os.scandir(current) as listing:
                entries = sorted(listing, key=attrgetter("name"))
        except OSError:
            if current is root:
                raise
            found.unreadable.append(current)
            continue
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
                continue
            path = current / entry.name
            is_link = entry.is_symlink()
            is_folder = os.path.isdir(path) if is_link else entry.is_dir()
            is_folder = is_folder and not is_zarr(path)
            if is_folder and not recursive:
                found.subfolders.append(path)
            elif is_folder and is_link:
                waiting.append(path)  # last, so that a folder keeps its own name
            elif is_folder:
                waiting.appendleft(path)
            elif path.suffix.lower() in suffixes:
                found.images.append(path)
            elif is_link and not os.path.exists(path):
                found.unreadable.append(path)
            else:
                found.other_files.append(path)
    for paths in (found.images, found.other_files, found.subfolders, found.unreadable):
        paths.sort(key=attrgetter("parts"))  # Windows compares paths in lower case
    return found


def list_files(
    folder: PathLike, *, recursive: bool = False, stores: bool = False
) -> list[Path]:
    """List the images of a folder in file-name order.

    Hidden files and those with other extensions, such as ``Thumbs.db``, are skipped.
    Extensions may be in upper case.

    Parameters
    ----------
    folder : str or path-like
        A folder with at least one image. A file stands for itself.
    recursive : bool, default=False
        Whether to look in subfolders too, linked ones included. One that cannot be
        opened is an error.
    stores : bool, default=False
        Whether HDF5 files and Zarr folders count as images.

    Returns
    -------
    list of Path

    See Also
    --------
    scan_folder : Also tell what was skipped.
    """
    found = scan_folder(folder, recursive=recursive, stores=stores)
    if recursive and found.unreadable:
        raise ValueError(
            f"Cannot open {some_of(found.unreadable)}. Check the permissions or the "
            "link, or list the rest with sedge.io.scan_folder."
        )
    if not found.images:
        names = [path.name for path in found.subfolders]
        hint = f" Did you mean a subfolder ({some_of(names)})?" if names else ""
        raise ValueError(
            f"{folder} holds no PNG, JPEG, TIFF, .npy, .mat or other image.{hint}"
        )
    return found.images


def is_single(path: PathLike) -> bool:
    """Tell whether a path names one image, and not a folder of them."""
    return Path(path).is_file() or is_zarr(path)


def some_of(items: Iterable[object]) -> str:
    """Join the first few items, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + rest


def fold_name(name: str) -> str:
    """Make names equal that macOS or Windows takes for one."""
    return unicodedata.normalize("NFC", name).casefold()
