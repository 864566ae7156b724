"""List the images in a folder, and pair the files of several folders by name."""

from __future__ import annotations

import errno
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from sedge._storage._atomic import PathLike

SUFFIXES = frozenset(
    {".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp"}
    | {".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk", ".svs", ".jp2", ".j2k"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".npy", ".mat"}
)
_JUNK_FOLDERS = ("__MACOSX", "@eaDir")
# Words that say what a file is for, and not what it shows.
_ROLES = frozenset(
    {"im", "img", "image", "photo", "rgb", "color", "colour", "raw", "volume", "input"}
    | {"gt", "truth", "label", "mask", "seg", "annotation", "manual", "outline"}
    | {"edge", "pred", "prediction", "output", "depth"}
)
_NAMES_SHOWN = 5
_USE_SUBSET = "leave them out (allow_extra=True; --subset in sedge evaluate)"


def list_files(folder: PathLike, *, recursive: bool = False) -> list[Path]:
    """List the images of a folder in file-name order.

    Hidden files and those with other extensions, such as ``Thumbs.db``, are skipped.
    Extensions may be in upper case.

    Parameters
    ----------
    folder : str or path-like
        A folder with at least one image. A file stands for itself.
    recursive : bool, default=False
        Whether to look in subfolders too.

    Returns
    -------
    list of Path
    """
    folder = Path(folder)
    if not folder.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(folder))
    if not folder.is_dir():
        return [folder]
    files = _walk(folder, recursive)
    if not files:
        subfolders = [
            path.name for path in sorted(folder.iterdir()) if _is_subfolder(path)
        ]
        hint = (
            f" Did you mean a subfolder ({some_of(subfolders)})?" if subfolders else ""
        )
        raise ValueError(
            f"{folder} holds no PNG, JPEG, TIFF, .npy, .mat or other image.{hint}"
        )
    return files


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


def _walk(folder: Path, recursive: bool) -> list[Path]:
    files = []
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if (
            path.suffix.lower() in SUFFIXES
            and not path.name.startswith(".")
            and not path.is_dir()
        ):
            files.append(path)
        elif recursive and _is_subfolder(path) and not path.is_symlink():
            files += _walk(path, recursive)
    return files


def _is_subfolder(path: Path) -> bool:
    return (
        not path.name.startswith(".")
        and path.name not in _JUNK_FOLDERS
        and path.is_dir()
    )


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
