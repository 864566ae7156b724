"""Pair the files that `sedge evaluate` scores, check their sizes, and read them."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import sedge
from sedge import io
from sedge.cli._console import count, say, some_of
from sedge.cli._evaluate_options import given
from sedge.cli._record import holds_side_results
from sedge.datasets import FileSequence

Content = Literal["edges", "ucm", "labels", "segmentations"]
_Aligned = tuple[FileSequence, FileSequence, dict[Path, list[int]]]


class Source(NamedTuple):
    """A file of truth, and each method's file of maps for it."""

    #: The file of truth, or the one that the truth is laid over.
    reference: Path
    maps: tuple[Path, ...]
    n_pages: int


class Pairing:
    """The files of all methods and their truth. Making one decodes no pixels.

    Truth is usually read from the namesake of each map. If it must first be laid over
    an image, as with --images or shapes in JSON, `load_folder` does that.

    Attributes
    ----------
    sources : list of Source
        In the file-name order of the first method.
    contents : list of str
        What each method's files hold.
    """

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        for folder in args.maps:
            report_skipped(folder)
        canvas = args.images or (args.maps[0] if holds_shapes(args) else None)
        if canvas is None:
            report_skipped(args.truth)
        self._aligned = None if canvas is None else align_truth(canvas, args)
        self.sources: list[Source] = []
        # For each method, a file of each content that was met.
        self._examples: list[dict[Content, Path]] = [{} for _ in args.maps]
        self._is_on_earth = False
        #: Whether any truth that was read so far has unlabelled pixels.
        self.has_unlabelled = False
        problems = []
        for reference, *files in self._pair():
            try:
                self.sources.append(self._check_source(reference, files))
            except ValueError as error:
                problems.append(str(error))
        if len(problems) > 1:
            more = count(len(problems) - 1, "more pair")
            raise ValueError(f"{problems[0]} {more} cannot be scored either.")
        if problems:
            raise ValueError(problems[0])
        check_variable(self.files, args)
        self.contents = [_only_content(each, args) for each in self._examples]
        for folder, content in zip(args.maps, self.contents, strict=True):
            if self._is_on_earth and content in ("edges", "labels"):
                align_truth(folder, args)  # refuses truth that lies somewhere else

    @property
    def files(self) -> list[Path]:
        """The files that were paired."""
        return [file for each in self.sources for file in (each.reference, *each.maps)]

    def read(self, source: Source) -> Iterator[tuple[Any, ...]]:
        """Yield, page by page, the truth and then each method's prediction."""
        predictions = [
            _read_predictions(file, content, self._args)
            for file, content in zip(source.maps, self.contents, strict=True)
        ]
        yield from zip(self._read_truth(source), *predictions, strict=True)

    def _pair(self) -> list[tuple[Path, ...]]:
        """Return rows of a reference and each method's file for it."""
        args = self._args
        columns = []
        for folder in args.maps:
            if self._aligned is None:
                pairs = pair_with_truth(folder, args)
            else:
                pairs = pair_with_images(folder, self._aligned, args, args.maps[0])
            columns.append({reference: file for file, reference in pairs})
        require_same_images(args.maps, columns)
        return [(key, *(column[key] for column in columns)) for key in columns[0]]

    def _check_source(self, reference: Path, files: list[Path]) -> Source:
        args = self._args
        reading = map_reading if reference in files else _truth_reading
        truth = io.read_header(reference, **reading(reference, args))
        self._is_on_earth |= truth.georeference is not None
        for file, examples in zip(files, self._examples, strict=True):
            examples.setdefault(_check_pair(file, reference, truth, args), file)
        return Source(reference, tuple(files), truth.n_pages)

    def _read_truth(self, source: Source) -> Iterator[Any]:
        args = self._args
        pages: Iterator[Any]
        if self._aligned is None:
            pages = io.read_annotation_pages(
                source.reference,
                kind=args.kind,
                unlabelled=args.unlabelled,
                **_truth_reading(source.reference, args),
            )
        else:
            X, y, indices = self._aligned
            own = indices[source.reference.absolute()]
            pages = (y[index] for index in own)
        for page, truth in enumerate(pages):
            self.has_unlabelled |= any(each.unlabelled is not None for each in truth)
            yield without_gaps(truth, X[own[page]]) if args.images else truth


