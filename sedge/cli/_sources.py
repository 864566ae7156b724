"""Find the input files of a batch, and give each a name of its own for its result."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from sedge import io
from sedge.cli._console import count, some_of
from sedge.cli._paths import fold_name
from sedge.cli._record import holds_side_results

# What a shell's `photos/*` brings along, and a listing of `photos` leaves out.
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", ".ds_store")


@dataclass
class Sources:
    """The files to read, and everything that was passed over."""

    #: Each file's path within the folder that was given, or else its bare name.
    names: dict[Path, Path] = field(default_factory=dict)
    other_files: list[Path] = field(default_factory=list)
    in_output: list[Path] = field(default_factory=list)
    subfolders: list[Path] = field(default_factory=list)
    unreadable: list[Path] = field(default_factory=list)

    def describe_skipped(self, *, quiet: bool = False) -> Iterator[str]:
        """Yield a sentence for each reason for which something was skipped."""
        if videos := [file for file in self.other_files if is_video(file)]:
            yield (
                f"Skipped {count(len(videos), 'video')}, which `sedge detect` takes "
                f"only by name: {some_of(videos)}."
            )
        if files := [f for f in self.other_files if not is_video(f)]:
            number = count(len(files), "file")
            yield f"Skipped {number} of unknown type: {some_of(files)}."
        if quiet:
            return
        if folders := self.subfolders:
            number = count(len(folders), "subfolder")
            yield f"Skipped {number}, which -r includes: {some_of(folders)}."
        if files := self.in_output:
            yield f"Skipped {count(len(files), 'image')} inside the output folder."


def is_video(path: Path) -> bool:
    """Tell a video by its name."""
    return path.suffix.lower() in io.VIDEO_SUFFIXES


def find_sources(
    inputs: Sequence[Path], output: Path, *, recursive: bool, stores: bool = False
) -> Sources:
    """List the given files, and the images in the given folders, each once."""
    sources = Sources()
    seen: set[str] = set()
    for path in inputs:
        if os.path.isdir(path) and not io.is_zarr(path):
            names = _scan(path, output, recursive, stores, sources)
        elif len(inputs) > 1 and path.name.lower() in _SYSTEM_FILES:
            continue
        else:
            names = {path: Path(path.name)}
        for file, name in names.items():
            if os.path.abspath(file) not in seen:
                seen.add(os.path.abspath(file))
                sources.names[file] = name
    if not sources.names:
        reasons = list(sources.describe_skipped())
        if sources.unreadable:
            reasons.append(f"Cannot open {some_of(sources.unreadable)}.")
        raise ValueError(
            " ".join([f"There is no image to read in {some_of(inputs)}.", *reasons])
        )
    return sources


def distinct_stems(names: dict[Path, Path]) -> dict[Path, Path]:
    """Name outputs without extension; namesakes keep their folders, then extensions."""
    if _find_namesakes(_without_suffixes(names)):
        paths = {file: Path(os.path.abspath(file)) for file in names}
        roots = {paths[file].parts[: -len(name.parts)] for file, name in names.items()}
        if len(roots) > 1:
            distinct = without_shared_folders(list(paths.values()))
            names = dict(zip(names, map(Path, distinct), strict=True))
    stems = _without_suffixes(names)
    for file in _find_namesakes(stems):
        stems[file] = names[file]
    if clashing := _find_namesakes(stems):
        raise ValueError(
            f"{some_of(clashing)} would share an output file. Rename one of them."
        )
    return stems


def without_shared_folders(paths: Sequence[PurePath]) -> list[PurePath]:
    """Make absolute paths relative to the folder above them all.

    Paths on different Windows drives have none, so each drive becomes a folder.
    """
    for folder in paths[0].parents:
        if all(path.parent.is_relative_to(folder) for path in paths):
            return [path.relative_to(folder) for path in paths]
    drives = ["".join(filter(str.isalnum, path.drive)) for path in paths]
    return [
        PurePath(drive, *path.parts[1:])
        for drive, path in zip(drives, paths, strict=True)
    ]


def _scan(
    folder: Path, output: Path, recursive: bool, stores: bool, sources: Sources
) -> dict[Path, Path]:
    """Return the names of a folder's images, and note the rest in `sources`."""
    if output.is_dir() and folder.samefile(output):
        raise ValueError(
            f"{output} is both input and output, so results could overwrite images "
            "or be taken for them. Choose another -o."
        )
    try:
        contents = io.scan_folder(folder, recursive=recursive, stores=stores)
    except OSError:
        sources.unreadable.append(folder)
        return {}
    results = output.resolve()
    sources.other_files += contents.other_files
    sources.unreadable += contents.unreadable
    sources.subfolders += [
        sub
        for sub in contents.subfolders
        if sub.resolve() != results and not holds_side_results(sub)
    ]

    # Earlier results are no input, unless the folder that was given lies among them.
    of_results: set[Path] = set()
    if not folder.resolve().is_relative_to(results):
        parents = {file.parent for file in contents.images}
        of_results = {sub for sub in parents if sub.resolve().is_relative_to(results)}
    names = {}
    for file in contents.images:
        if file.parent in of_results:
            sources.in_output.append(file)
        else:
            names[file] = file.relative_to(folder)
    return names


def _without_suffixes(names: dict[Path, Path]) -> dict[Path, Path]:
    return {file: name.with_suffix("") for file, name in names.items()}


def _find_namesakes(stems: dict[Path, Path]) -> list[Path]:
    n_uses = Counter(map(fold_name, stems.values()))
    return [file for file, stem in stems.items() if n_uses[fold_name(stem)] > 1]
