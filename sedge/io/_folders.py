"""List the images in a folder, and pair the files of several folders by name."""

from __future__ import annotations

import errno
import os
import re
import unicodedata
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from sedge._storage._atomic import PathLike

#: The extensions, in lower case, by which a folder's images are recognised.
IMAGE_SUFFIXES = SUFFIXES = frozenset(
    {".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp"}
    | {".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk", ".svs", ".jp2", ".j2k"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".npy", ".mat"}
    | {".avif", ".heic", ".heif", ".pfm"}
)
# What operating systems and network drives leave among a user's files.
_SYSTEM_NAMES = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir"})
# Words that say what a file is for, and not what it shows.
_ROLES = frozenset(
    {"im", "img", "image", "photo", "rgb", "color", "colour", "raw", "volume", "input"}
    | {"gt", "truth", "label", "mask", "seg", "annotation", "manual", "outline"}
    | {"edge", "pred", "prediction", "output", "depth"}
)
_NAMES_SHOWN = 5
_USE_SUBSET = "leave them out (allow_extra=True; --subset in sedge evaluate)"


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


def scan_folder(folder: PathLike, *, recursive: bool = False) -> FolderContents:
    """Sort what a folder holds into images and the rest, so that none goes unnoticed.

    Only hidden files and those of the system, such as ``Thumbs.db``, are left out.

    Parameters
    ----------
    folder : str or path-like
        A folder, which may be empty. A file stands for itself, as an image.
    recursive : bool, default=False
        Whether to look in subfolders too. Links are followed, and a folder with
        several names is entered once.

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
    if not root.is_dir():
        return FolderContents([root], [], [], [])

    found = FolderContents([], [], [], [])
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
            if is_folder and not recursive:
                found.subfolders.append(path)
            elif is_folder and is_link:
                waiting.append(path)  # last, so that a folder keeps its own name
            elif is_folder:
                waiting.appendleft(path)
            elif path.suffix.lower() in IMAGE_SUFFIXES:
                found.images.append(path)
            elif is_link and not os.path.exists(path):
                found.unreadable.append(path)
            else:
                found.other_files.append(path)
    for paths in (found.images, found.other_files, found.subfolders, found.unreadable):
        paths.sort(key=attrgetter("parts"))  # Windows compares paths in lower case
    return found


def list_files(folder: PathLike, *, recursive: bool = False) -> list[Path]:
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

    Returns
    -------
    list of Path

    See Also
    --------
    scan_folder : Also tell what was skipped.
    """
    found = scan_folder(folder, recursive=recursive)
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


def pair_files(
    first: PathLike, *others: PathLike, allow_extra: bool = False
) -> list[tuple[Path, ...]]:
    """Pair each image of a folder with the file of the same name in other folders.

    Extensions and letter case do not count. If two folders have no name in common, the
    words that start or end every name of a folder do not count either, which pairs
    ``img_07.jpg`` with ``07_mask.png``, though not ``train_07`` with ``test_07``.
    Single files pair whatever their names.

    Parameters
    ----------
    first, *others : str or path-like
        Folders or files.
    allow_extra : bool, default=False
        Whether the other folders may hold files with no partner in the first.

    Returns
    -------
    list of tuple of Path
        In the file-name order of the first folder.

    Raises
    ------
    ValueError
        Names the files without a partner, or two files of a folder that share a name.
    """
    files = list_files(first)
    allow_extra = allow_extra or Path(first).is_file()
    columns = [partners_of_all(files, each, allow_extra=allow_extra) for each in others]
    return [(file, *(partners[file] for partners in columns)) for file in files]


def partners_of_all(
    files: Sequence[Path], folder: PathLike, *, allow_extra: bool = True
) -> dict[Path, Path]:
    """Map each of `files` to its namesake in `folder`, which must exist."""
    partners = find_partners(files, folder, allow_extra=allow_extra)
    require_partners([file for file in files if file not in partners], folder)
    return partners


def find_partners(
    files: Sequence[Path], folder: PathLike, *, allow_extra: bool
) -> dict[Path, Path]:
    """Map those of `files` that have a namesake in `folder` to it."""
    candidates = list_files(folder)
    if len(files) == len(candidates) == 1 and Path(folder).is_file():
        return {files[0]: candidates[0]}
    if set(files) & set(candidates):
        raise ValueError(
            f"{folder} is given for both sides of the pairs; use two folders."
        )
    ours, theirs = _by_name(files), _by_name(candidates)
    if not ours.keys() & theirs.keys():
        (our_cores, our_words), (their_cores, their_words) = map(
            _split_shared, (ours, theirs)
        )
        if _name_one_subject(our_words, their_words):
            ours, theirs = our_cores, their_cores
    partners = {file: theirs[name] for name, file in ours.items() if name in theirs}
    if not allow_extra and len(partners) == len(files):
        extra = [file for name, file in theirs.items() if name not in ours]
        require_partners(extra, files[0].parent, _USE_SUBSET)
    return partners


def require_partners(
    lonely: Sequence[Path], where: object, otherwise: str = "move these away"
) -> None:
    """Raise an error that names the files without a partner, if there are any."""
    if lonely:
        count = "1 file has" if len(lonely) == 1 else f"{len(lonely)} files have"
        raise ValueError(
            f"{count} no partner of the same name in {where}: {some_of(lonely)}. Add "
            f"what is missing, or {otherwise}."
        )


def some_of(items: Iterable[object]) -> str:
    """Join the first few items, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + rest


def fold_name(name: str) -> str:
    """Make names equal that macOS or Windows takes for one."""
    return unicodedata.normalize("NFC", name).casefold()


def _by_name(files: Sequence[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for file in files:
        twin = named.setdefault(fold_name(file.stem), file)
        if twin != file:
            raise ValueError(
                f"{twin} and {file.name} share a name, so it is unclear which to pair. "
                "Rename or move one."
            )
    return named


def _split_shared(named: dict[str, Path]) -> tuple[dict[str, Path], set[str]]:
    """Take off the words that start or end every name; return the rest, and them."""
    # A number is one word, so "img_10" and "img_11" share "img" but no digit.
    words = [re.findall(r"\d+|[^\W\d_]+", name) for name in named]
    start = _n_shared(words)
    end = _n_shared([each[start:][::-1] for each in words])
    cores = [" ".join(each[start : len(each) - end]) for each in words]
    if not all(cores) or len(set(cores)) < len(cores):
        return named, set()
    shared = {*words[0][:start], *words[0][len(words[0]) - end :]}
    return dict(zip(cores, named.values(), strict=True)), shared


def _name_one_subject(ours: set[str], theirs: set[str]) -> bool:
    """Accept "img" against "mask", but not "train" against "test", nor 1 against 2."""
    only_ours, only_theirs = (
        {word.isdecimal() for word in words if word.removesuffix("s") not in _ROLES}
        for words in (ours - theirs, theirs - ours)
    )
    return not only_ours & only_theirs


def _n_shared(lists: Sequence[Sequence[str]]) -> int:
    """Count the words with which all the lists start."""
    is_shared = [len(set(words)) == 1 for words in zip(*lists, strict=False)]
    return [*is_shared, False].index(False)