def without_gaps(truth: list[Any], image: Any) -> list[Any]:
    """Leave out the truth where its image shows nothing, as a detector's score does."""
    raster = image if isinstance(image, sedge.Raster) else sedge.Raster(image)
    missing = raster.find_missing()
    # A cut-out's silhouette lies on the rim of its missing pixels.
    if missing is None or raster.is_cut_out:
        return truth
    return [each.without(missing) for each in truth]


def unused_unlabelled_error(args: argparse.Namespace) -> ValueError | None:
    """Return the error for an --unlabelled that has marked nothing, if it was given."""
    if args.unlabelled in (None, "none"):
        return None
    return ValueError(
        "No label has the value given to --unlabelled. Correct it, or leave it out."
    )


def pair_with_truth(
    folder: Path, args: argparse.Namespace, *, stores: bool = False
) -> list[tuple[Path, ...]]:
    """Pair each of a method's files with the file of its truth."""
    return io.pair_files(
        folder,
        args.truth,
        allow_extra=args.subset,
        stores=stores,
        label_suffix=args.label_suffix,
    )


def pair_with_images(
    folder: Path, aligned: _Aligned, args: argparse.Namespace, stand_in: Path
) -> list[tuple[Path, ...]]:
    """Pair each of a method's files with the one that its truth is laid over."""
    if args.images is None and folder is stand_in:
        return [(file, file) for file in io.list_files(folder)]
    X, y, _ = aligned
    if args.label_suffix and y.paths[0][0].suffix.lower() in io.IMAGE_SUFFIXES:
        # The folder of the images may hold the truth too, so go by way of that.
        pairs = zip(X.paths, y.paths, strict=True)
        images = {truth[0].absolute(): image[0] for image, truth in pairs}
        return [
            (file, images[truth.absolute()])
            for file, truth in pair_with_truth(folder, args)
        ]
    return io.pair_files(folder, args.images or stand_in, allow_extra=args.subset)


def require_same_images(folders: Sequence[Path], columns: Sequence[Any]) -> None:
    """Refuse methods that have maps for different files of the truth."""
    for folder, column in zip(folders, columns, strict=True):
        if unshared := sorted(set(column) ^ set(columns[0])):
            raise ValueError(
                f"Methods are compared on the same images, but only one of "
                f"{folders[0]} and {folder} has maps for {some_of(unshared)}."
            )


def report_skipped(folder: Path, *, stores: bool = False) -> None:
    """Say what a folder holds besides images, so that no map goes unnoticed."""
    found = io.scan_folder(folder, stores=stores)
    skipped = {
        "file": found.other_files,
        "subfolder": [sub for sub in found.subfolders if not holds_side_results(sub)],
        "broken link": found.unreadable,
    }
    for noun, paths in skipped.items():
        if paths and found.images:
            names = some_of(path.name for path in paths)
            say(f"sedge: skipped {count(len(paths), noun)} in {folder}: {names}.")


