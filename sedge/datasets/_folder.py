"""Your own images and labels, from folders or stacks."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from sedge._annotations import Annotation
from sedge._checks._parameters import check_choice
from sedge._storage._atomic import PathLike
from sedge.datasets._sequence import FileSequence
from sedge.io import (
    MAX_PIXELS,
    Header,
    list_files,
    read_header,
    stack_bands,
)
from sedge.io._alignment import Companion, find_turns
from sedge.io._folders import find_partners, partners_of_all, require_partners
from sedge.io._formats import ImageFile, open_image
from sedge.io._images import read_page
from sedge.io._labels import KINDS, Kind, Unlabelled, read_annotators
from sedge.io._picture import turn_upright
from sedge.io._stacking import as_detector_dtype, fill_nodata

_LONG_STACK = 64


def load_folder(
    images: PathLike,
    labels: PathLike | Sequence[PathLike],
    *,
    bands: PathLike | Sequence[PathLike] = (),
    kind: Kind = "auto",
    unlabelled: Unlabelled = None,
    nodata: float | None = None,
    as_stored: bool | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> tuple[FileSequence, FileSequence]:
    """Load labelled images as the `X` and `y` of a detector, in file-name order.

    Files are paired by name, as by `sedge.io.pair_files`. A missing partner or a
    difference in size is reported at once. Pixels are read only when an item is used,
    so a set of any size takes little memory.

    Parameters
    ----------
    images : str or path-like
        A folder, or one file. Each page of a stack counts as one image.
    labels : str, path-like or a sequence of them
        A folder or file with the annotations, in any form that
        `sedge.io.read_annotations` takes. With several, each is one annotator, who
        need not have labelled every image.
    bands : str, path-like or a sequence of them, optional
        Folders or files with further bands, such as depth or infrared. They follow
        the image's own bands, joined by `sedge.io.stack_bands`.
    kind : {"auto", "regions", "boundaries"}, default="auto"
        Whether the labels fill regions or draw outlines.
    unlabelled : number, (R, G, B) or "transparent", optional
        What marks the areas to leave out of training and scoring.
    nodata : float, optional
        What marks pixels without a measurement, in all bands of an image or band
        file. They and NaN are filled smoothly, so that their rim is no edge. Pass
        ``np.nan`` to fill NaN alone. A detector's depth band needs no filling.
    as_stored : bool, optional
        For photographs that EXIF rotates: whether labels and bands without a rotation
        of their own match the stored pixels (True) or the upright view (False). By
        default their sizes decide, with a warning where they cannot.
    max_pixels : int or None, default=250_000_000
        A larger image is refused.

    Returns
    -------
    X : FileSequence of ndarray of shape (H, W) or (H, W, C)
        The upright images. Signed and 32-bit integers become float32.
    y : FileSequence of list of Regions or Boundaries
        For each image, one annotation per annotator.
    """
    check_choice(kind, "kind", KINDS)
    files = list_files(images)
    is_one_file = Path(images).is_file()
    label_files = [
        find_partners(files, folder, allow_extra=is_one_file)
        for folder in _as_list(labels)
    ]
    require_partners(
        [file for file in files if not any(file in found for found in label_files)],
        " or ".join(map(str, _as_list(labels))) or "labels",
    )
    band_files = [partners_of_all(files, folder) for folder in _as_list(bands)]

    headers = {file: read_header(file, max_pixels=max_pixels) for file in files}
    label_layers = [_align(found, headers, as_stored) for found in label_files]
    band_layers = [_align(found, headers, as_stored) for found in band_files]
    X, y = [], []
    for file, header in headers.items():
        own = _Layer(file, header.n_pages)
        image = (own, *(layers[file] for layers in band_layers))
        annotators = tuple(layers[file] for layers in label_layers if file in layers)
        for page in range(header.n_pages) if header.n_pages > 1 else [None]:
            X.append(_Image(image, page, nodata))
            y.append(_Labels(annotators, page, kind, unlabelled))
    return FileSequence(X), FileSequence(y)


class _Layer:
    """A file, and the EXIF orientation that lays it over its image."""

    def __init__(self, path: Path, n_pages: int, turn: int = 1) -> None:
        self.path, self.n_pages, self.turn = path.absolute(), n_pages, turn
        self._lock = threading.Lock()
        self._open_by_process: dict[int, ImageFile] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # With the stamp, a cache keyed on the pickle notices that the file changed.
        status = self.path.stat() if self.path.exists() else None
        stamp = {"stamp": status and (status.st_size, status.st_mtime_ns)}
        return _Layer, (self.path, self.n_pages, self.turn), stamp

    @contextmanager
    def open(self) -> Iterator[ImageFile]:
        """Open the file; a long stack stays open, since opening walks all its pages."""
        if self.n_pages < _LONG_STACK:
            with open_image(self.path, None) as file:
                yield file
            return
        with self._lock:
            # A forked process must not share its parent's position in the file.
            if os.getpid() not in self._open_by_process:
                closer = ExitStack()
                file = closer.enter_context(open_image(self.path, None))
                weakref.finalize(self, closer.close)
                self._open_by_process[os.getpid()] = file
            yield self._open_by_process[os.getpid()]


@dataclass(frozen=True)
class _Item:
    layers: tuple[_Layer, ...]
    page: int | None

    @property
    def name(self) -> str:
        page = "" if self.page is None else f", page {self.page}"
        return " + ".join(str(layer.path) for layer in self.layers) + page


@dataclass(frozen=True)
class _Image(_Item):
    nodata: float | None

    def read(self) -> NDArray[Any]:
        parts = []
        for layer in self.layers:
            with layer.open() as file:
                part = turn_upright(read_page(file, self.page, None), layer.turn)
            parts.append(fill_nodata(part, self.nodata))
        return as_detector_dtype(parts[0]) if len(parts) == 1 else stack_bands(parts)


@dataclass(frozen=True)
class _Labels(_Item):
    kind: Kind
    unlabelled: Unlabelled

    def read(self) -> list[Annotation]:
        annotators = []
        for layer in self.layers:
            with layer.open() as file:
                found = read_annotators(file, self.page, self.kind, self.unlabelled)
            annotators += [_turn(annotation, layer.turn) for annotation in found]
        return annotators


def _turn(annotation: Annotation, orientation: int) -> Annotation:
    if orientation == 1:
        return annotation
    ignore = annotation.ignore
    return type(annotation)(
        turn_upright(annotation.array, orientation),
        None if ignore is None else turn_upright(ignore, orientation),
    )


def _align(
    partners: dict[Path, Path], headers: dict[Path, Header], as_stored: bool | None
) -> dict[Path, _Layer]:
    companions = [
        Companion(file, headers[file], partner, read_header(partner))
        for file, partner in partners.items()
    ]
    turns = find_turns(companions, as_stored)
    return {
        each.image: _Layer(each.path, each.header.n_pages, turn)
        for each, turn in zip(companions, turns, strict=True)
    }


def _as_list(paths: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)
