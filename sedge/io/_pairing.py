"""Pair the files of several folders by name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sedge._storage._atomic import PathLike
from sedge.io._folders import fold_name, is_single, list_files, some_of

# Words that say what a file is for, and not what it shows.
_ROLES = frozenset(
    {"im", "img", "image", "photo", "rgb", "color", "colour", "raw", "volume", "input"}
    | {"gt", "truth", "label", "mask", "seg", "segmentation", "annotation", "manual"}
    | {"ome", "outline", "edge", "pred", "prediction", "output", "depth"}
)
# A word is a number or a run of letters. DRIVE and its like number their annotators.
_WORD = re.compile(r"manual\d\b|\d+|[^\W\d_]+")
_USE_SUBSET = "leave them out (allow_extra=True; --subset in sedge evaluate)"

_Words = tuple[str, ...]


def pair_files(
    first: PathLike,
    *others: PathLike,
    allow_extra: bool = False,
    stores: bool = False,
    label_suffix: str | None = None,
) -> list[tuple[Path, ...]]:
    """Pair each image of a folder with the file of the same name in other folders.

    Extensions and letter case do not count. If two folders have no name in common,
    words such as "img", "mask" and "gt" do not count either, which pairs
    ``img_07.jpg`` with ``07_mask.png``, though not ``train_07`` with ``test_07``.
    Single files pair whatever their names.

    Parameters
    ----------
    first, *others : str or path-like
        Folders or files.
    allow_extra : bool, default=False
        Whether the other folders may hold files with no partner in the first.
    stores : bool, default=False
        Whether a folder's HDF5 files and Zarr folders count as images.
    label_suffix : str, optional
        How the names in the other folders end, such as "_mask" or "_seg.png". Their
        other files are left out.

    Returns
    -------
    list of tuple of Path
        In the file-name order of the first folder.

    Raises
    ------
    ValueError
        Names the files without a partner, or two files of a folder that share a name.
    """
    files = list_files(first, stores=stores)
    names = [
        name_labels(list_files(folder, stores=stores), label_suffix, folder)
        for folder in others
    ]
    columns = [_partners(files, *each) for each in zip(names, others, strict=True)]
    if not allow_extra and not is_single(first):
        for candidates, partners in zip(names, columns, strict=True):
            extra = candidates.keys() - partners.values()
            require_partners(sorted(extra), first, _USE_SUBSET)
    return [(file, *(partners[file] for partners in columns)) for file in files]


def find_partners(
    files: Sequence[PathLike], folder: PathLike, *, stores: bool = False
) -> dict[Path, Path]:
    """Find the namesake of each file in a folder, by the rules of `pair_files`.

    Parameters
    ----------
    files : sequence of str or path-like
        Files with different names.
    folder : str or path-like
        A folder with a partner for each, and perhaps more; or one file for one file.
    stores : bool, default=False
        As for `pair_files`.

    Returns
    -------
    dict
        From each file to its partner.
    """
    names = name_labels(list_files(folder, stores=stores), None, folder)
    return _partners([Path(file) for file in files], names, folder)


def name_labels(
    files: Sequence[Path], suffix: str | None, place: PathLike
) -> dict[Path, str]:
    """Return the files whose names end in a suffix, each with its image's name."""
    if suffix is None:
        return {file: file.stem for file in files}
    if suffix == "":
        raise ValueError("label_suffix is empty. Leave it out.")
    names = {file: name for file in files if (name := _without_suffix(file, suffix))}
    if not names:
        raise ValueError(
            f"No file of labels in {place} has a name that ends in {suffix!r}. Check "
            "label_suffix (--label-suffix)."
        )
    return names


def _without_suffix(file: Path, suffix: str) -> str | None:
    """Take the suffix off a name, which may or may not include the extension."""
    ending = fold_name(suffix)
    for name in (fold_name(file.stem), fold_name(file.name)):
        if name.endswith(ending):
            return name.removesuffix(ending)
    return None


def _partners(
    paths: Sequence[Path], names: Mapping[Path, str], folder: PathLike
) -> dict[Path, Path]:
    candidates = list(names)
    if len(paths) == 1 and is_single(folder):
        return {paths[0]: candidates[0]}
    if same_files(paths, candidates):
        raise ValueError(
            f"{folder} is given for both sides of the pairs; use two folders."
        )
    partners = match_names(paths, names)
    require_partners([file for file in paths if file not in partners], folder)
    return partners


def match_names(files: Sequence[Path], names: Mapping[Path, str]) -> dict[Path, Path]:
    """Map those of `files` that have a namesake to it; `names` gives the candidates."""
    ours = _by_name({file: file.stem for file in files})
    theirs = _by_name(names)
    if ours.keys() & theirs.keys():
        return {file: theirs[name] for name, file in ours.items() if name in theirs}
    for our_keys, their_keys, needs_all in _looser_names(list(ours), list(theirs)):
        our_files = dict(zip(our_keys, ours.values(), strict=True))
        their_files = dict(zip(their_keys, theirs.values(), strict=True))
        is_distinct = len(our_files) == len(ours) and len(their_files) == len(theirs)
        shared = [key for key in our_files if key and key in their_files]
        if is_distinct and len(shared) >= (len(ours) if needs_all else 1):
            return {our_files[key]: their_files[key] for key in shared}
    return {}


def same_files(ours: Sequence[Path], theirs: Sequence[Path]) -> set[Path]:
    """Return those of `ours` that are among `theirs`, however the folders are spelt."""
    folders = {path.parent for path in (*ours, *theirs)}
    real = {folder: folder.resolve() for folder in folders}
    known = {(real[path.parent], path.name) for path in theirs}
    return {path for path in ours if (real[path.parent], path.name) in known}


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


def _by_name(names: Mapping[Path, str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file, name in names.items():
        namesake = files.setdefault(fold_name(name), file)
        if namesake != file:
            raise ValueError(
                f"{namesake} and {file.name} share a name, so it is unclear which to "
                "pair. Rename or move one."
            )
    return files


def _looser_names(
    ours: Sequence[str], theirs: Sequence[str]
) -> Iterator[tuple[list[_Words], list[_Words], bool]]:
    """Yield other keys for both sides, and whether every file must then pair."""
    our_words = [_without_roles(name) for name in ours]
    their_words = [_without_roles(name) for name in theirs]
    yield our_words, their_words, False
    # One side may name the subject where the other does not, as in "scan_07" and
    # "mask_07". If both name one, they are different subjects.
    yield _without_own(our_words, their_words), their_words, True
    yield our_words, _without_own(their_words, our_words), True


def _without_roles(name: str) -> _Words:
    words = _WORD.findall(name.replace("_", " "))
    return tuple(word for word in words if word.rstrip("s0123456789") not in _ROLES)


def _without_own(names: Sequence[_Words], others: Sequence[_Words]) -> list[_Words]:
    """Drop the words that all of `names` have and not all `others`, but no number."""
    own = set(names[0]).intersection(*names) - set(others[0]).intersection(*others)
    own = {word for word in own if not word.isdecimal()}
    return [tuple(word for word in name if word not in own) for name in names]