def map_reading(file: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments with which `sedge.io` is to read a file of maps."""
    variable = args.variable if _holds_several(file) else None
    return {"axes": args.axes, "variable": variable, "max_pixels": args.max_pixels}


def _truth_reading(file: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Return the same for truth, which takes --axes and --variable only if it must."""
    reading = {"max_pixels": args.max_pixels}
    if args.axes is None and args.variable is None:
        return reading
    try:
        io.read_header(file, **reading)
    except ValueError:
        # Truth has the maps' pages, but not their bands.
        axes = args.axes and args.axes.upper().replace("C", "")
        variable = args.variable if _holds_several(file) else None
        return reading | {"axes": axes, "variable": variable}
    return reading


def check_variable(files: Sequence[Path], args: argparse.Namespace) -> None:
    """Refuse a --variable that no file could take."""
    if args.variable is not None and not any(map(_holds_several, [*files, args.truth])):
        raise ValueError(
            "--variable is for .mat files and their like, and there are none."
        )


def _holds_several(file: Path) -> bool:
    return file.suffix.lower() in (".mat", ".gpkg", *io.STORE_SUFFIXES)


def apply_map_options(edges: Any, name: str, args: argparse.Namespace) -> Any:
    """Apply --invert and --max-value. Without them a map keeps its telling dtype."""
    if not args.invert and args.max_value is None:
        return edges
    return sedge.check_edge_map(
        edges, name, invert=args.invert, max_value=args.max_value, check_inverted=False
    )


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put a file's name before an error that lacks it."""
    try:
        yield
    except ValueError as error:
        if name in str(error):
            raise
        raise ValueError(f"{name}: {error}") from error


def holds_shapes(args: argparse.Namespace) -> bool:
    """Tell whether the truth is one file of shapes, or one for each map."""
    if args.truth.suffix.lower() in io.SHAPE_SUFFIXES:
        return True
    found = io.scan_folder(args.truth)
    stems = {f.stem for f in found.other_files if f.suffix.lower() in io.SHAPE_SUFFIXES}
    if not stems or not found.images:
        return bool(stems)
    # labelme saves its files beside the photographs.
    suffix = args.label_suffix or ""
    return any(
        file.stem in stems or (file.stem + suffix).removesuffix(".json") in stems
        for file in found.images
    )


def align_truth(images: Path, args: argparse.Namespace) -> _Aligned:
    """Return some images, the truth as it lies over them, and each file's indices."""
    X, y = sedge.datasets.load_folder(
        images,
        args.truth,
        label_suffix=args.label_suffix,
        allow_extra=args.subset,
        kind=args.kind,
        unlabelled=args.unlabelled,
        nodata=args.nodata,
        as_stored=args.as_stored,
        variable=args.variable if args.truth.suffix.lower() == ".gpkg" else None,
        axes=args.axes if images in args.maps else None,
        max_pixels=args.max_pixels,
    )
    indices: dict[Path, list[int]] = {}
    for index, (file, *_) in enumerate(X.paths):
        indices.setdefault(file.absolute(), []).append(index)
    return X, y, indices


def _check_pair(
    map_file: Path, truth_file: Path, truth: io.Header, args: argparse.Namespace
) -> Content:
    """Tell what a file of maps holds, if its pages fit those of the truth."""
    maps = io.read_header(map_file, **map_reading(map_file, args))
    if maps.content == "annotations":
        raise ValueError(f"{map_file} holds ground truth. Give MAPS first, then TRUTH.")
    # One image's segmentations may be the pages of one file.
    is_series = args.labels and maps.n_pages > truth.n_pages == 1
    truth_shapes = truth.shapes * maps.n_pages if is_series else truth.shapes
    if maps.n_pages != len(truth_shapes):
        raise ValueError(
            f"{map_file} has {count(maps.n_pages, 'page')}, but {truth_file} has "
            f"{truth.n_pages}. Each map needs its own ground truth. If the map's pages "
            "are bands, pass --axes CYX and choose one with --channels; if they are "
            "classes, pass --classes."
        )
    for shape, truth_shape in zip(maps.shapes, truth_shapes, strict=True):
        by_shape = sedge.metrics.check_map_shape(
            shape, truth_shape, str(map_file), str(truth_file)
        )
    if maps.content != "pixels":
        return maps.content
    if args.labels:
        return "segmentations" if is_series else "labels"
    return by_shape


def _only_content(examples: dict[Content, Path], args: argparse.Namespace) -> Content:
    """Return what all files of one method hold, if the options suit it."""
    (content, file), *others = examples.items()
    if others:
        other_content, other_file = others[0]
        raise ValueError(
            f"{file} holds {content}, but {other_file} holds {other_content}. Score "
            "one kind at a time."
        )
    unused = given(args, "invert", "max_value", "channels")
    if content != "edges" and unused:
        raise ValueError(f"{unused[0]} is for edge maps, but {file} holds {content}.")
    return content


def _read_predictions(
    file: Path, content: Content, args: argparse.Namespace
) -> Iterator[Any]:
    reading = map_reading(file, args)
    if content == "segmentations":
        yield [regions for page in _read_labels(file, reading) for regions in page]
    elif content == "labels":
        for [regions] in _read_labels(file, reading):
            yield regions
    elif content == "ucm" and io.read_header(file, **reading).content == "ucm":
        # Read as an edge map, Berkeley's ucm2 would be brought to the image's size.
        del reading["axes"]
        yield io.read_ucm(file, **reading)
    else:
        for edges in io.read_edge_maps(file, channel=args.channels, **reading):
            yield apply_map_options(edges, str(file), args)


def _read_labels(file: Path, reading: dict[str, Any]) -> Iterator[list[Any]]:
    return io.read_annotation_pages(file, kind="regions", unlabelled="none", **reading)
